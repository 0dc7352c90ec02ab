//! The fleet as tools for a model, for the MCP server and the assistant alike.
//!
//! Nothing here is trusted. It speaks the operators' API over a [`Channel`], and the relay holds
//! each call to the model's `ModelLimits`. It may use `drover-proto`, `drover-ops`, `drover-client`
//! and `drover-render`, and nothing of the relay or of a node.
//!
//! Start at [`Toolbox::call`]. It reads a tool's arguments into a [`Request`], serves that through
//! the [`Fleet`], and gives the model an [`answer::Answer`]. [`catalogue`] lists the tools.

pub mod answer;
pub mod catalogue;
pub mod server;

mod fleet;
mod kelpie;
mod lan;
mod manual;
mod request;
mod toolbox;

pub use fleet::{Channel, Fleet, FollowedJob};
pub use lan::LanDevices;
pub use manual::explain;
pub use request::{Defaults, JobRequest, Request};
pub use toolbox::Toolbox;
