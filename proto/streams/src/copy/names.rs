//! Holds a sender's list of names to the folder that is copied.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use drover_ops::operations::streams::is_file_name;
use drover_proto::{
    ErrorCode,
    v1::{FileEntry, Problem, file_entry::Kind},
};

use super::{budget::Budget, wildcards::matches};

const MAX_PATH_BYTES: usize = 4095;

pub(super) fn path_of(entry: &FileEntry) -> &Path {
    OsStr::from_bytes(&entry.path).as_ref()
}

#[derive(Default)]
pub(super) struct Names {
    /// The paths so far, and whether each is a folder's.
    paths: BTreeMap<Bytes, bool>,
    budget: Budget,
}

impl Names {
    /// Every entry but the first must be new, and lie directly in a folder that came before it.
    pub(super) fn admit(&mut self, entry: &FileEntry) -> Result<(), Problem> {
        let path = &entry.path[..];
        let (parent, name) = match path.iter().rposition(|byte| *byte == b'/') {
            Some(slash @ 1..) => (&path[..slash], &path[slash + 1..]),
            _ => (&path[..0], path),
        };
        let (fits, extra) = match &entry.kind {
            None => (false, 0),
            Some(Kind::File(_) | Kind::Folder(_)) if self.paths.is_empty() => (path.is_empty(), 0),
            Some(kind) => (
                is_file_name(name) && self.paths.get(parent) == Some(&true),
                kind.encoded_len(),
            ),
        };
        let is_folder = matches!(entry.kind, Some(Kind::Folder(_)));
        if !fits
            || path.len() > MAX_PATH_BYTES
            || self.paths.insert(entry.path.clone(), is_folder).is_some()
        {
            let why = format!(
                "the sender named {:.200?}, which cannot be in this copy; nothing was written",
                path_of(entry).to_string_lossy()
            );
            return Err(Problem::new(ErrorCode::BadName, why));
        }
        self.budget.spend(path.len() + extra)
    }
}

/// In a copy of several sources, this refuses a name that was not asked for, and gives the path
/// beneath its source.
pub(super) fn check_requested<'a>(
    entry: &'a FileEntry,
    patterns: &[PathBuf],
) -> Result<&'a [u8], Problem> {
    if let Some(slash) = entry.path.iter().position(|byte| *byte == b'/') {
        return Ok(&entry.path[slash + 1..]);
    }
    let name = path_of(entry).as_os_str();
    let is_requested = match entry.kind {
        _ if name.is_empty() => matches!(entry.kind, Some(Kind::Folder(_))),
        // A source that is a link is followed, so none arrives as one.
        Some(Kind::Link(_)) => false,
        _ => patterns
            .iter()
            .any(|pattern| pattern == name || matches(pattern.as_os_str(), name)),
    };
    if is_requested {
        return Ok(&[]);
    }
    let why = format!(
        "the sender named {:.200?}, which was not asked for; nothing was written",
        name.to_string_lossy()
    );
    Err(Problem::new(ErrorCode::BadName, why))
}

/// Whether a link at `path` leads to something in the same copy. It may climb only at its start,
/// through real folders; after a name, which may be another link's, `..` could lead anywhere.
pub(super) fn stays_inside(path: &[u8], target: &[u8]) -> bool {
    let depth = path.iter().filter(|byte| **byte == b'/').count();
    let parts: Vec<&[u8]> = target
        .split(|byte| *byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
        .collect();
    let climbs = parts.iter().take_while(|part| **part == b"..").count();
    !target.is_empty()
        && !target.starts_with(b"/")
        && climbs <= depth
        && parts[climbs..].iter().all(|part| is_file_name(part))
}
