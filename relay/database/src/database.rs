//! Opens a database of either kind, and begins its transactions.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use drover_host::private_file;
use sqlx::{
    PgPool, Result, SqlitePool,
    postgres::PgPoolOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{address::Address, migrations, postgres};

const CONNECTIONS: u32 = 6;
const SQLITE_BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A pool of connections to the relay's database. Clones share their connections.
#[derive(Clone)]
pub struct Database(pub(crate) Pool);

#[derive(Clone)]
pub(crate) enum Pool {
    Sqlite(SqlitePool),
    /// The mutex lets one write run at a time, which SQLite sees to itself.
    Postgres(PgPool, Arc<Mutex<()>>),
}

/// A transaction that holds the right to write. Dropping it rolls it back.
pub struct Transaction(pub(crate) OpenTransaction);

pub(crate) enum OpenTransaction {
    Sqlite(sqlx::SqliteTransaction<'static>),
    Postgres(
        sqlx::PgTransaction<'static>,
        #[allow(dead_code, reason = "it is only held")] OwnedMutexGuard<()>,
    ),
}

impl Database {
    /// Opens the file, and makes it if need be. An older database is migrated, and a newer one is
    /// refused untouched.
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
                .busy_timeout(SQLITE_BUSY_TIMEOUT);
            let pool = SqlitePoolOptions::new()
                .max_connections(CONNECTIONS)
                .test_before_acquire(false);
            let pool = pool.connect_with(options).await?;
            migrations::migrate_sqlite(&pool).await?;
            anyhow::Ok(Self(Pool::Sqlite(pool)))
        };
        opening
            .await
            .with_context(|| format!("cannot open {}", path.display()))
    }

    /// Connects to the server. An older database is migrated, and a newer one is refused untouched.
    pub async fn postgres(address: &Address) -> anyhow::Result<Self> {
        let opening = async {
            // A pool would keep trying, and then not say why it could not connect.
            tokio::time::timeout(address.connect_timeout, postgres::check(address))
                .await
                .context("it does not answer")??;
            let pool = PgPoolOptions::new()
                .max_connections(CONNECTIONS)
                .acquire_timeout(address.connect_timeout)
                .after_connect(|connection, _| Box::pin(postgres::prepare(connection)))
                .connect_lazy_with((*address.options).clone());
            migrations::migrate_postgres(&pool).await?;
            Ok(Self(Pool::Postgres(pool, Arc::default())))
        };
        opening
            .await
            .map_err(postgres::explain)
            .with_context(|| format!("cannot use the database {address}"))
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.0, Pool::Postgres(..))
    }

    /// Returns the same database on a connection of its own, so that readers cannot keep its user
    /// waiting.
    pub fn reserved(&self) -> Self {
        Self(match &self.0 {
            Pool::Sqlite(pool) => Pool::Sqlite(single_connection_pool(pool)),
            Pool::Postgres(pool, write_lock) => {
                Pool::Postgres(single_connection_pool(pool), write_lock.clone())
            }
        })
    }

    /// Waits until no other write is running, and begins a transaction.
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction(match &self.0 {
            Pool::Sqlite(pool) => {
                OpenTransaction::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?)
            }
            Pool::Postgres(pool, write_lock) => {
                let write_lock = write_lock.clone().lock_owned().await;
                OpenTransaction::Postgres(pool.begin().await?, write_lock)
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

fn single_connection_pool<D: sqlx::Database>(pool: &sqlx::Pool<D>) -> sqlx::Pool<D> {
    pool.options()
        .clone()
        .max_connections(1)
        .connect_lazy_with((*pool.connect_options()).clone())
}

impl Transaction {
    pub async fn commit(self) -> Result<()> {
        match self.0 {
            OpenTransaction::Sqlite(open) => open.commit().await,
            OpenTransaction::Postgres(open, _write_lock) => open.commit().await,
        }
    }

    pub async fn rollback(self) -> Result<()> {
        match self.0 {
            OpenTransaction::Sqlite(open) => open.rollback().await,
            OpenTransaction::Postgres(open, _write_lock) => open.rollback().await,
        }
    }
}
