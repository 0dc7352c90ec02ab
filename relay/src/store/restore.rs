//! Reads back what the relay keeps in memory.

use std::collections::BTreeMap;

use drover_database::{self as sql, Json, Row};
use drover_ops::operations::{Call, browser::secrets};
use drover_proto::{
    ids,
    v1::{AttemptId, Kind, Outcome, Rollout, StartPermit},
};

use super::{Store, decode};
use crate::{
    access::{Access, OpenJob, Who},
    dispatch::{Attempt, Order, State},
    registry::{Absence, Invite, Lease, Owner, Record},
    rollout::{self, StoredNode},
    vault::{Method, Sealed},
};

#[derive(Default)]
pub(crate) struct Stored {
    pub nodes: Vec<Record>,
    pub invites: Vec<Invite>,
    /// Jobs with open attempts, oldest first, and whether each was cancelled.
    pub jobs: Vec<(Order, bool, Vec<Attempt>)>,
    pub rollouts: Vec<rollout::Stored>,
    pub secrets: Vec<Sealed>,
    pub methods: Vec<Method>,
    pub access: Access,
    pub open_jobs: BTreeMap<String, OpenJob>,
}

impl Store {
    pub(crate) async fn restore(&self) -> sql::Result<Stored> {
        let mut stored = Stored {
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
            ..Stored::default()
        };
        let open = "SELECT * FROM jobs LEFT JOIN rollouts ON job = id
             WHERE finished_ms IS NULL OR id IN (SELECT job FROM attempts WHERE state <> 'closed') ORDER BY created_ms";
        let open = sql::query(open).try_map(|row| {
            Ok((
                job(row)?,
                open_job(row)?,
                row.get::<Option<u64>>("finished_ms")?,
            ))
        });
        for ((order, cancelled, rollout), open_job, finished_ms) in
            open.fetch_all(&self.database).await?
        {
            if open_job.authorization.interactive || finished_ms.is_none() {
                let nodes = self.job_nodes(&order.id.job).await?.into_iter().collect();
                let submitted = &open_job.authorization.body_sha256;
                let is_damaged = !submitted.is_empty() && *submitted != ids::sha256(&order.body);
                stored.open_jobs.insert(
                    order.id.job.clone(),
                    OpenJob {
                        nodes,
                        is_damaged,
                        ..open_job
                    },
                );
            }
            let query = sql::query(
                "SELECT step, node, node_name, position, sequence, state, deadline_ms, process, outcome
                 FROM attempts WHERE job = $1 AND (step > 0) = $2 ORDER BY step, position",
            );
            let query = query.bind(&order.id.job).bind(rollout.is_some());
            let steps = query
                .try_map(|row| Ok((row.get("step")?, attempt(row)?)))
                .fetch_all(&self.database)
                .await?;
            match rollout {
                Some(state) => {
                    let nodes = self.rollout_nodes(&order.id.job).await?;
                    stored.rollouts.push(rollout::Stored {
                        order,
                        state,
                        nodes,
                        steps,
                    });
                }
                None => stored.jobs.push((
                    order,
                    cancelled,
                    steps.into_iter().map(|(_, attempt)| attempt).collect(),
                )),
            }
        }
        Ok(stored)
    }

    pub(crate) async fn vault_methods(&self) -> sql::Result<Vec<Method>> {
        self.messages("SELECT method FROM vault_methods").await
    }

    async fn job_nodes(&self, id: &str) -> sql::Result<Vec<(String, (String, Outcome))>> {
        let query =
            sql::query("SELECT node, node_name, outcome FROM attempts WHERE job = $1 AND step = 0")
                .bind(id);
        query
            .try_map(|row| Ok((row.get("node")?, (row.get("node_name")?, outcome(row)?))))
            .fetch_all(&self.database)
            .await
    }

    async fn rollout_nodes(&self, job: &str) -> sql::Result<Vec<StoredNode>> {
        let query =
            sql::query("SELECT * FROM attempts WHERE job = $1 AND step = 0 ORDER BY position")
                .bind(job);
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

pub(super) fn rollout(row: &Row) -> sql::Result<Option<Rollout>> {
    row.get::<Option<Vec<u8>>>("rollout")?
        .map(decode)
        .transpose()
}

pub(super) fn outcome(row: &Row) -> sql::Result<Outcome> {
    row.get::<i32>("outcome")
        .map(|number| number.try_into().unwrap_or(Outcome::Uncertain))
}

fn record(row: &Row) -> sql::Result<Record> {
    let owner = Option::zip(row.get("owner_id")?, row.get("owner_name")?);
    Ok(Record {
        id: row.get("id")?,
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
            id: row.get("lease_id")?,
            profile: row
                .get::<i32>("lease_profile")?
                .try_into()
                .unwrap_or_default(),
        },
    })
}

fn invite(row: &Row) -> sql::Result<Invite> {
    let maker = Who {
        person: row.get("maker_person")?,
        token: row.get("maker_token")?,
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

/// Without its nodes.
fn open_job(row: &Row) -> sql::Result<OpenJob> {
    let (authorization, operator, summary) = (
        decode(row.get("mandate")?)?,
        row.get("operator")?,
        row.get("summary")?,
    );
    Ok(OpenJob {
        authorization,
        operator,
        summary,
        ..OpenJob::default()
    })
}

fn job(row: &Row) -> sql::Result<(Order, bool, Option<Rollout>)> {
    let (body, operator): (Vec<u8>, String) = (row.get("body")?, row.get("operator")?);
    let order = Order {
        id: AttemptId {
            job: row.get("id")?,
            step: 0,
        },
        node_context: Call::decode(&body)
            .ok()
            .and_then(|call| secrets::node_context(&call, &operator)),
        body: body.into(),
        pace: decode(row.get("pace")?)?,
        nodes: row.get("nodes")?,
        created_ms: row.get("created_ms")?,
        wait_online_ms: row.get("wait_online_ms")?,
        paused: row.get("paused")?,
        ..Order::default()
    };
    Ok((order, row.get("cancelled")?, rollout(row)?))
}

fn attempt(row: &Row) -> sql::Result<Attempt> {
    let deadline_ms = row.get("deadline_ms")?;
    let start_permit = StartPermit {
        process: row.get("process")?,
        start_by_ms: deadline_ms,
    };
    Ok(Attempt {
        node: row.get("node")?,
        node_name: row.get("node_name")?,
        position: row.get("position")?,
        sequence: row.get("sequence")?,
        state: match row.get::<String>("state")?.as_str() {
            "held" => State::Held,
            "queued" => State::Queued {
                until_ms: deadline_ms,
            },
            "sent" => State::Sent(start_permit),
            "lost" => State::Lost(start_permit),
            _ => State::Closed(outcome(row)?),
        },
    })
}
