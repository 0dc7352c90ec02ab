//! One computer that has been let in, and for how long.

use drover_proto::v1::AccountPairing;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use crate::lan_audit::LanClient;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pairing {
    #[serde(flatten)]
    pub(super) client: LanClient,
    #[serde(rename = "paired")]
    pub(super) paired_at: String,
    #[serde(skip)]
    pub(super) scope: Scope,
}

/// How long the owner has let a computer in for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lasts {
    UntilRestart,
    Always,
}

/// Only the pairings that last always are stored.
#[derive(Clone, Default)]
pub(super) enum Scope {
    #[default]
    Always,
    UntilRestart,
    Account(AccountGrant),
}

/// A ticket that has shown a computer to be signed in as the same person as the node.
#[derive(Clone)]
pub(crate) struct AccountGrant {
    pub ticket: AccountPairing,
    /// The node's own sign-in, so that no later one revives the grant.
    pub sign_in: String,
    pub until: Instant,
}

impl Pairing {
    pub(super) fn grant(&self) -> Option<&AccountGrant> {
        match &self.scope {
            Scope::Account(grant) => Some(grant),
            Scope::Always | Scope::UntilRestart => None,
        }
    }

    pub(super) fn describe(&self) -> Value {
        let mut fields = self.client.describe();
        let scope = match self.scope {
            Scope::Always => "always",
            Scope::UntilRestart => "once",
            Scope::Account(_) => "account",
        };
        fields["scope"] = scope.into();
        fields["paired"] = self.paired_at.as_str().into();
        fields
    }
}
