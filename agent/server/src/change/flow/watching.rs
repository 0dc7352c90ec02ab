//! What a change, or an undo, tells drift of the things that it has touched.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use drover_ops::change::{ServiceVerb, steps::Action};
use drover_proto::v1::Problem;

use crate::{
    change::{
        context::{ChangeRun, Goal, GoalKind, Plan, Request, Step},
        drift,
        drift::{baselines, reloads},
        record::{Aspect, Record, Subject},
        steps::path_executor,
    },
    task::Task,
};

/// Call it for each goal of a step, before its plan is carried out.
pub(crate) fn note_goal(change: &mut ChangeRun<'_>, step: &Step, goal: &dyn Goal, plan: &Plan<'_>) {
    if matches!(step.action, Action::Revert(_)) {
        return note_undoing(change, goal);
    }
    let ChangeRun { task, record, .. } = change;
    let subjects = goal.subjects(task);
    if plan.act.is_some() {
        record.found_drift.settle(&subjects, decided_aspect(goal));
    }
    // A step that has nothing to do must not hide what somebody has done to the rest of its file.
    let stays_drift = match goal.kind() {
        GoalKind::Path(file) if plan.act.is_none() => {
            baselines::differs(task, &file.path, &file.want)
        }
        _ => false,
    };
    if !stays_drift {
        record
            .subjects
            .extend(subjects.into_iter().map(|subject| (subject, true)));
    }
    if let GoalKind::Path(file) = goal.kind()
        && (matches!(step.action, Action::Write(_)) || file.was_written)
    {
        record.written.push(file.want.shape.clone());
    }
}

/// Call it for each goal that takes another back.
pub(crate) fn note_undoing(change: &mut ChangeRun<'_>, goal: &dyn Goal) {
    let ChangeRun { task, record, .. } = change;
    let subjects = goal.subjects(task);
    record.found_drift.settle(&subjects, decided_aspect(goal));
    record
        .subjects
        .extend(subjects.into_iter().map(|subject| (subject, false)));
    if let GoalKind::Path(file) = goal.kind()
        && file.was_written
    {
        record.written.push(file.want.shape.clone());
    }
}

/// Any goal but a service's decides all there is to its subjects.
fn decided_aspect(goal: &dyn Goal) -> Option<Aspect> {
    match goal.kind() {
        GoalKind::Service(goal) if goal.sets_boot_state() => Some(Aspect::Boot),
        GoalKind::Service(_) => Some(Aspect::Running),
        _ => None,
    }
}

/// Lists the subjects of `job` that nobody has altered since. Its undo may alter one with no goal
/// that names it, as when it enables a service by its links alone.
pub(crate) fn left_by(task: &Task, job: &str) -> Vec<(Subject, bool)> {
    let subjects = Record::all(task.dir(), job)
        .into_iter()
        .flat_map(|record| record.subjects);
    subjects
        .filter(|(subject, _)| baselines::is_as_left_by(task, job, subject))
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
    if let Err(problem) = drift::remember(change.task, subjects, written, found_drift) {
        account
            .notes
            .push(format!("Drift will not know of it: {problem}"));
    }
}

/// Call it for a change that has found these subjects to be as it asked.
pub(crate) fn start(request: &Request<'_>, reached: &BTreeSet<Subject>) -> Result<(), Problem> {
    drift::start_watching(request.task, reached, |newly_watched| {
        remember_reloads(request, |path| {
            let subject = Subject::Path(path.to_owned());
            newly_watched.iter().any(|(other, _)| *other == subject)
        })
    })
}

/// Stores which services the change has load each of its paths that `counts` picks. A path for
/// which it reloads nothing keeps what it had.
pub(crate) fn remember_reloads(
    request: &Request<'_>,
    counts: impl Fn(&Path) -> bool,
) -> Result<(), Problem> {
    let taken: Vec<&Step> = request.steps.iter().flatten().collect();
    let mut by_path: BTreeMap<PathBuf, Vec<(String, ServiceVerb)>> = BTreeMap::new();
    for (index, step) in taken.iter().enumerate() {
        let Action::Service(service) = &step.action else {
            continue;
        };
        let name = request.task.services.main_name(&service.service);
        for earlier in taken[..index]
            .iter()
            .filter(|earlier| goes_with(step, earlier))
        {
            let Some(executor) = path_executor(earlier) else {
                continue;
            };
            let path = executor.real_path();
            let verb = match service.action {
                verb @ (ServiceVerb::Reload | ServiceVerb::Restart) => verb,
                ServiceVerb::Start if defines(&path, &name) => ServiceVerb::Restart,
                _ => continue,
            };
            by_path.entry(path).or_default().push((name.clone(), verb));
        }
    }
    for (path, services) in by_path {
        if counts(&path) {
            reloads::save(request.task, &path, services)?;
        }
    }
    Ok(())
}

/// A reload goes with the steps that its `if_changed` names, or with all before it if it has none.
fn goes_with(reload: &Step, earlier: &Step) -> bool {
    reload.if_changed.is_empty()
        || earlier
            .name
            .as_ref()
            .is_some_and(|name| reload.if_changed.contains(name))
}

/// Whether the path is the service's own file, or one of its drop-ins.
fn defines(path: &Path, service: &str) -> bool {
    path.ends_with(service)
        || path
            .parent()
            .is_some_and(|folder| folder.ends_with(format!("{service}.d")))
}
