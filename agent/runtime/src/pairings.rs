//! The computers that a node's owner has let in, and those that are asking.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_proto::{
    ErrorCode, ids, release,
    time::{iso, unix_ms},
    v1::{Kind, Problem},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};

use crate::lan_audit::LanClient;

/// A request to pair that has had no answer for this long is turned down.
pub const PAIRING_TIMEOUT: Duration = Duration::from_secs(300);

const FILE: &str = "lan.json";
const VERSION: u64 = 1;
const MAX_REQUESTS: usize = 8;
const MAX_PAIRINGS: usize = 256;

pub(crate) struct Pairings {
    path: PathBuf,
    /// The program that messages tell the node's owner to run.
    program: &'static str,
    /// The seed of the node's key on the LAN, which is not its key at the relay.
    pub(super) seed: [u8; 32],
    paired: watch::Sender<Vec<Pairing>>,
    requests: Mutex<Vec<Request>>,
}

/// The contents of `lan.json`.
#[derive(Serialize, Deserialize)]
struct Stored {
    key: String,
    clients: Vec<Pairing>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pairing {
    #[serde(flatten)]
    client: LanClient,
    #[serde(rename = "paired")]
    paired_at: String,
    /// The client is let in only until the agent restarts.
    #[serde(skip)]
    once: bool,
}

struct Request {
    client: LanClient,
    code: String,
    /// Dropping this says no.
    approved: oneshot::Sender<()>,
}

/// The owner's answer to one request. Dropping it withdraws the request.
pub(super) struct Decision(oneshot::Receiver<()>);

impl Decision {
    pub(super) async fn wait(self) -> Result<(), Problem> {
        let why = match timeout(PAIRING_TIMEOUT, self.0).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(_)) => "its owner has said no",
            Err(_) => "its owner did not answer in time",
        };
        Err(Problem::new(ErrorCode::NotAllowed, why))
    }
}

impl Pairings {
    pub(super) fn load(dir: &Path, kind: Kind) -> Result<Self, Problem> {
        let path = dir.join(FILE);
        let stored: Option<Stored> = private_file::read_json(&path, VERSION)?;
        let is_new = stored.is_none();
        let (seed, paired) = match stored {
            Some(stored) => (decode_seed(&stored.key, &path)?, stored.clients),
            None => (ids::random(), Vec::new()),
        };
        let pairings = Self {
            path,
            program: if kind == Kind::Server {
                release::AGENT
            } else {
                release::CLI
            },
            seed,
            paired: watch::Sender::new(paired),
            requests: Mutex::default(),
        };
        if is_new {
            pairings.replace(Vec::new())?;
        }
        Ok(pairings)
    }

    /// The new pairings take effect only if they could be stored.
    fn replace(&self, paired: Vec<Pairing>) -> Result<(), Problem> {
        let stored = Stored {
            key: HEXLOWER.encode(&self.seed),
            clients: paired.iter().filter(|it| !it.once).cloned().collect(),
        };
        private_file::write_json(&self.path, VERSION, &stored)?;
        self.paired.send_replace(paired);
        Ok(())
    }

    fn all_but(&self, key: &str) -> Vec<Pairing> {
        let mut paired = self.paired.borrow().clone();
        paired.retain(|pairing| pairing.client.key != key);
        paired
    }

