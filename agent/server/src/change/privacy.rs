//! Keeps a change that may not read private files from showing them.
//!
//! A preview needs nobody's approval, and even its outcome would tell whether a file holds some
//! text. So a step on a private file is previewed from its arguments alone, and one whose arguments
//! would tell an approver too little is refused.

use std::path::Path;

use drover_ops::change::{Action, Entry, Run, Step};
use drover_proto::{ErrorCode, v1::Problem};

use super::{
    command,
    drift::Subject,
    expand::Steps,
    file,
    goal::{Goal, Scope},
};
use crate::{files, files::public, task::Task};

const NOT_SHOWN: &str =
    "what is there now may be private, and is not shown without the class `look-private`";

/// Whether the step's goals would show something that the job may not read.
pub(crate) fn hides(steps: &Steps<'_>, step: &Step) -> bool {
    if steps.task.may_read_private() {
        return false;
    }
    let Some(asked) = file::asked_path(step) else {
        return match &step.action {
            // These show what files held earlier, when they may have been private.
            Action::Revert { .. } | Action::PutBack { .. } | Action::Accept { .. } => true,
            Action::Run(Run {
                creates: Some(path),
                ..
            }) => !public::can_reach(Path::new(path)),
            _ => false,
        };
    };
    let reads_more = match step.action {
        Action::Restore { .. } => true,
        Action::Remove { .. } => asked.symlink_metadata().is_ok_and(|found| found.is_dir()),
        _ => false,
    };
    reads_more
        || !public::can_reach(asked)
        || !file::real_path(step).is_some_and(|path| public::is_public(&path))
}

/// The preview of a step that [`hides`] something. `None` if its goals are to be previewed, and
/// [withheld](withhold).
pub(crate) fn outline(
    steps: &Steps<'_>,
    index: usize,
    step: &Step,
) -> Result<Option<(Entry, Scope)>, Problem> {
    let (mut entry, scope) = match (&step.action, steps.outline(index, step)) {
        (Action::Run(run), _) => (
            Entry {
                step: index + 1,
                ..command::outline(run)
            },
            Scope::Everything,
        ),
        (_, Some(outline)) => outline,
        (_, None) => return check_subjects(steps, step).map(|()| None),
    };
    if let (Some(asked), Scope::Path(real)) = (file::asked_path(step), &scope) {
        files::refuse_own_data(steps.task, real)?;
        if asked != real && !public::can_reach(asked) {
            return Err(refusal(&format!(
                "{} leads through a link to a private place",
                asked.display()
            )));
        }
    }
    if matches!(step.action, Action::Write { .. }) {
        entry
            .notes
            .push("it replaces whatever the file holds".to_owned());
    }
    entry.notes.push(NOT_SHOWN.to_owned());
    Ok(Some((
        Entry {
            conditional: true,
            ..entry
        },
        scope,
    )))
}

/// For a step that finds its own paths. An approver must be able to see which they are.
fn check_subjects(steps: &Steps<'_>, step: &Step) -> Result<(), Problem> {
    let refused = || refusal("it may bear on a private file");
    let is_open = |path: &Path| public::can_list(path) && public::is_public(path);
    if let Action::PutBack { only } | Action::Accept { only } = &step.action
        && only
            .iter()
            .any(|name| name.starts_with('/') && !public::can_list(Path::new(name)))
    {
        return Err(refused());
    }
    // This one names the file of which no copy is kept.
    let goals = steps.goals(step).map_err(|problem| {
        if problem.code() == ErrorCode::NoCopy {
            refused()
        } else {
            problem
        }
    })?;
    let mut paths = goals
        .iter()
        .flat_map(|goal| goal.subjects(steps.task))
        .filter_map(Subject::into_path);
    if paths.all(|path| is_open(&path)) {
        Ok(())
    } else {
        Err(refused())
    }
}

/// For a step whose path leads through a link that an earlier step changes. Only today's paths can
/// be judged.
pub(crate) fn check_redirect(steps: &Steps<'_>) -> Result<(), Problem> {
    if steps.task.may_read_private() {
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
pub(crate) fn withhold(task: &Task, step: &Step, goal: &Goal, entry: Entry) -> Entry {
    let is_named = match (
        goal,
        goal.subjects(task).into_iter().find_map(Subject::into_path),
    ) {
        (Goal::Missing(_), _) => false,
        (_, Some(path)) => public::can_list(&path) || file::real_path(step) == Some(path),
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
