//! The steps that act on a path.
//!
//! Each of the `executors` says what it wants at its [`target`], as `PathGoal`s, and `goal` reaches
//! those.

mod comments;
mod edits;
mod executors;
mod fresh;
mod goal;
mod obstacles;
mod remove;
mod restore;
mod secrecy;
mod target;
mod text;
mod validate;

pub(crate) use target::PathExecutor;
