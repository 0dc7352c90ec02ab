//! Nodes whose wall clock is wrong.

use std::time::{SystemTime, UNIX_EPOCH};

use super::rig::{Machine, RELAY_URL, Site, needs};
use crate::harness::{PASSWORD, Process, eventually};

/// Words that run a command with its wall clock, and no other, set back.
fn behind(machine: &Machine, seconds: u64) -> Vec<String> {
    needs("faketime");
    // libfaketime leaves files there when it is killed.
    machine.sh("mount -t tmpfs tmpfs /dev/shm");
    let find = Process::spawn(&mut machine.command(&[
        "faketime",
        "-m",
        "-f",
        "+0",
        "printenv",
        "LD_PRELOAD",
    ]))
    .wait();
    // Not `faketime` itself, which would stand between the test and the agent's signals.
    let library = format!("LD_PRELOAD={}", find.exits(0).stdout.trim());
    let words = [
        "env".into(),
        library,
        format!("FAKETIME=-{seconds}"),
        "DONT_FAKE_MONOTONIC=1".into(),
    ];
    [machine.prefix(), words.into()].concat()
}

/// A command inherits the agent's clock, so this also shows that the clock is wrong.
#[track_caller]
fn assert_runs_jobs_behind(site: &Site, seconds: u64) {
    let now = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs()
    };
    let before = now();
    let shown = site
        .fleet
        .drover(&["run", "web", "--", "date", "+%s"])
        .exits(0)
        .stdout;
    assert!(
        (before..=now()).contains(&(shown.trim().parse::<u64>().unwrap() + seconds)),
        "{shown}"
    );
}

#[track_caller]
fn assert_twenty_minutes_are_noted(site: &Site) {
    let note = eventually("the clock is noted", || site.note("web", "clock"));
    assert!(note.contains("20m") && note.contains("behind"), "{note}");
    site.fleet.drover(&["nodes"]).exits(0).says(&note);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn five_seconds_behind_changes_nothing() {
    let site = Site::start();
    let server = site.machine();
    let _agent = site.start_agent(
        &behind(&server, 5),
        "web",
        &["--join", &site.fleet.invite(&[])],
    );
    assert_runs_jobs_behind(&site, 5);
    assert_eq!(site.note("web", "clock"), None);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_joined_node_twenty_minutes_behind_works_and_the_gap_is_named() {
    let site = Site::start();
    let server = site.machine();
    let _agent = site.start_agent(
        &behind(&server, 1200),
        "web",
        &["--join", &site.fleet.invite(&[])],
    );
    assert_twenty_minutes_are_noted(&site);
    assert_runs_jobs_behind(&site, 1200);
    assert_eq!(
        site.fleet
            .run("web", &["--timeout", "1"], "sleep 600")
            .exits(1)
            .outcomes(),
        "web:timed_out"
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_signed_in_node_twenty_minutes_behind_works_and_the_gap_is_named() {
    let site = Site::start();
    let server = site.machine();
    let prefix = behind(&server, 1200);
    let flags = [
        "--sign-in",
        RELAY_URL,
        "--ca-fingerprint",
        site.fleet.fingerprint(),
        "--password-stdin",
    ];
    let mut agent = Process::feeding(&mut site.agent(&prefix, "web", &flags), PASSWORD);
    agent.ready();
    assert_twenty_minutes_are_noted(&site);
    assert_runs_jobs_behind(&site, 1200);

    // The stored sign-in serves it just as well.
    agent.stop();
    let _agent = site.start_agent(&prefix, "web", &[]);
    assert_runs_jobs_behind(&site, 1200);
}
