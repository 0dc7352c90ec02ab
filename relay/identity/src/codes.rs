//! Authorisation codes: issued for proof of who somebody is, and exchanged once for a sign-in.

use std::{net::IpAddr, ops::RangeInclusive};

use drover_database as sql;
use drover_proto::{ids, time::millis, v1::Problem};
use serde::{Deserialize, Serialize};

use crate::{
    context::Context,
    end_reason::EndReason,
    errors::{database_failed, not_signed_in, unknown_sign_in, wrong_password},
    limits::CODE_LIFETIME,
    secrets::digest,
    sign_ins::{self, NewSignIn},
    tokens,
    types::{Grant, Scope},
};

/// RFC 7636, 4.1, sets this length.
const VERIFIER_CHARS: RangeInclusive<usize> = 43..=128;

/// What a code is bound to.
#[derive(Serialize, Deserialize)]
pub(crate) struct CodeBinding {
    pub(crate) scope: Scope,
    pub(crate) challenge: String,
    pub(crate) redirect_uri: String,
}

/// Proof that somebody has shown who they are.
pub(crate) struct Authentication {
    pub(crate) person_id: String,
    /// This is the hash that was checked. A provider's people have an empty one.
    pub(crate) password_hash: String,
    pub(crate) how: String,
    /// These are the provider's tokens, sealed as they are stored.
    pub(crate) provider_tokens: Option<String>,
}

struct IssuedCode {
    person_id: String,
    name: String,
    scope: String,
    challenge: String,
    redirect_uri: String,
    expires_at: i64,
    how: String,
    provider_tokens: Option<String>,
    parent: Option<String>,
}

sql::from_row!(IssuedCode {
    person_id,
    name,
    scope,
    challenge,
    redirect_uri,
    expires_at,
    how,
    provider_tokens,
    parent
});

impl IssuedCode {
    fn check(&self, verifier: &str, redirect_uri: &str, now: i64) -> Result<(), Problem> {
        if now >= self.expires_at {
            Err(not_signed_in("the authorisation code has expired"))
        } else if redirect_uri != self.redirect_uri {
            Err(not_signed_in(
                "the authorisation code was issued for another redirect address",
            ))
        } else if !VERIFIER_CHARS.contains(&verifier.len()) || digest(verifier) != self.challenge {
            Err(not_signed_in(
                "the PKCE verifier does not fit the authorisation code",
            ))
        } else {
            Ok(())
        }
    }
}

pub(crate) async fn issue(
    cx: &Context,
    authentication: &Authentication,
    binding: &CodeBinding,
) -> Result<String, Problem> {
    let code = ids::secret();
    // The condition refuses a person who was disabled, or a password that was changed, since
    // the check.
    let insert = sql::query(
        "INSERT INTO authorisation_codes
             (hash, person_id, scope, challenge, redirect_uri, expires_at, how, voucher)
         SELECT $1, id, $2, $3, $4, $5, $8, $9 FROM people
         WHERE id = $6 AND password_hash = $7 AND active",
    );
    let inserted = insert
        .bind(digest(&code))
        .bind(binding.scope.name())
        .bind(&binding.challenge)
        .bind(&binding.redirect_uri)
        .bind(cx.clock.now() + millis(CODE_LIFETIME) as i64)
        .bind(&authentication.person_id)
        .bind(&authentication.password_hash)
        .bind(&authentication.how)
        .bind(authentication.provider_tokens.as_ref())
        .execute(&cx.database)
        .await;
    if inserted.map_err(database_failed)? == 0 {
        Err(wrong_password())
    } else {
        Ok(code)
    }
}

/// Trades a code for a sign-in. Any try spends the code, so a verifier cannot be guessed at.
/// With a `listener`, the sign-in works only there.
pub(crate) async fn redeem(
    cx: &Context,
    code: &str,
    verifier: &str,
    redirect_uri: &str,
    from: Option<IpAddr>,
    listener: Option<&str>,
) -> Result<Grant, Problem> {
    let hash = digest(code);
    let issued = find_issued(cx, &hash).await?;
    let scope = Scope::named(&issued.scope).ok_or_else(unknown_sign_in)?;
    let new = NewSignIn::generate(
        issued.person_id.clone(),
        scope,
        issued.provider_tokens.clone(),
        listener,
    );
    let mut tx = cx.begin().await?;
    if !spend(&mut tx, &hash, &new.id).await? {
        tx.rollback().await.map_err(database_failed)?;
        end_replayed(cx, &hash).await?;
        return Err(not_signed_in(
            "the authorisation code has been used already",
        ));
    }
    let mut checked = issued.check(verifier, redirect_uri, cx.clock.now());
    if checked.is_ok() {
        let is_stored = new
            .store(&mut tx, issued.parent.as_deref(), cx.clock.now())
            .await?;
        if !is_stored {
            checked = Err(not_signed_in("the sign-in that made this link has ended"));
        }
    }
    // This is committed even if the check failed, so that the code stays spent.
    tx.commit().await.map_err(database_failed)?;
    checked?;
    tokens::grant_first(cx, new, issued.name, issued.how, from)
}

/// Returns false if the code was spent already.
async fn spend(tx: &mut sql::Transaction, hash: &str, sign_in: &str) -> Result<bool, Problem> {
    let update = sql::query(
        "UPDATE authorisation_codes SET spent = TRUE, sign_in = $2, voucher = NULL WHERE hash \
         = $1 AND NOT spent",
    );
    let updated = update.bind(hash).bind(sign_in).execute(tx).await;
    Ok(updated.map_err(database_failed)? != 0)
}

pub(crate) async fn prune(cx: &Context) -> Result<(), Problem> {
    let delete =
        sql::query("DELETE FROM authorisation_codes WHERE expires_at <= $1").bind(cx.clock.now());
    delete
        .execute(&cx.database)
        .await
        .map_err(database_failed)?;
    Ok(())
}

async fn find_issued(cx: &Context, hash: &str) -> Result<IssuedCode, Problem> {
    let select = sql::query_as(
        "SELECT person_id, name, scope, challenge, redirect_uri, expires_at, how, parent,
                voucher AS provider_tokens
         FROM authorisation_codes JOIN people ON people.id = person_id WHERE hash = $1",
    );
    let issued = select
        .bind(hash)
        .fetch_optional(&cx.database)
        .await
        .map_err(database_failed)?;
    issued.ok_or_else(|| {
        not_signed_in("the authorisation code has expired, or is not from this relay")
    })
}

/// Ends the sign-in that a code has bought. Two parties hold a code that comes twice, and the
/// thief may have been first (RFC 6749, 4.1.2).
async fn end_replayed(cx: &Context, hash: &str) -> Result<(), Problem> {
    let select = sql::query_scalar::<String>(
        "SELECT sign_in FROM authorisation_codes WHERE hash = $1 AND spent",
    );
    let bought = select
        .bind(hash)
        .fetch_optional(&cx.database)
        .await
        .map_err(database_failed)?;
    match bought {
        Some(sign_in) => sign_ins::end(cx, &sign_in, EndReason::CodeReplayed).await,
        None => Ok(()),
    }
}
