//! Keeps a relay that no longer leads from writing.
//!
//! Each connection of a leader takes a shared lock, and then checks that its epoch is still the
//! present one. A successor first raises the epoch, and then ends every connection that has the
//! lock. So the old leader's connections are gone, with any transaction that was open, and it can
//! make no new one.

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use sqlx::{Error, PgConnection, PgPool};

use crate::{
    database::{Database, Pool},
    migrations, postgres,
};

/// This is the key of the advisory lock, which PostgreSQL keeps apart for each database.
const LOCK: i64 = 0x4472_6f76;
const RETRY: Duration = Duration::from_millis(20);

impl Database {
    /// Returns the database for the leader of `epoch`, once no earlier leader can write to it.
    pub async fn fenced(&self, epoch: i64) -> anyhow::Result<Self> {
        let Pool::Postgres(pool, _) = &self.0 else {
            bail!("only PostgreSQL has leaders")
        };
        evict_earlier_leaders(pool, epoch).await?;
        let fenced = pool
            .options()
            .clone()
            .after_connect(move |connection, _| Box::pin(prepare_for_epoch(connection, epoch)))
            .connect_lazy_with((*pool.connect_options()).clone());
        migrations::migrate_postgres(&fenced).await?;
        Ok(Self(Pool::Postgres(fenced, Arc::default())))
    }
}

/// Ends every connection that holds the lock. It ends none once a later leader is there.
async fn evict_earlier_leaders(pool: &PgPool, epoch: i64) -> sqlx::Result<()> {
    let evict = "SELECT count(pg_terminate_backend(pid)) FROM pg_locks
                 WHERE locktype = 'advisory' AND classid = 0 AND objid::bigint = $1
                 AND (SELECT epoch FROM leadership) = $2
                 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    loop {
        let evicted: i64 = sqlx::query_scalar(evict)
            .bind(LOCK)
            .bind(epoch)
            .fetch_one(pool)
            .await?;
        if evicted == 0 {
            return Ok(());
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// The lock is taken before the epoch is read, so a successor either ends this connection or is
/// seen by it.
async fn prepare_for_epoch(connection: &mut PgConnection, epoch: i64) -> sqlx::Result<()> {
    postgres::prepare(connection).await?;
    sqlx::query("SELECT pg_advisory_lock_shared($1)")
        .bind(LOCK)
        .execute(&mut *connection)
        .await?;
    let present: i64 = sqlx::query_scalar("SELECT epoch FROM leadership")
        .fetch_one(connection)
        .await?;
    if present != epoch {
        return Err(Error::Protocol("another relay leads now".to_owned()));
    }
    Ok(())
}
