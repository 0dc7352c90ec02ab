//! Links that break, and nodes that are not what they seem.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Fleet, Flow, PASSWORD, Process, Wire, command, until};

#[test]
fn quic_is_the_default_and_tcp_serves_when_udp_is_blocked() {
    let fleet = Fleet::start();
    let wire = Wire::to(fleet.address);
    wire.cut(Flow::TCP);
    let _first = fleet.join("open", &["--relay", &wire.url]);
    fleet.run("open", &[], "true").exits(0);
    assert_eq!(fleet.node("open")["transport"], "quic");

    wire.cut(Flow::UDP);
    let _second = fleet.join("blocked", &["--relay", &wire.url]);
    assert_eq!(fleet.node("blocked")["transport"], "tcp");
    fleet
        .login("laptop", &wire.url, PASSWORD)
        .exits(0)
        .says("over tcp");
    assert_eq!(
        fleet
            .drover_in("laptop", &["run", "blocked", "--", "echo hi"])
            .exits(0)
            .stdout,
        "hi\n"
    );
}

#[test]
fn node_and_cli_carry_on_over_tcp_when_udp_vanishes_midway() {
    let fleet = Fleet::start();
    let wire = Wire::to(fleet.address);
    wire.cut(Flow::TCP);
    let _agent = fleet.join("web", &["--relay", &wire.url]);
    fleet.login("laptop", &wire.url, PASSWORD).exits(0);
    let script = format!(
        "echo once >>lines; echo before; {}; echo after",
        fleet.gate()
    );
    let mut cli = Process::spawn(&mut fleet.cli_in("laptop", &["run", "web", "--", &script]));
    until("the first line is shown", || cli.stdout() == "before\n");

    wire.cut(Flow::UDP);
    let sent_into_the_void = fleet.detach("web", &[], "echo once >>other");
    fleet.open_gate();
    assert_eq!(cli.wait().exits(0).stdout, "before\nafter\n");
    fleet.await_job(&sent_into_the_void).exits(0);
    assert_eq!([fleet.read("lines"), fleet.read("other")], ["once\n"; 2]);
    assert_eq!(fleet.node("web")["transport"], "tcp");
}

#[test]
fn a_cut_link_shows_as_offline_and_the_result_arrives_after_it_mends() {
    let fleet = Fleet::start();
    let wire = Wire::to(fleet.address);
    let _agents = ["quic", "tcp"]
        .map(|transport| fleet.join(transport, &["--relay", &wire.url, "--transport", transport]));
    let mut cli = fleet.spawn(&[
        "--json",
        "run",
        "all",
        "--",
        "echo once >>$DROVER_NODE.lines; sleep 10; echo done",
    ]);
    until("both have started", || {
        fleet.read("quic.lines") + &fleet.read("tcp.lines") == "once\nonce\n"
    });

    wire.cut(Flow::ALL);
    let cut_at = Instant::now();
    ["quic", "tcp"]
        .into_iter()
        .for_each(|name| fleet.await_node(name, "state", "offline"));
    assert!(
        cut_at.elapsed() < Duration::from_secs(30),
        "the promised bound"
    );
    assert!(cli.is_running());
    wire.cut(&[]);
    let output = cli.wait().exits(0);
    assert!(
        output.json()["results"]
            .as_array()
            .unwrap()
            .iter()
            .all(|result| result["stdout"] == "done\n")
    );
    assert_eq!(
        [fleet.read("quic.lines"), fleet.read("tcp.lines")],
        ["once\n"; 2]
    );
}

#[test]
fn a_node_that_stays_away_is_uncertain_until_its_late_result() {
    let fleet = Fleet::start();
    let mut agents = ["web-1", "web-2"].map(|name| fleet.join(name, &["--transport", "tcp"]));
    let script = format!("echo >$DROVER_NODE.started; {}; echo done", fleet.gate());
    let job = fleet.detach("all", &["--batch", "1"], &script);
    fleet.await_line("web-1.started");
    agents[0].kill();
    assert_eq!(
        fleet.await_job(&job).exits(1).outcomes(),
        "web-1:uncertain web-2:skipped"
    );

    fleet.open_gate();
    let _returned = fleet.start_agent("web-1", &[]);
    until("the late result is in", || {
        fleet.await_job(&job).outcomes() == "web-1:succeeded web-2:skipped"
    });
    let late = &fleet.await_job(&job).json()["results"][0];
    assert_eq!(
        (&late["late"], &late["stdout"]),
        (&json!(true), &json!("done\n"))
    );
}

#[test]
fn an_offer_that_was_held_up_never_starts_after_its_deadline() {
    let fleet = Fleet::start();
    let mut agent = fleet.join("web", &["--transport", "tcp"]);
    agent.signal(Signal::SIGSTOP);
    let job = fleet.detach("web", &[], "touch ran");
    assert_eq!(fleet.await_job(&job).outcomes(), "web:uncertain");
    agent.signal(Signal::SIGCONT);
    until("the node says that it never started", || {
        fleet.await_job(&job).outcomes() == "web:undelivered"
    });
    assert!(!fleet.path("ran").exists());
}

