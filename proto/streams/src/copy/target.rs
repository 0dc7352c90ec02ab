//! Where a copy goes: what is there now, and how the gathered files take its place.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File, Metadata, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{
            DirBuilderExt, FileExt as _, MetadataExt, OpenOptionsExt, PermissionsExt, fchown,
            symlink,
        },
    },
    path::{Path, PathBuf},
    sync::LazyLock,
};

use drover_proto::{
    ErrorCode, ids,
    v1::{FileEntry, Problem, file_entry::Kind},
};
use nix::{
    fcntl::AT_FDCWD,
    sys::{
        stat::{UtimensatFlags, futimens, utimensat},
        time::TimeSpec,
    },
};
use xattr::FileExt;

use super::{
    Rules, file_error,
    folder::{Folder, beneath, split},
    names::path_of,
    staging::Staging,
};

/// How much of a file is looked at to tell whether it is secret.
const START_BYTES: usize = 16 << 10;
/// Under these names in the staging folder, a new folder is put together and a new link is made.
const TREE: &str = "tree";
const LINK: &str = "link";
const OWNER_WRITES: u32 = 0o200;

/// The umask is read from `/proc`, since setting it to learn it would affect other threads.
static UMASK: LazyLock<u32> = LazyLock::new(|| {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let umask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    umask
        .and_then(|umask| u32::from_str_radix(umask.trim(), 8).ok())
        .unwrap_or(0o022)
});

/// Where a copy goes, as the operator gave it. The sender has no say in either part.
pub struct Destination {
    pub path: PathBuf,
    pub naming: Naming,
}

/// What a copy is called if its destination is a folder.
#[derive(Clone)]
pub enum Naming {
    /// It is a folder, whose content goes right there.
    Content,
    Name(PathBuf),
    /// It holds several files and folders, and each name must fit one of these patterns.
    Matching(Vec<PathBuf>),
}

impl From<Option<PathBuf>> for Naming {
    fn from(name: Option<PathBuf>) -> Self {
        name.map_or(Self::Content, Self::Name)
    }
}

pub(super) struct Target<'a> {
    rules: &'a dyn Rules,
    asked: PathBuf,
    pub real: PathBuf,
    parent: Folder,
}

impl<'a> Target<'a> {
    pub(super) fn find(destination: &Destination, rules: &'a dyn Rules) -> Result<Self, Problem> {
        let Destination { path, naming } = destination;
        if path.as_os_str().as_bytes().ends_with(b"/") && !path.is_dir() {
            return Err(Problem::new(
                ErrorCode::NotFound,
                format!("there is no folder {}; make it first", path.display()),
            ));
        }
        let asked = match naming {
            Naming::Name(name) if path.is_dir() => path.join(name),
            _ => path.clone(),
        };
        let (parent, real) = resolve(&asked).map_err(|error| file_error("write", &asked, error))?;
        Ok(Self {
            rules,
            asked,
            real,
            parent,
        })
    }

    fn paths(&self, entry: &FileEntry) -> [PathBuf; 2] {
        [&self.asked, &self.real].map(|root| beneath(root, path_of(entry)))
    }

    fn within(&self, entry: &FileEntry) -> PathBuf {
        beneath(split(&self.real).1, path_of(entry))
    }

    pub(super) fn file_error(&self, entry: &FileEntry, error: io::Error) -> Problem {
        file_error("write", &beneath(&self.asked, path_of(entry)), error)
    }

