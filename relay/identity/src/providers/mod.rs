//! Other services that say who people are. The relay is their only client: a provider's tokens
//! never leave it, and everybody else gets Drover's own.

mod admission;
mod error;
mod http;
mod oidc;
mod types;
mod uoa;

pub use admission::AdmissionRules;
use drover_proto::v1::Problem;
pub(crate) use error::ProviderError;
pub use http::Http;
pub use oidc::{Oidc, OidcSettings};
pub(crate) use types::{EmailStatus, Identity, ProviderFlow, ProviderTokens, SealedProviderTokens};
pub(crate) use uoa::account::{AccountReply, AccountRequest};
pub use uoa::{Uoa, UoaClient};
use url::Url;

pub enum Provider {
    Oidc(Box<Oidc>),
    Uoa(Box<UoaClient>),
}

impl Provider {
    pub fn issuer(&self) -> &str {
        match self {
            Self::Oidc(oidc) => oidc.issuer(),
            Self::Uoa(client) => client.uoa.issuer(),
        }
    }

    /// Returns the name that people are shown, which is the issuer's host.
    pub fn name(&self) -> String {
        let issuer =
            Url::parse(self.issuer()).expect("an issuer is checked when its provider is made");
        issuer.host_str().unwrap_or_default().to_owned()
    }

    pub(crate) async fn probe(&self) -> Result<(), ProviderError> {
        match self {
            Self::Oidc(oidc) => oidc.discover(false).await.map(drop),
            Self::Uoa(client) => client.uoa.discover(false).await.map(drop),
        }
    }

    /// Checks that the account may sign in. `is_new` says that it is not a person yet.
    pub(crate) fn check_admission(&self, identity: &Identity, is_new: bool) -> Result<(), Problem> {
        match self {
            Self::Oidc(oidc) => oidc.admission().check(oidc.issuer(), identity, is_new),
            Self::Uoa(_) => Ok(()),
        }
    }

    /// Returns where to send the browser, and the id of the client that it goes as.
    pub(crate) async fn sign_in_url(
        &self,
        flow: &ProviderFlow,
    ) -> Result<(Url, String), ProviderError> {
        match self {
            Self::Oidc(oidc) => Ok((oidc.sign_in_url(flow).await?, String::new())),
            Self::Uoa(client) => client.sign_in_url(flow).await,
        }
    }

    pub(crate) async fn exchange(
        &self,
        flow: &ProviderFlow,
        client_id: &str,
        code: &str,
    ) -> Result<ProviderTokens, ProviderError> {
        match self {
            Self::Oidc(oidc) => oidc.exchange(flow, code).await,
            Self::Uoa(client) => client.uoa.exchange(flow, client_id, code).await,
        }
    }

    /// The old refresh token may be spent after this, so store the result before anything else.
    pub(crate) async fn refresh(
        &self,
        old: &ProviderTokens,
    ) -> Result<ProviderTokens, ProviderError> {
        match self {
            Self::Oidc(oidc) => oidc.refresh(old).await,
            Self::Uoa(client) => client.uoa.refresh(old).await,
        }
    }

    /// Says whose the tokens are. `nonce` is that of the flow that has just ended, if one has.
    pub(crate) async fn identify(
        &self,
        tokens: &ProviderTokens,
        nonce: Option<&str>,
    ) -> Result<Identity, ProviderError> {
        match self {
            Self::Oidc(oidc) => oidc.identify(tokens, nonce).await,
            Self::Uoa(client) => client.uoa.identify(tokens).await,
        }
    }
}
