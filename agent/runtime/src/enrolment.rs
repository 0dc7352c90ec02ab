//! Who a node is and where its relay is, as kept in `node.json`.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use aws_lc_rs::signature::Ed25519KeyPair;
use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_proto::{
    ids, names, release,
    v1::{JoinToken, Problem, RelayInfo},
};
use drover_transport::{Dialer, RelayUrl, Trust};
use serde::{Deserialize, Serialize};

use crate::options::{Access, Options};

const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Enrolment {
    version: u32,
    /// The seed of the node's Ed25519 key, in hex.
    key: String,
    pub relay: RelayUrl,
    /// In a cluster, this lists every relay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub relays: Vec<RelayUrl>,
    pub trust: Trust,
    /// Only what this key or a successor has signed may replace the agent. It is pinned at the
    /// first link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release_key: Option<String>,
    /// Once this is known, the node signs for no other relay.
    pub relay_id: Option<String>,
    /// It links by its owner's sign-in, rather than belonging to the fleet.
    pub signed_in: bool,
    /// This is set once the relay has admitted the node.
    pub admitted: Option<Admitted>,
    pub access: Access,
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Admitted {
    pub id: String,
    pub name: String,
}

impl Enrolment {
    fn path(dir: &Path) -> PathBuf {
        dir.join("node.json")
    }

    pub(crate) fn load(dir: &Path) -> anyhow::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let path = Self::path(dir);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let text = text.trim_start_matches('\u{feff}');
        let damaged = || {
            format!(
                "{} is damaged; restore it, or remove it and join again",
                path.display()
            )
        };
        let Versioned { version } = serde_json::from_str(text).with_context(damaged)?;
        ensure!(
            version <= VERSION,
            "a newer version of Drover wrote {}; upgrade this agent",
            path.display()
        );
        serde_json::from_str(text).map(Some).with_context(damaged)
    }

    /// Writes only a change, so that an unchanged node starts on a full disk.
    pub(crate) fn save(&self, dir: &Path) -> anyhow::Result<()> {
        if Self::load(dir)?.as_ref() == Some(self) {
            return Ok(());
        }
        let path = Self::path(dir);
        private_file::write(&path, &serde_json::to_vec_pretty(self)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Makes an enrolment with nothing but a key and an address, and does not store it.
    pub(crate) fn transient(seed: &[u8; 32], relay: RelayUrl) -> Self {
        Self {
            version: VERSION,
            key: HEXLOWER.encode(seed),
            relay,
            relays: Vec::new(),
            trust: Trust::default(),
            release_key: None,
            relay_id: None,
            signed_in: false,
            admitted: None,
            access: Access::default(),
            labels: BTreeMap::new(),
        }
    }

    pub(crate) fn dialer(&self) -> Dialer {
        Dialer::new(self.relay.clone(), self.trust.clone()).with_fallbacks(&self.relays)
    }

    /// Takes up what the relay says of its roots, its cluster and its release keys.
    pub(crate) fn follow(&mut self, relay_info: &RelayInfo) {
        self.trust.adopt(Trust::from_wire(&relay_info.pins));
        self.relays = RelayUrl::from_wire(&relay_info.relays);
        self.release_key = match &self.release_key {
            Some(pinned) => Some(release::successor(pinned, &relay_info.release_keys)),
            None => relay_info
                .release_keys
                .last()
                .map(|newest| newest.key.clone()),
        };
    }

    pub(crate) fn key(&self) -> anyhow::Result<Ed25519KeyPair> {
        let key = HEXLOWER
            .decode(self.key.as_bytes())
            .ok()
            .and_then(|seed| Ed25519KeyPair::from_seed_unchecked(&seed).ok());
        key.context("the node's key is damaged; enrol it again with `--join TOKEN --new-identity`")
    }

    /// Combines what the home remembers with the flags. The same flags may be given at every
    /// start, as in a service file, but flags for another relay never replace a working identity.
    pub(crate) fn resolve(
        stored: Option<Self>,
        options: &Options,
        token: Option<&JoinToken>,
    ) -> anyhow::Result<Self> {
        let asked = Self::asked_for(options, token)?;
        let mut enrolment = match (stored, asked) {
            (Some(stored), Some(asked)) if options.new_identity => Self {
                access: stored.access,
                labels: stored.labels,
                ..asked
            },
            // The relay may know this key although its welcome never arrived.
            (Some(stored @ Self { admitted: None, .. }), Some(asked)) => Self {
                key: stored.key,
                access: stored.access,
                labels: stored.labels,
                ..asked
            },
            (Some(stored), Some(asked)) => {
                if stored.signed_in != asked.signed_in
                    || asked.relay_id.is_some() && asked.relay_id != stored.relay_id
                {
                    bail!(Problem::invalid(format!(
                        "this home is already enrolled at {}; use another --home, or add \
                         --new-identity to leave it",
                        stored.relay
                    )));
                }
                Self {
                    relay: if asked.signed_in {
                        asked.relay
                    } else {
                        stored.relay
                    },
                    ..stored
                }
            }
            (Some(stored), None) if !options.new_identity => stored,
            (None, Some(asked)) => asked,
            (_, None) => bail!(Problem::invalid(
                "give `--join TOKEN` (from `drover invite`) or `--sign-in URL` to enrol this node"
            )),
        };
        enrolment.relay = options.relay.clone().unwrap_or(enrolment.relay);
        enrolment.release_key = options.release_key.clone().or(enrolment.release_key);
        enrolment.access = options.access.unwrap_or(enrolment.access);
        if !options.labels.is_empty() {
            enrolment.labels = names::check_labels(options.labels.clone())?;
        }
        Ok(enrolment)
    }

    /// The new enrolment that the flags ask for, if they name a relay.
    fn asked_for(options: &Options, token: Option<&JoinToken>) -> Result<Option<Self>, Problem> {
        let relay = match (token, &options.sign_in) {
            (Some(_), Some(_)) => {
                return Err(Problem::invalid(
                    "give --join (or DROVER_JOIN) or --sign-in, not both",
                ));
            }
            (Some(token), None) => token.relay_url.parse().map_err(Problem::invalid)?,
            (None, Some(url)) => url.clone(),
            (None, None) => return Ok(None),
        };
        let mut enrolment = Self::transient(&ids::random(), relay);
        match token {
            Some(token) => {
                enrolment.relays = RelayUrl::from_wire(&token.others);
                enrolment.trust = Trust::from_wire(&token.pins);
                enrolment.relay_id = Some(token.relay_id.clone());
            }
            None => enrolment.signed_in = true,
        }
        Ok(Some(enrolment))
    }
}

/// What a node is, whether or not it has a relay. One that has none keeps this in `alone.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Profile {
    /// What it is called until a relay has admitted it.
    pub name: Option<String>,
    pub access: Access,
    #[serde(skip)]
    pub enrolment: Option<Enrolment>,
}

impl Profile {
    const FILE: &str = "alone.json";

    pub(crate) fn load(dir: &Path) -> anyhow::Result<Option<Self>> {
        Ok(match Enrolment::load(dir)? {
            Some(enrolment) => Some(Self {
                name: None,
                access: enrolment.access,
                enrolment: Some(enrolment),
            }),
            None => private_file::read_json(&dir.join(Self::FILE), VERSION.into())?,
        })
    }

    pub(crate) fn save_alone(&self, dir: &Path) -> Result<(), Problem> {
        private_file::write_json(&dir.join(Self::FILE), VERSION.into(), self)
    }
}
