//! What a running agent does for its owner, and how it is asked.

use std::{path::Path, sync::Arc};

use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::owner::{TIMEOUT, ask};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::UnixListener;

use super::answers::answer_owner;
use crate::{executor::Executor, handle::NodeHandle, journal::Mode};

/// A request is one line of JSON, and so is its answer.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Request {
    /// The mode to enter, if any. The answer is the status.
    Mode(Option<Mode>),
    Executor {
        executor: Value,
    },
}

/// Sends a request to the executor of the node in `dir`, which must be running.
pub async fn ask_executor(dir: &Path, request: Value) -> Result<Value, Problem> {
    match ask(dir, Request::Executor { executor: request }, TIMEOUT).await {
        Ok(reply) => reply,
        Err(error) => {
            let why = format!(
                "no agent answers in {} ({error}); start it, or give its --home",
                dir.display()
            );
            Err(Problem::new(ErrorCode::NoMatch, why))
        }
    }
}

pub(crate) struct OwnerSocket<E> {
    pub node: NodeHandle,
    pub executor: Arc<E>,
}

impl<E: Executor> OwnerSocket<E> {
    pub(crate) async fn serve(self, listener: UnixListener) {
        drover_transport::owner::serve(listener, |request| self.handle(request)).await;
    }

    async fn handle(&self, request: Request) -> Result<Value, Problem> {
        match request {
            Request::Mode(mode) => {
                if let Some(mode) = mode {
                    self.node.set_mode(mode).await?;
                }
                Ok(json!(self.node.status()))
            }
            Request::Executor { executor: request } => {
                let executor = |request| self.executor.handle_owner_request(request);
                answer_owner(&self.node, request, executor).await
            }
        }
    }
}
