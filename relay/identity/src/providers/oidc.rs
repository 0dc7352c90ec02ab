//! An OpenID Connect provider.

use std::{collections::BTreeMap, io, sync::Arc};

use drover_proto::v1::Problem;
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret,
    CsrfToken, EndUserEmail, EndpointMaybeSet, EndpointNotSet, EndpointSet, IdToken, IdTokenClaims,
    IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RefreshToken, RequestTokenError, Scope, StandardErrorResponse, UserInfoClaims, UserInfoError,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreErrorResponseType,
        CoreGenderClaim, CoreIdToken, CoreIdTokenVerifier, CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm, CoreProviderMetadata, CoreTokenResponse,
    },
};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::{
    admission::{AdmissionRules, GOOGLE},
    error::ProviderError,
    http::{DiscoveryCache, Http, StatusRecorder, require_https},
    types::{EmailStatus, Identity, ProviderFlow, ProviderTokens},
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
type Claims = IdTokenClaims<ExtraClaims, CoreGenderClaim>;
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

/// The claims that the standard does not name.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct ExtraClaims {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl AdditionalClaims for ExtraClaims {}

#[derive(Clone, Copy)]
struct Email<'a> {
    text: &'a str,
    /// This is `None` if the provider does not say.
    is_verified: Option<bool>,
}

impl<'a> Email<'a> {
    fn new(claim: Option<&'a EndUserEmail>, is_verified: Option<bool>) -> Option<Self> {
        Some(Self {
            text: claim?.as_str(),
            is_verified,
        })
    }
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

    /// Groups come from the ID token, or from the user info if that has none. A refresh need not
    /// bring an ID token (OpenID Connect Core, 12.2).
    pub(super) async fn identify(
        &self,
        tokens: &ProviderTokens,
        nonce: Option<&str>,
    ) -> Result<Identity, ProviderError> {
        let reply = tokens.reply.as_deref().ok_or_else(no_id_token)?;
        let claims = match reply.extra_fields().id_token() {
            Some(token) => Some(self.verify(token, nonce).await?),
            None if nonce.is_some() => return Err(no_id_token()),
            None => None,
        };
        let in_token = claims
            .as_ref()
            .and_then(|claims| self.groups(claims.additional_claims()));
        let lacks_address = claims.as_ref().and_then(Claims::email).is_none();
        let needs_info =
            in_token.is_none() || lacks_address && !self.admission().domains.is_empty();
        let info = if needs_info {
            self.user_info(reply, claims.as_ref()).await?
        } else {
            None
        };
        let claims = claims.as_ref();
        let info = info.as_ref();
        let subject = claims
            .map(Claims::subject)
            .or(info.map(UserInfoClaims::subject))
            .ok_or_else(no_id_token)?;
        let user = claims
            .and_then(Claims::preferred_username)
            .or(info.and_then(UserInfoClaims::preferred_username));
        // An address and the claim that it is verified must come from the same source.
        let email =
            match claims.and_then(|claims| Email::new(claims.email(), claims.email_verified())) {
                Some(email) => Some(email),
                None => info.and_then(|info| Email::new(info.email(), info.email_verified())),
            };
        let address = self.email_status(email, claims);
        let own_email = email
            .filter(|_| address != EmailStatus::Unverified)
            .map(|email| email.text);
        Ok(Identity {
            subject: subject.to_string(),
            nickname: user
                .map(|name| name.as_str())
                .or(own_email)
                .map(str::to_owned),
            email: address,
            groups: in_token
                .or_else(|| self.groups(info?.additional_claims()))
                .unwrap_or_default(),
        })
    }

    fn email_status(&self, email: Option<Email<'_>>, claims: Option<&Claims>) -> EmailStatus {
        let Some(email) = email else {
            return EmailStatus::Unknown;
        };
        let domain = match email.is_verified {
            Some(false) => return EmailStatus::Unverified,
            // A personal Google account can have any address, and keeps it after its owner has left
            // that domain. Only `hd` shows that the domain manages the account.
            Some(true) if self.issuer() == GOOGLE => {
                claims.and_then(|claims| claims.additional_claims().claims.get("hd")?.as_str())
            }
            Some(true) => email.text.rsplit_once('@').map(|(_, domain)| domain),
            None => None,
        };
        domain.map_or(EmailStatus::Unknown, |domain| EmailStatus::Verified {
            domain: domain.to_ascii_lowercase(),
        })
    }

    /// A signature that fails may be by a key that is newer than those in hand.
    async fn verify(
        &self,
        token: &CoreIdToken,
        nonce: Option<&str>,
    ) -> Result<Claims, ProviderError> {
        let checked = match self.check(token, nonce, &*self.discover(false).await?) {
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                self.check(token, nonce, &*self.discover(true).await?)
            }
            checked => checked,
        };
        checked.map_err(|error| {
            ProviderError::unavailable("sent an ID token that does not hold", &error)
        })
    }

    /// Checks the token as a public client would, so that none which is signed with the shared
    /// secret is accepted.
    fn check(
        &self,
        token: &CoreIdToken,
        nonce: Option<&str>,
        metadata: &CoreProviderMetadata,
    ) -> Result<Claims, ClaimsVerificationError> {
        let client_id = ClientId::new(self.settings.client_id.clone());
        let verifier = CoreIdTokenVerifier::new_public_client(
            client_id,
            self.issuer.clone(),
            metadata.jwks().clone(),
        )
        .set_allowed_algs(metadata.id_token_signing_alg_values_supported().clone());
        let token: IdToken<
            ExtraClaims,
            CoreGenderClaim,
            CoreJweContentEncryptionAlgorithm,
            CoreJwsSigningAlgorithm,
        > = token
            .to_string()
            .parse()
            .map_err(|error| ClaimsVerificationError::Other(format!("{error}")))?;
        token.into_claims(&verifier, |found: Option<&Nonce>| {
            let fits = nonce.is_none() || nonce == found.map(|found| found.secret().as_str());
            if !fits {
                return Err("it is from another sign-in".to_owned());
            }
            Ok(())
        })
    }

    /// Returns `None` if the provider has no user info for this client.
    async fn user_info(
        &self,
        reply: &CoreTokenResponse,
        claims: Option<&Claims>,
    ) -> Result<Option<UserInfoClaims<ExtraClaims, CoreGenderClaim>>, ProviderError> {
        let client = self.client(&*self.discover(false).await?);
        let subject = claims.map(|claims| claims.subject().clone());
        let Ok(request) = client.user_info(reply.access_token().clone(), subject) else {
            return Ok(None);
        };
        match request.request_async(&self.http).await {
            Err(UserInfoError::Response(status, ..)) if matches!(status.as_u16(), 401 | 403) => {
                Ok(None)
            }
            info => info
                .map(Some)
                .map_err(|error| ProviderError::unavailable("gave no user info", &error)),
        }
    }

    /// The claim's name may have dots of its own, or be a path with dots between its steps.
    fn groups(&self, ExtraClaims { claims }: &ExtraClaims) -> Option<Vec<String>> {
        let name = &self.settings.groups_claim;
        let by_path = || {
            let mut steps = name.split('.');
            let first = claims.get(steps.next()?)?;
            steps.try_fold(first, |value, step| value.get(step))
        };
        match claims.get(name).or_else(by_path)? {
            Value::Array(groups) => Some(
                groups
                    .iter()
                    .filter_map(Value::as_str)
                    .map(str::to_owned)
                    .collect(),
            ),
            other => other.as_str().map(|group| vec![group.to_owned()]),
        }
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

fn no_id_token() -> ProviderError {
    ProviderError::Unavailable("sent no ID token".to_owned())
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
