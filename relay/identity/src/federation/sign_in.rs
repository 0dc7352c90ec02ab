//! What is stored of a sign-in that came through the provider.

use drover_database as sql;
use drover_proto::v1::Problem;

use crate::{
    context::Context,
    errors::database_failed,
    providers::{Provider, ProviderError, ProviderTokens, SealedProviderTokens},
};

/// A live sign-in from the relay's provider. Load and use it under its lock, so that no two tasks
/// spend one refresh token.
pub(super) struct FederatedSignIn {
    pub(super) id: String,
    pub(super) person_id: String,
    pub(super) subject: String,
    pub(super) provider_tokens: ProviderTokens,
    /// The provider last confirmed the sign-in at this time, in Unix milliseconds.
    pub(super) confirmed_at: i64,
}

impl FederatedSignIn {
    pub(super) async fn load(
        cx: &Context,
        provider: &Provider,
        id: &str,
    ) -> Result<Option<Self>, Problem> {
        let select = sql::query_as::<(String, String, sql::Json<SealedProviderTokens>, i64)>(
            "SELECT person_id, subject, voucher, vouched_at
             FROM sign_ins s JOIN people p ON p.id = s.person_id
             WHERE s.id = $1 AND ended IS NULL AND issuer = $2",
        );
        let row = select
            .bind(id)
            .bind(provider.issuer())
            .fetch_optional(&cx.database)
            .await
            .map_err(database_failed)?;
        let Some((person_id, subject, sql::Json(sealed), confirmed_at)) = row else {
            return Ok(None);
        };
        // If the key has been lost, the sign-in runs out like one whose provider gave no tokens.
        let provider_tokens = sealed.open(&cx.sealing).unwrap_or_else(|| {
            tracing::debug!(sign_in = id, "no sealing key opens the provider's tokens");
            ProviderTokens::default()
        });
        Ok(Some(Self {
            id: id.to_owned(),
            person_id,
            subject,
            provider_tokens,
            confirmed_at,
        }))
    }

    /// Gets new tokens from the provider, and stores them before it returns them.
    pub(super) async fn renew(
        &self,
        cx: &Context,
        provider: &Provider,
    ) -> Result<ProviderTokens, ProviderError> {
        let renewed = provider.refresh(&self.provider_tokens).await?;
        sql::query("UPDATE sign_ins SET voucher = $2 WHERE id = $1 AND ended IS NULL")
            .bind(&self.id)
            .bind(renewed.seal(&cx.sealing))
            .execute(&cx.database)
            .await
            .map_err(database_failed)?;
        Ok(renewed)
    }

    pub(super) async fn mark_confirmed(&self, cx: &Context) -> Result<(), Problem> {
        sql::query("UPDATE sign_ins SET vouched_at = $2 WHERE id = $1")
            .bind(&self.id)
            .bind(cx.clock.now())
            .execute(&cx.database)
            .await
            .map_err(database_failed)?;
        Ok(())
    }
}
