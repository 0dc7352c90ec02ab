//! Roles, grants, tokens and policies, which share one table.

use std::collections::BTreeMap;

use drover_core::access::{Access, AccessRecord, Person};
use drover_database as sql;
use drover_database::Transaction;

use crate::store::{Store, decode};

impl Store {
    pub(crate) async fn access(&self) -> sql::Result<Access> {
        let people: Vec<drover_identity::Person> = sql::query_as("SELECT * FROM people")
            .fetch_all(&self.database)
            .await?;
        Ok(Access {
            people: people
                .into_iter()
                .map(|person| (person.id.clone(), core_person(person)))
                .collect(),
            roles: self.access_records().await?,
            grants: self.access_records().await?,
            tokens: self.access_records().await?,
            policies: self.access_records().await?,
        })
    }

    async fn access_records<T: AccessRecord>(&self) -> sql::Result<BTreeMap<String, T>> {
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
pub(crate) async fn save(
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

/// The core has a type of its own for a person, since it may not depend on sign-in.
pub fn core_person(person: drover_identity::Person) -> Person {
    Person {
        id: person.id,
        name: person.name,
        groups: person.groups,
        active: person.active,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_core_and_sign_in_mean_the_same_owner() {
        assert_eq!(drover_core::access::OWNER, drover_identity::OWNER);
    }
}
