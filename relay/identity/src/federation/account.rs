//! Acts at UOA on behalf of a sign-in.

use std::sync::Arc;

use drover_proto::{time::unix_ms, v1::Problem};

use super::{Federation, sign_in::FederatedSignIn};
use crate::{
    context::{Context, run_to_completion},
    end_reason::EndReason,
    providers::{AccountReply, AccountRequest, Provider, ProviderError, ProviderTokens},
    sign_ins,
};

/// Returns `None` if the sign-in holds no lasting tokens from UOA that allow this request. The
/// relay then serves the request itself.
pub(crate) async fn ask_uoa(
    cx: &Context,
    federation: Option<&Arc<Federation>>,
    sign_in: &str,
    request: &AccountRequest,
) -> Result<Option<AccountReply>, Problem> {
    let Some(federation) = federation else {
        return Ok(None);
    };
    let Provider::Uoa(client) = &federation.provider else {
        return Ok(None);
    };
    let Some(tokens) = usable_tokens(cx, federation, sign_in, None).await? else {
        return Ok(None);
    };
    if request.needs_pairing_scope && !tokens.has_pairing_scope {
        return Ok(None);
    }
    request.check_size()?;
    if let Some(reply) = client.uoa.ask(&tokens, request).await? {
        return Ok(Some(reply));
    }

    // UOA has rejected the access token, so the request gets one more try with a new one.
    let Some(tokens) = usable_tokens(cx, federation, sign_in, Some(tokens.access_token)).await?
    else {
        return Err(EndReason::ProviderRefused.problem());
    };
    match client.uoa.ask(&tokens, request).await? {
        Some(reply) => Ok(Some(reply)),
        None => Err(ProviderError::Unavailable(
            "refuses a token that it has just issued".to_owned(),
        )
        .into()),
    }
}

/// Renews the tokens if the access token is old, or is the `rejected` one. It ends the sign-in if
/// UOA will not renew them.
async fn usable_tokens(
    cx: &Context,
    federation: &Arc<Federation>,
    id: &str,
    rejected: Option<String>,
) -> Result<Option<ProviderTokens>, Problem> {
    let cx = cx.clone();
    let federation = federation.clone();
    let id = id.to_owned();
    run_to_completion(async move {
        let _lock = federation.lock_tokens(&id).await;
        let stored = FederatedSignIn::load(&cx, &federation.provider, &id).await?;
        let Some(sign_in) = stored.filter(|stored| stored.provider_tokens.refresh_token.is_some())
        else {
            // One that has just ended must not be taken for one whose things the relay keeps.
            sign_ins::live(&cx, &id).await?;
            return Ok(None);
        };
        let is_rejected = rejected.as_ref() == Some(&sign_in.provider_tokens.access_token);
        if sign_in.provider_tokens.is_fresh(unix_ms()) && !is_rejected {
            return Ok(Some(sign_in.provider_tokens));
        }
        match sign_in.renew(&cx, &federation.provider).await {
            Ok(renewed) => Ok(Some(renewed)),
            Err(ProviderError::Refused(_)) => {
                sign_ins::end(&cx, &id, EndReason::ProviderRefused).await?;
                Err(EndReason::ProviderRefused.problem())
            }
            Err(error) => Err(error.into()),
        }
    })
    .await
}
