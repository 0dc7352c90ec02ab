//! Signing in to a relay with PKCE, and keeping the tokens, for the CLI and for nodes.
//!
//! [`login`] puts a [`SignIn`] in a home's [`Store`]. Any number of processes may then ask the
//! store for an access token; one of them refreshes it and the others pick that up.

mod account;
mod browser;
mod console;
mod device_code;
mod login;
mod oauth;
mod store;

use std::{fmt, time::Duration};

pub use account::Account;
pub use console::{Console, SystemConsole, read_password};
use drover_proto::time::{millis, unix_ms};
use drover_transport::{Dialer, RelayUrl, Trust};
pub use login::{LoginOptions, login, login_on, logout, logout_from};
use serde::{Deserialize, Serialize};
pub use store::{Context, Store, choose_context};

/// An access token is renewed this long before its end, so that it does not expire on the way.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

/// A sign-in as it was when it was read from the store.
#[derive(Debug, Clone)]
pub struct SignIn {
    pub url: RelayUrl,
    /// The addresses of all relays in its cluster, which are tried if `url` does not answer.
    pub relays: Vec<RelayUrl>,
    pub trust: Trust,
    pub scope: Scope,
    tokens: Tokens,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Operator,
    /// Good only for linking a node.
    Node,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Tokens {
    access_token: String,
    refresh_token: String,
    /// This is by this machine's clock, which therefore need not agree with the relay's.
    expires_at_ms: u64,
}

impl SignIn {
    pub fn dialer(&self) -> Dialer {
        Dialer::new(self.url.clone(), self.trust.clone()).with_fallbacks(&self.relays)
    }
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Node => "node",
        }
    }
}

impl Tokens {
    fn new(access_token: String, refresh_token: String, expires_in: Duration) -> Self {
        Self {
            access_token,
            refresh_token,
            expires_at_ms: unix_ms().saturating_add(millis(expires_in)),
        }
    }

    fn is_fresh(&self) -> bool {
        unix_ms() + millis(RENEWAL_MARGIN) < self.expires_at_ms
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens")
            .field("expires_at_ms", &self.expires_at_ms)
            .finish_non_exhaustive()
    }
}
