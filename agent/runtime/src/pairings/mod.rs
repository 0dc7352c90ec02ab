//! The computers that a node's owner has let in, and those that are asking.

mod pairing;
mod request;
#[cfg(test)]
mod tests;

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use data_encoding::HEXLOWER;
use drover_host::{mutex::lock, private_file};
use drover_proto::{
    ErrorCode, ids, release,
    time::{iso, unix_ms},
    v1::{Kind, Problem},
};
pub(crate) use pairing::AccountGrant;
pub use pairing::Lasts;
use pairing::{Pairing, Scope};
pub use request::PAIRING_TIMEOUT;
use request::{Decision, Request};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, timeout_at},
};

use crate::lan_audit::LanClient;

/// A computer that a device's owner has turned away may not ask again for this long.
const DENIAL: Duration = Duration::from_secs(600);

const SERVER_FILE: &str = "lan.json";
/// On a device, Kelpie's pairings are in `lan.json`.
const DEVICE_FILE: &str = "lan-keys.json";
const VERSION: u64 = 1;
const MAX_REQUESTS: usize = 8;
const MAX_PAIRINGS: usize = 256;

pub(crate) struct Pairings {
    path: PathBuf,
    pub(crate) kind: Kind,
    /// The seed of the node's key on the LAN, which is not its key at the relay.
    pub(crate) seed: [u8; 32],
    paired: watch::Sender<Vec<Pairing>>,
    requests: Mutex<Vec<Request>>,
    /// The keys and the addresses that have been turned away, and until when.
    denied: Mutex<Vec<(String, Instant)>>,
    /// This fires when the requests or the pairings change.
    pub(crate) changes: watch::Sender<()>,
}

/// The contents of the file.
#[derive(Serialize, Deserialize)]
struct Stored {
    key: String,
    clients: Vec<Pairing>,
}

impl Pairings {
    pub(crate) fn load(dir: &Path, kind: Kind) -> Result<Self, Problem> {
        let path = dir.join(match kind {
            Kind::Device => DEVICE_FILE,
            _ => SERVER_FILE,
        });
        let stored: Option<Stored> = private_file::read_json(&path, VERSION)?;
        let is_new = stored.is_none();
        let (seed, paired) = match stored {
            Some(stored) => (decode_seed(&stored.key, &path)?, stored.clients),
            None => (ids::random(), Vec::new()),
        };
        let pairings = Self {
            path,
            kind,
            seed,
            paired: watch::Sender::new(paired),
            requests: Mutex::default(),
            denied: Mutex::default(),
            changes: watch::Sender::default(),
        };
        if is_new {
            pairings.replace(Vec::new())?;
        }
        Ok(pairings)
    }

    /// The new pairings take effect only if they could be stored.
    fn replace(&self, paired: Vec<Pairing>) -> Result<(), Problem> {
        let is_for_good = |pairing: &&Pairing| matches!(pairing.scope, Scope::Always);
        let stored = Stored {
            key: HEXLOWER.encode(&self.seed),
            clients: paired.iter().filter(is_for_good).cloned().collect(),
        };
        private_file::write_json(&self.path, VERSION, &stored)?;
        self.paired.send_replace(paired);
        self.changes.send_replace(());
        Ok(())
    }

