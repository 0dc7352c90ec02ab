//! Stories with Kelpie's protocols: the LAN from both sides, the bridge and the gateway.
//!
//! No real Kelpie app can run here. `phone` and `app` are strict fakes, written from the protocols' descriptions.

mod app;
pub mod http;
pub mod phone;

mod bridge;
mod gateway;
mod lan_client;
mod lan_device;
