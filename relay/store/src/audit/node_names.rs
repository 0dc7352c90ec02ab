//! Follows one node through the audit log, whatever it was called.
//!
//! An entry lists nodes by the names that they had then. The log also records each enrolment,
//! renaming and removal, so it says which node had a name at any entry. A search by id thus rests
//! only on text that the hashes cover.

use std::ops::Range;

use drover_database as sql;
use drover_ops::selector::folds;
use drover_proto::{ids::Id, v1::AuditEntry};

use super::entry;
use crate::store::Store;

pub(super) struct NodeNames {
    id: String,
    /// Each name, with the numbers of the entries that were made while the node had it.
    spans: Vec<(Range<u64>, String)>,
}

/// The entry with which a job began.
pub(super) struct JobEntry {
    pub number: u64,
    pub nodes: String,
}

impl Store {
    /// The id of the node that has this name, or else of the last one that had it. Other text is
    /// only made lower case.
    pub async fn audited_node(&self, name_or_id: &str) -> sql::Result<String> {
        let name = name_or_id.trim().to_ascii_lowercase();
        if name.is_empty() || Id::Node.fits(&name) {
            return Ok(name);
        }
        let present = "SELECT id FROM nodes WHERE lower(name) = $1 AND NOT revoked";
        let past =
            "SELECT subject FROM audit WHERE action IN ('enrol', 'rename', 'revoke', 'forget')
                    AND lower(nodes) = $1 ORDER BY id DESC LIMIT 1";
        for statement in [present, past] {
            let found: Option<String> = sql::query_scalar(statement)
                .bind(&name)
                .fetch_optional(&self.database)
                .await?;
            if let Some(id) = found {
                return Ok(id);
            }
        }
        Ok(name)
    }

    pub(super) async fn node_names(&self, id: &str) -> sql::Result<NodeNames> {
        let mut names = NodeNames {
            id: id.to_owned(),
            spans: Vec::new(),
        };
        if !Id::Node.fits(id) {
            // No node is known to have had this name, so only the name itself can be looked for.
            names.spans.push((0..u64::MAX, id.to_owned()));
            return Ok(names);
        }
        let events = sql::query(
            "SELECT * FROM audit WHERE action IN ('enrol', 'rename', 'revoke', 'forget') AND \
             subject = $1 ORDER BY id",
        );
        let mut since = 0;
        for event in events
            .bind(id)
            .try_map(entry)
            .fetch_all(&self.database)
            .await?
        {
            if event.action != "enrol" {
                // The detail begins with the name that the node gave up: `OLD to NEW`, or just
                // `OLD`.
                let given_up = event.detail.split(' ').next().unwrap_or("");
                names.spans.push((since..event.number, given_up.to_owned()));
            }
            since = event.number;
        }
        let present =
            sql::query_scalar("SELECT name FROM nodes WHERE id = $1 AND NOT revoked").bind(id);
        let present: Option<String> = present.fetch_optional(&self.database).await?;
        if let Some(name) = present {
            names.spans.push((since..u64::MAX, name));
        }
        Ok(names)
    }
}

impl NodeNames {
    /// Whether the entry concerns this node. `job` is given if the entry's subject is a job.
    pub(super) fn is_in(&self, entry: &AuditEntry, job: Option<&JobEntry>) -> bool {
        if entry.action == "late_result" {
            return entry.actor == self.id;
        }
        if Id::Node.fits(&self.id) && Id::Node.fits(&entry.subject) {
            return entry.subject == self.id;
        }
        match job {
            // A job's later entries repeat the names from its start, or have none. A node's notes
            // have ids of their own.
            Some(job) if !entry.action.starts_with("lan_") => self.is_among(&job.nodes, job.number),
            _ => self.is_among(nodes_of(entry), entry.number),
        }
    }

    fn is_among(&self, folded: &str, number: u64) -> bool {
        self.spans
            .iter()
            .any(|(numbers, name)| numbers.contains(&number) && folds(folded, name))
    }
}

/// Entries from before refusals and secrets listed their nodes have the names only in their detail.
fn nodes_of(entry: &AuditEntry) -> &str {
    if !entry.nodes.is_empty() {
        return &entry.nodes;
    }
    match entry.action.as_str() {
        "set_secret" | "reveal_secret" | "delete_secret" => entry.detail.trim_start_matches("for "),
        "refused" => {
            let refusal = entry.detail.split_once(", so nothing was started");
            refusal
                .and_then(|(refusal, _)| refusal.rsplit_once(" on "))
                .map_or("", |(_, names)| names)
        }
        _ => "",
    }
}
