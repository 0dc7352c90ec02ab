//! Finds the entries that pass a request's filters. Text is compared here, so both databases give
//! the same answer.

use drover_database::{self as sql, Row};
use drover_ops::selector::folds;
use drover_proto::{
    time::iso,
    v1::{AuditEntry, AuditRequest},
};

use super::{entry, node_names::JobEntry};
use crate::store::Store;

/// How many numbers one query looks through, so that a rare filter holds no connection for long.
const SPAN: u64 = 256;

impl Store {
    /// The entries that pass the filters, among the next few after `after` and up to `last`; and
    /// where those end. The filter's node must come from [`Self::audited_node`].
    pub async fn audit_after(
        &self,
        filter: &AuditRequest,
        after: u64,
        last: u64,
    ) -> sql::Result<(Vec<AuditEntry>, u64)> {
        let end = last.min(after.saturating_add(SPAN));
        let node = if filter.node.is_empty() {
            None
        } else {
            Some(self.node_names(&filter.node).await?)
        };
        let query = sql::query(
            "SELECT entry.*, job.id AS job_number, job.nodes AS job_nodes FROM audit AS entry
             LEFT JOIN audit AS job ON job.id = CASE WHEN $5 THEN
                 (SELECT max(id) FROM audit WHERE action = 'job' AND subject = entry.subject AND id <= entry.id) END
             WHERE entry.id > $1 AND entry.id <= $2 AND entry.at_ms >= $3 AND ($4 = 0 OR entry.at_ms < $4)
             ORDER BY entry.id",
        );
        let query = query
            .bind(after)
            .bind(end)
            .bind(filter.since_unix_ms)
            .bind(filter.before_unix_ms);
        let rows = query
            .bind(node.is_some())
            .try_map(entry_and_job)
            .fetch_all(&self.database)
            .await?;
        let mut entries = Vec::new();
        for (entry, job) in rows {
            if passes(filter, &entry)
                && node
                    .as_ref()
                    .is_none_or(|node| node.is_in(&entry, job.as_ref()))
            {
                entries.push(entry);
            }
        }
        Ok((entries, end))
    }

    /// The number after which the newest `filter.last` matches lie.
    pub async fn audit_tail(&self, filter: &AuditRequest, mut end: u64) -> sql::Result<u64> {
        let mut wanted = filter.last as usize;
        while wanted > 0 && end > filter.after {
            let start = end.saturating_sub(SPAN).max(filter.after);
            let (entries, _) = self.audit_after(filter, start, end).await?;
            if let Some(first) = entries.len().checked_sub(wanted) {
                return Ok(entries[first].number - 1);
            }
            wanted -= entries.len();
            end = start;
        }
        Ok(filter.after)
    }
}

fn entry_and_job(row: &Row) -> sql::Result<(AuditEntry, Option<JobEntry>)> {
    let number: Option<u64> = row.get("job_number")?;
    let nodes: Option<String> = row.get("job_nodes")?;
    Ok((
        entry(row)?,
        number
            .zip(nodes)
            .map(|(number, nodes)| JobEntry { number, nodes }),
    ))
}

/// Applies all filters but the node and the times. Letter case never matters.
fn passes(filter: &AuditRequest, entry: &AuditEntry) -> bool {
    let is_action = |action: &String| action.eq_ignore_ascii_case(&entry.action);
    (filter.actor.is_empty() || is_by(entry, &filter.actor.to_lowercase()))
        && (filter.actions.is_empty() || filter.actions.iter().any(is_action))
        && (filter.subject.is_empty()
            || filter.subject.to_lowercase() == entry.subject.to_lowercase())
        && (filter.text.is_empty() || has_text(entry, &filter.text.to_lowercase()))
}

/// A person's entries include those of their tokens and models, which are named `PERSON/NAME`.
fn is_by(entry: &AuditEntry, principal: &str) -> bool {
    entry
        .actor
        .to_lowercase()
        .strip_prefix(principal)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A number or a hash counts only whole, since short words such as `db` occur in most hashes.
fn has_text(entry: &AuditEntry, text: &str) -> bool {
    let time = iso(entry.at_unix_ms);
    let columns = [
        &time,
        &entry.actor,
        &entry.action,
        &entry.subject,
        &entry.nodes,
        &entry.detail,
    ];
    columns
        .iter()
        .any(|column| column.to_lowercase().contains(text))
        || folds(&entry.nodes, text)
        || entry.hash == text
        || entry.number.to_string() == text
}
