//! Puts a node together and runs it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context as _;
use drover_client::sign_in::{Scope, Store};
use drover_host::private_file;
use drover_proto::{
    ids, names,
    v1::{Facts, Hello, JoinToken, Kind},
};
use drover_transport::{RelayUrl, outer_address};
use tokio::{net::UnixListener, sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    enrolment::{Enrolment, Profile},
    executor::{Context, Executor},
    handle::NodeHandle,
    journal::{Journal, Mode, Opened},
    lan::LanServer,
    lan_audit::LanAuditQueue,
    ledger::{Ledger, NodePolicy},
    link::{Link, LinkContext},
    machine,
    options::{Access, Options},
    owner::OwnerSocket,
    status::LinkState,
    worker::Worker,
};

/// This is given once, when the node is first linked, or as soon as it is plain that it will not be
/// for now.
pub struct Ready {
    pub name: String,
    pub relay: Option<RelayUrl>,
    pub lan: Option<String>,
    pub is_linked: bool,
}

/// Whether `home` holds a node of this kind that a relay has admitted.
pub fn is_enrolled<E: Executor>(home: &Path) -> bool {
    is_enrolled_as(home, E::KIND)
}

/// The same, for a caller that has no executor. An enrolment that cannot be read is reported when
/// the node is run.
pub fn is_enrolled_as(home: &Path, kind: Kind) -> bool {
    matches!(
        Enrolment::load(&home.join(kind.name())),
        Ok(Some(Enrolment {
            admitted: Some(_),
            ..
        }))
    )
}

/// Runs a node until `shutdown`, or until its relay refuses it for good.
pub async fn run<E: Executor>(
    home: &Path,
    options: Options,
    executor_options: E::Options,
    shutdown: CancellationToken,
    on_ready: impl FnOnce(Ready) + Send + 'static,
) -> anyhow::Result<()> {
    let dir = home.join(E::KIND.name());
    let token = options.join_token()?;
    if let Some(name) = &options.name {
        names::check_name(name)?;
    }
    let _lock = private_file::claim(&dir, "agent")?;
    let startup = Startup {
        dir,
        options,
        token,
        sign_ins: Store::new(home),
        stands_alone: E::stands_alone(&executor_options),
        signs_in_itself: E::signs_in(&executor_options),
    };
    let Some(profile) = shutdown
        .run_until_cancelled(startup.resolve_profile())
        .await
    else {
        return Ok(());
    };
    let node = Node::<E>::open(startup, profile?, executor_options, shutdown).await?;
    node.run(on_ready).await
}

/// What a node is started with.
struct Startup {
    dir: PathBuf,
    options: Options,
    token: Option<JoinToken>,
    sign_ins: Store,
    stands_alone: bool,
    /// The executor has a way of its own for the owner to sign in, later.
    signs_in_itself: bool,
}

impl Startup {
    /// Works out what the node is, from its folder and its flags, and stores that.
    async fn resolve_profile(&self) -> anyhow::Result<Profile> {
        let options = &self.options;
        let mut profile = Profile::load(&self.dir)?.unwrap_or_default();
        if let Some(name) = &options.name {
            profile.name = Some(name.clone());
        }
        if let Some(access) = options.access {
            profile.access = access;
        }
        let wants_relay = self.token.is_some() || options.sign_in.is_some();
        if self.stands_alone && profile.enrolment.is_none() && !wants_relay {
            profile.save_alone(&self.dir)?;
            return Ok(profile);
        }
        let stored = profile.enrolment.take();
        let mut enrolment = Enrolment::resolve(stored, options, self.token.as_ref())?;
        enrolment.access = profile.access;
        self.sign_in(&mut enrolment).await?;
        enrolment.save(&self.dir)?;
        profile.enrolment = Some(enrolment);
        Ok(profile)
    }

    /// Adds what only the flags know: whether the name was chosen, and the join token's secret.
    fn complete(&self, mut hello: Hello) -> Hello {
        hello.name_is_default = self.options.name.is_none() || self.options.name_may_vary;
        if let Some(token) = &self.token {
            hello.join_secret = token.secret.clone();
        }
        hello
    }

