//! The audit log. It is only ever added to.

use drover_database::{self as sql, Row, Transaction};
use drover_proto::v1::{AuditEntry, AuditRequest};

use super::Store;

/// How many numbers one query looks through, so that a rare filter holds no connection for long.
const SPAN: u64 = 256;

/// Numbers and chains the entries. Call it within a transaction that holds the write lock.
pub(super) async fn append(db: &mut Transaction, entries: &[AuditEntry]) -> sql::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let last = sql::query_as("SELECT id, hash FROM audit ORDER BY id DESC LIMIT 1").fetch_optional(&mut *db).await?;
    let (last_number, mut hash): (u64, String) = last.unwrap_or_default();
    let mut rows = Vec::new();
    for (number, entry) in (last_number + 1..).zip(entries) {
        // The hash must be of the text as the database keeps it.
        let [actor, subject, detail] =
            [&entry.actor, &entry.subject, &entry.detail].map(|it| it.replace('\0', "\u{fffd}"));
        let entry = AuditEntry { number, actor, subject, detail, ..entry.clone() };
        hash = entry.digest(&hash);
        let texts = [entry.actor, entry.action, entry.subject, entry.detail, entry.nodes, hash.clone()];
        rows.push([number.into(), entry.at_unix_ms.into()].into_iter().chain(texts.map(Into::into)).collect());
    }
    sql::insert_all(db, "audit", rows, "").await
}

impl Store {
    /// Chains a log that was written before entries had hashes.
    pub(crate) async fn chain_old_audit(&self) -> sql::Result<()> {
        let mut db = self.database.begin().await?;
        let unchained = "DELETE FROM audit WHERE NOT EXISTS (SELECT 1 FROM audit WHERE hash <> '') RETURNING *";
        let mut old = sql::query(unchained).try_map(entry).fetch_all(&mut db).await?;
        old.sort_by_key(|entry| entry.number);
        append(&mut db, &old).await?;
        db.commit().await
    }

    pub(crate) async fn last_audit_number(&self) -> sql::Result<u64> {
        let last: Option<i64> = sql::query_scalar("SELECT max(id) FROM audit").fetch_one(&self.database).await?;
        Ok(last.unwrap_or(0) as u64)
    }

    /// The entries that pass the filters, among the next few after `after` and up to `last`; and where those end.
    pub(crate) async fn audit_after(
        &self,
        filter: &AuditRequest,
        after: u64,
        last: u64,
    ) -> sql::Result<(Vec<AuditEntry>, u64)> {
        let end = last.min(after.saturating_add(SPAN));
        let query = sql::query(
            "SELECT * FROM audit WHERE id > $1 AND id <= $2 AND at_ms >= $3 AND ($4 = 0 OR at_ms < $4)
             AND ($5 = '' OR actor = $5 OR substr(actor, 1, length($5) + 1) = $5 || '/')
             AND ($6 = '' OR lower(subject) = lower($6)) ORDER BY id",
        );
        let query = query.bind(after).bind(end);
        let query = query.bind(filter.since_unix_ms).bind(filter.before_unix_ms);
        let query = query.bind(&filter.actor).bind(&filter.subject);
        let mut entries = query.try_map(entry).fetch_all(&self.database).await?;
        let text = filter.text.to_ascii_lowercase();
        entries.retain(|entry| entry.detail.to_ascii_lowercase().contains(&text));
        entries.retain(|entry| filter.actions.is_empty() || filter.actions.contains(&entry.action));
        entries.retain(|entry| filter.node.is_empty() || drover_proto::selector::folds(&entry.nodes, &filter.node));
        Ok((entries, end))
    }

    /// The number after which the newest `filter.last` matches lie.
    pub(crate) async fn audit_tail(&self, filter: &AuditRequest, mut end: u64) -> sql::Result<u64> {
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

fn entry(row: &Row) -> sql::Result<AuditEntry> {
    Ok(AuditEntry {
        number: row.get("id")?,
        at_unix_ms: row.get("at_ms")?,
        actor: row.get("actor")?,
        action: row.get("action")?,
        subject: row.get("subject")?,
        nodes: row.get("nodes")?,
        detail: row.get("detail")?,
        hash: row.get("hash")?,
    })
}
