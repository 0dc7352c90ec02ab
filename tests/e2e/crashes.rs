//! `kill -9` of the relay or the agent at each step of a job that appends a line.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Fleet, Flow, Process, Wire, is_alive, until};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    /// Stored, and waiting behind another job.
    Queued,
    /// Recorded as sent, but not read by the agent.
    Sent,
    Running,
    /// Over on the node, with the result still on its way.
    Finished,
}

struct Scene {
    agent: Process,
    wire: Wire,
    fleet: Fleet,
}

impl Scene {
    fn new() -> Self {
        let fleet = Fleet::start();
        let wire = Wire::to(fleet.address);
        Self {
            agent: fleet.join(
                "web",
                &[
                    "--relay",
                    &wire.url,
                    "--transport",
                    "tcp",
                    "--max-commands",
                    "1",
                ],
            ),
            wire,
            fleet,
        }
    }

    /// Brings a job to the step, and returns its id.
    fn reach(&mut self, step: Step) -> String {
        let fleet = &self.fleet;
        match step {
            Step::Queued => {
                fleet.detach("web", &[], &format!("echo >first; {}", fleet.gate()));
                fleet.await_line("first");
            }
            Step::Sent => self.agent.signal(Signal::SIGSTOP),
            Step::Running => {}
            Step::Finished => self.wire.cut(&[Flow::TcpUp]),
        }
        let job = fleet.detach(
            "web",
            &[],
            &format!("echo $$ >>lines; {}; echo done; exit 3", fleet.gate()),
        );
        if let Step::Running | Step::Finished = step {
            let shell = fleet.await_line("lines");
            if step == Step::Finished {
                fleet.open_gate();
                until("the agent holds the result", || {
                    !is_alive(&shell)
                        && fleet.drover_in("web", &["--json", "status"]).json()["nodes"][0]["unacknowledged"]
                            == 1
                });
            }
        }
        job
    }

    fn restart_agent(&mut self) {
        self.agent = self
            .fleet
            .start_agent("web", &["--relay", &self.fleet.url(), "--transport", "tcp"]);
    }

    #[track_caller]
    fn assert_ran_once(&self, job: &str) {
        self.fleet.open_gate();
        let result = self.fleet.await_job(job).result();
        assert_eq!(
            [&result["outcome"], &result["exit_code"], &result["stdout"]],
            [&json!("failed"), &json!(3), &json!("done\n")]
        );
        assert_eq!(self.fleet.read("lines").lines().count(), 1);
    }
}

#[test]
fn a_job_survives_the_relay_s_death_at_each_step() {
    for step in [Step::Queued, Step::Sent, Step::Running, Step::Finished] {
        let mut scene = Scene::new();
        let job = scene.reach(step);
        scene.fleet.relay.kill();
        scene.wire.cut(&[]);
        scene.agent.signal(Signal::SIGCONT);
        scene.fleet.start_relay();
        scene.assert_ran_once(&job);
    }
}

#[test]
fn a_job_survives_the_agent_s_death_once_it_has_arrived_or_before_it_is_sent() {
    for step in [Step::Queued, Step::Running, Step::Finished] {
        let mut scene = Scene::new();
        let job = scene.reach(step);
        scene.agent.kill();
        scene.restart_agent();
        scene.assert_ran_once(&job);
    }
}

#[test]
fn a_job_sent_to_an_agent_that_then_dies_is_undelivered_and_never_sent_again() {
    let mut scene = Scene::new();
    let job = scene.reach(Step::Sent);
    scene.agent.kill();
    scene.restart_agent();
    assert_eq!(scene.fleet.await_job(&job).outcomes(), "web:undelivered");
    scene.fleet.run("web", &[], "true").exits(0);
    assert_eq!(scene.fleet.read("lines"), "");
}

