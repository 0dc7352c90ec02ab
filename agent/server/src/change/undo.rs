//! Takes a change back, by the inverses in its record.

use drover_proto::{
    change::{ServiceVerb, State},
    v1::{Outcome, Problem, Report},
};

use super::{
    doing::Doing,
    drift,
    goal::Goal,
    record::{self, Inverse, Record, Way},
    service::ServiceGoal,
};
use crate::{look::outcome_of, task::Task};

/// The places of the inverses that are left, in the order to carry them out.
fn order(inverses: &[Inverse]) -> Vec<usize> {
    let (afterwards, mut back): (Vec<usize>, Vec<usize>) = (0..inverses.len())
        .filter(|at| !inverses[*at].spent)
        .partition(|at| matches!(inverses[*at].way, Way::Afterwards(_)));
    back.reverse();
    [back, afterwards].concat()
}

/// Goes on past what cannot be undone, and lists that in the account.
fn undo(doing: &mut Doing<'_>) {
    doing.undoing = true;
    let (task, mut remains, mut acted) = (doing.task, Vec::new(), false);
    let mut stuck = Vec::new();
    for at in order(&doing.record.inverses) {
        let Inverse { entry, way, .. } = doing.record.inverses[at].clone();
        let goal = match way {
            Way::None(what) => {
                remains.push(what);
                stuck.push(entry);
                continue;
            }
            // With nothing put back there is nothing to load again, but the service must run.
            Way::Afterwards(Goal::Service(goal)) if !acted => {
                Goal::Service(ServiceGoal { verb: ServiceVerb::Start, ..goal })
            }
            Way::Afterwards(_) if !acted => {
                remains.push(format!("whatever `{}` did", doing.record.account.steps[entry].summary));
                stuck.push(entry);
                continue;
            }
            Way::Back(goal) | Way::Afterwards(goal) => goal,
        };
        let undone = goal.plan(task).and_then(|plan| {
            acted |= plan.act.is_some();
            plan.act.map_or(Ok(()), |act| act(doing))
        });
        match undone {
            Ok(()) => doing.record.inverses[at].spent = true,
            Err(problem) => {
                let problem = task.masks.text(problem.message.as_bytes());
                remains.push(format!("{} (its undo failed: {problem})", doing.record.account.steps[entry].summary));
                stuck.push(entry);
            }
        }
    }
    let Record { account, inverses, undone, .. } = &mut doing.record;
    for inverse in inverses.iter().filter(|inverse| !stuck.contains(&inverse.entry)) {
        let entry = &mut account.steps[inverse.entry];
        entry.state = if entry.state == State::Failed { State::Failed } else { State::Undone };
    }
    (*undone, account.remains) = (remains.is_empty(), remains);
}

pub(super) fn undo_because(mut doing: Doing<'_>, why: Problem) -> Report {
    undo(&mut doing);
    // After a crash, that the first act took effect may be written nowhere.
    let took_effect = doing.record.took_effect || why.code == "unconfirmed" && !doing.record.inverses.is_empty();
    match doing.record.account.remains.join("; ") {
        remains if !remains.is_empty() => {
            doing.end(Outcome::Failed, Some(Problem::new(&why.code, format!("{why}; this remains: {remains}"))))
        }
        _ if took_effect => doing.end(Outcome::RolledBack, Some(why)),
        _ => doing.end(outcome_of(&why), Some(why)),
    }
}

fn record_of(task: &Task, job: &str) -> Result<Record, Problem> {
    let gone = || {
        Problem::new(
            "no_backup",
            format!("the node keeps no record of {job}: it changed nothing here, or its backups have expired"),
        )
    };
    Record::all(task.dir(), job).into_iter().next().ok_or_else(gone)
}

/// For a rollout, which has found fault with a change that had succeeded here.
pub(super) fn undo_job(task: &Task) -> Result<Report, Problem> {
    let _lock = record::lock(task, false)?;
    let applied = record_of(task, &task.spec.job)?;
    let Record { account, inverses, subjects, took_effect, .. } = applied;
    let mut doing = Doing::begin_undo(task, Record { account, inverses, ..Record::new(task.id()) });
    undo(&mut doing);
    let subjects: Vec<_> = subjects.into_iter().map(|(subject, _)| (subject, false)).collect();
    drop(drift::remember(task, &subjects));
    if doing.record.undone {
        record::mark_undone(task, &task.spec.job, true);
    }
    Ok(match doing.record.account.remains.join("; ") {
        remains if !remains.is_empty() => {
            doing.end(Outcome::Failed, Some(Problem::new("irreversible", format!("this remains: {remains}"))))
        }
        _ if took_effect => doing.end(Outcome::RolledBack, None),
        _ => doing.end(Outcome::Failed, Some(Problem::new("irreversible", "it left nothing that could be undone"))),
    })
}

/// The goals that take `job` back, and what would remain.
pub(super) fn goals_reverting(task: &Task, job: &str) -> Result<(Vec<Goal>, Vec<String>), Problem> {
    let record = record_of(task, job)?;
    let (mut goals, mut remains) = (Vec::new(), Vec::new());
    for at in order(&record.inverses).into_iter().filter(|_| !record.undone) {
        match record.inverses[at].way.clone() {
            Way::None(what) => remains.push(what),
            Way::Afterwards(_) if goals.is_empty() => {}
            Way::Back(goal) | Way::Afterwards(goal) => goals.push(goal),
        }
    }
    Ok((goals, remains))
}
