//! Every RPC and route, against every kind of caller. One that has no row fails the test.

use std::{collections::BTreeSet, fs, path::Path};

use bytes::Bytes;
use drover_ops::operations::{Call, command::Command};
use drover_proto::{ids::Id, v1::*};
use drover_transport::{Connection, Dialer, Trust};
use http_body_util::{BodyExt, Full};
use prost::Message;
use serde_json::{Value, json};
use tonic::{Code, body::Body};
use tower::ServiceExt;

use super::Team;
use crate::harness::{PASSWORD, Process};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The columns of each row.
const CALLERS: [&str; 9] = [
    "nobody",
    "no role",
    "a node's sign-in",
    "viewer",
    "operator",
    "admin",
    "a viewer token",
    "an admin token",
    "a model's token",
];

// `?` is not signed in, `-` not allowed, and `0` told that there is no such thing. `+` is let
// through, to succeed or to be told what is wrong with the request.
const ANYONE_SIGNED_IN: &str = "?++++++++";
const IN_PERSON: &str = "?+-+++---";
const ANY_SIGN_IN_WITH_A_ROLE: &str = "?-++++---";
const ANY_ROLE: &str = "?--+++++-";
const ANY_ROLE_OR_MODEL: &str = "?--++++++";
const OWN_CONVERSATION: &str = "?--00000-";
const OPERATORS_OR_MODEL: &str = "?---++-++";
const ANY_ROLE_IN_PERSON: &str = "?--+++---";
const OPERATORS: &str = "?---++-+-";
const OPERATORS_JOB: &str = "?--0++0+-";
const ADMINS: &str = "?----+-+-";
const ADMINS_IN_PERSON: &str = "?----+---";
/// A node proves its key instead, so no token counts.
const NODES: &str = "?????????";

type Row = (&'static str, Box<dyn Fn() -> Vec<u8>>, &'static str);

fn row(rpc: &'static str, request: impl Message + 'static, expected: &'static str) -> Row {
    (rpc, Box::new(move || request.encode_to_vec()), expected)
}

fn submit(call: Call, expected: &'static str) -> Row {
    let body = Bytes::from(call.encode().unwrap());
    let request = move || SubmitRequest {
        job: Id::Job.generate(),
        selector: "web-1".into(),
        body: body.clone(),
        ..Default::default()
    };
    (
        "Operator/Submit",
        Box::new(move || request().encode_to_vec()),
        expected,
    )
}

