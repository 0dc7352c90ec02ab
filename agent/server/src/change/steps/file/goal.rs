//! Makes a path hold a file, a folder, a link or nothing.

use std::{borrow::Cow, fs, os::unix::fs::MetadataExt};

use drover_ops::change::Entry;
use drover_platform::{current, filesystem};
use drover_proto::{ErrorCode, limits::MAX_FILE_BYTES, v1::Problem};

use super::{edits, obstacles, secrecy, validate};
use crate::{
    change::{
        context::{ChangeRun, Goal, GoalKind, Plan, Scope, entry_of},
        drift::baselines,
        inspect::owners,
        record::{PathGoal, StoredGoal, Subject, UndoAction},
    },
    files,
    files::{PathState, PinnedPath, Shape},
    protected,
    task::Task,
    validators::{Validator, overrides},
};

impl Goal for PathGoal {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        files::refuse_own_data(task, &self.path)?;
        let place = PinnedPath::exactly(&self.path)?;
        let mut entry = self.outline(task);
        let found = place.find(MAX_FILE_BYTES)?;
        let has_drifted =
            self.asked.is_some() && baselines::differs(task, &self.path, &found.stamp);
        if found.stamp == self.want {
            let mut notes = self.notes_if_reached.clone();
            if has_drifted {
                notes.push("it counts as drift until `drover drift SEL --accept`".to_owned());
            }
            return Ok(Plan::reached_with_notes(entry.summary, notes));
        }
        if has_drifted {
            entry.notes.push(
                "it has drifted, and what this leaves of that becomes the new normal".to_owned(),
            );
        }
        let replacement = Replacement::new(task, self, place, found)?;
        replacement.describe(task, &mut entry);
        let validator =
            self.validation
                .prepare(self, &replacement.found, &replacement.content, &mut entry)?;
        Ok(Plan::to(entry, replacement.observed(), move |change| {
            replacement.carry_out(change, validator.as_ref())
        }))
    }

    fn outline(&self, _task: &Task) -> Entry {
        let verb = match self.verb {
            Some(verb) => verb.words(),
            None if self.want.shape == Shape::Absent => "remove",
            None => "put back",
        };
        let mut entry = entry_of(format!("{verb} {}", self.path.display()));
        if let Some(what) = self.names().find_map(protected::protection_of) {
            entry.protected = true;
            entry.notes.push(format!("it bears on {what}"));
        }
        if let Some(asked) = &self.asked
            && *asked != self.path
        {
            entry
                .notes
                .push(format!("reached through {}", asked.display()));
        }
        entry.notes.extend(self.notes.iter().cloned());
        entry
    }

    fn scope(&self) -> Scope {
        Scope::Path(self.path.clone())
    }

    fn subjects(&self, _task: &Task) -> Vec<Subject> {
        vec![Subject::Path(self.path.clone())]
    }

    fn refresh(&mut self) -> Result<(), Problem> {
        self.follow_owner()
    }

    fn kind(&self) -> GoalKind<'_> {
        GoalKind::Path(self)
    }
}

/// A change to one path that nothing is known to stand in the way of.
struct Replacement<'a> {
    goal: &'a PathGoal,
    place: PinnedPath,
    found: PathState,
    /// More changes than the mode and the owner.
    rewrites: bool,
    /// This is empty unless it rewrites a file.
    content: Cow<'a, [u8]>,
    /// The file is a mount point, over which nothing can be renamed.
    in_place: bool,
}

impl<'a> Replacement<'a> {
    fn new(
        task: &Task,
        goal: &'a PathGoal,
        place: PinnedPath,
        found: PathState,
    ) -> Result<Self, Problem> {
        if goal
            .expect
            .as_ref()
            .is_some_and(|expect| *expect != found.stamp)
        {
            let why = format!(
                "{} has been changed since, so it is left alone; `drover file SEL restore` \
                 overwrites it",
                goal.path.display()
            );
            return Err(Problem::new(ErrorCode::ChangedSince, why));
        }
        let rewrites = found.stamp.shape != goal.want.shape;
        let content = if rewrites {
            content_of(task, goal)?
        } else {
            Cow::default()
        };
        let in_place = rewrites
            && found.stamp.shape.is_file()
            && goal.want.shape.is_file()
            && filesystem::is_mount_point(&goal.path);
        obstacles::check(&place, &found.stamp, &goal.want, in_place)?;
        // Some file systems only estimate their free space, so an undo always tries.
        if goal.asked.is_some() && rewrites && !in_place && goal.want.shape != Shape::Absent {
            obstacles::check_space(&place, content.len())?;
        }
        Ok(Self {
            goal,
            place,
            found,
            rewrites,
            content,
            in_place,
        })
    }

