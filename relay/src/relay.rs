//! Starts a relay, and stops it.

use std::{
    fs::File,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow};
use drover_api::console_link;
use drover_cluster::ClusterMember;
use drover_core::commands::CancelEverything;
use drover_host::private_file;
use drover_identity::Grant;
use drover_proto::{
    ErrorCode, ids,
    v1::{InviteRequest, JoinToken, Problem, RelayInfo},
};
use drover_store::{Store, folder};
use drover_tls::{CertificateFiles, Keys, RelayTls, root_in};
use drover_transport::{
    Listener, RelayUrl, Trust, direct::Channel, local_address, outer_address, owner, serve_plain,
};
use futures_util::future::OptionFuture;
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{
    cluster,
    context::RelayContext,
    ending::Ending,
    home,
    ingress::{Ingress, LeadershipRole},
    leader::{Leader, LeaderRequest, SHUTDOWN_GRACE},
    metrics,
    options::Options,
    people,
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
    ingress: Arc<Ingress>,
    tasks: JoinSet<()>,
    /// Its one task leads, or stands ready to, until `leaving`.
    leading: JoinSet<anyhow::Result<()>>,
    leaving: CancellationToken,
    endings: tokio::sync::Mutex<mpsc::Receiver<Ending>>,
    _lock: File,
}

impl Relay {
    /// Returns once the relay is serving. It keeps its state in `home/relay`.
    pub async fn start(home: &Path, options: Options) -> anyhow::Result<Self> {
        let dir = home.join("relay");
        Self::start_in(dir.clone(), options)
            .await
            .map_err(|error| folder::advise_on(&dir, error))
    }

    async fn start_in(dir: PathBuf, options: Options) -> anyhow::Result<Self> {
        let lock = private_file::claim(&dir, "relay")?;
        let listeners = Listeners::bind(&dir, &options).await?;
        let bound = listeners.main.address()?;
        let plain = local_addr(listeners.plain.as_ref())?;
        let metrics = local_addr(listeners.metrics.as_ref())?;
        let public_url = options
            .public_url
            .clone()
            .unwrap_or_else(|| outer_address(bound).into());
        let local_url: RelayUrl = local_address(bound).into();
        // A given certificate is good only for the public name.
        let url_from_here = if options.cert.is_some() {
            &public_url
        } else {
            &local_url
        };
        let console = options
            .console
            .addresses(plain, [&public_url, url_from_here])?;
        options.acme.check(&public_url)?;

        let store = folder::open_store(&dir, &options.store_settings(&dir)).await?;
        let (relay_id, reset_secret) = store.identity().await?;
        let keys = Keys::open(&store, &relay_id, &dir).await?;
        let tls = Arc::new(RelayTls::new(
            relay_id,
            keys,
            public_url.clone(),
            bound,
            dir.join("ca.pem"),
        )?);
        let mut tasks = keep_certificates(&dir, &options, &tls)?;
        let ingress = Ingress::new(RelayContext::new(
            dir.clone(),
            options,
            tls,
            console,
            &store,
        )?);

        let leaving = CancellationToken::new();
        let mut leading = lead_or_follow(&ingress, &store, bound, leaving.clone()).await?;
        listeners.serve(&ingress, reset_secret, &mut tasks)?;
        tokio::select! {
            served = await_leader(&ingress) => served?,
            Some(ended) = leading.join_next() => ended??,
        }
        tasks.spawn(home::watch_for_recovery(ingress.clone()));
        let (end, endings) = mpsc::channel(1);
        let socket = owner::bind(&dir)
            .with_context(|| format!("cannot make the owner's socket in {}", dir.display()))?;
        tasks.spawn(home::serve_owner(socket, ingress.clone(), store, end));
        let initial_password =
            Some(people::initial_password_path(&dir)).filter(|path| path.exists());
        Ok(Self {
            public_url,
            local_url,
            initial_password,
            plain,
            metrics,
            ingress,
            tasks,
            leading,
            leaving,
            endings: endings.into(),
            _lock: lock,
        })
    }

    /// What to trust at [`Self::public_url`].
    pub fn trust(&self) -> Trust {
        self.ingress.context.tls.trust()
    }

    /// What to trust at [`Self::local_url`].
    pub fn local_trust(&self) -> Trust {
        self.ingress.context.tls.own_trust()
    }

