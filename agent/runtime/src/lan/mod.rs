//! A node's listener on the local network. Whoever is paired comes in as one more relay, so their
//! jobs pass the same policy, Pause and journal. It serves any kind of node whose executor gives a
//! [`lan_address`](Executor::lan_address).

mod acceptor;
mod pairings;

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
pub use pairings::PAIRING_TIMEOUT;
pub(crate) use pairings::Pairings;
use tokio::{net::TcpListener, task::JoinSet, time::sleep};
use tracing::Instrument;

use crate::{executor::Executor, handle::NodeHandle, link::LinkContext, mdns::Advert};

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

pub(crate) struct LanListener {
    listener: TcpListener,
    identity: Identity,
    pub address: SocketAddr,
    pub pairings: Arc<Pairings>,
}

impl LanListener {
    pub(crate) async fn bind(dir: &Path, kind: Kind, address: SocketAddr) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; choose another --port"))?;
        let pairings = Arc::new(Pairings::load(dir, kind)?);
        Ok(Self {
            identity: Identity::new(&pairings.seed)?,
            address: listener.local_addr()?,
            listener,
            pairings,
        })
    }

    /// Advertises the node and accepts connections. Dropping the future ends them all.
    pub(crate) async fn serve<E: Executor>(self, node: NodeHandle, links: LinkContext<E>) {
        let key = self.identity.fingerprint().to_string();
        let host = format!("drover-{:.12}", key.trim_start_matches("sha256:"));
        let mut advert = Advert::new(SERVICE, &host, self.address);
        let mut link_state = node.link.clone();
        let acceptor = Arc::new(LanAcceptor::new(
            self.identity,
            self.pairings,
            node.clone(),
            links,
        ));
        let mut connections = JoinSet::new();
        loop {
            let name = node.name();
            let version = env!("CARGO_PKG_VERSION");
            advert.announce(
                &name,
                &[("name", &name), ("key", &key), ("version", version)],
            );
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((tcp, address)) => {
                        let span = tracing::debug_span!("link", lan = %address);
                        connections.spawn(acceptor.clone().serve(tcp).instrument(span));
                    }
                    Err(error) => {
                        tracing::debug!("cannot accept a connection from the LAN: {error}");
                        sleep(ACCEPT_RETRY).await;
                    }
                },
                Some(ended) = connections.join_next() => {
                    tracing::debug!(?ended, "a connection from the LAN ended");
                }
                // The node may have been renamed.
                Ok(()) = link_state.changed() => {}
            }
        }
    }
}
