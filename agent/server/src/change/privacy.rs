//! Keeps a change that may not read private files from showing them.
//!
//! A preview needs nobody's approval, and even its outcome would tell whether a file holds some text. So a step on a
//! private file is previewed from its arguments alone.

use drover_proto::change::{Action, Entry, Step};

use super::{drift::Subject, expand::Steps, file, goal::Goal};
use crate::files::public;

const NOT_SHOWN: &str = "what is there may be private, and is not shown without the class `look-private`";

/// Whether the step's goals would show something that the job may not read.
pub(super) fn hides(steps: &Steps<'_>, step: &Step) -> bool {
    if steps.task.may_read_private() {
        return false;
    }
    let Some(asked) = file::asked_path(step) else {
        // These show what files held earlier, when they may have been private.
        return matches!(step.action, Action::Revert { .. } | Action::PutBack { .. } | Action::Accept { .. });
    };
    let reads_more = match step.action {
        Action::Restore { .. } => true,
        Action::Remove { .. } => asked.symlink_metadata().is_ok_and(|found| found.is_dir()),
        _ => false,
    };
    reads_more || !public::can_reach(asked) || !file::real_path(step).is_some_and(|path| public::is_public(&path))
}

/// For an entry that was made from a step's arguments.
pub(super) fn mark(mut entry: Entry) -> Entry {
    entry.notes.push(NOT_SHOWN.to_owned());
    entry
}

/// Takes out of a goal's entry all that it has read from files.
pub(super) fn withhold(goal: &Goal, entry: Entry) -> Entry {
    let is_named = match (goal, goal.subjects().into_iter().find_map(Subject::into_path)) {
        (Goal::Missing(_), _) => false,
        (_, Some(path)) => public::can_list(&path),
        (_, None) => return entry,
    };
    let summary = if is_named { entry.summary } else { "change something in a private folder".to_owned() };
    mark(Entry { summary, diff: String::new(), notes: Vec::new(), ..entry })
}
