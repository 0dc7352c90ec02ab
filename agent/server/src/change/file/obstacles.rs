//! What would make the kernel refuse a change to a path, found without trying it.

use std::{fs::File, os::fd::AsRawFd, path::Path};

use drover_proto::{ErrorCode, v1::Problem};
use nix::{
    sys::{
        statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, PROC_SUPER_MAGIC, SYSFS_MAGIC, statfs},
        statvfs::{FsFlags, statvfs},
    },
    unistd::{AccessFlags, Gid, eaccess, getegid, geteuid, getgroups},
};

use super::fresh;
use crate::{
    files::{PinnedPath, Shape, Stamp},
    system::proc,
};

/// `FS_IMMUTABLE_FL` and `FS_APPEND_FL`, each with its name and its letter for `chattr`.
const LOCKS: [(libc::c_long, &str, char); 2] =
    [(0x10, "immutable", 'i'), (0x20, "append-only", 'a')];

/// `in_place` is for a file that is overwritten, and not replaced.
pub(super) fn check(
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
        check_lock(&place.path, &file)?;
    }
    if alters_folder && let Ok(file) = File::open(&folder) {
        check_lock(place.path.parent().unwrap_or(&place.path), &file)?;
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
    if alters_folder && proc::is_mount_point(path) {
        return Err(Problem::new(
            ErrorCode::MountPoint,
            format!("{} is a mount point; unmount it first", path.display()),
        ));
    }
    if want.shape != Shape::Absent && (now.shape == Shape::Folder) != (want.shape == Shape::Folder)
    {
        let (now, want) = (now.shape.noun(), want.shape.noun());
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
    let of_kernel = [
        PROC_SUPER_MAGIC,
        SYSFS_MAGIC,
        CGROUP_SUPER_MAGIC,
        CGROUP2_SUPER_MAGIC,
    ];
    if rewrites && statfs(altered).is_ok_and(|found| of_kernel.contains(&found.filesystem_type())) {
        let why = format!(
            "{} belongs to the kernel, and is on no disk; set it with a command",
            path.display()
        );
        return Err(Problem::new(ErrorCode::WrongKind, why));
    }
    if statvfs(altered).is_ok_and(|found| found.flags().contains(FsFlags::ST_RDONLY)) {
        let why = format!(
            "{} is on a file system that is mounted read-only; remount it first",
            path.display()
        );
        return Err(Problem::new(ErrorCode::ReadOnlyMount, why));
    }
    Ok(())
}

/// The new file stands beside the old one until it is whole, so it needs all of its size.
pub(super) fn check_space(place: &PinnedPath, bytes: usize) -> Result<(), Problem> {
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

fn check_lock(path: &Path, file: &File) -> Result<(), Problem> {
    let mut flags: libc::c_long = 0;
    #[allow(unsafe_code)]
    // SAFETY: the kernel writes at most a long there. It writes nothing on a file system that has
    // no such flags.
    unsafe {
        libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETFLAGS, &raw mut flags)
    };
    match LOCKS.iter().find(|(flag, ..)| flags & flag != 0) {
        Some((_, name, letter)) => Err(Problem::new(
            ErrorCode::Immutable,
            format!(
                "{} is {name}; `chattr -{letter}` lifts that",
                path.display()
            ),
        )),
        None => Ok(()),
    }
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
    let user = proc::user_name(geteuid().as_raw());
    Problem::new(
        ErrorCode::PermissionDenied,
        format!("the agent runs as {user}, not as root, and {consequence}"),
    )
}
