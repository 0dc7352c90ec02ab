//! A node on the local network. Whoever is paired comes in as one more relay, so their
//! jobs pass the same policy, Pause and journal. It serves any kind of node whose executor gives a
//! [`lan_port`](Executor::lan_port).

mod acceptor;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use acceptor::LanAcceptor;
use anyhow::Context;
use drover_proto::v1::Kind;
use drover_transport::direct::Identity;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
    time::sleep,
};
use tracing::Instrument;

pub use crate::{account_gate::ticket_subject, pairings::PAIRING_TIMEOUT};
use crate::{
    executor::{Executor, LanPort},
    handle::{LanHandle, NodeHandle},
    link::LinkContext,
    mdns::Advert,
    pairings::Pairings,
};

pub const SERVICE: &str = "_drover._tcp.local.";
pub const DEFAULT_PORT: u16 = 8444;

/// Accepting fails while the process is out of file descriptors; this keeps it from spinning.
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

#[derive(clap::Args, Debug, Clone)]
#[group(id = "server_lan")]
pub struct Options {
    /// Also serve the computers on the local network that you have paired, for when the relay is
    /// down
    #[arg(long)]
    pub lan: bool,
    /// The TCP port for that; 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_PORT, requires = "lan")]
    port: u16,
    /// Listen on this address alone
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::UNSPECIFIED.into(), requires = "lan")]
    lan_address: IpAddr,
}

impl Options {
    pub fn address(&self) -> Option<SocketAddr> {
        self.lan.then(|| (self.lan_address, self.port).into())
    }
}

pub(crate) struct LanServer {
    /// This is `None` if the executor listens.
    listener: Option<(TcpListener, SocketAddr)>,
    identity: Identity,
    connections: mpsc::Receiver<TcpStream>,
    pub handle: LanHandle,
}

impl LanServer {
    pub(crate) async fn open(dir: &Path, kind: Kind, port: LanPort) -> anyhow::Result<Self> {
        let listener = match port {
            LanPort::Own(address) => {
                let listener = TcpListener::bind(address).await.with_context(|| {
                    format!("cannot listen on {address}; choose another --port")
                })?;
                let bound = listener.local_addr()?;
                Some((listener, bound))
            }
            LanPort::Shared => None,
        };
        let pairings = Arc::new(Pairings::load(dir, kind)?);
        let (sender, connections) = mpsc::channel(1);
        Ok(Self {
            listener,
            identity: Identity::new(&pairings.seed)?,
            connections,
            handle: LanHandle {
                pairings,
                connections: sender,
            },
        })
    }

    /// Where it listens, unless the executor does that.
    pub(crate) fn address(&self) -> Option<SocketAddr> {
        self.listener.as_ref().map(|(_, address)| *address)
    }

    /// Dropping the future ends every connection.
    pub(crate) async fn serve<E: Executor>(mut self, node: NodeHandle, links: LinkContext<E>) {
        let mut tasks = JoinSet::new();
        if let Some((listener, address)) = self.listener {
            let key = self.identity.fingerprint().to_string();
            tasks.spawn(listen(listener, address, key, node.clone()).in_current_span());
        }
        let pairings = self.handle.pairings;
        let acceptor = Arc::new(LanAcceptor::new(self.identity, pairings, node, links));
        loop {
            tokio::select! {
                Some(tcp) = self.connections.recv() => {
                    tasks.spawn(serve_connection(acceptor.clone(), tcp).in_current_span());
                }
                Some(_) = tasks.join_next() => {}
            }
        }
    }
}

async fn serve_connection<E: Executor>(acceptor: Arc<LanAcceptor<E>>, tcp: TcpStream) {
    // It has no address if the other end has already gone.
    let Ok(address) = tcp.peer_addr() else { return };
    let span = tracing::debug_span!("link", lan = %address);
    let ended = acceptor.serve(tcp).instrument(span).await;
    tracing::debug!(?ended, "a connection from the LAN ended");
}

/// Advertises the node and accepts connections.
async fn listen(listener: TcpListener, address: SocketAddr, key: String, node: NodeHandle) {
    let host = format!("drover-{:.12}", key.trim_start_matches("sha256:"));
    let mut advert = Advert::new(SERVICE, &host, address);
    let mut link_state = node.link.clone();
    loop {
        let name = node.name();
        let version = env!("CARGO_PKG_VERSION");
        advert.announce(
            &name,
            &[("name", &name), ("key", &key), ("version", version)],
        );
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((tcp, _)) => node.accept_from_lan(tcp).await,
                Err(error) => {
                    tracing::debug!("cannot accept a connection from the LAN: {error}");
                    sleep(ACCEPT_RETRY).await;
                }
            },
            // The node may have been renamed.
            Ok(()) = link_state.changed() => {}
        }
    }
}
