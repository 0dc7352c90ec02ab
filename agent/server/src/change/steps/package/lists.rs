//! When the lists of what packages are on offer are refreshed.
//!
//! A package manager may leave the same traces after a refresh that failed as after one that
//! worked. So the node keeps a file of its own, which holds the id of the job that last refreshed
//! the lists, and whose time says when.

use std::{fs, io, path::PathBuf, time::Duration};

use drover_host::private_file;
use drover_platform::poll;
use drover_proto::v1::Problem;

use crate::{files, task::Task};

const LIFETIME: Duration = Duration::from_secs(86_400);

fn marker(task: &Task) -> PathBuf {
    task.dir().join("lists-refreshed")
}

/// Whether they were refreshed within a day, and after the last change to the sources.
pub(crate) fn are_recent(task: &Task) -> bool {
    let Ok(refreshed) = marker(task).metadata().and_then(|file| file.modified()) else {
        return false;
    };
    task.packages.has_lists()
        && refreshed.elapsed().is_ok_and(|age| age < LIFETIME)
        && task
            .packages
            .sources_changed()
            .is_none_or(|changed| changed < refreshed)
}

/// Whether this job has refreshed them. A job does so once, so that it applies the versions that it
/// previewed.
pub(crate) fn are_current(task: &Task) -> bool {
    are_recent(task) && fs::read_to_string(marker(task)).is_ok_and(|job| job == task.spec.job)
}

pub(crate) fn refresh(task: &Task) -> Result<(), Problem> {
    let marker = marker(task);
    if let Err(error) = fs::remove_file(&marker)
        && error.kind() != io::ErrorKind::NotFound
    {
        return Err(files::io_problem("remove", &marker, error));
    }
    task.announce("refreshing the package lists");
    // The manager does not wait for another refresh, such as its own daily one. If that outlasts
    // this wait, the manager's error names it.
    let timeout = Duration::from_millis(task.spec.settings.package_lock_wait_ms);
    poll(timeout, || {
        (!task.packages.is_refreshing() || task.check_cancel().is_err()).then_some(())
    });
    task.packages.refresh_lists(&|| task.check_cancel())?;
    private_file::write(&marker, task.spec.job.as_bytes())
        .map_err(|error| files::io_problem("write", &marker, error))
}
