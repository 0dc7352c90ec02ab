//! A new program takes the agent's place only after it has linked.
//!
//! The agent lets go of its node, runs the candidate until that says that it has linked, and only
//! then renames it over its own file. Either way it then starts afresh from that file, as the same
//! process. So no init system is needed, and a crash or a power cut at any point leaves a program
//! that is known to link.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use anyhow::{Context, bail};
use drover_host::private_file;
use drover_proto::time::{millis, rough};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use tokio_util::sync::CancellationToken;

/// The phase by which a supervisor tells the agent to look for its request.
pub(crate) const PHASE: &str = "trying the new agent";
/// Set for the candidate, which prints it once linked, and exits. Every later version must do the
/// same.
const VARIABLE: &str = "DROVER_TRIAL";
/// In the node's folder. The request holds the patience in milliseconds, and is renamed when it is
/// taken up.
const ASKED: &str = "trial.asked";
const RUNNING: &str = "trial.running";
const FAILED: &str = "trial.failed";
/// They would enrol the node anew, or wait for a person.
const FIRST_START_ONLY: [&str; 4] = [
    "--new-identity",
    "--password-stdin",
    "--browser",
    "--device-code",
];

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
static WANTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

pub(crate) fn candidate(program: &Path) -> PathBuf {
    program.with_added_extension("new")
}

pub(crate) fn ask(dir: &Path, limit: Duration) -> io::Result<()> {
    drop(fs::remove_file(dir.join(FAILED)));
    private_file::write(&dir.join(ASKED), millis(limit).to_string().as_bytes())
}

pub(crate) fn is_taken(dir: &Path) -> bool {
    !dir.join(ASKED).exists()
}

/// False if the agent has taken it up after all.
pub(crate) fn withdraw(dir: &Path) -> bool {
    fs::remove_file(dir.join(ASKED)).is_ok()
}

/// Once the trial is over: why the candidate failed, if it did.
pub(crate) fn verdict(dir: &Path) -> Option<String> {
    let why = || {
        fs::read_to_string(dir.join(FAILED))
            .unwrap_or_else(|_| "the trial was interrupted".to_owned())
    };
    (!dir.join(RUNNING).exists()).then(why)
}

/// The file of an agent that can be upgraded.
pub(crate) fn program() -> Option<&'static Path> {
    PROGRAM.get().map(PathBuf::as_path)
}

/// Ends the node, so that [`run`] goes on to the trial.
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
    if std::env::var_os(VARIABLE).is_none() {
        drop(fs::remove_file(dir.join(RUNNING)));
    }
}

/// Runs `drover-agent`'s node, as the agent or as a candidate.
pub async fn run(
    home: &Path,
    node: drover_runtime::Options,
    server: crate::Options,
    json: bool,
) -> anyhow::Result<()> {
    drover_host::process::start_logging()?;
    let (signal, ending) = (
        drover_host::process::shutdown_signal()?,
        CancellationToken::new(),
    );
    let is_candidate = std::env::var_os(VARIABLE).is_some();
    if !is_candidate {
        drop(PROGRAM.set(std::env::current_exe()?));
    }
    let linked = ending.clone();
    let on_ready = move |ready: drover_runtime::Ready| match is_candidate {
        true if ready.is_linked => {
            println!("{VARIABLE}");
            linked.cancel();
        }
        true => linked.cancel(),
        false => drover_runtime::announce(&ready, json),
    };
    let end = async {
        signal.run_until_cancelled(WANTED.cancelled()).await;
        ending.cancel();
        std::future::pending().await
    };
    tokio::select! {
        ended = drover_runtime::run::<crate::Server>(home, node, server, ending.clone(), on_ready) => ended?,
        never = end => return never,
    }
    let (Some(program), dir) = (
        program().filter(|_| WANTED.is_cancelled()),
        home.join("server"),
    ) else {
        return Ok(());
    };
    if let Some(Err(error)) = signal
        .run_until_cancelled(try_candidate(&dir, program))
        .await
    {
        tracing::warn!("keeping this agent: {error:#}");
        drop(fs::write(dir.join(FAILED), format!("{error:#}")));
    }
    if signal.is_cancelled() {
        return Ok(());
    }
    // The next program would never collect the launcher, which has exited by now.
    while matches!(waitpid(None, Some(WaitPidFlag::WNOHANG)), Ok(status) if status != WaitStatus::StillAlive)
    {
    }
    Err(std::process::Command::new(program).args(arguments()).exec())
        .context("cannot start the agent again")
}

fn arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os()
        .skip(1)
        .filter(|word| !FIRST_START_ONLY.iter().any(|flag| word == flag))
}

async fn try_candidate(dir: &Path, program: &Path) -> anyhow::Result<()> {
    let limit = Duration::from_millis(fs::read_to_string(dir.join(RUNNING))?.parse()?);
    tracing::info!("trying a new agent, for up to {}", rough(limit));
    let mut command = tokio::process::Command::new(candidate(program));
    command
        .args(arguments())
        .env(VARIABLE, "1")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    // SAFETY: prctl is safe between fork and exec. A candidate must not outlive this process,
    // holding the node's lock.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?))
    };
    let mut child = command.spawn().context("the new one cannot be started")?;
    let (mut printed, stdout) = (
        String::new(),
        child.stdout.take().context("it has no output")?,
    );
    let reading = async {
        tokio::io::AsyncReadExt::read_to_string(
            &mut tokio::io::AsyncReadExt::take(stdout, 4096),
            &mut printed,
        )
        .await
        .and(child.wait().await)
    };
    match tokio::time::timeout(limit, reading).await {
        Ok(Ok(status)) if status.success() && printed.trim() == VARIABLE => {}
        Ok(status) => bail!(
            "the new one ended without linking ({}); the node's log has what it said",
            status?
        ),
        Err(_) => {
            child.kill().await?;
            bail!("the new one did not link within {}", rough(limit));
        }
    }
    fs::rename(candidate(program), program)?;
    Ok(fs::File::open(program.parent().unwrap_or(program))?.sync_all()?)
}
