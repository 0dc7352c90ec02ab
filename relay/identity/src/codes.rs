//! Authorisation codes: issued for proof of who somebody is, and exchanged once for a sign-in.

use std::{net::IpAddr, ops::RangeInclusive};

use drover_database as sql;
use drover_proto::{ids, time::millis, v1::Problem};
use serde::{Deserialize, Serialize};

use crate::{
    Authority, Grant, Scope,
    keys::digest,
    limits::CODE_LIFETIME,
    not_signed_in,
    passwords::wrong_password,
    sign_ins::{Ending, NewSignIn, unknown_sign_in},
    store_failed,
};

/// RFC 7636, 4.1.
const VERIFIER_CHARS: RangeInclusive<usize> = 43..=128;

/// What a code is bound to.
#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) scope: Scope,
    pub(crate) challenge: String,
    pub(crate) redirect_uri: String,
}

/// Somebody has shown who they are.
pub(crate) struct Proof {
    pub(crate) person_id: String,
    /// The one that was checked. A provider's people have an empty one.
    pub(crate) password_hash: String,
    pub(crate) how: String,
    /// The provider's tokens, as they are stored.
    pub(crate) voucher: Option<String>,
}

struct Issued {
    person_id: String,
    name: String,
    scope: String,
    challenge: String,
    redirect_uri: String,
    expires_at: i64,
    how: String,
    voucher: Option<String>,
    parent: Option<String>,
}

sql::from_row!(Issued {
    person_id,
    name,
    scope,
    challenge,
    redirect_uri,
    expires_at,
    how,
    voucher,
    parent
});

impl Issued {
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

impl Authority {
    pub(crate) async fn issue_code(&self, proof: &Proof, terms: &Terms) -> Result<String, Problem> {
        let code = ids::secret();
        // The condition refuses a person who was disabled, or a password that was changed, since
        // the check.
        let insert = sql::query(
            "INSERT INTO authorisation_codes (hash, person_id, scope, challenge, redirect_uri, expires_at, how, voucher)
             SELECT $1, id, $2, $3, $4, $5, $8, $9 FROM people WHERE id = $6 AND password_hash = $7 AND active",
        );
        let insert = insert
            .bind(digest(&code))
            .bind(terms.scope.name())
            .bind(&terms.challenge);
        let insert = insert
            .bind(&terms.redirect_uri)
            .bind(self.now() + millis(CODE_LIFETIME) as i64);
        let insert = insert.bind(&proof.person_id).bind(&proof.password_hash);
        let inserted = insert
            .bind(&proof.how)
            .bind(proof.voucher.as_ref())
            .execute(&self.database)
            .await;
        if inserted.map_err(store_failed)? == 0 {
            Err(wrong_password())
        } else {
            Ok(code)
        }
    }

    /// Any attempt spends the code, so a verifier cannot be guessed at. With a `listener`, the
    /// sign-in works only there.
    pub(crate) async fn redeem(
        &self,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
        from: Option<IpAddr>,
        listener: Option<&str>,
    ) -> Result<Grant, Problem> {
        let hash = digest(code);
        let issued = self.issued(&hash).await?;
        let scope = Scope::named(&issued.scope).ok_or_else(unknown_sign_in)?;
        let new = NewSignIn::generate(
            issued.person_id.clone(),
            scope,
            issued.voucher.clone(),
            listener,
        );
        let mut tx = self.begin().await?;
        let spend = sql::query(
            "UPDATE authorisation_codes SET spent = TRUE, sign_in = $2, voucher = NULL WHERE hash \
             = $1 AND NOT spent",
        );
        if spend
            .bind(&hash)
            .bind(&new.id)
            .execute(&mut tx)
            .await
            .map_err(store_failed)?
            == 0
        {
            tx.rollback().await.map_err(store_failed)?;
            self.end_issue_of(&hash).await?;
            return Err(not_signed_in(
                "the authorisation code has been used already",
            ));
        }
        let mut verdict = issued.check(verifier, redirect_uri, self.now());
        if verdict.is_ok()
            && !new
                .store(&mut tx, issued.parent.as_deref(), self.now())
                .await?
        {
            verdict = Err(not_signed_in("the sign-in that made this link has ended"));
        }
        tx.commit().await.map_err(store_failed)?;
        verdict.and_then(|()| self.signed_in(new, issued.name, issued.how, from))
    }

    pub(crate) async fn prune_codes(&self) -> Result<(), Problem> {
        let delete =
            sql::query("DELETE FROM authorisation_codes WHERE expires_at <= $1").bind(self.now());
        delete
            .execute(&self.database)
            .await
            .map(drop)
            .map_err(store_failed)
    }

    async fn issued(&self, hash: &str) -> Result<Issued, Problem> {
        let select = sql::query_as(
            "SELECT person_id, name, scope, challenge, redirect_uri, expires_at, how, voucher, parent
             FROM authorisation_codes JOIN people ON people.id = person_id WHERE hash = $1",
        );
        let issued = select
            .bind(hash)
            .fetch_optional(&self.database)
            .await
            .map_err(store_failed)?;
        issued.ok_or_else(|| {
            not_signed_in("the authorisation code has expired, or is not from this relay")
        })
    }

    /// Two parties hold a code that comes twice, and the thief may have been first (RFC 6749,
    /// 4.1.2).
    async fn end_issue_of(&self, hash: &str) -> Result<(), Problem> {
        let select = sql::query_scalar::<String>(
            "SELECT sign_in FROM authorisation_codes WHERE hash = $1 AND spent",
        );
        match select
            .bind(hash)
            .fetch_optional(&self.database)
            .await
            .map_err(store_failed)?
        {
            Some(sign_in) => self.end(&sign_in, Ending::CodeReplayed).await,
            None => Ok(()),
        }
    }
}
