//! One invite, as it is stored.

use std::collections::BTreeMap;

use drover_proto::{ids::Id, v1::ListedInvite};

use crate::principal::Principal;

#[derive(Debug, Clone)]
pub struct Invite {
    pub secret_hash: [u8; 32],
    /// The name of its maker: a person, `PERSON/TOKEN` or `relay`.
    pub created_by: String,
    /// It is `None` for the relay's own, and for one that was stored with only its maker's name.
    pub maker: Option<Principal>,
    /// It is 0 if the time is not known.
    pub created_ms: u64,
    pub beside_relay: bool,
    pub uses_left: u32,
    pub expires_ms: u64,
    pub revoked: bool,
    pub labels: BTreeMap<String, String>,
    pub ephemeral_ms: u64,
}

impl Invite {
    pub fn id(&self) -> String {
        Id::Invite.of_hash(&self.secret_hash)
    }

    /// Whether it can still enrol a node.
    pub fn is_open(&self, now_ms: u64) -> bool {
        !self.revoked && self.uses_left > 0 && now_ms < self.expires_ms
    }

    pub fn describe(&self) -> ListedInvite {
        ListedInvite {
            id: self.id(),
            made_by: self.created_by.clone(),
            made_unix_ms: self.created_ms,
            expires_unix_ms: self.expires_ms,
            uses_left: self.uses_left,
            labels: self.labels.clone(),
            ephemeral_ms: self.ephemeral_ms,
        }
    }
}
