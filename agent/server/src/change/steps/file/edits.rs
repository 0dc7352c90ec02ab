//! The edits that this node has made, and that their files cannot show to be done.
//!
//! `php8.2-fpm` may be what became of `php8.1`, or may never have held it. The file cannot tell, so
//! each such edit leaves an empty file in `edits/`, by which it is known as done when it is asked
//! for again.

use std::path::{Path, PathBuf};

use drover_host::private_file;
use drover_proto::v1::Problem;
use serde_json::json;

use crate::{files, task::Task};

/// Gives the file that marks an edit as done. `evidence` is what the edited file holds that may or
/// may not be the edit's doing.
pub(crate) fn mark(task: &Task, path: &Path, old: &str, new: &str, evidence: &str) -> PathBuf {
    let edit = json!([path.to_string_lossy(), old, new, evidence]).to_string();
    task.dir()
        .join("edits")
        .join(files::digest(edit.as_bytes()))
}

pub(crate) fn save(mark: &Path) -> Result<(), Problem> {
    private_file::create_dir(&mark.with_file_name(""))
        .and_then(|()| private_file::write(mark, &[]))
        .map_err(|error| files::io_problem("write to", mark, error))
}
