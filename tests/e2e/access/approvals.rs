use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use serde_json::Value;

use super::Team;
use crate::harness::{TIMEOUT, eventually};

fn under_policy(flags: &str) -> Team {
    let team = Team::start(&["ada operator", "bob operator", "vic viewer"]);
    team.admin(&format!("policy set prod --nodes env=prod {flags}"))
        .exits(0);
    fs::write(team.path("new"), "text\n").unwrap();
    team
}

fn waiting(team: &Team) -> String {
    eventually("a job waits", || {
        team.listed("bob", "approvals", "approvals", "job").pop()
    })
}

/// Answers its first request with 503. Gives the bodies of the others.
fn webhook() -> (String, mpsc::Receiver<Value>) {
    let (listener, (bodies, received)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/hooks/s3cret", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<String> = reader
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("content-length: "))
                .unwrap();
            let body: Value =
                serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
            let status = if number == 0 { 503 } else { 204 };
            write!(
                &stream,
                "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            )
            .unwrap();
            drop((number > 0).then(|| bodies.send(body)));
        }
    });
    (url, received)
}

#[test]
fn a_change_to_production_waits_for_a_second_person() {
    let (url, posts) = webhook();
    let mut team = under_policy(&format!("--webhook {url}"));
    assert!(!team.admin("policy").exits(0).stdout.contains("s3cret"));
    let write = format!("write {} --from new", team.servers.each("a"));
    team.by("ada", &format!("file web-1 {write} --dry-run"))
        .exits(0);
    team.by("ada", &format!("file web-2 {write} --yes"))
        .exits(0);

    let mut submitter = team.begins("ada", &format!("file web-1 {write} --yes"));
    let post = posts.recv_timeout(TIMEOUT).unwrap();
    let job = waiting(&team);
    assert_eq!(
        [&post["job"], &post["operator"], &post["nodes"]],
        [&job, "ada", "web-1"]
    );
    team.servers.fleet.relay.stop();
    team.servers.fleet.start_relay();

    let approve = format!("approve {job}");
    team.by("ada", &approve).exits(4).says("second person");
    team.by(&team.token("ada", "--role operator"), &approve)
        .exits(4)
        .says("second person");
    team.by("vic", &approve).exits(3);
    team.by("bob", &format!("{approve} --digest 00")).exits(2);
    assert_eq!(team.servers.contents("a"), ["-", "text\n"]);

    let digest = post["digest"].as_str().unwrap();
    team.drover_in("bob", &["approve", &job, "--digest", digest])
        .exits(0)
        .says("ada asks for")
        .says("+text");
    assert_eq!(
        submitter.wait().exits(0).json()["rollout"]["approver"],
        "bob"
    );
    assert_eq!(team.servers.contents("a"), ["text\n", "text\n"]);
}

#[test]
fn a_policy_on_changes_also_holds_commands() {
    let mut team = under_policy("");
    team.by("ada", "look web-1 system").exits(0);
    let token = team.token("ada", "--role operator");
    let job = team
        .by(&token, "run all --detach --env A=hidden -- 'echo >> ran'")
        .exits(0)
        .says("second person")
        .job();
    team.servers.fleet.relay.kill();
    team.servers.fleet.start_relay();
    for way_round in ["job {} --resume", "approve {}"] {
        assert_ne!(
            team.by("ada", &way_round.replace("{}", &job)).code,
            0,
            "{way_round}"
        );
    }
    assert_eq!(team.job(&job).outcomes(), "web-1:waiting web-2:waiting");
    team.drover_in("bob", &["job", &job]).says("A=hidden");
    team.by("bob", &format!("approve {job}")).exits(0);
    assert_eq!(team.read("ran"), "\n\n");

    let mut submitter = team.begins("ada", "run web-1 -- 'echo >> ran'");
    team.by("bob", &format!("deny {}", waiting(&team))).exits(0);
    assert_eq!(submitter.wait().exits(1).verdict(), "skipped:denied");
    assert_eq!(team.read("ran"), "\n\n");
}

