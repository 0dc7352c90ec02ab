//! The device's side: it listens, advertises itself, and lets in those whom its owner has approved.

mod accounts;
mod advert;
mod gates;
mod mcp;
mod methods;
mod pairing;
mod routes;

use std::{
    convert::Infallible,
    fs,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use accounts::Accounts;
use advert::Advert;
use anyhow::Context;
use drover_host::private_file;
use drover_proto::{ids, time::unix_ms, v1::Problem};
use drover_runtime::{Desk, Executor};
use hyper_util::rt::{TokioIo, TokioTimer};
use pairing::{Client, Pairings, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::sleep};

use crate::{DEFAULT_PORT, PORTS, Readiness, lock};

const STORE_VERSION: u64 = 1;
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// To send a request's head, and again its body.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(200);
/// How often requests that have lapsed are taken off the owner's list.
const SWEEP: Duration = Duration::from_secs(5);

#[derive(clap::Args, Debug, Clone, Default)]
#[group(id = "lan-options")]
pub struct Options {
    /// Also serve Kelpie's protocol to clients that you approve; the device then needs no relay
    #[arg(long)]
    pub lan: bool,

    /// The port to serve on; 0 picks a free one [default: the first free one from 8420]
    #[arg(long, requires = "lan")]
    pub port: Option<u16>,

    /// Serve on this address only; one on loopback is not advertised [default: every IPv4 address]
    #[arg(long, value_name = "IP", requires = "lan")]
    pub lan_address: Option<IpAddr>,

    /// Let every program and user on this machine in without pairing
    #[arg(long, requires = "lan")]
    pub trust_loopback: bool,
}

/// A device's listener. Dropping it removes its readiness file.
pub struct Lan {
    listener: TcpListener,
    state: Arc<State>,
}

struct State {
    dir: PathBuf,
    id: String,
    address: SocketAddr,
    windowed: bool,
    trusts_loopback: bool,
    /// From the readiness file.
    launch_token: String,
    pairings: Mutex<Pairings>,
    accounts: Mutex<Accounts>,
    changes: watch::Sender<()>,
}

/// `lan.json`.
#[derive(Serialize, Deserialize)]
struct Stored {
    id: String,
    clients: Vec<Client>,
}

/// From the owner.
#[derive(Deserialize)]
#[serde(tag = "order", rename_all = "lowercase")]
enum Order {
    List,
    No { id: Option<String> },
    Once { id: Option<String> },
    Always { id: Option<String> },
    Revoke { id: String },
}

impl Lan {
    /// `None` unless the owner has asked for it.
    pub async fn bind(
        options: &Options,
        dir: &Path,
        windowed: bool,
    ) -> anyhow::Result<Option<Self>> {
        // One that a killed process left behind names a port that may be anybody's by now.
        drop(fs::remove_file(Readiness::path(dir)));
        if !options.lan {
            return Ok(None);
        }
        let ip = options.lan_address.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let ports = options
            .port
            .map_or(DEFAULT_PORT..=DEFAULT_PORT + PORTS - 1, |port| port..=port);
        let addresses: Vec<SocketAddr> = ports.map(|port| (ip, port).into()).collect();
        let listener = TcpListener::bind(&addresses[..]).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {}; choose another --port", addresses[0]))?;
        let stored = private_file::read_json(&dir.join("lan.json"), STORE_VERSION)?;
        let is_new = stored.is_none();
        let Stored { id, clients } = stored.unwrap_or_else(|| Stored {
            id: ids::uuid(),
            clients: Vec::new(),
        });
        let state = State {
            dir: dir.to_owned(),
            id,
            address: listener.local_addr()?,
            windowed,
            trusts_loopback: options.trust_loopback,
            launch_token: pairing::new_secret(false),
            pairings: Mutex::new(Pairings::new(clients)),
            accounts: Mutex::default(),
            changes: watch::Sender::default(),
        };
        if is_new {
            state.save(&[])?;
        }
        Ok(Some(Self {
            listener,
            state: Arc::new(state),
        }))
    }

    pub fn port(&self) -> u16 {
        self.state.address.port()
    }

    /// As others most likely reach it.
    pub fn url(&self) -> String {
        format!(
            "http://{}",
            drover_transport::outer_address(self.state.address)
        )
    }

    /// Fires when the requests or the clients change.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.state.changes.subscribe()
    }

    /// Answers with the requests and the clients as they then are, and with whom the order
    /// concerned.
    pub fn obey(&self, order: Value) -> Result<Value, Problem> {
        let order = serde_json::from_value(order).map_err(Problem::invalid)?;
        let concerned = self.state.change(|pairings| match &order {
            Order::List => Ok(None),
            Order::No { id } => pairings.decide(id.as_deref(), Verdict::No).map(Some),
            Order::Once { id } => pairings.decide(id.as_deref(), Verdict::Once).map(Some),
            Order::Always { id } => pairings.decide(id.as_deref(), Verdict::Always).map(Some),
            Order::Revoke { id } => self
                .state
                .with_accounts(|accounts| accounts.revoke(id))
                .map_or_else(|| pairings.revoke(id), Ok)
                .map(Some),
        })??;
        let mut listing = lock(&self.state.pairings).listing();
        let by_account = self.state.with_accounts(|accounts| accounts.listing());
        listing["clients"] = listing["clients"]
            .as_array()
            .into_iter()
            .flatten()
            .cloned()
            .chain(by_account)
            .collect();
        listing["concerned"] = concerned.into();
        Ok(listing)
    }

    /// Runs until it is dropped.
    pub async fn serve<E: Executor>(&self, desk: Desk, executor: Arc<E>) -> anyhow::Result<()> {
        let state = &self.state;
        let readiness = Readiness {
            launch_id: ids::uuid(),
            device_id: state.id.clone(),
            port: self.port(),
            token: state.launch_token.clone(),
            control_mode: "loopback".to_owned(),
            mcp: json!({"http": true, "stdio": false, "endpoint": "/mcp"}),
        };
        private_file::write_json(&Readiness::path(&state.dir), Readiness::VERSION, &readiness)?;
        tracing::info!(
            "serving the LAN at {}; `drover pairing` lists who asks to be let in",
            self.url()
        );
        let site = Arc::new(routes::Site {
            state: state.clone(),
            desk: desk.clone(),
            account: desk.account(),
            executor,
        });
        let (mut connections, mut advert, mut status) =
            (JoinSet::new(), Advert::new(state), desk.clone());
        let mut sweep = tokio::time::interval(SWEEP);
        loop {
            advert.follow(&desk);
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, peer)) => drop(connections.spawn(converse(site.clone(), stream, peer.ip().to_canonical()))),
                    Err(_) => sleep(ACCEPT_RETRY).await,
                },
                Some(_) = connections.join_next() => {}
                () = status.changed() => {}
                _ = sweep.tick() => drop(state.change(|_| state.with_accounts(|_| ()))),
            }
        }
    }
}

