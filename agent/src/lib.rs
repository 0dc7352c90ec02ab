//! The part of a node that holds the link and the journal, whatever the node executes.

mod executor;

pub use executor::{Attempt, Context, Executor};
