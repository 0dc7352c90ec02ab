//! Moves a fleet from SQLite to PostgreSQL.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use drover_database as sql;
use drover_database::{Address, Database};
use drover_proto::v1::Problem;

use super::DATABASE;
use crate::{files, store::Store};

/// Two relays that each thought the fleet theirs could both send its open jobs, so the old database
/// is put out of use.
pub(super) const MOVED: &str = "relay.db.moved";

pub(super) fn check_not_moved(dir: &Path) -> Result<(), Problem> {
    let has_database = dir.join(DATABASE).exists() || dir.join("restored.db").exists();
    if dir.join(MOVED).exists() && !has_database {
        return Err(Problem::invalid(
            "this relay's fleet has moved to PostgreSQL; start it with --database URL",
        ));
    }
    Ok(())
}

/// Copies all or nothing, and then puts the SQLite database out of use. Returns the number of rows.
pub async fn move_to_postgres(
    dir: &Path,
    store: &Store,
    target: &Database,
    address: &Address,
) -> anyhow::Result<u64> {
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
    for path in files::memory_in(dir).keys() {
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
    Ok(fs::File::open(dir)?.sync_all().map(|()| count)?)
}
