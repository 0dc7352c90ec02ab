//! Takes back an earlier job as a step of a new change, which can be previewed and undone in its
//! turn.

pub(crate) mod later_work;
pub(crate) mod order;

use std::collections::BTreeSet;

use drover_ops::change::steps::Revert;
use drover_platform::services::Service;
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem},
};

use super::accept::AcceptGoal;
use crate::{
    change::{
        context::{Goal, Goals, Request, Step, StepExecutor},
        drift::baselines,
        record::{Record, StoredGoal, Subject, UndoAction},
    },
    files::Shape,
    task::Task,
};

impl StepExecutor for Revert {
    fn goals(&self, request: &Request<'_>, _step: &Step) -> Result<Goals, Problem> {
        let task = request.task;
        check_unlinked(task, &self.job)?;
        let stored = Reversal::of(task, &self.job)?.goals;
        let mut goals: Goals = stored.into_iter().map(StoredGoal::into_goal).collect();
        for subject in undone_by_hand(task, &self.job, &goals) {
            goals.push(Box::new(AcceptGoal(subject)));
        }
        Ok(goals)
    }

    fn may_show_private(&self) -> bool {
        true
    }
}

/// What it takes to undo a job now.
#[derive(Default)]
pub(crate) struct Reversal {
    goals: Vec<StoredGoal>,
    /// What nothing can take back.
    pub remains: Vec<String>,
}

impl Reversal {
    pub(crate) fn of(task: &Task, job: &str) -> Result<Self, Problem> {
        let record = record_of(task, job)?;
        let mut reversal = Self::default();
        if record.undone {
            return Ok(reversal);
        }
        let stays_stopped = |service: &Service| {
            service.is_stopped() && !service.is_down()
                || service.last_run.was_told_to_stop
                || service.last_run.ended_cleanly
        };
        let Self { goals, remains } = &mut reversal;
        for next in later_work::moves_sparing(task.services, &record, stays_stopped) {
            match next.action {
                UndoAction::Impossible(what) => remains.push(what),
                UndoAction::Repeat(_) if goals.is_empty() => {}
                UndoAction::Restore(StoredGoal::Path(mut file)) => {
                    // A command's undo may make the account again.
                    if goals.iter().any(|goal| matches!(goal, StoredGoal::Run(_))) {
                        file.await_owner();
                    } else {
                        file.follow_owner()?;
                    }
                    goals.push(StoredGoal::Path(file));
                }
                UndoAction::Restore(goal) | UndoAction::Repeat(goal) => goals.push(goal),
            }
        }
        Ok(reversal)
    }
}

/// Reads the newest record of a job.
pub(crate) fn record_of(task: &Task, job: &str) -> Result<Record, Problem> {
    Record::all(task.dir(), job)
        .into_iter()
        .next()
        .ok_or_else(|| {
            let why = format!(
                "the node keeps no record of {job}: it changed nothing here, or its backups have \
             expired"
            );
            Problem::new(ErrorCode::NoBackup, why)
        })
}

/// Refuses to remove what a later change has pointed a link at, such as the release that is now the
/// current one.
fn check_unlinked(task: &Task, job: &str) -> Result<(), Problem> {
    let record = record_of(task, job)?;
    if record.undone {
        return Ok(());
    }
    let own = || record.path_inverses();
    for (link, later_job) in baselines::links(task)? {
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

/// Where somebody has taken all of a job back by hand, its undo accepts that. Drift would otherwise
/// put it back.
fn undone_by_hand(task: &Task, job: &str, goals: &Goals) -> BTreeSet<Subject> {
    let mut drifted: BTreeSet<Subject> =
        goals.iter().flat_map(|goal| goal.subjects(task)).collect();
    drifted.retain(|subject| baselines::has_drifted_from(task, job, subject));
    let is_reached = |goal: &dyn Goal| goal.plan(task).is_ok_and(|plan| plan.act.is_none());
    if !drifted.is_empty() && !goals.iter().all(|goal| is_reached(&**goal)) {
        drifted.clear();
    }
    drifted
}

/// Gives a warning for the preview, if an earlier undo of the job was cut off in the middle of a
/// command.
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