    /// Signs in at the terminal, if the flags ask for that, and trusts what the sign-in trusts.
    async fn sign_in(&self, enrolment: &mut Enrolment) -> anyhow::Result<()> {
        let options = &self.options;
        let in_terminal = options.login.password_stdin || options.login.browser;
        if options.sign_in.is_none() || self.signs_in_itself && !in_terminal {
            return Ok(());
        }
        let sign_in = match self.sign_ins.get(&enrolment.relay)? {
            Some(existing) if !in_terminal => existing,
            _ => {
                let relay = enrolment.relay.clone();
                drover_client::sign_in::login(
                    &self.sign_ins,
                    relay,
                    options.transport,
                    Scope::Node,
                    &options.login,
                )
                .await?
            }
        };
        enrolment.trust = sign_in.trust;
        Ok(())
    }
}

/// A node whose files and sockets are open, and whose tasks have not started.
struct Node<E> {
    handle: NodeHandle,
    worker: Worker<E>,
    links: LinkContext<E>,
    link_state: watch::Sender<LinkState>,
    owner_listener: UnixListener,
    lan: Option<LanServer>,
    /// The name that `--name` asked for.
    asked_name: Option<String>,
    signs_in_itself: bool,
}

impl<E: Executor> Node<E> {
    async fn open(
        startup: Startup,
        profile: Profile,
        executor_options: E::Options,
        shutdown: CancellationToken,
    ) -> anyhow::Result<Self> {
        let dir = &startup.dir;
        let relay = profile.enrolment.as_ref().map(|enrolment| &enrolment.relay);
        let (journal, records) = Journal::open(dir)
            .with_context(|| format!("cannot open the journal in {}", dir.display()))?;
        let owner_listener = drover_transport::owner::bind(dir)
            .with_context(|| format!("cannot make the owner's socket in {}", dir.display()))?;
        let audit = LanAuditQueue::load(dir, E::KIND, relay.is_some())?;
        let lan = match E::lan_port(&executor_options) {
            Some(port) => Some(LanServer::open(dir, E::KIND, port).await?),
            None => None,
        };
        let context = Context {
            dir: dir.clone(),
            relay: relay.map(|url| (url.host().to_owned(), url.port())),
        };
        let executor = Arc::new(E::open(executor_options, context).await?);

        let me = Opened {
            process: u64::from_be_bytes(ids::random()),
            place: journal.place()?,
        };
        let policy = policy(&profile, &*executor);
        let hello = startup.complete(hello(me.process, &profile, policy, &*executor));
        let ledger = Ledger::open(me, policy, records);
        let (worker, worker_handle) = Worker::new(
            ledger,
            Some(journal),
            audit,
            executor.clone(),
            hello.name.clone(),
        );
        let links = LinkContext {
            dir: Some(startup.dir),
            sign_ins: startup.sign_ins,
            preference: startup.options.transport,
            hello,
            executor,
            worker: worker_handle,
            shutdown,
        };
        let (handle, link_state) =
            new_handle(&links, policy, profile, &startup.options, lan.as_ref());
        Ok(Self {
            handle,
            worker,
            links,
            link_state,
            owner_listener,
            lan,
            asked_name: startup.options.name,
            signs_in_itself: startup.signs_in_itself,
        })
    }

    async fn run(self, on_ready: impl FnOnce(Ready) + Send + 'static) -> anyhow::Result<()> {
        let Self {
            handle,
            links,
            link_state,
            ..
        } = self;
        let executor = links.executor.clone();
        let sign_in_changes = self
            .signs_in_itself
            .then(|| handle.sign_in_changes.subscribe());
        let lan_url = executor.lan_url().or_else(|| {
            let address = self.lan.as_ref()?.address()?;
            Some(format!("tls://{}", outer_address(address)))
        });
        let owner_socket = OwnerSocket {
            node: handle.clone(),
            executor: executor.clone(),
        };

        // These end when the set is dropped, after the executor has closed.
        let mut tasks = JoinSet::new();
        if let Some(lan) = self.lan {
            tasks.spawn(lan.serve(handle.clone(), links.clone()).in_current_span());
        }
        tasks.spawn(self.worker.run().in_current_span());
        tasks.spawn(owner_socket.serve(self.owner_listener).in_current_span());
        tasks.spawn(announce(handle.clone(), lan_url, self.asked_name, on_ready).in_current_span());

        let enrolment = handle.profile.enrolment.clone();
        let linking = async {
            match enrolment {
                Some(enrolment) => {
                    Link::new(links, enrolment, link_state.clone(), sign_in_changes)?
                        .run()
                        .await?;
                }
                None => links.shutdown.cancelled().await,
            }
            anyhow::Ok(())
        };
        let ended = tokio::select! {
            ended = linking => ended,
            ended = executor.clone().serve(handle) => ended,
        };
        executor.close().await;
        ended
    }
}

