//! Takes a change back, by the inverses in its record.

use std::collections::{BTreeMap, BTreeSet};

use drover_ops::change::{ServiceVerb, State};
use drover_platform::{machine, services::Service};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};

use super::{
    drift,
    drift::{FoundDrift, Subject, watching},
    goal::Goal,
    later_work::moves_sparing,
    loaders, record,
    record::{Inverse, Record, UndoAction},
    run::ChangeRun,
    service::ServiceGoal,
    undo_order::{UndoMove, order},
};
use crate::{
    files::Shape,
    task::{Task, outcome_of},
};

/// Goes on past what cannot be undone, and lists that in the account.
fn undo(change: &mut ChangeRun<'_>, moves: &[UndoMove]) {
    change.undoing = true;
    // What remains, by the place of the inverse that could not take it back.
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
        UndoAction::Repeat(Goal::Service(goal)) if !*acted => Goal::Service(ServiceGoal {
            verb: ServiceVerb::Start,
            ..goal
        }),
        UndoAction::Repeat(_) if !*acted => return Err(format!("whatever `{summary}` did")),
        UndoAction::Restore(goal) | UndoAction::Repeat(goal) => goal,
    };
    let task = change.task;
    let followed = match &mut goal {
        // A guarded change may have broken the list of accounts, or the way to a directory of them.
        Goal::Path(file) if !change.record.guarded => file.follow_owner(),
        _ => Ok(()),
    };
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

pub(crate) fn undo_because(mut change: ChangeRun<'_>, why: Problem) -> Report {
    if change.record.guarded
        && (change.record.ran_commands || change.record.boot != machine::boot_id())
    {
        loaders::prepare_reloading(&mut change);
    }
    let moves = order(&change.record);
    undo(&mut change, &moves);
    // After a crash, that the first act took effect may be written nowhere.
    let took_effect = change.record.took_effect
        || why.code() == ErrorCode::Unconfirmed && !change.record.inverses.is_empty();
    match change.record.account.remains.join("; ") {
        remains if !remains.is_empty() => change.end(
            Outcome::Failed,
            Some(Problem::new(
                why.code(),
                format!("{why}; this remains: {remains}"),
            )),
        ),
        _ if took_effect => change.end(Outcome::RolledBack, Some(why)),
        _ => change.end(outcome_of(&why), Some(why)),
    }
}

fn record_of(task: &Task, job: &str) -> Result<Record, Problem> {
    let gone = || {
        Problem::new(
            ErrorCode::NoBackup,
            format!(
                "the node keeps no record of {job}: it changed nothing here, or its backups have \
                 expired"
            ),
        )
    };
    Record::all(task.dir(), job)
        .into_iter()
        .next()
        .ok_or_else(gone)
}

/// For a rollout, which has found fault with a change that had succeeded here.
pub(crate) fn undo_job(task: &Task) -> Result<Report, Problem> {
    let _lock = record::lock(task, false)?;
    let job = &task.spec.job;
    let Record {
        account,
        inverses,
        commands,
        took_effect,
        ..
    } = record_of(task, job)?;
    let mut change = ChangeRun::begin_undo(
        task,
        Record {
            account,
            inverses,
            commands,
            ..Record::new(task.id())
        },
    );
    // A daemon that is known to have ended by itself may be why the rollout failed, so that one is
    // started again.
    let moves = moves_sparing(task.services, &change.record, |service| {
        service.last_run.was_told_to_stop || service.last_run.is_forgotten
    });
    let touched = moves
        .iter()
        .filter_map(UndoMove::goal)
        .flat_map(|goal| goal.subjects(task))
        .collect();
    let (found_drift, left) = (
        FoundDrift::among(task, &touched),
        watching::left_by(task, job),
    );
    undo(&mut change, &moves);
    change.record.found_drift = found_drift;
    // What could not be taken back keeps its baseline, so that drift shows what stood in the way.
    let is_spent = |next: &&UndoMove| change.record.inverses[next.inverse].spent;
    let reached: Vec<&Goal> = moves
        .iter()
        .filter(is_spent)
        .filter_map(UndoMove::goal)
        .collect();
    reached
        .into_iter()
        .for_each(|goal| change.record.note_undoing(task, goal));
    if change.record.undone {
        change.record.subjects.extend(left);
        record::mark_undone(task, job, true);
    }
    watching::conclude(&mut change, std::slice::from_ref(job));
    // This record goes by the same job, so a later undo would bring back its drift as well.
    change.record.found_drift = FoundDrift::default();
    Ok(match change.record.account.remains.join("; ") {
        remains if !remains.is_empty() => change.end(
            Outcome::Failed,
            Some(Problem::new(
                ErrorCode::Irreversible,
                format!("this remains: {remains}"),
            )),
        ),
        _ if took_effect => change.end(Outcome::RolledBack, None),
        _ => change.end(
            Outcome::Failed,
            Some(Problem::new(
                ErrorCode::Irreversible,
                "it left nothing that could be undone",
            )),
        ),
    })
}

