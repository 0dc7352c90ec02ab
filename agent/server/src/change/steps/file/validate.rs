//! Whether a changed file still suits the program that reads it.

use std::path::Path;

use drover_ops::change::Entry;
use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    change::{
        context::ChangeRun,
        record::{PathGoal, Validation},
    },
    files::PathState,
    validators,
    validators::{Validator, cron, mariadb},
};

impl Validation {
    pub(crate) fn asked(text: Option<&str>) -> Self {
        match text {
            None => Self::Usual,
            Some(text) if text.eq_ignore_ascii_case("none") => Self::None,
            Some(command) => Self::Command(command.to_owned()),
        }
    }

    /// Refuses a file that its reader would pass over in silence, even one that is there already.
    pub(crate) fn refuse_ignored(&self, goal: &PathGoal) -> Result<(), Problem> {
        if !matches!(self, Self::Usual) {
            return Ok(());
        }
        // A reader goes by the name in its own folder, which may be a link's.
        for path in goal.names() {
            let ignored = |reader: &str, why: &str| {
                let why = format!(
                    "{reader} would ignore {}: {why}; correct it, or set `validate` to `none`",
                    path.display()
                );
                Problem::new(ErrorCode::ValidationFailed, why)
            };
            cron::check(path, &goal.want, &goal.content).map_err(|why| ignored("cron", &why))?;
            mariadb::check(path, &goal.want, &goal.content)
                .map_err(|why| ignored("MariaDB or MySQL", &why))?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if path.parent() == Some(Path::new("/etc/sudoers.d"))
                && (name.contains('.') || name.ends_with('~'))
            {
                return Err(ignored("sudo", "its name has a dot in it, or ends in ~"));
            }
        }
        Ok(())
    }

    /// Checks what can be checked before writing, and gives what must run after.
    pub(crate) fn prepare(
        &self,
        goal: &PathGoal,
        found: &PathState,
        content: &[u8],
        entry: &mut Entry,
    ) -> Result<Option<Validator>, Problem> {
        let stays = goal.want.shape.is_file();
        let validator = match self {
            Self::None => None,
            Self::Command(command) => Some(Validator::command(command)),
            Self::Usual => {
                if stays
                    && found.stamp.shape != goal.want.shape
                    && goal
                        .path
                        .extension()
                        .is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
                {
                    check_json(goal, found, content, entry)?;
                }
                goal.names().find_map(|path| validators::usual(path, stays))
            }
        };
        if let Some(validator) = &validator {
            entry.notes.push(format!("checked by: {}", validator.name));
        }
        Ok(validator)
    }
}

fn check_json(
    goal: &PathGoal,
    found: &PathState,
    content: &[u8],
    entry: &mut Entry,
) -> Result<(), Problem> {
    let error_in = |content: &[u8]| {
        let bare = content
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(content);
        serde_json::from_slice::<serde::de::IgnoredAny>(bare)
            .err()
            .map(|error| error.to_string())
    };
    match (
        error_in(content),
        error_in(&found.content).filter(|_| found.stamp.shape.is_file()),
    ) {
        (None, _) => {}
        (Some(after), Some(before)) if validators::are_alike(&before, &after) => entry
            .notes
            .push(format!("it is not JSON, before or after: {after}")),
        (Some(after), _) => {
            let why = format!(
                "{} would not be JSON ({after}); correct it, or set `validate` to `none`",
                goal.path.display()
            );
            return Err(Problem::new(ErrorCode::ValidationFailed, why));
        }
    }
    Ok(())
}

/// A change is not blamed for a failure that was there before it. One that says nothing cannot be
/// told from another.
pub(crate) fn verify(
    validator: &Validator,
    change: &mut ChangeRun<'_>,
    path: &Path,
    earlier: Option<String>,
) -> Result<(), Problem> {
    change.enter_phase(&format!("validating {}", path.display()))?;
    let Some(output) = validator.failure(change.task, path)? else {
        return Ok(());
    };
    change.show_error_output(&output);
    if earlier
        .as_ref()
        .is_some_and(|earlier| !output.trim().is_empty() && validators::are_alike(earlier, &output))
    {
        change.note(format!(
            "`{}` fails just as it did before the change, which is kept",
            validator.name
        ));
        return Ok(());
    }
    if earlier.is_some() {
        change.note(
            "it failed before the change too, but not in the same words; `--validate none` skips \
             it"
            .to_owned(),
        );
    }
    let why = format!(
        "`{}` rejects the change to {}; correct it, or if a later step completes it, set this \
         one's `validate` to `none`",
        validator.name,
        path.display()
    );
    Err(Problem::new(ErrorCode::ValidationFailed, why))
}
