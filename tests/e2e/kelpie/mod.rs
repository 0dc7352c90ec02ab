//! Tests with Kelpie's protocols: the LAN from both sides, the bridge and the gateway.
//!
//! No real Kelpie app or UOA can run here. `phone`, `app` and `uoa` are strict fakes, written from
//! the protocols' descriptions.

pub mod app;
pub mod http;
pub mod phone;
pub mod uoa;

mod bridge;
mod gateway;
mod lan_client;
mod lan_device;
mod lan_pinned;
