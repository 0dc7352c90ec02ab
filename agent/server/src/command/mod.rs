//! Runs a command to its end: its process tree, its pipes and its timeout.
//!
//! A supervisor does so with [`Running`]. A change does so with [`script::run`].

pub(crate) mod exec;
mod running;
pub(crate) mod script;
pub(crate) mod state;
pub(crate) mod tree;

pub(crate) use running::{Purpose, Running};
