//! A way to devices that needs no relay.

use drover_proto::v1::{Node, Problem};
use drover_render::Board;

use crate::Order;

/// It is asked first, and answers `None` to whatever is for the relay. It must hold the model to
/// its bounds itself.
#[tonic::async_trait]
pub trait Nearby: Send + Sync {
    /// Runs a browser method to its end. `has_read` says that the model has read from servers.
    async fn run(&self, order: &Order, has_read: bool) -> Result<Option<Board>, Problem>;

    async fn nodes(&self, selector: &str) -> Result<Option<Vec<Node>>, Problem>;

    /// Closes the model's tabs.
    async fn leave(&self);
}
