//! Stores a batch of changes in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use drover_proto::v1::{AttemptId, AuditEntry, Rollout};
use prost::Message;
use sqlx::{Connection, QueryBuilder, Sqlite, SqliteConnection, types::Json};

use super::{access, audit};
use crate::{
    access::Mandate,
    dispatch::{Order, Saved, State},
    registry::{Invite, Lease, Record},
    vault::{Method, Sealed},
};

/// Well within SQLite's 32,766 parameters to a statement.
const MAX_ROWS: usize = 512;

pub(crate) struct NewJob {
    pub order: Order,
    pub operator: String,
    pub selector: String,
    pub summary: String,
    pub mandate: Mandate,
}

/// Keyed, so that only the last change to a row is written.
#[derive(Default)]
pub(crate) struct Writes {
    /// `None` deletes the node.
    pub nodes: BTreeMap<String, Option<Record>>,
    pub invites: BTreeMap<[u8; 32], Invite>,
    pub jobs: Vec<NewJob>,
    pub attempts: BTreeMap<(AttemptId, String), Box<Saved>>,
    pub rollouts: BTreeMap<String, Box<Rollout>>,
    pub finished: Vec<(String, u64)>,
    /// Finished jobs that have some of the `attempts`.
    pub revised: BTreeSet<String>,
    pub cancelled: Vec<String>,
    pub paused: Vec<(String, bool)>,
    pub mandates: BTreeMap<String, Mandate>,
    /// Without their numbers and hashes.
    pub audit: Vec<AuditEntry>,
    /// By kind and key. `None` deletes one.
    pub access: BTreeMap<(&'static str, String), Option<Vec<u8>>>,
    /// By number. `None` deletes the secret.
    pub secrets: BTreeMap<u64, Option<Sealed>>,
    /// All of the ways to open the vault.
    pub methods: Option<Vec<Method>>,
}

impl Writes {
    pub(crate) fn is_empty(&self) -> bool {
        let Self {
            nodes,
            invites,
            jobs,
            attempts,
            rollouts,
            finished,
            revised: _,
            cancelled,
            paused,
            mandates,
            audit,
            access,
            secrets,
            methods,
        } = self;
        let of_jobs = jobs.len() + attempts.len() + rollouts.len() + finished.len() + cancelled.len() + paused.len();
        nodes.len() + invites.len() + of_jobs + mandates.len() + audit.len() + access.len() + secrets.len() == 0
            && methods.is_none()
    }

    pub(crate) async fn commit(&self, connection: &mut SqliteConnection) -> sqlx::Result<()> {
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        let db = &mut *transaction;
        for (id, _) in self.nodes.iter().filter(|(_, record)| record.is_none()) {
            sqlx::query("DELETE FROM nodes WHERE id = $1").bind(id).execute(&mut *db).await?;
        }
        for record in self.nodes.values().flatten() {
            save_node(db, record).await?;
        }
        for invite in self.invites.values() {
            save_invite(db, invite).await?;
        }
        for job in &self.jobs {
            save_job(db, job).await?;
        }
        save_attempts(db, &self.attempts.values().map(|saved| &**saved).collect::<Vec<_>>()).await?;
        for (job, rollout) in &self.rollouts {
            let query = sqlx::query(
                "INSERT INTO rollouts VALUES ($1, $2, $3) ON CONFLICT (job) DO UPDATE SET stage = $2, rollout = $3",
            );
            query.bind(job).bind(rollout.stage).bind(rollout.encode_to_vec()).execute(&mut *db).await?;
        }
        self.save_vault(db).await?;
        let finished = self.finished.iter().map(|(job, at_ms)| (job, Some(*at_ms as i64)));
        for (job, at_ms) in finished.chain(self.revised.iter().map(|job| (job, None))) {
            let query = sqlx::query(
                "UPDATE jobs SET finished_ms = coalesce($2, finished_ms), tally = (
                     SELECT json_group_object(CAST(outcome AS TEXT), nodes)
                     FROM (SELECT outcome, count(*) AS nodes FROM attempts WHERE job = $1 AND step = 0 GROUP BY outcome)
                 ) WHERE id = $1 AND coalesce($2, finished_ms) IS NOT NULL",
            );
            query.bind(job).bind(at_ms).execute(&mut *db).await?;
        }
        for job in &self.cancelled {
            sqlx::query("UPDATE jobs SET cancelled = TRUE WHERE id = $1").bind(job).execute(&mut *db).await?;
        }
        for (job, paused) in &self.paused {
            sqlx::query("UPDATE jobs SET paused = $2 WHERE id = $1").bind(job).bind(paused).execute(&mut *db).await?;
        }
        for (job, mandate) in &self.mandates {
            let query = sqlx::query("UPDATE jobs SET mandate = $2, awaits_review = $3 WHERE id = $1").bind(job);
            query.bind(mandate.encode_to_vec()).bind(mandate.open_review().is_some()).execute(&mut *db).await?;
        }
        for ((kind, key), message) in &self.access {
            access::save(db, kind, key, message.as_deref()).await?;
        }
        audit::append(db, &self.audit).await?;
        transaction.commit().await
    }

