//! Typed changes on this node: preview, precondition, apply, check, undo.
//!
//! A step becomes [`goal::Goal`]s: states that something is to be in. Looking at a goal gives a plan,
//! which is both its preview and the means to act. Before it acts, a plan writes the goal that takes it
//! back into the change's [`record::Record`], so that any later process can undo it.

mod apply;
mod backups;
mod command;
mod database;
mod doing;
mod drift;
mod expand;
mod file;
mod goal;
pub(crate) mod guard;
mod leftovers;
mod missing;
mod package;
mod package_lists;
mod preview;
mod record;
mod service;
mod undo;
mod upgrade;

use drover_proto::{
    change::{Account, Change},
    operations::Call,
    v1::{Foresight, Intent, Outcome, Problem, Report},
};

pub(crate) use apply::resume;
pub(crate) use backups::backups;
pub(crate) use drift::drift;
pub(crate) use record::last_phase;
pub(crate) use service::existing_unit;

use crate::{look::outcome_of, task::Task};
use expand::Steps;

/// `None` if the change has no outcome yet, and is to be resumed from its record.
pub(crate) fn serve(task: &mut Task, call: &Call) -> Option<Report> {
    let beside = task.spec.beside.clone().unwrap_or_default();
    task.masks.learn(&beside.secrets);
    let served = Change::parse(call).and_then(|change| {
        let steps = Steps::new(task, &change, &beside)?;
        match beside.intent() {
            Intent::Preview => preview(&steps).map(Some),
            Intent::Apply => apply::apply(&steps),
            Intent::Undo => undo::undo_job(task).map(Some),
        }
    });
    served.unwrap_or_else(|problem| Some(untouched(problem)))
}

fn untouched(problem: Problem) -> Report {
    Report::with_problem(outcome_of(&problem), problem)
}

fn preview(steps: &Steps<'_>) -> Result<Report, Problem> {
    let preview = preview::preview(steps)?;
    if !preview.has_work() {
        return Ok(unchanged(&preview.account));
    }
    let foresight = Foresight {
        fingerprint: preview.fingerprint.into(),
        protected: preview.account.protected,
        reboots: preview.reboots,
    };
    Ok(Report { value: preview.account.to_json(), foresight: Some(foresight), ..Report::of(Outcome::Succeeded) })
}

fn unchanged(account: &Account) -> Report {
    Report { value: account.to_json(), ..Report::of(Outcome::Unchanged) }
}
