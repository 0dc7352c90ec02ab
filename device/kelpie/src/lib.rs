//! Kelpie's LAN protocol, both sides.
//!
//! [`server`] puts a device on the local network, [`client`] finds and drives what is there, and
//! [`bridge`] presents that to a relay. The protocol is plain HTTP, and no device proves who it is.
//!
//! Start reading at `wire`, which holds the protocol itself, does no I/O and uses none of the other
//! three. The crate may use the `proto` crates, `lib/client`, `lib/host` and the node runtime, and
//! never the browser or the relay.

pub mod bridge;
pub mod client;
pub mod server;

mod sync;
mod wire;

pub use wire::DEFAULT_PORT;