/// Also returns the sender by which the link tells the handle of its state.
fn new_handle<E>(
    links: &LinkContext<E>,
    policy: NodePolicy,
    mut profile: Profile,
    options: &Options,
    lan: Option<&LanServer>,
) -> (NodeHandle, watch::Sender<LinkState>) {
    let link_state = watch::Sender::new(LinkState {
        admitted: profile
            .enrolment
            .as_ref()
            .and_then(|it| it.admitted.clone()),
        ..LinkState::default()
    });
    profile.name = Some(links.hello.name.clone());
    let handle = NodeHandle {
        policy,
        profile,
        worker: links.worker.clone(),
        link: link_state.subscribe(),
        sign_ins: links.sign_ins.clone(),
        preference: links.preference,
        fingerprint: options.login.fingerprint,
        sign_in_changes: watch::Sender::default(),
        lan: lan.map(|lan| lan.handle.clone()),
    };
    (handle, link_state)
}

pub(crate) fn policy<E: Executor>(profile: &Profile, executor: &E) -> NodePolicy {
    NodePolicy {
        lookup: E::LOOKUP,
        kind: E::KIND,
        read_only: profile.access == Access::ReadOnly,
        capacity: executor.capacity(),
    }
}

/// What the node says of itself on every link.
pub(crate) fn hello(
    process: u64,
    profile: &Profile,
    policy: NodePolicy,
    executor: &impl Executor,
) -> Hello {
    let enrolment = profile.enrolment.as_ref();
    let earlier_name = enrolment.and_then(|it| Some(it.admitted.as_ref()?.name.clone()));
    let mut labels = enrolment.map(|it| it.labels.clone()).unwrap_or_default();
    labels.extend(executor.labels());
    let name = profile.name.clone().or(earlier_name);
    Hello {
        process,
        kind: policy.kind.into(),
        name: name.unwrap_or_else(machine::host_name),
        facts: Some(Facts {
            labels,
            platform: executor
                .platform()
                .unwrap_or_else(|| std::env::consts::OS.to_owned()),
            os: executor.platform().unwrap_or_else(machine::os),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            read_only: policy.read_only,
            capacity: policy.capacity,
            revision: drover_ops::revision::CURRENT,
            operations: executor
                .operations()
                .into_iter()
                .map(String::from)
                .collect(),
            ..Facts::default()
        }),
        ..Hello::default()
    }
}

/// Calls `on_ready` once the node is linked, or it is plain that it will not be for now.
async fn announce(
    mut node: NodeHandle,
    lan: Option<String>,
    asked_name: Option<String>,
    on_ready: impl FnOnce(Ready),
) {
    let relay = node.profile.enrolment.as_ref().map(|it| it.relay.clone());
    let stopped = node.worker.activity.borrow().mode == Mode::Stopped;
    let is_ready = |link: &LinkState| {
        let stays_unlinked = stopped || lan.is_some() && link.error.is_some();
        relay.is_none()
            || link.transport.is_some()
            || link.signed_out
            || stays_unlinked && link.admitted.is_some()
    };
    if node.link.wait_for(is_ready).await.is_err() {
        return;
    }
    let name = node.name();
    if asked_name.is_some_and(|asked| asked != name) {
        tracing::warn!(
            "this node is known as {name}; only an admin can change that, with `drover rename`"
        );
    }
    let is_linked = node.link.borrow().transport.is_some();
    on_ready(Ready {
        name,
        relay,
        lan,
        is_linked,
    });
}