#[test]
fn an_export_follows_the_order_of_approval() {
    let team = under_policy("");
    let submit = |word: &str| {
        team.by(
            "ada",
            &format!("run web-1 --detach -- 'echo {word} >> ran'"),
        )
        .exits(0)
        .job()
    };
    for job in [submit("last"), submit("first")].iter().rev() {
        team.by("bob", &format!("approve {job}")).exits(0);
    }
    assert_eq!(team.read("ran"), "first\nlast\n");
    let plan = team
        .drover_in("ada", &["export", "--since", "1h"])
        .exits(0)
        .stdout;
    assert!(
        plan.find("echo first").unwrap() < plan.find("echo last").unwrap(),
        "{plan}"
    );
    team.drover_in("ada", &["report", "--since", "1h", "--history-only"])
        .exits(0)
        .says("Approved by bob at");
}

#[test]
fn a_policy_binds_admins_and_what_was_submitted_before_it() {
    let team = Team::start(&["bob operator --nodes env=staging"]);
    fs::write(team.path("new"), "text\n").unwrap();
    let change = team
        .admin(&format!(
            "file all write {} --from new",
            team.servers.each("a")
        ))
        .exits(2)
        .job();
    let command = team.detach(
        "all",
        &["--batch", "1"],
        &format!("echo >> ran; {}", team.gate()),
    );
    team.await_line("ran");
    team.admin("policy set all-of-it").exits(0);
    team.open_gate();
    assert_eq!(
        team.await_job(&command).says("new policy").outcomes(),
        "web-1:succeeded web-2:undelivered"
    );
    team.admin(&format!("approve {change}"))
        .exits(4)
        .says("second person");
    // He could not have submitted all of it.
    team.by("bob", &format!("approve {change}"))
        .exits(4)
        .says("your roles do not allow");
    team.admin("grant bob operator").exits(0);
    team.by("bob", &format!("approve {change}")).exits(0);
    assert_eq!(team.servers.contents("a"), ["text\n", "text\n"]);
}

#[test]
fn without_json_the_submitter_sees_the_preview_and_then_asks() {
    let team = under_policy("");
    let path = team.servers.each("a");
    let args = ["file", "web-1", "write", &path, "--from", "new", "--yes"];
    let mut submitter = crate::harness::Process::spawn(&mut team.cli_in("ada", &args));
    eventually("she is told", || {
        submitter
            .stderr()
            .contains("until a second person")
            .then_some(())
    });
    team.by("bob", &format!("approve {} --detach", waiting(&team)))
        .exits(0);
    submitter.wait().exits(0).says("+text");

    let job = team
        .by("ada", &format!("file web-1 remove {path} --yes --detach"))
        .exits(0)
        .says("second person")
        .job();
    team.by("ada", &format!("job {job} --cancel")).exits(0);
    let printed = team
        .drover_in(
            "ada",
            &["file", "web-1", "remove", &path, "--yes", "--detach"],
        )
        .exits(0)
        .stdout;
    team.drover_in("bob", &["deny", printed.trim()]).exits(0);
    assert_eq!(team.servers.contents("a"), ["text\n", "-"]);
}

#[test]
fn nobody_else_approves_a_preview_that_its_submitter_has_not_agreed_to() {
    let team = under_policy("");
    let token = team.token("ada", "--role operator");
    let preview = |node: &str| {
        team.by(
            "ada",
            &format!("file {node} write {} --from new", team.servers.each("a")),
        )
    };
    // Only web-1 is under the policy.
    let (bound, free) = (
        preview("web-1").exits(2).job(),
        preview("web-2").exits(2).job(),
    );
    assert_eq!(team.listed("ada", "approvals", "approvals", "job").len(), 2);
    let is_hers_alone = |job: &str| {
        for other in ["bob", "home", &token] {
            assert!(
                !team
                    .listed(other, "approvals", "approvals", "job")
                    .iter()
                    .any(|listed| listed == job)
            );
            team.by(other, &format!("approve {job}"))
                .exits(4)
                .says("ada has only previewed the change");
        }
    };
    is_hers_alone(&bound);
    is_hers_alone(&free);
    team.admin("policy set later --nodes web-2").exits(0);
    is_hers_alone(&free);
    assert_eq!(team.servers.contents("a"), ["-", "-"]);

    assert_eq!(
        team.by("ada", &format!("approve {bound}")).exits(0).json()["awaits_second_person"],
        true
    );
    assert_eq!(waiting(&team), bound);
    team.by("bob", &format!("approve {bound}")).exits(0);
    assert_eq!(team.servers.contents("a"), ["text\n", "-"]);
}

