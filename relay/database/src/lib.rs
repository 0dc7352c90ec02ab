//! The relay's schema, and one way to query it on SQLite and on PostgreSQL.
//!
//! Statements are written in the SQL that both understand, with `$1` for parameters. On both, one
//! write runs at a time, so that callers need reason about only one kind of isolation.

mod address;
mod copy;
mod fence;
mod migrations;
mod query;
mod row;
mod server;
mod value;

use std::{path::Path, sync::Arc, time::Duration};

pub use address::Address;
use anyhow::Context;
use drover_host::private_file;
pub use query::{Query, insert_all, query, query_as, query_scalar};
pub use row::{Column, FromRow, Row};
pub use sqlx::{Error, Result};
use sqlx::{
    PgPool, SqlitePool,
    postgres::PgPoolOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::sync::{Mutex, OwnedMutexGuard};
pub use value::{Json, Value};

const CONNECTIONS: u32 = 6;
const SQLITE_PATIENCE: Duration = Duration::from_secs(30);

/// Clones share their connections.
#[derive(Clone)]
pub struct Database(Pool);

#[derive(Clone)]
enum Pool {
    Sqlite(SqlitePool),
    /// With the turn to write, which SQLite keeps itself.
    Postgres(PgPool, Arc<Mutex<()>>),
}

/// Dropping it rolls it back.
pub struct Transaction(Open);

enum Open {
    Sqlite(sqlx::SqliteTransaction<'static>),
    Postgres(
        sqlx::PgTransaction<'static>,
        #[allow(dead_code, reason = "it is only held")] OwnedMutexGuard<()>,
    ),
}

impl Database {
    /// Makes the file if need be. It migrates an older one, and refuses a newer one untouched.
    pub async fn sqlite(path: &Path) -> anyhow::Result<Self> {
        let opening = async {
            // SQLite gives its other files the mode of this one. Closing a file drops all of a
            // process's locks on it.
            if !path.exists() {
                private_file::open(path)?;
            }
            let options = SqliteConnectOptions::new()
                .filename(path)
                .journal_mode(SqliteJournalMode::Wal)
                .synchronous(SqliteSynchronous::Full)
                // A key that was wrapped for a method since removed is overwritten, not just
                // unlinked.
                .pragma("secure_delete", "FAST")
                .busy_timeout(SQLITE_PATIENCE);
            let pool = SqlitePoolOptions::new()
                .max_connections(CONNECTIONS)
                .test_before_acquire(false);
            Self(Pool::Sqlite(pool.connect_with(options).await?))
                .migrated()
                .await
        };
        opening
            .await
            .with_context(|| format!("cannot open {}", path.display()))
    }

    /// It migrates an older database, and refuses a newer one untouched.
    pub async fn postgres(address: &Address) -> anyhow::Result<Self> {
        let opening = async {
            // A pool would keep trying, and then not say why it could not connect.
            tokio::time::timeout(address.connect_timeout, server::check(address))
                .await
                .context("it does not answer")??;
            let pool = PgPoolOptions::new()
                .max_connections(CONNECTIONS)
                .acquire_timeout(address.connect_timeout)
                .after_connect(|connection, _| Box::pin(server::prepare(connection)));
            Self(Pool::Postgres(
                pool.connect_lazy_with((*address.options).clone()),
                Arc::default(),
            ))
            .migrated()
            .await
        };
        opening
            .await
            .map_err(server::explain)
            .with_context(|| format!("cannot use the database {address}"))
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.0, Pool::Postgres(..))
    }

    /// The same database by a connection of its own, so that readers cannot keep its user waiting.
    pub fn reserved(&self) -> Self {
        Self(match &self.0 {
            Pool::Sqlite(pool) => Pool::Sqlite(alone(pool)),
            Pool::Postgres(pool, turn) => Pool::Postgres(alone(pool), turn.clone()),
        })
    }

    /// Waits for the turn to write.
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction(match &self.0 {
            Pool::Sqlite(pool) => Open::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            Pool::Postgres(pool, turn) => {
                let turn = turn.clone().lock_owned().await;
                Open::Postgres(pool.begin().await?, turn)
            }
        }))
    }

    /// Later queries fail at once. A SQLite database that nobody else has open is then one file.
    pub async fn close(&self) {
        match &self.0 {
            Pool::Sqlite(pool) => pool.close().await,
            Pool::Postgres(pool, _) => pool.close().await,
        }
    }
}

fn alone<D: sqlx::Database>(pool: &sqlx::Pool<D>) -> sqlx::Pool<D> {
    pool.options()
        .clone()
        .max_connections(1)
        .connect_lazy_with((*pool.connect_options()).clone())
}

impl Transaction {
    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Open::Sqlite(open) => open.commit().await,
            Open::Postgres(open, _turn) => open.commit().await,
        }
    }

    pub async fn rollback(self) -> Result<()> {
        match self.0 {
            Open::Sqlite(open) => open.rollback().await,
            Open::Postgres(open, _turn) => open.rollback().await,
        }
    }
}
