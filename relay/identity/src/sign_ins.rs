//! A sign-in's start, its end, and whether it lives.

use drover_database::{self as sql, Transaction};
use drover_proto::{ids::Id, v1::Problem};

use crate::{
    context::Context,
    end_reason::EndReason,
    errors::{database_failed, not_signed_in, unknown_sign_in},
    events::Event,
    limits::IDLE_LIFETIME,
    refresh_token::RefreshToken,
    secrets::digest,
    types::{Caller, Scope},
};

/// Chooses among a person's sign-ins.
pub(crate) enum SignInFilter<'a> {
    All,
    /// This leaves out those that serve only a node or a model.
    Operators,
    /// This leaves out those, and also the sign-in with this id.
    OperatorsExcept(&'a str),
}

/// A sign-in that is not stored yet.
pub(crate) struct NewSignIn {
    pub(crate) id: String,
    person_id: String,
    pub(crate) scope: Scope,
    provider_tokens: Option<String>,
    pub(crate) token: RefreshToken,
}

/// A sign-in that has just been stored as ended, and is yet to be reported.
pub(crate) struct EndedSignIn {
    pub(crate) id: String,
    pub(crate) person_name: String,
}

impl sql::FromRow for EndedSignIn {
    fn from_row(row: &sql::Row) -> sql::Result<Self> {
        let (id, person_name) = sql::FromRow::from_row(row)?;
        Ok(Self { id, person_name })
    }
}

impl NewSignIn {
    pub(crate) fn generate(
        person_id: String,
        scope: Scope,
        provider_tokens: Option<String>,
        listener: Option<&str>,
    ) -> Self {
        Self {
            id: Id::SignIn.generate(),
            person_id,
            scope,
            provider_tokens,
            token: RefreshToken::first(listener),
        }
    }

    /// Returns false, and stores nothing, if it was to end with `parent` and that has ended
    /// already.
    pub(crate) async fn store(
        &self,
        db: &mut Transaction,
        parent: Option<&str>,
        now: i64,
    ) -> Result<bool, Problem> {
        let insert = sql::query(
            "INSERT INTO sign_ins (id, person_id, scope, family_hash, refresh_hash, refreshed_at,
                                   voucher, vouched_at, parent)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9
             WHERE $9 IS NULL OR EXISTS (SELECT 1 FROM sign_ins WHERE id = $9 AND ended IS NULL)",
        );
        let insert = insert
            .bind(&self.id)
            .bind(&self.person_id)
            .bind(self.scope.name())
            .bind(self.token.family_hash())
            .bind(digest(&self.token.0))
            .bind(now)
            .bind(self.provider_tokens.as_ref())
            .bind(self.provider_tokens.as_ref().map(|_| now))
            .bind(parent);
        Ok(insert.execute(db).await.map_err(database_failed)? == 1)
    }
}

/// Returns who holds the sign-in, or why it no longer counts.
pub(crate) async fn live(cx: &Context, id: &str) -> Result<Caller, Problem> {
    let row = sql::query_as::<(String, String, String, Option<String>, Option<String>)>(
        "SELECT p.id, p.name, s.scope, s.ended, p.issuer
         FROM sign_ins s JOIN people p ON p.id = s.person_id WHERE s.id = $1",
    )
    .bind(id)
    .fetch_optional(&cx.database)
    .await
    .map_err(database_failed)?;
    let (person_id, name, scope, ended, issuer) = row.ok_or_else(unknown_sign_in)?;
    if let Some(reason) = ended {
        return Err(EndReason::explain(&reason));
    }
    check_issuer(cx, issuer.as_deref())?;
    Ok(Caller {
        person_id,
        name,
        sign_in: id.to_owned(),
        scope: Scope::named(&scope).ok_or_else(unknown_sign_in)?,
    })
}

/// Ends a sign-in and those that its links have made. It does nothing to one that has already
/// ended.
pub(crate) async fn end(cx: &Context, id: &str, reason: EndReason) -> Result<(), Problem> {
    let ended = sql::query_as(
        "UPDATE sign_ins SET ended = $2, voucher = NULL
         WHERE (id = $1 OR parent = $1) AND ended IS NULL
         RETURNING id, (SELECT name FROM people WHERE people.id = person_id)",
    );
    let ended = ended
        .bind(id)
        .bind(reason.name())
        .fetch_all(&cx.database)
        .await
        .map_err(database_failed)?;
    report_ended(cx, ended, reason);
    Ok(())
}