    pub fn relay_info(&self) -> watch::Receiver<RelayInfo> {
        self.ingress.context.tls.relay_info.subscribe()
    }

    /// Signs the owner in without a password, for whoever can read the relay's home anyway.
    pub async fn sign_in_owner(&self) -> Result<Grant, Problem> {
        self.ingress.ask(&LeaderRequest::SignInOwner).await
    }

    /// The console's address on this machine, and from anywhere.
    pub fn console_urls(&self) -> [&str; 2] {
        let console = &self.ingress.context.console.urls;
        [console.local.as_str(), console.public.as_str()]
    }

    /// Signs one browser on this machine in as the owner.
    pub async fn owner_link(&self) -> Result<String, Problem> {
        Ok(console_link(
            &self.ingress.context.console.urls.local,
            &self.leader()?.authority.issue_owner_link().await?,
        ))
    }

    /// A token for one node that runs beside the relay.
    pub async fn invite_local_node(&self) -> Result<String, Problem> {
        let inviter = &self.leader()?.inviter;
        let request = InviteRequest {
            uses: 1,
            expires_in_ms: 600_000,
            ..InviteRequest::default()
        };
        let token = inviter.wrap(&inviter.invite(None, request).await?.0, &self.local_url);
        Ok(JoinToken {
            pins: self.local_trust().to_wire(),
            ..token
        }
        .to_string())
    }

    fn leader(&self) -> Result<Arc<Leader>, Problem> {
        self.ingress
            .leader()
            .ok_or_else(|| Problem::invalid("only a relay on SQLite can do this"))
    }

    /// Serves a node that this machine has dialled, until the connection ends.
    pub async fn serve(&self, channel: Channel) -> std::io::Result<()> {
        channel.serve(self.ingress.router()).await
    }

    pub fn is_idle(&self) -> bool {
        self.leader()
            .and_then(|leader| leader.state.read(|core| !core.has_open_jobs()))
            .unwrap_or(false)
    }

    /// How long there has been no call, no job and no answer.
    pub fn quiet_for(&self) -> Duration {
        let Some(leader) = self.ingress.leader() else {
            return Duration::ZERO;
        };
        let Ok(has_jobs) = leader.state.read(|core| core.has_open_jobs()) else {
            return Duration::ZERO;
        };
        if has_jobs || leader.assistant.is_answering() {
            leader.state.note_activity();
        }
        leader.state.idle_for()
    }

    /// Takes no more jobs, cancels those that are under way, and gives them a while to end.
    pub async fn wind_down(&self) {
        let Ok(leader) = self.leader() else { return };
        leader.assistant.close(SHUTDOWN_GRACE).await;
        leader.state.tell(CancelEverything {});
        let begun = Instant::now();
        while !self.is_idle() && begun.elapsed() < SHUTDOWN_GRACE {
            sleep(CLOSE_WAIT).await;
        }
    }

    /// Resolves if the owner wants it ended.
    pub async fn asked_to_end(&self) {
        self.endings.lock().await.recv().await;
    }

    /// Resolves if the owner wants it ended, or if a part of it has failed, which leaves the rest
    /// useless.
    pub async fn ending(&mut self) -> anyhow::Result<Ending> {
        tokio::select! {
            Some(ending) = self.endings.get_mut().recv() => Ok(ending),
            Some(ended) = self.leading.join_next() => Err(ended?.err().unwrap_or_else(|| anyhow!("the relay has stopped"))),
            ended = self.tasks.join_next() => Err(anyhow!("the relay failed ({ended:?}); its log says where")),
        }
    }

    /// Drains, and closes every connection. Jobs carry on at the nodes, for the next leader or the
    /// next start to collect.
    pub async fn stop(mut self) {
        self.ingress
            .drain(self.ingress.context.options.drain.unwrap_or_default())
            .await;
        self.leaving.cancel();
        self.leading.join_next().await;
        self.tasks.shutdown().await;
        sleep(CLOSE_WAIT).await;
    }
}

struct Listeners {
    /// It serves HTTP/3 and HTTP/2 on one port number.
    main: Listener,
    plain: Option<TcpListener>,
    metrics: Option<TcpListener>,
}

