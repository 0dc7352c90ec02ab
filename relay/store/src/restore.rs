//! Reads back what the relay keeps in memory.

use drover_core::{
    Principal, StoredState,
    access::OpenJob,
    dispatch::{Attempt, AttemptState, StepId, StepSpec, StoredStep},
    fleet::{Absence, Invite, Lease, NodeRecord, Owner},
    rollout::{StoredNode, StoredRollout},
    vault::UnlockMethod,
};
use drover_database as sql;
use drover_database::{Json, Row};
use drover_ops::operations::{Call, browser::secrets};
use drover_proto::{
    ids,
    ids::{JobId, NodeId},
    v1::{Kind, Outcome, Rollout, StartPermit},
};

use crate::store::{Store, decode};

/// A job that has open attempts, as its own row has it.
struct JobRow {
    spec: StepSpec,
    /// It lacks its nodes.
    job: OpenJob,
    cancelled: bool,
    is_finished: bool,
    rollout: Option<Rollout>,
}

impl Store {
    pub async fn restore(&self) -> sql::Result<StoredState> {
        let mut stored = StoredState {
            nodes: sql::query("SELECT * FROM nodes")
                .try_map(record)
                .fetch_all(&self.database)
                .await?,
            invites: sql::query("SELECT * FROM invites")
                .try_map(invite)
                .fetch_all(&self.database)
                .await?,
            secrets: self
                .messages("SELECT sealed FROM secrets ORDER BY number")
                .await?,
            methods: self.vault_methods().await?,
            access: self.access().await?,
            ..StoredState::default()
        };
        let open = "SELECT * FROM jobs LEFT JOIN rollouts ON job = id
                    WHERE finished_ms IS NULL
                       OR id IN (SELECT job FROM attempts WHERE state <> 'closed')
                    ORDER BY created_ms";
        for job in sql::query(open)
            .try_map(job_row)
            .fetch_all(&self.database)
            .await?
        {
            self.restore_job(job, &mut stored).await?;
        }
        Ok(stored)
    }

    async fn restore_job(&self, row: JobRow, stored: &mut StoredState) -> sql::Result<()> {
        let JobRow {
            spec,
            mut job,
            cancelled,
            is_finished,
            rollout,
        } = row;
        let id = &spec.id.job;
        if job.authorization.interactive || !is_finished {
            job.nodes = self.job_nodes(id).await?.into_iter().collect();
            let submitted = &job.authorization.body_sha256;
            job.is_damaged = !submitted.is_empty() && *submitted != ids::sha256(&spec.body);
            stored.open_jobs.insert(id.clone(), job);
        }
        let select = "SELECT step, node, node_name, position, sequence, state, deadline_ms, process, outcome FROM attempts
                      WHERE job = $1 AND (step > 0) = $2 ORDER BY step, position";
        let steps = sql::query(select)
            .bind(id.as_str())
            .bind(rollout.is_some())
            .try_map(|row| Ok((row.get("step")?, attempt(row)?)))
            .fetch_all(&self.database)
            .await?;
        if let Some(state) = rollout {
            let nodes = self.rollout_nodes(id).await?;
            stored.rollouts.push(StoredRollout {
                spec,
                state,
                nodes,
                steps,
            });
        } else {
            let attempts = steps.into_iter().map(|(_, attempt)| attempt).collect();
            stored.jobs.push(StoredStep {
                spec,
                cancelled,
                attempts,
            });
        }
        Ok(())
    }

    pub async fn vault_methods(&self) -> sql::Result<Vec<UnlockMethod>> {
        self.messages("SELECT method FROM vault_methods").await
    }

    async fn job_nodes(&self, id: &JobId) -> sql::Result<Vec<(NodeId, (String, Outcome))>> {
        let query =
            sql::query("SELECT node, node_name, outcome FROM attempts WHERE job = $1 AND step = 0")
                .bind(id.as_str());
        query
            .try_map(|row| Ok((id_in(row, "node")?, (row.get("node_name")?, outcome(row)?))))
            .fetch_all(&self.database)
            .await
    }

    async fn rollout_nodes(&self, job: &JobId) -> sql::Result<Vec<StoredNode>> {
        let query =
            sql::query("SELECT * FROM attempts WHERE job = $1 AND step = 0 ORDER BY position")
                .bind(job.as_str());
        let node = |row: &Row| {
            Ok(StoredNode::new(
                attempt(row)?,
                decode(row.get("progress")?)?,
                decode(row.get("report")?)?,
            ))
        };
        query.try_map(node).fetch_all(&self.database).await
    }

    async fn messages<M: prost::Message + Default>(
        &self,
        query: &'static str,
    ) -> sql::Result<Vec<M>> {
        sql::query_scalar(query)
            .fetch_all(&self.database)
            .await?
            .into_iter()
            .map(decode)
            .collect()
    }
}

pub(crate) fn rollout(row: &Row) -> sql::Result<Option<Rollout>> {
    row.get::<Option<Vec<u8>>>("rollout")?
        .map(decode)
        .transpose()
}

