//! Keeps a relay that no longer leads from writing.
//!
//! Each connection of a leader takes a shared lock, and then checks that its epoch is still the
//! present one. A successor first raises the epoch, and then ends every connection that has the
//! lock. So the old leader's connections are gone, with any transaction that was open, and it can
//! make no new one.

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use sqlx::Error;

use crate::{Database, Pool};

/// The key of the advisory lock, which PostgreSQL keeps apart for each database.
const LOCK: i64 = 0x4472_6f76;
const RETRY: Duration = Duration::from_millis(20);

impl Database {
    /// The database for the leader of `epoch`, once no earlier leader can write to it.
    pub async fn fenced(&self, epoch: i64) -> anyhow::Result<Self> {
        let Pool::Postgres(pool, _) = &self.0 else {
            bail!("only PostgreSQL has leaders")
        };
        // It ends nobody once a later leader is there.
        let evict = "SELECT count(pg_terminate_backend(pid)) FROM pg_locks
             WHERE locktype = 'advisory' AND classid = 0 AND objid::bigint = $1 AND (SELECT epoch FROM leadership) = $2
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        while sqlx::query_scalar::<_, i64>(evict)
            .bind(LOCK)
            .bind(epoch)
            .fetch_one(pool)
            .await?
            > 0
        {
            tokio::time::sleep(RETRY).await;
        }
        let options = pool.options().clone().after_connect(move |connection, _| {
            Box::pin(async move {
                crate::server::prepare(connection).await?;
                sqlx::query("SELECT pg_advisory_lock_shared($1)")
                    .bind(LOCK)
                    .execute(&mut *connection)
                    .await?;
                let present: i64 = sqlx::query_scalar("SELECT epoch FROM leadership")
                    .fetch_one(connection)
                    .await?;
                if present == epoch {
                    Ok(())
                } else {
                    Err(Error::Protocol("another relay leads now".to_owned()))
                }
            })
        });
        let pool = options.connect_lazy_with((*pool.connect_options()).clone());
        Self(Pool::Postgres(pool, Arc::default())).migrated().await
    }
}
