//! This computer's key for servers on the LAN, and the servers that it is paired with.

use std::{net::SocketAddr, path::Path};

use anyhow::Context;
use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_ops::selector::Candidate;
use drover_proto::{ids, v1::Problem};
use drover_transport::{Fingerprint, direct::Identity};
use serde::{Deserialize, Serialize};

const FILE: &str = "servers.json";
const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Keyring {
    key: String,
    pub servers: Vec<Server>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    pub name: String,
    pub key: Fingerprint,
    /// The pairing's id, which is new each time that the server is paired afresh.
    pub pairing: String,
    /// Where it last answered.
    pub address: SocketAddr,
}

impl Keyring {
    pub fn load(home: &Path) -> Result<Self, Problem> {
        Ok(private_file::read_json(&home.join(FILE), VERSION)?.unwrap_or_default())
    }

    /// Edits the list of servers, under a lock that keeps other processes out. The first change
    /// makes the key.
    pub fn change(home: &Path, change: impl FnOnce(&mut Vec<Server>)) -> anyhow::Result<Self> {
        private_file::create_dir(home)?;
        let lock = private_file::open(&home.join("servers.lock"))?;
        lock.lock()?;
        let mut keyring = Self::load(home)?;
        if keyring.key.is_empty() {
            keyring.key = HEXLOWER.encode(&ids::random::<32>());
        }
        change(&mut keyring.servers);
        private_file::write_json(&home.join(FILE), VERSION, &keyring)?;
        Ok(keyring)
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

impl Candidate for &Server {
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