    /// The requests whose computers are still waiting.
    fn requests(&self) -> MutexGuard<'_, Vec<Request>> {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        requests.retain(|request| !request.approved.is_closed());
        requests
    }

    /// The paired computer that has this key, at the address that it now comes from.
    pub(super) fn find(&self, key: &str, address: IpAddr) -> Option<LanClient> {
        let paired = self.paired.borrow();
        let pairing = paired.iter().find(|pairing| pairing.client.key == key)?;
        Some(LanClient {
            address: address.to_string(),
            ..pairing.client.clone()
        })
    }

    pub(super) async fn until_revoked(&self, key: &str) {
        let mut paired = self.paired.subscribe();
        // The wait cannot fail, since `self` holds the sender.
        let _ = paired
            .wait_for(|paired| paired.iter().all(|it| it.client.key != key))
            .await;
    }

    /// A computer's own relay refuses for good the key of a node that it has forgotten, so each
    /// pairing has its own.
    pub(super) fn link_seed(&self, client: &LanClient, pairing: &str) -> [u8; 32] {
        let parts = [
            &b"drover lan link v1"[..],
            &self.seed,
            client.key.as_bytes(),
            pairing.as_bytes(),
        ];
        ids::sha256(&parts.concat())
    }

    /// Puts a request before the owner, in place of any earlier one from the same address.
    pub(super) fn ask(&self, client: LanClient, code: String) -> Result<Decision, Problem> {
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
            self.program
        );
        let (approved, decision) = oneshot::channel();
        requests.push(Request {
            client,
            code,
            approved,
        });
        Ok(Decision(decision))
    }

    /// The code is never shown here. Having to get it from the computer's screen is what keeps out
    /// a machine in between.
    pub(crate) fn approve(&self, code: &str, once: bool) -> Result<LanClient, Problem> {
        let mut requests = self.requests();
        let Some(index) = requests
            .iter()
            .position(|it| digits(&it.code) == digits(code))
        else {
            return Err(Problem::new(
                ErrorCode::NoMatch,
                "no request has that code; give the one that `drover pair` is showing now",
            ));
        };
        let client = requests[index].client.clone();
        let mut paired = self.all_but(&client.key);
        paired.push(Pairing {
            client: client.clone(),
            paired_at: iso(unix_ms()),
            once,
        });
        self.replace(paired)?;
        // The pairing holds even if the computer has just stopped waiting.
        let _ = requests.remove(index).approved.send(());
        Ok(client)
    }

    /// An empty name stands for the only request.
    pub(crate) fn decline(&self, name: &str) -> Result<LanClient, Problem> {
        let mut requests = self.requests();
        let index = self.pick(requests.iter().map(|request| &request.client), name)?;
        Ok(requests.remove(index).client)
    }

    pub(crate) fn revoke(&self, name: &str) -> Result<LanClient, Problem> {
        let mut paired = self.paired.borrow().clone();
        let index = self.pick(paired.iter().map(|pairing| &pairing.client), name)?;
        let client = paired.remove(index).client;
        self.replace(self.all_but(&client.key))?;
        Ok(client)
    }

    pub(crate) fn list(&self) -> Value {
        let requests: Value = self
            .requests()
            .iter()
            .map(|it| it.client.describe())
            .collect();
        let clients: Value = self.paired.borrow().iter().map(Pairing::describe).collect();
        json!({ "requests": requests, "clients": clients })
    }

    /// The index of the one client that has this key, id or name. An empty name fits every client.
    fn pick<'a>(
        &self,
        clients: impl Iterator<Item = &'a LanClient>,
        name: &str,
    ) -> Result<usize, Problem> {
        let mut fitting = clients.enumerate().filter(|(_, client)| {
            let names = [&client.key, client.id(), &client.name];
            name.is_empty() || names.iter().any(|it| it.eq_ignore_ascii_case(name))
        });
        let program = self.program;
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

impl Pairing {
    fn describe(&self) -> Value {
        let mut fields = self.client.describe();
        fields["scope"] = if self.once { "once" } else { "always" }.into();
        fields["paired"] = self.paired_at.as_str().into();
        fields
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

/// A code without its case and its dashes, which people type as they please.
fn digits(code: &str) -> String {
    code.to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "")
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    const CODE: &str = "abcd-0123";
    const ADDRESS: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));

    fn client(number: usize) -> LanClient {
        LanClient {
            key: format!("key-{number}"),
            name: format!("laptop-{number}"),
            address: format!("192.0.2.{number}"),
        }
    }

    fn load(dir: &tempfile::TempDir) -> Pairings {
        Pairings::load(dir.path(), Kind::Server).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_expires_and_its_code_then_lets_nobody_in() {
        let dir = tempfile::tempdir().unwrap();
        let pairings = load(&dir);
        let asked = Instant::now();
        let decision = pairings.ask(client(1), CODE.into()).unwrap();
        let refusal = decision.wait().await.unwrap_err();
        assert_eq!(refusal.message, "its owner did not answer in time");
        assert_eq!(asked.elapsed(), PAIRING_TIMEOUT);
        assert_eq!(
            pairings.approve(CODE, false).unwrap_err().code(),
            ErrorCode::NoMatch
        );
        assert_eq!(pairings.list(), json!({"requests": [], "clients": []}));
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_approval_holds_and_only_always_survives_a_restart() {
        for once in [true, false] {
            let dir = tempfile::tempdir().unwrap();
            let pairings = load(&dir);
            let decision = pairings.ask(client(1), CODE.into()).unwrap();
            let approving = async {
                sleep(PAIRING_TIMEOUT - Duration::from_secs(1)).await;
                assert!(pairings.approve("abcd-0124", once).is_err());
                pairings.approve("ABCD 0123", once).unwrap();
            };
            assert_eq!(tokio::join!(decision.wait(), approving).0, Ok(()));
            assert!(pairings.find("key-1", ADDRESS).is_some());

            let restarted = load(&dir);
            assert_eq!(restarted.seed, pairings.seed);
            assert_eq!(restarted.find("key-1", ADDRESS).is_none(), once);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn requests_are_bounded_and_one_address_has_only_its_latest() {
        let dir = tempfile::tempdir().unwrap();
        let pairings = load(&dir);
        let ask = |number| pairings.ask(client(number), CODE.into());
        let mut waiting: Vec<_> = (0..MAX_REQUESTS).map(|it| ask(it).unwrap()).collect();
        assert!(ask(MAX_REQUESTS).is_err());
        let _latest = ask(0).unwrap();
        let refusal = waiting.remove(0).wait().await.unwrap_err();
        assert_eq!(refusal.message, "its owner has said no");
        waiting.pop();
        assert!(ask(MAX_REQUESTS).is_ok());
    }

    #[test]
    fn a_released_file_is_written_back_as_it_was() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(FILE);
        let client =
            json!({"key": "key-1", "name": "laptop", "address": "192.0.2.1", "paired": "then"});
        let stored = json!({"key": "07".repeat(32), "clients": [client]});
        private_file::write_json(&path, VERSION, &stored).unwrap();
        let before = std::fs::read(&path).unwrap();
        let pairings = load(&dir);
        pairings.replace(pairings.all_but("")).unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