/// `job` is a command of the owner's that has ended.
fn rows(job: &str) -> Vec<Row> {
    let call =
        |name: &str, params: Value| Call::new(name, params.as_object().unwrap().clone()).unwrap();
    let (job, node, secret) = (
        || job.to_owned(),
        || "web-1".to_owned(),
        || SecretRequest {
            name: "none".into(),
            ..Default::default()
        },
    );
    let grant = |holder: &str| GrantRequest {
        holder: holder.into(),
        role: "viewer".into(),
        selector: node(),
    };
    vec![
        row("Operator/WhoAmI", (), ANYONE_SIGNED_IN),
        row("Operator/SetPassword", (), IN_PERSON),
        row("Operator/IssueTicket", (), ANY_SIGN_IN_WITH_A_ROLE),
        row("Operator/OpenConsole", (), IN_PERSON),
        row("Operator/Describe", (), ANY_ROLE_OR_MODEL),
        row("Operator/Follow", (), ANY_ROLE),
        row(
            "Operator/MatchNodes",
            MatchRequest {
                selector: node(),
                kind: 0,
            },
            ANY_ROLE_OR_MODEL,
        ),
        row("Operator/Invite", (), ADMINS),
        row("Operator/ListInvites", (), ADMINS),
        row("Operator/RevokeInvite", (), "?----0-0-"),
        row(
            "Operator/ListNodes",
            ListNodesRequest {
                selector: node(),
                allow_empty: false,
            },
            ANY_ROLE_OR_MODEL,
        ),
        row(
            "Operator/Label",
            LabelRequest {
                selector: node(),
                ..Default::default()
            },
            ADMINS,
        ),
        row(
            "Operator/Rename",
            RenameRequest {
                node: node(),
                name: node(),
            },
            ADMINS,
        ),
        row(
            "Operator/Revoke",
            RevokeRequest {
                selector: "web-2".into(),
            },
            "?----+00-",
        ),
        row(
            "Operator/Lease",
            LeaseRequest {
                selector: node(),
                duration_ms: 1,
                ..Default::default()
            },
            OPERATORS,
        ),
        row(
            "Operator/Release",
            ReleaseRequest {
                selector: node(),
                force: true,
            },
            OPERATORS_OR_MODEL,
        ),
        submit(call("look", json!({"at": "system"})), ANY_ROLE_OR_MODEL),
        submit(call("screenshot", json!({})), ANY_ROLE_OR_MODEL),
        submit(call("back", json!({})), OPERATORS_OR_MODEL),
        submit(call("get-cookies", json!({})), OPERATORS_OR_MODEL),
        submit(
            call("fill", json!({"selector": "a", "value": "{{secret:a}}"})),
            "?----+-++",
        ),
        submit(
            call(
                "change",
                json!({"steps": [{"step": "folder", "path": "/"}]}),
            ),
            OPERATORS_OR_MODEL,
        ),
        submit(
            Command {
                argv: vec!["true".into()],
                ..Default::default()
            }
            .to_call()
            .unwrap(),
            OPERATORS_OR_MODEL,
        ),
        submit(
            call("shell", json!({"argv": ["true"], "linger_ms": 1000})),
            OPERATORS,
        ),
        submit(call("upload", json!({"path": "/dev/null/x"})), OPERATORS),
        submit(
            call("download-files", json!({"path": "/dev/null/x"})),
            OPERATORS,
        ),
        submit(
            call("forward-port", json!({"address": "127.0.0.1:1"})),
            OPERATORS,
        ),
        submit(call("listen", json!({"address": "127.0.0.1:0"})), OPERATORS),
        row(
            "Operator/Watch",
            WatchRequest {
                job: job(),
                ..Default::default()
            },
            "?--0++0+0",
        ),
        row("Operator/Cancel", CancelRequest { job: job() }, "?--0++0+0"),
        row(
            "Operator/Decide",
            Decision {
                job: job(),
                verdict: 1,
                ..Default::default()
            },
            OPERATORS_JOB,
        ),
        row(
            "Operator/ListJobs",
            ListJobsRequest {
                limit: 1,
                ..Default::default()
            },
            ANY_ROLE_OR_MODEL,
        ),
        row("Operator/Pipe", (), OPERATORS_JOB),
        row(
            "Operator/SetSecret",
            SetSecretRequest {
                name: "a".into(),
                selector: node(),
                ..Default::default()
            },
            ADMINS,
        ),
        row("Operator/ListSecrets", (), ADMINS),
        row("Operator/RevealSecret", secret(), "?----0-0-"),
        row("Operator/DeleteSecret", secret(), "?----0-0-"),
        row("Operator/Vault", (), ADMINS),
        row("Operator/Rotate", (), ADMINS),
        row("Access/ListRoles", (), ANY_ROLE),
        row("Access/SetRole", (), ADMINS_IN_PERSON),
        row("Access/DeleteRole", (), ADMINS_IN_PERSON),
        row("Access/ListGrants", (), ANY_ROLE),
        row("Access/AddGrant", grant("group:x"), ADMINS_IN_PERSON),
        row("Access/RemoveGrant", grant("group:x"), ADMINS_IN_PERSON),
        row("Access/Share", grant("everyone"), "?--------"),
        row("Access/Unshare", grant("everyone"), "?--------"),
        row("Access/CreateToken", (), ANY_ROLE_IN_PERSON),
        row("Access/ListTokens", (), ANY_ROLE),
        row("Access/RevokeToken", (), "?--00000-"),
        row("Access/ListPolicies", (), ADMINS),
        row("Access/SetPolicy", (), ADMINS_IN_PERSON),
        row("Access/DeletePolicy", (), "?----0---"),
        row("Access/Audit", (), ADMINS),
        row("Access/CutAudit", (), ADMINS_IN_PERSON),
        row("People/ListPeople", (), ADMINS_IN_PERSON),
        row("People/AddPerson", (), ADMINS_IN_PERSON),
        row("People/ChangePerson", (), ADMINS_IN_PERSON),
        row("People/ConfirmTotp", (), IN_PERSON),
        row("People/RemoveTotp", (), IN_PERSON),
        row("People/ReadOwnAccount", (), IN_PERSON),
        row("People/EnrolTotp", (), IN_PERSON),
        row("People/ReadBookmarks", (), ANY_SIGN_IN_WITH_A_ROLE),
        row("People/WriteBookmarks", (), ANY_SIGN_IN_WITH_A_ROLE),
        row("People/CheckPairingTicket", (), ANY_SIGN_IN_WITH_A_ROLE),
        row("People/IssuePairingTicket", (), IN_PERSON),
        row("Plans/ReadPlan", (), ANY_ROLE),
        row(
            "Plans/Export",
            WriteUpRequest {
                jobs: vec![job()],
                ..Default::default()
            },
            OPERATORS_JOB,
        ),
        row(
            "Plans/Report",
            WriteUpRequest {
                jobs: vec![job()],
                ..Default::default()
            },
            OPERATORS_JOB,
        ),
        row("Streams/Open", (), OPERATORS_JOB),
        row("Streams/Replay", ReplayRequest { job: job() }, "?--0-000-"),
        row("Assistant/StartConversation", (), ANY_ROLE),
        row("Assistant/ListConversations", (), ANY_ROLE),
        row("Assistant/FollowConversation", (), OWN_CONVERSATION),
        row("Assistant/Say", (), OWN_CONVERSATION),
        row("Assistant/Adjust", (), OWN_CONVERSATION),
        row("Assistant/Respond", (), OWN_CONVERSATION),
        row("Assistant/StopAnswer", (), OWN_CONVERSATION),
        row("Assistant/DeleteConversation", (), OWN_CONVERSATION),
        row("Assistant/ListProviders", (), ANY_ROLE),
        row("Assistant/SetProvider", (), ADMINS_IN_PERSON),
        row("Assistant/DeleteProvider", (), "?----0---"),
        row("Assistant/CheckProvider", (), "?--00000-"),
        row("Assistant/PullModel", (), ADMINS_IN_PERSON),
        row("Assistant/ReadMemory", (), ANY_ROLE),
        row("Assistant/WriteMemory", (), OPERATORS),
        row("Link/Attach", (), "+++++++++"),
        row("Link/Check", (), "+++++++++"),
        row("Link/Deliver", (), NODES),
        row("Link/Pipe", (), NODES),
        row("Link/Carry", (), NODES),
        row("Link/Fetch", (), NODES),
    ]
}

