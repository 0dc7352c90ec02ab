//! What a preview may show of a file that is secret, or that holds a secret from the vault.

use std::{collections::BTreeSet, path::Path};

use drover_ops::change::Entry;

use crate::{
    change::{
        drift::baselines,
        inspect::diff,
        record::{PathGoal, PathVerb, Subject},
    },
    files,
    files::{PathState, PinnedPath, secret},
    task::Task,
};

const READ_BY_OTHERS: u32 = 0o004;

/// Gives the entry its diff, or says why a part of that is left out.
pub(crate) fn describe(
    goal: &PathGoal,
    task: &Task,
    place: &PinnedPath,
    found: &PathState,
    content: &[u8],
    entry: &mut Entry,
) {
    let asked = goal.asked.as_ref().unwrap_or(&goal.path);
    let is_typed = goal.asked.is_some() && goal.backup.is_none();
    let compare = if is_typed {
        diff::to_typed
    } else {
        diff::of_versions
    };
    let holds_secret = task.masks.occur_in(content);
    if holds_secret {
        warn_of_secret(goal, entry);
        // Unless a change wrote each version whole, somebody may have added a password that no mask
        // knows.
        let are_known = (goal.backup.is_none() || goal.was_written)
            && baselines::is_as_written(task, &goal.path, &found.stamp);
        if are_known
            && !is_secret_anyway([asked, &goal.path], found, content)
            && let Some(changed) = changed_secrets(task, &found.content, content)
        {
            let which = if goal.backup.is_some() {
                "an earlier value back"
            } else {
                "a new value"
            };
            for name in changed {
                entry.notes.push(format!("{name} gets {which}"));
            }
            entry.diff = compare(task, &found.content, content);
            return;
        }
    }
    // What a secret replaces is most often the secret before it.
    let hides_old = !found.content.is_empty()
        && (holds_secret && goal.verb == Some(PathVerb::Write)
            || files::is_secret(task, asked, place, found)
            || baselines::was_left_secret(task, &Subject::Path(goal.path.clone())));
    // What an operator has typed may be shown back, but not what comes from the node.
    let hides_new = secret::holds_private_key(content)
        || hides_old && goal.is_edit()
        || goal.backup.is_some()
            && (hides_old || files::is_secret_content(task, &goal.path, content));
    if hides_old {
        entry
            .notes
            .push("its old content is secret, and not shown".to_owned());
    }
    if hides_new {
        entry
            .notes
            .push("its new content is secret, and not shown".to_owned());
    } else {
        entry.diff = compare(task, if hides_old { &[] } else { &found.content }, content);
    }
}

fn warn_of_secret(goal: &PathGoal, entry: &mut Entry) {
    if goal.want.mode & READ_BY_OTHERS != 0 {
        entry.notes.push(format!(
            "it will hold a secret that every user can read, with mode {:04o}",
            goal.want.mode
        ));
    }
    if goal.is_edit() {
        let note =
            "once it holds a secret it can only be written whole, so prefer a file of its own";
        entry.notes.push(note.to_owned());
    }
}

/// Whether something other than the vault's values marks either version as secret.
fn is_secret_anyway(names: [&Path; 2], found: &PathState, content: &[u8]) -> bool {
    let is_secret = |version: &[u8]| {
        secret::holds_private_key(version)
            || names
                .iter()
                .any(|name| secret::is_secret_file(name, version))
    };
    is_secret(&found.content)
        || is_secret(content)
        || found.metadata.as_ref().is_some_and(secret::is_secret_inode)
}

/// A secret's old and new values have the same mask, so the diff does not show that it changes.
/// Returns `None` if one version lacks a secret that the other has, since it may hold an earlier
/// value that no mask knows.
fn changed_secrets<'a>(task: &'a Task, old: &[u8], new: &[u8]) -> Option<BTreeSet<&'a str>> {
    let [old, new] = [old, new].map(|version| task.masks.masker.found_in(version));
    let are_the_same = old
        .iter()
        .map(|(name, _)| name)
        .eq(new.iter().map(|(name, _)| name));
    are_the_same.then(|| {
        old.into_iter()
            .zip(new)
            .filter(|(old, new)| old != new)
            .map(|(_, new)| new.0)
            .collect()
    })
}
