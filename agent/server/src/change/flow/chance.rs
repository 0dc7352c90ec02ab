//! How a preview weighs a step whose `if_changed` waits on another.

use std::collections::BTreeMap;

use drover_ops::change::{Entry, State};

use crate::change::context::Step;

/// How likely a step is to be taken, or to change something.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Chance {
    /// It happens only if an earlier step, such as a command, disturbs what is now as it should be.
    Unexpected,
    Possible,
    Certain,
}

impl Chance {
    /// `changes` has the named steps that may change something. Returns `None` if the step will not
    /// be taken.
    pub(crate) fn of_taking(step: &Step, changes: &BTreeMap<String, Self>) -> Option<Self> {
        if step.if_changed.is_empty() {
            return Some(Self::Certain);
        }
        step.if_changed
            .iter()
            .filter_map(|name| changes.get(name.as_str()).copied())
            .max()
    }

    pub(crate) fn of_changing(entry: &Entry) -> Option<Self> {
        match (entry.state, entry.conditional) {
            (State::Planned, false) => Some(Self::Certain),
            (State::Planned, true) => Some(Self::Possible),
            (State::Unchanged, true) => Some(Self::Unexpected),
            _ => None,
        }
    }
}

/// Says so if a step waits on a change that may not come. It stays protected, since it may yet be
/// taken.
pub(crate) fn qualify(entry: &mut Entry, step: &Step, chance: Chance) {
    if chance == Chance::Certain || entry.state != State::Planned {
        return;
    }
    entry.conditional = true;
    entry.notes.insert(
        0,
        format!(
            "only if `{}` changes something",
            step.if_changed.join("` or `")
        ),
    );
    if chance == Chance::Unexpected {
        entry.state = State::Unchanged;
    }
}
