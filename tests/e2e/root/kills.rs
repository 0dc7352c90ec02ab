//! `kill -9` at each step of a job.
//!
//! A step is a system call that others can notice: a write, a sync, a message. strace kills its
//! process on entering the first call of one kind, in the next job the second, and so on until a
//! job is done before that call comes.

use serde_json::Value;

use super::rig::{Machine, Site, needs};
use crate::harness::{Process, command, is_alive, until};

/// A restart is then noticed at once.
const OVER_TCP: [&str; 2] = ["--transport", "tcp"];
/// No job takes this many calls of one kind.
const MOST_STEPS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Agent,
    Relay,
}

struct Trial {
    victim: Victim,
    agent: Process,
    server: Machine,
    site: Site,
    /// Each job's file, with what was reported of it.
    reported: Vec<(String, Value)>,
}

impl Trial {
    fn new(victim: Victim) -> Self {
        needs("strace");
        // strace counts calls for each thread, so one thread should make them all.
        let site = Site::start_with_env(&["TOKIO_WORKER_THREADS=1", "DROVER_TRANSPORT=tcp"]);
        let server = site.machine();
        Self {
            victim,
            agent: site.join(&server, "web", &OVER_TCP),
            server,
            site,
            reported: Vec::new(),
        }
    }

    fn victim(&mut self) -> &mut Process {
        match self.victim {
            Victim::Agent => &mut self.agent,
            Victim::Relay => &mut self.site.fleet.relay,
        }
    }

    /// True if the victim was dead.
    fn revive(&mut self) -> bool {
        let dead = !self.victim().is_running();
        match self.victim {
            Victim::Agent if dead => {
                self.agent = self
                    .site
                    .start_agent(&self.server.prefix(), "web", &OVER_TCP)
            }
            Victim::Relay if dead => self.site.fleet.start_relay(),
            _ => {}
        }
        dead
    }

    fn arm(&mut self, calls: &str, step: usize) -> Process {
        let mut strace = command("strace");
        strace.args([
            "-f",
            "-p",
            &self.victim().pid().to_string(),
            "-e",
            &format!("trace={calls}"),
        ]);
        let mut strace =
            Process::spawn(strace.args(["-e", &format!("inject={calls}:signal=KILL:when={step}")]));
        until("strace has attached", || {
            strace.stderr().contains("attached") || !strace.is_running()
        });
        assert!(
            strace.stderr().contains("attached"),
            "this test needs ptrace: {}",
            strace.stderr()
        );
        strace
    }

    /// Runs a job that appends a line to `file`. True if the victim was killed on the way.
    fn run_job(&mut self, file: String) -> bool {
        let script = format!("echo $PPID >>{file}");
        let mut cli =
            self.site
                .fleet
                .spawn(&["--json", "run", "web", "--wait-online", "1m", "--", &script]);
        let mut killed = false;
        // Releasing the supervisor is a job's last step, and may follow the CLI's exit.
        until("the job is over", || {
            let over = !cli.is_running()
                && self
                    .site
                    .fleet
                    .read(&file)
                    .lines()
                    .all(|supervisor| !is_alive(supervisor));
            killed |= self.revive();
            over
        });
        // A CLI that never reached the relay has no job to report.
        let output = cli.wait();
        self.reported.push((
            file,
            if output.code == 5 {
                output.json()
            } else {
                output.result()
            },
        ));
        killed
    }

    /// Runs a job with no trap set. It starts the launcher, which strace would otherwise follow,
    /// and shows that all is well again.
    fn settle(&mut self) -> bool {
        let killed = self.run_job(format!("calm-{}", self.reported.len()));
        let (_, result) = self.reported.last().unwrap();
        assert!(killed || result["outcome"] == "succeeded", "{result}");
        killed
    }

    fn kill_at_each(&mut self, calls: &str) {
        for step in 1..MOST_STEPS {
            let mut strace = self.arm(calls, step);
            let killed = self.run_job(format!("{}-{step}", calls.replace(['?', ','], "")));
            strace.stop();
            if !(self.settle() | killed) {
                return assert!(
                    step > 1,
                    "a job no longer calls {calls}; name the call that took its place"
                );
            }
        }
        panic!("a job never got past {calls}");
    }

    /// Checked last, when any repeat has had its chance.
    fn assert_no_outcome_was_wrong(&self) {
        for (file, result) in &self.reported {
            let possible = match result["outcome"].as_str().unwrap_or("no job") {
                "succeeded" => 1..=1,
                "undelivered" | "refused" => 0..=0,
                "no job" if self.victim == Victim::Relay => 0..=0,
                "uncertain" if self.victim == Victim::Agent => 0..=1,
                _ => panic!("{file}: {result}"),
            };
            let lines = self.site.fleet.read(file).lines().count();
            assert!(
                possible.contains(&lines),
                "{file} has {lines} lines: {result}"
            );
        }
    }
}

fn kill_at_each_step(victim: Victim, kinds: &[&str]) {
    let mut trial = Trial::new(victim);
    trial.settle();
    kinds.iter().for_each(|calls| trial.kill_at_each(calls));
    trial.assert_no_outcome_was_wrong();
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_agent_killed_at_each_use_of_its_disk_runs_nothing_twice() {
    // Some processors have no `unlink`.
    kill_at_each_step(
        Victim::Agent,
        &["pwrite64", "fdatasync", "?unlink,unlinkat"],
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_agent_killed_at_each_message_runs_nothing_twice() {
    kill_at_each_step(
        Victim::Agent,
        &[
            "bind",
            "connect",
            "sendmsg",
            "sendto,write",
            "writev",
            "recvfrom",
        ],
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_relay_killed_at_each_use_of_its_disk_loses_and_repeats_nothing() {
    kill_at_each_step(Victim::Relay, &["pwrite64", "fsync,fdatasync"]);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_relay_killed_at_each_message_loses_and_repeats_nothing() {
    kill_at_each_step(Victim::Relay, &["writev"]);
}
