//! The device's side: it listens, advertises itself, and lets in those whom its owner has approved.

mod accounts;
mod advert;
mod api;
mod mcp;
mod methods;
mod pairing;
mod requests;
mod routes;
mod state;

use std::{
    convert::Infallible,
    fs, io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use advert::Advert;
use anyhow::Context;
use api::Api;
use drover_host::{mutex::lock, private_file};
use drover_kelpie::lan::{PORTS, Readiness};
use drover_proto::{ids, v1::Problem};
use drover_runtime::{Executor, Lasts, NodeHandle};
use hyper_util::rt::{TokioIo, TokioTimer};
use pairing::{Pairings, Verdict};
use requests::REQUEST_TIMEOUT;
use serde::Deserialize;
use serde_json::{Value, json};
use state::State;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::Instrument;

/// The first byte that a TLS client sends. No HTTP request begins with it.
const TLS_HANDSHAKE: u8 = 22;
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// Accepting fails while the process is out of file descriptors; this keeps it from spinning.
const ACCEPT_RETRY: Duration = Duration::from_millis(200);
/// How often requests that have lapsed are taken off the owner's list.
const SWEEP: Duration = Duration::from_secs(5);

#[derive(clap::Args, Debug, Clone, Default)]
#[group(id = "lan-options")]
pub struct Options {
    /// Also serve the computers and Kelpie clients that you approve; the device then needs no relay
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
pub struct Server {
    listener: TcpListener,
    state: Arc<State>,
}

/// What the device's owner may ask about pairing.
#[derive(Deserialize)]
#[serde(tag = "order", rename_all = "lowercase")]
enum OwnerRequest {
    List,
    No { id: Option<String> },
    Once { id: Option<String> },
    Always { id: Option<String> },
    Revoke { id: String },
}

impl Server {
    /// Returns `None` unless the owner has asked for it.
    pub async fn bind(
        options: &Options,
        dir: &Path,
        windowed: bool,
    ) -> anyhow::Result<Option<Self>> {
        // A readiness file that a killed process left behind names a port that may be anybody's by
        // now.
        remove_readiness(dir);
        if !options.lan {
            return Ok(None);
        }
        let ip = options.lan_address.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let ports = options.port.map_or(PORTS, |port| port..=port);
        let addresses: Vec<SocketAddr> = ports.map(|port| (ip, port).into()).collect();
        let listener = TcpListener::bind(&addresses[..]).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {}; choose another --port", addresses[0]))?;
        let state = State::load(
            dir,
            listener.local_addr()?,
            windowed,
            options.trust_loopback,
        )?;
        Ok(Some(Self {
            listener,
            state: Arc::new(state),
        }))
    }

    pub fn port(&self) -> u16 {
        self.state.address.port()
    }

    /// The address at which others most likely reach it.
    pub fn url(&self) -> String {
        format!(
            "http://{}",
            drover_transport::outer_address(self.state.address)
        )
    }

    /// The receiver fires when the requests or the clients change.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.state.changes.subscribe()
    }

    /// Answers with the requests and the clients as they then are, and with whom the request
    /// concerned.
    pub fn handle_owner_request(&self, request: Value) -> Result<Value, Problem> {
        let request = serde_json::from_value(request).map_err(Problem::invalid)?;
        let concerned = self
            .state
            .with_pairings(|pairings| self.apply(request, pairings))??;
        let mut listing = lock(&self.state.pairings).listing();
        let by_account = self.state.with_accounts(|accounts| accounts.listing());
        if let Some(clients) = listing["clients"].as_array_mut() {
            clients.extend(by_account);
        }
        listing["concerned"] = concerned;
        Ok(listing)
    }

    /// Ends a client's pairing, and says how long that would have lasted.
    pub fn end_token(&self, token: &str) -> Result<Option<Lasts>, Problem> {
        self.state.with_pairings(|pairings| pairings.leave(token))
    }

    /// Returns the client that the request concerned, or null.
    fn apply(&self, request: OwnerRequest, pairings: &mut Pairings) -> Result<Value, Problem> {
        match request {
            OwnerRequest::List => Ok(Value::Null),
            OwnerRequest::No { id } => pairings.decide(id.as_deref(), Verdict::No),
            OwnerRequest::Once { id } => pairings.decide(id.as_deref(), Verdict::Once),
            OwnerRequest::Always { id } => pairings.decide(id.as_deref(), Verdict::Always),
            OwnerRequest::Revoke { id } => {
                match self.state.with_accounts(|accounts| accounts.revoke(&id)) {
                    Some(client) => Ok(client),
                    None => pairings.revoke(&id),
                }
            }
        }
    }

    /// Runs until it is dropped.
    pub async fn serve<E: Executor>(
        &self,
        node: NodeHandle,
        executor: Arc<E>,
    ) -> anyhow::Result<()> {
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
        let api = Arc::new(Api {
            state: state.clone(),
            node: node.clone(),
            account: node.account(),
            executor,
        });
        let mut connections = JoinSet::new();
        let mut advert = Advert::new(state);
        let mut status = node.clone();
        let mut sweep = tokio::time::interval(SWEEP);
        loop {
            advert.follow(&node);
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, address)) => {
                        let peer = address.ip().to_canonical();
                        let span = tracing::debug_span!("lan_connection", %peer);
                        connections.spawn(serve_connection(api.clone(), stream, peer).instrument(span));
                    }
                    Err(error) => {
                        tracing::debug!("cannot accept a connection from the LAN: {error}");
                        sleep(ACCEPT_RETRY).await;
                    }
                },
                Some(_) = connections.join_next() => {}
                // The device may have been renamed.
                () = status.changed() => {}
                _ = sweep.tick() => state.expire(),
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        remove_readiness(&self.state.dir);
    }
}

fn remove_readiness(dir: &Path) {
    let path = Readiness::path(dir);
    if let Err(error) = fs::remove_file(&path)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove {}: {error}", path.display());
    }
}

/// Drover's CLI comes to the same port, so that a device has one address. It speaks TLS, which the
/// runtime serves.
async fn serve_connection<E: Executor>(api: Arc<Api<E>>, stream: TcpStream, peer: IpAddr) {
    let mut first = [0];
    match timeout(REQUEST_TIMEOUT, stream.peek(&mut first)).await {
        Ok(Ok(1)) if first == [TLS_HANDSHAKE] => api.node.accept_from_lan(stream).await,
        Ok(Ok(1)) => serve_http(api, stream, peer).await,
        _ => tracing::debug!("the connection brought no request"),
    }
}

async fn serve_http<E: Executor>(api: Arc<Api<E>>, stream: TcpStream, peer: IpAddr) {
    // This fails only on a socket that is broken already, which the first read reports.
    let _ = stream.set_nodelay(true);
    let service = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(api.respond(request, peer).await)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("the connection broke: {error}");
    }
}
