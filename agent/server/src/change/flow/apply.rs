//! Carries a change out.

use std::collections::{BTreeMap, BTreeSet};

use drover_ops::change::{ChangeReport, Entry, State, steps::Action};
use drover_platform::{current, poll};
use drover_proto::{
    ErrorCode,
    limits::REBOOT_TIMEOUT,
    time::{millis, rough},
    v1::{Outcome, Problem, Report},
};

use super::{
    guard, loaders,
    preview::{Preview, within_budget},
    privacy, side_effects, undo, watching,
};
use crate::{
    change::{
        context::{ChangeRun, Request, Step, guard_service},
        record,
        record::{FoundDrift, REBOOTING, Record},
        steps::{command, goals_of, package, revert::Reversal},
    },
    files,
};

/// An error means that nothing was touched. `None` means that the change has no outcome yet, and is
/// to be resumed from its record.
pub(crate) fn apply(request: &Request<'_>) -> Result<Option<Report>, Problem> {
    let mut report = apply_under_lock(request)?;
    // There is no report yet if the last step is a reboot.
    let may_succeed = report
        .as_ref()
        .is_none_or(|report| report.outcome() == Outcome::Succeeded);
    if may_succeed
        && let Err(problem) = watching::remember_reloads(request, |_| true)
        && let Some(report) = &mut report
    {
        let mut account = ChangeReport::read(&report.value);
        account.notes.push(format!(
            "`drift --put-back` will not repeat its reloads: {problem}"
        ));
        report.value = account.to_json();
    }
    Ok(report)
}

fn apply_under_lock(request: &Request<'_>) -> Result<Option<Report>, Problem> {
    let task = request.task;
    let lock = record::lock(task, true)?;
    let seen = Preview::of(request)?;
    if !seen.has_work() {
        drop(lock);
        return Ok(Some(seen.report_unchanged(request)));
    }
    check_approved(request, &seen)?;
    task.masks
        .save(task.dir())
        .map_err(|error| files::io_problem("write to", task.dir(), error))?;
    let mut change = ChangeRun::begin(task, first_record(request, &seen))?;
    let done =
        guard::arm(&mut change).and_then(|()| take_steps(request, &seen.account, &mut change));
    if done.is_ok() && change.record.phase == REBOOTING {
        return Ok(await_reboot(change));
    }
    // The last step may have run on through a cancel, as a package manager does.
    Ok(match done.and_then(|()| task.check_cancel()) {
        Ok(()) => conclude(change),
        Err(problem) => roll_back(change, problem),
    })
}

/// What was approved is what runs.
fn check_approved(request: &Request<'_>, seen: &Preview) -> Result<(), Problem> {
    if seen.fingerprint != request.node_context.fingerprint {
        let why = "the node, or a secret that it needs, has changed since its preview, so nothing \
                   was done; preview it again";
        return Err(Problem::new(ErrorCode::StalePreview, why));
    }
    if seen.account.protected && !request.node_context.allow_protected {
        let why = "the change is protected, so nothing was done; add --allow-protected";
        return Err(Problem::new(ErrorCode::Protected, why));
    }
    Ok(())
}

fn first_record(request: &Request<'_>, seen: &Preview) -> Record {
    Record {
        guarded: seen.account.protected,
        revert_after_ms: millis(request.change.revert_after()),
        check: request
            .check
            .clone()
            .map(|check| (request.steps.len() + 1, check)),
        commands: commands_of(request),
        found_drift: FoundDrift::among(request.task, &(&seen.touched | &seen.reached)),
        account: ChangeReport {
            applied: true,
            protected: seen.account.protected,
            notes: loaders::warnings(request, &seen.account),
            ..ChangeReport::default()
        },
        ..Record::new(request.task.id())
    }
}

fn commands_of(request: &Request<'_>) -> BTreeMap<usize, String> {
    let mut commands = BTreeMap::new();
    for (index, step) in request.steps.iter().enumerate() {
        if let Some(Step {
            action: Action::Run(run),
            ..
        }) = step
        {
            commands.insert(index + 1, run.command.clone());
        }
    }
    commands
}