impl Drop for Lan {
    fn drop(&mut self) {
        drop(fs::remove_file(Readiness::path(&self.state.dir)));
    }
}

async fn converse<E: Executor>(
    site: Arc<routes::Site<E>>,
    stream: tokio::net::TcpStream,
    peer: IpAddr,
) {
    drop(stream.set_nodelay(true));
    let service = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(site.answer(request, peer).await)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES);
    drop(http.serve_connection(TokioIo::new(stream), service).await);
}

impl State {
    fn save(&self, clients: &[Client]) -> Result<(), Problem> {
        let stored = Stored {
            id: self.id.clone(),
            clients: clients.to_vec(),
        };
        private_file::write_json(&self.dir.join("lan.json"), STORE_VERSION, &stored)
    }

    fn with_accounts<T>(&self, act: impl FnOnce(&mut Accounts) -> T) -> T {
        let mut accounts = lock(&self.accounts);
        let before = accounts.listing();
        accounts.set_time(unix_ms());
        let answer = act(&mut accounts);
        if accounts.listing() != before {
            self.changes.send_replace(());
        }
        answer
    }

    /// A change to the lasting clients holds only if it could be written.
    fn change<T>(&self, change: impl FnOnce(&mut Pairings) -> T) -> Result<T, Problem> {
        let mut pairings = lock(&self.pairings);
        let mut draft = pairings.clone();
        draft.set_time(unix_ms());
        let answer = change(&mut draft);
        if draft.lasting() != pairings.lasting() {
            self.save(&draft.lasting())?;
        }
        if draft.listing() != pairings.listing() {
            self.changes.send_replace(());
        }
        *pairings = draft;
        Ok(answer)
    }
}