/// Each with the status of a bare request. None of them reads an operator's token, so it is the
/// same for all.
const ROUTES: &[(&str, &str, u16)] = &[
    ("GET", "/health", 200),
    ("GET", "/ready", 200),
    // Only `--metrics-listen` serves it. Here it is an address of the console.
    ("GET", "/metrics", 200),
    ("GET", "/.well-known/oauth-authorization-server", 200),
    ("GET", "/.well-known/oauth-protected-resource/mcp", 200),
    ("POST", "/oauth/register", 415),
    ("GET", "/oauth/authorize", 400),
    ("POST", "/oauth/authorize", 400),
    ("POST", "/oauth/token", 400),
    ("POST", "/oauth/revoke", 400),
    ("POST", "/oauth/device", 400),
    ("GET", "/device", 200),
    ("POST", "/device", 400),
    ("GET", "/oauth/provider/start", 400),
    ("GET", "/oauth/provider/callback", 400),
    ("POST", "/oauth/provider/confirm", 400),
    ("GET", "/api/kelpie/connect", 405),
    ("GET", "/bearings", 200),
    ("GET", "/install.sh", 200),
    ("GET", "/releases/{name}", 404),
    ("GET", "/assets/{name}", 404),
    ("GET", "/socket/{service}/{method}", 405),
];

/// The one route that reads a token, with each caller's status. Only a model gets as far as a bad
/// request.
const MCP: (&str, [u16; 9]) = ("/mcp", [401, 403, 403, 403, 403, 403, 403, 403, 406]);

