//! Asks the provider again, so that somebody whom it has dropped does not stay signed in.
//!
//! A sign-in is asked about when its client refreshes, and also when it does not, since a stream or
//! an API token can outlast any number of missed refreshes.

use std::sync::Arc;

use drover_database as sql;
use drover_proto::{time::unix_ms, v1::Problem};
use tokio::time::{sleep, timeout};

use super::{
    Federation,
    people::{check_identity, confirm_groups, lapse_groups},
    policy::Due,
    sign_in::FederatedSignIn,
};
use crate::{
    context::Context,
    end_reason::EndReason,
    errors::database_failed,
    limits::RECHECK_TIMEOUT,
    providers::{Identity, ProviderError},
    sign_ins,
};

/// After this many failures in one round, the provider is left in peace until the next.
const MAX_FAILURES: usize = 3;

#[derive(PartialEq)]
enum Rechecked {
    /// The sign-in was not due, or has been confirmed or ended.
    Settled,
    /// The provider should have answered, and did not.
    Unanswered,
}

impl Federation {
    /// Checks the sign-ins that are due, in rounds, for ever.
    pub(crate) async fn run_rechecks(&self, cx: &Context) {
        loop {
            sleep(self.policy.round_interval()).await;
            if let Err(problem) = self.recheck_all(cx).await {
                tracing::warn!("cannot check the sign-ins with their provider: {problem}");
            }
        }
    }

    /// Checks one sign-in if it is due, and waits a short while for the result.
    pub(crate) async fn recheck_briefly(self: &Arc<Self>, cx: &Context, sign_in: &str) {
        let federation = self.clone();
        let cx = cx.clone();
        let sign_in = sign_in.to_owned();
        let task = tokio::spawn(async move {
            if let Err(problem) = federation.recheck(&cx, &sign_in).await {
                tracing::debug!(sign_in, %problem, "the sign-in was not checked with its provider");
            }
        });
        // A check that outlasts the wait goes on, and its result then takes effect as any other's.
        let _ = timeout(RECHECK_TIMEOUT, task).await;
    }

    async fn recheck_all(&self, cx: &Context) -> Result<(), Problem> {
        let select = sql::query_as::<(String, bool)>(
            r#"SELECT id, renewable
               FROM (SELECT *, voucher LIKE '%"renewable":true%' AS renewable
                     FROM sign_ins) AS marked
               WHERE ended IS NULL AND vouched_at <= CASE WHEN renewable THEN $1 ELSE $2 END
               ORDER BY random()"#,
        );
        let due = select
            .bind(cx.clock.ago(self.policy.recheck_every))
            .bind(cx.clock.ago(self.policy.lifetime))
            .fetch_all(&cx.database)
            .await
            .map_err(database_failed)?;
        let mut failures = 0;
        for (sign_in, renewable) in due {
            // One that cannot be renewed is ended without asking the provider.
            if renewable && failures >= MAX_FAILURES {
                continue;
            }
            if self.recheck(cx, &sign_in).await? == Rechecked::Unanswered {
                failures += 1;
            }
        }
        lapse_groups(cx, None, cx.clock.ago(self.policy.lifetime)).await
    }

    async fn recheck(&self, cx: &Context, id: &str) -> Result<Rechecked, Problem> {
        let _lock = self.lock_tokens(id).await;
        let Some(sign_in) = FederatedSignIn::load(cx, &self.provider, id).await? else {
            return Ok(Rechecked::Settled);
        };
        let is_renewable = sign_in.provider_tokens.refresh_token.is_some();
        match self
            .policy
            .due(is_renewable, sign_in.confirmed_at, cx.clock.now())
        {
            Due::Nothing => Ok(Rechecked::Settled),
            Due::Expiry => end(cx, &sign_in, EndReason::Unconfirmed).await,
            Due::Recheck => self.ask_and_settle(cx, &sign_in).await,
        }
    }

    async fn ask_and_settle(
        &self,
        cx: &Context,
        sign_in: &FederatedSignIn,
    ) -> Result<Rechecked, Problem> {
        let answer = self.identify_again(cx, sign_in).await;
        self.note_answer(answer.as_ref().err());
        match answer {
            Ok(identity) if self.provider.check_admission(&identity, false).is_err() => {
                end(cx, sign_in, EndReason::NotAdmitted).await
            }
            Ok(identity) => {
                confirm_groups(cx, &sign_in.person_id, identity.groups).await?;
                sign_in.mark_confirmed(cx).await?;
                Ok(Rechecked::Settled)
            }
            Err(ProviderError::Refused(_)) => end(cx, sign_in, EndReason::ProviderRefused).await,
            Err(_)
                if self
                    .policy
                    .is_outage_too_long(sign_in.confirmed_at, cx.clock.now()) =>
            {
                end(cx, sign_in, EndReason::Unconfirmed).await
            }
            Err(error) => {
                let sign_in = &sign_in.id;
                tracing::warn!("the sign-in {sign_in} is kept unchecked, since {error}");
                Ok(Rechecked::Unanswered)
            }
        }
    }

    /// An access token that is refused gets one refresh, which decides.
    async fn identify_again(
        &self,
        cx: &Context,
        sign_in: &FederatedSignIn,
    ) -> Result<Identity, ProviderError> {
        let identity = if sign_in.provider_tokens.is_fresh(unix_ms())
            && let Ok(identity) = self.provider.identify(&sign_in.provider_tokens, None).await
        {
            identity
        } else {
            let renewed = sign_in.renew(cx, &self.provider).await?;
            self.provider.identify(&renewed, None).await?
        };
        if identity.subject != sign_in.subject {
            return Err(ProviderError::Refused("now names somebody else".to_owned()));
        }
        check_identity(identity)
    }
}

async fn end(
    cx: &Context,
    sign_in: &FederatedSignIn,
    reason: EndReason,
) -> Result<Rechecked, Problem> {
    sign_ins::end(cx, &sign_in.id, reason).await?;
    lapse_groups(cx, Some(&sign_in.person_id), i64::MAX).await?;
    Ok(Rechecked::Settled)
}