fn take_steps(
    request: &Request<'_>,
    previewed: &ChangeReport,
    change: &mut ChangeRun<'_>,
) -> Result<(), Problem> {
    let mut changed = BTreeSet::new();
    for (index, step) in request.steps.iter().enumerate() {
        let entries_before = change.record.account.steps.len();
        let taken = match step {
            Some(step) if is_due(step, &changed) => {
                let is_protected = previewed
                    .steps
                    .iter()
                    .any(|entry| entry.step == index + 1 && entry.protected);
                take_step(request, index, step, is_protected, change)
            }
            _ => Ok(()),
        };
        let entries = &mut change.record.account.steps;
        if entries.len() == entries_before {
            let state = if taken.is_err() {
                State::Failed
            } else {
                step.as_ref().map_or(State::Skipped, |_| State::Unchanged)
            };
            entries.push(Entry {
                state,
                ..request.bare_entry(index)
            });
        }
        taken.map_err(|problem| request.name_step_in(index, problem))?;
        if entries[entries_before..]
            .iter()
            .any(|entry| entry.state == State::Done)
        {
            changed.extend(step.as_ref().and_then(|step| step.name.as_deref()));
        }
    }
    Ok(())
}

/// Whether a step's `if_changed` lets it run, given the names of the steps that change something.
fn is_due(step: &Step, changed: &BTreeSet<&str>) -> bool {
    step.if_changed.is_empty()
        || step
            .if_changed
            .iter()
            .any(|name| changed.contains(name.as_str()))
}

/// `is_protected` is whether the preview showed the step to be.
fn take_step(
    request: &Request<'_>,
    index: usize,
    step: &Step,
    is_protected: bool,
    change: &mut ChangeRun<'_>,
) -> Result<(), Problem> {
    let task = request.task;
    if let Action::Revert(revert) = &step.action {
        change
            .record
            .subjects
            .extend(watching::left_by(task, &revert.job));
    }
    let is_hidden = privacy::hides(task, step);
    for mut goal in goals_of(request, step)? {
        task.check_cancel()?;
        goal.refresh()?;
        let goal = &*goal;
        let plan = goal.plan(task)?;
        if plan.entry.protected && !is_protected {
            let why = format!(
                "`{}` turns out to be protected, which the preview could not show; apply it by \
                 itself",
                plan.entry.summary
            );
            return Err(Problem::new(ErrorCode::Protected, why));
        }
        watching::note_goal(change, step, goal, &plan);
        let mut entry = Entry {
            step: index + 1,
            ..plan.entry
        };
        if is_hidden {
            entry = privacy::withhold(task, step, goal, entry);
        }
        let account = &mut change.record.account;
        account.steps.push(within_budget(account, entry));
        if let Some(act) = plan.act {
            let acted = side_effects::record(change, goal, act);
            change.finish_entry(&acted);
            acted?;
        }
    }
    if let Action::Revert(revert) = &step.action {
        change.record.reverts.push(revert.job.clone());
        change
            .record
            .account
            .remains
            .extend(Reversal::of(task, &revert.job)?.remains);
    }
    Ok(())
}

/// The machine is going down, and this process with it, unless something holds it up.
pub(crate) fn await_reboot(change: ChangeRun<'_>) -> Option<Report> {
    let timeout = REBOOT_TIMEOUT / 2;
    let terminated = poll(timeout, || {
        change.task.agent.signals().terminated.then_some(())
    });
    if terminated.is_some() || current::init().is_shutting_down() {
        return None;
    }
    let why = format!("the node did not go down within {}", rough(timeout));
    roll_back(change, Problem::new(ErrorCode::NoReboot, why))
}

/// Call it once all steps are done.
pub(crate) fn conclude(mut change: ChangeRun<'_>) -> Option<Report> {
    // The check comes before the guard's new link, because it too can load what the change wrote.
    let checked = package::services::require_recovery(&change).and_then(|()| check(&mut change));
    if let Err(problem) = checked.and_then(|()| guard::confirm(&mut change)) {
        return roll_back(change, problem);
    }
    let undone = change.record.reverts.clone();
    for job in &undone {
        record::mark_undone(change.task, job, true);
    }
    watching::conclude(&mut change, &undone);
    Some(change.end_unless_remains(Outcome::Succeeded, None))
}

fn check(change: &mut ChangeRun<'_>) -> Result<(), Problem> {
    if change.record.check.is_none() {
        return Ok(());
    }
    side_effects::of_command(change, command::check)
}

fn roll_back(change: ChangeRun<'_>, why: Problem) -> Option<Report> {
    // No service can be started while the machine shuts down, so the guard undoes it at the next
    // boot.
    let leave_it = change.task.agent.signals().terminated
        && change.record.guarded
        && guard_service::is_available();
    if leave_it {
        return None;
    }
    Some(undo::undo_because(change, why))
}