fn declared_rpcs() -> BTreeSet<String> {
    let files = fs::read_dir(format!("{ROOT}/proto/drover/v1"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let services = protox::compile(files, [format!("{ROOT}/proto")])
        .unwrap()
        .file
        .into_iter()
        .flat_map(|it| it.service);
    services
        .flat_map(|it| {
            it.method
                .iter()
                .map(|rpc| format!("{}/{}", it.name(), rpc.name()))
                .collect::<Vec<_>>()
        })
        .collect()
}

fn sources(folder: &Path) -> String {
    let read = |path: &Path| {
        if path.is_dir() {
            sources(path)
        } else {
            fs::read_to_string(path).unwrap()
        }
    };
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| read(&entry.unwrap().path()))
        .collect()
}

/// axum cannot list a router's paths, so they are read from the source.
fn declared_routes() -> BTreeSet<String> {
    let text = [
        "relay/src",
        "relay/api/src",
        "relay/console/src",
        "relay/identity/src",
        "relay/links/src",
    ]
    .map(|folder| sources(&Path::new(ROOT).join(folder)))
    .concat();
    let literal = |from: &str| from.split('"').nth(1).unwrap().to_owned();
    let path = |call: &str| match call
        .trim_start()
        .split(',')
        .next()
        .unwrap()
        .rsplit("::")
        .next()
        .unwrap()
    {
        quoted if quoted.starts_with('"') => literal(quoted),
        name => literal(text.split_once(&format!("const {name}: &str")).unwrap().1),
    };
    let calls = text
        .split(".route(")
        .skip(1)
        .chain(text.split(".route_service(").skip(1));
    calls
        .map(path)
        .filter(|path| !path.starts_with("/drover.v1."))
        .collect()
}

async fn send(
    connection: &Connection,
    request: http::request::Builder,
    token: &str,
    body: Vec<u8>,
) -> http::Response<Body> {
    let request = if token.is_empty() {
        request
    } else {
        request.header("authorization", format!("Bearer {token}"))
    };
    let response = connection
        .clone()
        .oneshot(
            request
                .body(Body::new(Full::new(Bytes::from(body))))
                .unwrap(),
        )
        .await;
    response.unwrap().map(Body::new)
}

/// In the order of [`CALLERS`].
fn tokens(team: &Team) -> Vec<String> {
    let flags = [
        "--sign-in",
        &team.url(),
        "--ca-fingerprint",
        team.fingerprint(),
        "--user",
        "vic",
        "--password-stdin",
    ];
    Process::feeding(
        team.agent("node", &flags).args(["--name", "laptop"]),
        PASSWORD,
    )
    .ready();
    let of = |home: &str| {
        let stored: Value = team.read(&format!("{home}/sign-ins.json")).parse().unwrap();
        stored["relays"][team.url()]["tokens"]["access_token"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let made = ["viewer", "admin", "admin --for-model"]
        .map(|role| team.token("home", &format!("--role {role}")));
    [String::new()]
        .into_iter()
        .chain(["eve", "node", "vic", "ada", "max"].map(of))
        .chain(made)
        .collect()
}

#[tokio::test]
async fn every_rpc_and_route_admits_only_whom_it_should() {
    let team = Team::start(&["eve", "vic viewer", "ada operator", "max admin"]);
    let (job, node) = (
        team.admin("run web-1 -- true").exits(0).job(),
        team.node("web-1")["id"].as_str().unwrap().to_owned(),
    );
    let (rows, tokens) = (rows(&job), tokens(&team));
    assert_eq!(
        declared_rpcs(),
        rows.iter().map(|row| row.0.to_owned()).collect(),
        "each RPC needs a row"
    );
    assert_eq!(
        declared_routes(),
        ROUTES
            .iter()
            .map(|row| row.1)
            .chain([MCP.0])
            .map(String::from)
            .collect(),
        "each route needs a row"
    );

    let trust = Trust {
        pins: vec![team.fingerprint().parse().unwrap()],
    };
    let connection = Dialer::new(team.address.into(), trust)
        .connect()
        .await
        .unwrap();
    let mut wrong = Vec::new();
    for (rpc, message, expected) in &rows {
        for ((caller, token), expected) in CALLERS.iter().zip(&tokens).zip(expected.chars()) {
            let request = http::Request::post(format!("{}/drover.v1.{rpc}", team.url()));
            let request = request
                .header("content-type", "application/grpc")
                .header("drover-job", &job)
                .header("drover-node", &node);
            let message = message();
            let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
            let status = tonic::Status::from_header_map(
                send(&connection, request, token, frame).await.headers(),
            );
            let found = match status.as_ref().map_or(Code::Ok, tonic::Status::code) {
                Code::Unauthenticated => '?',
                Code::PermissionDenied => '-',
                Code::NotFound => '0',
                Code::Ok | Code::InvalidArgument | Code::FailedPrecondition => '+',
                _ => '!',
            };
            wrong.extend(
                (found != expected)
                    .then(|| format!("{rpc} by {caller}: {found} for {expected}; {status:?}")),
            );
        }
    }
    let routes = ROUTES
        .iter()
        .map(|&(method, path, status)| (method, path, [status; 9]))
        .chain([("POST", MCP.0, MCP.1)]);
    for (method, path, ((caller, token), expected)) in routes.flat_map(|(method, path, all)| {
        CALLERS
            .iter()
            .zip(&tokens)
            .zip(all)
            .map(move |it| (method, path, it))
    }) {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", team.url()));
        let (head, body) = send(&connection, request, token, Vec::new())
            .await
            .into_parts();
        body.collect().await.unwrap();
        wrong.extend(
            (head.status != expected)
                .then(|| format!("{method} {path} by {caller}: {}", head.status)),
        );
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
