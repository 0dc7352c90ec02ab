//! Stores a batch of changes in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use drover_database::{self as sql, Database, Json, Transaction, Value};
use drover_proto::v1::{AttemptId, AuditEntry, Rollout};
use prost::Message;

use super::{access, audit, prune::ROW_BYTES, runs::Stamp};
use crate::{
    access::JobAuthorization,
    dispatch::{Order, Saved, State},
    registry::{Invite, Lease, Record},
    vault::{Method, Sealed},
};

pub(crate) struct NewJob {
    pub order: Order,
    pub operator: String,
    pub selector: String,
    pub summary: String,
    pub authorization: JobAuthorization,
    /// The changes that it is to take back.
    pub undoes: Vec<String>,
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
    pub authorizations: BTreeMap<String, JobAuthorization>,
    /// Without their numbers and hashes.
    pub audit: Vec<AuditEntry>,
    /// The number up to which entries are deleted. One of `audit` records that.
    pub audit_cut: Option<u64>,
    /// By kind and key. `None` deletes one.
    pub access: BTreeMap<(&'static str, String), Option<Vec<u8>>>,
    /// By number. `None` deletes the secret.
    pub secrets: BTreeMap<u64, Option<Sealed>>,
    /// All of the ways to open the vault.
    pub methods: Option<Vec<Method>>,
    /// The batch is to be committed even with nothing in it, since its stamp shows whether the
    /// store has gone back.
    pub is_check: bool,
    /// It only goes along with a batch that is committed anyway.
    pub stamp: Option<Stamp>,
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
            authorizations,
            audit,
            audit_cut: _,
            access,
            secrets,
            methods,
            is_check,
            stamp: _,
        } = self;
        let of_jobs = jobs.len()
            + attempts.len()
            + rollouts.len()
            + finished.len()
            + cancelled.len()
            + paused.len();
        nodes.len()
            + invites.len()
            + of_jobs
            + authorizations.len()
            + audit.len()
            + access.len()
            + secrets.len()
            == 0
            && methods.is_none()
            && !is_check
    }

    /// About how much it adds to history.
    pub(crate) fn history_bytes(&self) -> u64 {
        let bodies = self.jobs.iter().map(|job| job.order.body.len());
        let results = self
            .attempts
            .values()
            .map(|saved| saved.report.encoded_len() + saved.progress.len());
        bodies
            .chain(results)
            .map(|bytes| bytes as u64 + ROW_BYTES)
            .sum()
    }

    pub(crate) async fn commit(&self, database: &Database) -> sql::Result<()> {
        let mut transaction = database.begin().await?;
        let db = &mut transaction;
        for (id, _) in self.nodes.iter().filter(|(_, record)| record.is_none()) {
            sql::query("DELETE FROM nodes WHERE id = $1")
                .bind(id)
                .execute(&mut *db)
                .await?;
        }
        sql::insert_all(
            db,
            "nodes",
            self.nodes.values().flatten().map(node_row).collect(),
            NODE_CHANGES,
        )
        .await?;
        for invite in self.invites.values() {
            save_invite(db, invite).await?;
        }
        for job in &self.jobs {
            save_job(db, job).await?;
        }
        let attempts = self
            .attempts
            .values()
            .map(|saved| attempt_row(saved))
            .collect();
        sql::insert_all(db, "attempts", attempts, ATTEMPT_CHANGES).await?;
        for (job, rollout) in &self.rollouts {
            let query = sql::query(
                "INSERT INTO rollouts VALUES ($1, $2, $3) ON CONFLICT (job) DO UPDATE SET stage = \
                 $2, rollout = $3",
            );
            query
                .bind(job)
                .bind(rollout.stage)
                .bind(rollout.encode_to_vec())
                .execute(&mut *db)
                .await?;
        }
        self.save_vault(db).await?;
        let finished = self.finished.iter().map(|(job, at_ms)| (job, Some(*at_ms)));
        for (job, at_ms) in finished.chain(self.revised.iter().map(|job| (job, None))) {
            finish_job(db, job, at_ms).await?;
        }
        for job in &self.cancelled {
            sql::query("UPDATE jobs SET cancelled = TRUE WHERE id = $1")
                .bind(job)
                .execute(&mut *db)
                .await?;
        }
        for (job, paused) in &self.paused {
            sql::query("UPDATE jobs SET paused = $2 WHERE id = $1")
                .bind(job)
                .bind(*paused)
                .execute(&mut *db)
                .await?;
        }
        for (job, authorization) in &self.authorizations {
            let query =
                sql::query("UPDATE jobs SET mandate = $2, awaits_review = $3 WHERE id = $1")
                    .bind(job);
            query
                .bind(authorization.encode_to_vec())
                .bind(authorization.open_review().is_some())
                .execute(&mut *db)
                .await?;
        }
        for ((kind, key), message) in &self.access {
            access::save(db, kind, key, message.as_deref()).await?;
        }
        if let Some(stamp) = &self.stamp {
            stamp.save(db).await?;
        }
        audit::append(db, &self.audit).await?;
        // The cut comes second, since the new entries are chained to one that it may delete.
        if let Some(through) = self.audit_cut {
            sql::query("DELETE FROM audit WHERE id <= $1")
                .bind(through)
                .execute(&mut *db)
                .await?;
        }
        transaction.commit().await
    }

    async fn save_vault(&self, db: &mut Transaction) -> sql::Result<()> {
        for (number, secret) in &self.secrets {
            let query = match secret {
                Some(secret) => sql::query(
                    "INSERT INTO secrets VALUES ($1, $2) ON CONFLICT (number) DO UPDATE SET \
                     sealed = $2",
                )
                .bind(*number)
                .bind(secret.encode_to_vec()),
                None => sql::query("DELETE FROM secrets WHERE number = $1").bind(*number),
            };
            query.execute(&mut *db).await?;
        }
        let Some(methods) = &self.methods else {
            return Ok(());
        };
        sql::query("DELETE FROM vault_methods")
            .execute(&mut *db)
            .await?;
        for method in methods {
            let query = sql::query("INSERT INTO vault_methods VALUES ($1, $2)");
            query
                .bind(&method.name)
                .bind(method.encode_to_vec())
                .execute(&mut *db)
                .await?;
        }
        Ok(())
    }
}

