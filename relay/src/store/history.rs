//! Reads jobs and their results, and lets old ones go.

use std::collections::BTreeMap;

use drover_proto::v1::{Job, ListJobsRequest, NodeResult, Outcome, Rollout, rollout::Stage};
use sqlx::{Row, sqlite::SqliteRow, types::Json};

use super::{
    Store, decode,
    restore::{outcome, rollout, unsigned},
};
use crate::access::Mandate;

const PAGE_ROWS: u32 = 256;
/// A larger report ends its page, which bounds what a watcher holds.
const SMALL_REPORT_BYTES: u32 = 16 << 10;
/// Jobs deleted in one transaction, so that others can write in between.
const PRUNE_BATCH: u32 = 50;

#[derive(Default)]
pub(crate) struct Page {
    pub results: Vec<NodeResult>,
    /// Another page may follow at once.
    pub more: bool,
    /// When this page was read, the job had finished.
    pub finished: bool,
}

impl Store {
    pub(crate) async fn job(&self, id: &str) -> sqlx::Result<Option<(Job, Mandate)>> {
        let with_body = |row: SqliteRow| {
            let (job, mandate) = job(&row)?;
            Ok((Job { body: Some(decode(row.try_get("body")?)?), ..job }, mandate))
        };
        sqlx::query("SELECT * FROM jobs LEFT JOIN rollouts ON job = id WHERE id = $1")
            .bind(id)
            .try_map(with_body)
            .fetch_optional(&self.pool)
            .await
    }

    pub(crate) async fn rollout(&self, job: &str) -> sqlx::Result<Option<Rollout>> {
        let query = sqlx::query_scalar("SELECT rollout FROM rollouts WHERE job = $1").bind(job);
        query.fetch_optional(&self.pool).await?.map(decode).transpose()
    }

    /// Newest first, beginning after `last`. Those that have finished come with their `outcomes`.
    pub(crate) async fn jobs(
        &self,
        request: &ListJobsRequest,
        last: Option<&Job>,
        limit: u32,
    ) -> sqlx::Result<Vec<(Job, Mandate)>> {
        let query = sqlx::query(
            "SELECT id, operator, selector, summary, nodes, created_ms, finished_ms, cancelled, paused, mandate, rollout, tally
             FROM jobs LEFT JOIN rollouts ON job = id
             WHERE created_ms >= $2 AND created_ms <= $3 AND (created_ms < $3 OR id < $4)
             AND ($5 IS NULL OR stage = $5 OR stage IS NULL AND awaits_review AND finished_ms IS NULL)
             AND ($6 = '' OR EXISTS (SELECT 1 FROM attempts a WHERE a.job = id AND step = 0 AND node = $6))
             AND NOT ($7 AND rollout IS NULL AND (summary LIKE 'look %' OR summary IN ('drift', 'view')))
             ORDER BY created_ms DESC, id DESC LIMIT $1",
        );
        let signed = |ms: u64| i64::try_from(ms).unwrap_or(i64::MAX);
        let before_ms = if request.before_unix_ms == 0 { u64::MAX } else { request.before_unix_ms };
        let (before_ms, before_id) = last.map_or((before_ms, ""), |job| (job.created_unix_ms, &job.id));
        let query = query.bind(limit).bind(signed(request.since_unix_ms)).bind(signed(before_ms)).bind(before_id);
        query
            .bind(request.pending.then_some(Stage::Pending as i32))
            .bind(&request.node)
            .bind(request.without_looks)
            .try_map(|row| {
                let ((job, mandate), tally) =
                    (job(&row)?, row.try_get::<Option<Json<BTreeMap<i32, u32>>>, _>("tally")?);
                let name = |(outcome, count)| {
                    (Outcome::try_from(outcome).unwrap_or(Outcome::Uncertain).name().to_owned(), count)
                };
                Ok((Job { outcomes: tally.unwrap_or_default().0.into_iter().map(name).collect(), ..job }, mandate))
            })
            .fetch_all(&self.pool)
            .await
    }

    /// By node id.
    pub(crate) async fn outcomes(&self, job: &str) -> sqlx::Result<BTreeMap<String, Outcome>> {
        let query = sqlx::query("SELECT node, outcome FROM attempts WHERE job = $1 AND step = 0").bind(job);
        Ok(query
            .try_map(|row| Ok((row.try_get("node")?, outcome(&row)?)))
            .fetch_all(&self.pool)
            .await?
            .into_iter()
            .collect())
    }

