//! Roles, grants, tokens and policies, which share one table.

use std::collections::BTreeMap;

use drover_database::{self as sql, Transaction};
use drover_identity::Person;
use drover_proto::v1::{Grant, Policy, Role, Token};

use super::{Store, decode};
use crate::access::Access;

pub(crate) trait Kept: prost::Message + Default + Sized {
    const KIND: &'static str;

    fn kept_in(access: &mut Access) -> &mut BTreeMap<String, Self>;
}

macro_rules! kept {
    ($($message:ident in $field:ident),*) => {$(
        impl Kept for $message {
            const KIND: &'static str = stringify!($message);

            fn kept_in(access: &mut Access) -> &mut BTreeMap<String, Self> {
                &mut access.$field
            }
        }
    )*};
}

kept!(Role in roles, Grant in grants, Token in tokens, Policy in policies);

impl Store {
    pub(super) async fn access(&self) -> sql::Result<Access> {
        let people: Vec<Person> = sql::query_as("SELECT * FROM people")
            .fetch_all(&self.database)
            .await?;
        Ok(Access {
            people: people
                .into_iter()
                .map(|person| (person.id.clone(), person))
                .collect(),
            roles: self.kept().await?,
            grants: self.kept().await?,
            tokens: self.kept().await?,
            policies: self.kept().await?,
        })
    }

    async fn kept<T: Kept>(&self) -> sql::Result<BTreeMap<String, T>> {
        let query = sql::query_as("SELECT key, message FROM access WHERE kind = $1").bind(T::KIND);
        query
            .fetch_all(&self.database)
            .await?
            .into_iter()
            .map(|(key, message)| Ok((key, decode(message)?)))
            .collect()
    }
}

/// `None` deletes it.
pub(super) async fn save(
    db: &mut Transaction,
    kind: &str,
    key: &str,
    message: Option<&[u8]>,
) -> sql::Result<()> {
    let query = sql::query(match message {
        Some(_) => {
            "INSERT INTO access VALUES ($1, $2, $3) ON CONFLICT (kind, key) DO UPDATE SET message \
             = $3"
        }
        None => "DELETE FROM access WHERE kind = $1 AND key = $2",
    });
    query
        .bind(kind)
        .bind(key)
        .bind(message)
        .execute(db)
        .await
        .map(drop)
}
