//! Removing files that are no longer needed.

use std::{io, path::Path};

/// A file that stays only takes room, so a failure to remove it fails no job.
pub fn log_failure(path: &Path, removed: io::Result<()>) {
    if let Err(error) = removed
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(%error, path = %path.display(), "cannot remove what is no longer needed");
    }
}
