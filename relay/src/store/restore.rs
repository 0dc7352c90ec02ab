//! Reads back what the relay keeps in memory.

use std::collections::BTreeMap;

use drover_proto::{
    operations::{Call, browser::secrets},
    v1::{AttemptId, Kind, Outcome, Rollout, Sending},
};
use sqlx::{Row, sqlite::SqliteRow, types::Json};

use super::{Store, decode};
use crate::{
    access::{Access, OpenJob},
    dispatch::{Attempt, Order, State},
    registry::{Invite, Lease, Owner, Record},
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
    pub(crate) async fn restore(&self) -> sqlx::Result<Stored> {
        let mut stored = Stored {
            nodes: sqlx::query("SELECT * FROM nodes").try_map(record).fetch_all(&self.pool).await?,
            invites: sqlx::query("SELECT * FROM invites").try_map(invite).fetch_all(&self.pool).await?,
            secrets: self.messages("SELECT sealed FROM secrets ORDER BY number").await?,
            methods: self.messages("SELECT method FROM vault_methods").await?,
            access: self.access().await?,
            ..Stored::default()
        };
        let open = "SELECT * FROM jobs LEFT JOIN rollouts ON job = id
             WHERE finished_ms IS NULL OR id IN (SELECT job FROM attempts WHERE state <> 'closed') ORDER BY created_ms";
        for row in sqlx::query(open).fetch_all(&self.pool).await? {
            let (order, cancelled, rollout) = job(&row)?;
            let open_job = self.open_job(&order.id.job, &row).await?;
            if open_job.mandate.interactive || row.try_get::<Option<i64>, _>("finished_ms")?.is_none() {
                stored.open_jobs.insert(order.id.job.clone(), open_job);
            }
            let query = sqlx::query(
                "SELECT step, node, node_name, position, sequence, state, deadline_ms, process, outcome
                 FROM attempts WHERE job = $1 AND (step > 0) = $2 ORDER BY step, position",
            );
            let query = query.bind(&order.id.job).bind(rollout.is_some());
            let steps = query.try_map(|row| Ok((row.try_get("step")?, attempt(&row)?))).fetch_all(&self.pool).await?;
            match rollout {
                Some(state) => {
                    let nodes = self.rollout_nodes(&order.id.job).await?;
                    stored.rollouts.push(rollout::Stored { order, state, nodes, steps });
                }
                None => stored.jobs.push((order, cancelled, steps.into_iter().map(|(_, attempt)| attempt).collect())),
            }
        }
        Ok(stored)
    }

    async fn open_job(&self, id: &str, row: &SqliteRow) -> sqlx::Result<OpenJob> {
        let query = sqlx::query("SELECT node, node_name, outcome FROM attempts WHERE job = $1 AND step = 0").bind(id);
        let nodes = query.try_map(|row| Ok((row.try_get("node")?, (row.try_get("node_name")?, outcome(&row)?))));
        Ok(OpenJob {
            mandate: decode(row.try_get("mandate")?)?,
            operator: row.try_get("operator")?,
            summary: row.try_get("summary")?,
            nodes: nodes.fetch_all(&self.pool).await?.into_iter().collect(),
            announcing: false,
        })
    }

    async fn rollout_nodes(&self, job: &str) -> sqlx::Result<Vec<StoredNode>> {
        let query = sqlx::query("SELECT * FROM attempts WHERE job = $1 AND step = 0 ORDER BY position").bind(job);
        let node = |row: SqliteRow| {
            Ok(StoredNode::new(attempt(&row)?, decode(row.try_get("progress")?)?, decode(row.try_get("report")?)?))
        };
        query.try_map(node).fetch_all(&self.pool).await
    }

    async fn messages<M: prost::Message + Default>(&self, query: &'static str) -> sqlx::Result<Vec<M>> {
        sqlx::query_scalar(query).fetch_all(&self.pool).await?.into_iter().map(decode).collect()
    }
}

