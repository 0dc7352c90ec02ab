//! The relay's folder, and what its owner can do there: ask, stop, back up, restore and move.

mod backup;
mod checksum;
pub(crate) mod damage;
mod moving;
pub(crate) mod room;

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
pub use backup::{Restored, back_up, restore};
use drover_database::Database;
use drover_host::private_file;
use drover_proto::{ErrorCode, time::unix_ms, v1::Problem};
use drover_transport::owner::{self, PATIENCE};
pub use moving::move_database;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    net::UnixListener,
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use crate::{Ending, Options, front::Front, store::Store};

const DATABASE: &str = "relay.db";
const LOG: &str = "relay.db-wal";
const SHARED_INDEX: &str = "relay.db-shm";
/// Longer than a relay takes to drain, unless --drain says otherwise.
const STOP_WAIT: Duration = Duration::from_secs(60);
/// Well within what `drover status` waits for its answer.
const WRITE_WAIT: Duration = Duration::from_secs(2);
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
    /// What its owner should know, though it works.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// A follower does not know these three.
    pub nodes: Option<usize>,
    pub linked: Option<usize>,
    pub open_jobs: Option<usize>,
}

/// The caller holds the folder's lock.
pub(crate) async fn open_store(dir: &Path, options: &Options) -> anyhow::Result<Store> {
    damage::forget();
    let Some(address) = &options.cluster.database else {
        moving::check_not_moved(dir)?;
        backup::put_in_place(dir).context("cannot put the backup in place")?;
        check_files(dir)?;
        room::make_room(dir, room::history_cap(dir, options)).await;
        return backup::open_restored(dir, &options.vault_key_file(dir)).await;
    };
    ensure!(
        !has_unused_restore(dir).await?,
        "a backup was restored into this home, and {address} would be served in its place; move \
         the backup to an empty database with `drover move-database URL`, or start without \
         --database"
    );
    let store = Store::new(Database::postgres(address).await?);
    let is_new = !store.has_fleet().await?;
    let advice = "move that there with `drover move-database URL`, or use another --home";
    ensure!(
        !(is_new && dir.join(DATABASE).exists()),
        "this home has a fleet on SQLite, and {address} has none; {advice}"
    );
    let lost = format!(
        "the database {address} has no fleet, though this home has served one; check --database. \
         To put a backup there, run `drover restore FILE` and `drover move-database URL`. To \
         start a new fleet, move {} away",
        dir.display()
    );
    ensure!(
        !(is_new && has_served(dir)),
        Problem::new(ErrorCode::BadHome, lost)
    );
    Ok(store)
}

async fn has_unused_restore(dir: &Path) -> anyhow::Result<bool> {
    if !dir.join(DATABASE).exists() {
        return Ok(false);
    }
    let store = open_sqlite(dir).await?;
    let runs = store.runs().await;
    store.database().close().await;
    Ok(runs?.is_restored)
}

/// Opens the home's SQLite database. It makes a new one only in a home that has never served.
async fn open_sqlite(dir: &Path) -> anyhow::Result<Store> {
    check_files(dir)?;
    let path = dir.join(DATABASE);
    let store = Store::new(
        Database::sqlite(&path)
            .await
            .map_err(|error| advise_on(dir, error))?,
    );
    if has_served(dir) && !store.has_fleet().await? {
        store.database().close().await;
        bail!(lost_database(
            dir,
            &format!("{} has no fleet in it", path.display())
        ));
    }
    Ok(store)
}

/// Adds the next step to an error of SQLite's, which can come from any page that is read.
pub(crate) fn advise_on(dir: &Path, error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}");
    if text.contains("drover restore") || text.contains("free 10 MiB") {
        error
    } else if damage::note(&error) {
        let path = dir.join(DATABASE);
        anyhow!(
            "{text}; {} is damaged, so put a backup in its place with `drover restore FILE`",
            path.display()
        )
    } else if room::is_full(dir) {
        anyhow!("{text}; its disk is full, so free 10 MiB there")
    } else {
        error
    }
}

