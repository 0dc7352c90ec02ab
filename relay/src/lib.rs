//! The relay: admits nodes, authorises operators, and routes and records jobs.

pub mod dispatch;
pub mod home;
pub mod rollout;

mod access;
mod api;
mod clock;
mod cluster;
mod console;
mod core;
mod face;
mod front;
mod gate;
mod gateway;
mod hub;
mod invites;
mod inward;
mod metrics;
mod options;
mod people;
mod registry;
mod releases;
mod store;
mod upkeep;
mod vault;
mod webhook;

use std::{
    fs::File,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow};
pub use drover_database::Address as DatabaseAddress;
use drover_host::private_file;
use drover_identity::Grant;
use drover_proto::{
    ErrorCode,
    v1::{InviteRequest, JoinToken, Problem, RelayInfo},
};
use drover_transport::{
    Listener, RelayUrl, Trust, direct::Channel, local_address, outer_address, owner, serve_plain,
};
use futures_util::future::OptionFuture;
pub use options::{Options, Private};
pub use people::recover_owner;
pub use releases::programs_in;
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{
    core::{Common, Core, Errand, PARTING},
    face::{Face, Keys, given},
    front::{Front, Seat},
    releases::Releases,
    store::Store,
};

/// Time for the packets that tell QUIC clients of a shutdown to leave.
const CLOSE_WAIT: Duration = Duration::from_millis(50);

/// A running relay. Dropping it stops it.
pub struct Relay {
    /// The address that nodes and people are given.
    pub public_url: RelayUrl,
    /// The address to use on this machine.
    pub local_url: RelayUrl,
    /// Where the owner's first password is, until it is changed.
    pub initial_password: Option<PathBuf>,
    /// Where it serves plain HTTP.
    pub plain: Option<SocketAddr>,
    pub metrics: Option<SocketAddr>,
    front: Arc<Front>,
    tasks: JoinSet<()>,
    /// Has the core, or stands ready to, until `leaving`.
    governing: JoinSet<anyhow::Result<()>>,
    leaving: CancellationToken,
    endings: mpsc::Receiver<Ending>,
    _lock: File,
}

/// What the owner can ask of a relay's process.
#[derive(Debug, PartialEq)]
pub enum Ending {
    Down,
    /// To take up a backup.
    Restart,
}

impl Relay {
    /// Returns once the relay is serving. It keeps its state in `home/relay`.
    pub async fn start(home: &Path, options: Options) -> anyhow::Result<Self> {
        let dir = home.join("relay");
        Self::start_in(dir.clone(), options)
            .await
            .map_err(|error| home::advise_on(&dir, error))
    }

