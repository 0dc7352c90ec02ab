//! A new program takes the agent's place only after it has linked.
//!
//! The agent lets go of its node, runs the candidate until that says that it has linked, and only
//! then renames it over its own file. Either way it then starts afresh from that file, as the same
//! process. So no init system is needed, and a crash or a power cut at any point leaves a program
//! that is known to link.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use drover_host::private_file;
use drover_proto::time::millis;
use tokio_util::sync::CancellationToken;

/// The phase by which a supervisor tells the agent to look for its request.
pub(crate) const PHASE: &str = "trying the new agent";
/// This is set for the candidate, which prints it once linked, and exits. Every later version must
/// do the same.
pub(crate) const VARIABLE: &str = "DROVER_TRIAL";
/// These files are in the node's folder. The request holds the time limit in milliseconds, and is
/// renamed when it is taken up.
const ASKED: &str = "trial.asked";
const RUNNING: &str = "trial.running";
const FAILED: &str = "trial.failed";

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
static WANTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

pub(crate) fn candidate(program: &Path) -> PathBuf {
    program.with_added_extension("new")
}

pub(crate) fn ask(dir: &Path, limit: Duration) -> io::Result<()> {
    // There is such a file only if an earlier trial failed, and it holds only the reason.
    let _ = fs::remove_file(dir.join(FAILED));
    private_file::write(&dir.join(ASKED), millis(limit).to_string().as_bytes())
}

pub(crate) fn is_taken(dir: &Path) -> bool {
    !dir.join(ASKED).exists()
}

/// Returns false if the agent has taken it up after all.
pub(crate) fn withdraw(dir: &Path) -> bool {
    fs::remove_file(dir.join(ASKED)).is_ok()
}

/// Returns `None` while the trial runs, and then the reason to give if the candidate has failed.
pub(crate) fn verdict(dir: &Path) -> Option<String> {
    if dir.join(RUNNING).exists() {
        return None;
    }
    Some(
        fs::read_to_string(dir.join(FAILED))
            .unwrap_or_else(|_| "the trial was interrupted".to_owned()),
    )
}

/// The file of an agent that can be upgraded.
pub(crate) fn program() -> Option<&'static Path> {
    PROGRAM.get().map(PathBuf::as_path)
}

/// Ends the node, so that the agent goes on to the trial.
pub(crate) fn take_up(dir: &Path) {
    if program().is_some()
        && !WANTED.is_cancelled()
        && fs::rename(dir.join(ASKED), dir.join(RUNNING)).is_ok()
    {
        WANTED.cancel();
    }
}

/// A trial that an earlier process left is over. Call it with the node's folder locked.
pub(crate) fn forget(dir: &Path) {
    if !is_candidate() {
        // Most often there is no such file.
        let _ = fs::remove_file(dir.join(RUNNING));
    }
}

pub(crate) fn is_candidate() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// Marks this process as an agent that can be upgraded.
pub(crate) fn allow() -> io::Result<()> {
    let program = std::env::current_exe()?;
    PROGRAM.get_or_init(|| program);
    Ok(())
}

/// Returns once a request has been [taken up](take_up).
pub(crate) async fn wanted() {
    WANTED.cancelled().await;
}

pub(crate) fn is_wanted() -> bool {
    WANTED.is_cancelled()
}

/// How long the candidate has to link, by the request that has been taken up.
pub(crate) fn time_limit(dir: &Path) -> anyhow::Result<Duration> {
    Ok(Duration::from_millis(
        fs::read_to_string(dir.join(RUNNING))?.parse()?,
    ))
}

pub(crate) fn record_failure(dir: &Path, why: &str) -> io::Result<()> {
    fs::write(dir.join(FAILED), why)
}
