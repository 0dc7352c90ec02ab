//! Kelpie's protocols: what its apps send and answer, and what that amounts to in Drover's terms.
//!
//! The crate does no I/O, and may use only `drover-proto` and `drover-ops`. `drover-lan`, in the
//! folder `lan`, speaks the LAN protocol over sockets, and the relay's `gateway` the account link.
//!
//! Start reading at [`lan`] or at [`gateway`]. Apps answer on both in the shape that [`reply`]
//! reads.

pub mod gateway;
pub mod lan;
pub mod mcp;
pub mod reply;
