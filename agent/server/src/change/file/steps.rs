//! What each kind of step on a path wants there, given what is there now.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use data_encoding::BASE64;
use drover_ops::change::{Action, Entry, Ownership, Step, parse_mode};
use drover_proto::{ErrorCode, limits::MAX_FILE_BYTES, v1::Problem};

use super::{
    PathGoal, diff,
    edits::EditMark,
    fresh,
    owners::{group_id, user_id},
    text,
    text::EditError,
    validate::Validation,
};
use crate::{
    change::{expand::Steps, record::Record},
    files,
    files::{PathState, PinnedPath, Shape, Stamp, private, public, secret},
};

const MAX_REMOVED: usize = 500;
/// A digest or a signature of the content, which other content must not inherit.
const IMA: &str = "security.ima";

/// The step's path and verb, and whether it acts on what a link there leads to.
fn target(action: &Action) -> Option<(&Path, &'static str, bool)> {
    let (path, verb, follow) = match action {
        Action::Write { path, .. } => (path, "write", true),
        Action::Edit { path, .. } => (path, "edit", true),
        Action::Append { path, .. } => (path, "append to", true),
        Action::Permissions { path, .. } => (path, "set permissions of", true),
        Action::Folder { path, .. } => (path, "make folder", true),
        Action::Restore { path, .. } => (path, "restore", true),
        Action::Link { path, .. } => (path, "link", false),
        Action::Remove { path, .. } => (path, "remove", false),
        _ => return None,
    };
    Some((Path::new(path), verb, follow))
}

/// As it was typed, if the step is on a path.
pub(crate) fn asked_path(step: &Step) -> Option<&Path> {
    Some(target(&step.action)?.0)
}

/// Whether the step acts on what a link at its path leads to, and not on the link.
pub(crate) fn follows_link(step: &Step) -> bool {
    target(&step.action).is_some_and(|(_, _, follow)| follow)
}

/// With its links resolved, if the step is on a path.
pub(crate) fn real_path(step: &Step) -> Option<PathBuf> {
    let (asked, _, follow) = target(&step.action)?;
    Some(PinnedPath::resolve(asked, follow).map_or_else(|_| asked.to_owned(), |place| place.path))
}

/// That the owner and the group which a step names are known here.
pub(crate) fn check_owner(step: &Step) -> Result<(), Problem> {
    if let Action::Write { ownership, .. }
    | Action::Permissions { ownership, .. }
    | Action::Folder { ownership, .. } = &step.action
    {
        ownership.owner.as_deref().map(user_id).transpose()?;
        ownership.group.as_deref().map(group_id).transpose()?;
    }
    Ok(())
}

/// From its arguments alone. `path` is the real one.
pub(crate) fn outline(steps: &Steps<'_>, step: &Step, path: &Path) -> Option<Entry> {
    let (asked, verb, _) = target(&step.action)?;
    let mut entry = PathGoal {
        path: path.to_owned(),
        asked: Some(asked.to_owned()),
        verb: Some(verb),
        ..PathGoal::default()
    }
    .outline();
    let lines = |text: &str| {
        steps
            .fill(step, text)
            .map(|text| format!("{}\n", text.trim_end_matches('\n')).into_bytes())
            .unwrap_or_default()
    };
    let (old, new) = match &step.action {
        Action::Write {
            content: Some(text),
            ..
        }
        | Action::Append { line: text, .. } => (Vec::new(), lines(text)),
        Action::Write {
            base64: Some(bytes),
            ..
        } => (
            Vec::new(),
            BASE64.decode(bytes.as_bytes()).unwrap_or_default(),
        ),
        Action::Edit { old, new, .. } => (lines(old), lines(new)),
        _ => Default::default(),
    };
    if !secret::holds_private_key(&new) {
        entry.diff = diff::unified(steps.task, &old, &new);
    }
    match &step.action {
        Action::Link { target, .. } => entry.notes.push(format!("to {target}")),
        Action::Write { ownership, .. }
        | Action::Permissions { ownership, .. }
        | Action::Folder { ownership, .. } => {
            let given = [
                ("mode", &ownership.mode),
                ("owner", &ownership.owner),
                ("group", &ownership.group),
            ];
            entry.notes.extend(
                given
                    .into_iter()
                    .filter_map(|(what, value)| Some(format!("{what} {}", value.as_ref()?))),
            );
        }
        _ => {}
    }
    Some(entry)
}

