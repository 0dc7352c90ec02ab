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
    Fault, Http, Identity, Trip, Voucher,
    http::{Published, check_private},
};

const PAIRING_SCOPE: &str = "kelpie.connect";

#[derive(Clone)]
pub struct Uoa {
    issuer: String,
    http: Http,
    published: Arc<Published<(Metadata, KeySet)>>,
}

#[derive(Deserialize)]
pub(crate) struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    registration_endpoint: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    expires_in: u32,
    refresh_token: Option<String>,
}

impl Uoa {
    pub fn new(url: &Url, http: Http) -> Result<Self, Problem> {
        check_private(url)?;
        Ok(Self {
            issuer: url.as_str().trim_end_matches('/').to_owned(),
            http,
            published: Arc::default(),
        })
    }

    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// UOA's live verdict on a Kelpie app's connection ticket. `secret` is the one it issued for
    /// `domain`.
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
        let reply = self
            .send(
                self.http
                    .0
                    .post(address)
                    .bearer_auth(credential)
                    .json(&json!({"ticket": ticket})),
            )
            .await?;
        if reply.status() == 401 {
            return Err(Problem::new(
                ErrorCode::NotSignedIn,
                "UOA refuses its ticket, or the relay's --uoa-secret",
            ));
        }
        Ok(read(reply)?)
    }

    pub(super) async fn discover(&self, afresh: bool) -> Result<Arc<(Metadata, KeySet)>, Fault> {
        let fetch = async {
            let address = format!("{}/.well-known/oauth-authorization-server", self.issuer);
            let metadata: Metadata = read(self.send(self.http.0.get(address)).await?)?;
            if metadata.issuer != self.issuer {
                return Err(Fault::Away(format!(
                    "calls itself {}, which --uoa-url must equal",
                    metadata.issuer
                )));
            }
            let keys = read(self.send(self.http.0.get(&metadata.jwks_uri)).await?)?;
            Ok((metadata, keys))
        };
        self.published.get(afresh, fetch).await
    }

    pub(super) async fn exchange(
        &self,
        trip: &Trip,
        client_id: &str,
        code: &str,
    ) -> Result<Voucher, Fault> {
        let body = json!({
            "grant_type": "authorization_code", "code": code, "client_id": client_id,
            "redirect_uri": trip.redirect_uri.as_str(), "code_verifier": trip.verifier,
        });
        let mut voucher = voucher(self.ask_for_tokens(&body).await?, client_id)?;
        let claims = self.access_claims(&voucher).await?;
        voucher.pairs = claims.scope.split(' ').any(|scope| scope == PAIRING_SCOPE);
        Ok(voucher)
    }

    /// A lost reply is asked for again at once. After 120 s, UOA would take the repeat for theft.
    pub(super) async fn refresh(&self, old: &Voucher) -> Result<Voucher, Fault> {
        let body = json!({"grant_type": "refresh_token", "refresh_token": old.refresh_token, "client_id": old.client_id});
        let reply = match self.ask_for_tokens(&body).await {
            Ok(reply) if !reply.status().is_server_error() => reply,
            _ => self.ask_for_tokens(&body).await?,
        };
        Ok(Voucher {
            pairs: old.pairs,
            ..voucher(reply, &old.client_id)?
        })
    }

    /// The token says who it is. Only `/oauth/me` says whether they have since been signed out.
    pub(super) async fn identify(&self, voucher: &Voucher) -> Result<Identity, Fault> {
        let subject = self.access_claims(voucher).await?.sub;
        let asking = self
            .http
            .0
            .get(format!("{}/oauth/me", self.issuer))
            .bearer_auth(&voucher.access_token);
        let me: Value = read(unless_unauthorised(self.send(asking).await?)?)?;
        if me["sub"] != subject {
            return Err(Fault::Away("names two different people".to_owned()));
        }
        Ok(Identity {
            subject,
            nickname: me["email"].as_str().map(str::to_owned),
            ..Identity::default()
        })
    }

    async fn ask_for_tokens(&self, body: &Value) -> Result<HttpResponse, Fault> {
        self.send(
            self.http
                .0
                .post(&self.discover(false).await?.0.token_endpoint)
                .json(body),
        )
        .await
    }

    async fn send(&self, request: RequestBuilder) -> Result<HttpResponse, Fault> {
        self.http
            .send(request.build())
            .await
            .map_err(|error| Fault::away("does not answer", &error))
    }
}

/// A 400 is for a client that UOA has voided, along with its sessions.
fn voucher(reply: HttpResponse, client_id: &str) -> Result<Voucher, Fault> {
    if reply.status() == 400 {
        return Err(Fault::Refused(
            "no longer knows this relay's client".to_owned(),
        ));
    }
    let Tokens {
        access_token,
        expires_in,
        refresh_token,
    } = read(unless_unauthorised(reply)?)?;
    let (client_id, access_until) = (
        client_id.to_owned(),
        unix_ms() as i64 + i64::from(expires_in) * 1000,
    );
    Ok(Voucher {
        refresh_token,
        client_id,
        access_token,
        access_until,
        ..Voucher::default()
    })
}

fn unless_unauthorised(reply: HttpResponse) -> Result<HttpResponse, Fault> {
    if reply.status() == 401 {
        Err(Fault::Refused("does not accept the sign-in".to_owned()))
    } else {
        Ok(reply)
    }
}

fn read<T: DeserializeOwned>(reply: HttpResponse) -> Result<T, Fault> {
    let why = match reply.status().as_u16() {
        // Serde's own message could quote a token.
        200 | 201 => {
            return serde_json::from_slice(reply.body())
                .map_err(|_| Fault::Away("is not UOA".to_owned()));
        }
        403 => "has not granted the scope for this".to_owned(),
        404 => "has this feature switched off".to_owned(),
        429 => "asks the relay to slow down".to_owned(),
        status => format!("answers with status {status}"),
    };
    Err(Fault::Away(why))
}
