//! Makes a backup safe to run. Whatever happened after it was taken is unknown, so nothing in it
//! may act again.

use drover_database as sql;
use drover_database::Transaction;
use drover_proto::{
    ErrorCode,
    ids::JobId,
    time::unix_ms,
    v1::{AuditEntry, Outcome, Problem, Report, Rollout, rollout::Stage},
};
use prost::Message;

use super::{audit, write::finish_job};
use crate::store::{Store, decode};

const WHY: &str = "the relay was restored from a backup in which this had not ended, so it may or \
                   may not have run; look at the node";

const VOIDED: [&str; 9] = [
    "DELETE FROM authorisation_codes",
    "DELETE FROM spent_refresh_tokens",
    "DELETE FROM sign_ins",
    "DELETE FROM authority_secret",
    "DELETE FROM invites",
    "DELETE FROM access WHERE kind = 'Token'",
    "UPDATE jobs SET awaits_review = FALSE WHERE awaits_review",
    "UPDATE nodes SET lease_sign_in = '', lease_holder = '', lease_until_ms = 0, lease_id = ''",
    "UPDATE recordings SET live = FALSE, shortfall = CASE WHEN sha256 = '' THEN 'the relay was \
     restored from a backup' ELSE shortfall END WHERE live",
];

impl Store {
    /// Returns how many jobs it has closed.
    pub async fn revive(&self, detail: String) -> sql::Result<usize> {
        let mut db = self.database.begin().await?;
        let open = "SELECT id FROM jobs WHERE finished_ms IS NULL OR id IN (SELECT job FROM \
                    attempts WHERE state <> 'closed')";
        let open: Vec<String> = sql::query_scalar(open).fetch_all(&mut db).await?;
        for job in &open {
            close(&mut db, &job.as_str().into()).await?;
        }
        for statement in VOIDED {
            sql::query(statement).execute(&mut db).await?;
        }
        let actor = "relay".to_owned();
        let action = "restore".to_owned();
        let subject = "relay".to_owned();
        audit::append(
            &mut db,
            &[AuditEntry {
                at_unix_ms: unix_ms(),
                actor,
                action,
                subject,
                detail,
                ..AuditEntry::default()
            }],
        )
        .await?;
        db.commit().await.map(|()| open.len())
    }
}

/// Even an attempt that was still waiting may have been sent since.
async fn close(db: &mut Transaction, job: &JobId) -> sql::Result<()> {
    let rollout = sql::query_scalar("SELECT rollout FROM rollouts WHERE job = $1")
        .bind(job.as_str())
        .fetch_optional(&mut *db)
        .await?;
    let rollout: Option<Rollout> = rollout.map(decode).transpose()?;
    let unfinished = rollout.filter(|it| it.stage() != Stage::Done);
    // A rollout that went on may have undone the nodes that it had changed.
    let undoable = unfinished.is_some().then_some(Outcome::Succeeded as i32);
    let update = sql::query(
        "UPDATE attempts SET state = 'closed', outcome = $2, report = $3,
                sequence = 1 + position + (SELECT max(sequence) FROM attempts WHERE job = $1)
         WHERE job = $1 AND (state <> 'closed' OR outcome IN ($4, $5) OR step = 0 AND outcome = $6)",
    );
    let update = update
        .bind(job.as_str())
        .bind(Outcome::Uncertain as i32)
        .bind(Report::uncertain("unknown", ErrorCode::Restored, WHY).encode_to_vec());
    update
        .bind(Outcome::Waiting as i32)
        .bind(Outcome::Running as i32)
        .bind(undoable)
        .execute(&mut *db)
        .await?;
    if let Some(rollout) = unfinished {
        let rollout = Rollout {
            stage: Stage::Done.into(),
            lapses_unix_ms: 0,
            halted: Some(Problem::new(ErrorCode::Restored, WHY)),
            ..rollout
        };
        let update = sql::query("UPDATE rollouts SET stage = $2, rollout = $3 WHERE job = $1")
            .bind(job.as_str());
        update
            .bind(rollout.stage)
            .bind(rollout.encode_to_vec())
            .execute(&mut *db)
            .await?;
    }
    finish_job(db, job, Some(unix_ms())).await
}
