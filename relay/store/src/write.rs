//! Stores a batch of changes in one transaction.

use drover_core::{
    CommitStamp, NewJob, Writes,
    dispatch::{AttemptRow, AttemptState},
    fleet::{Invite, NodeRecord},
};
use drover_database as sql;
use drover_database::{Database, Json, Transaction, Value};
use drover_proto::ids::JobId;
use prost::Message;

use super::{access, audit, prune::ROW_BYTES};
use crate::{runs::save_stamp, undos};

/// About how much the writes add to history.
pub(crate) fn history_bytes(writes: &Writes) -> u64 {
    let bodies = writes.jobs.iter().map(|job| job.spec.body.len());
    let results = writes
        .attempts
        .values()
        .map(|row| row.report.encoded_len() + row.progress.len());
    bodies
        .chain(results)
        .map(|bytes| bytes as u64 + ROW_BYTES)
        .sum()
}

pub(crate) async fn commit(
    database: &Database,
    writes: &Writes,
    stamp: &CommitStamp,
) -> sql::Result<()> {
    let mut transaction = database.begin().await?;
    let db = &mut transaction;
    save_fleet(db, writes).await?;
    save_work(db, writes).await?;
    save_vault(db, writes).await?;
    update_jobs(db, writes).await?;
    for ((kind, key), message) in &writes.access {
        access::save(db, kind, key, message.as_deref()).await?;
    }
    save_stamp(db, stamp).await?;
    audit::append(db, &writes.audit).await?;
    // The cut comes second, since the new entries are chained to one that it may delete.
    if let Some(through) = writes.audit_cut {
        sql::query("DELETE FROM audit WHERE id <= $1")
            .bind(through)
            .execute(&mut *db)
            .await?;
    }
    transaction.commit().await
}

async fn save_fleet(db: &mut Transaction, writes: &Writes) -> sql::Result<()> {
    for (id, record) in &writes.nodes {
        if record.is_none() {
            sql::query("DELETE FROM nodes WHERE id = $1")
                .bind(id.as_str())
                .execute(&mut *db)
                .await?;
        }
    }
    let rows = writes.nodes.values().flatten().map(node_row).collect();
    sql::insert_all(db, "nodes", rows, NODE_CHANGES).await?;
    for invite in writes.invites.values() {
        save_invite(db, invite).await?;
    }
    Ok(())
}

