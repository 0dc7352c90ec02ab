//! Asks the provider again, so that somebody whom it has dropped does not stay signed in.
//!
//! A sign-in is asked about when its client refreshes, and also when it does not, since a stream or
//! an API token can outlast any number of missed refreshes.

use std::time::Duration;

use drover_database as sql;
use drover_proto::{ids, time::unix_ms, v1::Problem};
use tokio::time::{sleep, timeout};

use super::{Federation, TURNS, tidy};
use crate::{
    Authority,
    limits::{MAX_OUTAGE, RECHECK_PATIENCE},
    providers::{Fault, Identity, SealedVoucher, Voucher},
    sign_ins::Ending,
    store_failed,
};

const MAX_ROUND_INTERVAL: Duration = Duration::from_secs(60);
/// After this many in one round, the provider is left in peace until the next.
const MAX_FAILURES: usize = 3;
/// A provider's access token is not used this close to its end.
const MARGIN_MS: i64 = 60_000;

/// A live sign-in that the relay's provider has vouched for.
pub(super) struct Vouched {
    person_id: String,
    subject: String,
    pub(super) voucher: Voucher,
    vouched_at: i64,
}

impl Authority {
    /// Runs for ever.
    pub async fn keep_vouched(self) {
        let Some(federation) = &self.federation else {
            return std::future::pending().await;
        };
        let reliance = federation.reliance;
        loop {
            sleep(
                reliance
                    .recheck_every
                    .min(reliance.lifetime)
                    .min(MAX_ROUND_INTERVAL),
            )
            .await;
            if let Err(problem) = self.recheck_all(federation).await {
                tracing::warn!("cannot check the sign-ins with their provider: {problem}");
            }
        }
    }

    /// A check that outlasts the wait goes on, and its verdict then takes effect as any other's.
    pub(crate) async fn recheck_briefly(&self, sign_in: &str) {
        let Some(federation) = self.federation.clone() else {
            return;
        };
        let (this, sign_in) = (self.clone(), sign_in.to_owned());
        drop(
            timeout(
                RECHECK_PATIENCE,
                tokio::spawn(async move { this.recheck(&federation, &sign_in).await }),
            )
            .await,
        );
    }

    async fn recheck_all(&self, federation: &Federation) -> Result<(), Problem> {
        let select = sql::query_as::<(String, bool)>(
            r#"SELECT id, renewable FROM (SELECT *, voucher LIKE '%"renewable":true%' AS renewable FROM sign_ins) AS marked
               WHERE ended IS NULL AND vouched_at <= CASE WHEN renewable THEN $1 ELSE $2 END ORDER BY random()"#,
        );
        let select = select
            .bind(self.ago(federation.reliance.recheck_every))
            .bind(self.ago(federation.reliance.lifetime));
        let mut failures = 0;
        for (sign_in, renewable) in select
            .fetch_all(&self.database)
            .await
            .map_err(store_failed)?
        {
            if failures < MAX_FAILURES || !renewable {
                failures += usize::from(!self.recheck(federation, &sign_in).await?);
            }
        }
        self.lapse_groups(None, self.ago(federation.reliance.lifetime))
            .await
    }

    /// False if the provider should have answered and did not.
    async fn recheck(&self, federation: &Federation, sign_in: &str) -> Result<bool, Problem> {
        let _turn = federation.turn(sign_in).await;
        let Some(vouched) = self.vouched(federation, sign_in).await? else {
            return Ok(true);
        };
        let is_older = |than| vouched.vouched_at <= self.ago(than);
        let ending = match &vouched.voucher.refresh_token {
            None if is_older(federation.reliance.lifetime) => Ending::Unconfirmed,
            Some(_) if is_older(federation.reliance.recheck_every) => {
                let answer = self.ask(federation, sign_in, &vouched).await;
                federation.note_answer(answer.as_ref().err());
                match answer {
                    Ok(identity)
                        if federation
                            .provider
                            .check_admission(&identity, false)
                            .is_err() =>
                    {
                        Ending::NotAdmitted
                    }
                    Ok(identity) => {
                        return self
                            .vouch(sign_in, &vouched.person_id, identity)
                            .await
                            .map(|()| true);
                    }
                    Err(Fault::Refused(_)) => Ending::ProviderRefused,
                    Err(_) if is_older(MAX_OUTAGE.max(federation.reliance.recheck_every * 2)) => {
                        Ending::Unconfirmed
                    }
                    Err(fault) => {
                        tracing::warn!("the sign-in {sign_in} is kept unchecked, since {fault}");
                        return Ok(false);
                    }
                }
            }
            _ => return Ok(true),
        };
        self.end(sign_in, ending).await?;
        self.lapse_groups(Some(&vouched.person_id), i64::MAX)
            .await
            .map(|()| true)
    }

