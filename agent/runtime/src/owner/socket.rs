//! What a running agent does for its owner.

use std::sync::Arc;

use drover_proto::v1::Problem;
use serde_json::{Value, json};
use tokio::net::UnixListener;

use super::{Desk, Request};
use crate::{Executor, lan::Pairings};

pub(crate) struct Socket<E> {
    pub desk: Desk,
    pub executor: Arc<E>,
    /// Of a node whose door to the LAN the runtime keeps.
    pub pairings: Option<Arc<Pairings>>,
}

impl<E: Executor> Socket<E> {
    pub(crate) async fn serve(self, listener: UnixListener) {
        drover_transport::owner::serve(listener, |request| self.obey(request)).await;
    }

    async fn obey(&self, request: Request) -> Result<Value, Problem> {
        match (request, &self.pairings) {
            (Request::Mode(mode), _) => {
                if let Some(mode) = mode {
                    self.desk.order(mode).await?;
                }
                Ok(json!(self.desk.status()))
            }
            (Request::Executor { executor }, Some(pairings)) => {
                pairings.obey(&executor, &self.desk).await
            }
            (Request::Executor { executor }, None) => self.executor.obey(executor),
        }
    }
}
