//! A change that waits for an offline node goes ahead on the others.

use crate::harness::{Servers, until};

/// `web-2` is offline, and the change has been submitted.
fn waiting_change(flags: &[&str], exit_code: i32) -> (Servers, String) {
    let mut servers = Servers::start(2);
    servers.agents[1].stop().exits(0);
    let path = servers.each("a");
    let write = [
        "--json",
        "file",
        "all",
        "write",
        &path,
        "--content",
        "new",
        "--wait-online",
        "5m",
        "--detach",
    ];
    let job = servers
        .fleet
        .drover(&[&write, flags].concat())
        .exits(exit_code)
        .job();
    (servers, job)
}

#[test]
fn with_yes_a_late_node_is_changed_when_it_comes() {
    let (mut servers, job) = waiting_change(&["--yes"], 0);
    until("the online node has been changed", || {
        servers.contents("a") == ["new", "-"]
    });
    servers.agents[1] = servers.fleet.start_agent("web-2", &[]);
    assert_eq!(
        servers.fleet.await_job(&job).exits(0).outcomes(),
        "web-1:succeeded web-2:succeeded"
    );
    assert_eq!(servers.contents("a"), ["new", "new"]);
}

#[test]
fn a_late_node_needs_an_approval_of_its_own() {
    for (verdict, outcomes, content) in [
        ("approve", "web-1:succeeded web-2:succeeded", "new"),
        ("deny", "web-1:succeeded web-2:skipped", "late"),
    ] {
        let (mut servers, job) = waiting_change(&[], 2);
        servers
            .fleet
            .drover(&["approve", &job, "--detach"])
            .exits(0);
        until("the online node has been changed", || {
            servers.contents("a") == ["new", "-"]
        });

        std::fs::write(servers.file(2, "a"), "late").unwrap();
        servers.agents[1] = servers.fleet.start_agent("web-2", &[]);
        until("the late node awaits approval", || {
            let rollout = servers.fleet.drover(&["--json", "job", &job]).json()["rollout"].take();
            rollout["stage"] == "pending" && rollout["round"] == 2
        });
        servers.fleet.relay.stop();
        servers.fleet.start_relay();
        servers.fleet.drover(&["job", &job]).says("-late");
        servers
            .fleet
            .drover(&["report", &job])
            .exits(0)
            .says("web-1/a (done)")
            .says("Round 1 approved by owner");
        assert_eq!(servers.contents("a"), ["new", "late"]);

        servers.fleet.drover(&[verdict, &job]).exits(0);
        assert_eq!(servers.fleet.await_job(&job).outcomes(), outcomes);
        assert_eq!(servers.contents("a"), ["new", content]);
    }
}

#[test]
fn changes_that_wait_for_a_node_reach_it_in_order() {
    let mut servers = Servers::start(1);
    servers.put("a", &["first"]);
    servers.agents[0].stop().exits(0);
    let path = servers.each("a");
    let queue = |content: &str| {
        let write = [
            "--json",
            "file",
            "all",
            "write",
            &path,
            "--content",
            content,
            "--wait-online",
            "5m",
        ];
        servers
            .fleet
            .drover(&[&write[..], &["--yes", "--detach"]].concat())
            .exits(0)
            .job()
    };
    let jobs = ["second", "third", "first"].map(queue);
    servers.fleet.relay.stop();
    servers.fleet.start_relay();
    servers.agents[0] = servers.fleet.start_agent("web-1", &[]);
    assert_eq!(
        jobs.map(|job| servers.fleet.await_job(&job).verdict()),
        ["succeeded"; 3]
    );
    assert_eq!(servers.contents("a"), ["first"]);
}
