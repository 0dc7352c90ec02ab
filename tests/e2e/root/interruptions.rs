//! `kill -9` in every phase of every kind of change.
//!
//! The agent runs under strace, which holds each of its processes for a moment after a rename. A
//! phase is written down by a rename, so the kill lands in it, before the work that it announces or
//! just after.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use super::rig::{AGENT, Host, Site};
use crate::harness::until;

const AGENT_ALONE: &str = "pkill -9 -f '^/usr/local/bin/drover-agent --home'";
const EVERYTHING: &str = "systemctl kill --signal=KILL drover-agent 'drover-commands-*'";

struct Scenario {
    host: Host,
    site: Site,
}

impl Scenario {
    fn start() -> Self {
        let site = Site::start();
        let host = Host::node(&site, "web", "", "");
        // With -D strace is not the agent's parent, and outlives it to hold the supervisor.
        let slow = "strace -D -f -qq --seccomp-bpf -o /dev/null -e trace=/^rename -e \
                    inject=/^rename:delay_exit=300000";
        host.sh(&format!(
            "sed -i 's|^ExecStart={AGENT}|KillMode=process\\nStartLimitInterval=0\\nExecStart={slow} {AGENT}|' /etc/systemd/system/drover-agent.service
            systemctl daemon-reload; systemctl restart drover-agent"
        ));
        site.fleet.await_node("web", "state", "ready");
        Self { host, site }
    }

    /// Runs the change once for each phase and each way of killing. `reset` prepares the host, and
    /// `state` prints `old` or `new`. The change's phases are given by their starts, in order.
    fn interrupt(
        &self,
        change: &[&str],
        phases: &[&str],
        reset: &str,
        state: &str,
        expected: &str,
    ) {
        let Self { host, site } = self;
        for (kill, (at, phase)) in [AGENT_ALONE, EVERYTHING]
            .into_iter()
            .flat_map(|kill| phases.iter().enumerate().map(move |phase| (kill, phase)))
        {
            host.sh(&format!(
                "rm -rf /var/lib/drover/server/changes/j_*; {reset}"
            ));
            // On the host itself, so that no more time passes between the phase and the kill than
            // must.
            let watch = format!(
                "until grep -qs '\"phase\":\"{phase}' \
                 /var/lib/drover/server/changes/j_*/record.json; do sleep 0.02; done; {kill}"
            );
            let job = site
                .fleet
                .begin(&[change, &["--wait-online", "1m"]].concat());
            host.sh(&watch);
            sleep(Duration::from_millis(100));
            host.sh("systemctl restart drover-agent");

            let result = site.fleet.await_job(&job).result();
            let found = host.sh(state).stdout.trim().to_owned();
            let context = format!("{kill} in {phase}: {found}: {result}");
            assert!(
                BTreeSet::from(["old", "new"]).contains(found.as_str()),
                "{context}"
            );
            if result["outcome"] == "uncertain" {
                let reported = result["phase"].as_str().unwrap();
                assert!(
                    kill == EVERYTHING
                        && phases[at..].iter().any(|later| reported.starts_with(later)),
                    "{context}"
                );
                // What was written down is enough to take it back.
                site.fleet
                    .change(&["job", &job, "--undo", "--allow-protected"])
                    .exits(0);
                assert_eq!(host.sh(state).stdout.trim(), "old", "{context}");
            } else {
                assert_eq!(
                    (result["outcome"].as_str().unwrap(), found.as_str()),
                    (
                        expected,
                        if expected == "succeeded" {
                            "new"
                        } else {
                            "old"
                        }
                    ),
                    "{context}"
                );
            }
            until("the node is ready", || {
                site.fleet.node("web")["state"] == "ready"
            });
        }
    }
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_file_is_wholly_old_or_wholly_new_and_its_backup_exists() {
    let scenario = Scenario::start();
    let reset = "mkdir -p /srv/d; printf old >/srv/d/f";
    let state = "[ \"$(ls -A /srv/d)\" = f ]; grep -q old /srv/d/f || grep -rqx old \
                 /var/lib/drover/server/changes; cat /srv/d/f";
    let write = [
        "file",
        "web",
        "write",
        "/srv/d/f",
        "--content",
        "new",
        "--validate",
        "true",
        "--check",
    ];
    scenario.interrupt(
        &[&write[..], &["true"]].concat(),
        &[
            "starting",
            "backing up",
            "writing",
            "validating",
            "checking",
        ],
        reset,
        state,
        "succeeded",
    );
    scenario.interrupt(
        &[&write[..], &["false"]].concat(),
        &["undoing"],
        reset,
        state,
        "rolled_back",
    );
    let removed = "if [ -e /srv/d/f ]; then cat /srv/d/f; else grep -rqx old \
                   /var/lib/drover/server/changes; echo new; fi";
    scenario.interrupt(
        &["file", "web", "remove", "/srv/d/f"],
        &["removing"],
        reset,
        removed,
        "succeeded",
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn services_packages_and_commands_end_truly_or_uncertain_with_their_phase() {
    let scenario = Scenario::start();
    scenario.host.write(
        "/etc/systemd/system/app.service",
        "[Service]\nExecStart=sleep 1000\n",
    );
    let running = "systemctl is-active -q app && echo new || echo old";
    scenario.interrupt(
        &["service", "web", "start", "app"],
        &["starting app"],
        "systemctl stop app",
        running,
        "succeeded",
    );

    scenario.host.stock("tool", "1", "", "");
    let installed = "dpkg -s tool >/dev/null 2>&1 && echo new || echo old";
    scenario.interrupt(
        &["package", "web", "install", "tool"],
        &["installing"],
        "dpkg --purge tool",
        installed,
        "succeeded",
    );

    let plan = scenario
        .site
        .fleet
        .plan("- run: echo new >>/srv/ran\n  undo: rm -f /srv/ran\n");
    scenario.interrupt(
        &["apply", "web", &plan],
        &["running"],
        "rm -f /srv/ran",
        "cat /srv/ran || echo old",
        "succeeded",
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_database_is_made_or_uncertain_and_a_reboot_is_never_guessed() {
    let scenario = Scenario::start();
    scenario.host.install("mariadb-server");
    let (reset, state) = (
        "mariadb -e 'DROP DATABASE IF EXISTS shop; DROP USER IF EXISTS shop@localhost'",
        "mariadb shop -e '' && echo new || echo old",
    );
    scenario.interrupt(
        &["database", "web", "create", "shop"],
        &["creating"],
        reset,
        state,
        "succeeded",
    );

    let Scenario { host, site } = scenario;
    let job = site.fleet.begin(&["reboot", "web"]);
    until("it is about to reboot", || host.phase() == "rebooting");
    host.reset();
    assert_eq!(site.fleet.await_job(&job).verdict(), "succeeded");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_command_that_a_power_cut_has_interrupted_is_not_shown_as_yet_to_come() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let cut_short = |steps: &str| {
        let job = site.fleet.begin(&["apply", "web", &site.fleet.plan(steps)]);
        until("the command has begun", || {
            host.try_sh("rm /root/begun").code == 0
        });
        host.reset();
        let ended = site.fleet.await_job(&job);
        assert_eq!(ended.verdict(), "uncertain:interrupted");
        ended
    };
    let ended = cut_short("- run: touch /root/begun; sleep 9000\n");
    assert_eq!(ended.result()["value"]["steps"][0]["state"], "interrupted");

    let job = cut_short("- run: 'false'\n  undo: touch /root/begun; sleep 9000\n").job();
    site.fleet
        .drover(&["job", &job, "--undo", "--dry-run"])
        .says("An undo was interrupted while it ran `touch");
}
