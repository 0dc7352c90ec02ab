//! A state that something is to be in, and what it would take to get there.

use std::path::{Path, PathBuf};

use drover_ops::change::{Entry, State};
use drover_platform::current;
use drover_proto::v1::Problem;

use super::run::ChangeRun;
use crate::{
    change::record::{PathGoal, ServiceGoal, Subject},
    task::Task,
};

pub(crate) trait Goal {
    /// Looks at the node, and changes nothing. The plan is both the preview and the means to act.
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem>;

    /// Says what can be said of it where it cannot be planned yet.
    fn outline(&self, task: &Task) -> Entry;

    /// What reaching it may alter.
    fn scope(&self) -> Scope;

    /// What decides its plan, if anything does.
    fn depends_on(&self) -> Option<Scope> {
        Some(self.scope())
    }

    /// What drift is to watch once it has been reached.
    fn subjects(&self, _task: &Task) -> Vec<Subject> {
        Vec::new()
    }

    /// Takes in what the goals before it have done. An apply calls this just before
    /// [`plan`](Self::plan).
    fn refresh(&mut self) -> Result<(), Problem> {
        Ok(())
    }

    fn kind(&self) -> GoalKind<'_> {
        GoalKind::Other
    }
}

pub(crate) type Goals = Vec<Box<dyn Goal>>;

/// The goals for which a preview, an apply or drift has rules of its own.
#[derive(Clone, Copy)]
pub(crate) enum GoalKind<'a> {
    Path(&'a PathGoal),
    Service(&'a ServiceGoal),
    Command,
    MadeFolder,
    Missing,
    Reboot,
    Other,
}

/// Before it touches anything, an act adds its inverse to the change and enters a phase, which
/// stores both.
type Act<'a> = Box<dyn FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem> + 'a>;

pub(crate) struct Plan<'a> {
    pub entry: Entry,
    /// All that an approval of this plan depends on.
    pub observed: String,
    /// There is none if the goal has been reached.
    pub act: Option<Act<'a>>,
}

impl<'a> Plan<'a> {
    pub(crate) fn reached(summary: String) -> Self {
        Self::reached_with_notes(summary, Vec::new())
    }

    pub(crate) fn reached_with_notes(summary: String, notes: Vec<String>) -> Self {
        Self {
            entry: Entry {
                summary,
                notes,
                state: State::Unchanged,
                ..Entry::default()
            },
            observed: String::new(),
            act: None,
        }
    }

    pub(crate) fn to(
        entry: Entry,
        observed: String,
        act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem> + 'a,
    ) -> Self {
        Self {
            entry,
            observed,
            act: Some(Box::new(act)),
        }
    }
}

/// What a goal may alter, and so also what may alter it.
#[derive(Clone)]
pub(crate) enum Scope {
    Path(PathBuf),
    /// This is services and databases.
    System,
    Everything,
}

impl Scope {
    /// Whether a change within this scope may alter what is found within `later`.
    pub(crate) fn bears_on(&self, later: &Self) -> bool {
        let configures_system = |path: &Path| {
            current::packages().is_configuration(path)
                || current::service_files().is_configuration(path)
        };
        match (self, later) {
            (Self::Everything, _) | (Self::System, Self::System | Self::Everything) => true,
            (Self::System, Self::Path(_)) => false,
            (Self::Path(earlier), Self::Path(later)) => {
                earlier.starts_with(later) || later.starts_with(earlier)
            }
            (Self::Path(earlier), _) => configures_system(earlier),
        }
    }
}

/// Makes an entry that has nothing but a summary.
pub(crate) fn entry_of(summary: impl Into<String>) -> Entry {
    Entry {
        summary: summary.into(),
        ..Entry::default()
    }
}
