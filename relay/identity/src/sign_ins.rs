//! A sign-in's start, its end, and whether it lives.

use std::net::IpAddr;

use drover_database::{self as sql, Transaction};
use drover_proto::{ErrorCode, ids::Id, v1::Problem};

use crate::{
    Authority, Caller, Event, Grant, Scope, keys::digest, limits::IDLE_LIFETIME, not_signed_in,
    refresh::RefreshToken, store_failed,
};

#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Logout,
    TokenReused,
    CodeReplayed,
    PasswordChanged,
    Idle,
    ByAdmin,
    Disabled,
    Removed,
    ProviderRefused,
    NotAdmitted,
    Unconfirmed,
    ListenerGone,
    WentBack,
}

/// Which of a person's sign-ins.
pub(crate) enum Reach<'a> {
    All,
    /// Not this one, nor those that serve only a node.
    OperatorsBut(&'a str),
}

/// A sign-in that is not stored yet.
pub(crate) struct NewSignIn {
    pub(crate) id: String,
    person_id: String,
    scope: Scope,
    voucher: Option<String>,
    token: RefreshToken,
}

impl Ending {
    const ALL: &[Self] = &[
        Self::Logout,
        Self::TokenReused,
        Self::CodeReplayed,
        Self::PasswordChanged,
        Self::Idle,
        Self::ByAdmin,
        Self::Disabled,
        Self::Removed,
        Self::ProviderRefused,
        Self::NotAdmitted,
        Self::Unconfirmed,
        Self::ListenerGone,
        Self::WentBack,
    ];

    /// As stored and audited.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Logout => "logout",
            Self::TokenReused => "refresh_token_reused",
            Self::CodeReplayed => "code_replayed",
            Self::PasswordChanged => "password_changed",
            Self::Idle => "idle",
            Self::ByAdmin => "by_admin",
            Self::Disabled => "disabled",
            Self::Removed => "removed",
            Self::ProviderRefused => "provider_refused",
            Self::NotAdmitted => "no_longer_allowed",
            Self::Unconfirmed => "unconfirmed",
            Self::ListenerGone => "plain_http_ended",
            Self::WentBack => "went_back",
        }
    }

    pub(crate) fn problem(self) -> Problem {
        let barred = |how| {
            Problem::new(
                ErrorCode::NotSignedIn,
                format!("this account has been {how}; ask an admin"),
            )
        };
        not_signed_in(match self {
            Self::Logout => "this sign-in was ended by a logout",
            Self::TokenReused => {
                "this sign-in was ended because an old refresh token was used again, which happens \
                 when the reply to a refresh is lost or the token has been copied"
            }
            Self::CodeReplayed => {
                "this sign-in was ended because its authorisation code was used twice"
            }
            Self::PasswordChanged => "this sign-in was ended by a change of password",
            Self::Idle => "this sign-in has expired from lack of use",
            Self::ByAdmin => "this sign-in was ended by an admin",
            Self::ProviderRefused => {
                "this sign-in was ended because its provider no longer accepts it"
            }
            Self::NotAdmitted => {
                "this sign-in was ended because its account has left the allowed domains and groups"
            }
            Self::Unconfirmed => {
                "this sign-in has expired, since its provider has not confirmed it for too long"
            }
            Self::ListenerGone => {
                "this sign-in was made over plain HTTP, so it ended when the relay stopped"
            }
            Self::WentBack => {
                "this sign-in was ended because the relay's database was put back to an earlier \
                 state (a relay's own home is signed in again when it restarts)"
            }
            Self::Disabled => return barred("disabled"),
            Self::Removed => return barred("removed"),
        })
    }

    /// What to tell the holder of a sign-in that was stored as ended for this reason.
    pub(crate) fn explain(name: &str) -> Problem {
        Self::ALL
            .iter()
            .copied()
            .find(|ending| ending.name() == name)
            .map_or_else(unknown_sign_in, Self::problem)
    }
}

impl NewSignIn {
    pub(crate) fn generate(
        person_id: String,
        scope: Scope,
        voucher: Option<String>,
        listener: Option<&str>,
    ) -> Self {
        Self {
            id: Id::SignIn.generate(),
            person_id,
            scope,
            voucher,
            token: RefreshToken::first(listener),
        }
    }

    /// False if it was to end with `parent`, and that has ended already.
    pub(crate) async fn store(
        &self,
        db: &mut Transaction,
        parent: Option<&str>,
        now: i64,
    ) -> Result<bool, Problem> {
        let insert = sql::query(
            "INSERT INTO sign_ins (id, person_id, scope, family_hash, refresh_hash, refreshed_at, voucher, vouched_at, parent)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9
             WHERE $9 IS NULL OR EXISTS (SELECT 1 FROM sign_ins WHERE id = $9 AND ended IS NULL)",
        );
        let insert = insert
            .bind(&self.id)
            .bind(&self.person_id)
            .bind(self.scope.name());
        let insert = insert
            .bind(self.token.family_hash())
            .bind(digest(&self.token.0))
            .bind(now);
        let insert = insert
            .bind(self.voucher.as_ref())
            .bind(self.voucher.as_ref().map(|_| now))
            .bind(parent);
        Ok(insert.execute(db).await.map_err(store_failed)? == 1)
    }
}

