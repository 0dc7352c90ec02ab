//! The life of the `drover-agent` process: it runs its node, and ends it to put a new program on
//! trial.

use std::{ffi::OsString, fs, io, os::unix::process::CommandExt, path::Path, process::Stdio};

use anyhow::{Context, bail};
use drover_host::{logging, signals};
use drover_platform::processes;
use drover_proto::time::rough;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use crate::{executor::Server, options::Options, trial};

/// They would enrol the node anew, or wait for a person.
const FIRST_START_ONLY: [&str; 4] = [
    "--new-identity",
    "--password-stdin",
    "--browser",
    "--device-code",
];

/// A candidate has only one word to print.
const MAX_PRINTED_BYTES: u64 = 4096;

/// Runs `drover-agent`'s node, as the agent or as a candidate.
pub async fn run(
    home: &Path,
    node: drover_runtime::Options,
    server: Options,
    json: bool,
) -> anyhow::Result<()> {
    logging::start_logging()?;
    let shutdown = signals::shutdown_signal()?;
    if !trial::is_candidate() {
        trial::allow()?;
    }
    run_node(home, node, server, json, &shutdown).await?;

    let Some(program) = trial::program().filter(|_| trial::is_wanted()) else {
        return Ok(());
    };
    let dir = home.join("server");
    if let Some(Err(error)) = shutdown
        .run_until_cancelled(try_candidate(&dir, program))
        .await
    {
        tracing::warn!("keeping this agent: {error:#}");
        if let Err(error) = trial::record_failure(&dir, &format!("{error:#}")) {
            tracing::warn!("the upgrade will not say why it failed: {error}");
        }
    }
    if shutdown.is_cancelled() {
        return Ok(());
    }
    // The next program would never collect the launcher, which has exited by now.
    while waitpid(None, Some(WaitPidFlag::WNOHANG))
        .is_ok_and(|status| status != WaitStatus::StillAlive)
    {}
    Err(std::process::Command::new(program).args(arguments()).exec())
        .context("cannot start the agent again")
}

/// Returns at a shutdown, when a trial is wanted, or when a candidate has shown whether it links.
async fn run_node(
    home: &Path,
    node: drover_runtime::Options,
    server: Options,
    json: bool,
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    let ending = CancellationToken::new();
    let end_trial = ending.clone();
    let on_ready = move |ready: drover_runtime::Ready| {
        if !trial::is_candidate() {
            return drover_runtime::announce(&ready, json);
        }
        if ready.is_linked {
            println!("{}", trial::VARIABLE);
        }
        end_trial.cancel();
    };
    let end = async {
        shutdown.run_until_cancelled(trial::wanted()).await;
        ending.cancel();
        std::future::pending().await
    };
    let running = drover_runtime::run::<Server>(home, node, server, ending.clone(), on_ready);
    tokio::select! {
        ended = running => ended,
        never = end => never,
    }
}

fn arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os()
        .skip(1)
        .filter(|word| !FIRST_START_ONLY.iter().any(|flag| word == flag))
}

/// Renames the candidate over `program` if it links in time.
async fn try_candidate(dir: &Path, program: &Path) -> anyhow::Result<()> {
    let limit = trial::time_limit(dir)?;
    tracing::info!("trying a new agent, for up to {}", rough(limit));
    let mut child = start_candidate(program).context("the new one cannot be started")?;
    let stdout = child.stdout.take().context("it has no output")?;
    let mut printed = String::new();
    let ended = async {
        let read = stdout
            .take(MAX_PRINTED_BYTES)
            .read_to_string(&mut printed)
            .await;
        read.and(child.wait().await)
    };
    match tokio::time::timeout(limit, ended).await {
        Ok(Ok(status)) if status.success() && printed.trim() == trial::VARIABLE => {}
        Ok(status) => bail!(
            "the new one ended without linking ({}); the node's log has what it said",
            status?
        ),
        Err(_) => {
            child.kill().await?;
            bail!("the new one did not link within {}", rough(limit));
        }
    }
    fs::rename(trial::candidate(program), program)?;
    Ok(fs::File::open(program.parent().unwrap_or(program))?.sync_all()?)
}

#[allow(unsafe_code)]
fn start_candidate(program: &Path) -> io::Result<tokio::process::Child> {
    let mut command = tokio::process::Command::new(trial::candidate(program));
    command
        .args(arguments())
        .env(trial::VARIABLE, "1")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    // SAFETY: that function is safe between fork and exec. A candidate must not outlive this
    // process, holding the node's lock.
    unsafe { command.pre_exec(processes::die_with_parent) };
    command.spawn()
}