    fn describe(&self, task: &Task, entry: &mut Entry) {
        entry.notes.extend(self.goal.differences(&self.found.stamp));
        if self.in_place {
            entry
                .notes
                .push("it is a mount point, so it is written in place".to_owned());
        } else if self.rewrites
            && let Some(file) = &self.found.metadata
            && file.is_file()
            && file.nlink() > 1
        {
            entry.notes.push(format!(
                "it has {} hard links, which will part: the others keep the old content",
                file.nlink()
            ));
        }
        if self.rewrites && !self.goal.omits_diff {
            secrecy::describe(
                self.goal,
                task,
                &self.place,
                &self.found,
                &self.content,
                entry,
            );
        }
    }

    /// An approval is bound to this.
    fn observed(&self) -> String {
        let states = [&self.found.stamp, &self.goal.want]
            .map(|stamp| (&stamp.shape, stamp.mode, stamp.uid, stamp.gid));
        format!("{:?}", (&self.goal.path, states))
    }

    fn carry_out(
        &self,
        change: &mut ChangeRun<'_>,
        validator: Option<&Validator>,
    ) -> Result<(), Problem> {
        let goal = self.goal;
        let earlier_failure = match validator {
            Some(validator) => validator.failure(change.task, &goal.path)?,
            None => None,
        };
        self.add_inverse(change)?;
        self.replace(change)?;
        if let Some(mark) = &goal.edit_mark {
            edits::save(mark)?;
        }
        if let Some(validator) = validator {
            validate::verify(validator, change, &goal.path, earlier_failure)?;
        }
        if !self.rewrites {
            return Ok(());
        }
        let services = change.task.services;
        let is_folder = self.found.stamp.shape == Shape::Folder || goal.want.shape == Shape::Folder;
        let stays = goal.want.shape != Shape::Absent;
        if !is_folder
            && current::service_files().needs_rereading(&goal.path, stays)
            && services.is_present()
        {
            services.reread_definitions()?;
        }
        if goal.asked.is_some() {
            for warning in overrides::warnings(&goal.path, &self.found.content, &self.content) {
                change.report(&warning);
            }
        }
        Ok(())
    }

    fn add_inverse(&self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        let Self { goal, found, .. } = self;
        let mut backup = None;
        if found.stamp.shape.is_file() && !change.undoing {
            change.enter_phase(&format!("backing up {}", goal.path.display()))?;
            backup = Some(change.back_up(&found.content)?);
        }
        // A write in place, or a folder, can be caught between its old and its new state.
        let is_atomic = !self.in_place && goal.want.shape != Shape::Folder;
        change.add_inverse(UndoAction::Restore(StoredGoal::Path(PathGoal {
            path: goal.path.clone(),
            want: found.stamp.clone(),
            owner: owners::names(&found.stamp),
            expect: is_atomic.then(|| goal.want.clone()),
            backup,
            was_written: baselines::is_as_written(change.task, &goal.path, &found.stamp),
            ..PathGoal::default()
        })));
        Ok(())
    }

    fn replace(&self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        let Self {
            goal, place, found, ..
        } = self;
        let name = goal.path.display();
        let verb = if goal.want.shape == Shape::Absent {
            "removing"
        } else {
            "writing"
        };
        change.enter_phase(&format!("{verb} {name}"))?;
        if place.stamp(MAX_FILE_BYTES)? != found.stamp {
            change.discard_inverses();
            let why = format!("another program changed {name} just now; preview it again");
            return Err(Problem::new(ErrorCode::StalePreview, why));
        }
        place
            .replace(&found.stamp, &goal.want, &self.content, self.in_place)
            .map_err(|error| files::io_problem("change", &goal.path, error))?;
        change.took_effect();
        place.restore_label(&found.stamp, &goal.want)?;
        if place.stamp(MAX_FILE_BYTES)? != goal.want {
            let why = format!("{name} does not read back as it was written");
            return Err(Problem::new(ErrorCode::FileFailed, why));
        }
        // Now that the path is as wanted, any other state that the undo finds there is somebody's
        // later work.
        if found.stamp.shape != Shape::Absent
            && !change.undoing
            && let Some(last) = change.record.inverses.last_mut()
            && let UndoAction::Restore(StoredGoal::Path(inverse)) = &mut last.action
        {
            inverse.expect = Some(goal.want.clone());
        }
        Ok(())
    }
}

fn content_of<'a>(task: &Task, goal: &'a PathGoal) -> Result<Cow<'a, [u8]>, Problem> {
    let content = match &goal.backup {
        // A backup that cannot be read fails the check below, unless the file was empty and needs
        // none.
        Some(backup) => Cow::Owned(fs::read(task.dir().join(backup)).unwrap_or_default()),
        None => Cow::Borrowed(goal.content.as_slice()),
    };
    if let Shape::File { sha256 } = &goal.want.shape
        && *sha256 != files::digest(&content)
    {
        let why = format!("the backup of {} is gone or damaged", goal.path.display());
        return Err(Problem::new(ErrorCode::NoBackup, why));
    }
    Ok(content)
}
