//! Wildcards in the paths of a download, read as a shell reads them.

use std::{
    ffi::{CString, OsStr},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use drover_proto::{ErrorCode, v1::Problem};
use nix::libc;

use super::{Rules, budget::Budget, folder::Folder};

pub fn has_wildcard(path: &OsStr) -> bool {
    path.as_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// Whether a pattern can stand for this name. A name that starts with a dot matches only a pattern
/// that does.
#[allow(unsafe_code)]
pub(super) fn matches(pattern: &OsStr, name: &OsStr) -> bool {
    let (Ok(pattern), Ok(name)) = (
        CString::new(pattern.as_bytes()),
        CString::new(name.as_bytes()),
    ) else {
        return false;
    };
    // SAFETY: both strings end in NUL, and outlive the call.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), libc::FNM_PERIOD) == 0 }
}

/// The paths that `pattern` stands for, in order of name. A relative one starts at `base`, which is
/// no pattern.
///
/// As in a shell, a folder that cannot be read has no matches, and a pattern with none stands for
/// itself.
pub fn expand(
    base: &Path,
    pattern: &Path,
    rules: &dyn Rules,
    check: &dyn Fn() -> Result<(), Problem>,
) -> Result<Vec<PathBuf>, Problem> {
    let literal = base.join(pattern);
    if !has_wildcard(pattern.as_os_str()) {
        return Ok(vec![literal]);
    }
    let mut found = vec![base.to_owned()];
    let mut budget = Budget::default();
    let mut is_past_wildcard = false;
    for part in pattern {
        is_past_wildcard |= has_wildcard(part);
        let mut next = Vec::new();
        for folder in &found {
            check()?;
            // Once a wildcard has been used, a plain name must be there too, and the rules must
            // allow a look for it.
            let names = if is_past_wildcard && part != ".." {
                matches_in(folder, part, rules)
            } else {
                vec![part.into()]
            };
            for name in names {
                let path = folder.join(name);
                budget.spend(path.as_os_str().len())?;
                next.push(path);
            }
        }
        found = next;
    }
    if pattern.as_os_str().as_bytes().ends_with(b"/") {
        found.retain(|path| path.is_dir());
    }
    if found.is_empty() && literal.symlink_metadata().is_err() {
        return Err(Problem::new(
            ErrorCode::NotFound,
            format!("nothing matches {}; check the pattern", literal.display()),
        ));
    }
    Ok(if found.is_empty() {
        vec![literal]
    } else {
        found
    })
}

fn matches_in(folder: &Path, pattern: &OsStr, rules: &dyn Rules) -> Vec<PathBuf> {
    let Ok(real) = folder.canonicalize() else {
        return Vec::new();
    };
    if rules.may_read([folder, &real], None).is_err() {
        return Vec::new();
    }
    let Ok(opened) = Folder::open(&real) else {
        return Vec::new();
    };
    // As in a shell, a folder that cannot be read has no matches.
    opened
        .names(|name| matches(pattern, name))
        .unwrap_or_default()
}