impl Listeners {
    async fn bind(dir: &Path, options: &Options) -> anyhow::Result<Self> {
        let main = Listener::bind(options.listen).await.with_context(|| {
            format!(
                "cannot listen on {}; choose another address with --listen",
                options.listen
            )
        })?;
        let plain = options.console.bind(main.address()?, dir).await?;
        let metrics = OptionFuture::from(options.metrics_listen.map(TcpListener::bind))
            .await
            .transpose()
            .context("cannot listen for metrics; choose another address with --metrics-listen")?;
        Ok(Self {
            main,
            plain,
            metrics,
        })
    }

    fn serve(
        self,
        ingress: &Arc<Ingress>,
        mut reset_secret: [u8; 32],
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<()> {
        let context = &ingress.context;
        if context.options.is_cluster() {
            // RFC 9000, 21.11: relays that shared the secret could be made to reset each other's
            // connections.
            let bound = self.main.address()?;
            let addresses = format!("{bound}{}", outer_address(bound));
            reset_secret = ids::sha256(&[&reset_secret[..], addresses.as_bytes()].concat());
        }
        let limiter = self.main.limiter().clone();
        tasks.spawn(self.main.serve(
            context.tls.certificates.clone(),
            &reset_secret,
            ingress.router(),
        )?);
        if let Some(listener) = self.plain {
            let router =
                drover_console::only_by_own_names(ingress.router(), &context.console.origins);
            tasks.spawn(serve_plain(listener, router));
        }
        if let Some(listener) = self.metrics {
            tasks.spawn(serve_plain(
                listener,
                metrics::router(ingress.clone(), limiter),
            ));
        }
        Ok(())
    }
}

fn local_addr(listener: Option<&TcpListener>) -> std::io::Result<Option<SocketAddr>> {
    listener.map(TcpListener::local_addr).transpose()
}

fn keep_certificates(
    dir: &Path,
    options: &Options,
    tls: &Arc<RelayTls>,
) -> anyhow::Result<JoinSet<()>> {
    let mut tasks = JoinSet::new();
    let is_hidden = !options.proxy.is_empty();
    if is_hidden {
        let trust = options
            .proxy_ca
            .as_deref()
            .map(root_in)
            .transpose()?
            .unwrap_or_default();
        tls.change(|published| published.outer = Some(trust));
    }
    if let Some((chain, key)) = options.cert.clone().zip(options.key.clone()) {
        tasks.spawn(
            CertificateFiles {
                chain,
                key,
                is_hidden,
            }
            .show(tls.clone())?,
        );
    }
    if let Some(renewing) = options.acme.start(dir, tls.clone())? {
        tasks.spawn(renewing);
    }
    Ok(tasks)
}

/// Returns the one task that leads, or in a cluster stands ready to, until `leaving`.
async fn lead_or_follow(
    ingress: &Arc<Ingress>,
    store: &Store,
    bound: SocketAddr,
    leaving: CancellationToken,
) -> anyhow::Result<JoinSet<anyhow::Result<()>>> {
    let mut leading = JoinSet::new();
    let options = &ingress.context.options;
    if options.is_cluster() {
        // A follower would otherwise learn of a wrong flag only on the day that it has to lead.
        options.provider.provider(store.database())?;
        let peer_url = options
            .cluster
            .cluster_url
            .clone()
            .unwrap_or_else(|| outer_address(bound).into());
        leading.spawn(
            ClusterMember::join(ingress.clone(), store.clone(), &options.cluster, peer_url)
                .await?
                .run(leaving),
        );
        return Ok(leading);
    }
    let (leader, mut tasks) = Leader::start(&ingress.context, store.clone(), None).await?;
    ingress
        .role
        .send_replace(LeadershipRole::Leading(leader.clone()));
    let store = store.clone();
    leading.spawn(async move {
        if let Some(ended) = leaving.run_until_cancelled(tasks.join_next()).await {
            return Err(anyhow!("the relay failed ({ended:?}); its log says where"));
        }
        leader.finish().await;
        // People copy a stopped relay's database without its log. If this fails, the log still has
        // everything.
        let _ = store.empty_log().await;
        Ok(())
    });
    Ok(leading)
}

/// The leader may be one that has just died, and has yet to be replaced.
async fn await_leader(ingress: &Ingress) -> Result<(), Problem> {
    let begun = Instant::now();
    loop {
        match cluster::inherit_keys(ingress).await {
            Err(problem)
                if problem.code() == ErrorCode::Unreachable
                    && begun.elapsed() < SHUTDOWN_GRACE * 2 =>
            {
                sleep(CLOSE_WAIT).await
            }
            served => return served,
        }
    }
}
