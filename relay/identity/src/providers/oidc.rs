//! An OpenID Connect provider.

use std::{collections::BTreeMap, io, sync::Arc};

use drover_proto::v1::Problem;
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret, CsrfToken,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, IdToken, IdTokenClaims, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope, StandardErrorResponse,
    UserInfoClaims, UserInfoError,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreErrorResponseType, CoreGenderClaim, CoreIdToken,
        CoreIdTokenVerifier, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
        CoreTokenResponse,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::{
    Fault, Http, Identity, Trip, Voucher,
    http::{Published, check_private},
};

const OFFLINE: &str = "offline_access";
/// Asked for where the provider lists them.
const USUAL_SCOPES: [&str; 4] = ["profile", "email", "groups", OFFLINE];

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;
type Claims = IdTokenClaims<Others, CoreGenderClaim>;
type TokenError = RequestTokenError<io::Error, StandardErrorResponse<CoreErrorResponseType>>;

pub struct OidcSettings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Besides `openid`. None means the usual ones.
    pub scopes: Vec<String>,
    /// For the authorisation request. An empty value leaves one out.
    pub parameters: Vec<(String, String)>,
    pub groups_claim: String,
}

pub struct Oidc {
    settings: OidcSettings,
    issuer: IssuerUrl,
    http: Http,
    metadata: Published<CoreProviderMetadata>,
}

/// The claims that the standard does not name.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Others {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl AdditionalClaims for Others {}

impl Oidc {
    pub fn new(settings: OidcSettings, http: Http) -> Result<Self, Problem> {
        let issuer = IssuerUrl::new(settings.issuer.clone()).map_err(|error| {
            Problem::invalid(format!("the issuer is not a URL ({error}); give it as the provider's tokens have it"))
        })?;
        check_private(issuer.url())?;
        Ok(Self { settings, issuer, http, metadata: Published::default() })
    }

    pub(super) fn issuer(&self) -> &str {
        &self.issuer
    }

    pub(super) async fn discover(&self, afresh: bool) -> Result<Arc<CoreProviderMetadata>, Fault> {
        let fetch = async {
            let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
            metadata.map_err(|error| Fault::away("cannot be discovered", &error))
        };
        self.metadata.get(afresh, fetch).await
    }

