//! Checking a password, and changing one's own.

use std::net::IpAddr;

use drover_database as sql;
use drover_proto::{
    ErrorCode, ids,
    v1::{Problem, SetPasswordRequest},
};

use crate::{
    codes::Authentication,
    context::{Context, run_to_completion},
    end_reason::EndReason,
    errors::{database_failed, wrong_password},
    hashing::Hasher,
    limits::{FREE_GUESSES, GUESS_INTERVAL, MAX_PASSWORD_CHARS, MIN_PASSWORD_CHARS},
    pending::Pending,
    people::{self, store_password},
    rate_limit::RateLimiter,
    sign_ins::{self, SignInFilter, end_all},
    totp::Totp,
    types::{Caller, Scope},
};

/// Checks passwords, and the second factor of those who have one.
pub(crate) struct Passwords {
    pub(crate) totp: Totp,
    wrong_guesses: RateLimiter<IpAddr>,
    /// These people have given the right password, and have yet to give the right one-time code.
    awaiting_code: Pending<VerifiedPassword>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self {
            totp: Totp::default(),
            wrong_guesses: RateLimiter::new(
                "wrong passwords came from this address",
                FREE_GUESSES,
                GUESS_INTERVAL,
            ),
            awaiting_code: Pending::default(),
        }
    }
}

/// What a person typed to sign in.
pub(crate) struct Credentials<'a> {
    pub(crate) user: &'a str,
    pub(crate) password: &'a str,
    pub(crate) totp: &'a str,
    /// This comes from an earlier [`FailedSignIn`], in place of the name and the password.
    pub(crate) resume: &'a str,
}

/// The first half of a sign-in.
#[derive(Clone)]
struct VerifiedPassword {
    person_id: String,
    name: String,
    password_hash: String,
}

/// Why a sign-in form is shown again.
pub(crate) struct FailedSignIn {
    pub(crate) problem: Problem,
    /// This is present if only the one-time code was at fault. It lets the form ask for nothing but
    /// that.
    pub(crate) resume: Option<String>,
}

impl From<Problem> for FailedSignIn {
    fn from(problem: Problem) -> Self {
        Self {
            problem,
            resume: None,
        }
    }
}

impl Passwords {
    pub(crate) async fn set_password(
        &self,
        cx: &Context,
        caller: &Caller,
        request: &SetPasswordRequest,
        from: Option<IpAddr>,
    ) -> Result<(), Problem> {
        if caller.scope != Scope::Operator {
            let message = "a node's sign-in cannot change a password; run `drover login` first";
            return Err(Problem::new(ErrorCode::NotAllowed, message));
        }
        people::require_local_account(cx, &caller.person_id).await?;
        // The new password is checked first, so that a bad one does not spend a one-time code.
        let hash = hash_new_password(&cx.hasher, &request.password).await?;
        self.check_current_password(cx, caller, &request.current, from)
            .await?;
        self.totp.check_signed_in(cx, caller, &request.totp).await?;
        let cx = cx.clone();
        let caller = caller.clone();
        run_to_completion(async move {
            let mut tx = cx.begin().await?;
            store_password(&mut tx, &caller.person_id, &hash).await?;
            let others = SignInFilter::OperatorsExcept(&caller.sign_in);
            let ended = end_all(
                &mut tx,
                &caller.person_id,
                others,
                EndReason::PasswordChanged,
            )
            .await?;
            tx.commit().await.map_err(database_failed)?;
            cx.events
                .acted(&caller.name, "set_password", &caller.name, "");
            sign_ins::report_ended(&cx, ended, EndReason::PasswordChanged);
            Ok(())
        })
        .await
    }

    async fn check_current_password(
        &self,
        cx: &Context,
        caller: &Caller,
        typed: &str,
        from: Option<IpAddr>,
    ) -> Result<(), Problem> {
        if typed.is_empty() {
            return Err(Problem::invalid(
                "a change of password needs the current one; use a newer `drover passwd`",
            ));
        }
        let select = sql::query_scalar::<String>("SELECT password_hash FROM people WHERE id = $1");
        let hash = select
            .bind(&caller.person_id)
            .fetch_one(&cx.database)
            .await
            .map_err(database_failed)?;
        let permit = cx.hasher.permit().await?;
        let guess = self.wrong_guesses.charge_address(from, cx.clock.now())?;
        if !permit.verify(typed, Some(hash)).await? {
            let reason = "the current password is wrong, so nothing was changed. If it is \
                          forgotten, an admin runs `drover people reset-password`, and the owner \
                          runs `drover recover-owner` on the relay's host";
            return Err(Problem::new(ErrorCode::NotAllowed, reason));
        }
        self.wrong_guesses.refund(guess);
        Ok(())
    }

