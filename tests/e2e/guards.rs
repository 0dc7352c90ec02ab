//! The relay's guards, tried by clients that speak the protocol by hand.

use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use bytes::Bytes;
use data_encoding::BASE64URL_NOPAD;
use drover_ops::operations::command::Command;
use drover_proto::{
    header, ids,
    limits::{MAX_BODY_BYTES, MAX_CHANGE_BYTES, MAX_FRAME_BYTES, MAX_RESULT_BYTES, PIECE_BYTES},
    link_transcript,
    v1::{
        Attachment, AttemptId, Finished, Hello, JoinToken, Kind, NodeFrame, Outcome, Piece,
        RelayFrame, Report, SubmitRequest, TicketRequest, WatchRequest, job_event,
        link_client::LinkClient, node_frame, operator_client::OperatorClient, relay_frame,
    },
};
use drover_transport::{Connection, Dialer, Preference, Transport, Trust};
use futures_util::stream;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Request, Status, Streaming};

use crate::harness::{Fleet, PASSWORD, Process};

const BOTH: [Transport; 2] = [Transport::Quic, Transport::Tcp];

async fn connect(fleet: &Fleet, transport: Transport) -> Connection {
    let trust = Trust {
        pins: vec![fleet.fingerprint().parse().unwrap()],
    };
    Dialer::new(fleet.address.into(), trust)
        .preferring(Preference::Only(transport))
        .connect()
        .await
        .unwrap()
}

