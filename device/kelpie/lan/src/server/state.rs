//! Who the device is on the LAN and whom it has let in, with the file that keeps both.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Mutex,
};

use drover_host::{mutex::lock, private_file};
use drover_proto::{ids, time::unix_ms, v1::Problem};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    accounts::Accounts,
    pairing::{self, Client, Pairings},
};

const FILE: &str = "lan.json";
const VERSION: u64 = 1;

pub struct State {
    pub dir: PathBuf,
    pub id: String,
    pub address: SocketAddr,
    pub windowed: bool,
    pub trusts_loopback: bool,
    /// The token in the readiness file.
    pub launch_token: String,
    pub pairings: Mutex<Pairings>,
    accounts: Mutex<Accounts>,
    /// This fires when the requests or the clients change.
    pub changes: watch::Sender<()>,
}

/// The contents of `lan.json`.
#[derive(Serialize, Deserialize)]
struct Stored {
    id: String,
    clients: Vec<Client>,
}

impl State {
    pub fn load(
        dir: &Path,
        address: SocketAddr,
        windowed: bool,
        trusts_loopback: bool,
    ) -> Result<Self, Problem> {
        let stored = private_file::read_json(&dir.join(FILE), VERSION)?;
        let is_new = stored.is_none();
        let Stored { id, clients } = stored.unwrap_or_else(|| Stored {
            id: ids::uuid(),
            clients: Vec::new(),
        });
        let state = Self {
            dir: dir.to_owned(),
            id,
            address,
            windowed,
            trusts_loopback,
            launch_token: pairing::new_secret(),
            pairings: Mutex::new(Pairings::new(clients)),
            accounts: Mutex::default(),
            changes: watch::Sender::default(),
        };
        if is_new {
            state.save(Vec::new())?;
        }
        Ok(state)
    }

    fn save(&self, clients: Vec<Client>) -> Result<(), Problem> {
        let stored = Stored {
            id: self.id.clone(),
            clients,
        };
        private_file::write_json(&self.dir.join(FILE), VERSION, &stored)
    }

    /// Takes what has lapsed off the owner's list. No persistent client lapses, so nothing is
    /// written.
    pub fn expire(&self) {
        if let Err(problem) = self.with_pairings(|_| self.with_accounts(|_| ())) {
            tracing::warn!("{problem}");
        }
    }

    pub fn with_accounts<T>(&self, act: impl FnOnce(&mut Accounts) -> T) -> T {
        let mut accounts = lock(&self.accounts);
        let before = accounts.listing();
        accounts.set_time(unix_ms());
        let answer = act(&mut accounts);
        if accounts.listing() != before {
            self.changes.send_replace(());
        }
        answer
    }

    /// A change to the persistent clients holds only if it could be written.
    pub fn with_pairings<T>(&self, change: impl FnOnce(&mut Pairings) -> T) -> Result<T, Problem> {
        let mut pairings = lock(&self.pairings);
        let mut draft = pairings.clone();
        draft.set_time(unix_ms());
        let answer = change(&mut draft);
        if draft.persistent_clients() != pairings.persistent_clients() {
            self.save(draft.persistent_clients())?;
        }
        if draft.listing() != pairings.listing() {
            self.changes.send_replace(());
        }
        *pairings = draft;
        Ok(answer)
    }
}