    /// An access token that is refused gets one refresh, which decides.
    async fn ask(
        &self,
        federation: &Federation,
        sign_in: &str,
        vouched: &Vouched,
    ) -> Result<Identity, Fault> {
        let provider = &federation.provider;
        let tried = if is_fresh(&vouched.voucher) {
            Some(provider.identify(&vouched.voucher, None).await)
        } else {
            None
        };
        let identity = match tried {
            Some(Ok(identity)) => identity,
            _ => {
                provider
                    .identify(
                        &self.renew(federation, sign_in, &vouched.voucher).await?,
                        None,
                    )
                    .await?
            }
        };
        if identity.subject != vouched.subject {
            return Err(Fault::Refused("now names somebody else".to_owned()));
        }
        tidy(identity)
    }

    /// Call it in the sign-in's turn.
    pub(super) async fn renew(
        &self,
        federation: &Federation,
        sign_in: &str,
        old: &Voucher,
    ) -> Result<Voucher, Fault> {
        let voucher = federation.provider.refresh(old).await?;
        let update = sql::query("UPDATE sign_ins SET voucher = $2 WHERE id = $1 AND ended IS NULL");
        update
            .bind(sign_in)
            .bind(voucher.seal(&self.sealing))
            .execute(&self.database)
            .await
            .map_err(store_failed)?;
        Ok(voucher)
    }

    async fn vouch(
        &self,
        sign_in: &str,
        person_id: &str,
        identity: Identity,
    ) -> Result<(), Problem> {
        self.confirm_groups(person_id, identity.groups).await?;
        let update = sql::query("UPDATE sign_ins SET vouched_at = $2 WHERE id = $1")
            .bind(sign_in)
            .bind(self.now());
        update
            .execute(&self.database)
            .await
            .map(drop)
            .map_err(store_failed)
    }

    /// Takes the groups from those who have no sign-in by which to ask about them, and were last
    /// confirmed by `before`. Their API tokens would otherwise keep the groups' roles.
    async fn lapse_groups(&self, person_id: Option<&str>, before: i64) -> Result<(), Problem> {
        let update = sql::query_as::<(String, String)>(
            "UPDATE people SET group_names = '[]'
             WHERE group_names <> '[]' AND ($1 IS NULL OR id = $1) AND confirmed_at <= $2
               AND NOT EXISTS (SELECT 1 FROM sign_ins WHERE person_id = people.id AND ended IS NULL)
             RETURNING id, name",
        );
        for (id, name) in update
            .bind(person_id)
            .bind(before)
            .fetch_all(&self.database)
            .await
            .map_err(store_failed)?
        {
            self.acted("relay", "set_groups", &name, "");
            self.announce(&id).await?;
        }
        Ok(())
    }

    pub(super) async fn vouched(
        &self,
        federation: &Federation,
        sign_in: &str,
    ) -> Result<Option<Vouched>, Problem> {
        let select = sql::query_as::<(String, String, sql::Json<SealedVoucher>, i64)>(
            "SELECT person_id, subject, voucher, vouched_at FROM sign_ins s JOIN people p ON p.id = s.person_id
             WHERE s.id = $1 AND ended IS NULL AND issuer = $2",
        );
        let row = select
            .bind(sign_in)
            .bind(federation.provider.issuer())
            .fetch_optional(&self.database)
            .await;
        let Some((person_id, subject, sql::Json(sealed), vouched_at)) =
            row.map_err(store_failed)?
        else {
            return Ok(None);
        };
        // If the key has been lost, the sign-in runs out like one whose provider gave no tokens.
        let voucher = sealed.open(&self.sealing).unwrap_or_default();
        Ok(Some(Vouched {
            person_id,
            subject,
            voucher,
            vouched_at,
        }))
    }
}

impl Federation {
    pub(super) async fn turn(&self, sign_in: &str) -> tokio::sync::MutexGuard<'_, ()> {
        self.turns[usize::from(ids::sha256(sign_in.as_bytes())[0]) % TURNS]
            .lock()
            .await
    }
}

pub(super) fn is_fresh(voucher: &Voucher) -> bool {
    unix_ms() as i64 + MARGIN_MS < voucher.access_until
}