/// It comes before SQLite sees the files, since that would take an empty one for a new database and
/// delete its log.
fn check_files(dir: &Path) -> anyhow::Result<()> {
    room::adopt_trimmed(dir)?;
    let path = dir.join(DATABASE);
    let state = match fs::metadata(&path) {
        Ok(found) if found.len() == 0 => "is empty",
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => "is missing",
        _ => return Ok(()),
    };
    let has_log = fs::metadata(dir.join(LOG)).is_ok_and(|log| log.len() > 0);
    ensure!(
        !has_served(dir) && !has_log,
        lost_database(dir, &format!("{} {state}", path.display()))
    );
    Ok(())
}

/// A relay writes `ca.pem` once its keys are stored. With `ca.key` beside it, it is a CA for a new
/// relay to take over.
fn has_served(dir: &Path) -> bool {
    dir.join("ca.pem").exists() && !dir.join("ca.key").exists()
}

fn lost_database(dir: &Path, finding: &str) -> Problem {
    let why = format!(
        "{finding}, though this home has served a fleet. Put a backup in its place with `drover \
         restore FILE`, or check --database. To start a new fleet, move {} away",
        dir.display()
    );
    Problem::new(ErrorCode::BadHome, why)
}

pub(crate) async fn attend(
    listener: UnixListener,
    front: Arc<Front>,
    store: Store,
    endings: mpsc::Sender<Ending>,
) {
    let started_unix_ms = unix_ms();
    let (front, store, endings) = (&front, &store, &endings);
    let obey = async |order| {
        let common = &front.common;
        let ending = match order {
            Order::Status => return Ok(json!(describe(front, store, started_unix_ms).await)),
            Order::BackUp {
                file,
                with_vault_key,
            } => {
                let key = with_vault_key.then(|| common.options.vault_key_file(&common.dir));
                let written =
                    backup::write(store, &common.dir, key.as_deref(), &common.dir.join(file)).await;
                return written
                    .map(|()| Value::Null)
                    .map_err(|error| Problem::new(ErrorCode::Failed, format!("{error:#}")));
            }
            Order::Down => Ending::Down,
            Order::Restart => Ending::Restart,
        };
        drop(endings.try_send(ending));
        Ok(Value::Null)
    };
    owner::serve(listener, obey).await;
}

/// A relay that has had nothing to write may not know that it cannot, so this tries.
async fn find_trouble(front: &Front, store: &Store) -> Option<String> {
    if let Err(problem) = front.readiness().await {
        return Some(problem.message);
    }
    if damage::is_found() {
        return Some(damage::ADVICE.to_owned());
    }
    // A follower writes nothing, and the leader has just answered.
    let core = front.core()?;
    let cause = if !store.database().is_postgres() && room::is_full(&front.common.dir) {
        "its disk is full".to_owned()
    } else {
        match timeout(WRITE_WAIT, core.hub.clock().save(store)).await {
            Ok(Ok(())) => core.hub.write_failure()?,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it is locked, or its disk does not answer".to_owned(),
        }
    };
    Some(format!(
        "the relay cannot write its database: {cause}; check its disk and its log"
    ))
}

async fn describe(front: &Front, store: &Store, started_unix_ms: u64) -> Live {
    let common = &front.common;
    let (trouble, warnings) = tokio::join!(find_trouble(front, store), front.warnings());
    let counts = front.core().and_then(|core| {
        let count = core.hub.with(|state| {
            let linked = state
                .registry
                .members()
                .filter(|member| member.link.is_some())
                .count();
            [
                state.registry.members().count(),
                linked,
                state.open_jobs.len(),
            ]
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
        relays: common.face.relay_info.borrow().relays.clone(),
        trouble,
        warnings,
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
    let live = if is_running(&dir)? {
        Some(ask(&dir, Order::Status, PATIENCE).await?)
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
    ask::<()>(&dir, Order::Down, PATIENCE).await?;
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
    order: Order,
    patience: Duration,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match owner::ask(dir, &order, patience).await {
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