pub(crate) fn outcome(row: &Row) -> sql::Result<Outcome> {
    row.get::<i32>("outcome")
        .map(|number| number.try_into().unwrap_or(Outcome::Uncertain))
}

fn record(row: &Row) -> sql::Result<NodeRecord> {
    let owner = Option::zip(row.get("owner_id")?, row.get("owner_name")?);
    Ok(NodeRecord {
        id: id_in(row, "id")?,
        public_key: row.get::<Vec<u8>>("public_key")?.into(),
        name: row.get("name")?,
        kind: row
            .get::<i32>("kind")?
            .try_into()
            .unwrap_or(Kind::Unspecified),
        owner: owner.map(|(id, name)| Owner { id, name }),
        admins_only: row.get("admins_only")?,
        admin_labels: row.get::<Json<_>>("admin_labels")?.0,
        facts: decode(row.get("facts")?)?,
        ephemeral_ms: row.get("ephemeral_ms")?,
        last_seen_ms: row.get("last_seen_ms")?,
        absence: Absence::named(&row.get::<String>("absence")?),
        revoked: row.get("revoked")?,
        noted: row.get("noted")?,
        lease: Lease {
            sign_in: row.get("lease_sign_in")?,
            holder: row.get("lease_holder")?,
            until_ms: row.get("lease_until_ms")?,
            id: optional_text(row, "lease_id")?,
            profile: row
                .get::<i32>("lease_profile")?
                .try_into()
                .unwrap_or_default(),
        },
    })
}

fn invite(row: &Row) -> sql::Result<Invite> {
    let maker = Principal {
        person: row.get("maker_person")?,
        token: optional_text(row, "maker_token")?,
        model: None,
    };
    Ok(Invite {
        secret_hash: <[u8; 32]>::try_from(&row.get::<Vec<u8>>("secret_hash")?[..])
            .map_err(|error| sql::Error::Decode(error.into()))?,
        created_by: row.get("created_by")?,
        maker: Some(maker).filter(|maker| !maker.person.is_empty()),
        created_ms: row.get("created_ms")?,
        revoked: row.get("revoked")?,
        beside_relay: row.get("beside_relay")?,
        uses_left: row.get("uses_left")?,
        expires_ms: row.get("expires_ms")?,
        labels: row.get::<Json<_>>("labels")?.0,
        ephemeral_ms: row.get("ephemeral_ms")?,
    })
}

fn job_row(row: &Row) -> sql::Result<JobRow> {
    let body: Vec<u8> = row.get("body")?;
    let operator: String = row.get("operator")?;
    // A body that does not decode is damaged. Its hash shows that, and the job is then not sent.
    let call = Call::decode(&body).ok();
    let operation = call.as_ref().map(|call| call.operation);
    let spec = StepSpec {
        node_context: call.and_then(|call| secrets::node_context(&call, &operator)),
        body: body.into(),
        pace: decode(row.get("pace")?)?,
        nodes: row.get("nodes")?,
        created_ms: row.get("created_ms")?,
        wait_online_ms: row.get("wait_online_ms")?,
        paused: row.get("paused")?,
        ..StepSpec::new(StepId::whole_job(&id_in(row, "id")?))
    };
    let job = OpenJob {
        authorization: decode(row.get("mandate")?)?,
        operator,
        operation,
        summary: row.get("summary")?,
        sealed_body: row.get("sealed_body")?,
        ..OpenJob::default()
    };
    Ok(JobRow {
        spec,
        job,
        cancelled: row.get("cancelled")?,
        is_finished: row.get::<Option<u64>>("finished_ms")?.is_some(),
        rollout: rollout(row)?,
    })
}

/// Reads a column that holds the id of a job or a node.
pub(crate) fn id_in<T: From<String>>(row: &Row, column: &str) -> sql::Result<T> {
    row.get::<String>(column).map(T::from)
}

/// Reads a column in which empty text stands for none.
fn optional_text(row: &Row, column: &str) -> sql::Result<Option<String>> {
    let text: String = row.get(column)?;
    Ok((!text.is_empty()).then_some(text))
}

fn attempt(row: &Row) -> sql::Result<Attempt> {
    let deadline_ms = row.get("deadline_ms")?;
    let start_permit = StartPermit {
        process: row.get("process")?,
        start_by_ms: deadline_ms,
    };
    Ok(Attempt {
        node: id_in(row, "node")?,
        node_name: row.get("node_name")?,
        position: row.get("position")?,
        sequence: row.get("sequence")?,
        state: match row.get::<String>("state")?.as_str() {
            "held" => AttemptState::Held,
            "queued" => AttemptState::Queued {
                until_ms: deadline_ms,
            },
            "sent" => AttemptState::Sent(start_permit),
            "lost" => AttemptState::Lost(start_permit),
            _ => AttemptState::Closed(outcome(row)?),
        },
    })
}
