//! The relay: admits nodes, authorises operators, and routes and records jobs.

pub mod dispatch;
pub mod rollout;

mod access;
mod api;
mod certificates;
mod console;
mod gate;
mod gateway;
mod hub;
mod invites;
mod inward;
mod metrics;
mod options;
mod people;
mod registry;
mod store;
mod upkeep;
mod vault;
mod webhook;

use std::{
    fs::File,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use drover_assistant::Assistant;
use drover_identity::{Authority, Grant};
use drover_proto::{
    private_file,
    v1::{InviteRequest, Problem},
};
use drover_transport::{
    Credentials, Listener, RelayUrl, Trust, direct::Channel, local_address, outer_address, serve_plain,
};
use futures_util::future::OptionFuture;
use tokio::{net::TcpListener, task::JoinSet};

pub use options::Options;
pub use people::recover_owner;

use hub::Hub;
use invites::Inviter;
use store::Store;
use vault::Keeper;

/// Time for the packets that tell QUIC clients of a shutdown to leave.
const CLOSE_WAIT: Duration = Duration::from_millis(50);

/// For work that is under way when the relay stops.
const PARTING: Duration = Duration::from_secs(10);

/// A running relay. Dropping it stops it.
pub struct Relay {
    /// The address that nodes and people are given.
    pub public_url: RelayUrl,
    /// The address to use on this machine.
    pub local_url: RelayUrl,
    pub trust: Trust,
    /// Where the owner's first password is, until it is changed.
    pub initial_password: Option<PathBuf>,
    /// Where it serves plain HTTP.
    pub plain: Option<SocketAddr>,
    pub metrics: Option<SocketAddr>,
    console: console::Addresses,
    authority: Authority,
    assistant: Assistant,
    inviter: Inviter,
    router: axum::Router,
    tasks: JoinSet<()>,
    _lock: File,
}

impl Relay {
    /// Returns once the relay is serving. It keeps its state in `home/relay`.
    pub async fn start(home: &Path, options: Options) -> anyhow::Result<Self> {
        let dir = home.join("relay");
        let lock = private_file::claim(&dir, "relay")?;
        let listener = Listener::bind(options.listen)
            .await
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", options.listen))?;
        let bound = listener.address()?;
        let public_url = options.public_url.clone().unwrap_or_else(|| outer_address(bound).into());
        // A given certificate is good only for its own names.
        let local_url = if options.cert.is_some() { public_url.clone() } else { local_address(bound).into() };
        let plain_listener = options.console.bind(bound).await?;
        let plain = plain_listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let monitored = OptionFuture::from(options.metrics_listen.map(TcpListener::bind)).await.transpose();
        let monitored = monitored.context("cannot listen for metrics; choose another address with --metrics-listen")?;
        let (metrics, lobby) = (monitored.as_ref().map(TcpListener::local_addr).transpose()?, listener.lobby.clone());
        let console = options.console.addresses(plain, [&public_url, &local_url])?;

        let database = dir.join("relay.db");
        let store = Store::open(&database).await.with_context(|| format!("cannot open {}", database.display()))?;
        let (relay_id, reset_secret) = store.identity().await?;
        let (chain, key) = match (&options.cert, &options.key) {
            (Some(cert), Some(key)) => certificates::given(cert, key)?,
            _ => certificates::own(&dir, &relay_id, host_names(&public_url, bound))?,
        };
        let credentials = Credentials { chain, key, reset_secret };
        let trust = credentials.trust();

        let hub = Hub::new(store.restore().await?);
        let authority = people::open(&dir, &relay_id, &store, hub.clone()).await?;
        let authority = people::with_provider(authority, &store, &options.provider, &public_url)?;
        let origins = console.origins.clone();
        let authority = authority.with_console(move |uri| origins.is_callback(uri));
        let authority = authority.with_mcp_callbacks(options.mcp_redirect.iter().map(ToString::to_string).collect());
        let inward = inward::Inward::new(hub.clone());
        let assistant = Assistant::new(inward.clone(), (store.pool().clone(), hub.store_signal()), dir.join("memory"));
        let inviter = Inviter { hub: hub.clone(), relay_id, url: public_url.clone(), trust: trust.clone() };
        let keeper =
            Keeper { hub: hub.clone(), key_file: options.vault_key.clone().unwrap_or_else(|| dir.join("vault.key")) };
        let router = api::router(
            hub.clone(),
            store.clone(),
            authority.clone(),
            inviter.clone(),
            keeper.clone(),
            console.clone(),
            (assistant.clone(), inward),
        );
        let router = router.merge(gateway::router(hub.clone(), authority.clone(), &options, &public_url)?);
        let serving = listener
            .serve(credentials, router.clone())
            .context("cannot use the certificate; check that --key is the key of --cert")?;

        let mut tasks = JoinSet::new();
        tasks.spawn(hub.clone().commit_for_ever(store.clone(), store.pool().acquire().await?));
        keeper.open_at_start().await.context("cannot make the vault")?;
        assistant.recover().await?;
        if let Some(listener) = monitored {
            tasks.spawn(serve_plain(listener, metrics::router(hub.clone(), lobby)));
        }
        tasks.spawn(upkeep::keep_time(hub.clone()));
        tasks.spawn(webhook::announce_for_ever(hub.clone()));
        tasks.spawn(upkeep::prune(hub, store, authority.clone(), assistant.clone(), options));
        tasks.spawn(people::watch_for_recovery(dir.clone(), authority.clone()));
        tasks.spawn(people::attend_provider(authority.clone()));
        tasks.spawn(serving);
        if let Some(listener) = plain_listener {
            tasks.spawn(serve_plain(listener, drover_console::only_by_own_names(router.clone(), &console.origins)));
        }
        let initial_password = Some(people::initial_password_path(&dir)).filter(|path| path.exists());
        Ok(Self {
            public_url,
            local_url,
            trust,
            initial_password,
            plain,
            metrics,
            console,
            authority,
            assistant,
            inviter,
            router,
            tasks,
            _lock: lock,
        })
    }

    /// Signs the owner in without a password, for whoever can read the relay's home anyway.
    pub async fn sign_in_owner(&self) -> Result<Grant, Problem> {
        self.authority.sign_in_owner().await
    }

    /// The console's address on this machine, and from anywhere.
    pub fn console_urls(&self) -> [&str; 2] {
        [self.console.local.as_str(), self.console.public.as_str()]
    }

    /// Signs one browser on this machine in as the owner.
    pub async fn owner_link(&self) -> Result<String, Problem> {
        Ok(console::link(&self.console.local, &self.authority.issue_owner_link().await?))
    }

    /// A token for one node that runs beside the relay.
    pub async fn invite_local_node(&self) -> Result<String, Problem> {
        let request = InviteRequest { uses: 1, expires_in_ms: 600_000, ..InviteRequest::default() };
        Ok(self.inviter.invite(None, request).await?.token)
    }

    /// Serves a node that this machine has dialled, until the connection ends.
    pub async fn serve(&self, channel: Channel) -> std::io::Result<()> {
        channel.serve(self.router.clone()).await
    }

    pub fn is_idle(&self) -> bool {
        self.inviter.hub.with(|state| state.open_jobs.is_empty()).unwrap_or(false)
    }

    /// How long there has been no call, no job and no answer.
    pub fn quiet_for(&self) -> Duration {
        let quiet_ms = self.inviter.hub.with(|state| {
            if !state.open_jobs.is_empty() || self.assistant.is_answering() {
                state.called_ms = state.now_ms;
            }
            state.now_ms - state.called_ms
        });
        Duration::from_millis(quiet_ms.unwrap_or(0))
    }

    /// Takes no more jobs, cancels those that are under way, and gives them a while to end.
    pub async fn wind_down(&self) {
        self.assistant.close(PARTING).await;
        drop(self.inviter.hub.with(hub::State::cancel_everything));
        let begun = tokio::time::Instant::now();
        while !self.is_idle() && begun.elapsed() < PARTING {
            tokio::time::sleep(CLOSE_WAIT).await;
        }
    }

    /// Resolves only if a part of the relay has failed, which leaves the rest useless.
    pub async fn failure(&mut self) -> anyhow::Error {
        anyhow::anyhow!("the relay failed ({:?}); its log says where", self.tasks.join_next().await)
    }

    /// Closes every connection. Jobs carry on at the nodes, and are collected after the next start.
    pub async fn stop(mut self) {
        self.assistant.close(PARTING).await;
        self.tasks.shutdown().await;
        tokio::time::sleep(CLOSE_WAIT).await;
    }
}

/// The names in the relay's own certificate. Drover needs none of them; curl and browsers do.
fn host_names(public_url: &RelayUrl, bound: SocketAddr) -> Vec<String> {
    vec![public_url.host().to_owned(), "localhost".to_owned(), local_address(bound).ip().to_string()]
}
