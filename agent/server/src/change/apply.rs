//! Carries a change out, and picks one up that was interrupted.

use std::collections::{BTreeMap, BTreeSet};

use drover_ops::change::{Account, Action, Entry, State, Step};
use drover_platform::{current, poll};
use drover_proto::{
    ErrorCode,
    limits::REBOOT_PATIENCE,
    time::{millis, rough},
    v1::{Outcome, Problem, Report},
};

use super::{
    command,
    drift::{FoundDrift, watching},
    expand::{Steps, is_due},
    goal::Goal,
    guard, loaders, package,
    preview::{preview, within_budget},
    privacy, record,
    record::{REBOOTING, Record},
    run::ChangeRun,
    side_effects, unchanged, undo, untouched,
};
use crate::{files, task::Task};

/// An error means that nothing was touched. `None` is as for [`super::serve`].
pub(crate) fn apply(steps: &Steps<'_>) -> Result<Option<Report>, Problem> {
    let task = steps.task;
    let lock = record::lock(task, true)?;
    let seen = preview(steps)?;
    if !seen.has_work() {
        drop(lock);
        return Ok(Some(unchanged(steps, seen)));
    }
    if seen.fingerprint != steps.node_context.fingerprint {
        return Err(Problem::new(
            ErrorCode::StalePreview,
            "the node, or a secret that it needs, has changed since its preview, so nothing was \
             done; preview it again",
        ));
    }
    if seen.account.protected && !steps.node_context.allow_protected {
        return Err(Problem::new(
            ErrorCode::Protected,
            "the change is protected, so nothing was done; add --allow-protected",
        ));
    }
    task.masks
        .save(task.dir())
        .map_err(|error| files::io_problem("write to", task.dir(), error))?;
    let record = Record {
        guarded: seen.account.protected,
        revert_after_ms: millis(steps.change.revert_after()),
        check: steps
            .check
            .clone()
            .map(|check| (steps.steps.len() + 1, check)),
        commands: commands_of(steps),
        found_drift: FoundDrift::among(task, &(&seen.touched | &seen.reached)),
        account: Account {
            applied: true,
            protected: seen.account.protected,
            notes: loaders::warnings(steps, &seen.account),
            ..Account::default()
        },
        ..Record::new(task.id())
    };
    let mut change = ChangeRun::begin(task, record)?;
    let protected: BTreeSet<usize> = seen
        .account
        .steps
        .iter()
        .filter(|entry| entry.protected)
        .map(|entry| entry.step)
        .collect();
    let done = guard::arm(&mut change).and_then(|()| take_steps(steps, &protected, &mut change));
    Ok(match done {
        Ok(()) if change.record.phase == REBOOTING => await_reboot(change),
        // The last step may have run on through a cancel, as apt does.
        Ok(()) => match task.check_cancel() {
            Ok(()) => conclude(change),
            Err(problem) => roll_back(change, problem),
        },
        Err(problem) => roll_back(change, problem),
    })
}

fn commands_of(steps: &Steps<'_>) -> BTreeMap<usize, String> {
    let mut commands = BTreeMap::new();
    for (index, step) in steps.steps.iter().enumerate() {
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
    steps: &Steps<'_>,
    protected: &BTreeSet<usize>,
    change: &mut ChangeRun<'_>,
) -> Result<(), Problem> {
    let mut changed = BTreeSet::new();
    for (index, step) in steps.steps.iter().enumerate() {
        let entries_before = change.record.account.steps.len();
        let taken = match step {
            Some(step) if is_due(step, &changed) => {
                take_step(steps, index, step, protected.contains(&(index + 1)), change)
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
                ..steps.bare_entry(index)
            });
        }
        taken.map_err(|problem| steps.name_step_in(index, problem))?;
        if entries[entries_before..]
            .iter()
            .any(|entry| entry.state == State::Done)
        {
            changed.extend(step.as_ref().and_then(|step| step.name.as_deref()));
        }
    }
    Ok(())
}

