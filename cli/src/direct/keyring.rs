//! This computer's key on the LAN, and the servers and devices whose keys it has pinned.

use std::{net::SocketAddr, path::Path};

use anyhow::Context;
use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_lan::client::Device;
use drover_ops::selector::Candidate;
use drover_proto::{ids, v1::Problem};
use drover_transport::{Fingerprint, RelayUrl, direct::Identity};
use serde::{Deserialize, Serialize};

const FILE: &str = "servers.json";
const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Keyring {
    key: String,
    #[serde(rename = "servers")]
    pub nodes: Vec<PairedNode>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PairedNode {
    pub name: String,
    pub key: Fingerprint,
    /// The pairing's id, which is new each time that the node is paired afresh.
    pub pairing: String,
    /// Where it last answered.
    pub address: SocketAddr,
    /// What a device said of itself when it was paired. A server has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<Device>,
    /// The relay whose sign-in lets this computer in, if nobody has approved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<RelayUrl>,
}

impl PairedNode {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.trim())
    }

    /// The id that a device announces. Anybody can announce it, so it only says where to look.
    pub fn has_device_id(&self, id: &str) -> bool {
        let device = self.device.as_ref();
        device.is_some_and(|device| device.id.eq_ignore_ascii_case(id))
    }

    /// Whether a selector that names this device would also name the one that has announced itself.
    pub fn is_claimed_by(&self, announced: &Device) -> bool {
        let is_own = |word: &String| self.is_named(word) || self.has_device_id(word);
        self.device.is_some() && (is_own(&announced.id) || is_own(&announced.name))
    }
}

impl Keyring {
    pub fn load(home: &Path) -> Result<Self, Problem> {
        Ok(private_file::read_json(&home.join(FILE), VERSION)?.unwrap_or_default())
    }

    /// Edits the list of nodes, under a lock that keeps other processes out. The first change
    /// makes the key.
    pub fn change(home: &Path, change: impl FnOnce(&mut Vec<PairedNode>)) -> anyhow::Result<Self> {
        private_file::create_dir(home)?;
        let lock = private_file::open(&home.join("servers.lock"))?;
        lock.lock()?;
        let mut keyring = Self::load(home)?;
        if keyring.key.is_empty() {
            keyring.key = HEXLOWER.encode(&ids::random::<32>());
        }
        change(&mut keyring.nodes);
        private_file::write_json(&home.join(FILE), VERSION, &keyring)?;
        Ok(keyring)
    }

    /// Whether a node with another key is paired under this name.
    pub fn has_rival(&self, key: Fingerprint, name: &str) -> bool {
        let mut nodes = self.nodes.iter();
        nodes.any(|node| node.key != key && node.is_named(name))
    }

    pub fn identity(&self) -> anyhow::Result<Identity> {
        let seed = HEXLOWER
            .decode(self.key.as_bytes())
            .ok()
            .and_then(|seed| seed.try_into().ok());
        Ok(Identity::new(&seed.with_context(|| {
            format!("the key in {FILE} is damaged; remove it, and pair again")
        })?)?)
    }
}

impl Candidate for &PairedNode {
    fn id(&self) -> &str {
        &self.name
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn label(&self, _: &str) -> Option<&str> {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn device(id: &str, name: &str) -> Device {
        Device {
            id: id.into(),
            name: name.into(),
            ..Device::default()
        }
    }

    #[test]
    fn a_released_file_opens_and_a_pinned_device_is_claimed_by_its_name_or_id_in_either_field() {
        let server = json!({
            "name": "desk", "key": Fingerprint([7; 32]), "pairing": "p", "address": "192.0.2.1:8444",
        });
        let stored = json!({"key": "07".repeat(32), "servers": [server]});
        let mut keyring: Keyring = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(keyring), stored);

        let node = &mut keyring.nodes[0];
        assert!(!node.is_claimed_by(&device("x", "desk")));
        node.device = Some(device("ab-12", "desk"));
        for (id, name) in [("x", "DESK"), ("Desk", "x"), ("AB-12", "x"), ("x", "ab-12")] {
            assert!(node.is_claimed_by(&device(id, name)), "{id} {name}");
        }
        assert!(!node.is_claimed_by(&device("x", "desk-2")));
    }
}
