//! Typed changes on this node: preview, precondition, apply, check, undo.
//!
//! A step becomes [`goal::Goal`]s: states that something is to be in. Looking at a goal gives a
//! plan, which is both its preview and the means to act. Before it acts, a plan writes the goal
//! that takes it back into the change's [`record::Record`], so that any later process can undo it.

mod apply;
mod backups;
mod command;
mod database;
mod drift;
mod expand;
mod file;
mod firewall;
mod goal;
pub(crate) mod guard;
mod inventory;
mod later_work;
mod leftovers;
mod loaders;
mod made_folder;
mod mariadb;
mod members;
mod missing;
mod package;
mod passwords;
mod planned_links;
mod preview;
mod privacy;
mod record;
mod run;
mod service;
mod side_effects;
mod undo;
mod undo_order;
mod upgrade;

pub(crate) use apply::resume;
pub(crate) use backups::backups;
pub(crate) use drift::drift;
use drover_ops::{
    change::{Account, Change},
    operations::Call,
};
use drover_proto::v1::{Intent, Outcome, PreviewSummary, Problem, Report};
use expand::Steps;
use preview::Preview;
pub(crate) use record::last_phase;

use crate::task::{Task, outcome_of};

/// `None` if the change has no outcome yet, and is to be resumed from its record.
pub(crate) fn serve(task: &mut Task, call: &Call) -> Option<Report> {
    let node_context = task.spec.node_context.clone().unwrap_or_default();
    // `call` has been read from this text, which is larger than all the files in it.
    task.spec.params = String::new();
    task.masks.learn(&node_context.secrets);
    let served = Change::parse(call).and_then(|change| {
        let steps = Steps::new(task, change, &node_context)?;
        match node_context.intent() {
            Intent::Preview => preview(&steps).map(Some),
            Intent::Apply => apply(&steps),
            Intent::Undo => undo::undo_job(task).map(Some),
        }
    });
    served.unwrap_or_else(|problem| Some(untouched(problem)))
}

fn apply(steps: &Steps<'_>) -> Result<Option<Report>, Problem> {
    let mut report = apply::apply(steps)?;
    // There is no report yet if the last step is a reboot.
    if report
        .as_ref()
        .is_none_or(|report| report.outcome() == Outcome::Succeeded)
        && let Err(problem) = drift::reloads::remember(steps, |_| true)
        && let Some(report) = &mut report
    {
        let mut account = Account::read(&report.value);
        account.notes.push(format!(
            "`drift --put-back` will not repeat its reloads: {problem}"
        ));
        report.value = account.to_json();
    }
    Ok(report)
}

fn untouched(problem: Problem) -> Report {
    Report::with_problem(outcome_of(&problem), problem)
}

fn preview(steps: &Steps<'_>) -> Result<Report, Problem> {
    let mut preview = preview::preview(steps)?;
    if !preview.has_work() {
        return Ok(unchanged(steps, preview));
    }
    let warnings = loaders::warnings(steps, &preview.account);
    preview.account.notes.extend(warnings);
    let preview_summary = PreviewSummary {
        fingerprint: preview.fingerprint.into(),
        protected: preview.account.protected,
        reboots: preview.reboots,
    };
    Ok(Report {
        value: preview.account.to_json(),
        preview_summary: Some(preview_summary),
        ..Report::of(Outcome::Succeeded)
    })
}

fn unchanged(
    steps: &Steps<'_>,
    Preview {
        mut account,
        reached,
        ..
    }: Preview,
) -> Report {
    if steps.node_context.is_in_earnest
        && let Err(problem) = drift::start_watching(steps, &reached)
    {
        account
            .notes
            .push(format!("Drift will not know of it: {problem}"));
    }
    Report {
        value: account.to_json(),
        ..Report::of(Outcome::Unchanged)
    }
}
