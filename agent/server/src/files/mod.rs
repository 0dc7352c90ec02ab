//! Paths that cannot be redirected once resolved, and what is at them.

pub(crate) mod acl;
mod homes;
mod pinned;
pub(crate) mod private;
mod problem;
pub(crate) mod public;
mod replace;
pub(crate) mod secret;
mod stamp;

use std::path::Path;

use drover_proto::{ErrorCode, v1::Problem};
pub(crate) use pinned::{MAX_LINKS, PathState, PinnedPath};
pub(crate) use problem::io_problem;
pub(crate) use stamp::{Shape, Stamp, digest};

use crate::task::Task;

/// Whether what a file holds must not be shown. `asked` is the path as it was typed.
pub(crate) fn is_secret(task: &Task, asked: &Path, place: &PinnedPath, found: &PathState) -> bool {
    is_secret_content(task, &place.path, &found.content)
        || secret::is_secret_file(asked, &found.content)
        || found.metadata.as_ref().is_some_and(secret::is_secret_inode)
}

pub(crate) fn is_secret_content(task: &Task, path: &Path, content: &[u8]) -> bool {
    secret::is_secret_file(path, content)
        || secret::holds_private_key(content)
        || homes::is_drovers(path)
        || task.masks.occur_in(content)
}

/// A Drover home holds keys, journals and backups. This node's own is refused, and so is every
/// other on the machine.
pub(crate) fn refuse_own_data(task: &Task, path: &Path) -> Result<(), Problem> {
    refuse_own_data_in(task.dir(), path)
}

/// `dir` is the node's own folder.
pub(crate) fn refuse_own_data_in(dir: &Path, path: &Path) -> Result<(), Problem> {
    if dir.parent().is_some_and(|home| path.starts_with(home)) || homes::is_drovers(path) {
        return Err(Problem::new(
            ErrorCode::OwnData,
            format!(
                "{} is Drover's own data, which it neither shows nor changes",
                path.display()
            ),
        ));
    }
    Ok(())
}

/// Text has no NUL in it.
pub(crate) fn is_text(content: &[u8]) -> bool {
    !content.contains(&0)
}
