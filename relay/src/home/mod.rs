//! The relay's folder, and what its owner can do there: ask, stop, back up, restore and move.

mod backup;

mod moving;

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
pub use backup::{back_up, restore};
use drover_core::FleetSnapshot;
use drover_host::private_file;
use drover_proto::{ErrorCode, time::unix_ms, v1::Problem};
pub use drover_store::folder::backup::Restored;
use drover_store::{Store, damage, folder::disk_space};
use drover_transport::{owner, owner::TIMEOUT};
pub use moving::move_database;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    net::UnixListener,
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use crate::{ending::Ending, ingress::Ingress, leader::LeaderRequest, people::recovery};

/// This is longer than a relay takes to drain, unless --drain says otherwise.
const STOP_WAIT: Duration = Duration::from_secs(60);
/// This is well within what `drover status` waits for its answer.
const WRITE_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
enum OwnerRequest {
    Status,
    Down,
    Restart,
    /// The backup goes into this file, in the relay's folder.
    BackUp {
        file: String,
        with_vault_key: bool,
    },
}

/// What `drover status` shows of a relay.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub running: bool,
    #[serde(flatten)]
    pub live: Option<Live>,
}

#[derive(Serialize, Deserialize)]
pub struct Live {
    pub url: String,
    pub pid: u32,
    pub version: String,
    pub started_unix_ms: u64,
    /// `sqlite` or `postgres`.
    pub database: String,
    /// `alone`, `leader` or `follower`.
    pub role: String,
    pub relays: Vec<String>,
    /// Why it cannot take work.
    #[serde(rename = "trouble")]
    pub failure: Option<String>,
    /// What its owner should know, though it works.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// A follower does not know these three.
    pub nodes: Option<usize>,
    pub linked: Option<usize>,
    pub open_jobs: Option<usize>,
}

pub(crate) async fn serve_owner(
    listener: UnixListener,
    ingress: Arc<Ingress>,
    store: Store,
    endings: mpsc::Sender<Ending>,
) {
    let started_unix_ms = unix_ms();
    let ingress = &ingress;
    let store = &store;
    let endings = &endings;
    let handle = async |request| {
        let context = &ingress.context;
        let ending = match request {
            OwnerRequest::Status => {
                return Ok(json!(describe(ingress, store, started_unix_ms).await));
            }
            OwnerRequest::BackUp {
                file,
                with_vault_key,
            } => {
                let key = with_vault_key.then(|| context.options.vault_key_file(&context.dir));
                let written = drover_store::folder::backup::write(
                    store,
                    &context.dir,
                    key.as_deref(),
                    &context.dir.join(file),
                )
                .await;
                return written
                    .map(|()| Value::Null)
                    .map_err(|error| Problem::new(ErrorCode::Failed, format!("{error:#}")));
            }
            OwnerRequest::Down => Ending::Down,
            OwnerRequest::Restart => Ending::Restart,
        };
        // If the queue is full, the relay has been told to end already.
        let _ = endings.try_send(ending);
        Ok(Value::Null)
    };
    owner::serve(listener, handle).await;
}

/// A relay that has had nothing to write may not know that it cannot, so this tries.
async fn find_failure(ingress: &Ingress, store: &Store) -> Option<String> {
    if let Err(problem) = ingress.readiness().await {
        return Some(problem.message);
    }
    if damage::is_found() {
        return Some(damage::ADVICE.to_owned());
    }
    // A follower writes nothing, and the leader has just answered.
    let leader = ingress.leader()?;
    let cause = if !store.database().is_postgres() && disk_space::is_full(&ingress.context.dir) {
        "its disk is full".to_owned()
    } else {
        match timeout(WRITE_WAIT, leader.state.clock().save(store)).await {
            Ok(Ok(())) => leader.state.write_failure()?,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it is locked, or its disk does not answer".to_owned(),
        }
    };
    Some(format!(
        "the relay cannot write its database: {cause}; check its disk and its log"
    ))
}

