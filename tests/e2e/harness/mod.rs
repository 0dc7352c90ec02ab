//! Starts real relays and agents, and runs the real CLI against them.

mod browser;
mod changes;
mod fleet;
mod pages;
mod process;
mod provider;
mod terminal;
mod wire;

use std::{
    path::PathBuf,
    thread::sleep,
    time::{Duration, Instant},
};

pub use browser::Visit;
pub use changes::Servers;
pub use fleet::{Fleet, PASSWORD, own_address};
pub use pages::serve_page;
pub use process::{Output, Process, command};
pub use provider::Provider;
pub use terminal::Terminal;
pub use wire::{Flow, Wire};

/// Generous, because it only decides how long a failing test takes.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// A binary of this workspace, from the folder `DROVER_BIN`, or else from the same build as the
/// test.
pub fn binary(name: &str) -> PathBuf {
    let path = match std::env::var_os("DROVER_BIN") {
        Some(folder) => PathBuf::from(folder).join(name),
        None => std::env::current_exe()
            .unwrap()
            .parent()
            .unwrap()
            .with_file_name(name),
    };
    assert!(
        path.exists(),
        "{} is missing; run `cargo test --workspace`",
        path.display()
    );
    path
}

/// One of the scripts in `tests/oidc`, after `prefix`.
fn node_script(prefix: &[String], name: &str) -> std::process::Command {
    let tests = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    assert!(
        tests.join("../node_modules/oidc-provider").exists(),
        "this test needs `npm ci`; run ./tests/run"
    );
    let mut words = prefix.iter().map(String::as_str).chain(["node"]);
    let mut node = command(words.next().unwrap());
    node.args(words).arg(tests.join("oidc").join(name));
    node
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(TIMEOUT, what, probe)
}

#[track_caller]
fn within<T>(timeout: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + timeout;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

/// The most that a process has ever had resident.
pub fn peak_memory_mib(pid: impl std::fmt::Display) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmHWM:"))
        .unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<u64>()
        .unwrap()
        / 1024
}
