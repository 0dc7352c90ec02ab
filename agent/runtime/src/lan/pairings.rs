//! The computers that a server's owner has let in, and those that are asking.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_proto::{
    ErrorCode, ids, names,
    time::{iso, unix_ms},
    v1::Problem,
};
use drover_transport::direct::Channel;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use super::logbook::Visitor;

pub(super) const FILE: &str = "lan.json";
const VERSION: u64 = 1;
const MAX_REQUESTS: usize = 8;
const MAX_CLIENTS: usize = 256;

pub(crate) struct Pairings {
    path: PathBuf,
    /// Of the server's key on the LAN, which is not its key at the relay.
    pub(super) seed: [u8; 32],
    clients: watch::Sender<Vec<Client>>,
    requests: Mutex<Vec<Request>>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    key: String,
    clients: Vec<Client>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Client {
    #[serde(flatten)]
    visitor: Visitor,
    paired: String,
    /// It is let in until the agent restarts.
    #[serde(skip)]
    once: bool,
}

struct Request {
    visitor: Visitor,
    code: String,
    /// Dropping it says no.
    agreed: oneshot::Sender<()>,
}

impl Pairings {
    pub(super) fn load(dir: &Path) -> Result<Self, Problem> {
        let path = dir.join(FILE);
        let saved: Option<Saved> = private_file::read_json(&path, VERSION)?;
        let is_new = saved.is_none();
        let Saved { key, clients } = saved.unwrap_or_else(|| Saved {
            key: HEXLOWER.encode(&ids::random::<32>()),
            clients: Vec::new(),
        });
        let damaged = || {
            Problem::new(
                ErrorCode::BadHome,
                format!("{} is damaged; remove it, and pair again", path.display()),
            )
        };
        let seed = HEXLOWER
            .decode(key.as_bytes())
            .ok()
            .and_then(|seed| seed.try_into().ok())
            .ok_or_else(damaged)?;
        let pairings = Self {
            path,
            seed,
            clients: watch::Sender::new(clients),
            requests: Mutex::default(),
        };
        if is_new {
            pairings.keep(Vec::new())?;
        }
        Ok(pairings)
    }

    fn keep(&self, clients: Vec<Client>) -> Result<(), Problem> {
        let lasting = clients
            .iter()
            .filter(|client| !client.once)
            .cloned()
            .collect();
        private_file::write_json(
            &self.path,
            VERSION,
            &Saved {
                key: HEXLOWER.encode(&self.seed),
                clients: lasting,
            },
        )?;
        self.clients.send_replace(clients);
        Ok(())
    }

    fn without(&self, key: &str) -> Vec<Client> {
        self.clients
            .borrow()
            .iter()
            .filter(|client| client.visitor.key != key)
            .cloned()
            .collect()
    }

    fn requests(&self) -> MutexGuard<'_, Vec<Request>> {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        requests.retain(|request| !request.agreed.is_closed());
        requests
    }

    pub(super) fn visitor(&self, channel: &Channel) -> Option<Visitor> {
        let (clients, key) = (self.clients.borrow(), channel.peer.to_string());
        let client = clients.iter().find(|client| client.visitor.key == key)?;
        Some(Visitor {
            address: channel.address.ip().to_string(),
            ..client.visitor.clone()
        })
    }

    pub(super) async fn revoked(&self, key: &str) {
        drop(
            self.clients
                .subscribe()
                .wait_for(|clients| clients.iter().all(|it| it.visitor.key != key))
                .await,
        );
    }

    /// A computer's own relay refuses for good the key of a server that it has forgotten, so each
    /// pairing has its own.
    pub(super) fn link_seed(&self, visitor: &Visitor, pairing: &str) -> [u8; 32] {
        ids::sha256(
            &[
                &b"drover lan link v1"[..],
                &self.seed,
                visitor.key.as_bytes(),
                pairing.as_bytes(),
            ]
            .concat(),
        )
    }

    pub(super) fn ask(
        &self,
        channel: &Channel,
        name: &str,
    ) -> Result<oneshot::Receiver<()>, Problem> {
        let (mut requests, address) = (self.requests(), channel.address.ip().to_string());
        requests.retain(|request| request.visitor.address != address);
        if requests.len() >= MAX_REQUESTS || self.clients.borrow().len() >= MAX_CLIENTS {
            let why = format!(
                "it has {MAX_REQUESTS} requests or {MAX_CLIENTS} pairings; its owner can end some"
            );
            return Err(Problem::new(ErrorCode::Busy, why));
        }
        let visitor = Visitor {
            key: channel.peer.to_string(),
            name: names::coerce(name),
            address,
        };
        tracing::info!(
            "{} at {} asks to pair; to agree, run `drover-agent pairing always CODE`",
            visitor.name,
            visitor.address
        );
        let (agreed, decided) = oneshot::channel();
        requests.push(Request {
            visitor,
            code: channel.code.clone(),
            agreed,
        });
        Ok(decided)
    }

    /// The code is never shown here. Having to get it from the computer's screen is what keeps out
    /// one in between.
    pub(super) fn agree(&self, typed: &str, once: bool) -> Result<Visitor, Problem> {
        let digits = |code: &str| {
            code.to_ascii_lowercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "")
        };
        let mut requests = self.requests();
        let index = requests
            .iter()
            .position(|request| digits(&request.code) == digits(typed))
            .ok_or_else(|| {
                Problem::new(
                    ErrorCode::NoMatch,
                    "no request has that code; give the one that `drover pair` is showing now",
                )
            })?;
        let client = Client {
            visitor: requests[index].visitor.clone(),
            paired: iso(unix_ms()),
            once,
        };
        self.keep([self.without(&client.visitor.key), vec![client.clone()]].concat())?;
        let _ = requests.remove(index).agreed.send(());
        Ok(client.visitor)
    }

    /// Without a name, the only request.
    pub(super) fn decline(&self, name: &str) -> Result<Visitor, Problem> {
        let mut requests = self.requests();
        let index = only(requests.iter().map(|request| &request.visitor), name)?;
        Ok(requests.remove(index).visitor)
    }

    pub(super) fn revoke(&self, name: &str) -> Result<Visitor, Problem> {
        let clients = self.clients.borrow().clone();
        let visitor = clients[only(clients.iter().map(|client| &client.visitor), name)?]
            .visitor
            .clone();
        self.keep(self.without(&visitor.key)).map(|()| visitor)
    }

    pub(super) fn list(&self) -> Value {
        let client = |client: &Client| {
            let mut fields = client.visitor.describe();
            (fields["scope"], fields["paired"]) = (
                if client.once { "once" } else { "always" }.into(),
                client.paired.as_str().into(),
            );
            fields
        };
        let requests: Value = self
            .requests()
            .iter()
            .map(|request| request.visitor.describe())
            .collect();
        json!({ "requests": requests, "clients": self.clients.borrow().iter().map(client).collect::<Value>() })
    }
}

fn only<'a>(visitors: impl Iterator<Item = &'a Visitor>, name: &str) -> Result<usize, Problem> {
    let is_meant = |visitor: &Visitor| {
        name.is_empty()
            || [&visitor.key, visitor.id(), &visitor.name]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(name))
    };
    match visitors
        .enumerate()
        .filter(|(_, visitor)| is_meant(visitor))
        .collect::<Vec<_>>()[..]
    {
        [(index, _)] => Ok(index),
        [] => Err(Problem::new(
            ErrorCode::NoMatch,
            "there is no such computer; `drover-agent pairing` lists them",
        )),
        _ => Err(Problem::invalid(
            "that fits several computers; give one's id from `drover-agent pairing`",
        )),
    }
}
