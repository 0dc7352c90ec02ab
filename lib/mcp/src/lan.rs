//! The devices that a model can reach on the local network, without a relay.

use drover_proto::v1::{Node, Problem};
use drover_render::Board;

use crate::request::JobRequest;

/// An implementation is asked before the relay, and answers `None` to whatever is for the relay. It
/// must enforce the model's limits itself.
#[tonic::async_trait]
pub trait LanDevices: Send + Sync {
    /// Runs a browser method to its end. `has_read` says that the model has read from servers.
    async fn run(&self, request: &JobRequest, has_read: bool) -> Result<Option<Board>, Problem>;

    async fn nodes(&self, selector: &str) -> Result<Option<Vec<Node>>, Problem>;

    /// Closes the model's tabs.
    async fn leave(&self);
}
