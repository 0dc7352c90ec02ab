//! Kelpie's LAN protocol, both sides.
//!
//! [`server`] puts a device on the local network, [`client`] finds and drives what is there, and
//! [`bridge`] presents that to a relay. The protocol is plain HTTP, and no device proves who it is.
//!
//! The protocol itself is in `drover_kelpie::lan`, so start reading there. The crate may use
//! `drover-kelpie`, the `proto` crates, `lib/client`, `lib/host` and the node runtime, and never
//! the browser or the relay.

pub mod bridge;
pub mod client;
pub mod server;

pub use drover_kelpie::lan::DEFAULT_PORT;
