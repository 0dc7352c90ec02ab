//! Runs commands on a server.
//!
//! The agent runs none itself. It starts one launcher, outside its own service, and the
//! launcher forks a supervisor for each command. The supervisor owns the command's pipes,
//! timeout and result, so the command outlives the agent, and a later agent collects it.

mod executor;
mod launcher;
mod supervisor;
mod wire;

pub use executor::{Options, Server};
pub use launcher::supervise_if_asked;
