//! Finds what there is to send.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs::{self, File, Metadata},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use drover_proto::{
    ErrorCode,
    v1::{Empty, FileEntry, Problem, file_entry::Kind},
};

use super::{
    Rules,
    budget::Budget,
    file_error,
    folder::{Folder, beneath, split},
    names::{path_of, stays_inside},
};

/// The permissions and the sticky bit. The set-id bits would give the sender's programs the
/// receiver's rights.
const SENT_MODE_BITS: u32 = 0o1777;

#[derive(Default)]
pub struct Listing {
    /// The keys are their names in the copy. One that is copied alone has the empty name.
    sources: BTreeMap<PathBuf, Source>,
    /// Each comes with what tells whether it is still the file that was listed.
    pub(super) entries: Vec<(FileEntry, Identity)>,
    budget: Budget,
}

/// A path that the operator named, or that a wildcard stood for.
struct Source {
    asked: PathBuf,
    /// The same path, with its links resolved.
    real: PathBuf,
}

#[derive(Default)]
pub(super) struct Identity {
    inode: (u64, u64),
    modified: (i64, i64),
    has_other_names: bool,
}

impl Identity {
    fn of(file: &Metadata) -> Self {
        Self {
            inode: (file.dev(), file.ino()),
            modified: (file.mtime(), file.mtime_nsec()),
            has_other_names: file.is_file() && file.nlink() > 1,
        }
    }
}

impl Listing {
    /// A link is followed only if it is `asked` itself, or above that. What cannot be read beneath
    /// it is listed as left out.
    pub fn of(
        asked: &Path,
        rules: &dyn Rules,
        check: &dyn Fn() -> Result<(), Problem>,
    ) -> Result<Self, Problem> {
        let mut listing = Self::default();
        listing.add(asked, Path::new(""), rules, check)?;
        listing.mark_hard_links();
        Ok(listing)
    }

    /// Lists several paths as the content of one folder. One that cannot be read is listed as left
    /// out.
    pub fn together(
        all_asked: &[PathBuf],
        rules: &dyn Rules,
        check: &dyn Fn() -> Result<(), Problem>,
    ) -> Result<Self, Problem> {
        let mut listing = Self::default();
        listing.budget.spend(0)?;
        let folder = FileEntry {
            mode: 0o777,
            kind: Some(Kind::Folder(Empty {})),
            ..FileEntry::default()
        };
        listing.entries.push((folder, Identity::default()));
        let mut taken: BTreeMap<&OsStr, &PathBuf> = BTreeMap::new();
        for asked in all_asked {
            let name = asked.file_name().ok_or_else(|| {
                Problem::invalid(format!(
                    "{} has no name to be copied under; copy it by itself",
                    asked.display()
                ))
            })?;
            match taken.insert(name, asked) {
                None => listing.add(asked, name.as_ref(), rules, check)?,
                Some(earlier) if earlier == asked => {}
                Some(earlier) => {
                    let first = earlier.display();
                    let second = asked.display();
                    let why = format!(
                        "{first} and {second} have the same name; copy them to different folders"
                    );
                    return Err(Problem::new(ErrorCode::SameName, why));
                }
            }
        }
        listing.mark_hard_links();
        Ok(listing)
    }

    /// What it makes can be read by nobody else.
    pub fn for_owner_alone(mut self) -> Self {
        for (entry, _) in &mut self.entries {
            entry.mode &= 0o700;
        }
        self
    }

    /// Rewrites each link that leads to something in its own tree by a way outside it, as an
    /// absolute one does. A receiver that takes no link that leads out can then keep it.
    pub fn with_relative_links(mut self) -> Self {
        for index in 0..self.entries.len() {
            if let Some(target) = self.relative_target(&self.entries[index].0) {
                self.entries[index].0.kind =
                    Some(Kind::Link(target.into_os_string().into_vec().into()));
            }
        }
        self
    }

    fn relative_target(&self, entry: &FileEntry) -> Option<PathBuf> {
        let Some(Kind::Link(target)) = &entry.kind else {
            return None;
        };
        let (source, path) = self.locate(path_of(entry));
        if stays_inside(path.as_os_str().as_bytes(), target) {
            return None;
        }
        // The last name is not resolved, so that a link to a link stays one.
        let whole = beneath(&source.real, path.parent()?).join(OsStr::from_bytes(target));
        let resolved = whole
            .parent()?
            .canonicalize()
            .ok()?
            .join(whole.file_name()?);
        let inside = resolved.strip_prefix(&source.real).ok()?;
        let shared = path
            .parent()?
            .iter()
            .zip(inside)
            .take_while(|(own, other)| own == other)
            .count();
        let climbs = path.parent()?.iter().skip(shared).map(|_| OsStr::new(".."));
        let relative: PathBuf = climbs.chain(inside.iter().skip(shared)).collect();
        Some(if relative.as_os_str().is_empty() {
            ".".into()
        } else {
            relative
        })
    }

