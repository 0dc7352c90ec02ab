//! Nodes' connections: who holds each node's link, its heartbeats and its silence, and the streams
//! that are routed over it.
//!
//! The crate may use `drover-core`, `drover-store`, `drover-identity` and the transport. It decides
//! nothing about work or rights. It tells the core when a link opens, closes or changes its
//! condition, and what a node reports of its attempts. An ordinary heartbeat is answered here and
//! does not take the core's lock: the clocks of all of them are handed over together, by
//! [`Links::flush_heartbeats`].
//!
//! Start reading at [`AgentService::serve`], which is the life of one link. [`Links`] admits nodes,
//! and [`LinkTable`] is where the core's frames find their connections.

mod agent;
mod link;
mod outbox;
mod pipes;
mod table;

pub use agent::{AgentService, HeartbeatLag};
pub use link::{Arrival, Link, Links};
pub use outbox::{Outbox, OutgoingFrames};
pub use pipes::{Pipes, Upward};
pub use table::LinkTable;
