//! The steps that give a path content, permissions, a folder or a link.

use std::path::Path;

use data_encoding::BASE64;
use drover_ops::change::{
    Entry, Ownership,
    steps::{Append, Edit, Folder, Link, Permissions, Write},
};
use drover_proto::{ErrorCode, v1::Problem};

use super::{
    edits, fresh,
    target::{PathExecutor, Target},
    text,
    text::EditError,
};
use crate::{
    change::{
        context::{Request, Step},
        inspect::diff,
        record::{PathGoal, PathVerb, Validation},
    },
    files,
    files::{Shape, secret},
    task::Task,
};

impl PathExecutor for Write {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn verb(&self) -> PathVerb {
        PathVerb::Write
    }

    fn goals(&self, target: Target<'_>) -> Result<Vec<PathGoal>, Problem> {
        let content = match &self.content {
            Some(text) => target.fill(text)?.into_bytes(),
            None => decode(self)?,
        };
        if let Some(sha256) = &self.if_sha256 {
            target.require_base(sha256, &content)?;
        }
        target.write(content, &self.ownership)
    }

    fn describe(
        &self,
        request: &Request<'_>,
        step: &Step,
        entry: &mut Entry,
    ) -> Result<(), Problem> {
        let new = match &self.content {
            Some(text) => as_lines(request, step, text)?,
            None => decode(self)?,
        };
        show_typed(request.task, &[], &new, entry);
        Ok(())
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}

impl PathExecutor for Edit {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn verb(&self) -> PathVerb {
        PathVerb::Edit
    }

    fn goals(&self, mut target: Target<'_>) -> Result<Vec<PathGoal>, Problem> {
        let old = target.fill(&self.old)?;
        let new = target.fill(&self.new)?;
        // An edit counts as done on little evidence, so that is shown.
        if let Some(line) = text::line_around(&target.found.content, &new)
            && !target.is_secret()
        {
            target
                .goal
                .notes_if_reached
                .push(format!("the new text is in the line: {line}"));
        }
        if new.is_empty() {
            target
                .goal
                .notes_if_reached
                .push("the text to remove is not there".to_owned());
        }
        let mark_for = |evidence: &str| {
            edits::mark(
                target.request.task,
                &target.place.path,
                &old,
                &new,
                evidence,
            )
        };
        let edited = match text::edit(&target.found.content, &old, &new) {
            Ok(edited) => {
                // The edited file may not show that the edit has been made.
                if let Err(doubt) = text::edit(&edited, &old, &new) {
                    target.goal.edit_mark = doubt.evidence().map(mark_for);
                }
                Ok(edited)
            }
            Err(doubt) if doubt.evidence().is_some_and(|word| mark_for(word).exists()) => {
                Ok(target.found.content.clone())
            }
            unclear => unclear,
        };
        rewrite(target, edited)
    }

    fn describe(
        &self,
        request: &Request<'_>,
        step: &Step,
        entry: &mut Entry,
    ) -> Result<(), Problem> {
        let old = as_lines(request, step, &self.old)?;
        let new = as_lines(request, step, &self.new)?;
        show_typed(request.task, &old, &new, entry);
        Ok(())
    }
}

impl PathExecutor for Append {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn verb(&self) -> PathVerb {
        PathVerb::Append
    }

    fn goals(&self, target: Target<'_>) -> Result<Vec<PathGoal>, Problem> {
        let appended = text::append(&target.found.content, &target.fill(&self.line)?);
        rewrite(target, Ok(appended))
    }

    fn describe(
        &self,
        request: &Request<'_>,
        step: &Step,
        entry: &mut Entry,
    ) -> Result<(), Problem> {
        let new = as_lines(request, step, &self.line)?;
        show_typed(request.task, &[], &new, entry);
        Ok(())
    }
}

impl PathExecutor for Permissions {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn verb(&self) -> PathVerb {
        PathVerb::SetPermissions
    }

    fn goals(&self, target: Target<'_>) -> Result<Vec<PathGoal>, Problem> {
        target.require(&["file", "folder"])?;
        Ok(vec![PathGoal {
            want: target.stamp(target.found.stamp.shape.clone(), 0, &self.ownership)?,
            ..target.goal
        }])
    }

