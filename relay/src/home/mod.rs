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
use drover_database::{self as sql, Database};
use drover_proto::{code, private_file, time::unix_ms, v1::Problem};
use drover_transport::owner::{self, PATIENCE};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    net::UnixListener,
    sync::mpsc,
    time::{Instant, sleep},
};

pub use backup::{Restored, back_up, restore};
pub use moving::move_database;

use crate::{Ending, Options, front::Front, store::Store};

const DATABASE: &str = "relay.db";
/// Longer than a relay takes to drain, unless --drain says otherwise.
const STOP_WAIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
enum Order {
    Status,
    Down,
    Restart,
    /// Into this file, in the relay's folder.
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
    pub trouble: Option<String>,
    /// A follower does not know these three.
    pub nodes: Option<usize>,
    pub linked: Option<usize>,
    pub open_jobs: Option<usize>,
}

/// The caller holds the folder's lock.
pub(crate) async fn open_store(dir: &Path, options: &Options) -> anyhow::Result<Store> {
    let Some(address) = &options.cluster.database else {
        moving::check_not_moved(dir)?;
        return backup::open_restored(dir, &options.vault_key_file(dir)).await;
    };
    let database = Database::postgres(address).await?;
    let is_new = sql::query_scalar::<String>("SELECT id FROM relay").fetch_optional(&database).await?.is_none();
    let advice = "move that there with `drover move-database URL`, or use another --home";
    ensure!(
        !(is_new && dir.join(DATABASE).exists()),
        "this home has a fleet on SQLite, and {address} has none; {advice}"
    );
    Ok(Store::new(database))
}

pub(crate) async fn attend(listener: UnixListener, front: Arc<Front>, store: Store, endings: mpsc::Sender<Ending>) {
    let started_unix_ms = unix_ms();
    let (front, store, endings) = (&front, &store, &endings);
    let obey = async |order| {
        let common = &front.common;
        let ending = match order {
            Order::Status => return Ok(json!(describe(front, started_unix_ms).await)),
            Order::BackUp { file, with_vault_key } => {
                let key = with_vault_key.then(|| common.options.vault_key_file(&common.dir));
                let written = backup::write(store, &common.dir, key.as_deref(), &common.dir.join(file)).await;
                return written.map(|()| Value::Null).map_err(|error| Problem::new("failed", format!("{error:#}")));
            }
            Order::Down => Ending::Down,
            Order::Restart => Ending::Restart,
        };
        drop(endings.try_send(ending));
        Ok(Value::Null)
    };
    owner::serve(listener, obey).await;
}

async fn describe(front: &Front, started_unix_ms: u64) -> Live {
    let (common, trouble) = (&front.common, front.readiness().await.err().map(|problem| problem.message));
    let counts = front.core().and_then(|core| {
        let count = core.hub.with(|state| {
            let linked = state.registry.members().filter(|member| member.link.is_some()).count();
            [state.registry.members().count(), linked, state.open_jobs.len()]
        });
        count.ok()
    });
    let [nodes, linked, open_jobs] = counts.map_or([None; 3], |counts| counts.map(Some));
    let (database, role) = match (common.options.is_cluster(), front.core()) {
        (false, _) => ("sqlite", "alone"),
        (true, Some(_)) => ("postgres", "leader"),
        (true, None) => ("postgres", "follower"),
    };
    Live {
        url: common.face.url.to_string(),
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        started_unix_ms,
        database: database.to_owned(),
        role: role.to_owned(),
        relays: common.face.bearings.borrow().relays.clone(),
        trouble,
        nodes,
        linked,
        open_jobs,
    }
}

/// `None` if no relay has ever run in `home`.
pub async fn status(home: &Path) -> anyhow::Result<Option<Status>> {
    let dir = home.join("relay");
    if !dir.join("lock").exists() {
        return Ok(None);
    }
    let live = if is_running(&dir)? { Some(ask(&dir, Order::Status, PATIENCE).await?) } else { None };
    Ok(Some(Status { running: live.is_some(), live }))
}

/// Returns once the relay has stopped, and says whether it was running.
pub async fn down(home: &Path) -> anyhow::Result<bool> {
    let dir = existing(home)?;
    if !is_running(&dir)? {
        return Ok(false);
    }
    ask::<()>(&dir, Order::Down, PATIENCE).await?;
    let deadline = Instant::now() + STOP_WAIT;
    while is_running(&dir)? {
        ensure!(Instant::now() < deadline, "the relay is still draining; see `drover status`");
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
async fn ask<T: DeserializeOwned>(dir: &Path, order: Order, patience: Duration) -> anyhow::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match owner::ask(dir, &order, patience).await {
            Err(error)
                if matches!(error.kind(), std::io::ErrorKind::ConnectionRefused | std::io::ErrorKind::NotFound)
                    && Instant::now() < deadline =>
            {
                sleep(POLL).await
            }
            reply => return Ok(reply.context("the relay does not answer; try again, or end its process")??),
        }
    }
}

fn existing(home: &Path) -> Result<PathBuf, Problem> {
    let why =
        format!("no relay lives in {}; run this on the relay's host, as its user and with its --home", home.display());
    Some(home.join("relay")).filter(|dir| dir.join("lock").exists()).ok_or_else(|| Problem::new(code::NO_MATCH, why))
}

/// Files that root made would be closed to the relay.
fn check_owner(dir: &Path) -> anyhow::Result<()> {
    let owner = fs::metadata(dir)?.uid();
    if owner != nix::unistd::geteuid().as_raw() {
        bail!(Problem::invalid(format!("{} is another user's; run this with `sudo -u '#{owner}'`", dir.display())));
    }
    Ok(())
}