    /// Lists one source and all that is beneath it, under `name`.
    fn add(
        &mut self,
        asked: &Path,
        name: &Path,
        rules: &dyn Rules,
        check: &dyn Fn() -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.budget.spend(name.as_os_str().len())?;
        let source = match asked.canonicalize() {
            Ok(real) => Source {
                asked: asked.to_owned(),
                real,
            },
            Err(error) => return self.leave_out(name.to_owned(), file_error("read", asked, error)),
        };
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop() {
            check()?;
            let in_copy = beneath(name, &path);
            let (entry, identity, children) = match source.inspect(&path, rules) {
                Ok(found) => found,
                Err(problem) => {
                    self.leave_out(in_copy, problem)?;
                    continue;
                }
            };
            for child in children.iter().rev() {
                self.budget
                    .spend(in_copy.as_os_str().len() + child.as_os_str().len())?;
                pending.push(path.join(child));
            }
            self.entries.push((
                FileEntry {
                    path: in_copy.into_os_string().into_vec().into(),
                    ..entry
                },
                identity,
            ));
        }
        self.sources.insert(name.to_owned(), source);
        Ok(())
    }

    /// Fails if this is all that was to be copied.
    fn leave_out(&mut self, path: PathBuf, problem: Problem) -> Result<(), Problem> {
        if self.entries.is_empty() {
            return Err(problem);
        }
        let path = path.into_os_string().into_vec().into();
        let entry = FileEntry {
            path,
            kind: Some(Kind::LeftOut(problem.message)),
            ..FileEntry::default()
        };
        self.entries.push((entry, Identity::default()));
        Ok(())
    }

    fn mark_hard_links(&mut self) {
        let mut first_names: HashMap<(u64, u64), u64> = HashMap::new();
        for (index, (entry, identity)) in (0..).zip(&mut self.entries) {
            if identity.has_other_names {
                let first = *first_names.entry(identity.inode).or_insert(index);
                entry.hard_link_to = (first != index).then_some(first);
            }
        }
    }

    /// The source of a file or a link in the copy, and its path beneath that.
    fn locate<'a>(&self, path: &'a Path) -> (&Source, &'a Path) {
        if let Some(only) = self.sources.get(Path::new("")) {
            return (only, path);
        }
        let mut parts = path.iter();
        (
            &self.sources[Path::new(parts.next().unwrap_or_default())],
            parts.as_path(),
        )
    }

    pub(super) fn name_of(&self, entry: &FileEntry) -> PathBuf {
        let (source, path) = self.locate(path_of(entry));
        beneath(&source.asked, path)
    }

    pub(super) fn open(&self, entry: &FileEntry) -> Result<File, Problem> {
        let (source, path) = self.locate(path_of(entry));
        let real = beneath(&source.real, path);
        let (folder, name) = split(&real);
        let opened = Folder::open(folder).and_then(|folder| folder.read(name));
        opened.map_err(|error| file_error("read", &self.name_of(entry), error))
    }
}

impl Source {
    /// Returns an entry without its path, and for a folder the names in it.
    fn inspect(
        &self,
        path: &Path,
        rules: &dyn Rules,
    ) -> Result<(FileEntry, Identity, Vec<PathBuf>), Problem> {
        let asked = beneath(&self.asked, path);
        let real = beneath(&self.real, path);
        let unreadable = |error| file_error("read", &asked, error);
        let (parent, name) = split(&real);
        let folder = Folder::open(parent).map_err(unreadable)?;
        let mut metadata = fs::symlink_metadata(folder.at(name)).map_err(unreadable)?;
        let mut names = Vec::new();
        let kind = if metadata.is_dir() {
            rules.may_read([&asked, &real], None)?;
            let opened = folder.enter(name).map_err(unreadable)?;
            names = opened.names(|_| true).map_err(unreadable)?;
            Kind::Folder(Empty {})
        } else if metadata.is_symlink() {
            let target = fs::read_link(folder.at(name)).map_err(unreadable)?;
            Kind::Link(target.into_os_string().into_vec().into())
        } else if metadata.is_file() {
            let file = folder.read(name).map_err(unreadable)?;
            // Something else may have taken its name since it was looked at.
            metadata = file.metadata().map_err(unreadable)?;
            if !metadata.is_file() || is_synthetic(&file, &metadata) {
                return Err(not_a_file(&asked));
            }
            rules.may_read([&asked, &real], Some(&file))?;
            Kind::File(metadata.len())
        } else {
            return Err(not_a_file(&asked));
        };
        let entry = FileEntry {
            mode: metadata.mode() & SENT_MODE_BITS,
            modified_unix_s: metadata.mtime(),
            modified_ns: metadata.mtime_nsec() as u32,
            kind: Some(kind),
            ..FileEntry::default()
        };
        Ok((entry, Identity::of(&metadata), names))
    }
}

/// Whether the first `size` bytes can be taken for those that were listed. A file that has grown
/// counts as a log.
pub(super) fn is_as_listed(file: &File, size: u64, listed: &Identity) -> bool {
    let Ok(metadata) = file.metadata() else {
        return false;
    };
    let now = Identity::of(&metadata);
    now.inode == listed.inode && (now.modified == listed.modified || metadata.len() > size)
}

fn not_a_file(path: &Path) -> Problem {
    Problem::new(
        ErrorCode::NotAFile,
        format!("{} is not an ordinary file", path.display()),
    )
}

/// The files in `/proc` claim to be empty, and would be copied as such.
fn is_synthetic(file: &File, metadata: &Metadata) -> bool {
    metadata.len() == 0
        && file.read_at(&mut [0], 0).is_ok_and(|read| read > 0)
        && file.metadata().is_ok_and(|now| now.len() == 0)
}
