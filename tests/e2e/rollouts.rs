//! A change across several nodes: its preview, its approval, its batches and its undoing.

use std::{fs::File, io::Write};

use crate::harness::{Process, Servers, serve_page, until};

fn write<'a>(path: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&["file", "all", "write", path, "--content", "new\n"], flags].concat()
}

/// A check that notes its node in `checked`, and then waits at the gate.
fn gated(servers: &Servers) -> String {
    format!(
        "echo $DROVER_NODE >>'{}'; {}",
        servers.fleet.path("checked").display(),
        servers.fleet.gate()
    )
}

#[test]
fn the_preview_is_grouped_and_nothing_changes_without_an_approval() {
    let mut servers = Servers::start(5);
    servers.put("a", &["old\n", "old\n", "old\n", "new\n", "odd\n"]);
    let path = servers.each("a");
    let shown = servers
        .fleet
        .drover(&write(&path, &[]))
        .exits(2)
        .says("4 of 5 nodes will change")
        .stdout;
    let headings: Vec<&str> = shown
        .lines()
        .filter(|line| !line.starts_with(' '))
        .collect();
    assert_eq!(
        headings,
        [
            "web-[1-3] (3) will change",
            "web-4 (1) unchanged: already done",
            "web-5 (1) will change"
        ]
    );
    assert_eq!(
        (shown.matches("-old").count(), shown.matches("-odd").count()),
        (1, 1)
    );
    let dry = servers
        .fleet
        .change(&write(&path, &["--dry-run"]))
        .exits(0)
        .json();
    assert!(
        dry["results"][0]["value"]["applied"] == false && dry["rollout"]["dry_run"] == true,
        "{dry}"
    );
    assert_eq!(
        servers.contents("a"),
        ["old\n", "old\n", "old\n", "new\n", "odd\n"]
    );

    // One node joins, and one moves on, between the preview and its approval.
    servers.add(&[]);
    std::fs::write(servers.file(5, "a"), "moved\n").unwrap();
    let pending = servers.fleet.drover(&["--json", "approvals"]).json()["approvals"].clone();
    assert_eq!(pending.as_array().unwrap().len(), 1);
    let done = servers
        .fleet
        .drover(&["--json", "approve", pending[0]["job"].as_str().unwrap()])
        .exits(1);
    assert_eq!(
        done.outcomes(),
        "web-1:succeeded web-2:succeeded web-3:succeeded web-4:unchanged web-5:refused"
    );
    assert_eq!(
        servers.contents("a"),
        ["new\n", "new\n", "new\n", "new\n", "moved\n", "-"]
    );
}

#[test]
fn a_terminal_is_asked_once_and_not_at_all_when_nothing_would_change() {
    let servers = Servers::start(2);
    for (answer, code, questions, content) in [
        ("n\n", 1, 1, "-"),
        ("y\n", 0, 1, "new\n"),
        ("", 0, 0, "new\n"),
    ] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut keyboard = File::from(terminal.master);
        keyboard.write_all(answer.as_bytes()).unwrap();
        let asked = Process::spawn(
            servers
                .fleet
                .cli(&write(&servers.each("a"), &[]))
                .stdin(terminal.slave),
        )
        .wait()
        .exits(code);
        assert_eq!(
            (asked.stderr.matches("[y/N]").count(), servers.contents("a")),
            (questions, vec![content.to_owned(); 2])
        );
    }
}

#[test]
fn a_denied_change_cannot_be_approved() {
    let servers = Servers::start(1);
    let job = servers
        .fleet
        .drover(&[&["--json"], &write(&servers.each("a"), &["--detach"])[..]].concat())
        .exits(2)
        .job();
    servers.fleet.drover(&["deny", &job]).exits(0);
    servers
        .fleet
        .drover(&["approve", &job])
        .exits(1)
        .says("denied");
    assert_eq!(
        (servers.fleet.job(&job).verdict(), servers.contents("a")),
        ("skipped:denied".into(), vec!["-".into()])
    );
}

