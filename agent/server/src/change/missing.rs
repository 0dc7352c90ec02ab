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
use serde::{Deserialize, Serialize};

use super::{file::PathGoal, goal::Plan, record::UndoAction, run::ChangeRun};
use crate::files::{PinnedPath, Shape, Stamp};

/// Puts back each of the paths that is gone, and leaves the others as they are.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Missing {
    /// A folder comes before what it holds.
    paths: Vec<PathGoal>,
}

impl Missing {
    /// Backs up those of `paths` that exist. `None` if none of them could go missing.
    pub(crate) fn back_up(
        change: &mut ChangeRun<'_>,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<Option<Self>, Problem> {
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

        let mut saved: BTreeMap<PathBuf, PathGoal> = BTreeMap::new();
        for path in existing.into_iter().rev() {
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
            let mut goal = PathGoal::default();
            if found.stamp.shape.is_file() {
                goal.backup = Some(change.back_up(&found.content)?);
            }
            goal.path = path.clone();
            goal.want = found.stamp;
            goal.expect = Some(Stamp::default());
            saved.insert(path, goal);
        }
        Ok((!saved.is_empty()).then(|| Self {
            paths: saved.into_values().collect(),
        }))
    }

    pub(crate) fn outline(&self) -> Entry {
        let (first, count) = (
            self.paths.first().map_or(Path::new(""), |goal| &goal.path),
            self.paths.len(),
        );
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

    pub(crate) fn plan(&self) -> Result<Plan<'_>, Problem> {
        let gone: Vec<&PathGoal> = self
            .paths
            .iter()
            .filter(|goal| goal.path.symlink_metadata().is_err())
            .collect();
        if gone.is_empty() {
            return Ok(Plan::reached(self.outline().summary));
        }
        let diff: String = gone
            .iter()
            .map(|goal| format!("+{}\n", goal.path.display()))
            .collect();
        Ok(Plan::to(
            Entry {
                diff: diff.clone(),
                ..self.outline()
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
}

/// False for anything but a folder.
fn holds_more_than(folder: &Path, known: &BTreeMap<PathBuf, PathGoal>) -> bool {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| !known.contains_key(&entry.path()))
}
