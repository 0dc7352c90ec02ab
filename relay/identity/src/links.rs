//! One-click links, which sign a browser in to the console.

use drover_database::{self as sql, Database};
use drover_proto::{time::millis, v1::Problem};

use crate::{
    context::Context,
    errors::database_failed,
    limits::LINK_LIFETIME,
    secrets::{digest, random_secret},
    types::Scope,
};

/// The console gives this as its redirect address when it redeems a link.
const REDIRECT: &str = "link";

/// A link that was opened while the relay was down may have gone to another program on the relay's
/// port.
pub(crate) async fn void_unused(database: &Database) -> sql::Result<()> {
    let delete =
        sql::query("DELETE FROM authorisation_codes WHERE redirect_uri = $1 AND NOT spent");
    delete.bind(REDIRECT).execute(database).await?;
    Ok(())
}

/// Returns `CODE.VERIFIER`: an authorisation code with its PKCE verifier. The sign-in that it
/// buys ends with `asker`, so an access token cannot be traded for anything that outlasts it.
pub(crate) async fn issue(
    cx: &Context,
    person_id: &str,
    asker: Option<&str>,
) -> Result<String, Problem> {
    let code = random_secret();
    let verifier = random_secret();
    let insert = sql::query(
        "INSERT INTO authorisation_codes
             (hash, person_id, scope, challenge, redirect_uri, expires_at, how, parent)
         VALUES ($1, $2, $3, $4, $5, $6, 'a one-click link',
                 coalesce((SELECT parent FROM sign_ins WHERE id = $7), $7))",
    );
    let insert = insert
        .bind(digest(&code))
        .bind(person_id)
        .bind(Scope::Operator.name())
        .bind(digest(&verifier))
        .bind(REDIRECT)
        .bind(cx.clock.now() + millis(LINK_LIFETIME) as i64)
        .bind(asker);
    insert
        .execute(&cx.database)
        .await
        .map_err(database_failed)?;
    Ok(format!("{code}.{verifier}"))
}
