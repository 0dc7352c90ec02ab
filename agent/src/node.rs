//! Puts a node together and runs it.

use std::{path::Path, sync::Arc};

use anyhow::Context as _;
use drover_proto::{
    ids, names, private_file,
    v1::{Facts, Hello, JoinToken},
};
use drover_sign_in::{Scope, Store};
use drover_transport::RelayUrl;
use tokio::sync::{mpsc, watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use crate::{
    Access, Context, Executor, Options,
    enrolment::Enrolment,
    facts,
    journal::{Journal, Mode, Opened},
    ledger::{Ceiling, Ledger},
    link::{Link, LinkState},
    owner::Socket,
    worker::{Activity, Worker},
};

/// Frames that may wait for the worker while it syncs the journal.
const INBOX: usize = 256;

/// Given once, when the node is first linked, or at once if its owner has stopped it.
pub struct Ready {
    pub name: String,
    pub relay: RelayUrl,
}

/// Whether `home` holds a node of this kind that a relay has admitted.
pub fn is_enrolled<E: Executor>(home: &Path) -> bool {
    matches!(Enrolment::load(&home.join(E::KIND.name())), Ok(Some(Enrolment { admitted: Some(_), .. })))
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
    let Some(enrolment) =
        shutdown.run_until_cancelled(enrol(&dir, &options, token.as_ref(), &sign_ins)).await.transpose()?
    else {
        return Ok(());
    };
    let (journal, records) =
        Journal::open(&dir).with_context(|| format!("cannot open the journal in {}", dir.display()))?;
    let listener =
        Socket::bind(&dir).with_context(|| format!("cannot make the owner's socket in {}", dir.display()))?;
    let context = Context { dir: dir.clone(), relay: (enrolment.relay.host().to_owned(), enrolment.relay.port()) };
    let executor = Arc::new(E::open(executor_options, context).await?);

    let me = Opened { process: u64::from_be_bytes(ids::random()), place: journal.place()? };
    let ceiling =
        Ceiling { kind: E::KIND, read_only: enrolment.access == Access::ReadOnly, capacity: executor.capacity() };
    let ledger = Ledger::open(me, ceiling, records);
    let hello = Hello {
        process: me.process,
        join_secret: token.map(|token| token.secret).unwrap_or_default(),
        ..introduction(&options, &enrolment, ceiling, &*executor)
    };
    let (worker, inbox) = mpsc::channel(INBOX);
    let (set_activity, activity) = watch::channel(Activity::of(&ledger));
    let (state, link_state) =
        watch::channel(LinkState { admitted: enrolment.admitted.clone(), ..LinkState::default() });
    let socket = Socket {
        kind: E::KIND,
        enrolment: enrolment.clone(),
        worker: worker.clone(),
        activity: activity.clone(),
        link: link_state.clone(),
    };
    let announce = announce(activity.borrow().mode, link_state, enrolment.relay.clone(), options.name, on_ready);

    let proofs = watch::Sender::default();
    let _tasks = [
        tokio::spawn(
            Worker::new(ledger, journal, executor.clone(), hello.name.clone(), set_activity, proofs.clone())
                .run(inbox)
                .in_current_span(),
        ),
        tokio::spawn(socket.serve(listener).in_current_span()),
        tokio::spawn(announce.in_current_span()),
    ]
    .map(AbortOnDropHandle::new);
    let (key, preference) = (enrolment.key()?, options.transport);
    let link = Link {
        dir,
        enrolment,
        key,
        sign_ins,
        preference,
        hello,
        executor: executor.clone(),
        worker,
        activity,
        state,
        proofs,
        shutdown,
    };
    let ended = link.run().await;
    executor.close().await;
    Ok(ended?)
}

async fn enrol(
    dir: &Path,
    options: &Options,
    token: Option<&JoinToken>,
    sign_ins: &Store,
) -> anyhow::Result<Enrolment> {
    let mut enrolment = Enrolment::resolve(Enrolment::load(dir)?, options, token)?;
    if options.sign_in.is_some() {
        let sign_in = match sign_ins.get(&enrolment.relay)? {
            Some(existing) if !options.login.password_stdin && !options.login.browser => existing,
            _ => {
                drover_sign_in::login(sign_ins, enrolment.relay.clone(), options.transport, Scope::Node, &options.login)
                    .await?
            }
        };
        enrolment.trust = sign_in.trust;
    }
    enrolment.save(dir)?;
    Ok(enrolment)
}

fn introduction(options: &Options, enrolment: &Enrolment, ceiling: Ceiling, executor: &impl Executor) -> Hello {
    let earlier_name = enrolment.admitted.as_ref().map(|admitted| admitted.name.clone());
    Hello {
        kind: ceiling.kind.into(),
        name: options.name.clone().or(earlier_name).unwrap_or_else(facts::host_name),
        name_is_default: options.name.is_none(),
        facts: Some(Facts {
            labels: executor.labels().into_iter().chain(enrolment.labels.clone()).collect(),
            platform: std::env::consts::OS.to_owned(),
            os: facts::os(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            read_only: ceiling.read_only,
            capacity: ceiling.capacity,
        }),
        ..Hello::default()
    }
}

async fn announce(
    mode: Mode,
    mut link: watch::Receiver<LinkState>,
    relay: RelayUrl,
    asked: Option<String>,
    on_ready: impl FnOnce(Ready),
) {
    let ready =
        link.wait_for(|link| link.transport.is_some() || mode == Mode::Stopped && link.admitted.is_some()).await;
    let Some(admitted) = ready.ok().and_then(|link| link.admitted.clone()) else { return };
    if asked.is_some_and(|asked| asked != admitted.name) {
        tracing::warn!("this node is known as {}; only an admin can change that, with `drover rename`", admitted.name);
    }
    on_ready(Ready { name: admitted.name, relay });
}
