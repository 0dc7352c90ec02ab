//! The client for an OpenID Connect provider. This file gets its tokens, and `claims` reads them.

mod claims;

use std::{collections::BTreeMap, io, sync::Arc};

use drover_proto::v1::Problem;
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope, StandardErrorResponse,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreErrorResponseType,
        CoreProviderMetadata, CoreTokenResponse,
    },
};
use reqwest::StatusCode;
use url::Url;

use super::{
    admission::AdmissionRules,
    error::ProviderError,
    http::{DiscoveryCache, Http, StatusRecorder, require_https},
    types::{ProviderFlow, ProviderTokens},
};

const OFFLINE: &str = "offline_access";
/// These are asked for where the provider lists them.
const USUAL_SCOPES: [&str; 4] = ["profile", "email", "groups", OFFLINE];
/// These are the domains of Microsoft Entra ID's issuers.
const ENTRA: [&str; 6] = [
    "login.microsoftonline.com",
    "login.microsoftonline.us",
    "login.partner.microsoftonline.cn",
    "sts.windows.net",
    "ciamlogin.com",
    "b2clogin.com",
];
/// These errors are about the relay's client or the provider itself, and must sign nobody out.
const NOT_ABOUT_THE_PERSON: [&str; 3] = [
    "invalid_client",
    "unauthorized_client",
    "temporarily_unavailable",
];

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type TokenError = RequestTokenError<io::Error, StandardErrorResponse<CoreErrorResponseType>>;

pub struct OidcSettings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// These are asked for besides `openid`. An empty list means the usual ones.
    pub scopes: Vec<String>,
    /// These are added to the authorisation request. An empty value leaves one out.
    pub parameters: Vec<(String, String)>,
    pub groups_claim: String,
    pub admission: AdmissionRules,
}

pub struct Oidc {
    settings: OidcSettings,
    issuer: IssuerUrl,
    http: Http,
    metadata: DiscoveryCache<CoreProviderMetadata>,
}

impl Oidc {
    pub fn new(settings: OidcSettings, http: Http) -> Result<Self, Problem> {
        let issuer = IssuerUrl::new(settings.issuer.clone()).map_err(|error| {
            Problem::invalid(format!(
                "the issuer is not a URL ({error}); give it as the provider's tokens have it"
            ))
        })?;
        require_https(issuer.url())?;
        Ok(Self {
            settings,
            issuer,
            http,
            metadata: DiscoveryCache::default(),
        })
    }

    pub(super) fn issuer(&self) -> &str {
        &self.issuer
    }

    pub(super) fn admission(&self) -> &AdmissionRules {
        &self.settings.admission
    }

    pub(super) async fn discover(
        &self,
        refetch: bool,
    ) -> Result<Arc<CoreProviderMetadata>, ProviderError> {
        let fetch = async {
            let metadata =
                CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
            metadata.map_err(|error| ProviderError::unavailable("cannot be discovered", &error))
        };
        self.metadata.get(refetch, fetch).await
    }

    pub(super) async fn sign_in_url(&self, flow: &ProviderFlow) -> Result<Url, ProviderError> {
        let metadata = self.discover(false).await?;
        let scopes = self.scopes(&metadata);
        let mut parameters = BTreeMap::new();
        if needs_consent(self.issuer.url(), &scopes) {
            parameters.insert("prompt".to_owned(), "consent".to_owned());
        }
        parameters.extend(self.settings.parameters.clone());
        let client = self
            .client(&metadata)
            .set_redirect_uri(RedirectUrl::from_url(flow.redirect_uri.clone()));
        let state = CsrfToken::new(flow.state.clone());
        let nonce = Nonce::new(flow.nonce.clone());
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(
            flow.verifier.clone(),
        ));
        let request = client.authorize_url(
            CoreAuthenticationFlow::AuthorizationCode,
            || state,
            || nonce,
        );
        let (mut address, ..) = request
            .add_scopes(scopes.into_iter().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        address
            .query_pairs_mut()
            .extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        Ok(address)
    }

