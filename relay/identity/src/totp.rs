//! One-time codes (RFC 6238) as a second factor, with the parameters that every authenticator app
//! has.

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use data_encoding::BASE32_NOPAD;
use drover_database::{self as sql, Transaction};
use drover_proto::{
    ErrorCode, ids,
    v1::{Problem, TotpKey},
};

use crate::{
    context::Context,
    errors::database_failed,
    limits::{FREE_TOTP_GUESSES, TOTP_GUESS_INTERVAL},
    people,
    rate_limit::RateLimiter,
    sealing::SealPurpose,
    types::Caller,
};

pub(crate) const KEY_BYTES: usize = 20;
const STEP_MS: i64 = 30_000;
/// A code may be so many steps early or late, for a phone's clock and a slow typist.
const MAX_DRIFT_STEPS: i64 = 1;

/// Enrols people's keys, and checks their codes.
pub(crate) struct Totp {
    /// Wrong codes are counted by the person's id.
    wrong_guesses: RateLimiter<String>,
}

impl Default for Totp {
    fn default() -> Self {
        Self {
            wrong_guesses: RateLimiter::new(
                "wrong one-time codes were given",
                FREE_TOTP_GUESSES,
                TOTP_GUESS_INTERVAL,
            ),
        }
    }
}

struct StoredKey {
    sealed: Vec<u8>,
    confirmed: bool,
}

sql::from_row!(StoredKey { sealed, confirmed });

impl Totp {
    pub(crate) async fn confirm(
        &self,
        cx: &Context,
        caller: &Caller,
        typed: &str,
    ) -> Result<(), Problem> {
        let key = stored_key(cx, &caller.person_id)
            .await?
            .filter(|key| !key.confirmed);
        let key = key.ok_or_else(|| {
            Problem::invalid("no key awaits a code; `drover totp enrol` makes one")
        })?;
        self.spend_own(cx, caller, &key, typed).await?;
        cx.events
            .acted(&caller.name, "enrol_totp", &caller.name, "");
        Ok(())
    }

    pub(crate) async fn remove(
        &self,
        cx: &Context,
        caller: &Caller,
        typed: &str,
    ) -> Result<(), Problem> {
        let key = stored_key(cx, &caller.person_id)
            .await?
            .filter(|key| key.confirmed);
        let key = key.ok_or_else(|| {
            Problem::invalid("you have no second factor; `drover totp enrol` makes one")
        })?;
        self.spend_own(cx, caller, &key, typed).await?;
        let mut tx = cx.begin().await?;
        forget_totp(&mut tx, &caller.person_id).await?;
        tx.commit().await.map_err(database_failed)?;
        cx.events
            .acted(&caller.name, "remove_totp", &caller.name, "");
        Ok(())
    }

    /// Checks the code of somebody who is signed in already, if they have a second factor.
    pub(crate) async fn check_signed_in(
        &self,
        cx: &Context,
        caller: &Caller,
        typed: &str,
    ) -> Result<(), Problem> {
        let Some(key) = stored_key(cx, &caller.person_id)
            .await?
            .filter(|key| key.confirmed)
        else {
            return Ok(());
        };
        if typed.trim().is_empty() {
            let reason =
                "this also needs the code from your authenticator app; give it with --totp";
            return Err(Problem::new(ErrorCode::TotpRequired, reason));
        }
        self.spend_own(cx, caller, &key, typed).await
    }

    /// Checks the code of somebody who is signing in, and returns whether they have a second
    /// factor.
    pub(crate) async fn check_signing_in(
        &self,
        cx: &Context,
        person_id: &str,
        typed: &str,
    ) -> Result<bool, Problem> {
        let Some(key) = stored_key(cx, person_id).await?.filter(|key| key.confirmed) else {
            return Ok(false);
        };
        if typed.trim().is_empty() {
            return Err(Problem::new(
                ErrorCode::TotpRequired,
                "this account also needs the code from its authenticator app",
            ));
        }
        if self.spend(cx, person_id, &key, typed).await? {
            Ok(true)
        } else {
            Err(wrong_code(ErrorCode::NotSignedIn))
        }
    }

    async fn spend_own(
        &self,
        cx: &Context,
        caller: &Caller,
        key: &StoredKey,
        typed: &str,
    ) -> Result<(), Problem> {
        if self.spend(cx, &caller.person_id, key, typed).await? {
            Ok(())
        } else {
            Err(wrong_code(ErrorCode::NotAllowed))
        }
    }