    async fn start_in(dir: PathBuf, options: Options) -> anyhow::Result<Self> {
        let lock = private_file::claim(&dir, "relay")?;
        let listener = Listener::bind(options.listen).await.with_context(|| {
            format!(
                "cannot listen on {}; choose another address with --listen",
                options.listen
            )
        })?;
        let bound = listener.address()?;
        let public_url = options
            .public_url
            .clone()
            .unwrap_or_else(|| outer_address(bound).into());
        let plain_listener = options.console.bind(bound, &dir).await?;
        let plain = plain_listener
            .as_ref()
            .map(TcpListener::local_addr)
            .transpose()?;
        let monitored = OptionFuture::from(options.metrics_listen.map(TcpListener::bind))
            .await
            .transpose();
        let monitored = monitored
            .context("cannot listen for metrics; choose another address with --metrics-listen")?;
        let (metrics, lobby) = (
            monitored
                .as_ref()
                .map(TcpListener::local_addr)
                .transpose()?,
            listener.lobby.clone(),
        );
        let local_url: RelayUrl = local_address(bound).into();
        let console = options.console.addresses(
            plain,
            [
                &public_url,
                if options.cert.is_some() {
                    &public_url
                } else {
                    &local_url
                },
            ],
        )?;
        options.acme.check(&public_url)?;

        let store = home::open_store(&dir, &options).await?;
        let (relay_id, reset_secret) = store.identity().await?;
        let keys = Keys::open(&store, &relay_id, &dir).await?;
        let face = Arc::new(Face::new(
            relay_id,
            keys,
            public_url.clone(),
            bound,
            dir.join("ca.pem"),
        )?);
        let mut tasks = keep_certificates(&dir, &options, &face)?;
        let releases = Releases::open(face.clone(), options.releases.clone())?;
        let (tallies, heritage) = Default::default();
        let peers = cluster::Peers::new(store.database().clone());
        let front = Front::new(Common {
            dir: dir.clone(),
            options,
            face: face.clone(),
            peers,
            console,
            releases,
            tallies,
            heritage,
        });

        let (mut governing, leaving) = (JoinSet::new(), CancellationToken::new());
        govern(&front, &store, bound, &mut governing, leaving.clone()).await?;
        // RFC 9000, 21.11: relays that shared the secret could be made to reset each other's
        // connections.
        let own_secret = [
            &reset_secret[..],
            bound.to_string().as_bytes(),
            outer_address(bound).to_string().as_bytes(),
        ]
        .concat();
        let reset_secret = if store.database().is_postgres() {
            drover_proto::ids::sha256(&own_secret)
        } else {
            reset_secret
        };
        tasks.spawn(listener.serve(face.certificates.clone(), &reset_secret, front.router())?);
        if let Some(listener) = plain_listener {
            tasks.spawn(serve_plain(
                listener,
                drover_console::only_by_own_names(front.router(), &front.common.console.origins),
            ));
        }
        if let Some(listener) = monitored {
            tasks.spawn(serve_plain(listener, metrics::router(front.clone(), lobby)));
        }
        tokio::select! {
            served = await_core(&front) => served?,
            Some(ended) = governing.join_next() => ended??,
        }
        tasks.spawn(people::watch_for_recovery(front.clone()));
        let (end, endings) = mpsc::channel(1);
        let socket = owner::bind(&dir)
            .with_context(|| format!("cannot make the owner's socket in {}", dir.display()))?;
        tasks.spawn(home::attend(socket, front.clone(), store, end));
        let initial_password =
            Some(people::initial_password_path(&dir)).filter(|path| path.exists());
        Ok(Self {
            public_url,
            local_url,
            initial_password,
            plain,
            metrics,
            front,
            tasks,
            governing,
            leaving,
            endings,
            _lock: lock,
        })
    }

    /// What to trust at [`Self::public_url`].
    pub fn trust(&self) -> Trust {
        self.front.common.face.trust()
    }

    /// What to trust at [`Self::local_url`].
    pub fn local_trust(&self) -> Trust {
        self.front.common.face.own_trust()
    }

    pub fn relay_info(&self) -> watch::Receiver<RelayInfo> {
        self.front.common.face.relay_info.subscribe()
    }

    /// Signs the owner in without a password, for whoever can read the relay's home anyway.
    pub async fn sign_in_owner(&self) -> Result<Grant, Problem> {
        self.front.ask(&Errand::SignInOwner).await
    }

    /// The console's address on this machine, and from anywhere.
    pub fn console_urls(&self) -> [&str; 2] {
        let console = &self.front.common.console;
        [console.local.as_str(), console.public.as_str()]
    }

    /// Signs one browser on this machine in as the owner.
    pub async fn owner_link(&self) -> Result<String, Problem> {
        Ok(console::link(
            &self.front.common.console.local,
            &self.core()?.authority.issue_owner_link().await?,
        ))
    }

    /// A token for one node that runs beside the relay.
    pub async fn invite_local_node(&self) -> Result<String, Problem> {
        let (inviter, request) = (
            &self.core()?.inviter,
            InviteRequest {
                uses: 1,
                expires_in_ms: 600_000,
                ..InviteRequest::default()
            },
        );
        let token = inviter.wrap(&inviter.invite(None, request).await?.0, &self.local_url);
        Ok(JoinToken {
            pins: self.local_trust().to_wire(),
            ..token
        }
        .to_string())
    }

    fn core(&self) -> Result<Arc<Core>, Problem> {
        self.front
            .core()
            .ok_or_else(|| Problem::invalid("only a relay on SQLite can do this"))
    }

    /// Serves a node that this machine has dialled, until the connection ends.
    pub async fn serve(&self, channel: Channel) -> std::io::Result<()> {
        channel.serve(self.front.router()).await
    }

    pub fn is_idle(&self) -> bool {
        self.core()
            .and_then(|core| core.hub.with(|state| state.open_jobs.is_empty()))
            .unwrap_or(false)
    }

