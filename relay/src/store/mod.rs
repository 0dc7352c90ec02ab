//! The relay's database. SQLite has only signed integers, so numbers are cast, bit for bit, both ways.

mod access;
mod audit;
mod history;
mod restore;
mod write;

use std::{path::Path, time::Duration};

use anyhow::{Context, bail};
use drover_proto::{
    ids::{self, Id},
    private_file,
};
use sqlx::{
    SqlitePool,
    migrate::MigrateError,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

pub(crate) use access::Kept;
pub(crate) use history::Page;
pub(crate) use restore::Stored;
pub(crate) use write::{NewJob, Writes};

const CONNECTIONS: u32 = 6;

#[derive(Clone)]
pub(crate) struct Store {
    pool: SqlitePool,
}

impl Store {
    /// Migrates an older database, and refuses a newer one untouched.
    pub(crate) async fn open(path: &Path) -> anyhow::Result<Self> {
        // SQLite gives its other files the mode of this one.
        private_file::open(path)?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // A key that was wrapped for a method since removed is overwritten, not just unlinked.
            .pragma("secure_delete", "FAST")
            .busy_timeout(Duration::from_secs(30));
        let pool = SqlitePoolOptions::new()
            .max_connections(CONNECTIONS)
            .test_before_acquire(false)
            .connect_with(options)
            .await?;
        match sqlx::migrate!().run(&pool).await {
            Err(MigrateError::VersionMissing(_)) => bail!("a newer version of Drover wrote it; upgrade this relay"),
            migrated => migrated?,
        }
        let store = Self { pool };
        store.chain_old_audit().await?;
        Ok(store)
    }

    pub(crate) fn pool(&self) -> &SqlitePool {
        &self.pool
    }

    /// The relay's id and QUIC reset secret, made at the first start.
    pub(crate) async fn identity(&self) -> anyhow::Result<(String, [u8; 32])> {
        sqlx::query("INSERT INTO relay SELECT $1, $2 WHERE NOT EXISTS (SELECT 1 FROM relay)")
            .bind(Id::Relay.generate())
            .bind(ids::random::<32>().as_slice())
            .execute(&self.pool)
            .await?;
        let (id, secret): (String, Vec<u8>) =
            sqlx::query_as("SELECT id, reset_secret FROM relay").fetch_one(&self.pool).await?;
        Ok((id, secret.as_slice().try_into().context("the relay's secret is damaged")?))
    }
}

fn decode<M: prost::Message + Default>(bytes: Vec<u8>) -> sqlx::Result<M> {
    M::decode(bytes::Bytes::from(bytes)).map_err(|error| sqlx::Error::Decode(error.into()))
}
