//! Other services that say who people are. The relay is their only client: a provider's tokens
//! never leave it, and everybody else gets Drover's own.

mod admission;
mod http;
mod oidc;
mod uoa;

use std::fmt;

pub use admission::Admission;
use drover_proto::{ErrorCode, text::inert_line, v1::Problem};
pub use http::Http;
pub use oidc::{Oidc, OidcSettings};
use serde::{Deserialize, Serialize};
pub(crate) use uoa::account::{AccountReply, AccountRequest};
pub use uoa::{Uoa, UoaClient};
use url::Url;

use crate::{SealingKeys, sealing::Purpose};

pub enum Provider {
    Oidc(Box<Oidc>),
    Uoa(Box<UoaClient>),
}

/// One trip of a browser to the provider and back.
pub(crate) struct Trip {
    pub(crate) redirect_uri: Url,
    pub(crate) state: String,
    pub(crate) nonce: String,
    pub(crate) verifier: String,
}

/// A provider's tokens for one sign-in.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Voucher {
    pub(crate) refresh_token: Option<String>,
    pub(crate) client_id: String,
    /// Kept only for UOA, whose account endpoints take it.
    pub(crate) access_token: String,
    pub(crate) access_until: i64,
    /// It may ask UOA for Kelpie's pairing tickets.
    pub(crate) pairs: bool,
    /// An OIDC provider's reply, for as long as it is being read.
    #[serde(skip)]
    reply: Option<Box<openidconnect::core::CoreTokenResponse>>,
}

/// A [`Voucher`] as the database has it.
#[derive(Serialize, Deserialize)]
pub(crate) struct SealedVoucher {
    /// Whether it holds a refresh token. The query for sign-ins that are due to be checked reads
    /// this.
    renewable: bool,
    sealed: String,
}

/// Whom a provider vouches for.
#[derive(Default)]
pub(crate) struct Identity {
    pub(crate) subject: String,
    /// Only to name a new person by.
    pub(crate) nickname: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) address: Address,
}

/// What a provider says of somebody's email address.
#[derive(Default, PartialEq)]
pub(crate) enum Address {
    #[default]
    Unknown,
    /// The provider says that it has not checked it, so it may be anybody's.
    Unverified,
    /// The domain is in lower case.
    Verified { domain: String },
}

/// Each has the rest of a sentence about the provider.
pub(crate) enum Fault {
    /// It has said no, and would again.
    Refused(String),
    /// It has said nothing that can be relied on.
    Away(String),
}

impl Provider {
    pub fn issuer(&self) -> &str {
        match self {
            Self::Oidc(oidc) => oidc.issuer(),
            Self::Uoa(client) => client.uoa.issuer(),
        }
    }

    /// For people: the issuer's host.
    pub fn name(&self) -> String {
        Url::parse(self.issuer())
            .ok()
            .and_then(|url| url.host_str().map(str::to_owned))
            .unwrap_or_default()
    }

    pub(crate) async fn probe(&self) -> Result<(), Fault> {
        match self {
            Self::Oidc(oidc) => oidc.discover(false).await.map(drop),
            Self::Uoa(client) => client.uoa.discover(false).await.map(drop),
        }
    }

    /// Whether the account may sign in. `is_new` if it is not a person yet.
    pub(crate) fn check_admission(&self, identity: &Identity, is_new: bool) -> Result<(), Problem> {
        match self {
            Self::Oidc(oidc) => oidc.admission().check(oidc.issuer(), identity, is_new),
            Self::Uoa(_) => Ok(()),
        }
    }

    /// Where to send the browser, and the client that it goes as.
    pub(crate) async fn address(&self, trip: &Trip) -> Result<(Url, String), Fault> {
        match self {
            Self::Oidc(oidc) => Ok((oidc.address(trip).await?, String::new())),
            Self::Uoa(client) => client.address(trip).await,
        }
    }

    pub(crate) async fn exchange(
        &self,
        trip: &Trip,
        client_id: &str,
        code: &str,
    ) -> Result<Voucher, Fault> {
        match self {
            Self::Oidc(oidc) => oidc.exchange(trip, code).await,
            Self::Uoa(client) => client.uoa.exchange(trip, client_id, code).await,
        }
    }

    /// The old refresh token may be spent after this, so store the result before anything else.
    pub(crate) async fn refresh(&self, old: &Voucher) -> Result<Voucher, Fault> {
        match self {
            Self::Oidc(oidc) => oidc.refresh(old).await,
            Self::Uoa(client) => client.uoa.refresh(old).await,
        }
    }

    /// `nonce` is that of the trip that has just ended, if one has.
    pub(crate) async fn identify(
        &self,
        voucher: &Voucher,
        nonce: Option<&str>,
    ) -> Result<Identity, Fault> {
        match self {
            Self::Oidc(oidc) => oidc.identify(voucher, nonce).await,
            Self::Uoa(client) => client.uoa.identify(voucher).await,
        }
    }
}

impl Voucher {
    /// Returns a [`SealedVoucher`] as JSON.
    pub(crate) fn seal(&self, keys: &SealingKeys) -> String {
        let sealed = keys.seal_text(
            Purpose::ProviderTokens,
            &serde_json::json!(self).to_string(),
        );
        serde_json::json!(SealedVoucher {
            renewable: self.refresh_token.is_some(),
            sealed
        })
        .to_string()
    }
}

impl SealedVoucher {
    pub(crate) fn open(&self, keys: &SealingKeys) -> Option<Voucher> {
        serde_json::from_str(&keys.open_text(Purpose::ProviderTokens, &self.sealed)?).ok()
    }
}

impl Fault {
    /// With the causes of the error, which its own text leaves out.
    fn away(what: &str, error: &dyn std::error::Error) -> Self {
        let causes =
            std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string);
        let causes = causes.collect::<Vec<_>>().join(": ");
        let advice = if causes.contains("UnknownIssuer") {
            ", as its CA is not in --provider-ca"
        } else {
            ""
        };
        Self::Away(format!("{what}{advice} ({causes})"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(why) | Self::Away(why)) = self;
        write!(f, "the provider {:.400}", inert_line(why))
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let code = if matches!(fault, Fault::Refused(_)) {
            ErrorCode::NotSignedIn
        } else {
            ErrorCode::Unreachable
        };
        Self::new(
            code,
            format!("{fault}; try again, or tell the relay's admin"),
        )
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self::Away(format!("cannot be used: {problem}"))
    }
}
