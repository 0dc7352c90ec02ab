//! Paths that were there before a step, and that another program may delete when the step is
//! undone.
//!
//! A package manager overwrites a file that is in a package's way, and deletes it with the package,
//! as it does an empty folder. Disabling a service deletes every link to it, whoever made it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use drover_ops::change::Entry;
use drover_platform::current;
use drover_proto::{ErrorCode, limits::MAX_FILE_BYTES, v1::Problem};

use crate::{
    change::{
        context::{ChangeRun, Goal, GoalKind, Plan, Scope},
        record::{Missing, PathGoal, UndoAction},
    },
    files::{PinnedPath, Shape, Stamp},
    task::Task,
};

impl Goal for Missing {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let gone: Vec<&PathGoal> = self
            .paths
            .iter()
            .filter(|goal| goal.path.symlink_metadata().is_err())
            .collect();
        if gone.is_empty() {
            return Ok(Plan::reached(self.outline(task).summary));
        }
        let diff: String = gone
            .iter()
            .map(|goal| format!("+{}\n", goal.path.display()))
            .collect();
        Ok(Plan::to(
            Entry {
                diff: diff.clone(),
                ..self.outline(task)
            },
            diff,
            move |change| {
                for goal in &gone {
                    if let Some(act) = goal.plan(change.task)?.act {
                        act(change)?;
                    }
                }
                if change.task.services.is_present()
                    && gone
                        .iter()
                        .any(|goal| current::service_files().is_configuration(&goal.path))
                {
                    change.task.services.reread_definitions()?;
                }
                Ok(())
            },
        ))
    }

    fn outline(&self, _task: &Task) -> Entry {
        let first = self.paths.first().map_or(Path::new(""), |goal| &goal.path);
        let count = self.paths.len();
        let others = if count > 1 {
            format!(" and {} more", count - 1)
        } else {
            String::new()
        };
        Entry {
            summary: format!("put back {}{others}, if missing", first.display()),
            ..Entry::default()
        }
    }

    fn scope(&self) -> Scope {
        Scope::Everything
    }

    fn kind(&self) -> GoalKind<'_> {
        GoalKind::Missing
    }
}

impl Missing {
    /// Backs up those of `paths` that exist. Returns `None` if none of them could go missing.
    pub(crate) fn back_up(
        change: &mut ChangeRun<'_>,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<Option<Self>, Problem> {
        let mut saved: BTreeMap<PathBuf, PathGoal> = BTreeMap::new();
        for path in existing_real_paths(paths)?.into_iter().rev() {
            // A folder that holds anything else is never deleted.
            if !path.is_symlink() && holds_more_than(&path, &saved) {
                continue;
            }
            let found = match PinnedPath::exactly(&path)?.find(MAX_FILE_BYTES) {
                Ok(found) if found.stamp.shape != Shape::Special => found,
                Err(problem) if problem.code() != ErrorCode::TooLarge => return Err(problem),
                _ => {
                    change.add_inverse(UndoAction::Impossible(format!(
                        "the loss of the old {}, of which there is no backup",
                        path.display()
                    )));
                    continue;
                }
            };
            let backup = if found.stamp.shape.is_file() {
                Some(change.back_up(&found.content)?)
            } else {
                None
            };
            let goal = PathGoal {
                path: path.clone(),
                want: found.stamp,
                expect: Some(Stamp::default()),
                backup,
                ..PathGoal::default()
            };
            saved.insert(path, goal);
        }
        Ok((!saved.is_empty()).then(|| Self {
            paths: saved.into_values().collect(),
        }))
    }
}

/// This is false for anything but a folder.
fn holds_more_than(folder: &Path, known: &BTreeMap<PathBuf, PathGoal>) -> bool {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| !known.contains_key(&entry.path()))
}

fn existing_real_paths(paths: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>, Problem> {
    let mut existing = BTreeSet::new();
    for path in paths.iter().filter(|path| path.symlink_metadata().is_ok()) {
        // This finds the same path under both of its names, such as /lib/x and /usr/lib/x.
        let real = PinnedPath::resolve(path, false)?.path;
        // The root folder and the links in it, such as /lib, are the system's own.
        if real
            .parent()
            .is_some_and(|folder| folder != Path::new("/") || !real.is_symlink())
        {
            existing.insert(real);
        }
    }

    Ok(existing)
}
