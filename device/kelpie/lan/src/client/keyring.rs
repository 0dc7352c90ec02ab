//! `paired.json`: this computer's key, and the token for each device.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use aws_lc_rs::signature::Ed25519KeyPair;
use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_proto::{ErrorCode, ids, v1::Problem};
use drover_transport::RelayUrl;
use serde::{Deserialize, Serialize};

use super::Device;

const VERSION: u64 = 1;

pub struct Keyring {
    home: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub client_id: String,
    /// The seed of the Ed25519 key, in hex. It is not the key of any node.
    key: String,
    pub devices: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub device: Device,
    /// The token is sent nowhere else.
    pub address: SocketAddr,
    pub token: String,
    /// The device trusts this computer's key.
    pub by_key: bool,
    /// The relay by whose sign-in it pairs afresh for each run. It then has no token here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<RelayUrl>,
}

impl Contents {
    pub fn key(&self) -> Result<Ed25519KeyPair, Problem> {
        let key = HEXLOWER
            .decode(self.key.as_bytes())
            .ok()
            .and_then(|seed| Ed25519KeyPair::from_seed_unchecked(&seed).ok());
        key.ok_or_else(|| {
            Problem::new(
                ErrorCode::BadHome,
                "the key in paired.json is damaged; remove that file and pair again",
            )
        })
    }
}

impl Keyring {
    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
        }
    }

    fn path(&self) -> PathBuf {
        self.home.join("paired.json")
    }

    pub fn read(&self) -> Result<Contents, Problem> {
        let fresh = || Contents {
            client_id: ids::uuid(),
            key: HEXLOWER.encode(&ids::random::<32>()),
            devices: Vec::new(),
        };
        Ok(private_file::read_json(&self.path(), VERSION)?.unwrap_or_else(fresh))
    }

    /// Reads the file as [`Self::read`] does, and stores a new id and key so that they last.
    pub fn read_or_create(&self) -> Result<Contents, Problem> {
        self.change(|_| {})
    }

    pub fn entry(&self, device: &Device) -> Result<Option<Entry>, Problem> {
        Ok(self
            .read()?
            .devices
            .into_iter()
            .find(|entry| entry.device.is(device)))
    }

    /// Other processes of this home wait their turn. Returns what is then stored.
    fn change(&self, change: impl FnOnce(&mut Vec<Entry>)) -> Result<Contents, Problem> {
        let locking = private_file::create_dir(&self.home)
            .and_then(|()| private_file::open(&self.home.join("paired.lock")));
        let _lock = locking
            .and_then(|file| file.lock().map(|()| file))
            .map_err(|error| {
                Problem::new(
                    ErrorCode::BadHome,
                    format!(
                        "cannot use {}: {error}; choose another folder with --home",
                        self.home.display()
                    ),
                )
            })?;
        let mut contents = self.read()?;
        change(&mut contents.devices);
        private_file::write_json(&self.path(), VERSION, &contents)?;
        Ok(contents)
    }

    pub fn set(&self, device: &Device, entry: Option<Entry>) -> Result<(), Problem> {
        let changed = self.change(|entries| {
            entries.retain(|old| !old.device.is(device));
            entries.extend(entry);
        });
        changed.map(drop)
    }
}
