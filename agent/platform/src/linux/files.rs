//! What Linux knows of files beyond their modes and owners.

use std::{
    fs,
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd},
    path::{Path, PathBuf},
};

use drover_proto::{ErrorCode, v1::Problem};
use nix::sys::{
    memfd::{MFdFlags, memfd_create},
    statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, PROC_SUPER_MAGIC, SYSFS_MAGIC, statfs},
    statvfs::{FsFlags, statvfs},
};

const USUAL_UMASK: u32 = 0o022;

/// `FS_IMMUTABLE_FL` and `FS_APPEND_FL`, each with its name and its letter for `chattr`.
const LOCKS: [(libc::c_long, &str, char); 2] =
    [(0x10, "immutable", 'i'), (0x20, "append-only", 'a')];

/// It is read from /proc, since setting it in order to learn it would affect other threads.
pub fn umask() -> u32 {
    let read = || {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        u32::from_str_radix(
            status
                .lines()
                .find_map(|line| line.strip_prefix("Umask:"))?
                .trim(),
            8,
        )
        .ok()
    };
    read().unwrap_or(USUAL_UMASK)
}

/// Fails if a flag on the open file keeps even root from changing it.
pub fn check_unlocked(path: &Path, file: &File) -> Result<(), Problem> {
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

/// A path that leads to an open file or folder, whatever has been renamed since it was opened.
pub fn path_of_open(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Makes a file that needs no disk. With `inherited`, it stays open in a program that this process
/// becomes.
pub fn memory_file(name: &str, inherited: bool) -> io::Result<File> {
    let flags = if inherited {
        MFdFlags::empty()
    } else {
        MFdFlags::MFD_CLOEXEC
    };
    Ok(memfd_create(name, flags)?.into())
}

/// Whether the path is a setting or a report of the kernel, and on no disk.
pub fn belongs_to_kernel(path: &Path) -> bool {
    let kinds = [
        PROC_SUPER_MAGIC,
        SYSFS_MAGIC,
        CGROUP_SUPER_MAGIC,
        CGROUP2_SUPER_MAGIC,
    ];
    statfs(path).is_ok_and(|found| kinds.contains(&found.filesystem_type()))
}

pub fn is_mounted_read_only(path: &Path) -> bool {
    statvfs(path).is_ok_and(|found| found.flags().contains(FsFlags::ST_RDONLY))
}
