//! Keeps two changes from running at once.

use std::{fs::File, time::Duration};

use drover_host::private_file;
use drover_platform::poll;
use drover_proto::{ErrorCode, time::rough, v1::Problem};

use super::change::{no_backup, root};
use crate::task::Task;

const LOCK_TIMEOUT: Duration = Duration::from_secs(3600);

/// Waits for the node's lock, which goes with the process that holds it. With `may_cancel`, a
/// cancel or a long wait ends that.
pub(crate) fn lock(task: &Task, may_cancel: bool) -> Result<File, Problem> {
    let root = root(task.dir());
    private_file::create_dir(&root).map_err(no_backup)?;
    let file = private_file::open(&root.join("lock")).map_err(no_backup)?;
    let timeout = if may_cancel {
        LOCK_TIMEOUT
    } else {
        Duration::MAX
    };
    let waited = poll(timeout, || {
        if file.try_lock().is_ok() {
            return Some(Ok(()));
        }
        task.announce("waiting for another change to end");
        if may_cancel {
            task.check_cancel().err().map(Err)
        } else {
            None
        }
    });
    let Some(locked) = waited else {
        let why = format!(
            "another change has held the node for {}; `drover jobs` shows it",
            rough(LOCK_TIMEOUT)
        );
        return Err(Problem::new(ErrorCode::Busy, why));
    };
    locked?;
    Ok(file)
}