/// Refuses to remove what a later change has pointed a link at, such as the release that is now the
/// current one.
pub(crate) fn check_unlinked(task: &Task, job: &str) -> Result<(), Problem> {
    let record = record_of(task, job)?;
    if record.undone {
        return Ok(());
    }
    let own = || record.path_inverses();
    for (link, later_job) in drift::links(task)? {
        let Ok(target) = link.canonicalize() else {
            continue;
        };
        if own().any(|goal| goal.path == target && goal.want.shape == Shape::Absent)
            && own().all(|goal| goal.path != link)
            && record_of(task, &later_job).is_ok_and(|later| later.began_ms > record.began_ms)
        {
            let why = format!(
                "this would remove {}, at which {later_job} has since pointed the link {}; undo \
                 that first, or point the link elsewhere",
                target.display(),
                link.display()
            );
            return Err(Problem::new(ErrorCode::InUse, why));
        }
    }
    Ok(())
}

/// The goals that take `job` back, and what would remain.
pub(crate) fn goals_reverting(task: &Task, job: &str) -> Result<(Vec<Goal>, Vec<String>), Problem> {
    let record = record_of(task, job)?;
    let (mut goals, mut remains) = (Vec::new(), Vec::new());
    let stays_stopped = |service: &Service| {
        service.is_stopped() && !service.is_down()
            || service.last_run.was_told_to_stop
            || service.last_run.ended_cleanly
    };
    for next in moves_sparing(task.services, &record, stays_stopped)
        .into_iter()
        .filter(|_| !record.undone)
    {
        match next.action {
            UndoAction::Impossible(what) => remains.push(what),
            UndoAction::Repeat(_) if goals.is_empty() => {}
            UndoAction::Restore(Goal::Path(mut file)) => {
                // A command's undo may make the account again.
                if goals.iter().any(|goal| matches!(goal, Goal::Run(_))) {
                    file.await_owner()
                } else {
                    file.follow_owner()?
                }
                goals.push(Goal::Path(file));
            }
            UndoAction::Restore(goal) | UndoAction::Repeat(goal) => goals.push(goal),
        }
    }
    Ok((goals, remains))
}

/// Where somebody has taken all of a job back by hand, its undo accepts that. Drift would otherwise
/// put it back.
pub(crate) fn acceptances(task: &Task, job: &str, goals: &[Goal]) -> Vec<Goal> {
    let subjects: BTreeSet<Subject> = goals.iter().flat_map(|goal| goal.subjects(task)).collect();
    let drifted: Vec<Subject> = subjects
        .into_iter()
        .filter(|it| drift::has_drifted_from(task, job, it))
        .collect();
    if drifted.is_empty()
        || !goals
            .iter()
            .all(|goal| goal.plan(task).is_ok_and(|plan| plan.act.is_none()))
    {
        return Vec::new();
    }
    drifted.into_iter().map(Goal::Accept).collect()
}

/// A warning for the preview, if an earlier undo of the job was cut off in the middle of a command.
pub(crate) fn repeated_command(task: &Task, job: &str) -> Option<String> {
    let is_unfinished = |record: &Record| {
        record
            .report()
            .is_none_or(|report| report.outcome() == Outcome::Uncertain)
    };
    let record = record_of(task, job).ok().filter(is_unfinished)?;
    let command = record.phase.strip_prefix("undoing: running ")?;
    Some(format!(
        "An undo was interrupted while it ran `{command}`. Look at what that did before you run \
         it again."
    ))
}
