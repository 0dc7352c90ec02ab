use std::process::Stdio;

use super::Team;
use crate::harness::{Process, is_alive, until};

#[test]
fn a_token_is_all_that_a_script_needs_and_is_held_to_its_scope() {
    let team = Team::start(&[]);
    let token = team.token("home", "--role operator --nodes env=staging --name ci");
    assert_eq!(
        team.by(&format!("{token}\r\n"), "run all -- true")
            .exits(0)
            .outcomes(),
        "web-2:succeeded"
    );
    assert_eq!(
        team.listed("home", "jobs", "jobs", "operator"),
        ["owner/ci"]
    );
    team.by(&token, "token create --role viewer").exits(4);
    team.by(&token[..token.len() - 4], "nodes")
        .exits(4)
        .says("damaged");
    assert!(!team.admin("token list").exits(0).stdout.contains(&token));

    // A secret that is missing must not leave the script with the rights of whoever is signed in.
    Process::spawn(team.cli(&["nodes"]).env("DROVER_TOKEN", ""))
        .wait()
        .exits(4)
        .says("DROVER_TOKEN");
    let other = Team::start(&[]);
    let mut stray = team.command(&other.token("home", "--role admin"), "nodes");
    Process::spawn(stray.env("DROVER_RELAY", team.url()))
        .wait()
        .exits(5);
}

#[test]
fn a_token_never_exceeds_its_creator_and_expires() {
    let team = Team::start(&["vic viewer", "ada operator"]);
    team.by("vic", "token create --role operator")
        .exits(4)
        .says("cannot exceed its creator");
    team.by("ada", "token create --role admin").exits(4);
    let token = team.token("ada", "--role operator");
    team.admin("grant ada operator --nodes web-2").exits(0);
    team.admin("grant ada viewer").exits(0);
    team.admin("ungrant ada operator --nodes all").exits(0);
    team.by(&token, "run web-1 -- true").exits(4);
    team.by(&token, "run web-2 -- true").exits(0);

    let brief = team.token("ada", "--role viewer --expires 1s");
    until("it expires", || {
        team.by(&brief, "nodes").stdout.contains("has expired")
    });
    assert_eq!(team.listed("vic", "token", "tokens", "id").len(), 0);
    team.admin("people disable ada").exits(0);
    team.admin("people enable ada").exits(0);
    team.by(&token, "nodes").exits(4).says("revoked");
}

#[test]
fn revoking_ends_streams_and_links() {
    let team = Team::start(&["ada operator", "bob operator"]);
    let (mut laptop, token) = (
        team.bring("ada", "laptop"),
        team.token("home", "--role operator --name ci"),
    );
    let raw = |home: &str, token: Option<&str>| {
        let mut command = team.cli_in(
            home,
            &[
                "run",
                "web-1",
                "--raw",
                "--",
                &format!("echo $$ > {home}.pid; exec cat"),
            ],
        );
        let process = Process::spawn(
            command
                .envs(token.map(|it| ("DROVER_TOKEN", it)))
                .stdin(Stdio::piped()),
        );
        (process, team.await_line(&format!("{home}.pid")))
    };
    let (by_token, by_ada, (mut by_bob, bobs)) =
        (raw("ci", Some(&token)), raw("ada", None), raw("bob", None));
    for (order, (mut reader, pid)) in [("token revoke ci", by_token), ("people remove ada", by_ada)]
    {
        team.admin(order).exits(0);
        reader.wait().exits(255);
        until("its command has ended", || !is_alive(&pid));
    }
    laptop.wait();
    assert_eq!(team.seen_by("home"), "web-1 web-2");
    assert!(by_bob.is_running() && is_alive(&bobs));
    team.admin("people sign-out bob").exits(0);
    by_bob.wait().exits(255);
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_lease_ends_with_the_credential_that_took_it() {
    let team = Team::start(&["ada operator"]);
    let _device = team.join_device("tablet", &[]);
    let token = team.token("home", "--role operator --name ci");
    for (holder, ending) in [
        (token.as_str(), "token revoke ci"),
        ("ada", "people sign-out ada"),
    ] {
        team.by(holder, "lease tablet --for 1h").exits(0);
        team.admin("release tablet")
            .exits(4)
            .says("another sign-in holds that lease");
        team.admin(ending).exits(0);
        team.await_node("tablet", "state", "ready");
    }
    team.admin("lease tablet").exits(0);
    assert_eq!(
        team.listed("home", "audit --action release", "entries", "actor"),
        ["relay", "relay"]
    );
}
