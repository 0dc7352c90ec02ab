//! Reads back what the relay keeps in memory.

use drover_proto::v1::{Kind, Outcome, Sending};
use sqlx::{Row, sqlite::SqliteRow, types::Json};

use super::{Store, decode};
use crate::{
    dispatch::{Attempt, Order, State},
    registry::{Invite, Owner, Record},
};

#[derive(Default)]
pub(crate) struct Stored {
    pub nodes: Vec<Record>,
    pub invites: Vec<Invite>,
    /// Jobs with open attempts, oldest first, and whether each was cancelled.
    pub jobs: Vec<(Order, bool, Vec<Attempt>)>,
}

impl Store {
    pub(crate) async fn restore(&self) -> sqlx::Result<Stored> {
        let mut stored = Stored {
            nodes: sqlx::query("SELECT * FROM nodes").try_map(record).fetch_all(&self.pool).await?,
            invites: sqlx::query("SELECT * FROM invites").try_map(invite).fetch_all(&self.pool).await?,
            jobs: Vec::new(),
        };
        let open =
            "SELECT * FROM jobs WHERE id IN (SELECT job FROM attempts WHERE state <> 'closed') ORDER BY created_ms";
        for (order, cancelled) in sqlx::query(open).try_map(job).fetch_all(&self.pool).await? {
            let query = sqlx::query(
                "SELECT node, node_name, position, sequence, state, deadline_ms, process, outcome
                 FROM attempts WHERE job = $1 ORDER BY position",
            );
            let attempts = query.bind(&order.id).try_map(attempt).fetch_all(&self.pool).await?;
            stored.jobs.push((order, cancelled, attempts));
        }
        Ok(stored)
    }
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
        admin_labels: row.try_get::<Json<_>, _>("admin_labels")?.0,
        facts: decode(row.try_get("facts")?)?,
        ephemeral_ms: unsigned(&row, "ephemeral_ms")?,
        last_seen_ms: unsigned(&row, "last_seen_ms")?,
        absence: row.try_get("absence")?,
        revoked: row.try_get("revoked")?,
    })
}

fn invite(row: SqliteRow) -> sqlx::Result<Invite> {
    Ok(Invite {
        secret_hash: <[u8; 32]>::try_from(row.try_get::<&[u8], _>("secret_hash")?)
            .map_err(|error| sqlx::Error::Decode(error.into()))?,
        created_by: row.try_get("created_by")?,
        uses_left: row.try_get("uses_left")?,
        expires_ms: unsigned(&row, "expires_ms")?,
        labels: row.try_get::<Json<_>, _>("labels")?.0,
        ephemeral_ms: unsigned(&row, "ephemeral_ms")?,
    })
}

fn job(row: SqliteRow) -> sqlx::Result<(Order, bool)> {
    let order = Order {
        id: row.try_get("id")?,
        body: row.try_get::<Vec<u8>, _>("body")?.into(),
        pace: decode(row.try_get("pace")?)?,
        nodes: row.try_get("nodes")?,
        created_ms: unsigned(&row, "created_ms")?,
        wait_online_ms: unsigned(&row, "wait_online_ms")?,
    };
    Ok((order, row.try_get("cancelled")?))
}

fn attempt(row: SqliteRow) -> sqlx::Result<Attempt> {
    let deadline_ms = unsigned(&row, "deadline_ms")?;
    let sending = Sending { process: unsigned(&row, "process")?, start_by_ms: deadline_ms };
    Ok(Attempt {
        node: row.try_get("node")?,
        node_name: row.try_get("node_name")?,
        position: row.try_get("position")?,
        sequence: unsigned(&row, "sequence")?,
        state: match row.try_get("state")? {
            "held" => State::Held,
            "queued" => State::Queued { until_ms: deadline_ms },
            "sent" => State::Sent(sending),
            "lost" => State::Lost(sending),
            _ => State::Closed(outcome(&row)?),
        },
    })
}
