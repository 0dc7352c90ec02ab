//! Removes a path. A folder becomes one goal for each thing in it, so that each has its backup.

use std::{
    fs,
    path::{Path, PathBuf},
};

use drover_ops::change::{Entry, steps::Remove};
use drover_proto::{ErrorCode, v1::Problem};

use super::target::{PathExecutor, Target};
use crate::{
    change::{
        context::{Request, Step},
        record::{PathGoal, PathVerb},
    },
    files,
    files::Shape,
};

const MAX_REMOVED: usize = 500;

impl PathExecutor for Remove {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn verb(&self) -> PathVerb {
        PathVerb::Remove
    }

    fn goals(&self, target: Target<'_>) -> Result<Vec<PathGoal>, Problem> {
        let mut goals = Vec::new();
        if target.found.stamp.shape != Shape::Absent {
            target.require(&["file", "link", "folder"])?;
        }
        if target.found.stamp.shape == Shape::Folder {
            gather(&target, &target.place.path, &mut goals)?;
            goals.reverse();
        }
        if !goals.is_empty() && !self.recursive {
            return Err(target.impossible(
                ErrorCode::NotEmpty,
                "is a folder that is not empty; say `recursive` to remove what it holds too",
            ));
        }
        goals.push(target.goal);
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
}

/// Adds a goal for each thing in the folder. Each folder comes before what it holds.
fn gather(target: &Target<'_>, folder: &Path, goals: &mut Vec<PathGoal>) -> Result<(), Problem> {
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
            let why = format!("holds more than {MAX_REMOVED} entries; remove it with a command");
            return Err(target.impossible(ErrorCode::TooLarge, why));
        }
        if !(kind.is_file() || kind.is_dir() || kind.is_symlink()) || path.to_str().is_none() {
            let why = format!(
                "holds {}, which cannot be backed up; remove that with a command",
                path.display()
            );
            return Err(target.impossible(ErrorCode::TooLarge, why));
        }
        goals.push(PathGoal {
            path: path.clone(),
            omits_diff: true,
            ..PathGoal::default()
        });
        if kind.is_dir() {
            gather(target, &path, goals)?;
        }
    }
    Ok(())
}
