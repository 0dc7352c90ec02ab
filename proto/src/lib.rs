//! What every part of Drover agrees on: the wire types, ids, error codes and limits.
//!
//! It uses no other crate of Drover's, and opens no file or socket. Every crate depends on it, so a
//! change here rebuilds them all. Start reading at `drover/v1/link.proto` for what a node and a
//! relay say to each other, and at `drover/v1/operator.proto` for what operators call.

pub mod facts;
pub mod header;
pub mod ids;
pub mod join;
pub mod limits;
pub mod model_limits;
pub mod names;
pub mod release;
pub mod text;
pub mod time;
pub mod webhook;

pub mod audit;
mod chat;
mod codec;
mod error_code;
mod problem;
mod report;
mod rights;

pub use error_code::ErrorCode;

/// Types and services generated from `drover/v1/*.proto`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("drover.v1");
}

/// The bytes that a node signs to open a link. Each part carries its length,
/// so no two different sets of parts give the same bytes.
pub fn link_transcript(challenge: &v1::Challenge, host: &str) -> Vec<u8> {
    let parts = [
        b"drover node link v1",
        challenge.relay_id.as_bytes(),
        host.as_bytes(),
        &challenge.nonce,
    ];
    parts
        .iter()
        .flat_map(|part| [&(part.len() as u64).to_be_bytes(), *part].concat())
        .collect()
}
