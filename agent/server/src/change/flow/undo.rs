//! Takes a change back, by the inverses in its record.

use std::collections::BTreeMap;

use drover_ops::change::{ServiceVerb, State};
use drover_platform::machine;
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};

use super::{loaders, watching};
use crate::{
    change::{
        context::ChangeRun,
        record,
        record::{FoundDrift, Inverse, Record, ServiceGoal, StoredGoal, UndoAction},
        steps::{
            revert,
            revert::{later_work, order, order::UndoMove},
        },
    },
    task::{Task, outcome_of},
};

/// Goes on past what cannot be undone, and lists that in the account.
fn undo(change: &mut ChangeRun<'_>, moves: &[UndoMove]) {
    change.undoing = true;
    // This maps the place of an inverse that has failed to what therefore remains.
    let mut remains = BTreeMap::new();
    let mut acted = false;
    for (at, next) in moves.iter().enumerate() {
        match carry_out(change, next, &mut acted) {
            Ok(()) => {
                remains.remove(&next.inverse);
                change.record.inverses[next.inverse].spent =
                    moves[at + 1..].iter().all(|it| it.inverse != next.inverse);
            }
            Err(what) => {
                remains.insert(next.inverse, what);
            }
        }
    }
    // Another restart takes one back only if there were files to put back, and they are.
    let goes_back = |inverse: &Inverse| matches!(inverse.action, UndoAction::Restore(_));
    let is_all_back = change.record.inverses.iter().any(goes_back) && !change.record.lacks_a_file();
    let Record {
        account,
        inverses,
        undone,
        ..
    } = &mut change.record;
    let stuck: Vec<usize> = remains.keys().map(|at| inverses[*at].entry).collect();
    for inverse in inverses
        .iter()
        .filter(|inverse| (is_all_back || goes_back(inverse)) && !stuck.contains(&inverse.entry))
    {
        let entry = &mut account.steps[inverse.entry];
        if !matches!(
            entry.state,
            State::Failed | State::Unchanged | State::Skipped
        ) {
            entry.state = State::Undone;
        }
    }
    *undone = remains.is_empty();
    account.remains = remains.into_values().rev().collect();
}

/// `acted` is whether any move so far has changed something. The error says what remains.
fn carry_out(change: &mut ChangeRun<'_>, next: &UndoMove, acted: &mut bool) -> Result<(), String> {
    let summary = change.record.account.steps[change.record.inverses[next.inverse].entry]
        .summary
        .clone();
    let mut goal = match next.action.clone() {
        UndoAction::Impossible(what) => return Err(what),
        // With nothing put back there is nothing to load again, but the service must run.
        UndoAction::Repeat(StoredGoal::Service(goal)) if !*acted => {
            StoredGoal::Service(ServiceGoal {
                verb: ServiceVerb::Start,
                ..goal
            })
        }
        UndoAction::Repeat(_) if !*acted => return Err(format!("whatever `{summary}` did")),
        UndoAction::Restore(goal) | UndoAction::Repeat(goal) => goal,
    };
    let task = change.task;
    let followed = match &mut goal {
        // A guarded change may have broken the list of accounts, or the way to a directory of them.
        StoredGoal::Path(file) if !change.record.guarded => file.follow_owner(),
        _ => Ok(()),
    };
    let goal = goal.into_goal();
    let undone = followed.and_then(|()| goal.plan(task)).and_then(|plan| {
        *acted |= plan.act.is_some();
        plan.act.map_or(Ok(()), |act| act(change))
    });
    undone.map_err(|problem| {
        format!(
            "{summary} (its undo failed: {})",
            task.masks.text(problem.message.as_bytes())
        )
    })
}

/// Takes back a change that has failed, or that nothing has confirmed.
pub(crate) fn undo_because(mut change: ChangeRun<'_>, why: Problem) -> Report {
    if change.record.guarded
        && (change.record.ran_commands || change.record.boot != machine::boot_id())
    {
        loaders::prepare_reloading(&mut change);
    }
    let moves = order::order(&change.record);
    undo(&mut change, &moves);
    // After a crash, that the first act took effect may be written nowhere.
    let took_effect = change.record.took_effect
        || why.code() == ErrorCode::Unconfirmed && !change.record.inverses.is_empty();
    let remains = change.record.account.remains.join("; ");
    if !remains.is_empty() {
        let problem = Problem::new(why.code(), format!("{why}; this remains: {remains}"));
        return change.end(Outcome::Failed, Some(problem));
    }
    let outcome = if took_effect {
        Outcome::RolledBack
    } else {
        outcome_of(&why)
    };
    change.end(outcome, Some(why))
}

/// Undoes the task's own job for a rollout, which has found fault with a change that had succeeded
/// here.
pub(crate) fn undo_job(task: &Task) -> Result<Report, Problem> {
    let _lock = record::lock(task, false)?;
    let job = &task.spec.job;
    let applied = revert::record_of(task, job)?;
    let record = Record {
        account: applied.account,
        inverses: applied.inverses,
        commands: applied.commands,
        ..Record::new(task.id())
    };
    let mut change = ChangeRun::begin_undo(task, record);
    // A daemon that is known to have ended by itself may be why the rollout failed, so that one is
    // started again.
    let moves = later_work::moves_sparing(task.services, &change.record, |service| {
        service.last_run.was_told_to_stop || service.last_run.is_forgotten
    });
    undo_and_tell_drift(&mut change, &moves);
    if applied.took_effect {
        return Ok(change.end_unless_remains(Outcome::RolledBack, None));
    }
    let problem = Problem::new(
        ErrorCode::Irreversible,
        "it left nothing that could be undone",
    );
    Ok(change.end_unless_remains(Outcome::Failed, Some(problem)))
}

/// The job has ended, so drift has baselines of what it left, and those must follow the undo.
fn undo_and_tell_drift(change: &mut ChangeRun<'_>, moves: &[UndoMove]) {
    let task = change.task;
    let job = &task.spec.job;
    let touched = moves
        .iter()
        .filter_map(UndoMove::goal)
        .flat_map(|goal| goal.subjects(task))
        .collect();
    let found_drift = FoundDrift::among(task, &touched);
    let left = watching::left_by(task, job);
    undo(change, moves);
    change.record.found_drift = found_drift;
    for next in moves {
        // What could not be taken back keeps its baseline, so that drift shows what stood in the
        // way.
        if change.record.inverses[next.inverse].spent
            && let Some(goal) = next.goal()
        {
            watching::note_undoing(change, &*goal);
        }
    }
    if change.record.undone {
        change.record.subjects.extend(left);
        record::mark_undone(task, job, true);
    }
    watching::conclude(change, std::slice::from_ref(job));
    // This record goes by the same job, so a later undo would bring back its drift as well.
    change.record.found_drift = FoundDrift::default();
}
