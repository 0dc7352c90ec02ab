//! Ways to read and show the node's state that both drift and the steps need.

pub(crate) mod diff;
pub(crate) mod inventory;
pub(crate) mod members;
pub(crate) mod owners;
pub(crate) mod passwords;
