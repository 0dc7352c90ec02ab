//! Which changes have been taken back, where, and by which job.

use std::collections::BTreeMap;

use drover_database as sql;
use drover_database::Transaction;
use drover_proto::{
    ids::{JobId, NodeId},
    v1::Outcome,
};

use crate::store::Store;

/// Only a job that is stored already can be undone, so no two jobs ever undo each other.
pub(crate) async fn save(db: &mut Transaction, job: &JobId, undone: &JobId) -> sql::Result<()> {
    let query = sql::query(
        "INSERT INTO undos SELECT id, $1 FROM jobs WHERE id = $2 AND id <> $1 ON CONFLICT DO \
         NOTHING",
    );
    query
        .bind(job.as_str())
        .bind(undone.as_str())
        .execute(db)
        .await
        .map(drop)
}

impl Store {
    /// The job that took this change back, by node id. An undo that was itself undone does not
    /// count.
    pub async fn undone_by(&self, change: &JobId) -> sql::Result<BTreeMap<NodeId, JobId>> {
        let query = sql::query_scalar::<String>(
            "SELECT job FROM undos JOIN jobs ON id = job WHERE undone = $1 ORDER BY created_ms",
        );
        let mut by_node = BTreeMap::new();
        for undo in query
            .bind(change.as_str())
            .fetch_all(&self.database)
            .await?
        {
            let undo = JobId::from(undo);
            let put_back = Box::pin(self.undone_by(&undo)).await?;
            for (node, outcome) in self.outcomes(&undo).await? {
                if outcome == Outcome::Succeeded && !put_back.contains_key(&node) {
                    by_node.insert(node, undo.clone());
                }
            }
        }
        Ok(by_node)
    }
}
