//! Whether every user of this machine may read something, going by modes and POSIX ACLs.
//!
//! "Every user" includes the owner's group and each user that an ACL names, so mode 0604 is not
//! public.

use std::{
    ffi::OsString,
    fs,
    fs::Metadata,
    io,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use drover_platform::filesystem;

use super::{
    acl::{ACL_ATTRIBUTE, ACL_ENTRY_BYTES, ACL_HEADER_BYTES},
    pinned::{MAX_LINKS, PathState, PinnedPath},
};

const READ: u32 = 0o4;
const SEARCH: u32 = 0o1;

/// Whether every user can follow the path to its end, or to the first name that is missing. It
/// reads nothing that they could not, so its answer does not tell what a private folder holds.
pub(crate) fn can_reach(path: &Path) -> bool {
    let mut reached = PathBuf::from("/");
    let mut pending = parts_in_reverse(path);
    let mut links = 0;
    while let Some(part) = pending.pop() {
        if !everyone_may(SEARCH, &reached) {
            return false;
        }
        if part == ".." {
            reached.pop();
            continue;
        }
        let next = reached.join(part);
        if filesystem::depends_on_reader(&next) {
            return false;
        }
        match fs::read_link(&next) {
            Ok(_) if links == MAX_LINKS => return false,
            Ok(target) => {
                links += 1;
                if target.is_absolute() {
                    reached = PathBuf::from("/");
                }
                pending.extend(parts_in_reverse(&target));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => return true,
            Err(_) => reached = next,
        }
    }
    true
}

/// Whether every user may read the file, or list the folder, that was found. It goes by the folder
/// that is held open, so renaming something after [`can_reach`] does not mislead it.
pub(crate) fn can_read(place: &PinnedPath, found: &PathState) -> bool {
    let (Ok(folder), Ok(held)) = (place.held_folder(), place.held()) else {
        return !place.has_folder();
    };
    let mut above = folder.join(".");
    for _ in place.path.ancestors().skip(1) {
        if !everyone_may(SEARCH, &above) {
            return false;
        }
        above.push("..");
    }
    let Some(metadata) = &found.metadata else {
        return true;
    };
    let wanted = if metadata.is_dir() {
        READ | SEARCH
    } else {
        READ
    };
    !filesystem::is_process_folder(&place.path)
        && !filesystem::depends_on_reader(&place.path)
        && allows_everyone(wanted, &held, metadata)
}

/// As [`can_read`], for a path that has its links resolved.
pub(crate) fn is_public(path: &Path) -> bool {
    PinnedPath::exactly(path).is_ok_and(|place| can_read(&place, &peek(&place)))
}

/// Finds what is at the place, without its content, for [`can_read`] to judge before anything is
/// read.
pub(crate) fn peek(place: &PinnedPath) -> PathState {
    PathState {
        metadata: place.held().and_then(fs::symlink_metadata).ok(),
        ..PathState::default()
    }
}

/// Whether every user can learn of this name by listing folders, as far as those exist.
pub(crate) fn can_list(path: &Path) -> bool {
    let nearest = path.ancestors().skip(1).find(|folder| folder.exists());
    can_reach(path) && nearest.is_none_or(|folder| everyone_may(READ | SEARCH, &folder.join(".")))
}

fn parts_in_reverse(path: &Path) -> Vec<OsString> {
    let named = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    named
        .rev()
        .map(|part| part.as_os_str().to_owned())
        .collect()
}

fn everyone_may(wanted: u32, path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| allows_everyone(wanted, path, &metadata))
}

fn allows_everyone(wanted: u32, path: &Path, metadata: &Metadata) -> bool {
    // The owner is left out, since an owner can always change the mode.
    let for_group_and_others = wanted << 3 | wanted;
    if metadata.mode() & for_group_and_others != for_group_and_others {
        return false;
    }
    match xattr::get(path, ACL_ATTRIBUTE) {
        Ok(None) => true,
        Ok(Some(acl)) => {
            let mut entries = acl
                .get(ACL_HEADER_BYTES..)
                .unwrap_or_default()
                .chunks_exact(ACL_ENTRY_BYTES);
            entries
                .all(|entry| u32::from(u16::from_le_bytes([entry[2], entry[3]])) & wanted == wanted)
        }
        Err(error) => error.raw_os_error() == Some(libc::EOPNOTSUPP),
    }
}
