//! The audit log. It is only ever added to.

use drover_proto::v1::{AuditEntry, AuditRequest};
use sqlx::{Row, SqliteConnection, sqlite::SqliteRow, types::Json};

use super::{Store, restore::unsigned};

/// How many numbers one query looks through, so that a rare filter holds no connection for long.
const SPAN: u64 = 256;

/// Numbers and chains the entries. Call it within a transaction that holds the write lock.
pub(super) async fn append(db: &mut SqliteConnection, entries: &[AuditEntry]) -> sqlx::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let last = sqlx::query_as("SELECT id, hash FROM audit ORDER BY id DESC LIMIT 1").fetch_optional(&mut *db).await?;
    let (last_number, mut hash): (i64, String) = last.unwrap_or_default();
    for (number, entry) in (last_number + 1..).zip(entries) {
        hash = AuditEntry { number: number as u64, ..entry.clone() }.digest(&hash);
        let query = sqlx::query("INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7, $8)");
        let query = query.bind(number).bind(entry.at_unix_ms as i64).bind(&entry.actor).bind(&entry.action);
        query.bind(&entry.subject).bind(&entry.detail).bind(&entry.nodes).bind(&hash).execute(&mut *db).await?;
    }
    Ok(())
}

impl Store {
    /// Chains a log that was written before entries had hashes.
    pub(super) async fn chain_old_audit(&self) -> sqlx::Result<()> {
        let mut db = self.pool.begin_with("BEGIN IMMEDIATE").await?;
        let unchained = "DELETE FROM audit WHERE NOT EXISTS (SELECT 1 FROM audit WHERE hash <> '') RETURNING *";
        let mut old = sqlx::query(unchained).try_map(entry).fetch_all(&mut *db).await?;
        old.sort_by_key(|entry| entry.number);
        append(&mut db, &old).await?;
        db.commit().await
    }

    pub(crate) async fn last_audit_number(&self) -> sqlx::Result<u64> {
        let last: Option<i64> = sqlx::query_scalar("SELECT max(id) FROM audit").fetch_one(&self.pool).await?;
        Ok(last.unwrap_or(0) as u64)
    }

    /// The entries that pass the filters, among the next few after `after` and up to `last`; and where those end.
    pub(crate) async fn audit_after(
        &self,
        filter: &AuditRequest,
        after: u64,
        last: u64,
    ) -> sqlx::Result<(Vec<AuditEntry>, u64)> {
        let end = last.min(after.saturating_add(SPAN));
        let query = sqlx::query(
            "SELECT * FROM audit WHERE id > $1 AND id <= $2 AND at_ms >= $3 AND ($4 = 0 OR at_ms < $4)
             AND ($5 = '' OR actor = $5 OR substr(actor, 1, length($5) + 1) = $5 || '/')
             AND ($6 = '' OR lower(subject) = lower($6)) AND instr(lower(detail), lower($7)) > 0
             AND ($8 = '[]' OR action IN (SELECT value FROM json_each($8))) ORDER BY id",
        );
        let query = query.bind(after as i64).bind(end as i64);
        let query = query.bind(filter.since_unix_ms as i64).bind(filter.before_unix_ms as i64);
        let query = query.bind(&filter.actor).bind(&filter.subject).bind(&filter.text).bind(Json(&filter.actions));
        let mut entries = query.try_map(entry).fetch_all(&self.pool).await?;
        entries.retain(|entry| filter.node.is_empty() || drover_proto::selector::folds(&entry.nodes, &filter.node));
        Ok((entries, end))
    }

    /// The number after which the newest `filter.last` matches lie.
    pub(crate) async fn audit_tail(&self, filter: &AuditRequest, mut end: u64) -> sqlx::Result<u64> {
        let mut wanted = filter.last as usize;
        while wanted > 0 && end > filter.after {
            let start = end.saturating_sub(SPAN).max(filter.after);
            let (entries, _) = self.audit_after(filter, start, end).await?;
            if let Some(first) = entries.len().checked_sub(wanted) {
                return Ok(entries[first].number - 1);
            }
            (wanted, end) = (wanted - entries.len(), start);
        }
        Ok(filter.after)
    }
}

fn entry(row: SqliteRow) -> sqlx::Result<AuditEntry> {
    Ok(AuditEntry {
        number: unsigned(&row, "id")?,
        at_unix_ms: unsigned(&row, "at_ms")?,
        actor: row.try_get("actor")?,
        action: row.try_get("action")?,
        subject: row.try_get("subject")?,
        nodes: row.try_get("nodes")?,
        detail: row.try_get("detail")?,
        hash: row.try_get("hash")?,
    })
}
