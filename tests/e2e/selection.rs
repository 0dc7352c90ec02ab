//! Picking nodes, pacing a job across them, and reading its results.

use crate::harness::{Fleet, Process, until};

fn three_servers() -> (Vec<Process>, Fleet) {
    let fleet = Fleet::start();
    let token = fleet.invite(&["--uses", "3", "--label", "env=prod"]);
    (
        ["web-1", "web-2", "web-3"]
            .map(|name| fleet.start_agent(name, &["--join", &token, "--name", name]))
            .into(),
        fleet,
    )
}

#[test]
fn equal_answers_fold_and_the_odd_node_comes_last() {
    let (_agents, fleet) = three_servers();
    let script = "[ $DROVER_NODE = web-1 ] && echo 5.10 || echo 6.1";
    let output = fleet
        .drover(&["run", "web-*,env=prod", "--", script])
        .exits(0)
        .says("3 succeeded");
    assert_eq!(output.stdout, "web-[2-3] (2)\n  6.1\nweb-1 (1)\n  5.10\n");
    assert!(!output.stderr.contains('\x1b'));

    let lines = fleet
        .drover(&["--jsonl", "run", "all,!web-2", "--", script])
        .exits(0)
        .stdout;
    let mut nodes: Vec<String> = lines
        .lines()
        .map(|line| line.parse::<serde_json::Value>().unwrap()["node"].to_string())
        .collect();
    nodes.sort();
    assert_eq!(nodes, ["\"web-1\"", "\"web-3\""]);
}

#[test]
fn an_empty_selector_is_an_error_and_no_match_is_the_same_with_or_without_batches() {
    let (_agents, fleet) = three_servers();
    for selector in ["", ",", "web-*,", "env=", "!web-1"] {
        assert_eq!(
            fleet.run(selector, &[], "touch ran").exits(2).json()["error"]["code"],
            "invalid"
        );
        fleet.drover(&["revoke", selector]).exits(2);
    }
    let [plain, batched] = [&[][..], &["--batch", "1"]]
        .map(|flags| fleet.run("db-*", flags, "touch ran").exits(3).stdout);
    assert_eq!(plain, batched);
    assert!(!fleet.path("ran").exists());
    fleet
        .drover(&["run", "web-1,wbe-2", "--", "true"])
        .exits(0)
        .says("`wbe-2` in the selector fits no node");
}

#[test]
fn one_at_a_time_stops_at_the_first_failure_and_lists_the_rest() {
    let (_agents, fleet) = three_servers();
    let output = fleet
        .drover(&[
            "run",
            "all",
            "--batch",
            "1",
            "--",
            "echo $DROVER_NODE >>ran; echo broken; exit 2",
        ])
        .exits(1);
    assert!(
        output.stdout.starts_with("web-[2-3] (2) skipped")
            && output
                .stdout
                .ends_with("web-1 (1) failed, exit 2\n  broken\n")
    );
    assert_eq!(fleet.read("ran"), "web-1\n");
    let tolerant = fleet.run("all", &["--batch", "34%", "--max-failures", "1"], "exit 2");
    assert_eq!(
        tolerant.outcomes(),
        "web-1:failed web-2:failed web-3:skipped"
    );
}

#[test]
fn concurrency_holds_back_the_rest_and_a_cancel_skips_them() {
    let (_agents, fleet) = three_servers();
    let job = fleet.detach(
        "all",
        &["--concurrency", "2"],
        &format!("echo >>ran; {}", fleet.gate()),
    );
    until("two have started", || fleet.read("ran").len() == 2);
    assert_eq!(
        fleet.drover(&["--json", "job", &job]).outcomes(),
        "web-1:running web-2:running web-3:waiting"
    );
    assert_eq!(
        fleet
            .drover(&["--json", "job", &job, "--cancel"])
            .outcomes(),
        "web-1:cancelled web-2:cancelled web-3:skipped"
    );
    assert_eq!(fleet.read("ran").len(), 2);
}

