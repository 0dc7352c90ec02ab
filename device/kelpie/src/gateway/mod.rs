//! Kelpie's account link, protocol 1, by which an app connects to a relay.

pub mod commands;
pub mod results;
pub mod wire;
