//! What would make the kernel refuse a change to a path, found without trying it.

use std::{fs::File, path::Path};

use drover_platform::{filesystem, users};
use drover_proto::{ErrorCode, v1::Problem};
use nix::{
    sys::statvfs::statvfs,
    unistd::{AccessFlags, Gid, eaccess, getegid, geteuid, getgroups},
};

use super::fresh;
use crate::files::{PinnedPath, Shape, Stamp};

/// `in_place` is for a file that is overwritten, and not replaced.
pub(crate) fn check(
    place: &PinnedPath,
    now: &Stamp,
    want: &Stamp,
    in_place: bool,
) -> Result<(), Problem> {
    // A folder that is yet to be made has been checked by the goal that makes it.
    let Ok(folder) = place.held_folder() else {
        return Ok(());
    };
    let is_link = matches!(want.shape, Shape::Link { .. });
    let alters_folder = !in_place && (now.shape != want.shape || is_link);
    let altered = if alters_folder {
        folder.clone()
    } else {
        place.held().unwrap_or(folder.clone())
    };

    check_kinds(&place.path, now, want, alters_folder)?;
    check_file_system(&place.path, &altered, now.shape != want.shape)?;
    if let Ok(file) = place.open(false) {
        filesystem::check_unlocked(&place.path, &file)?;
    }
    if alters_folder && let Ok(file) = File::open(&folder) {
        filesystem::check_unlocked(place.path.parent().unwrap_or(&place.path), &file)?;
    }
    if geteuid().is_root() {
        return Ok(());
    }
    check_owners(&place.path, now, want, alters_folder)?;
    if (alters_folder || in_place) && eaccess(&altered, AccessFlags::W_OK).is_err() {
        let closed = if in_place {
            &place.path
        } else {
            place.path.parent().unwrap_or(&place.path)
        };
        return Err(not_root(format!("may not write to {}", closed.display())));
    }
    Ok(())
}

fn check_kinds(path: &Path, now: &Stamp, want: &Stamp, alters_folder: bool) -> Result<(), Problem> {
    if now.shape == Shape::Absent {
        return Ok(());
    }
    if alters_folder && filesystem::is_mount_point(path) {
        return Err(Problem::new(
            ErrorCode::MountPoint,
            format!("{} is a mount point; unmount it first", path.display()),
        ));
    }
    if want.shape != Shape::Absent && (now.shape == Shape::Folder) != (want.shape == Shape::Folder)
    {
        let now = now.shape.noun();
        let want = want.shape.noun();
        return Err(Problem::new(
            ErrorCode::WrongKind,
            format!(
                "{} is a {now}, not a {want}; remove it first",
                path.display()
            ),
        ));
    }
    Ok(())
}

fn check_file_system(path: &Path, altered: &Path, rewrites: bool) -> Result<(), Problem> {
    if rewrites && filesystem::belongs_to_kernel(altered) {
        let why = format!(
            "{} belongs to the kernel, and is on no disk; set it with a command",
            path.display()
        );
        return Err(Problem::new(ErrorCode::WrongKind, why));
    }
    if filesystem::is_mounted_read_only(altered) {
        let why = format!(
            "{} is on a file system that is mounted read-only; remount it first",
            path.display()
        );
        return Err(Problem::new(ErrorCode::ReadOnlyMount, why));
    }
    Ok(())
}

/// The new file stands beside the old one until it is whole, so it needs all of its size.
pub(crate) fn check_space(place: &PinnedPath, bytes: usize) -> Result<(), Problem> {
    let Some(disk) = place
        .held_folder()
        .ok()
        .and_then(|folder| statvfs(&folder).ok())
    else {
        return Ok(());
    };
    let blocks = if geteuid().is_root() {
        disk.blocks_free()
    } else {
        disk.blocks_available()
    };
    let free = blocks.saturating_mul(disk.fragment_size());
    // A file system that has no fixed size gives 0 for it.
    let lack = if disk.blocks() > 0 && free < bytes as u64 {
        format!("has {free} bytes free, and the file needs {bytes}")
    } else if disk.files() > 0 && disk.files_free() == 0 {
        "has no free inodes".to_owned()
    } else {
        return Ok(());
    };
    let why = format!(
        "the disk of {} {lack}; free some space, then try again",
        place.path.display()
    );
    Err(Problem::new(ErrorCode::DiskFull, why))
}

/// An agent that is not root cannot give a file to another user, and so could not put theirs back
/// either.
fn check_owners(path: &Path, now: &Stamp, want: &Stamp, is_made_anew: bool) -> Result<(), Problem> {
    if now.shape != Shape::Absent && now.uid != geteuid().as_raw() {
        return Err(not_root(format!(
            "{} belongs to {}",
            path.display(),
            now.owner()
        )));
    }
    if want.shape == Shape::Absent {
        return Ok(());
    }
    let group_as_it_comes = if is_made_anew {
        fresh::stamp(path, Shape::Absent, 0).gid
    } else {
        now.gid
    };
    let group = Gid::from_raw(want.gid);
    let is_member = group == getegid() || getgroups().is_ok_and(|groups| groups.contains(&group));
    if want.uid != geteuid().as_raw() || want.gid != group_as_it_comes && !is_member {
        return Err(not_root(format!(
            "cannot give {} to {}",
            path.display(),
            want.owner()
        )));
    }
    Ok(())
}

fn not_root(consequence: String) -> Problem {
    let user = users::own_user_name();
    Problem::new(
        ErrorCode::PermissionDenied,
        format!("the agent runs as {user}, not as root, and {consequence}"),
    )
}
