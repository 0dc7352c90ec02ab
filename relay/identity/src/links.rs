//! One-click links, which sign a browser in to the console.

use drover_database::{self as sql, Database};
use drover_proto::{time::millis, v1::Problem};

use crate::{
    Authority, Caller, OWNER, Scope,
    keys::{digest, random_secret},
    limits::LINK_LIFETIME,
    store_failed,
};

/// What the console gives as its redirect address when it redeems one.
const REDIRECT: &str = "link";

/// A link that was opened while the relay was down may have gone to another program on the relay's
/// port.
pub(crate) async fn void_unused(database: &Database) -> sql::Result<()> {
    let delete =
        sql::query("DELETE FROM authorisation_codes WHERE redirect_uri = $1 AND NOT spent");
    delete.bind(REDIRECT).execute(database).await?;
    Ok(())
}

impl Authority {
    /// `CODE.VERIFIER`: an authorisation code with its PKCE verifier. The sign-in that it buys ends
    /// with the caller's, so an access token cannot be traded for anything that outlasts it.
    pub async fn issue_link(&self, caller: &Caller) -> Result<String, Problem> {
        self.store_link(&caller.person_id, Some(&caller.sign_in))
            .await
    }

    /// As [`Self::sign_in_owner`], it is for the process that holds the relay's database anyway.
    pub async fn issue_owner_link(&self) -> Result<String, Problem> {
        self.store_link(&self.find(OWNER).await?.id, None).await
    }

    async fn store_link(&self, person_id: &str, asker: Option<&str>) -> Result<String, Problem> {
        let (code, verifier) = (random_secret(), random_secret());
        let insert = sql::query(
            "INSERT INTO authorisation_codes (hash, person_id, scope, challenge, redirect_uri, expires_at, how, parent)
             VALUES ($1, $2, $3, $4, $5, $6, 'a one-click link', coalesce((SELECT parent FROM sign_ins WHERE id = $7), $7))",
        );
        let insert = insert
            .bind(digest(&code))
            .bind(person_id)
            .bind(Scope::Operator.name())
            .bind(digest(&verifier));
        let insert = insert
            .bind(REDIRECT)
            .bind(self.now() + millis(LINK_LIFETIME) as i64)
            .bind(asker);
        insert.execute(&self.database).await.map_err(store_failed)?;
        Ok(format!("{code}.{verifier}"))
    }
}
