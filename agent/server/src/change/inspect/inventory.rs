//! A quick survey of the places where packages and their scripts leave things.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use drover_platform::packages::PackageManager;

use crate::files;

/// Each comes with how many levels of it are listed.
const SURVEYED: [(&str, usize); 5] = [
    ("/etc", 6),
    ("/opt", 3),
    ("/srv", 3),
    ("/usr/local", 3),
    ("/var", 4),
];
/// Logs and caches are not surveyed, and nor is what the package manager keeps for itself.
const IGNORED: [&str; 6] = [
    "/etc/ld.so.cache",
    "/var/backups",
    "/var/cache",
    "/var/lib/systemd",
    "/var/log",
    "/var/tmp",
];
/// These keep the survey quick on a node with much data.
const MAX_PATHS: usize = 50_000;
const MAX_FOLDER_ENTRIES: usize = 2000;
const MAX_HASHED_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Inventory {
    /// The [`signature`] of each path.
    paths: BTreeMap<PathBuf, String>,
    /// The folders of which every entry is in `paths`.
    listed: BTreeSet<PathBuf>,
}

impl Inventory {
    /// `own_home` is Drover's, which changes all the time and is left out.
    pub(crate) fn take(own_home: &Path, packages: &dyn PackageManager) -> Self {
        let is_ignored =
            |path: &str| IGNORED.contains(&path) || packages.own_data().contains(&path);
        let mut inventory = Self::default();
        let mut folders: VecDeque<(PathBuf, usize)> =
            SURVEYED.map(|(path, levels)| (path.into(), levels)).into();
        while let Some((folder, levels)) = folders.pop_front() {
            let Ok(entries) = fs::read_dir(&folder) else {
                continue;
            };
            let entries: Vec<fs::DirEntry> =
                entries.flatten().take(MAX_FOLDER_ENTRIES + 1).collect();
            if entries.len() > MAX_FOLDER_ENTRIES || inventory.paths.len() > MAX_PATHS {
                continue;
            }
            for entry in entries {
                let path = entry.path();
                // A record is JSON, which cannot hold a name that is not UTF-8.
                if path == own_home || path.to_str().is_none_or(is_ignored) {
                    continue;
                }
                if levels > 1 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push_back((path.clone(), levels - 1));
                }
                if let Some(signature) = signature(&path) {
                    inventory.paths.insert(path, signature);
                }
            }
            inventory.listed.insert(folder);
        }
        inventory
    }

    /// The paths that differ in `later`, each with its signature here, or none if it is new.
    /// A new folder stands for all that it holds.
    pub(crate) fn changes_in(&self, later: &Self) -> BTreeMap<PathBuf, Option<String>> {
        let mut changes = BTreeMap::new();
        for (path, now) in &later.paths {
            let was = self.paths.get(path);
            if was != Some(now)
                && path
                    .parent()
                    .is_some_and(|folder| self.listed.contains(folder))
            {
                changes.insert(path.clone(), was.cloned());
            }
        }
        changes
    }
}

/// A text that changes with a path's kind, mode, owner and link target, and in `/etc` with its
/// content too. Content elsewhere is data, which running programs change.
pub(crate) fn signature(path: &Path) -> Option<String> {
    let found = path.symlink_metadata().ok()?;
    let content = if found.is_symlink() {
        fs::read_link(path).ok()?.display().to_string()
    } else if found.is_file() && path.starts_with("/etc") && found.len() <= MAX_HASHED_BYTES {
        files::digest(&fs::read(path).ok()?)
    } else {
        String::new()
    };
    Some(format!(
        "{:o} {}:{} {content}",
        found.mode(),
        found.uid(),
        found.gid()
    ))
}
