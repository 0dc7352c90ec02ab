//! The relay's record of its own starts, by which it can tell that its store has gone back.

use anyhow::Context;
use drover_core::{CommitStamp, Runs, dispatch::Run};
use drover_database as sql;
use drover_database::Transaction;
use serde::{Serialize, de::DeserializeOwned};

use crate::store::Store;

/// This file is written at each start.
const EARLIER: &str = "runs.json";
/// This file is written at each commit, so it is small.
const CURRENT: &str = "run.json";

/// Fails if the store has gone back under the running relay, which must then read it again.
pub(crate) async fn save_stamp(db: &mut Transaction, stamp: &CommitStamp) -> sql::Result<()> {
    if let Some(runs) = &stamp.runs {
        put(db, EARLIER, runs).await?;
    }
    let Some(previous) = &stamp.previous else {
        return put(db, CURRENT, &stamp.run).await;
    };
    let updated = sql::query("UPDATE files SET contents = $2 WHERE path = $1 AND contents = $3")
        .bind(CURRENT)
        .bind(encode(&stamp.run)?)
        .bind(encode(previous)?)
        .execute(db)
        .await?;
    if updated == 0 {
        return Err(sql::Error::Protocol(
            "the database no longer has this relay's last commit".to_owned(),
        ));
    }
    Ok(())
}

async fn put(db: &mut Transaction, path: &str, value: &impl Serialize) -> sql::Result<()> {
    sql::query("INSERT INTO files VALUES ($1, $2) ON CONFLICT (path) DO UPDATE SET contents = $2")
        .bind(path)
        .bind(encode(value)?)
        .execute(db)
        .await?;
    Ok(())
}

fn encode(value: &impl Serialize) -> sql::Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| sql::Error::Encode(error.into()))
}

impl Store {
    /// Reads the runs for a relay that is starting, to which every stored run is an earlier one.
    pub async fn runs(&self) -> anyhow::Result<Runs> {
        let mut runs: Runs = self.json_file(EARLIER).await?.unwrap_or_default();
        runs.earlier.extend(self.json_file::<Run>(CURRENT).await?);
        Ok(runs)
    }

    pub async fn note_restored(&self) -> anyhow::Result<()> {
        let runs: Runs = self.json_file(EARLIER).await?.unwrap_or_default();
        Ok(self
            .put_file(
                EARLIER,
                Some(encode(&Runs {
                    is_restored: true,
                    ..runs
                })?),
            )
            .await?)
    }

    /// On PostgreSQL, a text that changes with whatever could put the data back: a restart of the
    /// server, a failover to another, or a dump that is loaded in its place.
    pub async fn server(&self) -> sql::Result<Option<String>> {
        if !self.database.is_postgres() {
            return Ok(None);
        }
        let select = sql::query_scalar(
            "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), oid, pg_relation_filenode('files'))
             FROM pg_database WHERE datname = current_database()",
        );
        select.fetch_optional(&self.database).await
    }

    pub async fn last_audit_time(&self) -> sql::Result<Option<u64>> {
        sql::query_scalar("SELECT at_ms FROM audit ORDER BY id DESC LIMIT 1")
            .fetch_optional(&self.database)
            .await
    }

    /// Whether a relay has ever started on it.
    pub async fn has_fleet(&self) -> sql::Result<bool> {
        Ok(sql::query_scalar::<String>("SELECT id FROM relay")
            .fetch_optional(&self.database)
            .await?
            .is_some())
    }

    pub async fn json_file<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        let parsed = self
            .file(path)
            .await?
            .map(|contents| serde_json::from_slice(&contents))
            .transpose();
        parsed.with_context(|| {
            format!("{path} in the relay's database is damaged; use `drover restore`")
        })
    }
}
