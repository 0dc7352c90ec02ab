//! Input that is too large, and more clients than there is room for.

mod looks;
mod plans;
mod room;
mod strangers;

use std::{
    fs,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::harness::{Output, Process, TIMEOUT, peak_memory_mib};

/// No input may make a process grow by this much before it is refused.
const MAX_GROWTH_MIB: u64 = 64;
/// Nor may its refusal take this long. That is held against a release build alone, which
/// `DROVER_BIN` names.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// Watches a process from before an input is sent until it has been refused.
struct Growth {
    pid: u32,
    before_mib: u64,
    began: Instant,
}

impl Growth {
    fn of(process: &Process) -> Self {
        // This resets the peak, which a password check at the start has raised.
        fs::write(format!("/proc/{}/clear_refs", process.pid()), "5").unwrap();
        Self {
            pid: process.pid(),
            before_mib: peak_memory_mib(process.pid()),
            began: Instant::now(),
        }
    }

    fn mib(&self) -> u64 {
        peak_memory_mib(self.pid).saturating_sub(self.before_mib)
    }

    #[track_caller]
    fn assert_small(self, what: &str) {
        assert_small(what, self.mib(), self.began);
    }

    /// For a crowd of inputs that are kept waiting, and so have no moment of refusal.
    #[track_caller]
    fn assert_bounded(self, what: &str) {
        let growth_mib = self.mib();
        assert!(
            growth_mib < MAX_GROWTH_MIB,
            "{what}: the process grew by {growth_mib} MiB"
        );
    }
}

#[track_caller]
fn assert_small(what: &str, growth_mib: u64, began: Instant) {
    let waited = began.elapsed();
    println!("{what}: {growth_mib} MiB, {waited:.2?}");
    if std::env::var_os("DROVER_BIN").is_some() {
        assert!(waited < MAX_WAIT, "{what}: the refusal took {waited:.2?}");
    }
    assert!(
        growth_mib < MAX_GROWTH_MIB,
        "{what}: the process grew by {growth_mib} MiB"
    );
}

/// Runs a command, and gives the last peak of its memory that could be read before it ended.
fn run_measured(command: &mut Command) -> (Output, u64) {
    let (mut process, began) = (Process::spawn(command), Instant::now());
    let mut peak_kib = 0;
    while process.is_running() && began.elapsed() < TIMEOUT {
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
        if let Some(line) = status.lines().find(|line| line.starts_with("VmHWM:")) {
            peak_kib = line
                .split_whitespace()
                .nth(1)
                .unwrap()
                .parse::<u64>()
                .unwrap();
        }
        sleep(Duration::from_millis(1));
    }
    (process.wait(), peak_kib / 1024)
}