#[test]
fn an_offline_node_gets_an_outcome_and_can_be_picked_again_from_the_job() {
    let (mut agents, fleet) = three_servers();
    agents[1].stop().exits(0);
    let first = fleet.run("all", &[], "true").exits(1);
    assert_eq!(
        first.outcomes(),
        "web-1:succeeded web-2:undelivered web-3:succeeded"
    );
    fleet.run("all", &["--allow-partial"], "true").exits(0);
    fleet
        .run(
            "web-2",
            &["--allow-partial", "--wait-online", "1s"],
            "touch too-late",
        )
        .exits(1)
        .says("within 1s");

    let again = format!(
        "job={},outcome=undelivered",
        first.json()["job"].as_str().unwrap()
    );
    let queued = fleet.detach(&again, &["--wait-online", "5m"], "echo $DROVER_NODE");
    let withdrawn = fleet.detach("web-2", &["--wait-online", "5m"], "touch too-late");
    assert_eq!(
        fleet
            .drover(&["--json", "job", &withdrawn, "--cancel"])
            .outcomes(),
        "web-2:undelivered"
    );
    agents[1] = fleet.start_agent("web-2", &[]);
    assert_eq!(
        fleet.await_job(&queued).exits(0).result()["stdout"],
        "web-2\n"
    );
    assert!(!fleet.path("too-late").exists());
}

#[test]
fn any_takes_one_able_node_and_waits_for_it_to_come_free() {
    let fleet = Fleet::start();
    let flags: [&[&str]; 4] = [
        &["--max-commands", "1"],
        &[],
        &[],
        &["--access", "read-only"],
    ];
    let mut agents: Vec<Process> = ["able", "gone", "paused", "viewer"]
        .into_iter()
        .zip(flags)
        .map(|(name, flags)| fleet.join(name, flags))
        .collect();
    agents[1].stop();
    fleet.drover_in("paused", &["pause"]).exits(0);
    fleet.await_node("paused", "state", "paused");
    assert_eq!(
        fleet.run("all", &["--any"], "true").exits(0).outcomes(),
        "able:succeeded"
    );

    fleet.detach("able", &[], &fleet.gate());
    let mut patient = fleet.spawn(&[
        "--json",
        "run",
        "all",
        "--any",
        "--wait-online",
        "2m",
        "--",
        "true",
    ]);
    let mut interrupted = fleet.spawn(&[
        "run",
        "all",
        "--any",
        "--wait-online",
        "2m",
        "--",
        "touch ran",
    ]);
    fleet
        .run("all", &["--any"], "touch ran")
        .exits(3)
        .says("no match was ready");
    interrupted.signal(nix::sys::signal::Signal::SIGINT);
    interrupted.wait().exits(1).says("nothing was started");
    fleet.open_gate();
    assert_eq!(patient.wait().exits(0).outcomes(), "able:succeeded");
    fleet.run("able", &[], "test ! -e ran").exits(0);
}

#[test]
fn a_list_of_offline_nodes_may_be_empty() {
    let (mut agents, fleet) = three_servers();
    let offline = ["nodes", "state=offline", "--allow-empty"];
    fleet.drover(&offline[..2]).exits(3);
    let quiet = fleet.drover(&offline).exits(0);
    assert_eq!((quiet.stdout.as_str(), quiet.stderr.as_str()), ("", ""));
    let document = fleet
        .drover(&["--json", "nodes", "state=offline", "--allow-empty"])
        .exits(0)
        .json();
    assert_eq!(document["nodes"], serde_json::json!([]));
    fleet.drover(&["nodes", "", "--allow-empty"]).exits(2);

    agents[1].stop().exits(0);
    fleet.await_node("web-2", "state", "offline");
    for (mistyped, term) in [
        ("stat=offline", "stat=offline"),
        ("state=offline,env=prd", "env=prd"),
        ("wbe-*,state=offline", "wbe-*"),
    ] {
        fleet
            .drover(&["nodes", mistyped, "--allow-empty"])
            .says(&format!("`{term}` in the selector fits no node"));
    }
    fleet.drover(&offline).exits(0).says("web-2");
}
