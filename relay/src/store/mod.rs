//! What the relay keeps in its database.

mod access;
mod audit;
pub(crate) mod files;
mod history;
mod prune;
mod restore;
mod revive;
mod runs;
mod undos;
mod write;

use anyhow::Context;
use drover_database::{self as sql, Database};
use drover_proto::ids::{self, Id};

pub(crate) use access::Kept;
pub(crate) use history::Page;
pub(crate) use restore::Stored;
pub(crate) use runs::{Runs, Stamp};
pub(crate) use write::{NewJob, Writes};

#[derive(Clone)]
pub(crate) struct Store {
    database: Database,
}

impl Store {
    pub(crate) fn new(database: Database) -> Self {
        Self { database }
    }

    pub(crate) fn database(&self) -> &Database {
        &self.database
    }

    /// The relay's id and QUIC reset secret, made at the first start.
    pub(crate) async fn identity(&self) -> anyhow::Result<(String, [u8; 32])> {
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

fn decode<M: prost::Message + Default>(bytes: Vec<u8>) -> sql::Result<M> {
    M::decode(bytes::Bytes::from(bytes)).map_err(|error| sql::Error::Decode(error.into()))
}