    /// How long there has been no call, no job and no answer.
    pub fn quiet_for(&self) -> Duration {
        let quiet_ms = self.core().and_then(|core| {
            core.hub.with(|state| {
                if !state.open_jobs.is_empty() || core.assistant.is_answering() {
                    state.called_ms = state.now_ms;
                }
                state.now_ms.saturating_sub(state.called_ms)
            })
        });
        Duration::from_millis(quiet_ms.unwrap_or(0))
    }

    /// Takes no more jobs, cancels those that are under way, and gives them a while to end.
    pub async fn wind_down(&self) {
        let Ok(core) = self.core() else { return };
        core.assistant.close(PARTING).await;
        drop(core.hub.with(hub::State::cancel_everything));
        let begun = Instant::now();
        while !self.is_idle() && begun.elapsed() < PARTING {
            sleep(CLOSE_WAIT).await;
        }
    }

    /// Resolves if the owner wants it ended, or if a part of it has failed, which leaves the rest
    /// useless.
    pub async fn ending(&mut self) -> anyhow::Result<Ending> {
        tokio::select! {
            Some(ending) = self.endings.recv() => Ok(ending),
            Some(ended) = self.governing.join_next() => Err(ended?.err().unwrap_or_else(|| anyhow!("the relay has stopped"))),
            ended = self.tasks.join_next() => Err(anyhow!("the relay failed ({ended:?}); its log says where")),
        }
    }

    /// Drains, and closes every connection. Jobs carry on at the nodes, for the next leader or the
    /// next start to collect.
    pub async fn stop(mut self) {
        self.front
            .drain(self.front.common.options.drain.unwrap_or_default())
            .await;
        self.leaving.cancel();
        self.governing.join_next().await;
        self.tasks.shutdown().await;
        sleep(CLOSE_WAIT).await;
    }
}

fn keep_certificates(
    dir: &Path,
    options: &Options,
    face: &Arc<Face>,
) -> anyhow::Result<JoinSet<()>> {
    let (mut tasks, is_hidden) = (JoinSet::new(), !options.proxy.is_empty());
    if is_hidden {
        let trust = options
            .proxy_ca
            .as_deref()
            .map(given::root_in)
            .transpose()?
            .unwrap_or_default();
        face.change(|known| known.outer = Some(trust));
    }
    if let Some((chain, key)) = options.cert.clone().zip(options.key.clone()) {
        tasks.spawn(
            given::Given {
                chain,
                key,
                is_hidden,
            }
            .show(face.clone())?,
        );
    }
    options
        .acme
        .start(dir, face.clone())?
        .map(|renewing| tasks.spawn(renewing));
    Ok(tasks)
}

async fn govern(
    front: &Arc<Front>,
    store: &Store,
    bound: SocketAddr,
    governing: &mut JoinSet<anyhow::Result<()>>,
    leaving: CancellationToken,
) -> anyhow::Result<()> {
    let options = &front.common.options;
    if options.is_cluster() {
        // A follower would otherwise learn of a wrong flag only on the day that it has to lead.
        options.provider.provider(store.database())?;
        let peer_url = options
            .cluster
            .cluster_url
            .clone()
            .unwrap_or_else(|| outer_address(bound).into());
        governing.spawn(
            cluster::Member::join(front.clone(), store.clone(), peer_url)
                .await?
                .run(leaving),
        );
        return Ok(());
    }
    let (core, mut tasks) = Core::start(&front.common, store.clone(), None).await?;
    front.seat.send_replace(Seat::Leading(core.clone()));
    let store = store.clone();
    governing.spawn(async move {
        if let Some(ended) = leaving.run_until_cancelled(tasks.join_next()).await {
            return Err(anyhow!("the relay failed ({ended:?}); its log says where"));
        }
        core.finish().await;
        // People copy a stopped relay's database without its log. If this fails, the log still has
        // everything.
        drop(store.empty_log().await);
        Ok(())
    });
    Ok(())
}

/// The leader may be one that has just died, and has yet to be replaced.
async fn await_core(front: &Front) -> Result<(), Problem> {
    let begun = Instant::now();
    loop {
        match cluster::inherit_keys(front).await {
            Err(problem)
                if problem.code() == ErrorCode::Unreachable && begun.elapsed() < PARTING * 2 =>
            {
                sleep(CLOSE_WAIT).await
            }
            served => return served,
        }
    }
}
