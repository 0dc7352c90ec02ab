//! Reads jobs and their results.

use std::collections::BTreeMap;

use drover_core::access::JobAuthorization;
use drover_database as sql;
use drover_database::{Json, Row};
use drover_proto::{
    ids::{JobId, NodeId},
    v1::{Job, ListJobsRequest, NodeResult, Outcome, Rollout, rollout::Stage},
};

use super::restore::{outcome, rollout};
use crate::{
    restore::id_in,
    store::{Store, decode},
};

const PAGE_ROWS: u32 = 256;
/// A larger report ends its page, which bounds what a watcher holds.
const SMALL_REPORT_BYTES: u32 = 16 << 10;

#[derive(Default)]
pub struct Page {
    pub results: Vec<NodeResult>,
    /// Another page may follow at once.
    pub more: bool,
    /// When this page was read, the job had finished.
    pub finished: bool,
}

impl Store {
    pub async fn job(&self, id: &JobId) -> sql::Result<Option<(Job, JobAuthorization)>> {
        let with_body = |row: &Row| {
            let (job, authorization) = job(row)?;
            Ok((
                Job {
                    body: Some(decode(row.get("body")?)?),
                    ..job
                },
                authorization,
            ))
        };
        sql::query("SELECT * FROM jobs LEFT JOIN rollouts ON job = id WHERE id = $1")
            .bind(id.as_str())
            .try_map(with_body)
            .fetch_optional(&self.database)
            .await
    }

    pub async fn rollout(&self, job: &JobId) -> sql::Result<Option<Rollout>> {
        let query =
            sql::query_scalar("SELECT rollout FROM rollouts WHERE job = $1").bind(job.as_str());
        query
            .fetch_optional(&self.database)
            .await?
            .map(decode)
            .transpose()
    }

    /// Lists jobs newest first, beginning after `last`. Those that have finished come with their
    /// `outcomes`.
    pub async fn jobs(
        &self,
        request: &ListJobsRequest,
        last: Option<&Job>,
        limit: u32,
    ) -> sql::Result<Vec<(Job, JobAuthorization)>> {
        let query = sql::query(
            "SELECT id, operator, selector, summary, nodes, created_ms, finished_ms, cancelled, paused, mandate, rollout, tally
             FROM jobs LEFT JOIN rollouts ON job = id
             WHERE created_ms >= $2 AND created_ms <= $3 AND (created_ms < $3 OR id < $4)
             AND ($5 IS NULL OR stage = $5 OR stage IS NULL AND awaits_review AND finished_ms IS NULL)
             AND ($6 = '' OR EXISTS (SELECT 1 FROM attempts a WHERE a.job = id AND step = 0 AND node = $6))
             AND NOT ($7 AND rollout IS NULL AND (summary LIKE 'look %' OR summary IN ('drift', 'view')))
             ORDER BY created_ms DESC, id DESC LIMIT $1",
        );
        let signed = |ms: u64| i64::try_from(ms).unwrap_or(i64::MAX);
        let before_ms = if request.before_unix_ms == 0 {
            u64::MAX
        } else {
            request.before_unix_ms
        };
        let (before_ms, before_id) =
            last.map_or((before_ms, ""), |job| (job.created_unix_ms, &job.id));
        let query = query
            .bind(limit)
            .bind(signed(request.since_unix_ms))
            .bind(signed(before_ms))
            .bind(before_id);
        query
            .bind(request.pending.then_some(Stage::Pending as i32))
            .bind(&request.node)
            .bind(request.without_looks)
            .try_map(job_with_outcomes)
            .fetch_all(&self.database)
            .await
    }

    /// The outcome of each of the job's nodes.
    pub async fn outcomes(&self, job: &JobId) -> sql::Result<BTreeMap<NodeId, Outcome>> {
        let query = sql::query("SELECT node, outcome FROM attempts WHERE job = $1 AND step = 0")
            .bind(job.as_str());
        Ok(query
            .try_map(|row| Ok((id_in(row, "node")?, outcome(row)?)))
            .fetch_all(&self.database)
            .await?
            .into_iter()
            .collect())
    }

