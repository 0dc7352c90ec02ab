//! Servers that only pretend, for measuring a relay. Each has its own key and connection, and the
//! real link, admission and ledger. Only the executor and the journal's disk are replaced.

use std::{path::PathBuf, sync::Arc};

use drover_client::Store;
use drover_ops::operations::{Call, command::RUN};
use drover_proto::{
    ErrorCode, ids,
    v1::{Hello, JoinToken, Kind, Outcome, Report},
};
use drover_transport::{Preference, Trust};
use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    Access, Attempt, Context, Executor, Options,
    enrolment::{Enrolment, Profile},
    journal::Opened,
    lan::logbook::Logbook,
    ledger::{Ceiling, Ledger},
    link::{Link, LinkState},
    node::{INBOX, introduction},
    worker::{Activity, Worker},
};

struct Pretender;

impl Executor for Pretender {
    const KIND: Kind = Kind::Server;
    type Options = ();

    async fn open((): (), _: Context) -> anyhow::Result<Self> {
        Ok(Self)
    }

    fn capacity(&self) -> u32 {
        16
    }

    fn labels(&self) -> std::collections::BTreeMap<String, String> {
        [("simulated".to_owned(), "true".to_owned())].into()
    }

    fn start(&self, _: Attempt, call: Call) -> BoxFuture<'static, Report> {
        let report = match call.operation.name == RUN.name && !call.flag("raw") {
            true => Report {
                exit_code: Some(0),
                ..Report::of(Outcome::Succeeded)
            },
            false => Report::because(
                Outcome::Refused,
                ErrorCode::Unsupported,
                "a simulated node answers only `run`",
            ),
        };
        Box::pin(async { report })
    }
}

/// Runs one until `shutdown`, or until the relay refuses it. `on_link` is called once. Its key
/// comes from the token and its name, so with the same token it returns as the same node.
pub async fn run(
    name: String,
    token: &JoinToken,
    preference: Preference,
    shutdown: CancellationToken,
    on_link: impl FnOnce() + Send + 'static,
) -> anyhow::Result<()> {
    let seed = ids::sha256(&[&token.secret[..], name.as_bytes()].concat());
    let mut enrolment =
        Enrolment::passing(&seed, token.relay_url.parse().map_err(anyhow::Error::msg)?);
    (enrolment.trust, enrolment.relay_id) =
        (Trust::from_wire(&token.pins), Some(token.relay_id.clone()));
    enrolment.relays = drover_transport::RelayUrl::from_wire(&token.others);
    let (executor, me) = (
        Arc::new(Pretender),
        Opened {
            process: u64::from_be_bytes(ids::random()),
            place: 0,
        },
    );
    let ceiling = Ceiling {
        kind: Kind::Server,
        read_only: false,
        capacity: executor.capacity(),
    };
    let profile = Profile {
        name: Some(name.clone()),
        access: Access::Full,
        enrolment: None,
    };
    let hello = introduction(&Options::default(), &profile, ceiling, &*executor);
    let ledger = Ledger::open(me, ceiling, Vec::new());
    let ((worker, inbox), (set_activity, activity)) =
        (mpsc::channel(INBOX), watch::channel(Activity::of(&ledger)));
    let ((state, mut link_state), proofs) = (
        watch::channel(LinkState::default()),
        <[watch::Sender<_>; 2]>::default(),
    );
    let link = Link {
        dir: None,
        key: enrolment.key()?,
        enrolment,
        sign_ins: Store::new(&PathBuf::new()),
        preference,
        hello: Hello {
            process: me.process,
            join_secret: token.secret.clone(),
            name_is_default: false,
            ..hello
        },
        executor: executor.clone(),
        worker,
        activity,
        state,
        proofs: proofs[0].clone(),
        sign_in_changes: None,
        absence: executor.absence(),
        shutdown,
        visitor: None,
    };
    let working = Worker::new(
        ledger,
        None,
        executor,
        name,
        set_activity,
        Logbook::default(),
        proofs,
    )
    .run(inbox);
    let announcing = async move {
        if link_state
            .wait_for(|link| link.transport.is_some())
            .await
            .is_ok()
        {
            on_link();
        }
    };
    let _tasks = [tokio::spawn(working), tokio::spawn(announcing)].map(AbortOnDropHandle::new);
    Ok(link.run().await?)
}
