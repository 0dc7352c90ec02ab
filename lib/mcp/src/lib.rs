//! The fleet as tools for a model, for the MCP server and the assistant alike.
//!
//! Nothing here is trusted. It speaks the operators' API over a [`Line`], and the relay holds each
//! call to the model's `ModelLimits`.

pub mod answer;
pub mod catalogue;
pub mod mcp;

mod fleet;
mod kelpie;
mod manual;
mod nearby;
mod request;
mod toolbox;

pub use fleet::{Fleet, Following, Line};
pub use manual::explain;
pub use nearby::Nearby;
pub use request::{Defaults, Order, Request};
pub use toolbox::Toolbox;