#[test]
fn a_command_that_ends_while_both_are_dead_is_collected_afterwards() {
    let mut scene = Scene::new();
    let job = scene.reach(Step::Running);
    scene.agent.kill();
    scene.fleet.relay.kill();
    scene.fleet.open_gate();
    let reports = scene.fleet.path("web/server/reports");
    until("the supervisor has left its report", || {
        reports.read_dir().unwrap().count() == 1
    });
    scene.fleet.start_relay();
    scene.restart_agent();
    scene.assert_ran_once(&job);
    until("the report is cleared away", || {
        reports.read_dir().unwrap().count() == 0
    });
}

#[test]
fn the_timeout_holds_while_the_agent_is_dead_and_a_cancel_reaches_a_later_agent() {
    let fleet = Fleet::start();
    let mut agent = fleet.join("web", &[]);
    let limited = fleet.detach(
        "web",
        &["--timeout", "5"],
        "echo $$ >limited; exec sleep 600",
    );
    let endless = fleet.detach("web", &[], &format!("echo $$ >endless; {}", fleet.gate()));
    let pids = ["limited", "endless"].map(|name| fleet.await_line(name));
    agent.kill();
    until("the timeout has struck", || !is_alive(&pids[0]));
    let mut cancel = fleet.spawn(&["--json", "job", &endless, "--cancel"]);
    let _agent = fleet.start_agent("web", &[]);
    assert_eq!(cancel.wait().exits(0).outcomes(), "web:cancelled");
    assert_eq!(fleet.await_job(&limited).outcomes(), "web:timed_out");
    assert!(!is_alive(&pids[1]));
}

#[test]
fn a_following_cli_resumes_its_output_after_the_relay_s_death() {
    let mut fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let script = format!(
        "echo one; until [ -e more ]; do sleep 0.05; done; echo two; {}; echo three",
        fleet.gate()
    );
    let mut cli = fleet.spawn(&["run", "web", "--timeout", "2m", "--", &script]);
    until("the first line is shown", || cli.stdout() == "one\n");
    fleet.relay.kill();
    std::fs::write(fleet.path("more"), "").unwrap();
    fleet.start_relay();
    until("live output has resumed", || cli.stdout() == "one\ntwo\n");
    fleet.open_gate();
    assert_eq!(
        cli.wait().exits(0).says("Reconnected").stdout,
        "one\ntwo\nthree\n"
    );
}

/// The steps in between are too short to stop at, so these kills fall at seeded random moments.
#[test]
fn kills_at_random_moments_never_make_an_outcome_wrong() {
    let mut fleet = Fleet::start();
    let mut agent = fleet.join("web", &["--transport", "tcp"]);
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..24 {
        let start = |n| {
            let args = [
                "--json",
                "run",
                "web",
                "--wait-online",
                "60s",
                "--",
                &format!("echo >>lines-{round}-{n}"),
            ];
            Process::spawn(fleet.cli(&args).env("DROVER_TRANSPORT", "tcp"))
        };
        let clis: Vec<Process> = (0..4).map(start).collect();
        std::thread::sleep(Duration::from_micros(rng.u64(..200_000)));
        let agent_dies = round % 2 == 0;
        if agent_dies {
            agent.kill();
            agent = fleet.start_agent("web", &["--transport", "tcp"]);
        } else {
            fleet.relay.kill();
            fleet.start_relay();
        }
        for (n, mut cli) in clis.into_iter().enumerate() {
            let (document, lines) = (
                cli.wait().json(),
                fleet.read(&format!("lines-{round}-{n}")).len(),
            );
            let allowed = match document["results"][0]["outcome"].as_str() {
                Some("succeeded") => 1..=1,
                Some("uncertain") if agent_dies => 0..=1,
                Some("undelivered") if agent_dies => 0..=0,
                None if document["error"]["code"] == "unreachable" => 0..=0,
                _ => panic!("round {round}: {document}"),
            };
            assert!(
                allowed.contains(&lines),
                "round {round}: {lines} lines, yet {document}"
            );
        }
        fleet.await_node("web", "state", "ready");
    }
}
