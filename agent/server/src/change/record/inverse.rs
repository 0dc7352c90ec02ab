//! How to take back one act of a change.

use drover_ops::change::ServiceVerb;
use serde::{Deserialize, Serialize};

use super::goals::{ServiceGoal, StoredGoal};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Inverse {
    /// The place in the account of the entry that it takes back.
    pub entry: usize,
    #[serde(rename = "way")]
    pub action: UndoAction,
    /// It has been carried out.
    pub spent: bool,
}

impl Inverse {
    pub(crate) fn new(entry: usize, action: UndoAction) -> Self {
        Self {
            entry,
            action,
            spent: false,
        }
    }
}

/// How one act is taken back.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum UndoAction {
    /// Reaching this goal brings the earlier state back.
    #[serde(rename = "back")]
    Restore(StoredGoal),
    /// This goal is reached again once the files are back, as a reload must be.
    #[serde(rename = "afterwards")]
    Repeat(StoredGoal),
    /// Nothing takes it back, and the text says what remains.
    #[serde(rename = "none")]
    Impossible(String),
}

impl UndoAction {
    pub(crate) fn restoring_service(name: &str, verb: ServiceVerb) -> Self {
        Self::Restore(StoredGoal::Service(ServiceGoal::undoing(name, verb)))
    }

    pub(crate) fn restores_service(&self, name: &str, verb: ServiceVerb) -> bool {
        match self {
            Self::Restore(StoredGoal::Service(goal)) => goal.name == name && goal.verb == verb,
            _ => false,
        }
    }
}