    /// Returns whether the code is right and unused, and uses it up. Such a code also confirms its
    /// key.
    async fn spend(
        &self,
        cx: &Context,
        person_id: &str,
        key: &StoredKey,
        typed: &str,
    ) -> Result<bool, Problem> {
        let secret = cx
            .sealing
            .open(SealPurpose::Totp { person_id }, &key.sealed)
            .ok_or_else(unreadable_key)?;
        let guess = self
            .wrong_guesses
            .charge(Some(person_id.to_owned()), cx.clock.now())?;
        let Some(step) = step_of(&secret, typed, cx.clock.now()) else {
            return Ok(false);
        };
        let update = sql::query(
            "UPDATE totp_keys SET last_step = $3, confirmed = TRUE WHERE person_id = $1 AND \
             secret = $2 AND last_step < $3",
        );
        let updated = update
            .bind(person_id)
            .bind(&key.sealed[..])
            .bind(step)
            .execute(&cx.database)
            .await;
        let is_new = updated.map_err(database_failed)? == 1;
        if is_new {
            self.wrong_guesses.refund(guess);
        }
        Ok(is_new)
    }
}

pub(crate) async fn enrol(cx: &Context, caller: &Caller) -> Result<TotpKey, Problem> {
    people::require_local_account(cx, &caller.person_id).await?;
    let secret = ids::random::<KEY_BYTES>();
    let sealed = cx.sealing.seal(
        SealPurpose::Totp {
            person_id: &caller.person_id,
        },
        &secret,
    );
    let insert = sql::query(
        "INSERT INTO totp_keys (person_id, secret) VALUES ($1, $2)
         ON CONFLICT (person_id) DO UPDATE SET secret = $2, last_step = 0
         WHERE NOT totp_keys.confirmed",
    );
    let inserted = insert
        .bind(&caller.person_id)
        .bind(&sealed[..])
        .execute(&cx.database)
        .await;
    if inserted.map_err(database_failed)? == 0 {
        return Err(Problem::invalid(
            "you have a second factor; first run `drover totp remove CODE`",
        ));
    }
    let secret = BASE32_NOPAD.encode(&secret);
    let issuer = format!("Drover%20{}", cx.keys.current().relay_id);
    Ok(TotpKey {
        uri: format!(
            "otpauth://totp/{issuer}:{}?secret={secret}&issuer={issuer}",
            caller.name
        ),
        secret,
    })
}

async fn stored_key(cx: &Context, person_id: &str) -> Result<Option<StoredKey>, Problem> {
    let select =
        sql::query_as("SELECT secret AS sealed, confirmed FROM totp_keys WHERE person_id = $1");
    select
        .bind(person_id)
        .fetch_optional(&cx.database)
        .await
        .map_err(database_failed)
}

pub(crate) async fn forget_totp(db: &mut Transaction, person_id: &str) -> Result<(), Problem> {
    let delete = sql::query("DELETE FROM totp_keys WHERE person_id = $1");
    delete
        .bind(person_id)
        .execute(db)
        .await
        .map_err(database_failed)?;
    Ok(())
}

/// Returns the latest step near `now` that has this code. Apps show a code with a space in it.
fn step_of(secret: &[u8], typed: &str, now: i64) -> Option<i64> {
    let typed: String = typed.split_whitespace().collect();
    let fits = |step: &i64| {
        verify_slices_are_equal(code_at(secret, *step).as_bytes(), typed.as_bytes()).is_ok()
    };
    (-MAX_DRIFT_STEPS..=MAX_DRIFT_STEPS)
        .rev()
        .map(|drift| now / STEP_MS + drift)
        .find(fits)
}

/// Computes a code as RFC 4226, 5.3, says.
fn code_at(secret: &[u8], step: i64) -> String {
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret),
        &step.to_be_bytes(),
    );
    let tag = tag.as_ref();
    let offset = usize::from(tag[19] & 0xf);
    let word = [
        tag[offset],
        tag[offset + 1],
        tag[offset + 2],
        tag[offset + 3],
    ];
    let number = u32::from_be_bytes(word) & 0x7fff_ffff;
    format!("{:06}", number % 1_000_000)
}

fn unreadable_key() -> Problem {
    let reason = "the relay cannot read your second factor, because its file sign-in.key has been \
                  lost or replaced; an admin must put that back, or in a cluster let a relay lead \
                  that has it. Failing that, they can run `drover people reset-totp`, and the \
                  owner `drover recover-owner`";
    Problem::new(ErrorCode::NotSignedIn, reason)
}

fn wrong_code(code: ErrorCode) -> Problem {
    Problem::new(
        code,
        "the one-time code is wrong or has been used; wait for the next one, and check the app's \
         clock",
    )
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn codes_are_those_of_rfc_6238_appendix_b() {
        for (seconds, expected) in [
            (59, "287082"),
            (1_111_111_109, "081804"),
            (20_000_000_000, "353130"),
        ] {
            assert_eq!(
                code_at(b"12345678901234567890", seconds * 1000 / STEP_MS),
                expected
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_code_fits_only_within_a_step_of_its_own(
            secret: [u8; 20],
            now in 1_000_000..4_000_000_000_000i64,
            off in -4..=4i64,
        ) {
            let step = now / STEP_MS + off;
            let mut typed = code_at(&secret, step);
            typed.insert(3, ' ');
            let expected = (off.abs() <= MAX_DRIFT_STEPS).then_some(step);
            prop_assert_eq!(step_of(&secret, &typed, now), expected);
        }
    }
}
