//! A folder that is held open, beneath which no link is ever followed.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::OpenOptionsExt,
    },
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{OFlag, open, openat},
    sys::stat::Mode,
};

use super::budget::MAX_ENTRIES;

const FLAGS: OFlag = OFlag::O_PATH
    .union(OFlag::O_DIRECTORY)
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

pub(super) struct Folder(OwnedFd);

impl Folder {
    /// `path` is absolute, and has had its links resolved.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Self(open("/", FLAGS, Mode::empty())?).enter(path.strip_prefix("/").unwrap_or(path))
    }

    pub(super) fn enter(&self, path: &Path) -> io::Result<Self> {
        let step = |folder, name| openat(folder, name, FLAGS, Mode::empty());
        Ok(Self(path.iter().try_fold(self.0.try_clone()?, step)?))
    }

    /// A path to something in it, which stays true whatever is renamed for as long as this is held.
    pub(super) fn at(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.0.as_raw_fd())).join(name)
    }

    /// The folder that holds `path`, and its name there.
    pub(super) fn above<'a>(&self, path: &'a Path) -> io::Result<(Self, &'a OsStr)> {
        Ok((
            self.enter(path.parent().unwrap_or(path))?,
            path.file_name().unwrap_or(".".as_ref()),
        ))
    }

    /// The wanted names in it, sorted. It stops just past the limit on a copy's entries, so that
    /// the caller's budget refuses the copy.
    pub(super) fn names(&self, is_wanted: impl Fn(&OsStr) -> bool) -> io::Result<Vec<PathBuf>> {
        let mut names: Vec<PathBuf> = Vec::new();
        for entry in fs::read_dir(self.at("."))? {
            let name = entry?.file_name();
            if is_wanted(&name) {
                names.push(name.into());
            }
            if names.len() > MAX_ENTRIES {
                break;
            }
        }
        names.sort();
        Ok(names)
    }

    /// Opens a file for reading, and never waits for a pipe's other end.
    pub(super) fn read(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let (folder, name) = self.above(path.as_ref())?;
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        File::options()
            .read(true)
            .custom_flags(flags.bits())
            .open(folder.at(name))
    }
}

/// `path` beneath `root`, without the slash that joining an empty one would add.
pub(super) fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.iter().chain(path).collect()
}

/// Splits an absolute path into its folder and its name there; the name is empty for `/`.
pub(super) fn split(path: &Path) -> (&Path, &Path) {
    (
        path.parent().unwrap_or(path),
        path.file_name().unwrap_or_default().as_ref(),
    )
}