pub(super) fn rollout(row: &SqliteRow) -> sqlx::Result<Option<Rollout>> {
    row.try_get::<Option<Vec<u8>>, _>("rollout")?.map(decode).transpose()
}

pub(super) fn unsigned(row: &SqliteRow, column: &str) -> sqlx::Result<u64> {
    row.try_get::<i64, _>(column).map(|number| number as u64)
}

pub(super) fn outcome(row: &SqliteRow) -> sqlx::Result<Outcome> {
    row.try_get::<i32, _>("outcome").map(|number| number.try_into().unwrap_or(Outcome::Uncertain))
}

fn record(row: SqliteRow) -> sqlx::Result<Record> {
    let owner = Option::zip(row.try_get("owner_id")?, row.try_get("owner_name")?);
    Ok(Record {
        id: row.try_get("id")?,
        public_key: row.try_get::<Vec<u8>, _>("public_key")?.into(),
        name: row.try_get("name")?,
        kind: row.try_get::<i32, _>("kind")?.try_into().unwrap_or(Kind::Unspecified),
        owner: owner.map(|(id, name)| Owner { id, name }),
        admins_only: row.try_get("admins_only")?,
        admin_labels: row.try_get::<Json<_>, _>("admin_labels")?.0,
        facts: decode(row.try_get("facts")?)?,
        ephemeral_ms: unsigned(&row, "ephemeral_ms")?,
        last_seen_ms: unsigned(&row, "last_seen_ms")?,
        absence: row.try_get("absence")?,
        revoked: row.try_get("revoked")?,
        noted: unsigned(&row, "noted")?,
        lease: Lease {
            sign_in: row.try_get("lease_sign_in")?,
            holder: row.try_get("lease_holder")?,
            until_ms: unsigned(&row, "lease_until_ms")?,
        },
    })
}

fn invite(row: SqliteRow) -> sqlx::Result<Invite> {
    Ok(Invite {
        secret_hash: <[u8; 32]>::try_from(row.try_get::<&[u8], _>("secret_hash")?)
            .map_err(|error| sqlx::Error::Decode(error.into()))?,
        created_by: row.try_get("created_by")?,
        beside_relay: row.try_get("beside_relay")?,
        uses_left: row.try_get("uses_left")?,
        expires_ms: unsigned(&row, "expires_ms")?,
        labels: row.try_get::<Json<_>, _>("labels")?.0,
        ephemeral_ms: unsigned(&row, "ephemeral_ms")?,
    })
}

fn job(row: &SqliteRow) -> sqlx::Result<(Order, bool, Option<Rollout>)> {
    let (body, operator): (Vec<u8>, &str) = (row.try_get("body")?, row.try_get("operator")?);
    let order = Order {
        id: AttemptId { job: row.try_get("id")?, step: 0 },
        beside: Call::decode(&body).ok().and_then(|call| secrets::beside(&call, operator)),
        body: body.into(),
        pace: decode(row.try_get("pace")?)?,
        nodes: row.try_get("nodes")?,
        created_ms: unsigned(row, "created_ms")?,
        wait_online_ms: unsigned(row, "wait_online_ms")?,
        paused: row.try_get("paused")?,
        ..Order::default()
    };
    Ok((order, row.try_get("cancelled")?, rollout(row)?))
}

fn attempt(row: &SqliteRow) -> sqlx::Result<Attempt> {
    let deadline_ms = unsigned(row, "deadline_ms")?;
    let sending = Sending { process: unsigned(row, "process")?, start_by_ms: deadline_ms };
    Ok(Attempt {
        node: row.try_get("node")?,
        node_name: row.try_get("node_name")?,
        position: row.try_get("position")?,
        sequence: unsigned(row, "sequence")?,
        state: match row.try_get("state")? {
            "held" => State::Held,
            "queued" => State::Queued { until_ms: deadline_ms },
            "sent" => State::Sent(sending),
            "lost" => State::Lost(sending),
            _ => State::Closed(outcome(row)?),
        },
    })
}