async fn describe(ingress: &Ingress, store: &Store, started_unix_ms: u64) -> Live {
    let context = &ingress.context;
    let (failure, warnings) = tokio::join!(find_failure(ingress, store), ingress.warnings());
    // A core that is out of use counts nothing, and `failure` says why.
    let fleet = ingress
        .leader()
        .and_then(|leader| leader.state.snapshot().ok());
    let fleet = fleet.as_deref();
    let (database, role) = match (context.options.is_cluster(), ingress.leader()) {
        (false, _) => ("sqlite", "alone"),
        (true, Some(_)) => ("postgres", "leader"),
        (true, None) => ("postgres", "follower"),
    };
    Live {
        url: context.tls.url.to_string(),
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        started_unix_ms,
        database: database.to_owned(),
        role: role.to_owned(),
        relays: context.tls.relay_info.borrow().relays.clone(),
        failure,
        warnings,
        nodes: fleet.map(|fleet| fleet.nodes().count()),
        linked: fleet.map(|fleet| {
            fleet
                .nodes()
                .filter(|node| node.member.link.is_some())
                .count()
        }),
        open_jobs: fleet.map(FleetSnapshot::open_jobs),
    }
}

/// Returns `None` if no relay has ever run in `home`.
pub async fn status(home: &Path) -> anyhow::Result<Option<Status>> {
    let dir = home.join("relay");
    if !dir.join("lock").exists() {
        return Ok(None);
    }
    let live = if is_running(&dir)? {
        Some(ask(&dir, OwnerRequest::Status, TIMEOUT).await?)
    } else {
        None
    };
    Ok(Some(Status {
        running: live.is_some(),
        live,
    }))
}

/// Returns once the relay has stopped, and says whether it was running.
pub async fn down(home: &Path) -> anyhow::Result<bool> {
    let dir = existing(home)?;
    if !is_running(&dir)? {
        return Ok(false);
    }
    ask::<()>(&dir, OwnerRequest::Down, TIMEOUT).await?;
    let deadline = Instant::now() + STOP_WAIT;
    while is_running(&dir)? {
        ensure!(
            Instant::now() < deadline,
            "the relay is still draining; see `drover status`"
        );
        sleep(POLL).await;
    }
    Ok(true)
}

fn is_running(dir: &Path) -> anyhow::Result<bool> {
    Ok(private_file::lock(dir)
        .with_context(|| format!("cannot use {}; run this as the relay's user", dir.display()))?
        .is_none())
}

/// A relay holds its lock a moment before it answers.
async fn ask<T: DeserializeOwned>(
    dir: &Path,
    request: OwnerRequest,
    wait: Duration,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match owner::ask(dir, &request, wait).await {
            Err(error)
                if matches!(
                    error.kind(),
                    std::io::ErrorKind::ConnectionRefused | std::io::ErrorKind::NotFound
                ) && Instant::now() < deadline =>
            {
                sleep(POLL).await
            }
            reply => {
                return Ok(
                    reply.context("the relay does not answer; try again, or end its process")??
                );
            }
        }
    }
}

fn existing(home: &Path) -> Result<PathBuf, Problem> {
    let why = format!(
        "no relay lives in {}; run this on the relay's host, as its user and with its --home",
        home.display()
    );
    Some(home.join("relay"))
        .filter(|dir| dir.join("lock").exists())
        .ok_or_else(|| Problem::new(ErrorCode::NoMatch, why))
}

/// Files that root made would be closed to the relay.
fn check_owner(dir: &Path) -> anyhow::Result<()> {
    let owner = fs::metadata(dir)?.uid();
    if owner != nix::unistd::geteuid().as_raw() {
        bail!(Problem::invalid(format!(
            "{} is another user's; run this with `sudo -u '#{owner}'`",
            dir.display()
        )));
    }
    Ok(())
}

/// Hands each recovery that `drover` leaves in the folder to whichever relay leads.
pub(crate) async fn watch_for_recovery(ingress: Arc<Ingress>) {
    loop {
        sleep(recovery::POLL).await;
        recovery::take_up(&ingress.context.dir, async |recovery| {
            ingress.ask(&LeaderRequest::RecoverOwner(recovery)).await
        })
        .await;
    }
}
