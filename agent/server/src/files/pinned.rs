//! A name in a folder that is held open. Links are resolved once, and the folder is then reached
//! without following any, so a link swapped in later cannot lead elsewhere.

use std::{
    ffi::OsString,
    fs,
    fs::{File, Metadata},
    io,
    io::{Read, Write},
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use aws_lc_rs::digest::{Context, SHA256};
use data_encoding::HEXLOWER;
use drover_platform::filesystem;
use drover_proto::{ErrorCode, v1::Problem};
use nix::{
    fcntl::{OFlag, open, openat},
    sys::stat::Mode,
};
use xattr::FileExt;

use super::{
    problem::io_problem,
    stamp::{Shape, Stamp},
};

pub(crate) const MAX_LINKS: usize = 40;
const PIECE_BYTES: usize = 64 << 10;

pub(crate) struct PinnedPath {
    /// It has no links, except perhaps the last part.
    pub path: PathBuf,
    /// This is `None` if the folder does not exist.
    folder: Option<OwnedFd>,
    name: OsString,
}

/// What is at a path, with its content if it is a file.
#[derive(Default)]
pub(crate) struct PathState {
    pub stamp: Stamp,
    pub content: Vec<u8>,
    pub metadata: Option<Metadata>,
}

impl PinnedPath {
    /// With `follow`, a link in the last part is resolved too, even if it leads to nothing yet.
    pub(crate) fn resolve(asked: &Path, follow: bool) -> Result<Self, Problem> {
        let mut path = asked.to_owned();
        for _ in 0..MAX_LINKS {
            path = real(&path).map_err(|error| io_problem("resolve", asked, error))?;
            match fs::read_link(&path) {
                Ok(target) if follow => path = path.parent().unwrap_or(&path).join(target),
                _ => return Self::exactly(&path),
            }
        }
        Err(Problem::new(
            ErrorCode::FileFailed,
            format!("the links at {} go round in a circle", asked.display()),
        ))
    }

    /// Gives what a typed path may stand for: where it leads, and the link itself if it is one.
    pub(crate) fn real_names(asked: &Path) -> Vec<PathBuf> {
        [true, false]
            .into_iter()
            .flat_map(|follow| Self::resolve(asked, follow))
            .map(|place| place.path)
            .collect()
    }

    /// Pins a path that has been resolved before.
    pub(crate) fn exactly(path: &Path) -> Result<Self, Problem> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let mut parts = path.parent().unwrap_or(path).iter().skip(1);
        let walked = open("/", flags, Mode::empty()).and_then(|root| {
            parts.try_fold(root, |folder, part| {
                openat(folder, part, flags, Mode::empty())
            })
        });
        let folder = match walked {
            Err(nix::Error::ENOENT) => None,
            walked => Some(walked.map_err(|error| io_problem("reach", path, error.into()))?),
        };
        Ok(Self {
            path: path.to_owned(),
            folder,
            name: path.file_name().unwrap_or(".".as_ref()).to_owned(),
        })
    }

    pub(crate) fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// Gives a path to the folder that stays true whatever is renamed.
    pub(crate) fn held_folder(&self) -> io::Result<PathBuf> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?;
        Ok(filesystem::path_of_open(folder))
    }

    pub(crate) fn held(&self) -> io::Result<PathBuf> {
        Ok(self.held_folder()?.join(&self.name))
    }

    /// It never follows a link, and never waits for a pipe's other end.
    pub(crate) fn open(&self, write: bool) -> io::Result<File> {
        File::options()
            .read(!write)
            .write(write)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(self.held()?)
    }

    /// Reads what is there. A file larger than `limit` is an error.
    pub(crate) fn find(&self, limit: usize) -> Result<PathState, Problem> {
        // A buffer that grew as it went would at times take twice the file's size.
        let size = self
            .held()
            .and_then(fs::symlink_metadata)
            .map_or(0, |file| file.len().min(limit as u64));
        let mut content = Vec::with_capacity(size as usize);
        let found = self.read_within(limit, &mut content)?;
        Ok(PathState { content, ..found })
    }

    /// As [`Self::find`], without holding a file's content in memory.
    pub(crate) fn stamp(&self, limit: usize) -> Result<Stamp, Problem> {
        Ok(self.read_within(limit, &mut io::sink())?.stamp)
    }

    fn read_within(&self, limit: usize, content: &mut dyn Write) -> Result<PathState, Problem> {
        let (found, length) = self
            .read(limit + 1, content)
            .map_err(|error| io_problem("read", &self.path, error))?;
        if length > limit {
            let size = if limit >= 1 << 20 {
                format!("{} MiB", limit >> 20)
            } else {
                format!("{} KiB", limit >> 10)
            };
            return Err(Problem::new(
                ErrorCode::TooLarge,
                format!(
                    "{} is larger than {size}; use a command for it",
                    self.path.display()
                ),
            ));
        }
        Ok(found)
    }

    /// A file's bytes go to `content`, and their number is returned too.
    fn read(&self, at_most: usize, content: &mut dyn Write) -> io::Result<(PathState, usize)> {
        let mut metadata = match self.held().and_then(fs::symlink_metadata) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok((PathState::default(), 0));
            }
            metadata => metadata?,
        };
        let mut sha256 = String::new();
        let mut length = 0;
        let mut attributes = Vec::new();
        if metadata.is_file() || metadata.is_dir() {
            let file = self.open(false)?;
            metadata = file.metadata()?;
            attributes = attributes_of(&file)?;
            if metadata.is_file() {
                (sha256, length) = copy_and_digest(file.take(at_most as u64), content)?;
            }
        }
        let shape = match metadata.file_type() {
            kind if kind.is_file() => Shape::File { sha256 },
            kind if kind.is_dir() => Shape::Folder,
            kind if kind.is_symlink() => Shape::Link {
                target: fs::read_link(self.held()?)?,
            },
            _ => Shape::Special,
        };
        let stamp = Stamp {
            shape,
            mode: metadata.mode() & 0o7777,
            uid: metadata.uid(),
            gid: metadata.gid(),
            attributes: Some(attributes),
        };
        Ok((
            PathState {
                stamp,
                content: Vec::new(),
                metadata: Some(metadata),
            },
            length,
        ))
    }

    /// Lists what a folder holds, in no order. The listing is good while the returned file is open.
    pub(crate) fn entries(&self) -> io::Result<(File, fs::ReadDir)> {
        let folder = self.open(false)?;
        let entries = fs::read_dir(filesystem::path_of_open(&folder))?;
        Ok((folder, entries))
    }
}

/// Gives the SHA-256 of what was copied, and its length.
fn copy_and_digest(mut from: impl Read, to: &mut dyn Write) -> io::Result<(String, usize)> {
    let mut digest = Context::new(&SHA256);
    let mut length = 0;
    let mut piece = vec![0; PIECE_BYTES];
    loop {
        let count = match from.read(&mut piece) {
            Ok(0) => return Ok((HEXLOWER.encode(digest.finish().as_ref()), length)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read?,
        };
        digest.update(&piece[..count]);
        to.write_all(&piece[..count])?;
        length += count;
    }
}

/// Resolves the links above the last part, as far as the folders exist.
fn real(path: &Path) -> io::Result<PathBuf> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return path.canonicalize();
    };
    match parent.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(real(parent)?.join(name)),
        folder => Ok(folder?.join(name)),
    }
}

pub(super) fn attributes_of(file: &File) -> io::Result<Vec<(String, Vec<u8>)>> {
    let names = match file.list_xattr() {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(Vec::new()),
        names => names?,
    };
    names
        .map(|name| {
            Ok((
                name.to_string_lossy().into_owned(),
                file.get_xattr(&name)?.unwrap_or_default(),
            ))
        })
        .collect()
}