/// Without `at_ms`, only the tally of a job that has finished is renewed.
pub(super) async fn finish_job(
    db: &mut Transaction,
    job: &str,
    at_ms: Option<u64>,
) -> sql::Result<()> {
    let query = sql::query(
        r#"UPDATE jobs SET finished_ms = coalesce($2, finished_ms), tally = (
               SELECT '{' || string_agg('"' || outcome || '":' || nodes, ',') || '}'
               FROM (SELECT outcome, count(*) AS nodes FROM attempts WHERE job = $1 AND step = 0 GROUP BY outcome) AS counts
           ) WHERE id = $1 AND coalesce($2, finished_ms) IS NOT NULL"#,
    );
    query.bind(job).bind(at_ms).execute(db).await.map(drop)
}

const NODE_CHANGES: &str = "ON CONFLICT (id) DO UPDATE SET name = excluded.name, admin_labels = excluded.admin_labels,
    facts = excluded.facts, last_seen_ms = excluded.last_seen_ms, absence = excluded.absence, revoked = excluded.revoked,
    lease_sign_in = excluded.lease_sign_in, lease_holder = excluded.lease_holder,
    lease_until_ms = excluded.lease_until_ms, noted = excluded.noted, lease_id = excluded.lease_id,
    lease_profile = excluded.lease_profile";

