//! The relay's record of its own starts, by which it can tell that its store has gone back.

use std::collections::BTreeSet;

use anyhow::Context;
use drover_database::{self as sql, Transaction};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Store;
use crate::dispatch::Run;

/// Written at each start.
const EARLIER: &str = "runs.json";
/// Written at each commit, so it is small.
const CURRENT: &str = "run.json";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Runs {
    pub earlier: Vec<Run>,
    /// Open jobs that have been through a start at which the store may have gone back.
    pub unproven_jobs: BTreeSet<String>,
    /// As [`Store::server`] last gave it.
    pub server: Option<String>,
    /// No relay has run on this store since `drover restore` made it.
    pub is_restored: bool,
    /// When a relay last found that the store had gone back.
    pub went_back_ms: Option<u64>,
    /// It has found that, and has yet to end the sign-ins.
    #[serde(default)]
    pub must_void: bool,
}

/// What a commit records of itself.
pub(crate) struct Stamp {
    pub run: Run,
    /// The commit that it must follow, if this relay has made one since it last read the store.
    pub previous: Option<Run>,
    /// Only if they have changed.
    pub runs: Option<Runs>,
}

impl Stamp {
    /// Fails if the store has gone back under the running relay, which must then read it again.
    pub(super) async fn save(&self, db: &mut Transaction) -> sql::Result<()> {
        let put = |path: &str, contents: Vec<u8>| {
            let upsert = sql::query(
                "INSERT INTO files VALUES ($1, $2) ON CONFLICT (path) DO UPDATE SET contents = $2",
            );
            upsert.bind(path).bind(contents)
        };
        if let Some(runs) = &self.runs {
            put(EARLIER, encode(runs)?).execute(&mut *db).await?;
        }
        let Some(previous) = &self.previous else {
            return put(CURRENT, encode(&self.run)?).execute(db).await.map(drop);
        };
        let update = sql::query("UPDATE files SET contents = $2 WHERE path = $1 AND contents = $3")
            .bind(CURRENT);
        match update
            .bind(encode(&self.run)?)
            .bind(encode(previous)?)
            .execute(db)
            .await?
        {
            0 => Err(sql::Error::Protocol(
                "the database no longer has this relay's last commit".to_owned(),
            )),
            _ => Ok(()),
        }
    }
}

fn encode(value: &impl Serialize) -> sql::Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| sql::Error::Encode(error.into()))
}

impl Store {
    /// For a relay that is starting, to which every stored run is an earlier one.
    pub(crate) async fn runs(&self) -> anyhow::Result<Runs> {
        let mut runs: Runs = self.json_file(EARLIER).await?.unwrap_or_default();
        runs.earlier.extend(self.json_file::<Run>(CURRENT).await?);
        Ok(runs)
    }

    pub(crate) async fn note_restored(&self) -> anyhow::Result<()> {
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
    pub(crate) async fn server(&self) -> sql::Result<Option<String>> {
        if !self.database.is_postgres() {
            return Ok(None);
        }
        let select = sql::query_scalar(
            "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), oid, pg_relation_filenode('files'))
             FROM pg_database WHERE datname = current_database()",
        );
        select.fetch_optional(&self.database).await
    }

    pub(crate) async fn last_audit_time(&self) -> sql::Result<Option<u64>> {
        sql::query_scalar("SELECT at_ms FROM audit ORDER BY id DESC LIMIT 1")
            .fetch_optional(&self.database)
            .await
    }

    /// Whether a relay has ever started on it.
    pub(crate) async fn has_fleet(&self) -> sql::Result<bool> {
        Ok(sql::query_scalar::<String>("SELECT id FROM relay")
            .fetch_optional(&self.database)
            .await?
            .is_some())
    }

    pub(crate) async fn json_file<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> anyhow::Result<Option<T>> {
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
