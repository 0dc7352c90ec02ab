//! A state that something is to be in, and what it would take to get there.

use std::path::{Path, PathBuf};

use drover_ops::change::{Entry, Run, State};
use drover_platform::current;
use drover_proto::v1::Problem;
use serde::{Deserialize, Serialize};

use super::{
    command,
    database::{DatabaseGoal, DatabaseReversal},
    drift,
    drift::Subject,
    file::PathGoal,
    firewall::Firewall,
    leftovers::Leftovers,
    made_folder::MadeFolder,
    missing::Missing,
    package::PackageGoal,
    record::UndoAction,
    run::ChangeRun,
    service::ServiceGoal,
    upgrade::AgentGoal,
};
use crate::task::Task;

/// Those that take others back are stored in records, as JSON.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Goal {
    Path(PathGoal),
    Service(ServiceGoal),
    Packages(PackageGoal),
    #[serde(skip)]
    Database(DatabaseGoal),
    DatabaseReversal(DatabaseReversal),
    Run(Run),
    Agent(AgentGoal),
    Missing(Missing),
    Leftovers(Leftovers),
    Firewall(Firewall),
    #[serde(skip)]
    MadeFolder(MadeFolder),
    #[serde(skip)]
    Reboot,
    Accept(Subject),
    /// Takes back what this job has accepted.
    Unaccept(Subject, String),
}

type Act<'a> = Box<dyn FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem> + 'a>;

pub(crate) struct Plan<'a> {
    pub entry: Entry,
    /// All that an approval of this plan depends on.
    pub observed: String,
    /// `None` if the goal has been reached.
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
    /// Services and databases.
    System,
    Everything,
}

impl Scope {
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

impl Goal {
    /// Looks, and changes nothing.
    pub(crate) fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        match self {
            Self::Path(goal) => goal.plan(task),
            Self::Service(goal) => goal.plan(task),
            Self::Packages(goal) => goal.plan(task),
            Self::Database(goal) => goal.plan(),
            Self::DatabaseReversal(goal) => goal.plan(),
            Self::Run(run) => Ok(command::plan(run)),
            Self::Agent(goal) => goal.plan(task),
            Self::Missing(goal) => goal.plan(),
            Self::Leftovers(goal) => goal.plan(),
            Self::Firewall(goal) => goal.plan(task),
            Self::MadeFolder(goal) => goal.plan(task),
            Self::Reboot => current::init()
                .check_may_reboot()
                .and_then(|()| command::plan_reboot()),
            Self::Accept(subject) => drift::plan_accepting(task, subject),
            Self::Unaccept(subject, job) => {
                drift::check_last_changed_by(task, subject, job).map(|()| {
                    Plan::to(self.outline(task), String::new(), |change| {
                        change.add_inverse(UndoAction::Restore(Self::Accept(subject.clone())));
                        Ok(())
                    })
                })
            }
        }
    }

    /// What can be said of it without looking.
    pub(crate) fn outline(&self, task: &Task) -> Entry {
        match self {
            Self::Path(goal) => goal.outline(),
            Self::Service(goal) => goal.outline(task),
            Self::Packages(goal) => goal.outline(task),
            Self::Database(goal) => goal.outline(),
            Self::DatabaseReversal(goal) => goal.outline(),
            Self::Run(run) => command::outline(run),
            Self::Agent(goal) => goal.outline(),
            Self::Missing(goal) => goal.outline(),
            Self::Leftovers(goal) => goal.outline(),
            Self::Firewall(_) => Firewall::outline(),
            Self::MadeFolder(goal) => goal.outline(),
            Self::Reboot => Entry {
                summary: "reboot".to_owned(),
                ..Entry::default()
            },
            Self::Accept(subject) => Entry {
                summary: format!("accept {subject}"),
                ..Entry::default()
            },
            Self::Unaccept(subject, _) => Entry {
                summary: format!("count {subject} as drift again"),
                ..Entry::default()
            },
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        match self {
            Self::Path(goal) | Self::MadeFolder(MadeFolder(goal)) => Scope::Path(goal.path.clone()),
            Self::Service(_)
            | Self::Database(_)
            | Self::DatabaseReversal(_)
            | Self::Accept(_)
            | Self::Agent(_) => Scope::System,
            Self::Leftovers(_) | Self::Firewall(_) | Self::Unaccept(..) => Scope::System,
            Self::Packages(_) | Self::Missing(_) | Self::Run(_) | Self::Reboot => Scope::Everything,
        }
    }

    /// What decides its plan, if anything does.
    pub(crate) fn depends_on(&self) -> Option<Scope> {
        match self {
            Self::Run(run) => run.creates.as_ref().map(|path| Scope::Path(path.into())),
            Self::Reboot | Self::Accept(_) | Self::Unaccept(..) => None,
            _ => Some(self.scope()),
        }
    }

    /// What drift is to watch once the goal has been reached.
    pub(crate) fn subjects(&self, task: &Task) -> Vec<Subject> {
        match self {
            Self::Path(goal) | Self::MadeFolder(MadeFolder(goal)) => {
                vec![Subject::Path(goal.path.clone())]
            }
            // Drift goes on showing that somebody has stopped it.
            Self::Service(goal) if !goal.stopped_since.is_empty() => Vec::new(),
            Self::Service(goal) => vec![Subject::Service(task.services.main_name(&goal.name))],
            Self::Packages(goal) => goal.names.iter().cloned().map(Subject::Package).collect(),
            Self::Accept(subject) | Self::Unaccept(subject, _) => vec![subject.clone()],
            _ => Vec::new(),
        }
    }
}
