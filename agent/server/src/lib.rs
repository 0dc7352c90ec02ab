//! Runs commands, looks, changes, shells, copies and forwards on a server.
//!
//! The agent runs none itself. It starts one launcher, outside its own service, and the
//! launcher forks a supervisor for each. The supervisor owns the work's pipes,
//! timeout and result, so the work outlives the agent, and a later agent collects it.

pub mod command_line;
pub mod setup;
pub mod trial;

mod change;
mod executor;
mod files;
mod launcher;
mod look;
mod masks;
mod options;
mod supervisor;
mod system;
mod task;
mod transfer;
mod wire;

pub use executor::Server;
pub use options::Options;
pub use system::lookups::use_built_in_lookups;

/// Turns this process into one of the agent's helpers, never to return, if it was started as one.
/// Call it first in `main`, before any thread exists.
pub fn supervise_if_asked() {
    launcher::supervise_if_asked();
    supervisor::step::supervise_if_asked();
}
