//! The life of a change: its preview, its apply, its undo, and what happens when it is interrupted.
//!
//! This is the top layer. It knows goals by their trait, and steps by their executors.

pub(crate) mod apply;
mod chance;
mod guard;
mod loaders;
mod planned_links;
pub(crate) mod preview;
mod privacy;
pub(crate) mod resume;
mod side_effects;
pub(crate) mod undo;
mod watching;
