//! The relay's folder: finds its database there, and refuses to start afresh where one has been
//! lost.

pub mod backup;
pub mod checksum;
pub mod disk_space;
pub mod key_file;
pub mod moving;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use drover_database::{Address, Database};
use drover_proto::{ErrorCode, v1::Problem};

use crate::{damage, store::Store};

/// What a relay's flags say about its database.
pub struct StoreSettings {
    /// Without an address, the database is SQLite, in the folder.
    pub postgres: Option<Address>,
    pub keep_history_mib: u32,
    pub vault_key: PathBuf,
}

pub const DATABASE: &str = "relay.db";

const LOG: &str = "relay.db-wal";

const SHARED_INDEX: &str = "relay.db-shm";

/// The caller holds the folder's lock.
pub async fn open_store(dir: &Path, settings: &StoreSettings) -> anyhow::Result<Store> {
    damage::forget();
    let Some(address) = &settings.postgres else {
        moving::check_not_moved(dir)?;
        backup::put_in_place(dir).context("cannot put the backup in place")?;
        check_files(dir)?;
        disk_space::make_room(dir, disk_space::history_cap(dir, settings)).await;
        return backup::open_restored(dir, &settings.vault_key).await;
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
pub async fn open_sqlite(dir: &Path) -> anyhow::Result<Store> {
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
pub fn advise_on(dir: &Path, error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}");
    if text.contains("drover restore") || text.contains("free 10 MiB") {
        error
    } else if damage::note(&error) {
        let path = dir.join(DATABASE);
        anyhow!(
            "{text}; {} is damaged, so put a backup in its place with `drover restore FILE`",
            path.display()
        )
    } else if disk_space::is_full(dir) {
        anyhow!("{text}; its disk is full, so free 10 MiB there")
    } else {
        error
    }
}

/// It comes before SQLite sees the files, since that would take an empty one for a new database and
/// delete its log.
fn check_files(dir: &Path) -> anyhow::Result<()> {
    disk_space::adopt_trimmed(dir)?;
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
pub fn has_served(dir: &Path) -> bool {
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