#[test]
fn a_failed_check_undoes_its_node_and_with_rollback_those_before() {
    let servers = Servers::start(4);
    servers.put("a", &["old"; 4]);
    let (path, check) = (
        servers.each("a"),
        ["--check", "echo said {{node}}; test $DROVER_NODE != web-3"],
    );
    let with_rollback = servers
        .fleet
        .change(&write(&path, &[&check[..], &["--rollback"]].concat()))
        .exits(1);
    assert_eq!(
        with_rollback.says("said web-3").outcomes(),
        "web-1:rolled_back web-2:rolled_back web-3:rolled_back web-4:skipped"
    );
    assert_eq!(servers.contents("a"), ["old"; 4]);

    let without = servers.fleet.change(&write(&path, &check)).exits(1);
    assert_eq!(
        without.outcomes(),
        "web-1:succeeded web-2:succeeded web-3:rolled_back web-4:skipped"
    );
    assert_eq!(servers.contents("a"), ["new\n", "new\n", "old", "old"]);
    servers
        .fleet
        .drover(&["job", &without.job(), "--undo"])
        .exits(2)
        .says("-new")
        .says("+old");
    assert_eq!(
        servers
            .fleet
            .change(&["job", &without.job(), "--undo"])
            .exits(0)
            .outcomes(),
        "web-1:succeeded web-2:succeeded"
    );
    assert_eq!(servers.contents("a"), ["old"; 4]);

    let tolerant = servers.fleet.change(&write(
        &path,
        &[&check[..], &["--max-failures", "1", "--rollback"]].concat(),
    ));
    assert_eq!(
        tolerant.exits(1).outcomes(),
        "web-1:succeeded web-2:succeeded web-3:rolled_back web-4:succeeded"
    );
}

#[test]
fn a_rollout_outlives_the_cli_and_the_relay_and_can_be_paused() {
    let mut servers = Servers::start(3);
    let mut cli = servers.fleet.spawn(&write(
        &servers.each("a"),
        &["--check", &gated(&servers), "--yes"],
    ));
    servers.fleet.await_line("checked");
    cli.kill();
    let job = servers.fleet.drover(&["--json", "jobs"]).json()["jobs"][0]["job"]
        .as_str()
        .unwrap()
        .to_owned();
    servers.fleet.drover(&["job", &job, "--pause"]).exits(0);
    servers.fleet.relay.kill();
    servers.fleet.open_gate();
    servers.fleet.start_relay();
    until("the canary has answered", || {
        servers.fleet.job(&job).outcomes() == "web-1:succeeded web-2:waiting web-3:waiting"
    });
    assert_eq!(servers.fleet.job(&job).json()["rollout"]["stage"], "paused");
    servers
        .fleet
        .drover(&["job", &job, "--resume", "--wait"])
        .exits(0);
    assert_eq!(servers.fleet.read("checked"), "web-1\nweb-2\nweb-3\n");
}

#[test]
fn a_free_command_in_batches_stays_paused_through_a_restart() {
    let mut servers = Servers::start(2);
    let job = servers
        .fleet
        .detach("all", &["--batch", "1"], &gated(&servers));
    servers.fleet.await_line("checked");
    servers.fleet.drover(&["job", &job, "--pause"]).exits(0);
    servers.fleet.relay.kill();
    servers.fleet.open_gate();
    servers.fleet.start_relay();
    until("the first has answered", || {
        servers.fleet.job(&job).outcomes() == "web-1:succeeded web-2:waiting"
    });
    servers.fleet.drover(&["jobs"]).says("paused: ");
    servers
        .fleet
        .drover(&["job", &job, "--resume", "--wait"])
        .exits(0);
    servers
        .fleet
        .change(&["job", &job, "--undo"])
        .exits(2)
        .says("only a change");
}

#[test]
fn an_abort_undoes_the_node_in_mid_change_and_reaches_no_other() {
    let servers = Servers::start(2);
    let job = servers
        .fleet
        .begin(&write(&servers.each("a"), &["--check", &gated(&servers)]));
    servers.fleet.await_line("checked");
    assert_eq!(
        servers
            .fleet
            .drover(&["--json", "job", &job, "--abort"])
            .outcomes(),
        "web-1:rolled_back web-2:skipped"
    );
    assert_eq!(servers.contents("a"), ["-", "-"]);
}

#[test]
fn a_rollback_that_is_cancelled_says_why_it_began_and_what_remains() {
    let servers = Servers::start(3);
    let undo = format!("test {{{{node}}}} != web-2 || {{ {}; }}", gated(&servers));
    let plan = serde_json::json!({"check": "test {{node}} != web-3", "steps": [{"run": "true", "undo": undo}]});
    let job = servers.fleet.begin(&[
        "apply",
        "all",
        &servers.fleet.plan(&plan.to_string()),
        "--rollback",
        "--batch",
        "1",
    ]);
    servers.fleet.await_line("checked");
    let mut cancel = servers.fleet.spawn(&["job", &job, "--cancel"]);
    until("it has been cancelled", || {
        servers
            .fleet
            .job(&job)
            .stdout
            .contains("rollback was cancelled")
    });
    servers.fleet.open_gate();
    cancel
        .wait()
        .says("halted when web-3 failed")
        .says("--undo");
    assert_eq!(
        servers.fleet.await_job(&job).outcomes(),
        "web-1:succeeded web-2:rolled_back web-3:rolled_back"
    );
}

