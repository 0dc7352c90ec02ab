//! Pause, Resume and Stop.

use crate::harness::{Fleet, Flow, Process, Wire, is_alive};

#[test]
fn pause_refuses_new_work_lets_running_work_finish_and_survives_a_restart() {
    let fleet = Fleet::start();
    let mut agent = fleet.join("web", &[]);
    let running = fleet.detach("web", &[], &format!("echo >started; {}", fleet.gate()));
    fleet.await_line("started");
    fleet.drover_in("web", &["pause"]).exits(0).says("paused");
    fleet.await_node("web", "state", "paused");
    assert_eq!(
        fleet.run("web", &[], "touch ran").exits(1).result()["error"]["code"],
        "paused"
    );
    fleet.open_gate();
    fleet.await_job(&running).exits(0);

    agent.kill();
    let _agent = fleet.start_agent("web", &[]);
    assert_eq!(fleet.run("web", &[], "touch ran").outcomes(), "web:refused");
    Process::spawn(&mut fleet.agent("web", &["resume"]))
        .wait()
        .exits(0);
    fleet.await_node("web", "state", "ready");
    fleet.run("web", &[], "test ! -e ran").exits(0);
}

#[test]
fn pause_holds_on_the_node_before_the_relay_has_heard_of_it() {
    let fleet = Fleet::start();
    let wire = Wire::to(fleet.address);
    let _agent = fleet.join("web", &["--relay", &wire.url, "--transport", "tcp"]);
    wire.cut(&[Flow::TcpUp]);
    fleet.drover_in("web", &["pause"]).exits(0);
    assert_eq!(fleet.node("web")["state"], "ready");
    let job = fleet.detach("web", &[], "touch ran");
    wire.cut(&[]);
    assert_eq!(fleet.await_job(&job).outcomes(), "web:refused");
}

#[test]
fn stop_cancels_running_work_and_drops_the_link_until_resume() {
    let fleet = Fleet::start();
    let mut agent = fleet.join("web", &[]);
    let job = fleet.detach("web", &[], "sleep 600 & echo $! >child; wait");
    let child = fleet.await_line("child");
    fleet.drover_in("web", &["stop"]).exits(0);
    assert_eq!(fleet.await_job(&job).outcomes(), "web:cancelled");
    assert!(!is_alive(&child));
    fleet.await_node("web", "state", "offline");
    assert_eq!(fleet.node("web")["notes"][0]["code"], "stopped");

    agent.kill();
    let _agent = fleet.start_agent("web", &[]);
    assert_eq!(
        fleet
            .run("web", &["--wait-online", "2s"], "true")
            .outcomes(),
        "web:undelivered"
    );
    fleet.drover_in("web", &["resume"]).exits(0);
    fleet.run("web", &["--wait-online", "1m"], "true").exits(0);
}

#[test]
fn an_order_given_while_the_agent_is_down_holds_when_it_starts() {
    let fleet = Fleet::start();
    fleet.join("web", &[]).stop();
    fleet
        .drover_in("web", &["pause"])
        .exits(0)
        .says("not running");
    let _agent = fleet.start_agent("web", &[]);
    assert_eq!(fleet.run("web", &[], "true").outcomes(), "web:refused");
    fleet
        .drover_in("nowhere", &["pause"])
        .exits(3)
        .says("--home");
}
