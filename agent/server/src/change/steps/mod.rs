//! One module for each kind of step, and for each goal that only an undo has.
//!
//! To add a kind, declare its type in `drover_ops::change::steps`. [`Executor::of`] then fails to
//! compile until it has an arm for it. Implement [`StepExecutor`] for the type, or [`PathExecutor`]
//! if it acts on a path. If its act needs a new kind of inverse, add that to `StoredGoal`.

mod accept;
pub(crate) mod command;
mod database;
pub(crate) mod file;
mod firewall;
mod leftovers;
mod made_folder;
mod missing;
pub(crate) mod package;
mod put_back;
mod reboot;
pub(crate) mod revert;
pub(crate) mod service;
mod stored;
mod upgrade;

use drover_ops::change::steps::Action;
use drover_proto::v1::Problem;
use file::PathExecutor;

use super::context::{Goals, Request, Step, StepExecutor};

pub(crate) enum Executor<'a> {
    /// A preview knows more of these: where their paths lead, and who may read what is there.
    OnPath(&'a dyn PathExecutor),
    Other(&'a dyn StepExecutor),
}

impl<'a> Executor<'a> {
    pub(crate) fn of(step: &'a Step) -> Self {
        match &step.action {
            Action::Write(step) => Self::OnPath(step),
            Action::Edit(step) => Self::OnPath(step),
            Action::Append(step) => Self::OnPath(step),
            Action::Permissions(step) => Self::OnPath(step),
            Action::Folder(step) => Self::OnPath(step),
            Action::Link(step) => Self::OnPath(step),
            Action::Remove(step) => Self::OnPath(step),
            Action::Restore(step) => Self::OnPath(step),
            Action::Service(step) => Self::Other(step),
            Action::Package(step) => Self::Other(step),
            Action::Database(step) => Self::Other(step),
            Action::Run(step) => Self::Other(step),
            Action::Reboot(step) => Self::Other(step),
            Action::Upgrade(step) => Self::Other(step),
            Action::Revert(step) => Self::Other(step),
            Action::PutBack(step) => Self::Other(step),
            Action::Accept(step) => Self::Other(step),
        }
    }
}

/// Gives a step's goals, which depend on the node's present state.
pub(crate) fn goals_of(request: &Request<'_>, step: &Step) -> Result<Goals, Problem> {
    match Executor::of(step) {
        Executor::OnPath(executor) => executor.goals_at(request, step, executor.resolve()?),
        Executor::Other(executor) => executor.goals(request, step),
    }
}

/// Gives the executor of a step that acts on a path.
pub(crate) fn path_executor(step: &Step) -> Option<&dyn PathExecutor> {
    match Executor::of(step) {
        Executor::OnPath(executor) => Some(executor),
        Executor::Other(_) => None,
    }
}
