//! A path that is to hold a file, a folder, a link or nothing.

mod comments;
mod diff;
mod edits;
mod fresh;
mod obstacles;
pub(crate) mod owners;
mod secrecy;
mod steps;
mod text;
mod validate;

use std::{borrow::Cow, fs, os::unix::fs::MetadataExt, path::PathBuf};

pub(crate) use diff::diff;
use drover_ops::change::Entry;
use drover_platform::{current, filesystem};
use drover_proto::{ErrorCode, limits::MAX_FILE_BYTES, v1::Problem};
use edits::EditMark;
use serde::{Deserialize, Serialize};
pub(crate) use steps::{
    asked_path, check_owner, follows_link, goals, goals_at, outline, real_path,
};
use validate::Validation;

use super::{
    drift,
    goal::{Goal, Plan},
    record::UndoAction,
    run::ChangeRun,
};
use crate::{
    files,
    files::{PathState, PinnedPath, Shape, Stamp},
    protected,
    task::Task,
    validators::overrides,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PathGoal {
    /// Without links, except perhaps the last part.
    pub path: PathBuf,
    pub want: Stamp,
    /// Anything else at the path is somebody's later work, and is left alone.
    pub expect: Option<Stamp>,
    /// Where the content is, within the node's folder, if not in `content`.
    pub backup: Option<PathBuf>,
    /// The backup is of a file that was just as a change had written it.
    #[serde(default)]
    pub was_written: bool,
    #[serde(skip)]
    content: Vec<u8>,
    /// As `USER:GROUP`, for a goal that puts back what was there earlier.
    #[serde(default)]
    owner: String,
    /// That account is gone, and the number in `want` is another's.
    #[serde(skip)]
    awaits_owner: bool,
    /// As it was typed.
    #[serde(skip)]
    asked: Option<PathBuf>,
    #[serde(skip)]
    verb: Option<&'static str>,
    #[serde(skip)]
    validation: Validation,
    #[serde(skip)]
    notes: Vec<String>,
    #[serde(skip)]
    notes_if_reached: Vec<String>,
    #[serde(skip)]
    edit_mark: Option<EditMark>,
    /// It is one of many, whose diffs would bury the rest.
    #[serde(skip)]
    omits_diff: bool,
}

impl PathGoal {
    pub(crate) fn putting_back(
        path: PathBuf,
        want: Stamp,
        owner: String,
        now: Stamp,
        content: Vec<u8>,
    ) -> Self {
        Self {
            path,
            want,
            owner,
            expect: Some(now),
            content,
            validation: Validation::Usual,
            ..Self::default()
        }
    }

    pub(crate) fn outline(&self) -> Entry {
        let verb = self.verb.unwrap_or(if self.want.shape == Shape::Absent {
            "remove"
        } else {
            "put back"
        });
        let protection = [Some(&self.path), self.asked.as_ref()]
            .into_iter()
            .flatten()
            .find_map(|path| protected::protection_of(path));
        let through = self
            .asked
            .as_ref()
            .filter(|asked| **asked != self.path)
            .map(|asked| format!("reached through {}", asked.display()));
        Entry {
            summary: format!("{verb} {}", self.path.display()),
            protected: protection.is_some(),
            notes: protection
                .map(|what| format!("it bears on {what}"))
                .into_iter()
                .chain(through)
                .chain(self.notes.clone())
                .collect(),
            ..Entry::default()
        }
    }

    pub(crate) fn plan<'a>(&'a self, task: &Task) -> Result<Plan<'a>, Problem> {
        files::refuse_own_data(task, &self.path)?;
        let (place, mut entry) = (PinnedPath::exactly(&self.path)?, self.outline());
        let found = place.find(MAX_FILE_BYTES)?;
        let has_drifted = self.asked.is_some() && drift::differs(task, &self.path, &found.stamp);
        if found.stamp == self.want {
            let mut reached = Plan::reached(entry.summary);
            reached.entry.notes = self.notes_if_reached.clone();
            reached.entry.notes.extend(
                has_drifted
                    .then(|| "it counts as drift until `drover drift SEL --accept`".to_owned()),
            );
            return Ok(reached);
        }
        entry.notes.extend(has_drifted.then(|| {
            "it has drifted, and what this leaves of that becomes the new normal".to_owned()
        }));
        if self
            .expect
            .as_ref()
            .is_some_and(|expect| *expect != found.stamp)
        {
            let why = format!(
                "{} has been changed since, so it is left alone; `drover file SEL restore` \
                 overwrites it",
                self.path.display()
            );
            return Err(Problem::new(ErrorCode::ChangedSince, why));
        }
        let rewrites = found.stamp.shape != self.want.shape;
        let content = if rewrites {
            self.content(task)?
        } else {
            Cow::default()
        };
        let in_place = rewrites
            && found.stamp.shape.is_file()
            && self.want.shape.is_file()
            && filesystem::is_mount_point(&self.path);
        obstacles::check(&place, &found.stamp, &self.want, in_place)?;
        // Some file systems only estimate their free space, so an undo always tries.
        if self.asked.is_some() && rewrites && !in_place && self.want.shape != Shape::Absent {
            obstacles::check_space(&place, content.len())?;
        }
        entry.notes.extend(self.differences(&found.stamp));
        if in_place {
            entry
                .notes
                .push("it is a mount point, so it is written in place".to_owned());
        } else if let Some(links @ 2..) = found
            .metadata
            .as_ref()
            .filter(|file| rewrites && file.is_file())
            .map(MetadataExt::nlink)
        {
            entry.notes.push(format!(
                "it has {links} hard links, which will part: the others keep the old content"
            ));
        }
        if rewrites && !self.omits_diff {
            secrecy::describe(self, task, &place, &found, &content, &mut entry);
        }
        let validator = self
            .validation
            .prepare(self, &found, &content, &mut entry)?;
        let observed = format!(
            "{:?}",
            (
                &self.path,
                [&found.stamp, &self.want].map(|stamp| (
                    &stamp.shape,
                    stamp.mode,
                    stamp.uid,
                    stamp.gid
                ))
            )
        );
        Ok(Plan::to(entry, observed, move |change| {
            let earlier = validator
                .as_ref()
                .map(|validator| validator.failure(change.task, &self.path))
                .transpose()?
                .flatten();
            self.replace(change, &place, &found, &content, in_place)?;
            self.edit_mark.iter().try_for_each(EditMark::save)?;
            if let Some(validator) = validator {
                validate::verify(&validator, change, &self.path, earlier)?;
            }
            let is_folder = [&found.stamp, &self.want]
                .iter()
                .any(|stamp| stamp.shape == Shape::Folder);
            let stays = self.want.shape != Shape::Absent;
            if rewrites
                && !is_folder
                && current::service_files().needs_rereading(&self.path, stays)
                && change.task.services.is_present()
            {
                change.task.services.reread_definitions()?;
            }
            if rewrites && self.asked.is_some() {
                for warning in overrides::warnings(&self.path, &found.content, &content) {
                    change.report(&warning);
                }
            }
            Ok(())
        }))
    }

    fn content(&self, task: &Task) -> Result<Cow<'_, [u8]>, Problem> {
        let content = match &self.backup {
            Some(backup) => Cow::Owned(fs::read(task.dir().join(backup)).unwrap_or_default()),
            None => Cow::Borrowed(self.content.as_slice()),
        };
        match &self.want.shape {
            Shape::File { sha256 } if *sha256 != files::digest(&content) => Err(Problem::new(
                ErrorCode::NoBackup,
                format!("the backup of {} is gone or damaged", self.path.display()),
            )),
            _ => Ok(content),
        }
    }

    fn replace(
        &self,
        change: &mut ChangeRun<'_>,
        place: &PinnedPath,
        found: &PathState,
        content: &[u8],
        in_place: bool,
    ) -> Result<(), Problem> {
        let name = self.path.display();
        let mut backup = None;
        if found.stamp.shape.is_file() && !change.undoing {
            change.enter_phase(&format!("backing up {name}"))?;
            backup = Some(change.back_up(&found.content)?);
        }
        // A write in place, or a folder, can be caught between its old and its new state.
        let expect = (!in_place && self.want.shape != Shape::Folder).then(|| self.want.clone());
        change.add_inverse(UndoAction::Restore(Goal::Path(Self {
            path: self.path.clone(),
            want: found.stamp.clone(),
            owner: owners::names(&found.stamp),
            expect,
            backup,
            was_written: drift::is_as_written(change.task, &self.path, &found.stamp),
            ..Self::default()
        })));
        change.enter_phase(&format!(
            "{} {name}",
            if self.want.shape == Shape::Absent {
                "removing"
            } else {
                "writing"
            }
        ))?;
        if place.stamp(MAX_FILE_BYTES)? != found.stamp {
            change.discard_inverses();
            return Err(Problem::new(
                ErrorCode::StalePreview,
                format!("another program changed {name} just now; preview it again"),
            ));
        }
        place
            .replace(&found.stamp, &self.want, content, in_place)
            .map_err(|error| files::io_problem("change", &self.path, error))?;
        change.took_effect();
        place.restore_label(&found.stamp, &self.want)?;
        if place.stamp(MAX_FILE_BYTES)? != self.want {
            return Err(Problem::new(
                ErrorCode::FileFailed,
                format!("{name} does not read back as it was written"),
            ));
        }
        if found.stamp.shape != Shape::Absent && !change.undoing {
            self.expect_in_undo(change);
        }
        Ok(())
    }

    /// Once the path is as wanted, any other state that the undo finds there is somebody's later
    /// work.
    fn expect_in_undo(&self, change: &mut ChangeRun<'_>) {
        if let Some(UndoAction::Restore(Goal::Path(inverse))) = change
            .record
            .inverses
            .last_mut()
            .map(|inverse| &mut inverse.action)
        {
            inverse.expect = Some(self.want.clone());
        }
    }
}
