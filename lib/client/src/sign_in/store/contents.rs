//! What `sign-ins.json` holds.

use std::collections::BTreeMap;

use drover_proto::v1::RelayInfo;
use drover_transport::{RelayUrl, Trust};
use serde::{Deserialize, Serialize};

use crate::sign_in::{Scope, SignIn, Tokens};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    version: u64,
    /// This stays after a logout, so that the next login needs no address.
    pub(super) current: Option<RelayUrl>,
    pub(super) relays: BTreeMap<RelayUrl, Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    /// The name of its context, if it was given one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    pub(super) trust: Trust,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    relays: Vec<RelayUrl>,
    scope: Scope,
    tokens: Option<Tokens>,
}

impl Default for Contents {
    fn default() -> Self {
        Self {
            version: VERSION,
            current: None,
            relays: BTreeMap::new(),
        }
    }
}

impl Contents {
    /// The error completes a sentence about the file.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        // Serde's own message could quote a token.
        let damaged = |error: serde_json::Error| {
            format!(
                "is damaged at line {}; delete it and run `drover login`",
                error.line()
            )
        };
        match serde_json::from_slice::<Versioned>(bytes)
            .map_err(damaged)?
            .version
        {
            ..=VERSION => serde_json::from_slice(bytes).map_err(damaged),
            newer => Err(format!(
                "is in format {newer}, from a newer Drover; upgrade this one, or use another \
                 --home"
            )),
        }
    }

    pub(super) fn sign_in(&self, url: &RelayUrl) -> Option<SignIn> {
        let Entry {
            trust,
            relays,
            scope,
            tokens,
            ..
        } = self.relays.get(url)?;
        Some(SignIn {
            url: url.clone(),
            relays: relays.clone(),
            trust: trust.clone(),
            scope: *scope,
            tokens: tokens.clone()?,
        })
    }

    pub(super) fn current_sign_in(&self) -> Option<SignIn> {
        self.sign_in(self.current.as_ref()?)
    }

    /// Returns the sign-in that it replaces.
    pub(super) fn insert(&mut self, sign_in: SignIn) -> Option<SignIn> {
        let SignIn {
            url,
            relays,
            trust,
            scope,
            tokens,
        } = sign_in;
        let replaced = self.sign_in(&url);
        if scope == Scope::Operator || self.current_sign_in().is_none() {
            self.current = Some(url.clone());
        }
        let name = self.relays.remove(&url).and_then(|old| old.name);
        self.relays.insert(
            url,
            Entry {
                name,
                trust,
                relays,
                scope,
                tokens: Some(tokens),
            },
        );
        replaced
    }

    pub(super) fn update_relay_info(&mut self, url: &RelayUrl, relay_info: &RelayInfo) {
        if let Some(entry) = self.relays.get_mut(url) {
            entry.trust.adopt(Trust::from_wire(&relay_info.pins));
            entry.relays = RelayUrl::from_wire(&relay_info.relays);
        }
    }

    pub(super) fn set_tokens(&mut self, url: &RelayUrl, tokens: Option<Tokens>) {
        if let Some(entry) = self.relays.get_mut(url) {
            entry.tokens = tokens;
        }
    }
}
