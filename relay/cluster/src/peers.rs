//! How the relays of a cluster know each other.
//!
//! Each process makes a secret of its own, and writes the hash of it into `members` as its id. So a
//! relay is whoever can write to the database, and a copy of the database lets nobody in.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use data_encoding::HEXLOWER;
use drover_database::{self as sql, Database};
use drover_proto::ids;

pub struct Peers {
    pub own_secret: String,
    database: Database,
    /// The ids that have been found in `members`, so that only a relay's first requests cost a
    /// query.
    known: Mutex<BTreeSet<String>>,
}

impl Peers {
    pub fn new(database: Database) -> Self {
        Self {
            own_secret: ids::secret(),
            database,
            known: Mutex::default(),
        }
    }

    pub(crate) fn own_id(&self) -> String {
        id_of(self.own_secret.as_bytes())
    }

    pub async fn admits(&self, secret: &[u8]) -> sql::Result<bool> {
        let id = id_of(secret);
        if self.known().contains(&id) {
            return Ok(true);
        }
        if !self.database.is_postgres() {
            return Ok(false);
        }
        let select =
            sql::query_scalar::<String>("SELECT id FROM members WHERE id = $1 AND until > now()");
        let found = select.bind(&id).fetch_optional(&self.database).await?;
        self.known().extend(found.clone());
        Ok(found.is_some())
    }

    fn known(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn id_of(secret: &[u8]) -> String {
    HEXLOWER.encode(&ids::sha256(secret))
}
