//! Which backups there are, and for how long.

use std::{
    fs::{self},
    time::{Duration, UNIX_EPOCH},
};

use drover_proto::v1::Problem;
use serde_json::{Value, json};

use super::record::{Record, root};
use crate::{files::PinnedPath, task::Task};

const MAX_RECORDS: usize = 1000;
/// So many stay whatever their age, or a clock that jumps ahead would cost the node all of its
/// backups.
const AGELESS_RECORDS: usize = 20;

/// Lets the oldest records go, but never the present job's, nor one that has not ended.
pub(crate) fn prune(task: &Task) {
    let measure = |folder: fs::DirEntry| {
        let files = fs::read_dir(folder.path())
            .ok()?
            .flatten()
            .flat_map(|file| file.metadata());
        Some((
            folder.metadata().ok()?.modified().ok()?,
            files.map(|file| file.len()).sum::<u64>(),
            folder,
        ))
    };
    let mut folders: Vec<_> = fs::read_dir(root(task.dir()))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(measure)
        .collect();
    folders.sort_by_key(|(modified, ..)| std::cmp::Reverse(*modified));
    let (settings, mut total) = (&task.spec.settings, 0);
    for (count, (modified, bytes, folder)) in folders.into_iter().enumerate() {
        total += bytes;
        let is_old = count >= AGELESS_RECORDS
            && modified
                .elapsed()
                .is_ok_and(|age| age > Duration::from_millis(settings.keep_backups_ms));
        // A guard's own task has no settings.
        if settings.keep_backups_ms > 0
            && (is_old || total > settings.keep_backups_bytes || count >= MAX_RECORDS)
            && !folder
                .file_name()
                .to_string_lossy()
                .starts_with(&task.spec.job)
            && !Record::read(&folder.path()).is_ok_and(|record| record.ended.is_none())
        {
            drop(fs::remove_dir_all(folder.path()));
        }
    }
}

/// What `restore` can choose from, newest first.
pub(crate) fn backups(task: &Task, path: Option<&str>) -> Result<Value, Problem> {
    let places = path.map(|path| {
        [true, false].map(|follow| {
            PinnedPath::resolve(path.as_ref(), follow)
                .map(|place| place.path)
                .ok()
        })
    });
    let mut rows = Vec::new();
    for record in Record::all(task.dir(), "")
        .iter()
        .filter(|record| !record.undone)
    {
        let time =
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(record.began_ms))
                .to_string();
        for goal in record.path_inverses().filter(|goal| {
            places
                .as_ref()
                .is_none_or(|places| places.contains(&Some(goal.path.clone())))
        }) {
            let size = goal
                .backup
                .as_ref()
                .and_then(|backup| fs::metadata(task.dir().join(backup)).ok())
                .map(|file| file.len());
            rows.push(json!({"path": goal.path.to_string_lossy(), "job": record.job, "time": time, "was": goal.want.shape.noun(), "size_bytes": size}));
        }
    }
    Ok(json!({"backups": rows}))
}
