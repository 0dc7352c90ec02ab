//! What a change writes down before each thing that it does, so that any later process can undo it.
//!
//! This is the lowest layer. Its types are stored formats.

pub(crate) mod backups;
mod baseline;
mod change;
mod goals;
mod inverse;
mod lock;
mod path_goal;

pub(crate) use baseline::{Aspect, Baseline, Condition, FoundDrift, Subject};
pub(crate) use change::{
    FILE, REBOOTING, Record, folder, last_phase, mark_undone, no_backup, root,
};
pub(crate) use goals::{
    AgentGoal, DatabasePart, DatabaseReversal, Firewall, Leftovers, MadeFolder, Missing,
    PackageGoal, ServiceGoal, StoredGoal,
};
pub(crate) use inverse::{Inverse, UndoAction};
pub(crate) use lock::lock;
pub(crate) use path_goal::{PathGoal, PathVerb, Validation};
