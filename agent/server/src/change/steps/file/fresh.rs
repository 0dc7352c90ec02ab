//! The mode and owner that `mkdir` or `cp` would give something new.

use std::{os::unix::fs::MetadataExt, path::Path};

use drover_platform::filesystem;
use nix::unistd::{getegid, geteuid};

use crate::files::{
    Shape, Stamp,
    acl::{ACL_ENTRY_BYTES, ACL_HEADER_BYTES},
};

const SET_GROUP_ID: u32 = 0o2000;

/// The tags of an ACL's entries.
const ACL_OWNER: u8 = 0x01;
const ACL_GROUP: u8 = 0x04;
const ACL_MASK: u8 = 0x10;
const ACL_OTHERS: u8 = 0x20;

/// `mode` is what would be asked of the kernel, which takes away from it.
pub(crate) fn stamp(path: &Path, shape: Shape, mode: u32) -> Stamp {
    // Folders that are yet to be made will pass on what this one gives them.
    let folder = path
        .ancestors()
        .skip(1)
        .find(|above| above.exists())
        .unwrap_or(Path::new("/"));
    let shared_group = folder
        .metadata()
        .ok()
        .filter(|folder| folder.mode() & SET_GROUP_ID != 0)
        .map(|folder| folder.gid());
    let allowed = allowed_by_default_acl(folder).unwrap_or_else(|| !filesystem::umask());
    let mode = match shape {
        Shape::Link { .. } => mode,
        Shape::Folder if shared_group.is_some() => mode & allowed | SET_GROUP_ID,
        _ => mode & allowed,
    };
    Stamp {
        shape,
        mode,
        uid: geteuid().as_raw(),
        gid: shared_group.unwrap_or(getegid().as_raw()),
        attributes: None,
    }
}

/// A folder's default ACL takes the place of the umask. See acl(5).
fn allowed_by_default_acl(folder: &Path) -> Option<u32> {
    let acl = xattr::get(folder, "system.posix_acl_default").ok()??;
    let permissions = |tag: u8| {
        let (entries, _) = acl.get(ACL_HEADER_BYTES..)?.as_chunks::<ACL_ENTRY_BYTES>();
        entries
            .iter()
            .find(|entry| entry[0] == tag)
            .map(|entry| u32::from(entry[2]))
    };
    let group = permissions(ACL_MASK).or(permissions(ACL_GROUP))?;
    Some(permissions(ACL_OWNER)? << 6 | group << 3 | permissions(ACL_OTHERS)?)
}