fn take_step(
    steps: &Steps<'_>,
    index: usize,
    step: &Step,
    protected: bool,
    change: &mut ChangeRun<'_>,
) -> Result<(), Problem> {
    let reverted = if let Action::Revert { job } = &step.action {
        Some(job)
    } else {
        None
    };
    if let Some(job) = reverted {
        change
            .record
            .subjects
            .extend(watching::left_by(steps.task, job));
    }
    let is_hidden = privacy::hides(steps, step);
    for mut goal in steps.goals(step)? {
        steps.task.check_cancel()?;
        if let Goal::Path(file) = &mut goal {
            file.follow_owner()?;
        }
        let plan = goal.plan(steps.task)?;
        if plan.entry.protected && !protected {
            let why = format!(
                "`{}` turns out to be protected, which the preview could not show; apply it by \
                 itself",
                plan.entry.summary
            );
            return Err(Problem::new(ErrorCode::Protected, why));
        }
        change.record.note_goal(steps.task, step, &goal, &plan);
        let entry = if is_hidden {
            privacy::withhold(steps.task, step, &goal, plan.entry)
        } else {
            plan.entry
        };
        let entry = within_budget(
            &change.record.account,
            Entry {
                step: index + 1,
                ..entry
            },
        );
        change.record.account.steps.push(entry);
        if let Some(act) = plan.act {
            let acted = side_effects::record(change, &goal, act);
            change.finish_entry(&acted);
            acted?;
        }
    }
    if let Some(job) = reverted {
        change.record.reverts.push(job.clone());
        change
            .record
            .account
            .remains
            .extend(undo::goals_reverting(steps.task, job)?.1);
    }
    Ok(())
}

/// The machine is going down, and this process with it, unless something holds it up.
fn await_reboot(change: ChangeRun<'_>) -> Option<Report> {
    match poll(REBOOT_PATIENCE / 2, || {
        change.task.agent.signals().terminated.then_some(())
    }) {
        Some(()) => None,
        None if current::init().is_shutting_down() => None,
        None => roll_back(
            change,
            Problem::new(
                ErrorCode::NoReboot,
                format!(
                    "the node did not go down within {}",
                    rough(REBOOT_PATIENCE / 2)
                ),
            ),
        ),
    }
}

/// All steps are done.
fn conclude(mut change: ChangeRun<'_>) -> Option<Report> {
    // The check comes before the guard's new link, because it too can load what the change wrote.
    let checked = package::services::require_recovery(&change).and_then(|()| check(&mut change));
    if let Err(problem) = checked.and_then(|()| guard::confirm(&mut change)) {
        return roll_back(change, problem);
    }
    let undone = change.record.reverts.clone();
    undone
        .iter()
        .for_each(|job| record::mark_undone(change.task, job, true));
    watching::conclude(&mut change, &undone);
    Some(match change.record.account.remains.join("; ") {
        remains if remains.is_empty() => change.end(Outcome::Succeeded, None),
        remains => change.end(
            Outcome::Failed,
            Some(Problem::new(
                ErrorCode::Irreversible,
                format!("this remains: {remains}"),
            )),
        ),
    })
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
        && current::init().can_install_services();
    (!leave_it).then(|| undo::undo_because(change, why))
}

/// `None` is as for [`super::serve`].
pub(crate) fn resume(task: &Task) -> Option<Report> {
    let found = record::lock(task, false).and_then(|lock| Ok((lock, ChangeRun::reopen(task)?)));
    let (_lock, mut change) = match found {
        Ok(found) => found,
        Err(problem) => {
            return Some(Report {
                outcome: Outcome::Uncertain.into(),
                phase: "unknown".to_owned(),
                ..untouched(problem)
            });
        }
    };
    if let Some(report) = change.record.report() {
        return Some(report);
    }
    if change.record.has_rebooted() {
        change.finish_entry(&Ok(()));
        return conclude(change);
    }
    if change.record.phase == REBOOTING {
        return await_reboot(change);
    }
    if current::init().is_shutting_down() {
        return None;
    }
    Some(settle_interrupted(change))
}

/// What is guarded is undone. Anything else may be half done in ways that only a person can judge.
pub(crate) fn settle_interrupted(mut change: ChangeRun<'_>) -> Report {
    change.record.remove_temporary();
    if let Some(entry) = change
        .record
        .account
        .steps
        .last_mut()
        .filter(|entry| entry.state == State::Planned)
    {
        entry.state = State::Interrupted;
    }
    let phase = change.record.phase.clone();
    if change.record.guarded {
        let why = format!("the change was interrupted while {phase}, and so never confirmed");
        return undo::undo_because(change, Problem::new(ErrorCode::Unconfirmed, why));
    }
    let why = format!(
        "the change was interrupted; look at the node, or take it back with `drover job {} --undo`",
        change.record.job
    );
    change.end(
        Outcome::Uncertain,
        Some(Problem::new(ErrorCode::Interrupted, why)),
    )
}
