//! Rotating refresh tokens, and noticing when an old one comes back.

use drover_database as sql;
use drover_proto::{ErrorCode, ids, v1::Problem};

use crate::{
    Authority, Grant,
    keys::{Keys, digest, random_secret},
    limits::{IDLE_LIFETIME, REPEAT_WINDOW},
    sign_ins::{Ending, unknown_sign_in},
    store_failed,
};

/// `FAMILY.SECRET`. The family is the same throughout a sign-in and known only to those who have
/// held one of its tokens, so any old token is recognised from one row, however often it rotated.
///
/// The family of a sign-in that was made over plain HTTP starts with `LISTENER~`. The family's hash
/// is what finds the sign-in, so a holder cannot change or remove that part.
pub(crate) struct RefreshToken(pub(crate) String);

/// A sign-in, as it stands towards one of its tokens.
struct Standing {
    id: String,
    ended: Option<String>,
    refresh_hash: String,
    refreshed_at: i64,
    spent_at: Option<i64>,
    vouched_at: Option<i64>,
}

sql::from_row!(Standing {
    id,
    ended,
    refresh_hash,
    refreshed_at,
    spent_at,
    vouched_at
});

impl RefreshToken {
    pub(crate) fn first(listener: Option<&str>) -> Self {
        let prefix = listener
            .map(|listener| format!("{listener}~"))
            .unwrap_or_default();
        Self(format!("{prefix}{}.{}", ids::secret(), random_secret()))
    }

    /// The one plain HTTP listener at which the sign-in works, if it was made at one.
    pub(crate) fn listener(&self) -> Option<&str> {
        self.family().split_once('~').map(|(listener, _)| listener)
    }

    pub(crate) fn family_hash(&self) -> String {
        digest(self.family())
    }

    fn family(&self) -> &str {
        self.0.split_once('.').map_or("", |(family, _)| family)
    }

    fn successor(&self, keys: &Keys) -> Self {
        Self(format!("{}.{}", self.family(), keys.successor(&self.0)))
    }
}

impl Authority {
    /// `listener` is the plain HTTP listener that served the page which asks, if one did.
    pub(crate) async fn refresh(
        &self,
        token: &RefreshToken,
        listener: Option<&str>,
    ) -> Result<Grant, Problem> {
        let successor = token.successor(&self.keys());
        let mut standing = self.live_standing(token).await?;
        if token.listener() != listener {
            self.end(&standing.id, Ending::ListenerGone).await?;
            return Err(Ending::ListenerGone.problem());
        }
        if standing.vouched_at.is_some() {
            self.recheck_briefly(&standing.id).await;
            standing = self.live_standing(token).await?;
        }
        if standing.refresh_hash == digest(&token.0) {
            if self.rotate(&standing.id, token, &successor).await? {
                return self.grant(&standing.id, successor);
            }
            // Another request came between the read and the write.
            standing = self.live_standing(token).await?;
        }
        if standing
            .spent_at
            .is_some_and(|spent_at| spent_at >= self.ago(REPEAT_WINDOW))
        {
            return self.grant(&standing.id, successor);
        }
        self.end(&standing.id, Ending::TokenReused).await?;
        Err(Ending::TokenReused.problem())
    }

    /// Ends the sign-in that a refresh or access token belongs to. Other text is no error (RFC
    /// 7009, 2.2).
    pub(crate) async fn revoke(&self, token: String) -> Result<(), Problem> {
        let sign_in = match self.sign_in_of_access_token(&token) {
            Some(id) => Some(id),
            None => self
                .standing(&RefreshToken(token))
                .await?
                .map(|standing| standing.id),
        };
        match sign_in {
            Some(id) => self.end(&id, Ending::Logout).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn prune_spent_tokens(&self) -> Result<(), Problem> {
        let delete = sql::query("DELETE FROM spent_refresh_tokens WHERE spent_at < $1")
            .bind(self.ago(REPEAT_WINDOW));
        delete
            .execute(&self.database)
            .await
            .map(drop)
            .map_err(store_failed)
    }

    async fn live_standing(&self, token: &RefreshToken) -> Result<Standing, Problem> {
        let standing = self.standing(token).await?.ok_or_else(unknown_sign_in)?;
        if let Some(reason) = &standing.ended {
            return Err(Ending::explain(reason));
        }
        if standing.refreshed_at <= self.ago(IDLE_LIFETIME) {
            // With this code a client keeps its tokens, which work again once the clock is right.
            let why = "this sign-in has expired by the relay's clock, which has just jumped \
                       ahead; have its admin check the clock, or run `drover login`";
            if !(self.is_clock_sound)() {
                return Err(Problem::new(ErrorCode::Unreachable, why));
            }
            self.end(&standing.id, Ending::Idle).await?;
            return Err(Ending::Idle.problem());
        }
        Ok(standing)
    }

    async fn standing(&self, token: &RefreshToken) -> Result<Option<Standing>, Problem> {
        let select = sql::query_as(
            "SELECT id, ended, refresh_hash, refreshed_at, vouched_at,
                    (SELECT spent_at FROM spent_refresh_tokens WHERE hash = $2) AS spent_at
             FROM sign_ins WHERE family_hash = $1",
        );
        select
            .bind(token.family_hash())
            .bind(digest(&token.0))
            .fetch_optional(&self.database)
            .await
            .map_err(store_failed)
    }

    /// False if `old` is no longer the unused token of a live sign-in.
    async fn rotate(
        &self,
        id: &str,
        old: &RefreshToken,
        new: &RefreshToken,
    ) -> Result<bool, Problem> {
        let mut tx = self.begin().await?;
        let now = self.now();
        let update = sql::query(
            "UPDATE sign_ins SET refresh_hash = $3, refreshed_at = $4
             WHERE id = $1 AND refresh_hash = $2 AND ended IS NULL",
        );
        let update = update
            .bind(id)
            .bind(digest(&old.0))
            .bind(digest(&new.0))
            .bind(now);
        if update.execute(&mut tx).await.map_err(store_failed)? == 0 {
            return Ok(false);
        }
        let spend = sql::query("INSERT INTO spent_refresh_tokens (hash, spent_at) VALUES ($1, $2)");
        spend
            .bind(digest(&old.0))
            .bind(now)
            .execute(&mut tx)
            .await
            .map_err(store_failed)?;
        tx.commit().await.map_err(store_failed)?;
        Ok(true)
    }
}
