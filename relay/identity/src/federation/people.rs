//! Makes people of a provider's accounts, and keeps their groups as the provider names them.

use std::net::IpAddr;

use drover_database::{self as sql, Transaction};
use drover_proto::{ErrorCode, ids, names, v1::Problem};

use super::Federation;
use crate::{
    context::Context,
    errors::database_failed,
    limits::{MAX_CLAIM_BYTES, MAX_GROUPS},
    people::{self, check_name, insert_person},
    providers::{EmailStatus, Identity, ProviderError},
    types::Person,
};

/// This leaves room for a suffix within the length of a name.
const MAX_NICKNAME_CHARS: usize = 40;

impl Federation {
    /// Finds the person, or makes them, and gives them the groups that the provider has named.
    pub(crate) async fn admit(
        &self,
        cx: &Context,
        identity: Identity,
        from: Option<IpAddr>,
    ) -> Result<Person, Problem> {
        let issuer = self.provider.issuer();
        let identity = check_identity(identity)?;
        self.note_answer(None);
        let mut tx = cx.begin().await?;
        let select = sql::query_as::<(String, String)>(
            "SELECT id, name FROM people WHERE issuer = $1 AND subject = $2",
        );
        let known = select
            .bind(issuer)
            .bind(&identity.subject)
            .fetch_optional(&mut tx)
            .await
            .map_err(database_failed)?;
        let is_new = known.is_none();
        if let Err(problem) = self.provider.check_admission(&identity, is_new) {
            let name = identity.nickname.as_deref().unwrap_or(&identity.subject);
            cx.events.refused(name, refusal_reason(&identity), from);
            return Err(problem);
        }
        let (id, name) = match known {
            Some(known) => known,
            None => insert_newcomer(&mut tx, issuer, &identity).await?,
        };
        tx.commit().await.map_err(database_failed)?;
        if is_new {
            cx.events.acted(
                "relay",
                "add_person",
                &name,
                format!("{id}, who is {} at {issuer}", identity.subject),
            );
        }
        confirm_groups(cx, &id, identity.groups).await?;
        people::report(cx, &id).await?;
        let person = person_at(cx, issuer, &identity.subject).await?;
        person.ok_or_else(|| {
            Problem::new(
                ErrorCode::NotSignedIn,
                "this account has just been removed; ask an admin",
            )
        })
    }
}

/// Returns what the audit log says of an account that is not admitted.
fn refusal_reason(identity: &Identity) -> &'static str {
    match identity.email {
        EmailStatus::Unverified => "its address is unverified, and it is in no allowed group",
        _ if identity.groups.is_empty() => {
            "not in an allowed domain, and no group came in --oidc-groups-claim"
        }
        _ => "not in an allowed domain or group",
    }
}

pub(crate) async fn person_at(
    cx: &Context,
    issuer: &str,
    subject: &str,
) -> Result<Option<Person>, Problem> {
    let select = sql::query_as(
        "SELECT id, name, group_names, active FROM people WHERE issuer = $1 AND subject = $2",
    );
    select
        .bind(issuer)
        .bind(subject)
        .fetch_optional(&cx.database)
        .await
        .map_err(database_failed)
}

/// Takes the groups from those who have no sign-in by which to ask about them, and were last
/// confirmed by `before`. Their API tokens would otherwise keep the groups' roles.
pub(super) async fn lapse_groups(
    cx: &Context,
    person_id: Option<&str>,
    before: i64,
) -> Result<(), Problem> {
    let update = sql::query_as::<(String, String)>(
        "UPDATE people SET group_names = '[]'
         WHERE group_names <> '[]' AND ($1 IS NULL OR id = $1) AND confirmed_at <= $2
           AND NOT EXISTS (SELECT 1 FROM sign_ins WHERE person_id = people.id AND ended IS NULL)
         RETURNING id, name",
    );
    let lapsed = update
        .bind(person_id)
        .bind(before)
        .fetch_all(&cx.database)
        .await
        .map_err(database_failed)?;
    for (id, name) in lapsed {
        cx.events.acted("relay", "set_groups", &name, "");
        people::report(cx, &id).await?;
    }
    Ok(())
}

/// Stores the groups that the provider has just named, and reports them if they have changed.
pub(super) async fn confirm_groups(
    cx: &Context,
    person_id: &str,
    groups: Vec<String>,
) -> Result<(), Problem> {
    let confirm = sql::query("UPDATE people SET confirmed_at = $2 WHERE id = $1")
        .bind(person_id)
        .bind(cx.clock.now());
    confirm
        .execute(&cx.database)
        .await
        .map_err(database_failed)?;
    let update = sql::query_scalar::<String>(
        "UPDATE people SET group_names = $2 WHERE id = $1 AND group_names <> $2 AND NOT \
         removed RETURNING name",
    );
    let changed = update
        .bind(person_id)
        .bind(sql::Json(&groups))
        .fetch_all(&cx.database)
        .await;
    for name in changed.map_err(database_failed)? {
        cx.events
            .acted("relay", "set_groups", &name, groups.join(", "));
        people::report(cx, person_id).await?;
    }
    Ok(())
}

/// Sorts the groups, and refuses claims that are too large to store.
pub(super) fn check_identity(mut identity: Identity) -> Result<Identity, ProviderError> {
    identity.groups.sort();
    identity.groups.dedup();
    let fits = |claim: &String| claim.len() <= MAX_CLAIM_BYTES;
    if identity.subject.is_empty() || !fits(&identity.subject) {
        return Err(ProviderError::Refused(format!(
            "gave no subject of at most {MAX_CLAIM_BYTES} bytes"
        )));
    }
    if identity.groups.len() > MAX_GROUPS || !identity.groups.iter().all(fits) {
        return Err(ProviderError::Refused(format!(
            "named over {MAX_GROUPS} groups, or one of over {MAX_CLAIM_BYTES} bytes"
        )));
    }
    Ok(identity)
}

/// Anybody may call themselves anything at their provider, so a name that is taken gets a suffix.
async fn insert_newcomer(
    db: &mut Transaction,
    issuer: &str,
    identity: &Identity,
) -> Result<(String, String), Problem> {
    let wanted = nickname(identity.nickname.as_deref().unwrap_or(&identity.subject));
    let mut name = wanted.clone();
    let id = loop {
        match insert_person(db, &name, "").await? {
            Some(id) => break id,
            None => name = format!("{wanted}-{:.4}", ids::secret()),
        }
    };
    let update = sql::query("UPDATE people SET issuer = $2, subject = $3 WHERE id = $1");
    update
        .bind(&id)
        .bind(issuer)
        .bind(&identity.subject)
        .execute(db)
        .await
        .map_err(database_failed)?;
    Ok((id, name))
}

fn nickname(given: &str) -> String {
    let name = names::coerce(given.split('@').next().unwrap_or_default()).to_ascii_lowercase();
    let name = format!("{name:.MAX_NICKNAME_CHARS$}");
    if check_name(&name).is_ok() {
        name
    } else {
        "person".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_a_provider_calls_somebody_gives_a_valid_name(
            given in ".{0,100}|Relay|ALL@x|p_0123456789ab",
        ) {
            let name = nickname(&given);
            let suffixed = format!("{name}-0000");
            prop_assert!(check_name(&name).is_ok() && check_name(&suffixed).is_ok());
            prop_assert_eq!(name.to_lowercase(), name);
        }
    }
}
