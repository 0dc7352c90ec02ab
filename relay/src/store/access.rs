//! Roles, grants, tokens and policies, which share one table.

use std::collections::BTreeMap;

use drover_identity::Person;
use drover_proto::v1::{Grant, Policy, Role, Token};
use sqlx::SqliteConnection;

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
    pub(super) async fn access(&self) -> sqlx::Result<Access> {
        let people: Vec<Person> = sqlx::query_as("SELECT * FROM people").fetch_all(&self.pool).await?;
        Ok(Access {
            people: people.into_iter().map(|person| (person.id.clone(), person)).collect(),
            roles: self.kept().await?,
            grants: self.kept().await?,
            tokens: self.kept().await?,
            policies: self.kept().await?,
        })
    }

    async fn kept<T: Kept>(&self) -> sqlx::Result<BTreeMap<String, T>> {
        let query = sqlx::query_as("SELECT key, message FROM access WHERE kind = $1").bind(T::KIND);
        query.fetch_all(&self.pool).await?.into_iter().map(|(key, message)| Ok((key, decode(message)?))).collect()
    }
}

/// `None` deletes it.
pub(super) async fn save(db: &mut SqliteConnection, kind: &str, key: &str, message: Option<&[u8]>) -> sqlx::Result<()> {
    let query = sqlx::query(match message {
        Some(_) => "INSERT INTO access VALUES ($1, $2, $3) ON CONFLICT (kind, key) DO UPDATE SET message = $3",
        None => "DELETE FROM access WHERE kind = $1 AND key = $2",
    });
    query.bind(kind).bind(key).bind(message).execute(db).await.map(drop)
}