    /// The program that messages tell the node's owner to run.
    fn program(&self) -> &'static str {
        match self.kind {
            Kind::Device => release::CLI,
            _ => release::AGENT,
        }
    }

    /// The pairings that have not lapsed.
    fn current(&self) -> Vec<Pairing> {
        let mut paired = self.paired.borrow().clone();
        paired.retain(|pairing| pairing.grant().is_none_or(|it| it.until > Instant::now()));
        paired
    }

    fn get(&self, key: &str) -> Option<Pairing> {
        let mut paired = self.current().into_iter();
        paired.find(|pairing| pairing.client.key == key)
    }

    fn all_but(&self, key: &str) -> Vec<Pairing> {
        let mut paired = self.current();
        paired.retain(|pairing| pairing.client.key != key);
        paired
    }

    /// The requests whose computers are still waiting.
    fn requests(&self) -> MutexGuard<'_, Vec<Request>> {
        let mut requests = lock(&self.requests);
        requests.retain(|request| !request.approved.is_closed());
        requests
    }

    /// The paired computer that has this key, at the address that it now comes from.
    pub(crate) fn find(&self, key: &str, address: IpAddr) -> Option<LanClient> {
        Some(LanClient {
            address: address.to_string(),
            ..self.get(key)?.client
        })
    }

    /// The grant by which a computer is paired, even if that has just lapsed.
    pub(crate) fn account_grant(&self, key: &str) -> Option<AccountGrant> {
        let paired = self.paired.borrow();
        let pairing = paired.iter().find(|pairing| pairing.client.key == key)?;
        pairing.grant().cloned()
    }

    pub(crate) async fn until_revoked(&self, key: &str) {
        let mut paired = self.paired.subscribe();
        while let Some(pairing) = self.get(key) {
            // A change and the end of the grant both mean that it is time to look again. The wait
            // cannot fail, since `self` holds the sender.
            let _ = match pairing.grant() {
                Some(grant) => timeout_at(grant.until, paired.changed()).await,
                None => Ok(paired.changed().await),
            };
        }
    }

    /// A computer's own relay refuses for good the key of a node that it has forgotten, so each
    /// pairing has its own.
    pub(crate) fn link_seed(&self, client: &LanClient, pairing: &str) -> [u8; 32] {
        let parts = [
            &b"drover lan link v1"[..],
            &self.seed,
            client.key.as_bytes(),
            pairing.as_bytes(),
        ];
        ids::sha256(&parts.concat())
    }

    /// Puts a request before the owner, in place of any earlier one from the same address.
    pub(crate) fn ask(&self, client: LanClient, code: String) -> Result<Decision, Problem> {
        self.check_not_denied(&client.key)?;
        let mut requests = self.requests();
        requests.retain(|request| request.client.address != client.address);
        if requests.len() >= MAX_REQUESTS || self.paired.borrow().len() >= MAX_PAIRINGS {
            let why = format!(
                "it has {MAX_REQUESTS} requests or {MAX_PAIRINGS} pairings; its owner can end some"
            );
            return Err(Problem::new(ErrorCode::Busy, why));
        }
        tracing::info!(
            "{} at {} asks to pair; to agree, run `{} pairing always CODE`",
            client.name,
            client.address,
            self.program()
        );
        let (approved, decision) = oneshot::channel();
        requests.push(Request {
            client,
            code,
            approved,
        });
        self.changes.send_replace(());
        Ok(Decision {
            approved: decision,
            kind: self.kind,
            changes: self.changes.clone(),
        })
    }

    pub(crate) fn check_not_denied(&self, key_or_address: &str) -> Result<(), Problem> {
        let mut denied = lock(&self.denied);
        denied.retain(|(_, until)| *until > Instant::now());
        if denied.iter().any(|(who, _)| who == key_or_address) {
            return Err(Problem::new(
                ErrorCode::PairDenied,
                "the device's owner has said no, or revoked this computer; ask again in 10 minutes",
            ));
        }
        Ok(())
    }

    /// Whether a request has this code, key, id or name. An empty name fits every request.
    pub(crate) fn has_request(&self, name: &str) -> bool {
        self.requests()
            .iter()
            .any(|request| request.has_code(name) || request.client.answers_to(name))
    }

    pub(crate) fn has_pairing(&self, name: &str) -> bool {
        let paired = self.current();
        paired.iter().any(|pairing| pairing.client.answers_to(name))
    }

    /// A server takes nothing but the code, which it never shows: having to get it from the
    /// computer's screen is what keeps out a machine in between. A device shows the code for its
    /// owner to compare, and so also takes a request's id.
    pub(crate) fn approve(&self, code: &str, lasts: Lasts) -> Result<LanClient, Problem> {
        let mut requests = self.requests();
        let index = match requests.iter().position(|request| request.has_code(code)) {
            Some(index) => index,
            None if self.kind == Kind::Device => {
                self.pick(requests.iter().map(|request| &request.client), code)?
            }
            None => {
                return Err(Problem::new(
                    ErrorCode::NoMatch,
                    "no request has that code; give the one that `drover pair` is showing now",
                ));
            }
        };
        let client = requests[index].client.clone();
        self.admit(&client, lasts)?;
        // The pairing holds even if the computer has just stopped waiting.
        let _ = requests.remove(index).approved.send(true);
        Ok(client)
    }

    pub(crate) fn admit(&self, client: &LanClient, lasts: Lasts) -> Result<(), Problem> {
        let scope = match lasts {
            Lasts::UntilRestart => Scope::UntilRestart,
            Lasts::Always => Scope::Always,
        };
        self.put(client, scope)
    }

    /// A computer that the owner has let in stays so.
    pub(crate) fn admit_by_account(
        &self,
        client: &LanClient,
        grant: AccountGrant,
    ) -> Result<(), Problem> {
        self.check_not_denied(&client.address)?;
        match self.get(&client.key) {
            Some(pairing) if pairing.grant().is_none() => Ok(()),
            _ => self.put(client, Scope::Account(grant)),
        }
    }

    fn put(&self, client: &LanClient, scope: Scope) -> Result<(), Problem> {
        let mut paired = self.all_but(&client.key);
        if paired.len() >= MAX_PAIRINGS {
            let why = format!("it has {MAX_PAIRINGS} pairings; its owner can end some");
            return Err(Problem::new(ErrorCode::Busy, why));
        }
        paired.push(Pairing {
            client: client.clone(),
            paired_at: iso(unix_ms()),
            scope,
        });
        self.replace(paired)
    }

    /// An empty name stands for the only request.
    pub(crate) fn decline(&self, name: &str) -> Result<LanClient, Problem> {
        let mut requests = self.requests();
        let index = match requests.iter().position(|request| request.has_code(name)) {
            Some(index) => index,
            None => self.pick(requests.iter().map(|request| &request.client), name)?,
        };
        let Request {
            client, approved, ..
        } = requests.remove(index);
        // The answer holds even if the computer has just stopped waiting.
        let _ = approved.send(false);
        if self.kind == Kind::Device {
            lock(&self.denied).push((client.key.clone(), Instant::now() + DENIAL));
        }
        Ok(client)
    }

    /// One that came in by its account could come straight back, so its address is kept out.
    pub(crate) fn revoke(&self, name: &str) -> Result<LanClient, Problem> {
        let pairing = self.remove(name)?;
        if pairing.grant().is_some() {
            let address = pairing.client.address.clone();
            lock(&self.denied).push((address, Instant::now() + DENIAL));
        }
        Ok(pairing.client)
    }

    /// Ends a pairing, as its computer has asked.
    pub(crate) fn forget(&self, key: &str) -> Result<LanClient, Problem> {
        Ok(self.remove(key)?.client)
    }

    fn remove(&self, name: &str) -> Result<Pairing, Problem> {
        let mut paired = self.current();
        let index = self.pick(paired.iter().map(|pairing| &pairing.client), name)?;
        let pairing = paired.remove(index);
        self.replace(paired)?;
        Ok(pairing)
    }

    pub(crate) fn list(&self) -> Value {
        let requests: Value = self
            .requests()
            .iter()
            .map(|request| request.describe(self.kind))
            .collect();
        let clients: Value = self.current().iter().map(Pairing::describe).collect();
        json!({ "requests": requests, "clients": clients })
    }

    /// The index of the one client that has this key, id or name. An empty name fits every client.
    fn pick<'a>(
        &self,
        clients: impl Iterator<Item = &'a LanClient>,
        name: &str,
    ) -> Result<usize, Problem> {
        let mut fitting = clients
            .enumerate()
            .filter(|(_, client)| client.answers_to(name));
        let program = self.program();
        match (fitting.next(), fitting.next()) {
            (Some((index, _)), None) => Ok(index),
            (None, _) => Err(Problem::new(
                ErrorCode::NoMatch,
                format!("there is no such computer; `{program} pairing` lists them"),
            )),
            _ => Err(Problem::invalid(format!(
                "that fits several computers; give one's id from `{program} pairing`"
            ))),
        }
    }
}

fn decode_seed(hex: &str, path: &Path) -> Result<[u8; 32], Problem> {
    if let Ok(bytes) = HEXLOWER.decode(hex.as_bytes())
        && let Ok(seed) = bytes.try_into()
    {
        return Ok(seed);
    }
    Err(Problem::new(
        ErrorCode::BadHome,
        format!("{} is damaged; remove it, and pair again", path.display()),
    ))
}