    fn describe(
        &self,
        _request: &Request<'_>,
        _step: &Step,
        _entry: &mut Entry,
    ) -> Result<(), Problem> {
        Ok(())
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}

impl PathExecutor for Folder {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn verb(&self) -> PathVerb {
        PathVerb::MakeFolder
    }

    fn goals(&self, target: Target<'_>) -> Result<Vec<PathGoal>, Problem> {
        if target.place.has_folder() {
            target.require(&["folder", "nothing"])?;
        }
        let missing = target
            .place
            .path
            .ancestors()
            .skip(1)
            .take_while(|above| !above.exists());
        let above = |path: &Path| PathGoal {
            path: path.to_owned(),
            want: fresh::stamp(path, Shape::Folder, 0o777),
            verb: target.goal.verb,
            ..PathGoal::default()
        };
        let mut goals: Vec<PathGoal> = missing.map(above).collect();
        goals.reverse();
        goals.push(PathGoal {
            want: target.stamp(Shape::Folder, 0o777, &self.ownership)?,
            validation: Validation::None,
            ..target.goal
        });
        Ok(goals)
    }

    fn describe(
        &self,
        _request: &Request<'_>,
        _step: &Step,
        _entry: &mut Entry,
    ) -> Result<(), Problem> {
        Ok(())
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}

impl PathExecutor for Link {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn verb(&self) -> PathVerb {
        PathVerb::Link
    }

    fn goals(&self, mut target: Target<'_>) -> Result<Vec<PathGoal>, Problem> {
        target.require(&["link", "nothing"])?;
        let destination = target.place.path.with_file_name("").join(&self.target);
        // Whether a path exists can itself be private.
        if target.request.task.may_read_private() && !destination.exists() {
            target
                .goal
                .notes
                .push(format!("there is no {} yet", self.target));
        }
        let shape = Shape::Link {
            target: self.target.clone().into(),
        };
        Ok(vec![PathGoal {
            want: target.stamp(shape, 0o777, &Ownership::default())?,
            ..target.goal
        }])
    }

    fn describe(
        &self,
        _request: &Request<'_>,
        _step: &Step,
        entry: &mut Entry,
    ) -> Result<(), Problem> {
        entry.notes.push(format!("to {}", self.target));
        Ok(())
    }
}

fn decode(write: &Write) -> Result<Vec<u8>, Problem> {
    BASE64
        .decode(write.base64.as_deref().unwrap_or_default().as_bytes())
        .map_err(Problem::invalid)
}

/// Fills a text in, and ends it with one newline, so that a diff shows it as whole lines.
fn as_lines(request: &Request<'_>, step: &Step, text: &str) -> Result<Vec<u8>, Problem> {
    let filled = request.fill(step, text)?;
    Ok(format!("{}\n", filled.trim_end_matches('\n')).into_bytes())
}

fn show_typed(task: &Task, old: &[u8], new: &[u8], entry: &mut Entry) {
    if !secret::holds_private_key(new) {
        entry.diff = diff::unified(task, old, new);
    }
}

/// Writes content that has been made from the file's own.
fn rewrite(
    target: Target<'_>,
    edited: Result<Vec<u8>, EditError>,
) -> Result<Vec<PathGoal>, Problem> {
    target.require(&["file"])?;
    if edited.as_ref() != Ok(&target.found.content) && target.is_secret() {
        let why = "holds secrets, so it can only be written whole; use `write`, with \
                   `{{secret:NAME}}` for each";
        return Err(target.impossible(ErrorCode::SecretFile, why));
    }
    if !files::is_text(&target.found.content) {
        return Err(target.impossible(
            ErrorCode::NotText,
            "is not text, so it can only be written whole",
        ));
    }
    match edited {
        Ok(content) => target.write(content, &Ownership::default()),
        Err(error @ EditError::Repeated(_)) => {
            Err(target.impossible(ErrorCode::TextAmbiguous, error))
        }
        Err(error) => Err(target.impossible(ErrorCode::TextNotFound, error)),
    }
}