pub(crate) async fn end_all_after_loss(cx: &Context, spared: &[String]) -> Result<usize, Problem> {
    let mut tx = cx.begin().await?;
    sql::query("DELETE FROM authorisation_codes")
        .execute(&mut tx)
        .await
        .map_err(database_failed)?;
    let live = sql::query_as::<EndedSignIn>(
        "SELECT s.id, p.name FROM sign_ins s JOIN people p ON p.id = s.person_id WHERE \
         s.ended IS NULL",
    );
    let mut ended = live.fetch_all(&mut tx).await.map_err(database_failed)?;
    ended.retain(|sign_in| !spared.contains(&sign_in.id));
    for EndedSignIn { id, .. } in &ended {
        let update = sql::query("UPDATE sign_ins SET ended = $2, voucher = NULL WHERE id = $1");
        update
            .bind(id)
            .bind(EndReason::DatabaseRolledBack.name())
            .execute(&mut tx)
            .await
            .map_err(database_failed)?;
    }
    tx.commit().await.map_err(database_failed)?;
    let count = ended.len();
    report_ended(cx, ended, EndReason::DatabaseRolledBack);
    Ok(count)
}

/// Call it once the transaction that ended them is committed.
pub(crate) fn report_ended(cx: &Context, ended: Vec<EndedSignIn>, reason: EndReason) {
    for sign_in in ended {
        cx.events.report(Event::SignInEnded {
            person: sign_in.person_name,
            sign_in: sign_in.id,
            reason: reason.name(),
        });
    }
}

/// An ended sign-in stays as long as a live one would, so that its holder can be told why.
pub(crate) async fn prune(cx: &Context) -> Result<(), Problem> {
    let dropped = sql::query_as::<(String, String, Option<String>)>(
        "DELETE FROM sign_ins
         WHERE refreshed_at <= $1 OR parent IN (SELECT id FROM sign_ins WHERE refreshed_at <= $1)
         RETURNING id, (SELECT name FROM people WHERE people.id = person_id), ended",
    );
    let dropped = dropped
        .bind(cx.clock.ago(IDLE_LIFETIME))
        .fetch_all(&cx.database)
        .await
        .map_err(database_failed)?;
    let mut idle = Vec::new();
    for (id, person_name, ended) in dropped {
        if ended.is_none() {
            idle.push(EndedSignIn { id, person_name });
        }
    }
    report_ended(cx, idle, EndReason::Idle);
    Ok(())
}

/// Ends a person's sign-ins, and voids the codes that would start others. Pass the result to
/// [`report_ended`].
pub(crate) async fn end_all(
    db: &mut Transaction,
    person_id: &str,
    filter: SignInFilter<'_>,
    reason: EndReason,
) -> Result<Vec<EndedSignIn>, Problem> {
    let unspent = sql::query("DELETE FROM authorisation_codes WHERE person_id = $1 AND NOT spent");
    unspent
        .bind(person_id)
        .execute(&mut *db)
        .await
        .map_err(database_failed)?;
    let spared = match filter {
        SignInFilter::All => None,
        // No sign-in has an empty id.
        SignInFilter::Operators => Some(""),
        SignInFilter::OperatorsExcept(id) => Some(id),
    };
    let update = sql::query_as(
        "UPDATE sign_ins SET ended = $3, voucher = NULL
         WHERE person_id = $1 AND ended IS NULL
           AND ($2 IS NULL OR (scope = 'operator' AND id <> $2))
         RETURNING id, (SELECT name FROM people WHERE people.id = person_id)",
    );
    update
        .bind(person_id)
        .bind(spared)
        .bind(reason.name())
        .fetch_all(db)
        .await
        .map_err(database_failed)
}

/// Refuses a sign-in from a provider that the relay was not started with. It does not end it, so
/// that a start without the flags costs nobody their sign-in.
fn check_issuer(cx: &Context, issuer: Option<&str>) -> Result<(), Problem> {
    if let Some(other) = issuer
        && cx.provider_issuer.as_deref() != Some(other)
    {
        return Err(not_signed_in(&format!(
            "the relay no longer takes sign-ins from {other}"
        )));
    }
    Ok(())
}
