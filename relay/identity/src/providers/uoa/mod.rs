//! UOA's profile for public clients. It is OAuth without OpenID Connect: bodies are JSON, and only
//! the status of an error means anything.
//!
//! Nothing here revokes a token, because UOA would then sign the person out of all their apps.

pub(super) mod account;
mod client;
mod keys;

use std::sync::Arc;

pub use client::UoaClient;
use data_encoding::HEXLOWER;
use drover_proto::{ErrorCode, ids, time::unix_ms, v1::Problem};
use keys::KeySet;
use openidconnect::HttpResponse;
use reqwest::RequestBuilder;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;

use super::{
    error::ProviderError,
    http::{DiscoveryCache, Http, require_https},
    types::{Identity, ProviderFlow, ProviderTokens},
};

const PAIRING_SCOPE: &str = "kelpie.connect";

#[derive(Clone)]
pub struct Uoa {
    issuer: String,
    http: Http,
    discovery: Arc<DiscoveryCache<Discovery>>,
}

/// What UOA publishes about itself.
pub(crate) struct Discovery {
    metadata: Metadata,
    keys: KeySet,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    registration_endpoint: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    expires_in: u32,
    refresh_token: Option<String>,
}

impl Uoa {
    pub fn new(url: &Url, http: Http) -> Result<Self, Problem> {
        require_https(url)?;
        Ok(Self {
            issuer: url.as_str().trim_end_matches('/').to_owned(),
            http,
            discovery: Arc::default(),
        })
    }

    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// Asks UOA whether a Kelpie app's connection ticket is valid now. `secret` is the one that UOA
    /// issued for `domain`.
    pub async fn validate_ticket<T: DeserializeOwned>(
        &self,
        ticket: &str,
        domain: &str,
        secret: &str,
    ) -> Result<T, Problem> {
        let address = format!("{}/oauth/kelpie/connect/validate", self.issuer);
        let address =
            Url::parse_with_params(&address, [("domain", domain)]).map_err(Problem::invalid)?;
        let credential = HEXLOWER.encode(&ids::sha256(format!("{domain}{secret}").as_bytes()));
        let request = self
            .http
            .0
            .post(address)
            .bearer_auth(credential)
            .json(&json!({"ticket": ticket}));
        let reply = self.send(request).await?;
        if reply.status() == 401 {
            return Err(Problem::new(
                ErrorCode::NotSignedIn,
                "UOA refuses its ticket, or the relay's --uoa-secret",
            ));
        }
        Ok(read(reply)?)
    }

    pub(super) async fn discover(&self, refetch: bool) -> Result<Arc<Discovery>, ProviderError> {
        let fetch = async {
            let address = format!("{}/.well-known/oauth-authorization-server", self.issuer);
            let metadata: Metadata = read(self.send(self.http.0.get(address)).await?)?;
            if metadata.issuer != self.issuer {
                return Err(ProviderError::Unavailable(format!(
                    "calls itself {}, which --uoa-url must equal",
                    metadata.issuer
                )));
            }
            let keys = read(self.send(self.http.0.get(&metadata.jwks_uri)).await?)?;
            Ok(Discovery { metadata, keys })
        };
        self.discovery.get(refetch, fetch).await
    }

    pub(super) async fn exchange(
        &self,
        flow: &ProviderFlow,
        client_id: &str,
        code: &str,
    ) -> Result<ProviderTokens, ProviderError> {
        let body = json!({
            "grant_type": "authorization_code",
            "code": code,
            "client_id": client_id,
            "redirect_uri": flow.redirect_uri.as_str(),
            "code_verifier": flow.verifier,
        });
        let mut tokens = read_tokens(self.ask_for_tokens(&body).await?, client_id)?;
        let claims = self.access_claims(&tokens).await?;
        tokens.has_pairing_scope = claims.scope.split(' ').any(|scope| scope == PAIRING_SCOPE);
        Ok(tokens)
    }

    /// A lost reply is asked for again at once. After 120 s, UOA would take the repeat for theft.
    pub(super) async fn refresh(
        &self,
        old: &ProviderTokens,
    ) -> Result<ProviderTokens, ProviderError> {
        let body = json!({
            "grant_type": "refresh_token",
            "refresh_token": old.refresh_token,
            "client_id": old.client_id,
        });
        let reply = match self.ask_for_tokens(&body).await {
            Ok(reply) if !reply.status().is_server_error() => reply,
            _ => self.ask_for_tokens(&body).await?,
        };
        Ok(ProviderTokens {
            has_pairing_scope: old.has_pairing_scope,
            ..read_tokens(reply, &old.client_id)?
        })
    }

    /// The token says who it is. Only `/oauth/me` says whether they have since been signed out.
    pub(super) async fn identify(
        &self,
        tokens: &ProviderTokens,
    ) -> Result<Identity, ProviderError> {
        let subject = self.access_claims(tokens).await?.sub;
        let request = self
            .http
            .0
            .get(format!("{}/oauth/me", self.issuer))
            .bearer_auth(&tokens.access_token);
        let me: Value = read(unless_unauthorised(self.send(request).await?)?)?;
        if me["sub"] != subject {
            return Err(ProviderError::Unavailable(
                "names two different people".to_owned(),
            ));
        }
        Ok(Identity {
            subject,
            nickname: me["email"].as_str().map(str::to_owned),
            ..Identity::default()
        })
    }

    async fn ask_for_tokens(&self, body: &Value) -> Result<HttpResponse, ProviderError> {
        let discovery = self.discover(false).await?;
        let request = self.http.0.post(&discovery.metadata.token_endpoint);
        self.send(request.json(body)).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<HttpResponse, ProviderError> {
        self.http
            .send(request.build())
            .await
            .map_err(|error| ProviderError::unavailable("does not answer", &error))
    }
}

/// A 400 is for a client that UOA has voided, along with its sessions.
fn read_tokens(reply: HttpResponse, client_id: &str) -> Result<ProviderTokens, ProviderError> {
    if reply.status() == 400 {
        return Err(ProviderError::Refused(
            "no longer knows this relay's client".to_owned(),
        ));
    }
    let TokenResponse {
        access_token,
        expires_in,
        refresh_token,
    } = read(unless_unauthorised(reply)?)?;
    Ok(ProviderTokens {
        refresh_token,
        client_id: client_id.to_owned(),
        access_token,
        access_until: unix_ms() as i64 + i64::from(expires_in) * 1000,
        ..ProviderTokens::default()
    })
}

fn unless_unauthorised(reply: HttpResponse) -> Result<HttpResponse, ProviderError> {
    if reply.status() == 401 {
        Err(ProviderError::Refused(
            "does not accept the sign-in".to_owned(),
        ))
    } else {
        Ok(reply)
    }
}

fn read<T: DeserializeOwned>(reply: HttpResponse) -> Result<T, ProviderError> {
    let reason = match reply.status().as_u16() {
        // Serde's own message could quote a token.
        200 | 201 => {
            return serde_json::from_slice(reply.body())
                .map_err(|_| ProviderError::Unavailable("is not UOA".to_owned()));
        }
        403 => "has not granted the scope for this".to_owned(),
        404 => "has this feature switched off".to_owned(),
        429 => "asks the relay to slow down".to_owned(),
        status => format!("answers with status {status}"),
    };
    Err(ProviderError::Unavailable(reason))
}
