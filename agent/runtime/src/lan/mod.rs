//! A server's door to the local network. Whoever is paired comes in as one more relay, so their
//! jobs pass the same ceiling, Pause and journal.

pub(crate) mod logbook;
mod orders;
mod pairings;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use drover_proto::{
    ErrorCode,
    v1::{Empty, LanReply, LanRequest, Problem, lan_request::Purpose},
};
use drover_transport::direct::{Channel, Identity};
use logbook::{Note, Visitor};
pub use orders::{PairingOrder, answer_pairing};
pub(crate) use pairings::Pairings;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{Desk, Executor, journal::Mode, link::Guest, mdns::Advert, worker::Input};

pub const SERVICE: &str = "_drover._tcp.local.";
pub const DEFAULT_PORT: u16 = 8444;
/// From a request to pair until it is turned down.
pub const PAIRING_PATIENCE: Duration = Duration::from_secs(300);

/// Connections that have not yet shown a paired key. They are counted apart, so that they cannot
/// end anyone's work.
const MAX_STRANGERS: usize = 64;
const KNOCK_PATIENCE: Duration = Duration::from_secs(10);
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

pub(crate) struct Door {
    listener: TcpListener,
    identity: Identity,
    pub address: SocketAddr,
    pub pairings: Arc<Pairings>,
}

impl Door {
    pub(crate) async fn open(dir: &Path, address: SocketAddr) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(address).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {address}; choose another --port"))?;
        let pairings = Arc::new(Pairings::load(dir)?);
        Ok(Self {
            identity: Identity::new(&pairings.seed)?,
            address: listener.local_addr()?,
            listener,
            pairings,
        })
    }

    pub(crate) async fn serve<E: Executor>(self, desk: Desk, guest: Guest<E>) {
        let key = self.identity.fingerprint().to_string();
        let mut advert = Advert::new(
            SERVICE,
            &format!("drover-{:.12}", key.trim_start_matches("sha256:")),
            self.address,
        );
        let (mut link, mut visits, strangers) = (
            desk.link.clone(),
            JoinSet::new(),
            Semaphore::new(MAX_STRANGERS),
        );
        let porter = Arc::new(Porter {
            identity: self.identity,
            pairings: self.pairings,
            strangers,
            desk,
            guest,
        });
        loop {
            let name = porter.desk.name();
            advert.announce(
                &name,
                &[
                    ("name", &name),
                    ("key", &key),
                    ("version", env!("CARGO_PKG_VERSION")),
                ],
            );
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((tcp, _)) => drop(visits.spawn(porter.clone().receive(tcp))),
                    Err(_) => sleep(ACCEPT_RETRY).await,
                },
                Some(ended) = visits.join_next() => tracing::debug!(?ended, "a connection from the LAN ended"),
                Ok(()) = link.changed() => {}
            }
        }
    }
}

struct Porter<E> {
    identity: Identity,
    pairings: Arc<Pairings>,
    strangers: Semaphore,
    desk: Desk,
    guest: Guest<E>,
}

impl<E: Executor> Porter<E> {
    async fn receive(self: Arc<Self>, tcp: TcpStream) -> io::Result<()> {
        let (stranger, proof) = (
            self.strangers.try_acquire().map_err(io::Error::other)?,
            self.guest.proof_wanted(),
        );
        let mut channel = self.identity.accept(tcp).await?;
        let knock: LanRequest = timeout(KNOCK_PATIENCE, channel.hear()).await??;
        let (name, visitor) = (self.desk.name(), self.pairings.visitor(&channel));
        let outcome = match (knock.purpose(), visitor) {
            (Purpose::Pair, _) => self.pair(&mut channel, &knock.name).await?,
            (_, None) => Err(Problem::new(
                ErrorCode::NeedsPairing,
                format!("this computer is not paired; run `drover pair {name}`"),
            )),
            (Purpose::Forget, Some(visitor)) => self
                .pairings
                .revoke(&visitor.key)
                .map(|gone| self.note(Note::Unpair, gone)),
            (Purpose::Work, _) if self.desk.activity.borrow().mode == Mode::Stopped => {
                Err(Problem::new(ErrorCode::Stopped, "its owner has stopped it"))
            }
            (Purpose::Work, Some(visitor)) => {
                drop(stranger);
                channel
                    .say(&LanReply {
                        name: name.clone(),
                        ..LanReply::default()
                    })
                    .await?;
                return self
                    .work(channel, Arc::new(visitor), knock, name, proof)
                    .await;
            }
        };
        channel
            .say(&LanReply {
                name,
                refusal: outcome.err(),
                asking: false,
            })
            .await
    }

    /// The owner is asked even about a key that is paired, since the code is also how the computer
    /// knows this server.
    async fn pair(&self, channel: &mut Channel, name: &str) -> io::Result<Result<(), Problem>> {
        let decided = match self.pairings.ask(channel, name) {
            Ok(decided) => decided,
            Err(refusal) => return Ok(Err(refusal)),
        };
        channel
            .say(&LanReply {
                name: self.desk.name(),
                asking: true,
                refusal: None,
            })
            .await?;
        let no = |why: &str| Problem::new(ErrorCode::NotAllowed, why);
        tokio::select! {
            decided = timeout(PAIRING_PATIENCE, decided) => Ok(match decided {
                Ok(Ok(())) => Ok(()),
                Ok(Err(_)) => Err(no("its owner has said no")),
                Err(_) => Err(no("its owner did not answer in time")),
            }),
            _ = channel.hear::<Empty>() => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    /// Ends with the pairing; and with the node's name, so that the computer learns the new one.
    async fn work(
        &self,
        channel: Channel,
        visitor: Arc<Visitor>,
        knock: LanRequest,
        name: String,
        proof: u64,
    ) -> io::Result<()> {
        let (seed, mut link) = (
            self.pairings.link_seed(&visitor, &knock.pairing),
            self.desk.link.clone(),
        );
        let (address, connection) = (channel.address, channel.call().await?);
        let renamed = async {
            drop(
                link.wait_for(|link| link.admitted.as_ref().is_some_and(|it| it.name != name))
                    .await,
            )
        };
        tokio::select! {
            () = self.pairings.revoked(&visitor.key) => Ok(()),
            () = renamed => Ok(()),
            ended = self.guest.serve(connection, visitor.clone(), (seed, address), (name.clone(), knock.join_secret), proof) => ended,
        }
    }

    fn note(&self, note: Note, visitor: Visitor) {
        drop(self.desk.worker.try_send(Input::Note(note, visitor)));
    }
}
