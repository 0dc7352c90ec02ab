//! What a kind of node must provide to the runtime.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, sync::Arc};

use drover_ops::operations::{Call, Lookup};
use drover_proto::v1::{
    AttemptId, Flow, Kind, LeaseTerms, Machine, NodeContext, PipeDown, PipeUp, Problem, Report,
};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::{handle::NodeHandle, inbox::LinkProofs, pairings::Lasts};

/// Carries out operations. By the time an executor sees a call, the runtime has checked it
/// against the catalogue, the node's policy and Pause, and has journalled it.
pub trait Executor: Send + Sync + Sized + 'static {
    const KIND: Kind;
    /// Finds an operation by its name. A server names a narrower one than a device, so that its
    /// program need not hold the browser methods.
    const LOOKUP: Lookup;
    /// This kind of node's own flags.
    type Options: Send;

    /// Whether a node with these flags is of use without a relay.
    fn stands_alone(_options: &Self::Options) -> bool {
        false
    }

    /// Where the runtime is to take jobs from paired computers, if anywhere.
    fn lan_port(_options: &Self::Options) -> Option<LanPort> {
        None
    }

    /// Whether a node with these flags has a way of its own for its owner to sign in and out.
    fn signs_in(_options: &Self::Options) -> bool {
        false
    }

    /// The runtime calls this once, with the node's home locked.
    fn open(
        options: Self::Options,
        context: Context,
    ) -> impl Future<Output = anyhow::Result<Self>> + Send;

    /// How many attempts the relay may have running here at once.
    fn capacity(&self) -> u32;

    /// The names of the operations that this node serves. The relay chooses among nodes by them.
    fn operations(&self) -> Vec<&'static str>;

    /// Labels that say what this node is. The relay's safeguards go by them, so its owner's do not
    /// replace them.
    fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// The platform of the machine that this node stands for, if that is not the one it runs on.
    fn platform(&self) -> Option<String> {
        None
    }

    /// The facts of the machine that this node stands for, as they are now.
    fn machine(&self) -> Option<Machine> {
        self.platform()
            .is_none()
            .then(drover_platform::machine::facts)
    }

    /// Why that machine cannot be reached, for as long as it cannot.
    fn absence(&self) -> watch::Receiver<Option<Problem>> {
        watch::channel(None).1
    }

    /// Where it serves the local network, if it does.
    fn lan_url(&self) -> Option<String> {
        None
    }

    /// Serves whoever is at the node or near it. When it returns, the node ends.
    fn serve(
        self: Arc<Self>,
        _node: NodeHandle,
    ) -> impl Future<Output = anyhow::Result<()>> + Send {
        std::future::pending()
    }

    /// Answers [`crate::ask_executor`].
    fn handle_owner_request(&self, _request: Value) -> Result<Value, Problem> {
        Err(Problem::invalid(
            "this node does not serve the local network; start it with --lan",
        ))
    }

    /// Ends a token that the executor gave out in a protocol of its own, so that the holder's key
    /// can be paired in its place. Says how long the token would have lasted, if it was good.
    fn end_token(&self, _token: &str) -> Result<Option<Lasts>, Problem> {
        Ok(None)
    }

    /// The relay has said which lease the node is under. This comes before any attempt under that
    /// lease.
    fn set_lease(&self, _terms: LeaseTerms) {}

    /// The runtime calls this at most once for an attempt, inside the attempt's span. It drives the
    /// future to its end unless the agent exits.
    fn start(&self, attempt: Attempt, call: Call) -> BoxFuture<'static, Report>;

    /// Finds out what became of an attempt that an earlier process of this agent started.
    /// `None` means that nothing can be known.
    fn recover(&self, _attempt: Attempt) -> BoxFuture<'static, Option<Report>> {
        Box::pin(async { None })
    }

    /// The result is safe in the journal or at the relay, so the executor need keep it no longer.
    /// It may be called more than once.
    fn release(&self, _attempt: &AttemptId) {}

    /// Joins a reader to the attempt's live input and output, if it has any.
    /// It ends when either channel closes.
    fn pipe(
        &self,
        _attempt: AttemptId,
        _from_reader: mpsc::Receiver<PipeUp>,
        _to_reader: mpsc::Sender<PipeDown>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Joins an operator to the stream of a shell, a copy or a forward, as [`Self::pipe`] does.
    fn flow(
        &self,
        _attempt: AttemptId,
        _from: mpsc::Receiver<Flow>,
        _to: mpsc::Sender<Flow>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// The runtime calls this when the agent exits in good order.
    fn close(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// How the connections of paired computers reach the runtime.
pub enum LanPort {
    /// The runtime listens at this address, and advertises it.
    Own(SocketAddr),
    /// The executor listens for another protocol, and gives those that are TLS to
    /// [`NodeHandle::accept_from_lan`].
    Shared,
}

/// Where an executor lives.
#[derive(Debug, Clone)]
pub struct Context {
    /// The node's own folder, absolute and owner-only.
    pub dir: PathBuf,
    /// The relay's host and port, as this node dials them.
    pub relay: Option<(String, u16)>,
}

#[derive(Clone, Default)]
pub struct Attempt {
    pub id: AttemptId,
    /// This node's name.
    pub node: String,
    /// An operator's cancel or the owner's Stop sets this. The executor should end the work
    /// promptly and report what really happened.
    pub cancel: CancellationToken,
    /// It may hold secrets, so it is never journalled, and a recovered attempt has none.
    pub node_context: Option<Box<NodeContext>>,
    pub runtime: Runtime,
}

/// What an attempt may ask of the agent.
#[derive(Clone, Default)]
pub struct Runtime {
    pub(crate) phases: Option<mpsc::UnboundedSender<(AttemptId, String)>>,
    pub(crate) proofs: watch::Sender<LinkProofs>,
}

impl Attempt {
    /// Tells the relay what the work is doing, if that lasts.
    pub fn enter_phase(&self, phase: String) {
        if let Some(phases) = &self.runtime.phases {
            // The worker has gone only when the agent is ending, and then nobody is left to tell.
            let _ = phases.send((self.id.clone(), phase));
        }
    }

    /// Resolves once the relay has admitted a link that was dialled after this call.
    /// An old link proves nothing, since firewalls let established connections be.
    pub fn new_link(&self) -> impl Future<Output = ()> + Send + use<> {
        let proofs = self.runtime.proofs.clone();
        let mut number = 0;
        proofs.send_modify(|proofs| {
            proofs.wanted += 1;
            number = proofs.wanted;
        });
        async move {
            // The wait cannot fail, since this future holds a sender.
            let _ = proofs
                .subscribe()
                .wait_for(|now| now.proved >= number)
                .await;
        }
    }
}
