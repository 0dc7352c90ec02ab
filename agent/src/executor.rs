//! What a kind of node must provide to the runtime.

use std::{collections::BTreeMap, path::PathBuf};

use drover_proto::{
    operations::Call,
    v1::{AttemptId, Kind, PipeDown, PipeUp, Report},
};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// Carries out operations. By the time an executor sees a call, the runtime has checked it
/// against the catalogue, the owner's ceiling and Pause, and has journalled it.
pub trait Executor: Send + Sync + Sized + 'static {
    const KIND: Kind;
    /// This kind of node's own flags.
    type Options: Send;

    /// Called once, with the node's home locked.
    fn open(options: Self::Options, context: Context) -> impl Future<Output = anyhow::Result<Self>> + Send;

    /// How many attempts the relay may have running here at once.
    fn capacity(&self) -> u32;

    /// Labels that describe this node, beneath its owner's and the admins'.
    fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Called at most once for an attempt. The future is driven to its end unless the agent exits.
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

    /// Called when the agent exits in good order.
    fn close(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Where an executor lives.
#[derive(Debug, Clone)]
pub struct Context {
    /// The node's own folder, absolute and owner-only.
    pub dir: PathBuf,
    /// The relay's host and port, as this node dials them.
    pub relay: (String, u16),
}

#[derive(Debug, Clone)]
pub struct Attempt {
    pub id: AttemptId,
    /// This node's name.
    pub node: String,
    /// Set by an operator's cancel or the owner's Stop. The executor should end the work
    /// promptly and report what really happened.
    pub cancel: CancellationToken,
}