#[test]
fn a_yes_before_the_preview_is_no_agreement_to_a_protected_change() {
    let team = under_policy("");
    // A file in a folder of SSH keys could lock people out.
    fs::create_dir(team.servers.file(1, ".ssh")).unwrap();
    let write = format!(
        "file web-1 write {} --from new --yes",
        team.servers.each(".ssh/authorized_keys")
    );
    let job = team
        .by("ada", &write)
        .exits(2)
        .says("--allow-protected")
        .job();
    let approve = format!("approve {job} --allow-protected");
    assert_eq!(team.listed("bob", "approvals", "approvals", "job"), [""; 0]);
    team.by("bob", &approve).exits(4).says("only previewed");
    team.by("ada", &approve).exits(0);
    assert_eq!(waiting(&team), job);
}

#[test]
fn what_a_model_proposes_waits_for_its_own_person_first() {
    let team = under_policy("");
    // The first may change things unasked, but is under the policy. The second is under none.
    for (node, bounds) in [("web-1", "--allow change"), ("web-2", "")] {
        let model = team.token("ada", &format!("--role operator --for-model {bounds}"));
        team.by(
            &model,
            &format!(
                "file {node} write {} --from new --yes",
                team.servers.each("a")
            ),
        )
        .exits(4);
        let job = team
            .listed("ada", "approvals", "approvals", "job")
            .remove(0);
        assert_eq!(team.listed("bob", "approvals", "approvals", "job"), [""; 0]);
        team.by("bob", &format!("approve {job}"))
            .exits(4)
            .says("a model is no first person");
        team.by("ada", &format!("deny {job}")).exits(0);
    }
    assert_eq!(team.servers.contents("a"), ["-", "-"]);
}

#[test]
fn under_a_policy_a_late_node_needs_the_second_person_again() {
    let (url, posts) = webhook();
    let mut team = under_policy(&format!("--webhook {url}"));
    team.servers.agents[1].stop().exits(0);
    let write = format!(
        "file all write {} --from new --yes --wait-online 5m",
        team.servers.each("a")
    );
    let mut submitter = team.begins("ada", &write);
    let (job, first) = (waiting(&team), posts.recv_timeout(TIMEOUT).unwrap());
    let approve_first = format!(
        "approve {job} --detach --digest {}",
        first["digest"].as_str().unwrap()
    );
    team.by("bob", &approve_first).exits(0);
    crate::harness::until("the online node has been changed", || {
        team.servers.contents("a") == ["text\n", "-"]
    });

    team.servers.agents[1] = team.servers.fleet.start_agent("web-2", &[]);
    assert_eq!(waiting(&team), job);
    assert_eq!(posts.recv_timeout(TIMEOUT).unwrap()["round"], 2);
    team.by("bob", &approve_first)
        .exits(2)
        .says("not the digest");
    assert_eq!(
        team.listed(
            "home",
            "audit --action request_approval",
            "entries",
            "subject"
        ),
        [job.as_str(); 2]
    );
    assert_eq!(team.servers.contents("a"), ["text\n", "-"]);
    team.by("bob", &format!("approve {job}")).exits(0);
    assert_eq!(
        submitter.wait().exits(0).outcomes(),
        "web-1:succeeded web-2:succeeded"
    );
}
