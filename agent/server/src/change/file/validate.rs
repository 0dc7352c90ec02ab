//! Whether a changed file still suits the program that reads it.

use std::path::Path;

use drover_proto::{change::Entry, v1::Problem};

use super::PathGoal;
use crate::{
    change::doing::Doing,
    files::Found,
    system::{program::Program, validators},
    task::Task,
};

#[derive(Clone, Default)]
pub(super) enum Validation {
    /// An undo passes through states that need not be valid.
    #[default]
    None,
    Usual,
    Command(String),
}

/// A shell command.
pub(super) struct Validator(String);

impl Validation {
    pub(super) fn asked(text: Option<&str>) -> Self {
        match text {
            None => Self::Usual,
            Some(text) if text.eq_ignore_ascii_case("none") => Self::None,
            Some(command) => Self::Command(command.to_owned()),
        }
    }

    /// Checks what can be checked before writing, and gives what must run after.
    pub(super) fn prepare(
        &self,
        goal: &PathGoal,
        found: &Found,
        content: &[u8],
        entry: &mut Entry,
    ) -> Result<Option<Validator>, Problem> {
        let stays = goal.want.shape.is_file();
        let command = match self {
            Self::None => None,
            Self::Command(command) => Some(command.clone()),
            Self::Usual => {
                if stays
                    && found.stamp.shape != goal.want.shape
                    && goal.path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
                {
                    check_json(goal, found, content, entry)?;
                }
                [Some(&goal.path), goal.asked.as_ref()]
                    .into_iter()
                    .flatten()
                    .find_map(|path| validators::usual(path, stays))
                    .map(str::to_owned)
            }
        };
        entry.notes.extend(command.as_ref().map(|command| format!("checked by: {command}")));
        Ok(command.map(Validator))
    }
}

fn check_json(goal: &PathGoal, found: &Found, content: &[u8], entry: &mut Entry) -> Result<(), Problem> {
    let flaw = |content: &[u8]| {
        let bare = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
        serde_json::from_slice::<serde::de::IgnoredAny>(bare).err().map(|error| error.to_string())
    };
    match (flaw(content), flaw(&found.content).filter(|_| found.stamp.shape.is_file())) {
        (None, _) => {}
        (Some(after), Some(before)) if validators::are_alike(&before, &after) => {
            entry.notes.push(format!("it is not JSON, before or after: {after}"))
        }
        (Some(after), _) => {
            let why =
                format!("{} would not be JSON ({after}); correct it, or give `validate: none`", goal.path.display());
            return Err(Problem::new("validation_failed", why));
        }
    }
    Ok(())
}

impl Validator {
    /// What it says, if it fails.
    pub(super) fn failure(&self, task: &Task, path: &Path) -> Result<Option<String>, Problem> {
        let ran = Program::script(&self.0, None).env("DROVER_FILE", path).unless(&|| task.check_cancel()).run()?;
        Ok((!ran.status.success()).then_some(ran.stdout))
    }

    /// A change is not blamed for a failure that was there before it. One that says nothing cannot be told from another.
    pub(super) fn judge(&self, doing: &mut Doing<'_>, path: &Path, earlier: Option<String>) -> Result<(), Problem> {
        doing.enter(&format!("validating {}", path.display()))?;
        let Some(said) = self.failure(doing.task, path)? else { return Ok(()) };
        doing.show_output(&said);
        if earlier.as_ref().is_some_and(|earlier| !said.trim().is_empty() && validators::are_alike(earlier, &said)) {
            doing.note(format!("`{}` fails just as it did before the change, which is kept", self.0));
            return Ok(());
        }
        if earlier.is_some() {
            doing.note(
                "it failed before the change too, but not in the same words; `--validate none` skips it".to_owned(),
            );
        }
        Err(Problem::new("validation_failed", format!("`{}` rejects the change to {}", self.0, path.display())))
    }
}