    /// Checks what a terminal sends. It sends everything again after a refusal.
    pub(crate) async fn check_credentials(
        &self,
        cx: &Context,
        given: Credentials<'_>,
        from: Option<IpAddr>,
    ) -> Result<Authentication, Problem> {
        let verified = self.check_password(cx, &given, from).await?;
        self.check_code(cx, &verified, given.totp, from).await
    }

    /// Checks what a browser sends. A page cannot keep a password across a refusal, so the relay
    /// remembers that it was right.
    pub(crate) async fn check_form(
        &self,
        cx: &Context,
        given: Credentials<'_>,
        from: Option<IpAddr>,
    ) -> Result<Authentication, FailedSignIn> {
        let verified = if given.resume.is_empty() {
            self.check_password(cx, &given, from).await?
        } else {
            let remembered = self
                .awaiting_code
                .with(given.resume, cx.clock.now(), |verified| {
                    Some(verified.clone())
                });
            remembered.ok_or_else(|| {
                Problem::new(
                    ErrorCode::NotSignedIn,
                    "this sign-in has lapsed; give your password again",
                )
            })?
        };
        let problem = match self.check_code(cx, &verified, given.totp, from).await {
            Ok(authentication) => {
                self.awaiting_code.take(given.resume, cx.clock.now());
                return Ok(authentication);
            }
            Err(problem) => problem,
        };
        // The key stays the same, so that wrong codes do not put its lapse off.
        let resume = if given.resume.is_empty() {
            let key = ids::secret();
            // If too many are pending, the form asks for the password again.
            let inserted = self
                .awaiting_code
                .insert(key.clone(), verified, cx.clock.now());
            inserted.is_ok().then_some(key)
        } else {
            Some(given.resume.to_owned())
        };
        Err(FailedSignIn { problem, resume })
    }

    /// An unknown name costs the same work, and gets the same answer, as a wrong password.
    async fn check_password(
        &self,
        cx: &Context,
        given: &Credentials<'_>,
        from: Option<IpAddr>,
    ) -> Result<VerifiedPassword, Problem> {
        let name = given.user.trim().to_ascii_lowercase();
        let select = sql::query_as::<(String, String, bool)>(
            "SELECT id, password_hash, active FROM people WHERE name = $1 AND issuer IS NULL AND \
             NOT removed",
        );
        let person = select
            .bind(&name)
            .fetch_optional(&cx.database)
            .await
            .map_err(database_failed)?;
        let permit = cx.hasher.permit().await?;
        // The guess is counted in advance, so that guesses sent together cannot overdraw. It is
        // counted only once it has its permit, so that many right passwords sent together are not
        // taken for guesses.
        let guess = self.wrong_guesses.charge_address(from, cx.clock.now())?;
        let stored_hash = person.as_ref().map(|(_, hash, _)| hash.clone());
        let is_right = permit.verify(given.password, stored_hash).await?;
        let Some((person_id, password_hash, active)) = person.filter(|_| is_right) else {
            cx.events.refused(&name, "wrong name or password", from);
            return Err(wrong_password());
        };
        if !active {
            cx.events.refused(&name, "disabled", from);
            return Err(EndReason::Disabled.problem());
        }
        self.wrong_guesses.refund(guess);
        Ok(VerifiedPassword {
            person_id,
            name,
            password_hash,
        })
    }

    async fn check_code(
        &self,
        cx: &Context,
        verified: &VerifiedPassword,
        typed: &str,
        from: Option<IpAddr>,
    ) -> Result<Authentication, Problem> {
        let VerifiedPassword {
            person_id,
            name,
            password_hash,
        } = verified.clone();
        let with_totp = self
            .totp
            .check_signing_in(cx, &person_id, typed)
            .await
            .inspect_err(|problem| {
                if problem.code() == ErrorCode::NotSignedIn {
                    cx.events.refused(&name, "wrong one-time code", from);
                }
            })?;
        let how = if with_totp {
            "a password and a one-time code"
        } else {
            "a password"
        };
        Ok(Authentication {
            person_id,
            password_hash,
            how: how.to_owned(),
            provider_tokens: None,
        })
    }
}

/// Checks that a new password is acceptable, and hashes it.
pub(crate) async fn hash_new_password(hasher: &Hasher, password: &str) -> Result<String, Problem> {
    if !(MIN_PASSWORD_CHARS..=MAX_PASSWORD_CHARS).contains(&password.chars().count()) {
        return Err(Problem::invalid(format!(
            "a password must have {MIN_PASSWORD_CHARS} to {MAX_PASSWORD_CHARS} characters; choose \
             another"
        )));
    }
    if password.contains(char::is_control) {
        return Err(Problem::invalid(
            "the password has a line break or another control character, which no prompt would \
             take; remove it",
        ));
    }
    hasher.permit().await?.hash(password).await
}