/// New jobs come first, since attempts and rollouts refer to them.
async fn save_work(db: &mut Transaction, writes: &Writes) -> sql::Result<()> {
    for job in &writes.jobs {
        save_job(db, job).await?;
    }
    let rows = writes
        .attempts
        .values()
        .map(|row| attempt_row(row))
        .collect();
    sql::insert_all(db, "attempts", rows, ATTEMPT_CHANGES).await?;
    for (job, rollout) in &writes.rollouts {
        let upsert = "INSERT INTO rollouts VALUES ($1, $2, $3) ON CONFLICT (job) DO UPDATE SET \
                      stage = $2, rollout = $3";
        sql::query(upsert)
            .bind(job.as_str())
            .bind(rollout.stage)
            .bind(rollout.encode_to_vec())
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}

async fn update_jobs(db: &mut Transaction, writes: &Writes) -> sql::Result<()> {
    for (job, at_ms) in &writes.finished {
        finish_job(db, job, Some(*at_ms)).await?;
    }
    for job in &writes.revised {
        finish_job(db, job, None).await?;
    }
    for job in &writes.cancelled {
        sql::query("UPDATE jobs SET cancelled = TRUE WHERE id = $1")
            .bind(job.as_str())
            .execute(&mut *db)
            .await?;
    }
    for (job, paused) in &writes.paused {
        sql::query("UPDATE jobs SET paused = $2 WHERE id = $1")
            .bind(job.as_str())
            .bind(*paused)
            .execute(&mut *db)
            .await?;
    }
    for (job, authorization) in &writes.authorizations {
        sql::query("UPDATE jobs SET mandate = $2, awaits_review = $3 WHERE id = $1")
            .bind(job.as_str())
            .bind(authorization.encode_to_vec())
            .bind(authorization.open_review().is_some())
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}

async fn save_vault(db: &mut Transaction, writes: &Writes) -> sql::Result<()> {
    for (number, secret) in &writes.secrets {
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
    let Some(methods) = &writes.methods else {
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

/// Without `at_ms`, only the tally of a job that has finished is renewed.
pub(crate) async fn finish_job(
    db: &mut Transaction,
    job: &JobId,
    at_ms: Option<u64>,
) -> sql::Result<()> {
    let query = sql::query(
        r#"UPDATE jobs SET finished_ms = coalesce($2, finished_ms), sealed_body = NULL, tally = (
               SELECT '{' || string_agg('"' || outcome || '":' || nodes, ',') || '}'
               FROM (SELECT outcome, count(*) AS nodes FROM attempts WHERE job = $1 AND step = 0 GROUP BY outcome) AS counts
           ) WHERE id = $1 AND coalesce($2, finished_ms) IS NOT NULL"#,
    );
    query
        .bind(job.as_str())
        .bind(at_ms)
        .execute(db)
        .await
        .map(drop)
}

const NODE_CHANGES: &str = "ON CONFLICT (id) DO UPDATE SET name = excluded.name, admin_labels = excluded.admin_labels,
    facts = excluded.facts, last_seen_ms = excluded.last_seen_ms, absence = excluded.absence, revoked = excluded.revoked,
    lease_sign_in = excluded.lease_sign_in, lease_holder = excluded.lease_holder,
    lease_until_ms = excluded.lease_until_ms, noted = excluded.noted, lease_id = excluded.lease_id,
    lease_profile = excluded.lease_profile";

fn node_row(record: &NodeRecord) -> Vec<Value> {
    let lease = &record.lease;
    let owner = record.owner.as_ref();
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
        lease.sign_in.as_str().into(),
        lease.holder.as_str().into(),
        lease.until_ms.into(),
        record.admins_only.into(),
        record.noted.into(),
        lease.id.as_deref().unwrap_or("").into(),
        (lease.profile as i32).into(),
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
        .bind(maker.token.unwrap_or_default())
        .bind(invite.revoked)
        .bind(invite.created_ms)
        .execute(db)
        .await?;
    Ok(())
}

async fn save_job(db: &mut Transaction, job: &NewJob) -> sql::Result<()> {
    let spec = &job.spec;
    let query = sql::query(
        "INSERT INTO jobs (id, operator, selector, summary, nodes, pace, created_ms, wait_online_ms, body, paused,
         mandate, awaits_review, sealed_body) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
    );
    let query = query
        .bind(spec.id.job.as_str())
        .bind(&job.operator)
        .bind(&job.selector)
        .bind(&job.summary)
        .bind(spec.nodes);
    let query = query
        .bind(spec.pace.encode_to_vec())
        .bind(spec.created_ms)
        .bind(spec.wait_online_ms);
    let query = query
        .bind(&job.stored_body()[..])
        .bind(spec.paused)
        .bind(job.authorization.encode_to_vec());
    query
        .bind(job.authorization.open_review().is_some())
        .bind(job.sealed_body.as_ref().map(|body| body.sealed.clone()))
        .execute(&mut *db)
        .await?;
    for undone in &job.undoes {
        undos::save(db, &spec.id.job, undone).await?;
    }
    Ok(())
}

const ATTEMPT_CHANGES: &str = "ON CONFLICT (job, step, node) DO UPDATE SET sequence = excluded.sequence,
    state = excluded.state, deadline_ms = excluded.deadline_ms, process = excluded.process, outcome = excluded.outcome,
    late = excluded.late, report = excluded.report, progress = excluded.progress";

fn attempt_row(row: &AttemptRow) -> Vec<Value> {
    let AttemptRow {
        id,
        attempt,
        report,
        late,
        progress,
    } = row;
    let (state, deadline_ms, process) = match attempt.state {
        AttemptState::Held => ("held", 0, 0),
        AttemptState::Queued { until_ms } => ("queued", until_ms, 0),
        AttemptState::Sent(start_permit) => {
            ("sent", start_permit.start_by_ms, start_permit.process)
        }
        AttemptState::Lost(start_permit) => {
            ("lost", start_permit.start_by_ms, start_permit.process)
        }
        AttemptState::Closed(_) => ("closed", 0, 0),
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
