//! Joins an operator's pipe to a node's. The relay buffers nothing: each side's flow control
//! reaches the other.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use drover_core::{commands::RequestPipe, dispatch::StepId};
use drover_proto::{
    ErrorCode, ids,
    ids::{JobId, NodeId},
    limits::LINK_SILENCE,
    v1::{Flow, OpenPipe, PipeDown, PipeUp, Problem},
};
use drover_store::SharedState;
use tokio::{sync::oneshot, time::timeout};
use tokio_stream::{Stream, StreamExt};
use tonic::{Status, Streaming, codegen::BoxStream};

/// What goes from an operator to a node, which says what comes back.
pub trait Upward: Send + 'static {
    type Down: Send + 'static;
    const IS_FLOW: bool;
}

impl Upward for PipeUp {
    type Down = PipeDown;
    const IS_FLOW: bool = false;
}

impl Upward for Flow {
    type Down = Self;
    const IS_FLOW: bool = true;
}

/// Pipes that a node has been asked to open, by node and number.
pub struct Pipes<Up: Upward = PipeUp>(Mutex<BTreeMap<(NodeId, u64), Waiting<Up>>>);

struct Waiting<Up: Upward> {
    from_operator: BoxStream<Up>,
    to_operator: oneshot::Sender<BoxStream<Up::Down>>,
}

impl<Up: Upward> Default for Pipes<Up> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Up: Upward> Pipes<Up> {
    fn waiting(&self) -> MutexGuard<'_, BTreeMap<(NodeId, u64), Waiting<Up>>> {
        self.0
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub async fn open(
        &self,
        state: &SharedState,
        node: &NodeId,
        job: &JobId,
        from_operator: impl Stream<Item = Result<Up, Status>> + Send + 'static,
    ) -> Result<BoxStream<Up::Down>, Problem> {
        let pipe = u64::from_ne_bytes(ids::random());
        let (to_operator, answered) = oneshot::channel();
        self.waiting()
            .retain(|_, waiting| !waiting.to_operator.is_closed());
        self.waiting().insert(
            (node.to_owned(), pipe),
            Waiting {
                from_operator: until_broken(from_operator),
                to_operator,
            },
        );
        let request = OpenPipe {
            attempt: Some(StepId::whole_job(job).to_wire()),
            pipe,
            flow: Up::IS_FLOW,
        };
        if state.apply(RequestPipe { node, request })?
            && let Ok(Ok(from_node)) = timeout(LINK_SILENCE, answered).await
        {
            return Ok(from_node);
        }
        Err(Problem::new(
            ErrorCode::Unreachable,
            "the node is not answering",
        ))
    }

    pub fn answer(
        &self,
        node: &NodeId,
        number: u64,
        from_node: Streaming<Up::Down>,
    ) -> Result<BoxStream<Up>, Problem> {
        let waiting = self.waiting().remove(&(node.to_owned(), number));
        if let Some(waiting) = waiting
            && waiting.to_operator.send(until_broken(from_node)).is_ok()
        {
            return Ok(waiting.from_operator);
        }
        Err(Problem::new(
            ErrorCode::NoMatch,
            "nobody is waiting for this pipe",
        ))
    }
}

/// One side's error must not reach the other as if it were the relay's.
fn until_broken<T: 'static>(
    frames: impl Stream<Item = Result<T, Status>> + Send + 'static,
) -> BoxStream<T> {
    Box::pin(frames.take_while(Result::is_ok))
}
