//! Makes the names that were one file at the sender one file here too.
//!
//! Each name's content is sent and checked by itself, so a receiver that cannot link them still has
//! them all.

use std::{fs, os::unix::fs::MetadataExt};

use drover_proto::v1::FileEntry;

use super::staging::Staging;

/// A link is made under this name in the staging folder, before it takes the place of a gathered
/// file.
const NEW_LINK: &str = "hard-link";

/// Replaces the gathered file of `second` with a link to that of `first`. The caller has compared
/// their checksums.
pub(super) fn join(
    staging: &Staging,
    first: &FileEntry,
    second: &FileEntry,
) -> std::io::Result<()> {
    let first = staging.part(&first.path);
    let second = staging.part(&second.path);
    // One of the names may mark its file as secret, which then has a narrower mode than the other.
    if fs::metadata(&first)?.mode() != fs::metadata(&second)?.mode() {
        return Ok(());
    }
    let link = staging.folder.at(NEW_LINK);
    if link.exists() {
        fs::remove_file(&link)?;
    }
    match fs::hard_link(&first, &link) {
        Ok(()) => fs::rename(&link, &second),
        // Some file systems have no hard links. The two files then stay apart.
        Err(_) => Ok(()),
    }
}
