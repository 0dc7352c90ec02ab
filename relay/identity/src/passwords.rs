//! Checking a password, and changing one's own.

use std::net::IpAddr;

use drover_database::{self as sql, Transaction};
use drover_proto::{
    ErrorCode, ids,
    v1::{Problem, SetPasswordRequest},
};

use crate::{
    Authority, Caller, Scope,
    codes::Proof,
    limits::{MAX_PASSWORD_CHARS, MIN_PASSWORD_CHARS},
    sign_ins::{Ending, Reach, end_all},
    store_failed, to_the_end,
};

/// What a person typed to sign in.
pub(crate) struct Credentials<'a> {
    pub(crate) user: &'a str,
    pub(crate) password: &'a str,
    pub(crate) totp: &'a str,
    /// From an earlier [`Rejection`], in place of the name and the password.
    pub(crate) resume: &'a str,
}

/// The first half of a sign-in.
#[derive(Clone)]
pub(crate) struct RightPassword {
    person_id: String,
    name: String,
    password_hash: String,
}

/// Why a sign-in form is shown again.
pub(crate) struct Rejection {
    pub(crate) problem: Problem,
    /// Present if only the one-time code was at fault. It lets the form ask for nothing but that.
    pub(crate) resume: Option<String>,
}

impl From<Problem> for Rejection {
    fn from(problem: Problem) -> Self {
        Self {
            problem,
            resume: None,
        }
    }
}

impl Authority {
    /// Takes the current password and the second factor, so that a stolen sign-in cannot take the
    /// account over. Also ends the person's other operator sign-ins. Node-only sign-ins go on.
    pub async fn set_password(
        &self,
        caller: &Caller,
        request: &SetPasswordRequest,
        from: Option<IpAddr>,
    ) -> Result<(), Problem> {
        if caller.scope != Scope::Operator {
            let message = "a node's sign-in cannot change a password; run `drover login` first";
            return Err(Problem::new(ErrorCode::NotAllowed, message));
        }
        self.need_password(&caller.person_id).await?;
        // The new password is checked first, so that a bad one does not spend a one-time code.
        let hash = hash_new(&self.hasher, &request.password).await?;
        self.check_current_password(caller, &request.current, from)
            .await?;
        self.check_own_second_factor(caller, &request.totp).await?;
        let (this, caller) = (self.clone(), caller.clone());
        to_the_end(async move {
            let mut tx = this.begin().await?;
            store_password(&mut tx, &caller.person_id, &hash).await?;
            let others = Reach::OperatorsBut(&caller.sign_in);
            let ended =
                end_all(&mut tx, &caller.person_id, others, Ending::PasswordChanged).await?;
            tx.commit().await.map_err(store_failed)?;
            this.acted(&caller.name, "set_password", &caller.name, "");
            this.report_ended(ended, Ending::PasswordChanged);
            Ok(())
        })
        .await
    }

