//! Joining, naming, labelling and leaving the fleet.

use drover_proto::v1::JoinToken;
use serde_json::json;

use crate::harness::{Fleet, Output, Process, is_alive, until};

fn try_join(fleet: &Fleet, token: &str, name: &str) -> Output {
    Process::spawn(&mut fleet.agent("newcomer", &["--join", token, "--name", name])).wait()
}

#[test]
fn used_up_expired_forged_and_damaged_tokens_admit_nobody() {
    let mut fleet = Fleet::start();
    let (once, brief) = (fleet.invite(&[]), fleet.invite(&["--expires", "1ms"]));
    let _agent = fleet.start_agent("web", &["--join", &once, "--name", "web"]);
    fleet.relay.kill();
    fleet.start_relay();

    try_join(&fleet, &once, "second").exits(4).says("used up");
    try_join(&fleet, &brief, "second").exits(4).says("expired");
    let forged = JoinToken {
        secret: vec![7; 20].into(),
        ..once.parse().unwrap()
    };
    try_join(&fleet, &forged.to_string(), "second")
        .exits(4)
        .says("does not know this join token");
    try_join(&fleet, &once[..once.len() - 4], "second")
        .exits(2)
        .says("copy all of it");
    assert_eq!(
        fleet.drover(&["--json", "nodes"]).json()["nodes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_token_is_never_shown_to_a_relay_with_another_ca() {
    let (fleet, stranger) = (Fleet::start(), Fleet::start());
    let token = fleet.invite(&[]);
    let mut misled = fleet.agent("web", &["--join", &token, "--relay", &stranger.url()]);
    Process::spawn(&mut misled)
        .wait()
        .exits(5)
        .says("pinned CA");
    assert!(!stranger.relay.stderr().contains("turned away"));
    let _agent = fleet.start_agent("web", &["--join", &token]);
}

#[test]
fn a_home_keeps_its_identity_with_its_old_token_or_none_and_refuses_another_relay_s() {
    let (fleet, stranger) = (Fleet::start(), Fleet::start());
    let token = fleet.invite(&[]);
    fleet
        .start_agent("web", &["--join", &token, "--name", "web"])
        .stop();
    let id = fleet.node("web")["id"].clone();
    Process::spawn(&mut fleet.agent("web", &["--join", &stranger.invite(&[])]))
        .wait()
        .exits(2)
        .says("--new-identity");
    for flags in [&["--join", &token, "--name", "usurper"][..], &[]] {
        assert_eq!(fleet.start_agent("web", flags).stop().json()["node"], "web");
        assert_eq!(fleet.node("web")["id"], id);
    }
}

#[test]
fn a_taken_name_costs_no_use_of_the_token_and_default_names_never_clash() {
    let fleet = Fleet::start();
    let _first = fleet.join("web", &[]);
    let token = fleet.invite(&["--uses", "2"]);
    try_join(&fleet, &token, "WEB")
        .exits(1)
        .says("already named");
    try_join(&fleet, &token, "../etc")
        .exits(2)
        .says("A-Z a-z 0-9");
    let [mut a, mut b] = ["a", "b"].map(|home| fleet.start_agent(home, &["--join", &token]));
    assert_ne!(a.ready()["node"], b.ready()["node"]);
}

#[test]
fn an_admin_s_labels_and_names_override_the_node_s_own() {
    let fleet = Fleet::start();
    let token = fleet.invite(&["--label", "env=test"]);
    let _agents = [
        fleet.start_agent(
            "web",
            &[
                "--join", &token, "--name", "web", "--label", "env=prod", "--label", "rack=7",
            ],
        ),
        fleet.join("db", &[]),
    ];
    assert_eq!(
        fleet.node("web")["labels"],
        json!({"env": "test", "rack": "7"})
    );
    fleet.run("env=prod", &[], "true").exits(3);
    fleet
        .drover(&["label", "rack=7", "tier=front", "--remove", "env"])
        .exits(0);
    assert_eq!(
        fleet.node("web")["labels"],
        json!({"env": "prod", "rack": "7", "tier": "front"})
    );
    fleet
        .drover(&["label", "web", "kind=device"])
        .exits(2)
        .says("built-in");

    fleet
        .drover(&["rename", "web", "DB"])
        .exits(1)
        .says("already named");
    fleet.drover(&["rename", "web", "front"]).exits(0);
    assert_eq!(
        fleet
            .run("front,kind=server,platform=linux", &[], "echo $DROVER_NODE")
            .result()["stdout"],
        "front\n"
    );
    fleet.run("web", &[], "true").exits(3);
}

#[test]
fn revoke_closes_the_link_and_the_key_stays_refused() {
    let mut fleet = Fleet::start();
    let token = fleet.invite(&["--uses", "5"]);
    let mut agent = fleet.start_agent("web", &["--join", &token, "--name", "web"]);
    let job = fleet.detach("web", &[], &format!("echo $$ >shell; {}", fleet.gate()));
    let shell = fleet.await_line("shell");
    fleet.drover(&["revoke", "web"]).exits(0);
    agent.wait().exits(4).says("revoked");
    assert!(fleet.node("web").is_null() && is_alive(&shell));
    assert_eq!(fleet.await_job(&job).outcomes(), "web:uncertain");

    fleet.relay.kill();
    fleet.start_relay();
    Process::spawn(&mut fleet.agent("web", &["--join", &token]))
        .wait()
        .exits(4)
        .says("revoked");
    let _again = fleet.start_agent(
        "web",
        &["--join", &token, "--name", "web", "--new-identity"],
    );
    fleet.run("web", &[], "true").exits(0);
}

#[test]
fn an_ephemeral_node_is_forgotten_only_once_it_stays_offline() {
    let fleet = Fleet::start();
    let token = fleet.invite(&["--uses", "3", "--ephemeral", "1s"]);
    fleet.join("lasting", &[]).stop();
    let _linked = fleet.start_agent("linked", &["--join", &token, "--name", "linked"]);
    fleet
        .start_agent("brief", &["--join", &token, "--name", "brief"])
        .stop();
    until("it is forgotten", || fleet.node("brief").is_null());
    assert_eq!(
        [
            &fleet.node("lasting")["state"],
            &fleet.node("linked")["state"]
        ],
        ["offline", "ready"]
    );
    assert_eq!(
        fleet.start_agent("brief", &["--join", &token]).ready()["node"],
        "brief"
    );
}

#[test]
fn a_reinstalled_host_is_told_why_it_got_a_suffix_and_how_to_take_its_old_place() {
    let fleet = Fleet::start();
    let token = fleet.invite(&["--uses", "2"]);
    let first = fleet.start_agent("before", &["--join", &token]).stop();
    assert!(!first.stderr.contains("drover rename"));
    let old = first.json()["node"].as_str().unwrap().to_owned();
    fleet.await_node(&old, "state", "offline");

    let mut agent = fleet.start_agent("after", &["--join", &token]);
    let new = agent.ready()["node"].as_str().unwrap().to_owned();
    let advice = format!(
        "another node is named {old}; if it replaces that one, run `drover revoke {old}` and then \
         `drover rename {new} {old}`"
    );
    assert!(agent.stderr().contains(&advice), "{}", agent.stderr());
    fleet.drover(&["nodes"]).exits(0).says(&advice);

    fleet.drover(&["revoke", &old]).exits(0);
    fleet.drover(&["rename", &new, &old]).exits(0);
    fleet.run(&old, &[], "true").exits(0);
    assert!(!fleet.drover(&["nodes"]).stdout.contains("drover rename"));
}
