//! Lets old jobs go, and gives their room back to the disk.

use std::collections::BTreeSet;

use drover_database as sql;
use drover_proto::ids::JobId;

use crate::store::Store;

/// Only this many jobs are deleted in one transaction, so that others can write in between.
const PRUNE_BATCH: usize = 50;
/// About what a row of `attempts` and its indexes take, beyond its report.
pub(crate) const ROW_BYTES: u64 = 200;
/// SQLite's number for the mode in which a file can be cut down in steps.
const INCREMENTAL: u64 = 2;
/// This many free pages are not worth giving back, since new history will fill them.
const SPARE_PAGES: u64 = 256;
/// A database of up to this many pages is rewritten in a moment.
const FEW_PAGES: u64 = 16_384;

impl Store {
    /// Deletes the jobs that finished before `before_ms`, and then the oldest while history comes
    /// to more than `max_bytes`. Those stay that await a late result or are `in_use`, and the
    /// newest stays whatever its size.
    pub async fn prune_jobs(
        &self,
        before_ms: u64,
        max_bytes: u64,
        in_use: impl FnOnce() -> BTreeSet<JobId>,
    ) -> sql::Result<()> {
        let select = sql::query_scalar::<String>(
            "SELECT id FROM (
                 SELECT id, created_ms, finished_ms, sum(length(body) + $3 + (
                            SELECT coalesce(sum(length(report) + length(progress) + $3), 0) FROM attempts WHERE job = id
                        )) OVER (ORDER BY finished_ms IS NOT NULL, finished_ms DESC, id) AS kept
                 FROM jobs
             ) AS newest
             WHERE (created_ms <= $1 AND finished_ms <= $1
                    OR kept > $2 AND finished_ms < (SELECT max(finished_ms) FROM jobs))
             AND id NOT IN (SELECT job FROM attempts WHERE state <> 'closed') ORDER BY finished_ms",
        );
        let mut due = select
            .bind(before_ms)
            .bind(max_bytes)
            .bind(ROW_BYTES)
            .fetch_all(&self.database)
            .await?;
        let in_use = in_use();
        due.retain(|job| !in_use.contains(job.as_str()));
        for batch in due.chunks(PRUNE_BATCH) {
            // On a nearly full disk, each batch must use the log's room again.
            self.checkpoint().await?;
            let mut transaction = self.database.begin().await?;
            for job in batch {
                sql::query("DELETE FROM jobs WHERE id = $1")
                    .bind(job)
                    .execute(&mut transaction)
                    .await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Cuts SQLite's file down, in steps that let others write in between. PostgreSQL looks after
    /// its own.
    pub async fn shrink(&self) -> sql::Result<()> {
        if self.database.is_postgres() || self.pragma("PRAGMA auto_vacuum").await? != INCREMENTAL {
            return Ok(());
        }
        for _ in 0..self.excess_pages().await?.div_ceil(SPARE_PAGES) {
            sql::query("PRAGMA incremental_vacuum(256)")
                .execute(&self.database)
                .await?;
            self.checkpoint().await?;
        }
        Ok(())
    }

    /// Rewrites a SQLite file that [`Self::shrink`] cannot cut down, if that is quick or gains
    /// room. It holds up every other writer, so it is only for a relay that is not serving yet.
    pub async fn make_shrinkable(&self) -> sql::Result<()> {
        let is_worth_it =
            self.pragma("PRAGMA page_count").await? <= FEW_PAGES || self.excess_pages().await? > 0;
        if self.pragma("PRAGMA auto_vacuum").await? == INCREMENTAL || !is_worth_it {
            return Ok(());
        }
        // The mode takes effect at a VACUUM on the same connection.
        let connection = self.database.reserved();
        let rewritten = sql::query("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            .execute(&connection)
            .await;
        connection.close().await;
        rewritten.map(drop)
    }

    /// Moves all of SQLite's log into its file and empties it, unless somebody is using it just
    /// now.
    pub async fn empty_log(&self) -> sql::Result<()> {
        let connection = self.database.reserved();
        // While it waited for a long reader, such as a backup, it would hold up every writer.
        let emptied = sql::query("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
            .execute(&connection)
            .await;
        connection.close().await;
        emptied.map(drop)
    }

    async fn excess_pages(&self) -> sql::Result<u64> {
        let free = self.pragma("PRAGMA freelist_count").await?;
        let all = self.pragma("PRAGMA page_count").await?;
        Ok(if free > SPARE_PAGES.max(all / 8) {
            free
        } else {
            0
        })
    }

    async fn checkpoint(&self) -> sql::Result<()> {
        if !self.database.is_postgres() {
            sql::query("PRAGMA wal_checkpoint(PASSIVE)")
                .execute(&self.database)
                .await?;
        }
        Ok(())
    }

    async fn pragma(&self, statement: &'static str) -> sql::Result<u64> {
        sql::query_scalar(statement).fetch_one(&self.database).await
    }
}