#[test]
fn two_changes_never_interleave_on_a_node() {
    let servers = Servers::start(1);
    let first = servers
        .fleet
        .begin(&write(&servers.each("a"), &["--check", &gated(&servers)]));
    servers.fleet.await_line("checked");
    let second = servers.fleet.begin(&write(&servers.each("b"), &[]));
    servers.fleet.run("all", &[], "true").exits(0);
    assert_eq!(
        (servers.fleet.job(&second).verdict(), servers.contents("b")),
        ("waiting".into(), vec!["-".into()])
    );
    servers.fleet.open_gate();
    [first, second]
        .iter()
        .for_each(|job| drop(servers.fleet.await_job(job).exits(0)));
}

#[test]
fn an_offline_node_is_listed_and_one_that_leaves_after_the_preview_halts_the_rollout() {
    let mut servers = Servers::start(3);
    servers.agents[2].stop();
    let job = servers
        .fleet
        .drover(&[&["--json"], &write(&servers.each("a"), &[])[..]].concat())
        .exits(2)
        .job();
    servers.agents[0].stop();
    assert_eq!(
        servers
            .fleet
            .drover(&["--json", "approve", &job])
            .exits(1)
            .outcomes(),
        "web-1:undelivered web-2:skipped web-3:undelivered"
    );
    servers
        .fleet
        .change(&["service", "db-*", "stop", "x"])
        .exits(3);
}

#[test]
fn a_rollback_that_a_node_refuses_says_that_the_change_remains() {
    let servers = Servers::start(2);
    let check = format!(
        "[ $DROVER_NODE = web-1 ] || {{ {}; false; }}",
        gated(&servers)
    );
    let job = servers.fleet.begin(&write(
        &servers.each("a"),
        &["--check", &check, "--rollback"],
    ));
    servers.fleet.await_line("checked");
    servers.fleet.drover_in("web-1", &["pause"]).exits(0);
    servers.fleet.open_gate();
    assert_eq!(
        servers
            .fleet
            .await_job(&job)
            .says("the whole change remains")
            .outcomes(),
        "web-1:failed web-2:rolled_back"
    );
    assert_eq!(servers.contents("a"), ["new\n", "-"]);
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn devices_verify_each_changed_node_and_a_failure_comes_with_a_screenshot() {
    let mut servers = Servers::start(0);
    for page in [
        "<body><script>setTimeout(() => document.body.append('All  is well'), 200)</script>",
        "<p>Broken",
    ] {
        servers.add(&[
            "--label",
            &format!(
                "port={}",
                serve_page(page)
                    .rsplit(':')
                    .next()
                    .unwrap()
                    .trim_end_matches('/')
            ),
        ]);
    }
    let (path, verify) = (
        servers.each("a"),
        [
            "--verify-url",
            "http://127.0.0.1:{port}/{node}",
            "--verify-text",
            "All is well",
        ],
    );
    servers
        .fleet
        .change(&write(&path, &verify))
        .exits(3)
        .says("no device is ready");

    let _devices = ["eye-1", "eye-2"].map(|name| servers.fleet.join_device(name, &["--headless"]));
    let done = servers
        .fleet
        .change(&write(
            &path,
            &[&verify[..], &["--verify-from", "eye-*"]].concat(),
        ))
        .exits(1);
    assert_eq!(
        (done.outcomes(), servers.contents("a")),
        (
            "web-1:succeeded web-2:rolled_back".into(),
            vec!["new\n".into(), "-".into()]
        )
    );
    let results = done.says("/web-2: it does not show").json()["results"].clone();
    assert_eq!(results[0]["value"]["verified"].as_array().unwrap().len(), 2);
    assert!(
        std::fs::read(servers.fleet.path(results[1]["file"].as_str().unwrap()))
            .unwrap()
            .starts_with(b"\x89PNG")
    );
    let tabs = servers
        .fleet
        .drover(&[
            "--json",
            "browser",
            "eye-1",
            "control",
            r#"{"version":1,"method":"tabs.list"}"#,
        ])
        .exits(0);
    assert!(!tabs.stdout.contains("127.0.0.1"), "{}", tabs.stdout);
}
