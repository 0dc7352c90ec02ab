//! Puts a node together and runs it.

use std::{path::Path, sync::Arc};

use anyhow::Context as _;
use drover_client::{Scope, Store};
use drover_host::private_file;
use drover_proto::{
    ids, names,
    v1::{Facts, Hello, JoinToken},
};
use drover_transport::{RelayUrl, outer_address};
use futures_util::future::OptionFuture;
use tokio::sync::{mpsc, watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use crate::{
    Access, Context, Desk, Executor, Options,
    enrolment::{Enrolment, Profile},
    facts,
    journal::{Journal, Mode, Opened},
    lan::{Door, logbook::Logbook},
    ledger::{Ceiling, Ledger},
    link::{Guest, Link, LinkState},
    owner::Socket,
    worker::{Activity, Worker},
};

/// Frames that may wait for the worker while it syncs the journal.
pub(crate) const INBOX: usize = 256;

/// Given once, when the node is first linked, or as soon as it is plain that it will not be for
/// now.
pub struct Ready {
    pub name: String,
    pub relay: Option<RelayUrl>,
    pub lan: Option<String>,
    pub is_linked: bool,
}

/// Whether `home` holds a node of this kind that a relay has admitted.
pub fn is_enrolled<E: Executor>(home: &Path) -> bool {
    matches!(
        Enrolment::load(&home.join(E::KIND.name())),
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
    let token: Option<JoinToken> = options.join.as_deref().map(str::parse).transpose()?;
    options.name.as_deref().map(names::check_name).transpose()?;
    let _lock = private_file::claim(&dir, "agent")?;
    let sign_ins = Store::new(home);
    let attended = E::signs_in(&executor_options);
    let settling = settle(
        &dir,
        &options,
        token.as_ref(),
        &sign_ins,
        E::stands_alone(&executor_options),
        attended,
    );
    let Some(profile) = shutdown.run_until_cancelled(settling).await.transpose()? else {
        return Ok(());
    };
    let (journal, records) = Journal::open(&dir)
        .with_context(|| format!("cannot open the journal in {}", dir.display()))?;
    let listener = drover_transport::owner::bind(&dir)
        .with_context(|| format!("cannot make the owner's socket in {}", dir.display()))?;
    let relay = profile
        .enrolment
        .as_ref()
        .map(|enrolment| enrolment.relay.clone());
    let context = Context {
        dir: dir.clone(),
        relay: relay
            .as_ref()
            .map(|url| (url.host().to_owned(), url.port())),
    };
    let logbook = Logbook::load(&dir, relay.is_some())?;
    let door =
        OptionFuture::from(E::door(&executor_options).map(|address| Door::open(&dir, address)))
            .await
            .transpose()?;
    let executor = Arc::new(E::open(executor_options, context).await?);

    let me = Opened {
        process: u64::from_be_bytes(ids::random()),
        place: journal.place()?,
    };
    let ceiling = Ceiling {
        kind: E::KIND,
        read_only: profile.access == Access::ReadOnly,
        capacity: executor.capacity(),
    };
    let ledger = Ledger::open(me, ceiling, records);
    let hello = Hello {
        process: me.process,
        join_secret: token.map(|token| token.secret).unwrap_or_default(),
        ..introduction(&options, &profile, ceiling, &*executor)
    };
    let (worker, inbox) = mpsc::channel(INBOX);
    let (set_activity, activity) = watch::channel(Activity::of(&ledger));
    let admitted = profile
        .enrolment
        .as_ref()
        .and_then(|enrolment| enrolment.admitted.clone());
    let (state, link_state) = watch::channel(LinkState {
        admitted,
        ..LinkState::default()
    });
    let desk = Desk {
        ceiling,
        profile: Profile {
            name: Some(hello.name.clone()),
            ..profile.clone()
        },
        worker: worker.clone(),
        activity: activity.clone(),
        link: link_state,
        sign_ins: sign_ins.clone(),
        preference: options.transport,
        fingerprint: options.login.fingerprint,
        sign_in_changes: watch::Sender::default(),
    };
    let sign_in_changes = attended.then(|| desk.sign_in_changes.subscribe());
    let lan = executor.lan_url().or(door
        .as_ref()
        .map(|door| format!("tls://{}", outer_address(door.address))));
    let announce = announce(desk.clone(), relay, lan, options.name, on_ready);

    let (proofs, lan_proofs) = <(watch::Sender<_>, watch::Sender<_>)>::default();
    let pairings = door.as_ref().map(|door| door.pairings.clone());
    let _door = door.map(|door| {
        let (dir, hello, executor) = (dir.clone(), hello.clone(), executor.clone());
        let guest = Guest {
            dir,
            desk: desk.clone(),
            hello,
            executor,
            proofs: lan_proofs.clone(),
            shutdown: shutdown.clone(),
        };
        AbortOnDropHandle::new(tokio::spawn(
            door.serve(desk.clone(), guest).in_current_span(),
        ))
    });
    let _tasks = [
        tokio::spawn(
            Worker::new(
                ledger,
                Some(journal),
                executor.clone(),
                hello.name.clone(),
                set_activity,
                logbook,
                [proofs.clone(), lan_proofs],
            )
            .run(inbox)
            .in_current_span(),
        ),
        tokio::spawn(
            Socket {
                desk: desk.clone(),
                executor: executor.clone(),
                pairings,
            }
            .serve(listener)
            .in_current_span(),
        ),
        tokio::spawn(announce.in_current_span()),
    ]
    .map(AbortOnDropHandle::new);
    let linking = async {
        let Some(enrolment) = profile.enrolment else {
            shutdown.cancelled().await;
            return Ok(());
        };
        let link = Link {
            dir: Some(dir),
            key: enrolment.key()?,
            enrolment,
            sign_ins,
            preference: options.transport,
            hello,
            executor: executor.clone(),
            worker,
            activity,
            state: state.clone(),
            proofs,
            sign_in_changes,
            absence: executor.absence(),
            shutdown,
            visitor: None,
        };
        anyhow::Ok(link.run().await?)
    };
    let ended = tokio::select! {
        ended = linking => ended,
        ended = executor.clone().attend(desk) => ended,
    };
    executor.close().await;
    ended
}

/// Works out what the node is, and stores that. An `attended` one signs in later, by its own means.
async fn settle(
    dir: &Path,
    options: &Options,
    token: Option<&JoinToken>,
    sign_ins: &Store,
    stands_alone: bool,
    attended: bool,
) -> anyhow::Result<Profile> {
    let stored = Profile::load(dir)?;
    let name = options
        .name
        .clone()
        .or(stored.as_ref().and_then(|stored| stored.name.clone()));
    let access = options
        .access
        .or(stored.as_ref().map(|stored| stored.access))
        .unwrap_or_default();
    let stored = stored.and_then(|stored| stored.enrolment);
    if stands_alone && stored.is_none() && token.is_none() && options.sign_in.is_none() {
        let profile = Profile {
            name,
            access,
            enrolment: None,
        };
        return Ok(profile.save_alone(dir).map(|()| profile)?);
    }
    let mut enrolment = Enrolment::resolve(stored, options, token)?;
    enrolment.access = access;
    let in_terminal = options.login.password_stdin || options.login.browser;
    if options.sign_in.is_some() && (in_terminal || !attended) {
        let sign_in = match sign_ins.get(&enrolment.relay)? {
            Some(existing) if !in_terminal => existing,
            _ => {
                drover_client::login(
                    sign_ins,
                    enrolment.relay.clone(),
                    options.transport,
                    Scope::Node,
                    &options.login,
                )
                .await?
            }
        };
        enrolment.trust = sign_in.trust;
    }
    enrolment.save(dir)?;
    Ok(Profile {
        name,
        access,
        enrolment: Some(enrolment),
    })
}

pub(crate) fn introduction(
    options: &Options,
    profile: &Profile,
    ceiling: Ceiling,
    executor: &impl Executor,
) -> Hello {
    let enrolment = profile.enrolment.as_ref();
    let earlier_name =
        enrolment.and_then(|enrolment| Some(enrolment.admitted.as_ref()?.name.clone()));
    let own_labels = enrolment
        .map(|enrolment| enrolment.labels.clone())
        .unwrap_or_default();
    Hello {
        kind: ceiling.kind.into(),
        name: profile
            .name
            .clone()
            .or(earlier_name)
            .unwrap_or_else(facts::host_name),
        name_is_default: options.name.is_none() || options.name_may_vary,
        facts: Some(Facts {
            labels: own_labels.into_iter().chain(executor.labels()).collect(),
            platform: executor
                .platform()
                .unwrap_or_else(|| std::env::consts::OS.to_owned()),
            os: executor.platform().unwrap_or_else(facts::os),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            read_only: ceiling.read_only,
            capacity: ceiling.capacity,
            revision: drover_ops::revision::CURRENT,
        }),
        ..Hello::default()
    }
}

async fn announce(
    mut desk: Desk,
    relay: Option<RelayUrl>,
    lan: Option<String>,
    asked: Option<String>,
    on_ready: impl FnOnce(Ready),
) {
    let stopped = desk.activity.borrow().mode == Mode::Stopped;
    let settled = |link: &LinkState| {
        let unlinked = stopped || lan.is_some() && link.trouble.is_some();
        relay.is_none()
            || link.transport.is_some()
            || link.signed_out
            || unlinked && link.admitted.is_some()
    };
    if desk.link.wait_for(settled).await.is_err() {
        return;
    }
    let name = desk.name();
    if asked.is_some_and(|asked| asked != name) {
        tracing::warn!(
            "this node is known as {name}; only an admin can change that, with `drover rename`"
        );
    }
    let is_linked = desk.link.borrow().transport.is_some();
    on_ready(Ready {
        name,
        relay,
        lan,
        is_linked,
    });
}