pub(crate) fn goals(steps: &Steps<'_>, step: &Step) -> Result<Vec<PathGoal>, Problem> {
    let Some((asked, _, follow)) = target(&step.action) else {
        return Ok(Vec::new());
    };
    goals_at(steps, step, PinnedPath::resolve(asked, follow)?)
}

pub(crate) fn goals_at(
    steps: &Steps<'_>,
    step: &Step,
    place: PinnedPath,
) -> Result<Vec<PathGoal>, Problem> {
    let Some((asked, verb, _)) = target(&step.action) else {
        return Ok(Vec::new());
    };
    files::refuse_own_data(steps.task, &place.path)?;
    let found = place.find(MAX_FILE_BYTES)?;
    let goal = PathGoal {
        path: place.path.clone(),
        expect: Some(found.stamp.clone()),
        asked: Some(asked.to_owned()),
        verb: Some(verb),
        validation: Validation::asked(step.validate.as_deref()),
        ..PathGoal::default()
    };
    let target_path = Target {
        steps,
        asked,
        place,
        found,
        goal,
    };
    let fill = |text: &str| steps.fill(step, text);
    match &step.action {
        Action::Write {
            content,
            base64,
            if_sha256,
            ownership,
            ..
        } => {
            let content = match content {
                Some(text) => fill(text)?.into_bytes(),
                None => BASE64
                    .decode(base64.as_deref().unwrap_or_default().as_bytes())
                    .map_err(Problem::invalid)?,
            };
            if let Some(sha256) = if_sha256 {
                target_path.require_base(sha256, &content)?;
            }
            target_path.write(content, ownership)
        }
        Action::Edit { old, new, .. } => target_path.edit(&fill(old)?, &fill(new)?),
        Action::Append { line, .. } => {
            let appended = text::append(&target_path.found.content, &fill(line)?);
            target_path.rewrite(Ok(appended))
        }
        Action::Permissions { ownership, .. } => target_path.set_permissions(ownership),
        Action::Folder { ownership, .. } => target_path.make_folder(ownership),
        Action::Link { target, .. } => target_path.link(target),
        Action::Remove { recursive, .. } => target_path.remove(*recursive),
        Action::Restore { job, .. } => target_path.restore(job.as_deref()),
        _ => Ok(Vec::new()),
    }
}

struct Target<'a> {
    steps: &'a Steps<'a>,
    asked: &'a Path,
    place: PinnedPath,
    found: PathState,
    goal: PathGoal,
}

type Goals = Result<Vec<PathGoal>, Problem>;

