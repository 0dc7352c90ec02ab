//! Joins an operator's pipe to a node's. The relay buffers nothing: each side's flow control reaches the other.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use drover_proto::{
    code, ids,
    limits::LINK_SILENCE,
    v1::{AttemptId, OpenPipe, PipeDown, PipeUp, Problem, relay_frame::Frame},
};
use tokio::{sync::oneshot, time::timeout};
use tokio_stream::StreamExt;
use tonic::{Streaming, codegen::BoxStream};

use crate::hub::Hub;

/// Pipes that a node has been asked to open, by node and number.
#[derive(Default)]
pub(super) struct Pipes(Mutex<BTreeMap<(String, u64), Waiting>>);

struct Waiting {
    from_operator: Streaming<PipeUp>,
    to_operator: oneshot::Sender<Streaming<PipeDown>>,
}

impl Pipes {
    fn waiting(&self) -> MutexGuard<'_, BTreeMap<(String, u64), Waiting>> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub(super) async fn open(
        &self,
        hub: &Hub,
        node: &str,
        attempt: AttemptId,
        from_operator: Streaming<PipeUp>,
    ) -> Result<BoxStream<PipeDown>, Problem> {
        let (pipe, (to_operator, answered)) = (u64::from_ne_bytes(ids::random()), oneshot::channel());
        self.waiting().retain(|_, waiting| !waiting.to_operator.is_closed());
        self.waiting().insert((node.to_owned(), pipe), Waiting { from_operator, to_operator });
        if hub.with(|state| state.send(node, Frame::OpenPipe(OpenPipe { attempt: Some(attempt), pipe })))?
            && let Ok(Ok(from_node)) = timeout(LINK_SILENCE, answered).await
        {
            return Ok(until_broken(from_node));
        }
        Err(Problem::new(code::UNREACHABLE, "the node is not answering"))
    }

    pub(super) fn answer(
        &self,
        node: &str,
        number: u64,
        from_node: Streaming<PipeDown>,
    ) -> Result<BoxStream<PipeUp>, Problem> {
        let waiting = self.waiting().remove(&(node.to_owned(), number));
        let joined =
            waiting.and_then(|waiting| waiting.to_operator.send(from_node).ok().map(|()| waiting.from_operator));
        joined.map(until_broken).ok_or_else(|| Problem::new(code::NO_MATCH, "nobody is waiting for this pipe"))
    }
}

/// One side's error must not reach the other as if it were the relay's.
fn until_broken<T: Send + 'static>(frames: Streaming<T>) -> BoxStream<T> {
    Box::pin(frames.take_while(Result::is_ok))
}
