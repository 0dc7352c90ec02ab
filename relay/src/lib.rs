//! The relay: admits nodes, authorises operators, and routes and records jobs.
//!
//! This crate starts a relay and wires its parts together. It may use every crate under `relay/`,
//! and none of them uses it. The decisions are in `drover-core`, the database in `drover-store`,
//! nodes' connections in `drover-links`, and the gRPC services in `drover-api`.
//!
//! Start reading at [`Relay::start`]. Every request enters at `ingress`, which gives it to this
//! relay's `leader` or passes it on to the relay that leads. `routes` lists what the leader serves.

mod cluster;
mod console;
mod context;
mod ending;
mod gateway;
pub mod home;
mod ingress;
mod leader;
mod listen_address;
mod maintenance;
mod mcp;
mod metrics;
mod options;
mod people;
mod relay;
mod routes;
mod webhook;

pub use drover_api::programs_in;
pub use drover_cluster::Private;
pub use drover_database::Address as DatabaseAddress;
pub use ending::Ending;
pub use options::Options;
pub use people::recover_owner;
pub use relay::Relay;
