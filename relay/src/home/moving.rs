//! Moves a relay from SQLite to PostgreSQL.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use drover_database::{self as sql, Address, Database};
use drover_host::private_file;
use drover_proto::{ErrorCode, v1::Problem};

use super::{DATABASE, backup::open_restored, check_owner, existing};
use crate::{face::Keys, store::files};

/// Two relays that each thought the fleet theirs could both send its open jobs, so the old database
/// is put out of use.
pub(super) const MOVED: &str = "relay.db.moved";

/// All or nothing. Returns the number of rows.
pub async fn move_database(home: &Path, address: &Address) -> anyhow::Result<u64> {
    let dir = existing(home)?;
    check_owner(&dir)?;
    let running = || {
        Problem::new(
            ErrorCode::HomeInUse,
            "the relay is running; stop it with `drover down`. Its jobs go on meanwhile",
        )
    };
    let _lock = private_file::lock(&dir)?.ok_or_else(running)?;
    ensure!(
        dir.join(DATABASE).exists(),
        Problem::invalid("this relay has no SQLite database; it may have been moved already")
    );
    let (store, target) = (
        open_restored(&dir, &dir.join("vault.key")).await?,
        Database::postgres(address).await?,
    );
    Keys::open(&store, &store.identity().await?.0, &dir).await?;

    let mut rows = target.begin().await?;
    let is_empty = sql::query_scalar::<String>("SELECT id FROM relay")
        .fetch_optional(&mut rows)
        .await?
        .is_none();
    ensure!(
        is_empty,
        Problem::invalid(format!(
            "{address} has a fleet already; give an empty database"
        ))
    );
    let count = store
        .database()
        .copy(&mut rows)
        .await
        .context("nothing was moved")?;
    for path in files::memory_in(&dir).keys() {
        sql::query("INSERT INTO files VALUES ($1, $2)")
            .bind(path)
            .bind(fs::read(dir.join(path))?)
            .execute(&mut rows)
            .await?;
    }
    rows.commit().await?;
    sql::query("PRAGMA wal_checkpoint(TRUNCATE)")
        .execute(store.database())
        .await?;
    store.database().close().await;
    fs::rename(dir.join(DATABASE), dir.join(MOVED))?;
    Ok(fs::File::open(&dir)?.sync_all().map(|()| count)?)
}

pub(super) fn check_not_moved(dir: &Path) -> Result<(), Problem> {
    let is_moved = dir.join(MOVED).exists()
        && ![DATABASE, "restored.db"]
            .iter()
            .any(|name| dir.join(name).exists());
    let why = "this relay's fleet has moved to PostgreSQL; start it with --database URL";
    if is_moved {
        Err(Problem::invalid(why))
    } else {
        Ok(())
    }
}