    pub(super) async fn exchange(
        &self,
        flow: &ProviderFlow,
        code: &str,
    ) -> Result<ProviderTokens, ProviderError> {
        let client = self.client(&*self.discover(false).await?);
        let client = client.set_redirect_uri(RedirectUrl::from_url(flow.redirect_uri.clone()));
        let request = client
            .exchange_code(AuthorizationCode::new(code.to_owned()))
            .map_err(incomplete_metadata)?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(flow.verifier.clone()));
        let http = StatusRecorder::new(&self.http);
        let reply = request
            .request_async(&http)
            .await
            .map_err(|error| token_error(error, http.status()))?;
        Ok(tokens_from(reply, None))
    }

    pub(super) async fn refresh(
        &self,
        old: &ProviderTokens,
    ) -> Result<ProviderTokens, ProviderError> {
        let client = self.client(&*self.discover(false).await?);
        let token = RefreshToken::new(old.refresh_token.clone().unwrap_or_default());
        let request = client
            .exchange_refresh_token(&token)
            .map_err(incomplete_metadata)?;
        let http = StatusRecorder::new(&self.http);
        let reply = request
            .request_async(&http)
            .await
            .map_err(|error| token_error(error, http.status()))?;
        Ok(tokens_from(reply, old.refresh_token.clone()))
    }

    fn scopes(&self, metadata: &CoreProviderMetadata) -> Vec<String> {
        let is_listed = |name: &&str| {
            metadata
                .scopes_supported()
                .into_iter()
                .flatten()
                .any(|scope| scope.as_str() == *name)
        };
        match &self.settings.scopes[..] {
            [] => USUAL_SCOPES
                .into_iter()
                .filter(is_listed)
                .map(str::to_owned)
                .collect(),
            given => given
                .iter()
                .filter(|scope| *scope != "openid")
                .cloned()
                .collect(),
        }
    }

    fn client(&self, metadata: &CoreProviderMetadata) -> Client {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let secret = self.settings.client_secret.clone().map(ClientSecret::new);
        CoreClient::from_provider_metadata(
            metadata.clone(),
            ClientId::new(self.settings.client_id.clone()),
            secret,
        )
        .set_auth_type(if takes_basic {
            AuthType::BasicAuth
        } else {
            AuthType::RequestBody
        })
    }
}

/// A provider may ignore `offline_access` without `prompt=consent` (OpenID Connect Core, 11). Entra
/// does not, and given that prompt it blocks everybody who may not consent for themselves, even
/// after an admin has consented.
fn needs_consent(issuer: &Url, scopes: &[String]) -> bool {
    let host = issuer.host_str().unwrap_or_default();
    let is_entra = ENTRA
        .iter()
        .any(|domain| host == *domain || host.ends_with(&format!(".{domain}")));
    !is_entra && scopes.iter().any(|scope| scope == OFFLINE)
}

/// Providers differ in how they refuse a token: Dex says `invalid_request`, and Entra also
/// `interaction_required`. The status matters, because Dex says `invalid_request` with a 500 for a
/// fault of its own.
fn token_error(error: TokenError, status: Option<StatusCode>) -> ProviderError {
    if let RequestTokenError::ServerResponse(reply) = &error {
        let code: &str = reply.error().as_ref();
        if code == "invalid_grant"
            || status == Some(StatusCode::BAD_REQUEST) && !NOT_ABOUT_THE_PERSON.contains(&code)
        {
            return ProviderError::Refused(format!("refused the sign-in ({reply})"));
        }
        if code == "invalid_client" {
            return ProviderError::unavailable(
                "refused the relay's --oidc-client-id or --oidc-secret",
                &error,
            );
        }
    }
    match status.filter(StatusCode::is_server_error) {
        Some(status) => {
            ProviderError::unavailable(&format!("gave no tokens, but {status}"), &error)
        }
        None => ProviderError::unavailable("gave no tokens", &error),
    }
}

fn tokens_from(reply: CoreTokenResponse, old: Option<String>) -> ProviderTokens {
    let refresh_token = reply
        .refresh_token()
        .map(|token| token.secret().clone())
        .or(old);
    ProviderTokens {
        refresh_token,
        reply: Some(reply.into()),
        ..ProviderTokens::default()
    }
}

fn incomplete_metadata(error: openidconnect::ConfigurationError) -> ProviderError {
    ProviderError::unavailable("has incomplete metadata", &error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consent_is_asked_for_with_offline_access_but_never_of_entra() {
        let asks = |issuer: &str, scope: &str| {
            needs_consent(&issuer.parse().unwrap(), &[scope.to_owned()])
        };
        assert!(asks("https://id.example", OFFLINE));
        assert!(!asks("https://id.example", "email"));
        assert!(!asks(
            "https://login.microsoftonline.com/tenant/v2.0",
            OFFLINE
        ));
        assert!(!asks("https://tenant.ciamlogin.com/tenant/v2.0", OFFLINE));
    }
}
