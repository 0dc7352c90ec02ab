//! The audit log. It is added to at its end, and cut only at its start.

mod node_names;
mod search;

use drover_database as sql;
use drover_database::{Row, Transaction};
use drover_proto::v1::AuditEntry;

use crate::store::Store;

/// Numbers and chains the entries. Call it within a transaction that holds the write lock.
pub(crate) async fn append(db: &mut Transaction, entries: &[AuditEntry]) -> sql::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let last = sql::query_as("SELECT id, hash FROM audit ORDER BY id DESC LIMIT 1")
        .fetch_optional(&mut *db)
        .await?;
    let (last_number, mut hash): (u64, String) = last.unwrap_or_default();
    let mut rows = Vec::new();
    for (number, entry) in (last_number + 1..).zip(entries) {
        // The hash must be of the text as the database keeps it.
        let [actor, subject, detail] =
            [&entry.actor, &entry.subject, &entry.detail].map(|it| it.replace('\0', "\u{fffd}"));
        let entry = AuditEntry {
            number,
            actor,
            subject,
            detail,
            ..entry.clone()
        };
        hash = entry.digest(&hash);
        let texts = [
            entry.actor,
            entry.action,
            entry.subject,
            entry.detail,
            entry.nodes,
            hash.clone(),
        ];
        rows.push(
            [number.into(), entry.at_unix_ms.into()]
                .into_iter()
                .chain(texts.map(Into::into))
                .collect(),
        );
    }
    sql::insert_all(db, "audit", rows, "").await
}

impl Store {
    pub async fn audit_hash(&self, number: u64) -> sql::Result<Option<String>> {
        sql::query_scalar("SELECT hash FROM audit WHERE id = $1")
            .bind(number)
            .fetch_optional(&self.database)
            .await
    }

    /// How many entries have been cut from the start of the log.
    pub async fn audit_entries_cut(&self) -> sql::Result<u64> {
        let first: Option<u64> = sql::query_scalar("SELECT min(id) FROM audit")
            .fetch_one(&self.database)
            .await?;
        Ok(first.map_or(0, |first| first.saturating_sub(1)))
    }

    pub async fn last_audit_number(&self) -> sql::Result<u64> {
        let last: Option<i64> = sql::query_scalar("SELECT max(id) FROM audit")
            .fetch_one(&self.database)
            .await?;
        Ok(last.unwrap_or(0) as u64)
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
