//! Carries one tower service over HTTP/3 (UDP) and HTTP/2 (TCP), on one port number.
//!
//! A [`Listener`] serves it. A [`Dialer`] races the two transports and gives a [`Connection`],
//! which any generated gRPC client accepts.
//! It may use `drover-proto`, and knows nothing of what the service does. Start reading at `client`
//! for dialling, and at `server` for serving. [`direct`] is TLS between two machines on a LAN, and
//! [`owner`] is the local socket of a running relay or node.
//!
//! A stream that is dropped can look like one that ended, so protocols on top of this
//! end their streams with a message of their own.

pub mod direct;
pub mod owner;

mod address;
mod client;
mod cutoff;
mod http3;
mod interfaces;
mod no_room;
mod server;
mod trust;
mod tuning;

pub use address::RelayUrl;
pub use client::{ConnectError, Connection, Dialer, Forwarder, LeaderConnection, Preference};
pub use cutoff::end_early;
pub use http3::frames;
pub use interfaces::{local_address, network_of, outer_address};
pub use no_room::NoRoom;
pub use server::{
    Certificates, Credentials, Listener, Peer, Plain, PreAuthLimiter, Unauthenticated,
    UnauthenticatedSocket, serve_plain,
};
pub use trust::{Fingerprint, OWN_CA_NAME, Trust};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Quic,
    Tcp,
}

impl Transport {
    pub fn name(self) -> &'static str {
        match self {
            Self::Quic => "quic",
            Self::Tcp => "tcp",
        }
    }
}

#[cfg(test)]
mod tests;
