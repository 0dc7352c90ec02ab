//! People whom a provider vouches for. They are known by its issuer and their subject, and by
//! nothing else.

mod account;
mod recheck;

use std::{net::IpAddr, sync::Arc, time::Duration};

use drover_database::{self as sql, Transaction};
use drover_proto::{ErrorCode, ids, names, v1::Problem};
use drover_transport::RelayUrl;
use tokio::sync::{Mutex, watch};
use url::Url;

use crate::{
    Authority, Person,
    limits::{MAX_CLAIM_BYTES, MAX_GROUPS},
    people::{check_name, insert_person},
    providers::{Address, Fault, Identity, Provider},
    store_failed,
};

/// Sign-ins that may be using their provider's tokens at once.
const TURNS: usize = 64;
/// Leaves room for a suffix within the length of a name.
const MAX_NICKNAME_CHARS: usize = 40;

/// How far a provider's word goes.
#[derive(Clone, Copy)]
pub struct Reliance {
    /// How often it is asked again, if it gave a refresh token.
    pub recheck_every: Duration,
    /// How long its word holds if it cannot be asked again.
    pub lifetime: Duration,
}

pub(crate) struct Federation {
    pub(crate) provider: Provider,
    /// The relay's address that the provider knows.
    pub(crate) public_url: Url,
    reliance: Reliance,
    /// A provider's refresh token works once, so each sign-in's is used under one of these.
    turns: [Mutex<()>; TURNS],
    /// What was wrong when it was last asked, if anything was.
    trouble: watch::Sender<Option<String>>,
}

impl Federation {
    fn note_answer(&self, fault: Option<&Fault>) {
        self.trouble.send_replace(
            fault
                .filter(|fault| matches!(fault, Fault::Away(_)))
                .map(ToString::to_string),
        );
    }
}

impl Authority {
    /// Call it before the authority is cloned, and run [`Self::keep_vouched`].
    pub fn with_provider(
        self,
        provider: Provider,
        public_url: &RelayUrl,
        reliance: Reliance,
    ) -> Result<Self, Problem> {
        let public_url = Url::parse(&public_url.to_string()).map_err(Problem::invalid)?;
        let turns = std::array::from_fn(|_| Mutex::default());
        Ok(Self {
            federation: Some(Arc::new(Federation {
                provider,
                public_url,
                reliance,
                turns,
                trouble: watch::Sender::default(),
            })),
            ..self
        })
    }

    pub fn provider(&self) -> Option<&Provider> {
        self.federation
            .as_ref()
            .map(|federation| &federation.provider)
    }

    /// Sees that the provider answers as one should.
    pub async fn probe_provider(&self) {
        if let Some(federation) = &self.federation {
            federation.note_answer(federation.provider.probe().await.err().as_ref());
        }
    }

    pub fn provider_trouble(&self) -> Option<String> {
        let trouble = self.federation.as_ref()?.trouble.borrow().clone()?;
        Some(format!(
            "signing in may fail: when it was last asked, {trouble}"
        ))
    }

    /// The person who has signed in with this account, if one has.
    pub async fn person_at(&self, issuer: &str, subject: &str) -> Result<Option<Person>, Problem> {
        let select = sql::query_as(
            "SELECT id, name, group_names, active FROM people WHERE issuer = $1 AND subject = $2",
        );
        select
            .bind(issuer)
            .bind(subject)
            .fetch_optional(&self.database)
            .await
            .map_err(store_failed)
    }

