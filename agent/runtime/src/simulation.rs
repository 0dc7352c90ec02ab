//! Simulated servers, for measuring a relay. Each has its own key and connection, and the
//! real link, admission and ledger. Only the executor and the journal's disk are replaced.

use std::{path::PathBuf, sync::Arc};

use drover_client::sign_in::Store;
use drover_ops::operations::{Call, Lookup, ServerOperation, command::RUN};
use drover_proto::{
    ErrorCode, ids,
    v1::{JoinToken, Kind, Machine, Outcome, Report},
};
use drover_transport::{Preference, RelayUrl, Trust};
use futures_util::future::BoxFuture;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    enrolment::{Enrolment, Profile},
    executor::{Attempt, Context, Executor},
    journal::Opened,
    lan_audit::LanAuditQueue,
    ledger::Ledger,
    link::{Link, LinkContext},
    node,
    status::LinkState,
    worker::Worker,
};

struct SimulatedExecutor;

impl Executor for SimulatedExecutor {
    const KIND: Kind = Kind::Server;
    const LOOKUP: Lookup = drover_ops::operations::lookup_on_server;
    type Options = ();

    async fn open(_: (), _: Context) -> anyhow::Result<Self> {
        Ok(Self)
    }

    fn capacity(&self) -> u32 {
        16
    }

    fn operations(&self) -> Vec<&'static str> {
        ServerOperation::NAMES.to_vec()
    }

    fn labels(&self) -> std::collections::BTreeMap<String, String> {
        [("simulated".to_owned(), "true".to_owned())].into()
    }

    /// Thousands of nodes in one process must not each read the real one.
    fn machine(&self) -> Option<Machine> {
        Some(Machine {
            addresses: vec!["192.0.2.1".to_owned()],
            kernel: "simulated".to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            cores: 1,
            ..Machine::default()
        })
    }

    fn start(&self, _: Attempt, call: Call) -> BoxFuture<'static, Report> {
        let report = if call.operation.name == RUN.name && !call.flag("raw") {
            Report {
                exit_code: Some(0),
                ..Report::of(Outcome::Succeeded)
            }
        } else {
            Report::because(
                Outcome::Refused,
                ErrorCode::Unsupported,
                "a simulated node answers only `run`",
            )
        };
        Box::pin(async { report })
    }
}

/// Runs one simulated server until `shutdown`, or until the relay refuses it. `on_link` is called
/// once. Its key comes from the token and its name, so with the same token it returns as the same
/// node.
pub async fn run(
    name: String,
    token: &JoinToken,
    preference: Preference,
    shutdown: CancellationToken,
    on_link: impl FnOnce() + Send + 'static,
) -> anyhow::Result<()> {
    let enrolment = enrolment(&name, token)?;
    let executor = Arc::new(SimulatedExecutor);
    let profile = Profile {
        name: Some(name.clone()),
        ..Profile::default()
    };
    let me = Opened {
        process: u64::from_be_bytes(ids::random()),
        place: 0,
    };
    let policy = node::policy(&profile, &*executor);
    let mut hello = node::hello(me.process, &profile, policy, &*executor);
    hello.join_secret = token.secret.clone();
    let ledger = Ledger::open(me, policy, Vec::new());
    let (worker, worker_handle) = Worker::new(
        ledger,
        None,
        LanAuditQueue::default(),
        executor.clone(),
        name,
    );
    let context = LinkContext {
        dir: None,
        sign_ins: Store::new(&PathBuf::new()),
        preference,
        hello,
        executor,
        worker: worker_handle,
        shutdown,
    };
    let (state, mut link_state) = watch::channel(LinkState::default());
    let link = Link::new(context, enrolment, state, None)?;

    let mut tasks = JoinSet::new();
    tasks.spawn(worker.run());
    tasks.spawn(async move {
        if link_state
            .wait_for(|link| link.transport.is_some())
            .await
            .is_ok()
        {
            on_link();
        }
    });
    Ok(link.run().await?)
}

fn enrolment(name: &str, token: &JoinToken) -> anyhow::Result<Enrolment> {
    let seed = ids::sha256(&[&token.secret[..], name.as_bytes()].concat());
    let relay = token.relay_url.parse().map_err(anyhow::Error::msg)?;
    let mut enrolment = Enrolment::transient(&seed, relay);
    enrolment.trust = Trust::from_wire(&token.pins);
    enrolment.relay_id = Some(token.relay_id.clone());
    enrolment.relays = RelayUrl::from_wire(&token.others);
    Ok(enrolment)
}