impl Authority {
    /// Call it once the sign-in is committed.
    pub(crate) fn signed_in(
        &self,
        new: NewSignIn,
        person: String,
        how: String,
        from: Option<IpAddr>,
    ) -> Result<Grant, Problem> {
        (self.on_event)(Event::SignedIn {
            person,
            sign_in: new.id.clone(),
            scope: new.scope,
            how,
            from,
        });
        self.grant(&new.id, new.token)
    }

    pub(crate) async fn live_sign_in(&self, id: &str) -> Result<Caller, Problem> {
        let row = sql::query_as::<(String, String, String, Option<String>, Option<String>)>(
            "SELECT p.id, p.name, s.scope, s.ended, p.issuer
             FROM sign_ins s JOIN people p ON p.id = s.person_id WHERE s.id = $1",
        )
        .bind(id)
        .fetch_optional(&self.database)
        .await
        .map_err(store_failed)?;
        let (person_id, name, scope, ended, issuer) = row.ok_or_else(unknown_sign_in)?;
        if let Some(reason) = ended {
            return Err(Ending::explain(&reason));
        }
        self.check_issuer(issuer.as_deref())?;
        Ok(Caller {
            person_id,
            name,
            sign_in: id.to_owned(),
            scope: Scope::named(&scope).ok_or_else(unknown_sign_in)?,
        })
    }

    /// Does nothing to one that has already ended.
    pub(crate) async fn end(&self, id: &str, ending: Ending) -> Result<(), Problem> {
        let ended = sql::query_as(
            "UPDATE sign_ins SET ended = $2, voucher = NULL WHERE (id = $1 OR parent = $1) AND ended IS NULL
             RETURNING id, (SELECT name FROM people WHERE people.id = person_id)",
        );
        let ended = ended
            .bind(id)
            .bind(ending.name())
            .fetch_all(&self.database)
            .await
            .map_err(store_failed)?;
        self.report_ended(ended, ending);
        Ok(())
    }

    /// For a database that has lost its latest changes. Ends everybody's sign-ins but `spared`, and
    /// returns how many.
    pub async fn end_all_after_loss(&self, spared: &[String]) -> Result<usize, Problem> {
        let mut tx = self.begin().await?;
        sql::query("DELETE FROM authorisation_codes")
            .execute(&mut tx)
            .await
            .map_err(store_failed)?;
        let live = sql::query_as::<(String, String)>(
            "SELECT s.id, p.name FROM sign_ins s JOIN people p ON p.id = s.person_id WHERE \
             s.ended IS NULL",
        );
        let mut ended = live.fetch_all(&mut tx).await.map_err(store_failed)?;
        ended.retain(|(id, _)| !spared.contains(id));
        for (id, _) in &ended {
            let update = sql::query("UPDATE sign_ins SET ended = $2, voucher = NULL WHERE id = $1");
            update
                .bind(id)
                .bind(Ending::WentBack.name())
                .execute(&mut tx)
                .await
                .map_err(store_failed)?;
        }
        tx.commit().await.map_err(store_failed)?;
        let count = ended.len();
        self.report_ended(ended, Ending::WentBack);
        Ok(count)
    }

    /// Takes pairs of a sign-in's id and its person's name.
    pub(crate) fn report_ended(&self, ended: Vec<(String, String)>, ending: Ending) {
        for (sign_in, person) in ended {
            (self.on_event)(Event::SignInEnded {
                person,
                sign_in,
                reason: ending.name(),
            });
        }
    }

    /// An ended sign-in stays as long as a live one would, so that its holder can be told why.
    pub(crate) async fn prune_sign_ins(&self) -> Result<(), Problem> {
        let dropped = sql::query_as::<(String, String, Option<String>)>(
            "DELETE FROM sign_ins WHERE refreshed_at <= $1 OR parent IN (SELECT id FROM sign_ins WHERE refreshed_at <= $1)
             RETURNING id, (SELECT name FROM people WHERE people.id = person_id), ended",
        );
        let dropped = dropped
            .bind(self.ago(IDLE_LIFETIME))
            .fetch_all(&self.database)
            .await
            .map_err(store_failed)?;
        let idle = dropped
            .into_iter()
            .filter_map(|(id, person, ended)| ended.is_none().then_some((id, person)));
        self.report_ended(idle.collect(), Ending::Idle);
        Ok(())
    }
}

/// Also voids the codes that would start others. Returns what [`Authority::report_ended`] takes.
pub(crate) async fn end_all(
    db: &mut Transaction,
    person_id: &str,
    reach: Reach<'_>,
    ending: Ending,
) -> Result<Vec<(String, String)>, Problem> {
    let unspent = sql::query("DELETE FROM authorisation_codes WHERE person_id = $1 AND NOT spent");
    unspent
        .bind(person_id)
        .execute(&mut *db)
        .await
        .map_err(store_failed)?;
    let spared = if let Reach::OperatorsBut(id) = reach {
        Some(id)
    } else {
        None
    };
    let update = sql::query_as(
        "UPDATE sign_ins SET ended = $3, voucher = NULL
         WHERE person_id = $1 AND ended IS NULL AND ($2 IS NULL OR (scope = 'operator' AND id <> $2))
         RETURNING id, (SELECT name FROM people WHERE people.id = person_id)",
    );
    update
        .bind(person_id)
        .bind(spared)
        .bind(ending.name())
        .fetch_all(db)
        .await
        .map_err(store_failed)
}

pub(crate) fn unknown_sign_in() -> Problem {
    not_signed_in("this sign-in has expired, or was made at another relay")
}
