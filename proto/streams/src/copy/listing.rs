//! Finds what there is to send.

use std::{
    fs::{self, File, Metadata},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use drover_proto::v1::{Empty, FileEntry, Problem, file_entry::Kind};

use super::{
    Rules,
    folder::{Folder, beneath, split},
    names::{Budget, path_of},
    trouble,
};

pub struct Listing {
    asked: PathBuf,
    real: PathBuf,
    parent: Folder,
    /// Each with what tells whether it is still the file that was listed.
    pub(super) entries: Vec<(FileEntry, Identity)>,
}

#[derive(Default, PartialEq)]
pub(super) struct Identity {
    inode: (u64, u64),
    modified: (i64, i64),
}

impl Identity {
    fn of(file: &Metadata) -> Self {
        Self { inode: (file.dev(), file.ino()), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl Listing {
    /// A link is followed only if it is `asked` itself, or above that. What cannot be read beneath it is listed as left out.
    pub fn of(asked: &Path, rules: &dyn Rules, check: &dyn Fn() -> Result<(), Problem>) -> Result<Self, Problem> {
        let real = asked.canonicalize().map_err(|error| trouble("read", asked, error))?;
        let parent = Folder::open(split(&real).0).map_err(|error| trouble("read", asked, error))?;
        let mut listing = Self { asked: asked.to_owned(), real, parent, entries: Vec::new() };
        let (mut pending, mut budget) = (vec![PathBuf::new()], Budget::default());
        budget.spend(0)?;
        while let Some(path) = pending.pop() {
            check()?;
            let (entry, identity, names) = match listing.inspect(&path, rules) {
                Err(problem) if listing.entries.is_empty() => return Err(problem),
                Err(problem) => {
                    let entry = FileEntry { kind: Some(Kind::LeftOut(problem.message)), ..FileEntry::default() };
                    (entry, Identity::default(), Vec::new())
                }
                Ok(found) => found,
            };
            for name in names.iter().rev() {
                budget.spend(path.as_os_str().len() + name.as_os_str().len())?;
                pending.push(path.join(name));
            }
            listing.entries.push((FileEntry { path: path.into_os_string().into_vec().into(), ..entry }, identity));
        }
        Ok(listing)
    }

    /// What it makes can be read by nobody else.
    pub fn for_owner_alone(mut self) -> Self {
        self.entries.iter_mut().for_each(|(entry, _)| entry.mode &= 0o700);
        self
    }

    fn within(&self, path: &Path) -> PathBuf {
        beneath(split(&self.real).1, path)
    }

    /// An entry without its path, and for a folder the names in it.
    fn inspect(&self, path: &Path, rules: &dyn Rules) -> Result<(FileEntry, Identity, Vec<PathBuf>), Problem> {
        let (asked, real, within) = (beneath(&self.asked, path), beneath(&self.real, path), self.within(path));
        let unreadable = |error| trouble("read", &asked, error);
        let (folder, name) = self.parent.above(&within).map_err(unreadable)?;
        let (mut metadata, mut names) = (fs::symlink_metadata(folder.at(name)).map_err(unreadable)?, Vec::new());
        let kind = if metadata.is_dir() {
            rules.may_read([&asked, &real], None)?;
            names = names_in(&folder.enter(name.as_ref()).map_err(unreadable)?).map_err(unreadable)?;
            Kind::Folder(Empty {})
        } else if metadata.is_symlink() {
            Kind::Link(fs::read_link(folder.at(name)).map_err(unreadable)?.as_os_str().as_bytes().to_vec().into())
        } else {
            let special = || Problem::new("not_a_file", format!("{} is not an ordinary file", asked.display()));
            let file = metadata.is_file().then(|| folder.read(name)).ok_or_else(special)?.map_err(unreadable)?;
            metadata = file.metadata().map_err(unreadable)?;
            if !metadata.is_file() || is_made_up(&file, &metadata) {
                return Err(special());
            }
            rules.may_read([&asked, &real], Some(&file))?;
            Kind::File(metadata.len())
        };
        let (mode, modified_unix_s) = (metadata.mode() & 0o777, metadata.mtime());
        Ok((
            FileEntry { mode, modified_unix_s, kind: Some(kind), ..FileEntry::default() },
            Identity::of(&metadata),
            names,
        ))
    }

    pub(super) fn name_of(&self, entry: &FileEntry) -> PathBuf {
        beneath(&self.asked, path_of(entry))
    }

    pub(super) fn open(&self, entry: &FileEntry) -> Result<File, Problem> {
        self.parent.read(self.within(path_of(entry))).map_err(|error| trouble("read", &self.name_of(entry), error))
    }
}

/// Whether the first `size` bytes can be taken for those that were listed. A file that has grown counts as a log.
pub(super) fn is_as_listed(file: &File, size: u64, listed: &Identity) -> bool {
    file.metadata()
        .is_ok_and(|now| Identity::of(&now) == *listed || Identity::of(&now).inode == listed.inode && now.len() > size)
}

/// The files in `/proc` claim to be empty, and would be copied as such.
fn is_made_up(file: &File, metadata: &Metadata) -> bool {
    metadata.len() == 0
        && file.read_at(&mut [0], 0).is_ok_and(|read| read > 0)
        && file.metadata().is_ok_and(|now| now.len() == 0)
}

fn names_in(folder: &Folder) -> std::io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder.at("."))?.take(Budget::MAX_ENTRIES + 1);
    let mut names = entries.map(|entry| Ok(entry?.file_name().into())).collect::<std::io::Result<Vec<PathBuf>>>()?;
    names.sort();
    Ok(names)
}
