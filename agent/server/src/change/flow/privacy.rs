//! Keeps a change that may not read private files from showing them.
//!
//! A preview needs nobody's approval, and even its outcome would tell whether a file holds some
//! text. So a step on a private file is previewed from its arguments alone, and one whose arguments
//! would tell an approver too little is refused.

use std::path::Path;

use drover_ops::change::{
    Entry,
    steps::{Accept, Action, PutBack},
};
use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    change::{
        context::{Goal, GoalKind, Request, Scope, Step},
        record::{PathVerb, Subject},
        steps::{Executor, file::PathExecutor, goals_of, path_executor},
    },
    files,
    files::public,
    task::Task,
};

const NOT_SHOWN: &str =
    "what is there now may be private, and is not shown without the class `look-private`";

/// Whether the step's goals would show something that the job may not read.
pub(crate) fn hides(task: &Task, step: &Step) -> bool {
    if task.may_read_private() {
        return false;
    }
    let executor = match Executor::of(step) {
        Executor::OnPath(executor) => executor,
        Executor::Other(executor) => return executor.may_show_private(),
    };
    let asked = executor.path();
    // These show more than what is at the path now: an earlier content, or all that a folder holds.
    let reads_more = match executor.verb() {
        PathVerb::Restore => true,
        PathVerb::Remove => asked.symlink_metadata().is_ok_and(|found| found.is_dir()),
        PathVerb::Write
        | PathVerb::Edit
        | PathVerb::Append
        | PathVerb::SetPermissions
        | PathVerb::MakeFolder
        | PathVerb::Link => false,
    };
    reads_more || !public::can_reach(asked) || !public::is_public(&executor.real_path())
}

/// Previews a step that [`hides`] something from its arguments alone. Returns `None` if its goals
/// are to be previewed instead, and [withheld](withhold).
pub(crate) fn outline(
    request: &Request<'_>,
    step: &Step,
) -> Result<Option<(Entry, Scope)>, Problem> {
    let (mut entry, scope) = if let Action::Run(run) = &step.action {
        (run.outline(request.task), run.scope())
    } else if let Some(executor) = path_executor(step) {
        outline_on_path(request, step, executor)?
    } else {
        check_subjects(request, step)?;
        return Ok(None);
    };
    entry.notes.push(NOT_SHOWN.to_owned());
    entry.conditional = true;
    Ok(Some((entry, scope)))
}

fn outline_on_path(
    request: &Request<'_>,
    step: &Step,
    executor: &dyn PathExecutor,
) -> Result<(Entry, Scope), Problem> {
    let asked = executor.path();
    let real = executor.real_path();
    files::refuse_own_data(request.task, &real)?;
    if asked != real && !public::can_reach(asked) {
        return Err(refusal(&format!(
            "{} leads through a link to a private place",
            asked.display()
        )));
    }
    let mut entry = executor.outline_at(request, step, &real)?;
    if executor.verb() == PathVerb::Write {
        entry
            .notes
            .push("it replaces whatever the file holds".to_owned());
    }
    Ok((entry, Scope::Path(real)))
}

/// Checks a step that finds its own paths. An approver must be able to see which they are.
fn check_subjects(request: &Request<'_>, step: &Step) -> Result<(), Problem> {
    let refused = || refusal("it may bear on a private file");
    let is_open = |path: &Path| public::can_list(path) && public::is_public(path);
    if let Action::PutBack(PutBack { only }) | Action::Accept(Accept { only }) = &step.action
        && only
            .iter()
            .any(|name| name.starts_with('/') && !public::can_list(Path::new(name)))
    {
        return Err(refused());
    }
    // This one names the file of which no copy is kept.
    let goals = goals_of(request, step).map_err(|problem| {
        if problem.code() == ErrorCode::NoCopy {
            refused()
        } else {
            problem
        }
    })?;
    let mut paths = goals
        .iter()
        .flat_map(|goal| goal.subjects(request.task))
        .filter_map(Subject::into_path);
    if paths.all(|path| is_open(&path)) {
        Ok(())
    } else {
        Err(refused())
    }
}

/// Checks a step whose path leads through a link that an earlier step changes. Only today's paths
/// can be judged.
pub(crate) fn check_redirect(request: &Request<'_>) -> Result<(), Problem> {
    if request.task.may_read_private() {
        return Ok(());
    }
    let why = "its path leads through a link that an earlier step changes, which needs the class \
               `look-private`; give the real path";
    Err(Problem::new(ErrorCode::Private, why))
}

fn refusal(cause: &str) -> Problem {
    Problem::new(
        ErrorCode::Private,
        format!("{cause}, which needs the class `look-private`; a person who has that can do it"),
    )
}

/// Takes out of a goal's entry all that it has read from files.
pub(crate) fn withhold(task: &Task, step: &Step, goal: &dyn Goal, entry: Entry) -> Entry {
    let path = goal.subjects(task).into_iter().find_map(Subject::into_path);
    let is_named = match (goal.kind(), path) {
        (GoalKind::Missing, _) => false,
        (_, Some(path)) => {
            public::can_list(&path)
                || path_executor(step).is_some_and(|executor| executor.real_path() == path)
        }
        (_, None) => return entry,
    };
    let summary = if is_named {
        entry.summary
    } else {
        "change something in a private folder".to_owned()
    };
    Entry {
        summary,
        diff: String::new(),
        notes: vec![NOT_SHOWN.to_owned()],
        ..entry
    }
}