    pub(super) async fn address(&self, trip: &Trip) -> Result<Url, Fault> {
        let metadata = self.discover(false).await?;
        let scopes = self.scopes(&metadata);
        // A provider ignores `offline_access` without this (OpenID Connect Core, 11).
        let consent = scopes.iter().any(|scope| scope == OFFLINE).then(|| ("prompt".to_owned(), "consent".to_owned()));
        let parameters: BTreeMap<_, _> = consent.into_iter().chain(self.settings.parameters.clone()).collect();
        let client = self.client(&metadata).set_redirect_uri(RedirectUrl::from_url(trip.redirect_uri.clone()));
        let (state, nonce) = (CsrfToken::new(trip.state.clone()), Nonce::new(trip.nonce.clone()));
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(trip.verifier.clone()));
        let request = client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce);
        let (mut address, ..) =
            request.add_scopes(scopes.into_iter().map(Scope::new)).set_pkce_challenge(challenge).url();
        address.query_pairs_mut().extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        Ok(address)
    }

    pub(super) async fn exchange(&self, trip: &Trip, code: &str) -> Result<Voucher, Fault> {
        let client = self.client(&*self.discover(false).await?);
        let client = client.set_redirect_uri(RedirectUrl::from_url(trip.redirect_uri.clone()));
        let request = client.exchange_code(AuthorizationCode::new(code.to_owned())).map_err(incomplete)?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(trip.verifier.clone()));
        voucher(request.request_async(&self.http).await, None)
    }

    pub(super) async fn refresh(&self, old: &Voucher) -> Result<Voucher, Fault> {
        let client = self.client(&*self.discover(false).await?);
        let token = RefreshToken::new(old.refresh_token.clone().unwrap_or_default());
        let request = client.exchange_refresh_token(&token).map_err(incomplete)?;
        voucher(request.request_async(&self.http).await, old.refresh_token.clone())
    }

    /// Groups come from the ID token, or from the user info if that has none. A refresh need not
    /// bring an ID token (OpenID Connect Core, 12.2).
    pub(super) async fn identify(&self, voucher: &Voucher, nonce: Option<&str>) -> Result<Identity, Fault> {
        let silent = || Fault::Away("sent no ID token".to_owned());
        let reply = voucher.reply.as_deref().ok_or_else(silent)?;
        let claims = match reply.extra_fields().id_token() {
            Some(token) => Some(self.verify(token, nonce).await?),
            None if nonce.is_some() => return Err(silent()),
            None => None,
        };
        let in_token = claims.as_ref().and_then(|claims| self.groups(claims.additional_claims()));
        let info = if in_token.is_none() { self.user_info(reply, claims.as_ref()).await? } else { None };
        let (claims, info) = (claims.as_ref(), info.as_ref());
        let subject = claims.map(Claims::subject).or(info.map(UserInfoClaims::subject)).ok_or_else(silent)?;
        let user = claims.and_then(Claims::preferred_username).or(info.and_then(UserInfoClaims::preferred_username));
        let email = claims.and_then(Claims::email).or(info.and_then(UserInfoClaims::email));
        Ok(Identity {
            subject: subject.to_string(),
            nickname: user.map(|name| name.to_string()).or(email.map(|email| email.to_string())),
            groups: in_token.or_else(|| self.groups(info?.additional_claims())).unwrap_or_default(),
        })
    }

    /// A signature that fails may be by a key that is newer than those in hand.
    async fn verify(&self, token: &CoreIdToken, nonce: Option<&str>) -> Result<Claims, Fault> {
        let checked = match self.check(token, nonce, &*self.discover(false).await?) {
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                self.check(token, nonce, &*self.discover(true).await?)
            }
            checked => checked,
        };
        checked.map_err(|error| Fault::away("sent an ID token that does not hold", &error))
    }

    /// As a public client, which takes no token that is signed with the shared secret.
    fn check(
        &self,
        token: &CoreIdToken,
        nonce: Option<&str>,
        metadata: &CoreProviderMetadata,
    ) -> Result<Claims, ClaimsVerificationError> {
        let client_id = ClientId::new(self.settings.client_id.clone());
        let verifier = CoreIdTokenVerifier::new_public_client(client_id, self.issuer.clone(), metadata.jwks().clone())
            .set_allowed_algs(metadata.id_token_signing_alg_values_supported().clone());
        let token: IdToken<Others, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm> =
            token.to_string().parse().map_err(|error| ClaimsVerificationError::Other(format!("{error}")))?;
        token.into_claims(&verifier, |found: Option<&Nonce>| {
            let fits = nonce.is_none() || nonce == found.map(|found| found.secret().as_str());
            fits.then_some(()).ok_or("it is from another sign-in".to_owned())
        })
    }

    /// `None` if the provider has none for this client.
    async fn user_info(
        &self,
        reply: &CoreTokenResponse,
        claims: Option<&Claims>,
    ) -> Result<Option<UserInfoClaims<Others, CoreGenderClaim>>, Fault> {
        let client = self.client(&*self.discover(false).await?);
        let subject = claims.map(|claims| claims.subject().clone());
        let Ok(request) = client.user_info(reply.access_token().clone(), subject) else { return Ok(None) };
        match request.request_async(&self.http).await {
            Err(UserInfoError::Response(status, ..)) if matches!(status.as_u16(), 401 | 403) => Ok(None),
            info => info.map(Some).map_err(|error| Fault::away("gave no user info", &error)),
        }
    }

    /// The claim's name may have dots of its own, or be a path with dots between its steps.
    fn groups(&self, Others { claims }: &Others) -> Option<Vec<String>> {
        let name = &self.settings.groups_claim;
        let by_path = || {
            let mut steps = name.split('.');
            let first = claims.get(steps.next()?)?;
            steps.try_fold(first, |value, step| value.get(step))
        };
        match claims.get(name).or_else(by_path)? {
            Value::Array(groups) => Some(groups.iter().filter_map(Value::as_str).map(str::to_owned).collect()),
            other => other.as_str().map(|group| vec![group.to_owned()]),
        }
    }

    fn scopes(&self, metadata: &CoreProviderMetadata) -> Vec<String> {
        let is_listed = |name: &&str| metadata.scopes_supported().into_iter().flatten().any(|it| it.as_str() == *name);
        match &self.settings.scopes[..] {
            [] => USUAL_SCOPES.into_iter().filter(is_listed).map(str::to_owned).collect(),
            given => given.iter().filter(|scope| *scope != "openid").cloned().collect(),
        }
    }

    fn client(&self, metadata: &CoreProviderMetadata) -> Client {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let secret = self.settings.client_secret.clone().map(ClientSecret::new);
        CoreClient::from_provider_metadata(metadata.clone(), ClientId::new(self.settings.client_id.clone()), secret)
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
    }
}

/// Only `invalid_grant` is about the person. A wrong client secret must sign nobody out.
fn voucher(reply: Result<CoreTokenResponse, TokenError>, old: Option<String>) -> Result<Voucher, Fault> {
    let reply = reply.map_err(|error| match error {
        RequestTokenError::ServerResponse(error) if *error.error() == CoreErrorResponseType::InvalidGrant => {
            Fault::Refused(format!("refused the sign-in ({error})"))
        }
        error => Fault::away("gave no tokens", &error),
    })?;
    let refresh_token = reply.refresh_token().map(|token| token.secret().clone()).or(old);
    Ok(Voucher { refresh_token, reply: Some(reply.into()), ..Voucher::default() })
}

fn incomplete(error: openidconnect::ConfigurationError) -> Fault {
    Fault::away("has incomplete metadata", &error)
}
