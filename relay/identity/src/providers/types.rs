//! What the relay sends to a provider and gets from it, whichever kind it is.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::sealing::{SealPurpose, SealingKeys};

/// A provider's access token is not used this close to its end.
const EXPIRY_MARGIN_MS: i64 = 60_000;

/// One authorisation-code flow, in which a browser goes to the provider and comes back.
pub(crate) struct ProviderFlow {
    pub(crate) redirect_uri: Url,
    pub(crate) state: String,
    pub(crate) nonce: String,
    pub(crate) verifier: String,
}

/// A provider's tokens for one sign-in. The fields' names are a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProviderTokens {
    pub(crate) refresh_token: Option<String>,
    pub(crate) client_id: String,
    /// This is kept only for UOA, whose account endpoints take it.
    pub(crate) access_token: String,
    pub(crate) access_until: i64,
    /// It may ask UOA for Kelpie's pairing tickets.
    #[serde(rename = "pairs")]
    pub(crate) has_pairing_scope: bool,
    /// This holds an OIDC provider's reply, for as long as it is being read.
    #[serde(skip)]
    pub(super) reply: Option<Box<openidconnect::core::CoreTokenResponse>>,
}

/// A [`ProviderTokens`] as the database has it.
#[derive(Serialize, Deserialize)]
pub(crate) struct SealedProviderTokens {
    /// This says whether it holds a refresh token. The query for sign-ins that are due to be
    /// checked reads it.
    renewable: bool,
    sealed: String,
}

/// Who somebody is, according to a provider.
#[derive(Default)]
pub(crate) struct Identity {
    pub(crate) subject: String,
    /// This is used only to name a new person.
    pub(crate) nickname: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) email: EmailStatus,
}

/// What a provider says of somebody's email address.
#[derive(Default, PartialEq)]
pub(crate) enum EmailStatus {
    #[default]
    Unknown,
    /// The provider says that it has not checked it, so it may be anybody's.
    Unverified,
    /// The domain is in lower case.
    Verified { domain: String },
}

impl ProviderTokens {
    /// Says whether the access token will last for a request made now.
    pub(crate) fn is_fresh(&self, now_ms: u64) -> bool {
        now_ms as i64 + EXPIRY_MARGIN_MS < self.access_until
    }

    /// Returns a [`SealedProviderTokens`] as JSON.
    pub(crate) fn seal(&self, keys: &SealingKeys) -> String {
        let sealed = keys.seal_text(
            SealPurpose::ProviderTokens,
            &serde_json::json!(self).to_string(),
        );
        serde_json::json!(SealedProviderTokens {
            renewable: self.refresh_token.is_some(),
            sealed
        })
        .to_string()
    }
}

impl SealedProviderTokens {
    pub(crate) fn open(&self, keys: &SealingKeys) -> Option<ProviderTokens> {
        serde_json::from_str(&keys.open_text(SealPurpose::ProviderTokens, &self.sealed)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_access_token_is_not_used_in_its_last_minute() {
        let tokens = ProviderTokens {
            access_until: 100_000,
            ..ProviderTokens::default()
        };
        assert!(tokens.is_fresh(39_999));
        assert!(!tokens.is_fresh(40_000));
    }

    #[test]
    fn tokens_are_stored_with_the_released_field_names() {
        let stored = r#"{"refresh_token":"r","client_id":"c","access_token":"a","access_until":5,"pairs":true}"#;
        let tokens: ProviderTokens = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&tokens).unwrap(), stored);
    }
}