    /// The job's results that have changed since `after`.
    pub async fn page(&self, job: &JobId, after: u64) -> sql::Result<Page> {
        // SQLite plans a statement anew at every call if its limit is a bare parameter. The cast
        // spares it that.
        let query = sql::query(
            "SELECT sequence, node, node_name, late, CASE WHEN length(report) <= $3 THEN report END AS report,
                    (SELECT finished_ms IS NOT NULL FROM jobs WHERE id = $1) AS finished
             FROM attempts WHERE job = $1 AND step = 0 AND sequence > $2 ORDER BY sequence LIMIT CAST($4 AS BIGINT)",
        );
        let query = query
            .bind(job.as_str())
            .bind(after)
            .bind(SMALL_REPORT_BYTES)
            .bind(PAGE_ROWS)
            .try_map(|row| {
                let sequence = row.get("sequence")?;
                let late = row.get("late")?;
                let result = NodeResult {
                    sequence,
                    node_id: row.get("node")?,
                    node: row.get("node_name")?,
                    late,
                    ..NodeResult::default()
                };
                Ok((
                    result,
                    row.get::<Option<Vec<u8>>>("report")?,
                    row.get("finished")?,
                ))
            });
        let rows = query.fetch_all(&self.database).await?;
        let mut page = Page {
            more: rows.len() == PAGE_ROWS as usize,
            ..Page::default()
        };
        let mut rows = rows.into_iter();
        while let Some((result, small, finished)) = rows.next() {
            page.finished = finished;
            let is_large = small.is_none();
            let report = if is_large {
                self.report(job, result.sequence).await?
            } else {
                small
            };
            // One that has changed in between comes again, with a later number.
            page.more |= report.is_none();
            if let Some(report) = report {
                page.results.push(NodeResult {
                    report: Some(decode(report)?),
                    ..result
                });
            }
            if is_large {
                page.more |= rows.next().is_some();
                break;
            }
        }
        Ok(page)
    }

    async fn report(&self, job: &JobId, sequence: u64) -> sql::Result<Option<Vec<u8>>> {
        let query = sql::query_scalar(
            "SELECT report FROM attempts WHERE job = $1 AND step = 0 AND sequence = $2",
        );
        query
            .bind(job.as_str())
            .bind(sequence)
            .fetch_optional(&self.database)
            .await
    }

    pub async fn prune_invites(&self, expired_ms: u64) -> sql::Result<()> {
        sql::query("DELETE FROM invites WHERE expires_ms < $1")
            .bind(expired_ms)
            .execute(&self.database)
            .await
            .map(drop)
    }
}

fn job(row: &Row) -> sql::Result<(Job, JobAuthorization)> {
    let authorization: JobAuthorization = decode(row.get("mandate")?)?;
    let job = Job {
        review: authorization.review.clone(),
        id: row.get("id")?,
        operator: row.get("operator")?,
        selector: row.get("selector")?,
        summary: row.get("summary")?,
        created_unix_ms: row.get("created_ms")?,
        approvals: authorization.approvals.clone(),
        finished_unix_ms: row.get("finished_ms")?,
        cancelled: row.get("cancelled")?,
        nodes: row.get("nodes")?,
        paused: row.get("paused")?,
        rollout: rollout(row)?,
        ..Job::default()
    };
    Ok((job, authorization))
}

fn job_with_outcomes(row: &Row) -> sql::Result<(Job, JobAuthorization)> {
    let (mut job, authorization) = job(row)?;
    if let Some(Json(counts)) = row.get::<Option<Json<BTreeMap<i32, u32>>>>("tally")? {
        for (number, count) in counts {
            // An outcome that this version does not know must not pass for a success.
            let outcome = Outcome::try_from(number).unwrap_or(Outcome::Uncertain);
            job.outcomes.insert(outcome.name().to_owned(), count);
        }
    }
    Ok((job, authorization))
}
