//! The handle on the database. The other modules add the queries of their subjects to it.

use anyhow::Context;
use drover_database as sql;
use drover_database::Database;
use drover_proto::{ErrorCode, ids, ids::Id, v1::Problem};

use crate::damage;

#[derive(Clone)]
pub struct Store {
    pub(crate) database: Database,
}

impl Store {
    pub fn new(database: Database) -> Self {
        Self { database }
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// The relay's id and QUIC reset secret, made at the first start.
    pub async fn identity(&self) -> anyhow::Result<(String, [u8; 32])> {
        sql::query(
            "INSERT INTO relay SELECT $1, $2 WHERE NOT EXISTS (SELECT 1 FROM relay) ON CONFLICT \
             DO NOTHING",
        )
        .bind(Id::Relay.generate())
        .bind(ids::random::<32>().as_slice())
        .execute(&self.database)
        .await?;
        let (id, secret): (String, Vec<u8>) = sql::query_as("SELECT id, reset_secret FROM relay")
            .fetch_one(&self.database)
            .await?;
        Ok((
            id,
            secret
                .as_slice()
                .try_into()
                .context("the relay's secret is damaged")?,
        ))
    }
}

pub(crate) fn decode<M: prost::Message + Default>(bytes: Vec<u8>) -> sql::Result<M> {
    M::decode(bytes::Bytes::from(bytes)).map_err(|error| sql::Error::Decode(error.into()))
}

/// Tells the log what failed, and the caller only what to do.
pub fn unreadable(error: sql::Error) -> Problem {
    tracing::error!("cannot read the database: {error}");
    if damage::note(&error) {
        return Problem::new(ErrorCode::BadHome, damage::ADVICE);
    }
    Problem::new(
        ErrorCode::Unreachable,
        "the relay cannot read its database just now; check its log, then try again",
    )
}