fn access_token(fleet: &Fleet) -> String {
    let stored: Value = fleet.read("home/sign-ins.json").parse().unwrap();
    stored["relays"][fleet.url()]["tokens"]["access_token"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn signed<T>(message: T, token: &str) -> Request<T> {
    let mut request = Request::new(message);
    header::set_bearer(&mut request, token);
    request
}

fn public_key(key: &Ed25519KeyPair) -> Bytes {
    Bytes::copy_from_slice(key.public_key().as_ref())
}

async fn ticket_for(fleet: &Fleet, key: &Ed25519KeyPair) -> String {
    let request = signed(
        TicketRequest {
            public_key: public_key(key),
        },
        &access_token(fleet),
    );
    OperatorClient::new(connect(fleet, Transport::Tcp).await)
        .issue_ticket(request)
        .await
        .unwrap()
        .into_inner()
        .ticket
}

/// A node that does only what the test tells it to.
struct Puppet {
    connection: Connection,
    outgoing: mpsc::UnboundedSender<NodeFrame>,
    incoming: Streaming<RelayFrame>,
    link_key: String,
}

impl Puppet {
    async fn link(
        connection: Connection,
        key: &Ed25519KeyPair,
        adjust: impl FnOnce(&mut Hello),
    ) -> Result<Self, Status> {
        let (outgoing, frames) = mpsc::unbounded_channel();
        let incoming = LinkClient::new(connection.clone())
            .attach(UnboundedReceiverStream::new(frames))
            .await?
            .into_inner();
        let mut puppet = Self {
            connection,
            outgoing,
            incoming,
            link_key: String::new(),
        };
        let relay_frame::Frame::Challenge(challenge) = puppet.next().await? else {
            panic!("no challenge")
        };
        let mut hello = Hello {
            public_key: public_key(key),
            signature: Bytes::copy_from_slice(
                key.sign(&link_transcript(&challenge, "relay")).as_ref(),
            ),
            host: "relay".into(),
            kind: Kind::Server.into(),
            name: "puppet".into(),
            name_is_default: true,
            ..Hello::default()
        };
        adjust(&mut hello);
        puppet.send(node_frame::Frame::Hello(hello));
        let relay_frame::Frame::Welcome(welcome) = puppet.next().await? else {
            panic!("no welcome")
        };
        Ok(Self {
            link_key: welcome.link_key,
            ..puppet
        })
    }

    async fn join(fleet: &Fleet, transport: Transport) -> Self {
        let token: JoinToken = fleet.invite(&[]).parse().unwrap();
        let key = Ed25519KeyPair::generate().unwrap();
        Self::link(connect(fleet, transport).await, &key, |hello| {
            hello.join_secret = token.secret
        })
        .await
        .unwrap()
    }

    fn send(&self, frame: node_frame::Frame) {
        drop(self.outgoing.send(NodeFrame { frame: Some(frame) }));
    }

    async fn next(&mut self) -> Result<relay_frame::Frame, Status> {
        self.incoming
            .message()
            .await?
            .and_then(|frame| frame.frame)
            .ok_or_else(|| Status::cancelled("closed"))
    }
}

fn success_of(job: &str) -> Finished {
    Finished {
        attempt: Some(AttemptId {
            job: job.into(),
            step: 0,
        }),
        report: Some(Report::of(Outcome::Succeeded)),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_health_and_sign_in_are_served_without_a_valid_token() {
    let (fleet, stranger) = (Fleet::start(), Fleet::start());
    let schema = include_str!("../../proto/drover/v1/operator.proto");
    let methods: Vec<&str> = schema
        .lines()
        .filter_map(|line| line.trim().strip_prefix("rpc ")?.split('(').next())
        .collect();
    assert!(methods.contains(&"Submit"));
    let genuine = access_token(&fleet);
    let unsigned = format!(
        "{}.{}.",
        BASE64URL_NOPAD.encode(br#"{"alg":"none"}"#),
        genuine.split('.').nth(1).unwrap()
    );
    let ticket = ticket_for(&fleet, &Ed25519KeyPair::generate().unwrap()).await;
    for transport in BOTH {
        let connection = connect(&fleet, transport).await;
        let paths = methods
            .iter()
            .map(|method| format!("/drover.v1.Operator/{method}"));
        for path in paths.chain([
            "/drover.v1.Link/Deliver".into(),
            "/drover.v1.Link/Pipe".into(),
        ]) {
            for token in ["", &unsigned, &access_token(&stranger), &ticket] {
                let request = http::Request::post(&path).header("content-type", "application/grpc");
                let request = request
                    .header("authorization", format!("Bearer {token}"))
                    .body(vec![0; 5])
                    .unwrap();
                assert_eq!(
                    connection.fetch(request).await.unwrap().headers()["grpc-status"],
                    "16",
                    "{path}"
                );
            }
        }
        for (path, status) in [("/health", 200), ("/assets/none", 404)] {
            assert_eq!(
                connection
                    .fetch(http::Request::get(path).body(Vec::new()).unwrap())
                    .await
                    .unwrap()
                    .status(),
                status
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_is_no_use_with_the_wrong_verifier() {
    let fleet = Fleet::start();
    let connection = connect(&fleet, Transport::Tcp).await;
    let post = async |path: &str, fields: &[(&str, &str)]| {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let form = form
            .extend_pairs([
                ("client_id", "drover"),
                ("redirect_uri", "http://127.0.0.1:1/callback"),
            ])
            .extend_pairs(fields)
            .finish();
        connection
            .fetch(
                http::Request::post(path)
                    .header("content-type", "application/x-www-form-urlencoded")
                    .body(form.into())
                    .unwrap(),
            )
            .await
            .unwrap()
    };
    let verifier = "v".repeat(43);
    let challenge = BASE64URL_NOPAD.encode(&ids::sha256(verifier.as_bytes()));
    for (presented, status) in [("w".repeat(43), 400), (verifier, 200)] {
        let asked = [
            ("response_type", "code"),
            ("scope", "operator"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let redirect = post(
            "/oauth/authorize",
            &[&asked[..], &[("user", "owner"), ("password", PASSWORD)]].concat(),
        )
        .await;
        let location = url::Url::parse(redirect.headers()["location"].to_str().unwrap()).unwrap();
        let (_, code) = location
            .query_pairs()
            .find(|(name, _)| name == "code")
            .unwrap();
        let reply = post(
            "/oauth/token",
            &[
                ("grant_type", "authorization_code"),
                ("code", &code),
                ("code_verifier", &presented),
            ],
        )
        .await;
        assert_eq!(reply.status(), status);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_needs_a_fresh_signature_and_a_ticket_for_its_own_key() {
    let (fleet, stranger) = (Fleet::start(), Fleet::start());
    let connection = connect(&fleet, Transport::Quic).await;
    let [key, other] = [(); 2].map(|()| Ed25519KeyPair::generate().unwrap());
    for wrong in [
        ticket_for(&fleet, &other).await,
        ticket_for(&stranger, &key).await,
        access_token(&fleet),
        "a.b.c".into(),
    ] {
        assert!(
            Puppet::link(connection.clone(), &key, |hello| hello.ticket = wrong)
                .await
                .is_err()
        );
    }
    assert!(fleet.node("puppet").is_null());

    let (ticket, mut recorded) = (ticket_for(&fleet, &key).await, Hello::default());
    let genuine = Puppet::link(connection.clone(), &key, |hello| {
        hello.ticket = ticket.clone();
        recorded = hello.clone();
    });
    let _linked = genuine.await.unwrap();
    let replayed = Puppet::link(connection.clone(), &key, |hello| *hello = recorded).await;
    assert!(replayed.err().unwrap().message().contains("signature"));
    let for_another_host = Puppet::link(connection.clone(), &key, |hello| {
        (hello.ticket, hello.host) = (ticket, "other".into())
    })
    .await;
    assert!(
        for_another_host
            .err()
            .unwrap()
            .message()
            .contains("signature")
    );
    assert_eq!(
        Puppet::link(connection, &key, |_| ())
            .await
            .err()
            .unwrap()
            .code(),
        Code::PermissionDenied
    );
}

/// Takes a ticket's whole life, two minutes.
#[tokio::test(flavor = "multi_thread")]
async fn a_link_ends_with_its_ticket_unless_that_is_renewed() {
    let fleet = Fleet::start();
    let renewing = fleet.start_agent("home", &["--sign-in", &fleet.url(), "--name", "renewing"]);
    let key = Ed25519KeyPair::generate().unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    let (ticket, connection) = (
        ticket_for(&fleet, &key).await,
        connect(&fleet, Transport::Quic).await,
    );
    let mut puppet = Puppet::link(connection.clone(), &key, |hello| {
        hello.ticket = ticket.clone()
    })
    .await
    .unwrap();
    let mut heartbeats = 0;
    while heartbeats < 40 {
        puppet.send(node_frame::Frame::Status(Default::default()));
        let Ok(_) = puppet.next().await else { break };
        heartbeats += 1;
        tokio::time::sleep(Duration::from_secs(4)).await;
    }
    assert!((20..40).contains(&heartbeats), "{heartbeats}");
    assert!(
        Puppet::link(connection, &key, |hello| hello.ticket = ticket)
            .await
            .err()
            .unwrap()
            .message()
            .contains("expired")
    );
    fleet.run("renewing", &[], "true").exits(0);
    assert_eq!(renewing.stderr().matches("linked to").count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_cannot_report_on_another_node_s_attempt() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let job = fleet.detach("web", &[], &format!("{}; exit 9", fleet.gate()));
    let mut puppet = Puppet::join(&fleet, Transport::Quic).await;
    puppet.send(node_frame::Frame::Finished(success_of(&job)));
    assert!(matches!(
        puppet.next().await,
        Ok(relay_frame::Frame::Ack(_))
    ));

    let piece = Piece {
        bytes: prost::Message::encode_to_vec(&success_of(&job)).into(),
        last: true,
    };
    let mut request = Request::new(stream::iter([piece]));
    let own_key = puppet.link_key.split_once('.').unwrap().1;
    header::set(
        &mut request,
        header::LINK,
        &format!("{}.{own_key}", fleet.node("web")["id"].as_str().unwrap()),
    );
    assert_eq!(
        LinkClient::new(puppet.connection.clone())
            .deliver(request)
            .await
            .unwrap_err()
            .code(),
        Code::Unauthenticated
    );

    assert_eq!(
        fleet.drover(&["--json", "job", &job]).outcomes(),
        "web:running"
    );
    fleet.open_gate();
    assert_eq!(fleet.await_job(&job).result()["exit_code"], 9);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_s_words_cannot_act_in_a_terminal_or_a_path() {
    let fleet = Fleet::start();
    let mut puppet = Puppet::join(&fleet, Transport::Tcp).await;
    let job = fleet.detach("puppet", &[], "true");
    assert!(matches!(
        puppet.next().await,
        Ok(relay_frame::Frame::Offer(_))
    ));
    let attachment = Attachment {
        media_type: "../../x".into(),
        data: "image".into(),
        pointer: "/no/such".into(),
    };
    let report = Report {
        value: "\x1b[2J".into(),
        attachment: Some(attachment),
        ..Report::uncertain(
            "\x1b]0;",
            drover_proto::ErrorCode::from_wire("\x1b"),
            "\x1b[1A\nweb: succeeded",
        )
    };
    puppet.send(node_frame::Frame::Finished(Finished {
        report: Some(report),
        ..success_of(&job)
    }));
    let shown = fleet
        .drover(&["job", &job, "--wait", "--out", "shots"])
        .exits(1);
    assert_eq!(shown.stdout, format!("shots/puppet-{job}.bin\n"));
    assert!(!shown.stderr.contains('\x1b') && !shown.stderr.contains("\nweb"));
}

#[tokio::test(flavor = "multi_thread")]
async fn oversized_frames_are_refused_and_the_relay_serves_on() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    for transport in BOTH {
        let mut puppet = Puppet::join(&fleet, transport).await;
        let piece = Piece {
            bytes: vec![0; PIECE_BYTES].into(),
            last: false,
        };
        let mut request = Request::new(stream::iter(vec![
            piece;
            MAX_RESULT_BYTES / PIECE_BYTES + 2
        ]));
        header::set(&mut request, header::LINK, &puppet.link_key);
        let (heartbeats, mut client) = (
            puppet.outgoing.clone(),
            LinkClient::new(puppet.connection.clone()),
        );
        let _alive = tokio::spawn(async move {
            while heartbeats.send(NodeFrame { frame: None }).is_ok() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        assert!(
            client
                .deliver(request)
                .await
                .unwrap_err()
                .message()
                .contains("32 MiB")
        );
        puppet.send(node_frame::Frame::Ticket("x".repeat(MAX_FRAME_BYTES)));
        assert_eq!(puppet.next().await.unwrap_err().code(), Code::OutOfRange);

        for (size, code) in [
            (MAX_BODY_BYTES + 1, Code::InvalidArgument),
            (MAX_CHANGE_BYTES + MAX_FRAME_BYTES, Code::OutOfRange),
        ] {
            let job = SubmitRequest {
                job: ids::Id::Job.generate(),
                selector: "web".into(),
                body: vec![0; size].into(),
                ..Default::default()
            };
            let refused = OperatorClient::new(puppet.connection.clone())
                .submit(signed(job, &access_token(&fleet)))
                .await;
            assert_eq!(refused.unwrap_err().code(), code);
        }
    }
    fleet.run("web", &[], "true").exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_submitted_again_or_after_its_cancel_does_not_run() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut client = OperatorClient::new(connect(&fleet, Transport::Quic).await);
    let body = |script: &str| {
        Command {
            argv: vec![script.into()],
            ..Default::default()
        }
        .to_call()
        .unwrap()
        .encode()
        .unwrap()
        .into()
    };
    let job = SubmitRequest {
        job: ids::Id::Job.generate(),
        selector: "web".into(),
        body: body("echo once >>lines"),
        ..Default::default()
    };
    for again in [false, true, true] {
        drop(
            client
                .submit(signed(
                    SubmitRequest {
                        again,
                        ..job.clone()
                    },
                    &access_token(&fleet),
                ))
                .await
                .unwrap(),
        );
    }
    let different = SubmitRequest {
        body: body("echo other >>lines"),
        ..job.clone()
    };
    assert_eq!(
        client
            .submit(signed(different, &access_token(&fleet)))
            .await
            .unwrap_err()
            .code(),
        Code::InvalidArgument
    );

    let overtaken = SubmitRequest {
        job: ids::Id::Job.generate(),
        ..job.clone()
    };
    fleet.drover(&["job", &overtaken.job, "--cancel"]).exits(3);
    assert!(
        client
            .submit(signed(overtaken, &access_token(&fleet)))
            .await
            .unwrap_err()
            .message()
            .contains("cancelled")
    );
    fleet.await_job(&job.job).exits(0);
    assert_eq!(fleet.read("lines"), "once\n");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_watch_that_resumes_gives_a_browser_jobs_result_as_a_fresh_one_does() {
    let fleet = Fleet::start();
    let _device = fleet.join_device("a", &[]);
    // The relay masks this in a server's result, and leaves a page's own words to the device.
    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "a"]),
        "ordinary",
    )
    .wait()
    .exits(0);
    let evaluate = [
        "--json",
        "browser",
        "a",
        "evaluate",
        "--expression",
        "({message: 'ordinary'})",
    ];
    let job = fleet.drover(&evaluate).exits(0).job();
    let mut client = OperatorClient::new(connect(&fleet, Transport::Quic).await);
    let mut values = Vec::new();
    for after in [0, 1] {
        let request = WatchRequest {
            job: job.clone(),
            after,
            ..WatchRequest::default()
        };
        let mut events = client
            .watch(signed(request, &access_token(&fleet)))
            .await
            .unwrap()
            .into_inner();
        while let Some(event) = events.message().await.unwrap() {
            if let Some(job_event::Event::Results(batch)) = event.event {
                values.extend(
                    batch
                        .results
                        .into_iter()
                        .map(|result| result.report.unwrap().value),
                );
            }
        }
    }
    assert!(
        values.len() == 2 && values.iter().all(|value| value.contains("ordinary")),
        "{values:?}"
    );
}
