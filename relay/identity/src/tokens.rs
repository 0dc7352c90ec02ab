//! Access tokens and tickets: JWTs that name a sign-in.

use std::{net::IpAddr, time::Duration};

use drover_proto::{ErrorCode, ids, limits::TICKET_LIFETIME, v1::Problem};
use serde::{Deserialize, Serialize};

use crate::{
    context::Context,
    end_reason::EndReason,
    errors::not_signed_in,
    events::Event,
    limits::ACCESS_TOKEN_LIFETIME,
    refresh_token::RefreshToken,
    secrets::digest,
    sign_ins::{self, NewSignIn},
    types::{Caller, Grant, Ticket},
};

#[derive(Serialize, Deserialize)]
struct Claims {
    #[serde(flatten)]
    class: TokenClass,
    aud: String,
    sid: String,
    exp: u64,
    /// This sets apart tokens issued in the same second. Clients compare them to see who has
    /// refreshed.
    jti: String,
    /// If this is set, the token works only at that plain HTTP listener.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    listener: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(tag = "class", rename_all = "snake_case")]
pub(crate) enum TokenClass {
    Access,
    Ticket { node: String },
    Pairing { challenge: String, client: String },
}

pub(crate) async fn authenticate(
    cx: &Context,
    listener: Option<&str>,
    access_token: &str,
) -> Result<Caller, Problem> {
    let claims = verified_claims(cx, access_token, &TokenClass::Access);
    let claims =
        claims.ok_or_else(|| not_signed_in("this is not an access token from this relay"))?;
    if remaining(cx, &claims).is_none() {
        return Err(not_signed_in("the access token has expired"));
    }
    if claims.listener.is_some() && claims.listener.as_deref() != listener {
        return Err(EndReason::ListenerGone.problem());
    }
    sign_ins::live(cx, &claims.sid).await
}

pub(crate) fn issue_ticket(
    cx: &Context,
    caller: &Caller,
    node_key: &[u8],
) -> Result<String, Problem> {
    let class = TokenClass::Ticket {
        node: digest(node_key),
    };
    issue(cx, class, &caller.sign_in, TICKET_LIFETIME)
}

pub(crate) async fn check_ticket(
    cx: &Context,
    ticket: &str,
    node_key: &[u8],
) -> Result<Ticket, Problem> {
    let refused = |cause| {
        Problem::new(
            ErrorCode::NotSignedIn,
            format!("the ticket {cause}; ask for a new one"),
        )
    };
    let class = TokenClass::Ticket {
        node: digest(node_key),
    };
    let claims = verified_claims(cx, ticket, &class)
        .ok_or_else(|| refused("was not issued by this relay for this node"))?;
    let remaining = remaining(cx, &claims).ok_or_else(|| refused("has expired"))?;
    let Caller {
        person_id,
        name,
        sign_in,
        ..
    } = sign_ins::live(cx, &claims.sid).await?;
    // A clock that was set back must not stretch a link's lease.
    Ok(Ticket {
        person_id,
        name,
        sign_in,
        remaining: remaining.min(TICKET_LIFETIME),
    })
}

/// Reports a new sign-in, and returns its first tokens. Call it once the sign-in is committed.
pub(crate) fn grant_first(
    cx: &Context,
    new: NewSignIn,
    person: String,
    how: String,
    from: Option<IpAddr>,
) -> Result<Grant, Problem> {
    cx.events.report(Event::SignedIn {
        person,
        sign_in: new.id.clone(),
        scope: new.scope,
        how,
        from,
    });
    grant(cx, &new.id, new.token)
}

/// Pairs a refresh token with a new access token.
pub(crate) fn grant(
    cx: &Context,
    sign_in: &str,
    refresh_token: RefreshToken,
) -> Result<Grant, Problem> {
    let listener = refresh_token.listener().map(str::to_owned);
    let claims = Claims {
        listener,
        ..new_claims(cx, TokenClass::Access, sign_in, ACCESS_TOKEN_LIFETIME)
    };
    let access_token = cx.keys.current().sign(&claims)?;
    Ok(Grant {
        access_token,
        refresh_token: refresh_token.0,
        expires_in: ACCESS_TOKEN_LIFETIME,
    })
}

/// Returns the sign-in that an access token names, even an expired one.
pub(crate) fn sign_in_of_access_token(cx: &Context, token: &str) -> Option<String> {
    verified_claims(cx, token, &TokenClass::Access).map(|claims| claims.sid)
}

/// Returns whose a token is and how long it lasts, if it is valid.
pub(crate) async fn holder(
    cx: &Context,
    token: &str,
    class: &TokenClass,
) -> Result<Option<(Caller, Duration)>, Problem> {
    let Some(claims) = verified_claims(cx, token, class) else {
        return Ok(None);
    };
    let Some(remaining) = remaining(cx, &claims) else {
        return Ok(None);
    };
    match sign_ins::live(cx, &claims.sid).await {
        Err(problem) if problem.code() == ErrorCode::NotSignedIn => Ok(None),
        found => Ok(Some((found?, remaining))),
    }
}

pub(crate) fn issue(
    cx: &Context,
    class: TokenClass,
    sign_in: &str,
    lifetime: Duration,
) -> Result<String, Problem> {
    cx.keys
        .current()
        .sign(&new_claims(cx, class, sign_in, lifetime))
}

fn new_claims(cx: &Context, class: TokenClass, sign_in: &str, lifetime: Duration) -> Claims {
    let exp = (cx.clock.since_epoch() + lifetime).as_secs();
    Claims {
        class,
        aud: cx.keys.current().relay_id.clone(),
        sid: sign_in.into(),
        exp,
        jti: ids::secret(),
        listener: None,
    }
}

fn verified_claims(cx: &Context, token: &str, class: &TokenClass) -> Option<Claims> {
    cx.keys
        .current()
        .verify::<Claims>(token)
        .filter(|claims| claims.class == *class)
}

/// Returns `None` if the token has expired.
fn remaining(cx: &Context, claims: &Claims) -> Option<Duration> {
    Duration::from_secs(claims.exp)
        .checked_sub(cx.clock.since_epoch())
        .filter(|left| !left.is_zero())
}
