//! Which backups there are, and for how long.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};

use super::change::{Record, root};
use crate::{files::PinnedPath, task::Task};

const MAX_RECORDS: usize = 1000;
/// So many stay whatever their age, or a clock that jumps ahead would cost the node all of its
/// backups.
const AGELESS_RECORDS: usize = 20;

/// Lets the oldest records go, but never the present job's, nor one that has not ended.
pub(crate) fn prune(task: &Task) {
    let settings = &task.spec.settings;
    // A guard's own task has no settings.
    if settings.keep_backups_ms == 0 {
        return;
    }
    let Ok(entries) = fs::read_dir(root(task.dir())) else {
        return;
    };
    let mut folders: Vec<RecordFolder> = entries
        .flatten()
        .filter_map(RecordFolder::measure)
        .collect();
    folders.sort_by_key(|folder| std::cmp::Reverse(folder.modified));
    let lifetime = Duration::from_millis(settings.keep_backups_ms);
    for folder in beyond_limits(
        &folders,
        SystemTime::now(),
        lifetime,
        settings.keep_backups_bytes,
    ) {
        let is_own = folder
            .path
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&task.spec.job));
        if !is_own && !Record::read(&folder.path).is_ok_and(|record| record.ended.is_none()) {
            // What cannot be removed now is tried again after the next change.
            let _ = fs::remove_dir_all(&folder.path);
        }
    }
}

struct RecordFolder {
    path: PathBuf,
    modified: SystemTime,
    bytes: u64,
}

impl RecordFolder {
    fn measure(entry: fs::DirEntry) -> Option<Self> {
        let files = fs::read_dir(entry.path()).ok()?.flatten();
        Some(Self {
            path: entry.path(),
            modified: entry.metadata().ok()?.modified().ok()?,
            bytes: files
                .flat_map(|file| file.metadata())
                .map(|file| file.len())
                .sum(),
        })
    }
}

/// Picks those that are too old or too many. `folders` has the newest first.
fn beyond_limits(
    folders: &[RecordFolder],
    now: SystemTime,
    lifetime: Duration,
    max_bytes: u64,
) -> Vec<&RecordFolder> {
    let mut total_bytes = 0;
    let mut beyond = Vec::new();
    for (newer, folder) in folders.iter().enumerate() {
        total_bytes += folder.bytes;
        let is_old = newer >= AGELESS_RECORDS
            && now
                .duration_since(folder.modified)
                .is_ok_and(|age| age > lifetime);
        if is_old || total_bytes > max_bytes || newer >= MAX_RECORDS {
            beyond.push(folder);
        }
    }
    beyond
}

/// Lists what `restore` can choose from, newest first.
pub(crate) fn list(task: &Task, path: Option<&str>) -> Value {
    let wanted = path.map(|path| PinnedPath::real_names(path.as_ref()));
    let mut rows = Vec::new();
    for record in Record::all(task.dir(), "") {
        if record.undone {
            continue;
        }
        let began = UNIX_EPOCH + Duration::from_millis(record.began_ms);
        for goal in record.path_inverses() {
            if wanted
                .as_ref()
                .is_some_and(|paths| !paths.contains(&goal.path))
            {
                continue;
            }
            let backup = goal
                .backup
                .as_ref()
                .and_then(|backup| fs::metadata(task.dir().join(backup)).ok());
            rows.push(json!({
                "path": goal.path.to_string_lossy(),
                "job": record.job,
                "time": humantime::format_rfc3339_seconds(began).to_string(),
                "was": goal.want.shape.noun(),
                "size_bytes": backup.map(|file| file.len()),
            }));
        }
    }
    json!({"backups": rows})
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    /// Counts those that go of 30 records of 10 bytes, made one each day up to `DAY * 30`.
    fn pruned(now: Duration, lifetime: Duration, max_bytes: u64) -> usize {
        let folders: Vec<_> = (1..=30)
            .rev()
            .map(|day| RecordFolder {
                path: PathBuf::new(),
                modified: UNIX_EPOCH + DAY * day,
                bytes: 10,
            })
            .collect();
        beyond_limits(&folders, UNIX_EPOCH + now, lifetime, max_bytes).len()
    }

    #[test]
    fn records_go_by_age_and_by_size() {
        assert_eq!(pruned(DAY * 30, DAY * 90, 300), 0);
        assert_eq!(pruned(DAY * 30, DAY * 25, 300), 4);
        assert_eq!(pruned(DAY * 30, DAY * 90, 55), 25);
    }

    #[test]
    fn a_clock_that_jumps_does_not_cost_the_newest_records() {
        assert_eq!(pruned(DAY * 10_000, DAY * 90, 300), 30 - AGELESS_RECORDS);
        assert_eq!(pruned(Duration::ZERO, DAY, 300), 0);
    }
}