#[test]
fn a_node_that_starts_with_no_network_links_over_whichever_transport_opens() {
    let fleet = Fleet::start();
    for (name, still_cut) in [("quic", Flow::TCP), ("tcp", Flow::UDP)] {
        let wire = Wire::to(fleet.address);
        wire.cut(Flow::ALL);
        let mut agent = Process::spawn(&mut fleet.agent(
            name,
            &[
                "--join",
                &fleet.invite(&[]),
                "--name",
                name,
                "--relay",
                &wire.url,
            ],
        ));
        until("it has failed once", || {
            agent.stderr().contains("cannot reach the relay")
        });
        fleet.drover_in(name, &["status"]).exits(0).says("no link");
        wire.cut(still_cut);
        agent.ready();
        assert_eq!(fleet.node(name)["transport"], name);
    }
}

#[test]
fn a_rejected_quic_handshake_falls_back_to_tcp() {
    let (fleet, stranger) = (Fleet::start(), Fleet::start());
    let wire = Wire::split(fleet.address, stranger.address);
    let _agent = fleet.join("web", &["--relay", &wire.url]);
    assert_eq!(fleet.node("web")["transport"], "tcp");
}

#[test]
fn nodes_return_to_a_restarted_relay_at_spread_times() {
    let mut fleet = Fleet::start();
    let wire = Wire::to(fleet.address);
    let token = fleet.invite(&["--uses", "16"]);
    let start = |n| {
        fleet.start_agent(
            &format!("n{n}"),
            &["--join", &token, "--relay", &wire.url, "--transport", "tcp"],
        )
    };
    let _agents: Vec<Process> = (0..16).map(start).collect();
    wire.take_tcp_connections();
    fleet.relay.kill();
    let mut tries = Vec::new();
    until("each has had time to try", || {
        tries.extend(wire.take_tcp_connections());
        tries.len() >= 16
    });
    // Sixteen draws from one second lie this close together about once in 10^9 runs.
    assert!(tries[15] - tries[0] > Duration::from_millis(200));

    fleet.start_relay();
    assert_eq!(
        fleet
            .run("all", &["--wait-online", "60s"], "true")
            .exits(0)
            .outcomes()
            .matches(":succeeded")
            .count(),
        16
    );
}

#[test]
fn a_clone_is_refused_and_shown_and_can_enrol_afresh() {
    let fleet = Fleet::start();
    let mut original = fleet.join("web", &[]);
    Process::spawn(
        command("cp")
            .arg("-a")
            .args([fleet.path("web"), fleet.path("copy")]),
    )
    .wait()
    .exits(0);
    Process::spawn(&mut fleet.agent("copy", &[]))
        .wait()
        .exits(4)
        .says("--new-identity");
    assert_eq!(fleet.node("web")["notes"][0]["code"], "cloned");
    fleet.run("all", &[], "echo once >>lines").exits(0);
    assert_eq!(fleet.read("lines"), "once\n");
    assert!(original.is_running() && original.stderr().matches("linked to").count() == 1);

    let _copy = fleet.start_agent(
        "copy",
        &[
            "--join",
            &fleet.invite(&[]),
            "--name",
            "copy",
            "--new-identity",
        ],
    );
    assert_eq!(
        fleet.run("all", &[], "true").outcomes(),
        "copy:succeeded web:succeeded"
    );
}

#[test]
fn a_clone_cannot_vouch_for_what_the_original_did() {
    let fleet = Fleet::start();
    let wire = Wire::to(fleet.address);
    let mut original = fleet.join("web", &["--relay", &wire.url, "--transport", "tcp"]);
    Process::spawn(
        command("cp")
            .arg("-a")
            .args([fleet.path("web"), fleet.path("copy")]),
    )
    .wait()
    .exits(0);
    wire.cut(&[Flow::TcpUp]);
    let job = fleet.detach("web", &[], "echo once >>lines");
    fleet.await_line("lines");
    original.kill();
    let _copy = fleet.start_agent("copy", &["--relay", &fleet.url()]);
    assert_eq!(fleet.await_job(&job).outcomes(), "web:uncertain");
    assert_eq!(fleet.read("lines"), "once\n");
}

#[test]
fn a_home_serves_one_agent_and_one_relay() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    Process::spawn(&mut fleet.agent("web", &[]))
        .wait()
        .exits(1)
        .says("--home");
    fleet
        .drover(&["relay", "--listen", "127.0.0.1:0"])
        .exits(1)
        .says("--home");
}

#[test]
fn an_unreachable_relay_is_exit_5_and_keeps_the_sign_in() {
    let mut fleet = Fleet::start();
    fleet.login("laptop", &fleet.url(), PASSWORD).exits(0);
    fleet.relay.stop().exits(0);
    assert_eq!(
        fleet
            .drover_in("laptop", &["--json", "run", "all", "--", "true"])
            .exits(5)
            .json()["error"]["code"],
        "unreachable"
    );
    fleet.start_relay();
    fleet.drover_in("laptop", &["whoami"]).exits(0);
}
