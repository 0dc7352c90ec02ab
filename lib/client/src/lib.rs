//! A client of the relay: it signs in, submits a job, and follows that job to its end.
//!
//! Start at [`sign_in`] for tokens and at [`job`] for work. The CLI, the MCP tools and the nodes
//! share this crate. Since the agent links it, it may use only `drover-proto`, `drover-transport`
//! and `drover-host`, and nothing that renders.

pub mod job;
pub mod sign_in;
