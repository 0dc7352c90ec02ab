//! Carries a change out, and picks one up that was interrupted.

use std::collections::{BTreeMap, BTreeSet};

use drover_ops::change::{Account, Action, Entry, State, Step};
use drover_proto::{
    ErrorCode,
    limits::REBOOT_PATIENCE,
    time::{millis, rough},
    v1::{Outcome, Problem, Report},
};

use super::{
    command,
    doing::Doing,
    drift::{FoundDrift, watching},
    expand::{Steps, is_due},
    goal::Goal,
    guard, loaders, package_services,
    preview::{preview, within_budget},
    privacy,
    record::{self, REBOOTING, Record},
    side_effects, unchanged, undo, untouched,
};
use crate::{
    files,
    system::systemd,
    task::{Task, poll},
};

/// An error means that nothing was touched. `None` is as for [`super::serve`].
pub(super) fn apply(steps: &Steps<'_>) -> Result<Option<Report>, Problem> {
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
        .map_err(|error| files::trouble("write to", task.dir(), error))?;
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
    let mut doing = Doing::begin(task, record)?;
    let protected: BTreeSet<usize> = seen
        .account
        .steps
        .iter()
        .filter(|entry| entry.protected)
        .map(|entry| entry.step)
        .collect();
    let done = guard::arm(&mut doing).and_then(|()| take_steps(steps, &protected, &mut doing));
    Ok(match done {
        Ok(()) if doing.record.phase == REBOOTING => await_reboot(doing),
        // The last step may have run on through a cancel, as apt does.
        Ok(()) => match task.check_cancel() {
            Ok(()) => conclude(doing),
            Err(problem) => give_up(doing, problem),
        },
        Err(problem) => give_up(doing, problem),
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
    doing: &mut Doing<'_>,
) -> Result<(), Problem> {
    let mut changed = BTreeSet::new();
    for (index, step) in steps.steps.iter().enumerate() {
        let entries_before = doing.record.account.steps.len();
        let taken = match step {
            Some(step) if is_due(step, &changed) => {
                take_step(steps, index, step, protected.contains(&(index + 1)), doing)
            }
            _ => Ok(()),
        };
        let entries = &mut doing.record.account.steps;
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
        taken.map_err(|problem| steps.blame(index, problem))?;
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
    doing: &mut Doing<'_>,
) -> Result<(), Problem> {
    let reverted = if let Action::Revert { job } = &step.action {
        Some(job)
    } else {
        None
    };
    if let Some(job) = reverted {
        doing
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
        doing.record.note_goal(steps.task, step, &goal, &plan);
        let entry = if is_hidden {
            privacy::withhold(step, &goal, plan.entry)
        } else {
            plan.entry
        };
        let entry = within_budget(
            &doing.record.account,
            Entry {
                step: index + 1,
                ..entry
            },
        );
        doing.record.account.steps.push(entry);
        if let Some(act) = plan.act {
            let acted = side_effects::record(doing, &goal, act);
            doing.settle_entry(&acted);
            acted?;
        }
    }
    if let Some(job) = reverted {
        doing.record.reverts.push(job.clone());
        doing
            .record
            .account
            .remains
            .extend(undo::goals_reverting(steps.task, job)?.1);
    }
    Ok(())
}

/// The machine is going down, and this process with it, unless something holds it up.
fn await_reboot(doing: Doing<'_>) -> Option<Report> {
    match poll(REBOOT_PATIENCE / 2, || {
        doing.task.line.signals().terminated.then_some(())
    }) {
        Some(()) => None,
        None if systemd::is_stopping() => None,
        None => give_up(
            doing,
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
fn conclude(mut doing: Doing<'_>) -> Option<Report> {
    // The check comes before the guard's new link, because it too can load what the change wrote.
    let checked = package_services::require_recovery(&doing).and_then(|()| check(&mut doing));
    if let Err(problem) = checked.and_then(|()| guard::confirm(&mut doing)) {
        return give_up(doing, problem);
    }
    let undone = doing.record.reverts.clone();
    undone
        .iter()
        .for_each(|job| record::mark_undone(doing.task, job, true));
    watching::conclude(&mut doing, &undone);
    Some(match doing.record.account.remains.join("; ") {
        remains if remains.is_empty() => doing.end(Outcome::Succeeded, None),
        remains => doing.end(
            Outcome::Failed,
            Some(Problem::new(
                ErrorCode::Irreversible,
                format!("this remains: {remains}"),
            )),
        ),
    })
}

fn check(doing: &mut Doing<'_>) -> Result<(), Problem> {
    if doing.record.check.is_none() {
        return Ok(());
    }
    side_effects::of_command(doing, command::check)
}

fn give_up(doing: Doing<'_>, why: Problem) -> Option<Report> {
    // No service can be started while the machine shuts down, so the guard undoes it at the next
    // boot.
    let leave_it =
        doing.task.line.signals().terminated && doing.record.guarded && systemd::can_guard();
    (!leave_it).then(|| undo::undo_because(doing, why))
}

/// `None` is as for [`super::serve`].
pub(crate) fn resume(task: &Task) -> Option<Report> {
    let found = record::lock(task, false).and_then(|lock| Ok((lock, Doing::reopen(task)?)));
    let (_lock, mut doing) = match found {
        Ok(found) => found,
        Err(problem) => {
            return Some(Report {
                outcome: Outcome::Uncertain.into(),
                phase: "unknown".to_owned(),
                ..untouched(problem)
            });
        }
    };
    if let Some(report) = doing.record.report() {
        return Some(report);
    }
    if doing.record.has_rebooted() {
        doing.settle_entry(&Ok(()));
        return conclude(doing);
    }
    if doing.record.phase == REBOOTING {
        return await_reboot(doing);
    }
    if systemd::is_stopping() {
        return None;
    }
    Some(settle_interrupted(doing))
}

/// What is guarded is undone. Anything else may be half done in ways that only a person can judge.
pub(super) fn settle_interrupted(mut doing: Doing<'_>) -> Report {
    doing.record.tidy();
    if let Some(entry) = doing
        .record
        .account
        .steps
        .last_mut()
        .filter(|entry| entry.state == State::Planned)
    {
        entry.state = State::Interrupted;
    }
    let phase = doing.record.phase.clone();
    if doing.record.guarded {
        let why = format!("the change was interrupted while {phase}, and so never confirmed");
        return undo::undo_because(doing, Problem::new(ErrorCode::Unconfirmed, why));
    }
    let why = format!(
        "the change was interrupted; look at the node, or take it back with `drover job {} --undo`",
        doing.record.job
    );
    doing.end(
        Outcome::Uncertain,
        Some(Problem::new(ErrorCode::Interrupted, why)),
    )
}
