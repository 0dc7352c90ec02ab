//! Access tokens and tickets: JWTs that name a sign-in.

use std::time::Duration;

use drover_proto::{ErrorCode, ids, limits::TICKET_LIFETIME, v1::Problem};
use serde::{Deserialize, Serialize};

use crate::{
    Authority, Caller, Grant, Ticket, keys::digest, limits::ACCESS_TOKEN_LIFETIME, not_signed_in,
    refresh::RefreshToken, sign_ins::Ending,
};

#[derive(Serialize, Deserialize)]
struct Claims {
    #[serde(flatten)]
    class: Class,
    aud: String,
    sid: String,
    exp: u64,
    /// Sets apart tokens issued in the same second; clients compare them to see who has refreshed.
    jti: String,
    /// The only plain HTTP listener at which the token works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    listener: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(tag = "class", rename_all = "snake_case")]
pub(crate) enum Class {
    Access,
    Ticket { node: String },
    Pairing { challenge: String, client: String },
}

impl Authority {
    /// For a call that did not come by plain HTTP.
    pub async fn authenticate(&self, access_token: &str) -> Result<Caller, Problem> {
        self.authenticate_at(None, access_token).await
    }

    /// `listener` is the plain HTTP listener that the call came by. Costs one signature check and
    /// one read by primary key.
    pub async fn authenticate_at(
        &self,
        listener: Option<&str>,
        access_token: &str,
    ) -> Result<Caller, Problem> {
        let claims = self.claims(access_token, &Class::Access);
        let claims =
            claims.ok_or_else(|| not_signed_in("this is not an access token from this relay"))?;
        self.remaining(&claims)
            .ok_or_else(|| not_signed_in("the access token has expired"))?;
        if claims.listener.is_some() && claims.listener.as_deref() != listener {
            return Err(Ending::ListenerGone.problem());
        }
        self.live_sign_in(&claims.sid).await
    }

    /// A ticket that admits only the node with this public key, and only to this relay.
    pub fn issue_ticket(&self, caller: &Caller, node_key: &[u8]) -> Result<String, Problem> {
        self.issue(
            Class::Ticket {
                node: digest(node_key),
            },
            &caller.sign_in,
            TICKET_LIFETIME,
        )
    }

    pub async fn check_ticket(&self, ticket: &str, node_key: &[u8]) -> Result<Ticket, Problem> {
        let refused = |cause| {
            Problem::new(
                ErrorCode::NotSignedIn,
                format!("the ticket {cause}; ask for a new one"),
            )
        };
        let claims = self.claims(
            ticket,
            &Class::Ticket {
                node: digest(node_key),
            },
        );
        let claims = claims.ok_or_else(|| refused("was not issued by this relay for this node"))?;
        let remaining = self
            .remaining(&claims)
            .ok_or_else(|| refused("has expired"))?;
        let Caller {
            person_id,
            name,
            sign_in,
            ..
        } = self.live_sign_in(&claims.sid).await?;
        // A clock that was set back must not stretch a link's lease.
        Ok(Ticket {
            person_id,
            name,
            sign_in,
            remaining: remaining.min(TICKET_LIFETIME),
        })
    }

    pub(crate) fn grant(
        &self,
        sign_in: &str,
        refresh_token: RefreshToken,
    ) -> Result<Grant, Problem> {
        let listener = refresh_token.listener().map(str::to_owned);
        let claims = Claims {
            listener,
            ..self.new_claims(Class::Access, sign_in, ACCESS_TOKEN_LIFETIME)
        };
        let access_token = self.keys().sign(&claims)?;
        Ok(Grant {
            access_token,
            refresh_token: refresh_token.0,
            expires_in: ACCESS_TOKEN_LIFETIME,
        })
    }

    /// The sign-in that an access token names, even an expired one.
    pub(crate) fn sign_in_of_access_token(&self, token: &str) -> Option<String> {
        self.claims(token, &Class::Access).map(|claims| claims.sid)
    }

    /// Whose a token is and how long it lasts, if it holds.
    pub(crate) async fn holder(
        &self,
        token: &str,
        class: &Class,
    ) -> Result<Option<(Caller, Duration)>, Problem> {
        let unexpired = self
            .claims(token, class)
            .and_then(|claims| Some((self.remaining(&claims)?, claims.sid)));
        let Some((remaining, sign_in)) = unexpired else {
            return Ok(None);
        };
        match self.live_sign_in(&sign_in).await {
            Err(problem) if problem.code() == ErrorCode::NotSignedIn => Ok(None),
            found => Ok(Some((found?, remaining))),
        }
    }

    pub(crate) fn issue(
        &self,
        class: Class,
        sign_in: &str,
        lifetime: Duration,
    ) -> Result<String, Problem> {
        self.keys().sign(&self.new_claims(class, sign_in, lifetime))
    }

    fn new_claims(&self, class: Class, sign_in: &str, lifetime: Duration) -> Claims {
        let exp = (self.since_epoch() + lifetime).as_secs();
        Claims {
            class,
            aud: self.keys().relay_id.clone(),
            sid: sign_in.into(),
            exp,
            jti: ids::secret(),
            listener: None,
        }
    }

    fn claims(&self, token: &str, class: &Class) -> Option<Claims> {
        self.keys()
            .verify::<Claims>(token)
            .filter(|claims| claims.class == *class)
    }

    fn remaining(&self, claims: &Claims) -> Option<Duration> {
        Duration::from_secs(claims.exp)
            .checked_sub(self.since_epoch())
            .filter(|left| !left.is_zero())
    }

    fn since_epoch(&self) -> Duration {
        Duration::from_millis((self.clock)())
    }
}