    /// The job's results that have changed since `after`.
    pub(crate) async fn page(&self, job: &str, after: u64) -> sqlx::Result<Page> {
        let query = sqlx::query(
            "SELECT sequence, node, node_name, late, CASE WHEN length(report) <= $3 THEN report END AS report,
                    (SELECT finished_ms IS NOT NULL FROM jobs WHERE id = $1) AS finished
             FROM attempts WHERE job = $1 AND step = 0 AND sequence > $2 ORDER BY sequence LIMIT $4",
        );
        let rows =
            query.bind(job).bind(after as i64).bind(SMALL_REPORT_BYTES).bind(PAGE_ROWS).fetch_all(&self.pool).await?;
        let mut page = Page { more: rows.len() == PAGE_ROWS as usize, ..Page::default() };
        for row in rows {
            page.finished = row.try_get("finished")?;
            let sequence = unsigned(&row, "sequence")?;
            let small: Option<Vec<u8>> = row.try_get("report")?;
            let is_large = small.is_none();
            let report = if is_large { self.report(job, sequence).await? } else { small };
            let (node_id, node, late) = (row.try_get("node")?, row.try_get("node_name")?, row.try_get("late")?);
            // One that has changed in between comes again, with a later number.
            page.results.extend(report.map(decode).transpose()?.map(|report| NodeResult {
                sequence,
                node_id,
                node,
                report: Some(report),
                late,
            }));
            if is_large {
                page.more = true;
                break;
            }
        }
        Ok(page)
    }

    async fn report(&self, job: &str, sequence: u64) -> sqlx::Result<Option<Vec<u8>>> {
        let query = sqlx::query_scalar("SELECT report FROM attempts WHERE job = $1 AND step = 0 AND sequence = $2");
        query.bind(job).bind(sequence as i64).fetch_optional(&self.pool).await
    }

    /// Deletes the jobs that finished before `before_ms`, and then the oldest while the
    /// results come to more than `max_bytes`. A job that still awaits a late result stays.
    pub(crate) async fn prune_jobs(&self, before_ms: u64, max_bytes: u64) -> sqlx::Result<()> {
        let overflow = sqlx::query_scalar(
            "SELECT max(finished_ms) FROM (
                 SELECT finished_ms, sum(length(body) + (SELECT sum(length(report)) FROM attempts WHERE job = id))
                        OVER (ORDER BY finished_ms DESC) AS kept
                 FROM jobs WHERE finished_ms IS NOT NULL
             ) AS newest WHERE kept > $1",
        );
        let overflow_ms: Option<i64> = overflow.bind(max_bytes as i64).fetch_one(&self.pool).await?;
        loop {
            let delete = sqlx::query(
                "DELETE FROM jobs WHERE id IN (
                     SELECT id FROM jobs WHERE created_ms <= $1 AND finished_ms <= $1
                     AND id NOT IN (SELECT job FROM attempts WHERE state <> 'closed') LIMIT $2
                 )",
            );
            let deleted =
                delete.bind(overflow_ms.max(Some(before_ms as i64))).bind(PRUNE_BATCH).execute(&self.pool).await?;
            if deleted.rows_affected() < u64::from(PRUNE_BATCH) {
                return Ok(());
            }
        }
    }

    pub(crate) async fn prune_invites(&self, expired_ms: u64) -> sqlx::Result<()> {
        sqlx::query("DELETE FROM invites WHERE expires_ms < $1")
            .bind(expired_ms as i64)
            .execute(&self.pool)
            .await
            .map(drop)
    }
}

fn job(row: &SqliteRow) -> sqlx::Result<(Job, Mandate)> {
    let mandate: Mandate = decode(row.try_get("mandate")?)?;
    let job = Job {
        review: mandate.review.clone(),
        id: row.try_get("id")?,
        operator: row.try_get("operator")?,
        selector: row.try_get("selector")?,
        summary: row.try_get("summary")?,
        created_unix_ms: unsigned(row, "created_ms")?,
        finished_unix_ms: row.try_get::<Option<i64>, _>("finished_ms")?.map(|ms| ms as u64),
        cancelled: row.try_get("cancelled")?,
        nodes: row.try_get("nodes")?,
        paused: row.try_get("paused")?,
        rollout: rollout(row)?,
        ..Job::default()
    };
    Ok((job, mandate))
}
