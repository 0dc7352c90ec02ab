//! What a running agent does for its owner, and how it is asked.

use std::{path::Path, sync::Arc};

use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::owner::{TIMEOUT, ask};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::UnixListener;

use crate::{
    executor::Executor, handle::NodeHandle, journal::Mode, lan::Pairings, lan_audit::AuditAction,
};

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
    /// These are set if the runtime listens on the LAN, and then it answers in the executor's
    /// place.
    pub pairings: Option<Arc<Pairings>>,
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
            Request::Executor { executor: request } => match &self.pairings {
                Some(pairings) => self.handle_pairing(pairings, &request).await,
                None => self.executor.handle_owner_request(request),
            },
        }
    }

    async fn handle_pairing(&self, pairings: &Pairings, request: &Value) -> Result<Value, Problem> {
        let id = request["id"].as_str().unwrap_or_default().trim();
        let (client, action) = match request["order"].as_str() {
            Some("list") => return Ok(pairings.list()),
            Some("no") => (pairings.decline(id)?, None),
            _ if id.is_empty() => {
                return Err(Problem::invalid(
                    "add the code that `drover pair` shows, or to revoke, a name",
                ));
            }
            Some("once") => (pairings.approve(id, true)?, Some(AuditAction::Pair)),
            Some("always") => (pairings.approve(id, false)?, Some(AuditAction::Pair)),
            Some("revoke") => (pairings.revoke(id)?, Some(AuditAction::Unpair)),
            _ => {
                return Err(Problem::invalid(
                    "this agent does not know that order; upgrade it",
                ));
            }
        };
        let mut answer = pairings.list();
        answer["concerned"] = client.describe();
        if let Some(action) = action {
            self.node.audit(action, client).await;
        }
        Ok(answer)
    }
}
