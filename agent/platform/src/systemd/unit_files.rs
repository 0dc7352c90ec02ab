//! The files that define units.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::systemctl::{Systemd, UNITS};
use crate::services::{ServiceFiles, ServiceManager};

const UNIT_FOLDERS: &[&str] = &[
    "/etc/systemd/system",
    "/run/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/usr/local/lib/systemd/system",
];

const UNIT_TYPES: &[&str] = &[
    "service",
    "socket",
    "timer",
    "path",
    "mount",
    "automount",
    "swap",
    "target",
    "slice",
];

impl ServiceFiles for Systemd {
    fn admin_folder(&self) -> &'static Path {
        Path::new(UNITS)
    }

    fn folders(&self) -> &'static [&'static str] {
        UNIT_FOLDERS
    }

    fn is_configuration(&self, path: &Path) -> bool {
        path.iter().any(|part| part == "systemd")
    }

    fn service_defined_by<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let within = UNIT_FOLDERS
            .iter()
            .find_map(|folder| path.strip_prefix(folder).ok())?
            .to_str()?;
        let unit = match within.split_once(".d/") {
            Some((unit, file)) => file.ends_with(".conf").then_some(unit)?,
            None => within,
        };
        (!unit.contains('/') && UNIT_TYPES.contains(&unit.rsplit_once('.')?.1)).then_some(unit)
    }

    fn is_packaged_definition(&self, path: &Path, unit: &str) -> bool {
        path.ends_with(format!("systemd/system/{unit}"))
    }

    /// systemd notices only that a file which it has read is newer or gone, and not a first
    /// drop-in, a new dependency, or a unit that hides its package's.
    fn needs_rereading(&self, path: &Path, stays: bool) -> bool {
        let within = UNIT_FOLDERS
            .iter()
            .find_map(|folder| path.strip_prefix(folder).ok());
        // A unit whose own file has gone stays loaded, so that a later step can still stop it.
        within.is_some_and(|within| stays || within.iter().count() > 1)
    }

    fn links_to(&self, unit: &str) -> BTreeSet<PathBuf> {
        let entries = |folder: &Path| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        let mut paths = BTreeSet::new();
        for upper in entries(Path::new(UNITS)) {
            for path in entries(&upper).chain([upper.clone()]) {
                if fs::read_link(&path)
                    .is_ok_and(|target| target.ends_with(unit) || path.ends_with(unit))
                {
                    paths.extend([upper.clone(), path]);
                }
            }
        }
        paths
    }

    fn instances_of(&self, unit: &str) -> Vec<String> {
        let Some((stem, kind)) = unit.split_once("@.") else {
            return vec![unit.to_owned()];
        };
        // This serves only a warning, which is left out if systemd does not answer.
        let Ok(active) = self.active() else {
            return Vec::new();
        };
        let is_instance = |name: &String| {
            name.starts_with(&format!("{stem}@")) && name.ends_with(&format!(".{kind}"))
        };
        active.into_iter().filter(is_instance).collect()
    }

    fn quote(&self, word: &str) -> String {
        format!(
            "\"{}\"",
            word.escape_debug()
                .to_string()
                .replace('%', "%%")
                .replace('$', "$$")
        )
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_unit_is_defined_by_its_own_file_and_its_drop_ins() {
        let unit_of = |path| Systemd.service_defined_by(Path::new(path));
        assert_eq!(unit_of("/etc/systemd/system/a.service"), Some("a.service"));
        assert_eq!(
            unit_of("/run/systemd/system/a.timer.d/x.conf"),
            Some("a.timer")
        );
        assert_eq!(unit_of("/etc/systemd/system/a.service.d/x.bak"), None);
        assert_eq!(
            unit_of("/etc/systemd/system/b.target.wants/a.service"),
            None
        );
        assert_eq!(unit_of("/srv/a.service"), None);
    }

    #[test]
    fn a_quoted_word_expands_nothing() {
        assert_eq!(Systemd.quote(r#"/a b/"%h$X"#), r#""/a b/\"%%h$$X""#);
    }
}
