//! Takes new baselines.

use std::collections::BTreeSet;

use drover_host::private_file;
use drover_platform::current;
use drover_proto::v1::Problem;

use super::{baselines, observe::Observer};
use crate::{
    change::{
        inspect::owners,
        record,
        record::{Baseline, Condition, FoundDrift, Subject},
    },
    files,
    files::Shape,
    task::Task,
};

/// Takes the present state of each subject as its baseline, if it has one or its flag says that it
/// is to start having one. `written` are the contents that the change has written whole.
pub(crate) fn remember(
    task: &Task,
    subjects: &[(Subject, bool)],
    written: &[Shape],
    found: &FoundDrift,
) -> Result<(), Problem> {
    let gone = removed_services(subjects);
    if !gone.is_empty() {
        // The manager would otherwise go on describing them until some later reload, which would
        // then look like drift. That is all that a failure here costs.
        let _ = task.services.reread_definitions();
    }
    let folder = baselines::folder(task);
    let cannot_write = |error| files::io_problem("write to", &folder, error);
    private_file::create_dir(&folder).map_err(cannot_write)?;
    let observer = Observer::new(task);
    let touched = subjects.iter().map(|(subject, starts)| (subject, *starts));
    for (subject, starts) in touched.chain(gone.iter().map(|service| (service, false))) {
        if !starts && !baselines::is_watched(task, subject) {
            continue;
        }
        let mut baseline = observer.observe(subject);
        add_history_of_path(task, &mut baseline, written);
        // Where the change has removed a service's definition, nothing of it is left to drift.
        if !gone.contains(subject) {
            found.keep_in(task, &mut baseline);
        }
        baselines::save(task, &baseline).map_err(cannot_write)?;
    }
    Ok(())
}

/// A service goes with the file that defines it.
fn removed_services(subjects: &[(Subject, bool)]) -> Vec<Subject> {
    let mut gone = Vec::new();
    for (subject, _) in subjects {
        if let Subject::Path(path) = subject
            && !path.exists()
            && let Some(name) = current::service_files().service_defined_by(path)
            && path.ends_with(name)
        {
            gone.push(Subject::Service(name.to_owned()));
        }
    }
    gone
}

/// Adds what the path itself cannot tell later: the names of its owners, and where its content came
/// from.
fn add_history_of_path(task: &Task, baseline: &mut Baseline, written: &[Shape]) {
    let (Subject::Path(path), Condition::Path(stamp)) = (&baseline.subject, &baseline.condition)
    else {
        return;
    };
    baseline.owner = owners::names(stamp);
    if !stamp.shape.is_file() {
        return;
    }
    let is_rewritten = written.contains(&stamp.shape);
    baseline.is_written = is_rewritten || baselines::is_as_written(task, path, stamp);
    if !is_rewritten && baselines::was_left_secret(task, &baseline.subject) {
        baseline.content = None;
        baseline.is_secret = true;
    }
}

/// Takes baselines of what a change has found to be as it asked, and then gives `then` the subjects
/// of those, under the node's lock. This accepts no drift, since nobody approves a change that does
/// nothing.
pub(crate) fn start_watching(
    task: &Task,
    subjects: &BTreeSet<Subject>,
    then: impl FnOnce(&[(Subject, bool)]) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let observer = Observer::new(task);
    let is_due = |subject: &&Subject| match (subject, baselines::of(task, subject)) {
        // An undo asks which job wanted it last.
        (Subject::Package(_), Some(was)) => was.condition == observer.observe(subject).condition,
        _ => !baselines::is_watched(task, subject),
    };
    if !subjects.iter().any(|subject| is_due(&subject)) {
        return Ok(());
    }
    let _lock = record::lock(task, true)?;
    task.masks
        .save(task.dir())
        .map_err(|error| files::io_problem("write to", task.dir(), error))?;
    let due: Vec<(Subject, bool)> = subjects
        .iter()
        .filter(is_due)
        .map(|subject| (subject.clone(), true))
        .collect();
    remember(task, &due, &[], &FoundDrift::default())?;
    then(&due)
}