fn node_row(record: &Record) -> Vec<Value> {
    let (
        Lease {
            sign_in,
            holder,
            until_ms,
            id: lease_id,
            profile,
        },
        owner,
    ) = (&record.lease, record.owner.as_ref());
    vec![
        record.id.as_str().into(),
        record.public_key[..].into(),
        record.name.as_str().into(),
        (record.kind as i32).into(),
        owner.map(|owner| &owner.id).into(),
        owner.map(|owner| &owner.name).into(),
        Json(&record.admin_labels).into(),
        record.facts.encode_to_vec().into(),
        record.ephemeral_ms.into(),
        record.last_seen_ms.into(),
        record.absence.name().into(),
        record.revoked.into(),
        sign_in.into(),
        holder.into(),
        (*until_ms).into(),
        record.admins_only.into(),
        record.noted.into(),
        lease_id.into(),
        (*profile as i32).into(),
    ]
}

async fn save_invite(db: &mut Transaction, invite: &Invite) -> sql::Result<()> {
    let maker = invite.maker.clone().unwrap_or_default();
    let query = sql::query(
        "INSERT INTO invites VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (secret_hash)
         DO UPDATE SET uses_left = $3, expires_ms = $4, maker_person = $8, maker_token = $9, revoked = $10",
    );
    query
        .bind(&invite.secret_hash[..])
        .bind(&invite.created_by)
        .bind(invite.uses_left)
        .bind(invite.expires_ms)
        .bind(Json(&invite.labels))
        .bind(invite.ephemeral_ms)
        .bind(invite.beside_relay)
        .bind(maker.person)
        .bind(maker.token)
        .bind(invite.revoked)
        .bind(invite.created_ms)
        .execute(db)
        .await?;
    Ok(())
}

async fn save_job(db: &mut Transaction, job: &NewJob) -> sql::Result<()> {
    let order = &job.order;
    let query = sql::query(
        "INSERT INTO jobs (id, operator, selector, summary, nodes, pace, created_ms, wait_online_ms, body, paused,
         mandate, awaits_review) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
    );
    let query = query
        .bind(&order.id.job)
        .bind(&job.operator)
        .bind(&job.selector)
        .bind(&job.summary)
        .bind(order.nodes);
    let query = query
        .bind(order.pace.encode_to_vec())
        .bind(order.created_ms)
        .bind(order.wait_online_ms);
    let query = query
        .bind(&order.body[..])
        .bind(order.paused)
        .bind(job.authorization.encode_to_vec());
    query
        .bind(job.authorization.open_review().is_some())
        .execute(&mut *db)
        .await?;
    for undone in &job.undoes {
        super::undos::save(db, &order.id.job, undone).await?;
    }
    Ok(())
}

const ATTEMPT_CHANGES: &str = "ON CONFLICT (job, step, node) DO UPDATE SET sequence = excluded.sequence,
    state = excluded.state, deadline_ms = excluded.deadline_ms, process = excluded.process, outcome = excluded.outcome,
    late = excluded.late, report = excluded.report, progress = excluded.progress";

fn attempt_row(
    Saved {
        id,
        attempt,
        report,
        late,
        progress,
    }: &Saved,
) -> Vec<Value> {
    let (state, deadline_ms, process) = match attempt.state {
        State::Held => ("held", 0, 0),
        State::Queued { until_ms } => ("queued", until_ms, 0),
        State::Sent(start_permit) => ("sent", start_permit.start_by_ms, start_permit.process),
        State::Lost(start_permit) => ("lost", start_permit.start_by_ms, start_permit.process),
        State::Closed(_) => ("closed", 0, 0),
    };
    vec![
        id.job.as_str().into(),
        id.step.into(),
        attempt.node.as_str().into(),
        attempt.node_name.as_str().into(),
        attempt.position.into(),
        attempt.sequence.into(),
        state.into(),
        deadline_ms.into(),
        process.into(),
        report.outcome.into(),
        (*late).into(),
        report.encode_to_vec().into(),
        progress[..].into(),
    ]
}
