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

#[derive(Clone)]
pub(crate) struct EditMark(PathBuf);

impl EditMark {
    /// `word` is the [evidence](super::text::Unclear::evidence) that the edited file holds.
    pub(crate) fn of(task: &Task, path: &Path, old: &str, new: &str, word: &str) -> Self {
        let name = files::digest(
            json!([path.to_string_lossy(), old, new, word])
                .to_string()
                .as_bytes(),
        );
        Self(task.dir().join("edits").join(name))
    }

    pub(crate) fn exists(&self) -> bool {
        self.0.exists()
    }

    pub(crate) fn save(&self) -> Result<(), Problem> {
        let saved = private_file::create_dir(&self.0.with_file_name(""))
            .and_then(|()| private_file::write(&self.0, &[]));
        saved.map_err(|error| files::io_problem("write to", &self.0, error))
    }
}
