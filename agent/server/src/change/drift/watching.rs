//! What a change, or an undo, tells drift of the things that it has touched.

use drover_ops::change::{Action, Step};

use super::{Subject, differs, is_as_left_by, remember};
use crate::{
    change::{
        goal::{Goal, Plan},
        record::Record,
        run::ChangeRun,
    },
    task::Task,
};

impl Record {
    /// For each goal of a step, before its plan is carried out.
    pub(crate) fn note_goal(&mut self, task: &Task, step: &Step, goal: &Goal, plan: &Plan<'_>) {
        if matches!(step.action, Action::Revert { .. }) {
            return self.note_undoing(task, goal);
        }
        // A step that has nothing to do must not hide what somebody has done to the rest of its
        // file.
        let stays_drift = plan.act.is_none()
            && matches!(goal, Goal::Path(file) if differs(task, &file.path, &file.want));
        if !stays_drift {
            self.subjects.extend(
                goal.subjects(task)
                    .into_iter()
                    .map(|subject| (subject, true)),
            );
        }
        if plan.act.is_some() {
            self.found_drift.settle(task, goal);
        }
        if let Goal::Path(file) = goal
            && (matches!(step.action, Action::Write { .. }) || file.was_written)
        {
            self.written.push(file.want.shape.clone());
        }
    }

    /// For each goal that takes another back.
    pub(crate) fn note_undoing(&mut self, task: &Task, goal: &Goal) {
        self.subjects.extend(
            goal.subjects(task)
                .into_iter()
                .map(|subject| (subject, false)),
        );
        self.found_drift.settle(task, goal);
        if let Goal::Path(file) = goal
            && file.was_written
        {
            self.written.push(file.want.shape.clone());
        }
    }
}

/// The subjects of `job` that nobody has altered since. Its undo may alter one with no goal that
/// names it, as when it enables a service by its links alone.
pub(crate) fn left_by(task: &Task, job: &str) -> Vec<(Subject, bool)> {
    let subjects = Record::all(task.dir(), job)
        .into_iter()
        .flat_map(|record| record.subjects);
    subjects
        .filter(|(subject, _)| is_as_left_by(task, job, subject))
        .map(|(subject, _)| (subject, false))
        .collect()
}

/// Takes the new baselines, at the end of a change that has taken back the jobs in `undone`.
pub(crate) fn conclude(change: &mut ChangeRun<'_>, undone: &[String]) {
    let Record {
        subjects,
        written,
        found_drift,
        account,
        ..
    } = &mut change.record;
    for job in undone {
        for record in Record::all(change.task.dir(), job) {
            record.found_drift.reinstate(change.task, job, subjects);
        }
    }
    if let Err(problem) = remember(change.task, subjects, written, found_drift) {
        account
            .notes
            .push(format!("Drift will not know of it: {problem}"));
    }
}