impl Target<'_> {
    fn impossible(&self, code: ErrorCode, why: impl std::fmt::Display) -> Problem {
        Problem::new(code, format!("{} {why}", self.place.path.display()))
    }

    /// `nouns` are what may be there.
    fn require(&self, nouns: &[&str]) -> Result<(), Problem> {
        match self.found.stamp.shape.noun() {
            "nothing" if !nouns.contains(&"nothing") => {
                Err(self.impossible(ErrorCode::NotFound, "does not exist; check the path"))
            }
            "nothing" if !self.place.has_folder() => Err(self.impossible(
                ErrorCode::NoSuchFolder,
                "is in a folder that does not exist; make that first",
            )),
            noun if !nouns.contains(&noun) => Err(self.impossible(
                ErrorCode::WrongKind,
                format!("is a {noun}, not a {}; check the path", nouns[0]),
            )),
            _ => Ok(()),
        }
    }

    /// Refuses a file that is neither what the new content was made from, nor that content already.
    fn require_base(&self, sha256: &str, content: &[u8]) -> Result<(), Problem> {
        // Otherwise a checksum would test a guess at what the job may not read.
        let task = self.steps.task;
        let is_public = public::can_reach(self.asked) && public::is_public(&self.place.path);
        if !is_public && !task.may_read_private() {
            return Err(private::refusal(self.asked.display()));
        }
        if files::is_secret(task, self.asked, &self.place, &self.found) {
            return Err(self.impossible(
                ErrorCode::SecretFile,
                "holds secrets, so it is not compared; leave out `if_sha256`",
            ));
        }
        match &self.found.stamp.shape {
            Shape::File { sha256: now }
                if now.eq_ignore_ascii_case(sha256) || self.found.content == content =>
            {
                Ok(())
            }
            _ => Err(self.impossible(
                ErrorCode::ChangedSince,
                "has changed since this edit began, so it is left alone; start again from what it \
                 holds now",
            )),
        }
    }

    /// What is there keeps all that the step does not name.
    fn stamp(&self, shape: Shape, mode: u32, ownership: &Ownership) -> Result<Stamp, Problem> {
        let base = if self.found.stamp.shape == Shape::Absent {
            fresh::stamp(&self.place.path, shape.clone(), mode)
        } else {
            self.found.stamp.clone()
        };
        let mut attributes = base.attributes;
        if shape != base.shape
            && let Some(attributes) = &mut attributes
        {
            attributes.retain(|(name, _)| name != IMA);
        }
        Ok(Stamp {
            shape,
            mode: ownership
                .mode
                .as_deref()
                .map_or(Ok(base.mode), parse_mode)
                .map_err(Problem::invalid)?,
            uid: ownership.owner.as_deref().map_or(Ok(base.uid), user_id)?,
            gid: ownership.group.as_deref().map_or(Ok(base.gid), group_id)?,
            attributes,
        })
    }

    fn write(mut self, content: Vec<u8>, ownership: &Ownership) -> Goals {
        self.require(&["file", "nothing"])?;
        if content.len() > MAX_FILE_BYTES {
            return Err(self.impossible(
                ErrorCode::TooLarge,
                format!("would be larger than {} MiB", MAX_FILE_BYTES >> 20),
            ));
        }
        // A diff does not show line ends.
        if files::is_text(&content) && files::is_text(&self.found.content) {
            match (
                text::line_ends(&self.found.content),
                text::line_ends(&content),
            ) {
                (Some(old), Some(new)) if old != new => {
                    self.goal.notes.push(format!("line ends {old} → {new}"))
                }
                _ => {}
            }
        }
        let mode = if files::is_secret_content(self.steps.task, &self.place.path, &content) {
            0o600
        } else {
            0o644
        };
        let want = self.stamp(
            Shape::File {
                sha256: files::digest(&content),
            },
            mode,
            ownership,
        )?;
        let goal = PathGoal {
            want,
            content,
            ..self.goal
        };
        goal.validation.refuse_ignored(&goal)?;
        Ok(vec![goal])
    }

    fn edit(mut self, old: &str, new: &str) -> Goals {
        let (task, path) = (self.steps.task, self.place.path.clone());
        let mark = |word: &str| EditMark::of(task, &path, old, new, word);
        // An edit counts as done on little evidence, so that is shown.
        let line = text::line_around(&self.found.content, new)
            .filter(|_| !files::is_secret(task, self.asked, &self.place, &self.found));
        self.goal
            .notes_if_reached
            .extend(line.map(|line| format!("the new text is in the line: {line}")));
        self.goal.notes_if_reached.extend(
            new.is_empty()
                .then(|| "the text to remove is not there".to_owned()),
        );
        let edited = match text::edit(&self.found.content, old, new) {
            Ok(edited) => {
                // The edited file may not show that the edit has been made.
                let doubt = text::edit(&edited, old, new).err();
                self.goal.edit_mark = doubt.and_then(|doubt| doubt.evidence().map(mark));
                Ok(edited)
            }
            Err(doubt) if doubt.evidence().is_some_and(|word| mark(word).exists()) => {
                Ok(self.found.content.clone())
            }
            unclear => unclear,
        };
        self.rewrite(edited)
    }

    fn rewrite(self, edited: Result<Vec<u8>, EditError>) -> Goals {
        self.require(&["file"])?;
        if edited.as_ref() != Ok(&self.found.content)
            && files::is_secret(self.steps.task, self.asked, &self.place, &self.found)
        {
            return Err(self.impossible(
                ErrorCode::SecretFile,
                "holds secrets, so it can only be written whole; use `write`, with \
                 `{{secret:NAME}}` for each",
            ));
        }
        if !files::is_text(&self.found.content) {
            return Err(self.impossible(
                ErrorCode::NotText,
                "is not text, so it can only be written whole",
            ));
        }
        match edited {
            Ok(content) => self.write(content, &Ownership::default()),
            Err(EditError::Absent) => Err(self.impossible(
                ErrorCode::TextNotFound,
                "holds neither the old text nor the new; look at the file",
            )),
            Err(EditError::InComment) => Err(self.impossible(
                ErrorCode::TextNotFound,
                "does not hold the old text, and has the new only in a comment; look at the file",
            )),
            Err(EditError::InWord(word)) => Err(self.impossible(
                ErrorCode::TextNotFound,
                format!(
                    "does not hold the old text, and has the new only within {word:?}; if that is \
                     right, give all of that"
                ),
            )),
            Err(EditError::OldInComment) => Err(self.impossible(
                ErrorCode::TextNotFound,
                "holds the old text only in a comment, where it sets nothing; begin the old text \
                 with the comment's mark",
            )),
            Err(EditError::OldInWord(word)) => Err(self.impossible(
                ErrorCode::TextNotFound,
                format!(
                    "holds the old text only within {word:?}; if that is what to change, give \
                     whole words"
                ),
            )),
            Err(EditError::Respelt) => Err(self.impossible(
                ErrorCode::TextNotFound,
                "holds the old text only with other spaces, tabs or letter case; give it exactly \
                 as it is there",
            )),
            Err(EditError::Repeated(times)) => Err(self.impossible(
                ErrorCode::TextAmbiguous,
                format!("holds the old text {times} times; give more of what surrounds it"),
            )),
        }
    }

    fn set_permissions(self, ownership: &Ownership) -> Goals {
        self.require(&["file", "folder"])?;
        Ok(vec![PathGoal {
            want: self.stamp(self.found.stamp.shape.clone(), 0, ownership)?,
            ..self.goal
        }])
    }

    fn make_folder(self, ownership: &Ownership) -> Goals {
        if self.place.has_folder() {
            self.require(&["folder", "nothing"])?;
        }
        let missing = self
            .place
            .path
            .ancestors()
            .skip(1)
            .take_while(|above| !above.exists());
        let above = |path: &Path| PathGoal {
            path: path.to_owned(),
            want: fresh::stamp(path, Shape::Folder, 0o777),
            verb: self.goal.verb,
            ..PathGoal::default()
        };
        let mut goals: Vec<PathGoal> = missing.map(above).collect();
        goals.reverse();
        goals.push(PathGoal {
            want: self.stamp(Shape::Folder, 0o777, ownership)?,
            validation: Validation::None,
            ..self.goal
        });
        Ok(goals)
    }

    fn link(mut self, target: &str) -> Goals {
        self.require(&["link", "nothing"])?;
        // Whether a path exists can itself be private.
        if self.steps.task.may_read_private()
            && !self.place.path.with_file_name("").join(target).exists()
        {
            self.goal.notes.push(format!("there is no {target} yet"));
        }
        Ok(vec![PathGoal {
            want: self.stamp(
                Shape::Link {
                    target: target.into(),
                },
                0o777,
                &Ownership::default(),
            )?,
            ..self.goal
        }])
    }

    fn remove(self, recursive: bool) -> Goals {
        let mut goals = Vec::new();
        if self.found.stamp.shape != Shape::Absent {
            self.require(&["file", "link", "folder"])?;
        }
        if self.found.stamp.shape == Shape::Folder {
            self.gather(&self.place.path, &mut goals)?;
            goals.reverse();
        }
        if !goals.is_empty() && !recursive {
            return Err(self.impossible(
                ErrorCode::NotEmpty,
                "is a folder that is not empty; say `recursive` to remove what it holds too",
            ));
        }
        goals.push(self.goal);
        Ok(goals)
    }

    /// Each folder comes before what it holds.
    fn gather(&self, folder: &Path, goals: &mut Vec<PathGoal>) -> Result<(), Problem> {
        let listed = fs::read_dir(folder).and_then(|entries| {
            entries
                .take(MAX_REMOVED + 1)
                .map(|entry| entry.and_then(|entry| Ok((entry.path(), entry.file_type()?))))
                .collect()
        });
        let mut entries: Vec<(PathBuf, fs::FileType)> =
            listed.map_err(|error| files::io_problem("list", folder, error))?;
        entries.sort_by(|a, b| b.0.cmp(&a.0));
        for (path, kind) in entries {
            if goals.len() == MAX_REMOVED {
                let why =
                    format!("holds more than {MAX_REMOVED} entries; remove it with a command");
                return Err(self.impossible(ErrorCode::TooLarge, why));
            }
            if !(kind.is_file() || kind.is_dir() || kind.is_symlink()) || path.to_str().is_none() {
                let why = format!(
                    "holds {}, which cannot be backed up; remove that with a command",
                    path.display()
                );
                return Err(self.impossible(ErrorCode::TooLarge, why));
            }
            goals.push(PathGoal {
                path: path.clone(),
                omits_diff: true,
                ..PathGoal::default()
            });
            if kind.is_dir() {
                self.gather(&path, goals)?;
            }
        }
        Ok(())
    }

    fn restore(self, job: Option<&str>) -> Goals {
        // A link that a change made or removed is restored as the link.
        let paths = [
            self.place.path.clone(),
            PinnedPath::resolve(self.asked, false)?.path,
        ];
        let records = Record::all(self.steps.task.dir(), job.unwrap_or_default());
        let mut kept = records
            .iter()
            .filter(|record| job.is_some() || !record.undone);
        let found = kept.find_map(|record| {
            Some((
                record,
                record
                    .path_inverses()
                    .find(|inverse| paths.contains(&inverse.path))?,
            ))
        });
        let (record, old) = found.ok_or_else(|| {
            self.impossible(
                ErrorCode::NoBackup,
                "has no such backup; `drover look SEL backups` lists them",
            )
        })?;
        let notes = vec![format!("as it was before {}", record.job)];
        // A folder comes back with what the change took from it, in the order of an undo.
        let mut seen = BTreeSet::new();
        let mut within: Vec<&PathGoal> = record
            .path_inverses()
            .filter(|inverse| inverse.path.starts_with(&old.path) && seen.insert(&inverse.path))
            .collect();
        within.reverse();
        let restoring = |inverse: &PathGoal| {
            let PathGoal {
                path,
                want,
                owner,
                backup,
                was_written,
                ..
            } = inverse.clone();
            let base = if path == old.path {
                PathGoal {
                    notes: notes.clone(),
                    ..self.goal.clone()
                }
            } else {
                PathGoal::default()
            };
            let mut goal = PathGoal {
                path,
                want,
                owner,
                backup,
                was_written,
                expect: None,
                ..base
            };
            goal.follow_owner().map(|()| goal)
        };
        within.into_iter().map(restoring).collect()
    }
}
