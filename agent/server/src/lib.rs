//! Runs commands, looks, changes, shells, copies and forwards on a server.
//!
//! The agent runs none itself. It starts one launcher, outside its own service, and the launcher
//! forks a supervisor for each. The supervisor owns the work's pipes, timeout and result, so the
//! work outlives the agent, and a later agent collects it.
//!
//! Start reading at [`Server`], which is the agent's side of an attempt, and go on to
//! `supervisor::run`, which is the other. From there an attempt goes to `command`, `look`, `change`
//! or `transfer`.
//!
//! This crate may use `agent/runtime`, `agent/platform`, `lib/host` and the `proto` crates. It
//! reaches processes, services, packages and users through [`drover_platform`].

pub mod agent;
pub mod command_line;
pub mod setup;

mod change;
mod cleanup;
mod command;
mod executor;
#[cfg(test)]
mod fake_services;
mod files;
mod launcher;
#[cfg(test)]
mod layers;
mod look;
mod masks;
mod options;
mod protected;
mod supervisor;
mod task;
mod transfer;
mod trial;
mod validators;
mod wire;

pub use drover_platform::users::use_built_in_lookups;
pub use executor::Server;
pub use options::Options;

/// Turns this process into one of the agent's helpers, never to return, if it was started as one.
/// Call it first in `main`, before any thread exists.
pub fn supervise_if_asked() {
    let Some(argument) = std::env::args_os().nth(1) else {
        return;
    };
    let ended = match argument.to_str() {
        Some(launcher::ARGUMENT) => launcher::serve(),
        Some(change::GUARD_ARGUMENT) => change::run_guard(),
        Some(command::script::ARGUMENT) => command::script::supervise(),
        _ => return,
    };
    std::process::exit(i32::from(ended.is_err()));
}