    /// What is in an entry's place, and if that is a link, its target.
    fn present(&self, entry: &FileEntry) -> io::Result<Option<(Metadata, Option<PathBuf>)>> {
        let within = self.within(entry);
        let found = self.parent.above(&within).and_then(|(folder, name)| {
            let metadata = fs::symlink_metadata(folder.at(name))?;
            let target = metadata
                .is_symlink()
                .then(|| fs::read_link(folder.at(name)))
                .transpose()?;
            Ok((metadata, target))
        });
        match found {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Whether an entry is still to be made or replaced. Nothing ever turns into a thing of another
    /// kind.
    pub(super) fn is_due(&self, entry: &FileEntry) -> Result<bool, Problem> {
        let [asked, real] = self.paths(entry);
        match (
            &entry.kind,
            self.present(entry)
                .map_err(|error| self.file_error(entry, error))?,
        ) {
            (Some(Kind::Folder(_)), Some((there, _))) if there.is_dir() => return Ok(false),
            (Some(Kind::Link(new)), Some((_, Some(old)))) if old.as_os_str().as_bytes() == new => {
                return Ok(false);
            }
            (Some(Kind::Link(_)), Some((_, Some(_)))) | (_, None) => {}
            (Some(Kind::File(_)), Some((there, _))) if there.is_file() => {}
            (_, Some((there, _))) => {
                let kind = describe_kind(&there);
                let why = format!(
                    "{} is {kind}, unlike what would replace it; move it away first",
                    asked.display()
                );
                return Err(Problem::new(ErrorCode::InTheWay, why));
            }
        }
        self.rules.may_write([&asked, &real]).map(|()| true)
    }

    pub(super) fn is_new(&self, entry: &FileEntry) -> bool {
        matches!(self.present(entry), Ok(None))
    }

    /// Refuses an entry that is about to be written over something that may not be replaced.
    pub(super) fn check_replacing(&self, entry: &FileEntry) -> Result<(), Problem> {
        if self.rules.may_replace() || self.is_new(entry) {
            return Ok(());
        }
        let [asked, _] = self.paths(entry);
        Err(Problem::new(
            ErrorCode::Exists,
            format!("{} exists, so nothing was replaced", asked.display()),
        ))
    }

    fn existing(&self, entry: &FileEntry) -> Option<File> {
        self.parent.read(self.within(entry)).ok()
    }

    fn is_secret(&self, entry: &FileEntry, file: &File) -> bool {
        let [asked, real] = self.paths(entry);
        let mut start = [0; START_BYTES];
        let length = file.read_at(&mut start, 0).unwrap_or(0);
        self.rules.is_secret([&asked, &real], &start[..length])
    }

    /// The file in an entry's place, if it may be the same already.
    pub(super) fn comparable(&self, entry: &FileEntry, size: u64) -> Option<File> {
        let fits = |file: &File| {
            file.metadata()
                .is_ok_and(|there| there.is_file() && there.len() == size)
        };
        self.existing(entry)
            .filter(|file| fits(file) && !self.is_secret(entry, file))
    }

    /// The folder in which to gather: the destination if that is a folder already, or else the one
    /// above it.
    pub(super) fn site(&self) -> io::Result<Folder> {
        self.parent
            .enter(split(&self.real).1)
            .or_else(|_| self.parent.enter("".as_ref()))
    }

    /// Gives a gathered file the owner, mode and attributes of the one that it replaces, or else
    /// the sender's mode.
    pub(super) fn set_metadata(&self, entry: &FileEntry, file: &File) -> io::Result<()> {
        futimens(file, &TimeSpec::UTIME_OMIT, &modified(entry))?;
        match self.present(entry)? {
            Some((old, _)) => copy_metadata(file, &old, self.existing(entry).as_ref()),
            None => {
                let allowed = if self.is_secret(entry, file) {
                    0o700
                } else {
                    0o777
                };
                file.set_permissions(Permissions::from_mode(entry.mode & allowed & !*UMASK))
            }
        }
    }

    /// `due` are in the order of their list. A new folder appears whole, and so does each file in
    /// an old one.
    pub(super) fn publish(&self, staging: &Staging, due: &[&FileEntry]) -> Result<(), Problem> {
        let Some(first) = due.first() else {
            return Ok(());
        };
        // Something may have appeared while the files were on their way.
        for entry in due {
            self.check_replacing(entry)?;
        }
        let failed = |error| file_error("write", &self.asked, error);
        let is_root = first.path.is_empty();
        let name = split(&self.real).1;
        if is_root && matches!(first.kind, Some(Kind::File(_))) {
            File::open(staging.part(b""))
                .and_then(|part| part.sync_all())
                .map_err(failed)?;
            place(staging, first, &self.parent, name).map_err(failed)?;
            return self.sync_parent(staging).map_err(failed);
        }
        // One sync for all, where one for each file would take most of the time.
        let sync = || nix::unistd::syncfs(&staging.lock).map_err(|error| failed(error.into()));
        if is_root {
            // Only an interrupted copy leaves one. If it stays, making the new one fails.
            let _ = fs::remove_dir_all(staging.folder.at(TREE));
            for entry in due {
                let within = beneath(TREE.as_ref(), path_of(entry));
                place(staging, entry, &staging.folder, &within)
                    .map_err(|error| self.file_error(entry, error))?;
            }
            sync()?;
            fs::rename(staging.folder.at(TREE), self.parent.at(name)).map_err(failed)?;
            self.finish_folders(due)?;
            return sync();
        }
        sync()?;
        for (done, entry) in due.iter().enumerate() {
            place(staging, entry, &self.parent, &self.within(entry)).map_err(|error| {
                let problem = self.file_error(entry, error);
                Problem {
                    message: format!("{problem}; {done} of {} were in place by then", due.len()),
                    ..problem
                }
            })?;
        }
        self.finish_folders(due)?;
        sync()
    }

    /// Gives new folders their times, and makes read-only ones so. Both must wait until nothing
    /// more goes into them.
    fn finish_folders(&self, due: &[&FileEntry]) -> Result<(), Problem> {
        let finish = |entry: &FileEntry| -> io::Result<()> {
            let folder = File::open(self.parent.enter(&self.within(entry))?.at("."))?;
            futimens(&folder, &TimeSpec::UTIME_OMIT, &modified(entry))?;
            if entry.mode & OWNER_WRITES == 0 {
                folder.set_permissions(Permissions::from_mode(
                    folder.metadata()?.mode() & 0o7777 & !OWNER_WRITES,
                ))?;
            }
            Ok(())
        };
        for entry in due
            .iter()
            .filter(|entry| matches!(entry.kind, Some(Kind::Folder(_))))
        {
            finish(entry).map_err(|error| self.file_error(entry, error))?;
        }
        Ok(())
    }

    /// A folder that can be written but not read cannot be synced by itself.
    fn sync_parent(&self, staging: &Staging) -> io::Result<()> {
        File::open(self.parent.at(".")).map_or_else(
            |_| Ok(nix::unistd::syncfs(&staging.lock)?),
            |folder| folder.sync_all(),
        )
    }
}

/// Resolves the links in a path whose last name need not exist, and opens the folder above it.
fn resolve(path: &Path) -> io::Result<(Folder, PathBuf)> {
    let absolute = std::path::absolute(path)?;
    let real = match absolute.canonicalize() {
        Ok(real) => real,
        Err(_) => {
            let (parent, name) = split(&absolute);
            parent.canonicalize()?.join(name)
        }
    };
    Ok((Folder::open(split(&real).0)?, real))
}

fn describe_kind(metadata: &Metadata) -> &'static str {
    if metadata.is_file() {
        "a file"
    } else if metadata.is_dir() {
        "a folder"
    } else if metadata.is_symlink() {
        "a link"
    } else {
        "a special file"
    }
}

fn modified(entry: &FileEntry) -> TimeSpec {
    // Larger counts of nanoseconds have special meanings to the kernel.
    TimeSpec::new(
        entry.modified_unix_s as _,
        entry.modified_ns.min(999_999_999) as _,
    )
}

/// The order matters, since a new owner clears set-id bits, and an ACL sets the mode.
fn copy_metadata(file: &File, old: &Metadata, attributes: Option<&File>) -> io::Result<()> {
    let now = file.metadata()?;
    if (now.uid(), now.gid()) != (old.uid(), old.gid()) {
        fchown(file, Some(old.uid()), Some(old.gid()))?;
    }
    if let Some(old) = attributes {
        for name in old.list_xattr().into_iter().flatten() {
            let value = old.get_xattr(&name)?.unwrap_or_default();
            if file.get_xattr(&name)?.as_ref() != Some(&value) {
                file.set_xattr(&name, &value)?;
            }
        }
    }
    file.set_permissions(Permissions::from_mode(old.mode() & 0o7777))
}

fn place(staging: &Staging, entry: &FileEntry, base: &Folder, within: &Path) -> io::Result<()> {
    let (folder, name) = base.above(within)?;
    let make_link = |target: &[u8], at: &Path| -> io::Result<()> {
        symlink(OsStr::from_bytes(target), at)?;
        Ok(utimensat(
            AT_FDCWD,
            at,
            &TimeSpec::UTIME_OMIT,
            &modified(entry),
            UtimensatFlags::NoFollowSymlink,
        )?)
    };
    let gathered = match &entry.kind {
        Some(Kind::Folder(_)) => {
            return DirBuilder::new()
                .mode(entry.mode & 0o1777 | 0o700)
                .create(folder.at(name));
        }
        Some(Kind::Link(target)) => {
            let link = staging.folder.at(LINK);
            // Only an interrupted copy leaves one. If it stays, making the new one fails.
            let _ = fs::remove_file(&link);
            make_link(target, &link)?;
            link
        }
        _ => staging.part(&entry.path),
    };
    match fs::rename(&gathered, folder.at(name)) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        renamed => return renamed,
    }
    // Part of the folder is on another file system, so it takes one more step to arrive there
    // whole.
    let sibling = folder.at(format!(".drover-{}~", &ids::secret()[..16]));
    let made = match &entry.kind {
        Some(Kind::Link(target)) => make_link(target, &sibling),
        _ => duplicate(&gathered, &sibling),
    };
    let placed = made.and_then(|()| fs::rename(&sibling, folder.at(name)));
    if placed.is_err() {
        // The sibling may never have been made, and the first error is the one to report.
        let _ = fs::remove_file(&sibling);
    }
    placed
}

fn duplicate(from: &Path, to: &Path) -> io::Result<()> {
    let mut from = File::open(from)?;
    let mut to = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(to)?;
    io::copy(&mut from, &mut to)?;
    to.set_modified(from.metadata()?.modified()?)?;
    copy_metadata(&to, &from.metadata()?, Some(&from))?;
    to.sync_all()
}
