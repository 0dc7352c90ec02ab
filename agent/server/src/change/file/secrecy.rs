//! What a preview may show of a file that is secret, or that holds a secret from the vault.

use std::path::Path;

use drover_proto::change::{Entry, placeholders};
use memchr::memmem;

use super::{PathGoal, diff};
use crate::{
    change::drift::{self, Subject},
    files::{self, Found, Place},
    system::floor,
    task::Task,
};

const READ_BY_OTHERS: u32 = 0o004;

/// Gives the entry its diff, or says why a part of that is left out.
pub(super) fn describe(goal: &PathGoal, task: &Task, place: &Place, found: &Found, content: &[u8], entry: &mut Entry) {
    let asked = goal.asked.as_ref().unwrap_or(&goal.path);
    let holds_secret = task.masks.occur_in(content);
    if holds_secret && goal.want.mode & READ_BY_OTHERS != 0 {
        entry.notes.push(format!("it will hold a secret that every user can read, with mode {:04o}", goal.want.mode));
    }
    if holds_secret && masks_suffice(task, [asked, &goal.path], found, content) {
        entry.notes.extend(changed_values(task, &found.content, content));
        entry.diff = diff(task, &found.content, content);
        return;
    }

    // What a secret replaces is most often the secret before it.
    let hides_old = !found.content.is_empty()
        && (holds_secret && goal.verb == Some("write")
            || files::is_secret(task, asked, place, found)
            || drift::was_left_secret(task, &Subject::Path(goal.path.clone())));
    // What an operator has typed may be shown back, but not what comes from the node.
    let hides_new = floor::holds_private_key(content)
        || hides_old && matches!(goal.verb, Some("edit" | "append to"))
        || goal.backup.is_some() && (hides_old || files::is_secret_content(task, &goal.path, content));
    entry.notes.extend(hides_old.then(|| "its old content is secret, and not shown".to_owned()));
    entry.notes.extend(hides_new.then(|| "its new content is secret, and not shown".to_owned()));
    if !hides_new {
        entry.diff = diff(task, if hides_old { &[] } else { &found.content }, content);
    }
}

/// Whether both versions hold the same known secrets, and nothing else marks the file as secret.
/// Where one version lacks a secret that the other has, it may hold an earlier value that no mask knows.
fn masks_suffice(task: &Task, names: [&Path; 2], found: &Found, content: &[u8]) -> bool {
    let is_secret_anyway = |version: &[u8]| {
        floor::holds_private_key(version) || names.iter().any(|name| floor::is_secret_file(name, version))
    };
    !is_secret_anyway(&found.content)
        && !is_secret_anyway(content)
        && !found.metadata.as_ref().is_some_and(floor::is_secret_inode)
        && task.masks.masker.count_in(&found.content) == task.masks.masker.count_in(content)
}

/// A secret's old and new values have the same mask, so the diff does not show that it changes.
fn changed_values(task: &Task, old: &[u8], new: &[u8]) -> Vec<String> {
    let mut notes = Vec::new();
    for (name, value) in task.spec.beside.iter().flat_map(|beside| &beside.secrets) {
        if memmem::find(new, value.as_bytes()).is_some() && memmem::find(old, value.as_bytes()).is_none() {
            notes.push(format!("{} gets a new value", placeholders::of_secret(name)));
        }
    }
    notes
}