    async fn save_vault(&self, db: &mut SqliteConnection) -> sqlx::Result<()> {
        for (number, secret) in &self.secrets {
            let query = match secret {
                Some(secret) => {
                    sqlx::query("INSERT INTO secrets VALUES ($1, $2) ON CONFLICT (number) DO UPDATE SET sealed = $2")
                        .bind(*number as i64)
                        .bind(secret.encode_to_vec())
                }
                None => sqlx::query("DELETE FROM secrets WHERE number = $1").bind(*number as i64),
            };
            query.execute(&mut *db).await?;
        }
        let Some(methods) = &self.methods else { return Ok(()) };
        sqlx::query("DELETE FROM vault_methods").execute(&mut *db).await?;
        for method in methods {
            let query = sqlx::query("INSERT INTO vault_methods VALUES ($1, $2)");
            query.bind(&method.name).bind(method.encode_to_vec()).execute(&mut *db).await?;
        }
        Ok(())
    }
}

async fn save_node(db: &mut SqliteConnection, record: &Record) -> sqlx::Result<()> {
    let query = sqlx::query(
        "INSERT INTO nodes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
         ON CONFLICT (id) DO UPDATE SET name = $3, admin_labels = $7, facts = $8, last_seen_ms = $10, absence = $11,
         revoked = $12, lease_sign_in = $13, lease_holder = $14, lease_until_ms = $15, noted = $17",
    );
    let query = query.bind(&record.id).bind(&record.public_key[..]).bind(&record.name).bind(record.kind as i32);
    let query =
        query.bind(record.owner.as_ref().map(|owner| &owner.id)).bind(record.owner.as_ref().map(|owner| &owner.name));
    let query =
        query.bind(Json(&record.admin_labels)).bind(record.facts.encode_to_vec()).bind(record.ephemeral_ms as i64);
    let query = query.bind(record.last_seen_ms as i64).bind(record.absence).bind(record.revoked);
    let Lease { sign_in, holder, until_ms } = &record.lease;
    query
        .bind(sign_in)
        .bind(holder)
        .bind(*until_ms as i64)
        .bind(record.admins_only)
        .bind(record.noted as i64)
        .execute(db)
        .await
        .map(drop)
}

async fn save_invite(db: &mut SqliteConnection, invite: &Invite) -> sqlx::Result<()> {
    let query = sqlx::query(
        "INSERT INTO invites VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (secret_hash) DO UPDATE SET uses_left = $3",
    );
    let query = query
        .bind(&invite.secret_hash[..])
        .bind(&invite.created_by)
        .bind(invite.uses_left)
        .bind(invite.expires_ms as i64);
    query
        .bind(Json(&invite.labels))
        .bind(invite.ephemeral_ms as i64)
        .bind(invite.beside_relay)
        .execute(db)
        .await
        .map(drop)
}

async fn save_job(db: &mut SqliteConnection, job: &NewJob) -> sqlx::Result<()> {
    let order = &job.order;
    let query = sqlx::query(
        "INSERT INTO jobs (id, operator, selector, summary, nodes, pace, created_ms, wait_online_ms, body, paused,
         mandate, awaits_review) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
    );
    let query = query.bind(&order.id.job).bind(&job.operator).bind(&job.selector).bind(&job.summary).bind(order.nodes);
    let query = query.bind(order.pace.encode_to_vec()).bind(order.created_ms as i64).bind(order.wait_online_ms as i64);
    let query = query.bind(&order.body[..]).bind(order.paused).bind(job.mandate.encode_to_vec());
    query.bind(job.mandate.open_review().is_some()).execute(db).await.map(drop)
}

/// Each statement is a round trip to the connection's thread, so rows share one. Their
/// number is a power of two, which keeps the distinct statements few enough to stay prepared.
async fn save_attempts(db: &mut SqliteConnection, mut rest: &[&Saved]) -> sqlx::Result<()> {
    while let Some(rows) = rest.len().min(MAX_ROWS).checked_ilog2().and_then(|power| rest.split_off(..1 << power)) {
        let mut query = QueryBuilder::<Sqlite>::new("INSERT INTO attempts ");
        query.push_values(rows, |mut row, Saved { id, attempt, report, late, progress }| {
            let (state, deadline_ms, process) = match attempt.state {
                State::Held => ("held", 0, 0),
                State::Queued { until_ms } => ("queued", until_ms, 0),
                State::Sent(sending) => ("sent", sending.start_by_ms, sending.process),
                State::Lost(sending) => ("lost", sending.start_by_ms, sending.process),
                State::Closed(_) => ("closed", 0, 0),
            };
            row.push_bind(&id.job)
                .push_bind(id.step)
                .push_bind(&attempt.node)
                .push_bind(&attempt.node_name)
                .push_bind(attempt.position);
            row.push_bind(attempt.sequence as i64)
                .push_bind(state)
                .push_bind(deadline_ms as i64)
                .push_bind(process as i64);
            row.push_bind(report.outcome).push_bind(late).push_bind(report.encode_to_vec()).push_bind(progress);
        });
        query.push(
            " ON CONFLICT (job, step, node) DO UPDATE SET sequence = excluded.sequence, state = excluded.state,
              deadline_ms = excluded.deadline_ms, process = excluded.process, outcome = excluded.outcome,
              late = excluded.late, report = excluded.report, progress = excluded.progress",
        );
        query.build().execute(&mut *db).await?;
    }
    Ok(())
}