    async fn check_current_password(
        &self,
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
            .fetch_one(&self.database)
            .await
            .map_err(store_failed)?;
        let turn = self.hasher.turn().await?;
        let guess = self.allowances.passwords.take(from, self.now())?;
        if !turn.verify(typed, Some(hash)).await? {
            let why = "the current password is wrong, so nothing was changed. If it is forgotten, \
                       an admin runs `drover people reset-password`, and the owner runs `drover \
                       recover-owner` on the relay's host";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        self.allowances.passwords.give_back(guess);
        Ok(())
    }

    /// For a terminal, which sends all of them again after a refusal.
    pub(crate) async fn check_credentials(
        &self,
        given: Credentials<'_>,
        from: Option<IpAddr>,
    ) -> Result<Proof, Problem> {
        self.check_code(&self.check_password(&given, from).await?, given.totp, from)
            .await
    }

    /// For a browser. A page cannot keep a password across a refusal, so the relay remembers that
    /// it was right.
    pub(crate) async fn check_form(
        &self,
        given: Credentials<'_>,
        from: Option<IpAddr>,
    ) -> Result<Proof, Rejection> {
        let right = if given.resume.is_empty() {
            self.check_password(&given, from).await?
        } else {
            let lapsed = || {
                Problem::new(
                    ErrorCode::NotSignedIn,
                    "this sign-in has lapsed; give your password again",
                )
            };
            self.awaiting_code
                .with(given.resume, self.now(), |right| Some(right.clone()))
                .ok_or_else(lapsed)?
        };
        let problem = match self.check_code(&right, given.totp, from).await {
            Ok(proof) => {
                self.awaiting_code.take(given.resume, self.now());
                return Ok(proof);
            }
            Err(problem) => problem,
        };
        // The key stays the same, so that wrong codes do not put its lapse off.
        let resume = if given.resume.is_empty() {
            let key = ids::secret();
            self.awaiting_code
                .insert(key.clone(), right, self.now())
                .ok()
                .map(|()| key)
        } else {
            Some(given.resume.to_owned())
        };
        Err(Rejection { problem, resume })
    }

    /// An unknown name costs the same work, and gets the same answer, as a wrong password.
    async fn check_password(
        &self,
        given: &Credentials<'_>,
        from: Option<IpAddr>,
    ) -> Result<RightPassword, Problem> {
        let name = given.user.trim().to_ascii_lowercase();
        let select = sql::query_as::<(String, String, bool)>(
            "SELECT id, password_hash, active FROM people WHERE name = $1 AND issuer IS NULL AND \
             NOT removed",
        );
        let person = select
            .bind(&name)
            .fetch_optional(&self.database)
            .await
            .map_err(store_failed)?;
        let turn = self.hasher.turn().await?;
        // Counted in advance, so that guesses sent together cannot overdraw; and only once it is
        // their turn, so that many right passwords sent together are not taken for guesses.
        let guess = self.allowances.passwords.take(from, self.now())?;
        let right = turn
            .verify(
                given.password,
                person.as_ref().map(|(_, hash, _)| hash.clone()),
            )
            .await?;
        let Some((person_id, password_hash, active)) = person.filter(|_| right) else {
            self.refused(&name, "wrong name or password", from);
            return Err(wrong_password());
        };
        if !active {
            self.refused(&name, "disabled", from);
            return Err(Ending::Disabled.problem());
        }
        self.allowances.passwords.give_back(guess);
        Ok(RightPassword {
            person_id,
            name,
            password_hash,
        })
    }

    async fn check_code(
        &self,
        right: &RightPassword,
        typed: &str,
        from: Option<IpAddr>,
    ) -> Result<Proof, Problem> {
        let RightPassword {
            person_id,
            name,
            password_hash,
        } = right.clone();
        let with_totp = self
            .second_factor(&person_id, typed)
            .await
            .inspect_err(|problem| {
                if problem.code() == ErrorCode::NotSignedIn {
                    self.refused(&name, "wrong one-time code", from);
                }
            })?;
        let how = if with_totp {
            "a password and a one-time code"
        } else {
            "a password"
        };
        Ok(Proof {
            person_id,
            password_hash,
            how: how.to_owned(),
            voucher: None,
        })
    }

    /// Refuses a person whose provider keeps their password and second factor.
    pub(crate) async fn need_password(&self, person_id: &str) -> Result<(), Problem> {
        let select = sql::query_as::<(String, Option<String>)>(
            "SELECT name, issuer FROM people WHERE id = $1",
        );
        match select
            .bind(person_id)
            .fetch_one(&self.database)
            .await
            .map_err(store_failed)?
        {
            (name, Some(issuer)) => Err(Problem::invalid(format!(
                "{name} signs in at {issuer}; change the password and the second factor there"
            ))),
            _ => Ok(()),
        }
    }
}

pub(crate) async fn hash_new(hasher: &crate::Hasher, password: &str) -> Result<String, Problem> {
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
    hasher.turn().await?.hash(password).await
}

pub(crate) async fn store_password(
    db: &mut Transaction,
    person_id: &str,
    hash: &str,
) -> Result<(), Problem> {
    let update = sql::query("UPDATE people SET password_hash = $2 WHERE id = $1 AND NOT removed");
    update
        .bind(person_id)
        .bind(hash)
        .execute(db)
        .await
        .map(drop)
        .map_err(store_failed)
}

pub(crate) fn wrong_password() -> Problem {
    Problem::new(
        ErrorCode::NotSignedIn,
        "the user name or the password is wrong; check both and try again",
    )
}