    /// Finds the person, or makes them, and gives them the groups that the provider has named.
    pub(crate) async fn admit(
        &self,
        provider: &Provider,
        identity: Identity,
        from: Option<IpAddr>,
    ) -> Result<Person, Problem> {
        let (issuer, identity) = (provider.issuer(), tidy(identity)?);
        self.federation
            .iter()
            .for_each(|federation| federation.note_answer(None));
        let mut tx = self.begin().await?;
        let select = sql::query_as::<(String, String)>(
            "SELECT id, name FROM people WHERE issuer = $1 AND subject = $2",
        );
        let known = select
            .bind(issuer)
            .bind(&identity.subject)
            .fetch_optional(&mut tx)
            .await
            .map_err(store_failed)?;
        let is_new = known.is_none();
        if let Err(problem) = provider.check_admission(&identity, is_new) {
            let name = identity.nickname.as_deref().unwrap_or(&identity.subject);
            let why = match identity.address {
                Address::Unverified => "its address is unverified, and it is in no allowed group",
                _ if identity.groups.is_empty() => {
                    "not in an allowed domain, and no group came in --oidc-groups-claim"
                }
                _ => "not in an allowed domain or group",
            };
            self.refused(name, why, from);
            return Err(problem);
        }
        let (id, name) = match known {
            Some(known) => known,
            None => insert_newcomer(&mut tx, issuer, &identity).await?,
        };
        tx.commit().await.map_err(store_failed)?;
        if is_new {
            self.acted(
                "relay",
                "add_person",
                &name,
                format!("{id}, who is {} at {issuer}", identity.subject),
            );
        }
        self.confirm_groups(&id, identity.groups).await?;
        self.announce(&id).await?;
        let person = self.person_at(issuer, &identity.subject).await?;
        person.ok_or_else(|| {
            Problem::new(
                ErrorCode::NotSignedIn,
                "this account has just been removed; ask an admin",
            )
        })
    }

    /// Refuses a sign-in from a provider that the relay was not started with. It does not end it,
    /// so that a start without the flags costs nobody their sign-in.
    pub(crate) fn check_issuer(&self, issuer: Option<&str>) -> Result<(), Problem> {
        match issuer.filter(|issuer| {
            self.provider()
                .is_none_or(|provider| provider.issuer() != *issuer)
        }) {
            Some(other) => Err(crate::not_signed_in(&format!(
                "the relay no longer takes sign-ins from {other}"
            ))),
            None => Ok(()),
        }
    }

    async fn confirm_groups(&self, person_id: &str, groups: Vec<String>) -> Result<(), Problem> {
        let confirm = sql::query("UPDATE people SET confirmed_at = $2 WHERE id = $1")
            .bind(person_id)
            .bind(self.now());
        confirm
            .execute(&self.database)
            .await
            .map_err(store_failed)?;
        let update = sql::query_scalar::<String>(
            "UPDATE people SET group_names = $2 WHERE id = $1 AND group_names <> $2 AND NOT \
             removed RETURNING name",
        );
        let changed = update
            .bind(person_id)
            .bind(sql::Json(&groups))
            .fetch_all(&self.database)
            .await;
        for name in changed.map_err(store_failed)? {
            self.acted("relay", "set_groups", &name, groups.join(", "));
            self.announce(person_id).await?;
        }
        Ok(())
    }
}

fn tidy(mut identity: Identity) -> Result<Identity, Fault> {
    identity.groups.sort();
    identity.groups.dedup();
    let fits = |claim: &String| claim.len() <= MAX_CLAIM_BYTES;
    if identity.subject.is_empty() || !fits(&identity.subject) {
        return Err(Fault::Refused(format!(
            "gave no subject of at most {MAX_CLAIM_BYTES} bytes"
        )));
    }
    if identity.groups.len() > MAX_GROUPS || !identity.groups.iter().all(fits) {
        return Err(Fault::Refused(format!(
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
        .map_err(store_failed)?;
    Ok((id, name))
}

fn nickname(given: &str) -> String {
    let name = names::coerce(given.split('@').next().unwrap_or_default()).to_ascii_lowercase();
    Some(format!("{name:.MAX_NICKNAME_CHARS$}"))
        .filter(|name| check_name(name).is_ok())
        .unwrap_or("person".to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_a_provider_calls_somebody_gives_a_valid_name(given in ".{0,100}|Relay|ALL@x|p_0123456789ab") {
            let name = nickname(&given);
            let suffixed = format!("{name}-0000");
            prop_assert!(check_name(&name).is_ok() && check_name(&suffixed).is_ok() && name == name.to_lowercase());
        }
    }
}
