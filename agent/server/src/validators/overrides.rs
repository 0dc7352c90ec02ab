//! Settings that a change has written, and that something else in the same configuration overrides.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use drover_platform::program::Program;

use super::{drop_ins, mariadb::SERVER_GROUPS};

/// The starts of the names of settings whose values add up, in systemd's units, PHP, MariaDB and
/// PostgreSQL.
const LISTS: &str = "after alias also ambient assert before bind binlog_do binlog_ignore \
                     capability condition conflicts deviceallow documentation environment exec \
                     extension inaccessible ipaddress listendatagram listenstream loadcredential \
                     on partof plugin_load_add readonlypaths readwritepaths replicate require \
                     restrictaddress supplementary systemcall want zend_extension";

/// Files may include each other.
const MAX_FILES: usize = 500;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Setting {
    section: String,
    /// This is as it is written.
    name: String,
    value: String,
}

impl Setting {
    /// MariaDB takes `-` for `_`, and sysctl takes `/` for `.`.
    fn plain_name(&self) -> String {
        self.name.to_lowercase().replace('-', "_").replace('/', ".")
    }

    fn is_list(&self) -> bool {
        let name = self.plain_name();
        name != "bind_address"
            && LISTS
                .split_whitespace()
                .any(|start| name.starts_with(start))
    }

    /// Two lines with one key set the same thing.
    fn key(&self) -> (String, String) {
        (self.section.clone(), self.plain_name())
    }
}

/// Gives a warning for each line of `new`, and not of `old`, that is known to have no effect. Call
/// it once `new` is in place.
pub(crate) fn warnings(path: &Path, old: &[u8], new: &[u8]) -> Vec<String> {
    let is_of_sshd = path.to_string_lossy().starts_with("/etc/ssh/sshd_config");
    let Some(files) = drop_ins::of_program(path).or(is_of_sshd.then(Vec::new)) else {
        return Vec::new();
    };
    let old = BTreeSet::from_iter(settings(path, old));
    let new = settings(path, new);
    let added = new.iter().filter(|setting| !old.contains(setting));
    if is_of_sshd {
        return of_sshd(path, added);
    }
    let mut all = Configuration::default();
    for file in &files {
        all.read(path, file);
    }
    if !all.files.iter().any(|file| file == path) {
        let ending = drop_ins::missing_ending(path).filter(|_| !new.is_empty());
        return Vec::from_iter(ending.map(|it| {
            format!(
                "{} is ignored, because its name does not end in .{it}.",
                path.display()
            )
        }));
    }
    let mut warnings = Vec::new();
    for setting in added.filter(|setting| !setting.is_list()) {
        if let Some((file, last)) = all.last.get(&setting.key())
            && !last.value.eq_ignore_ascii_case(&setting.value)
        {
            warnings.push(describe(path, file, &setting.name));
        }
    }
    warnings
}

/// All that one program reads, by real paths.
#[derive(Default)]
struct Configuration {
    files: Vec<PathBuf>,
    /// This has the line that is read last for each key.
    last: BTreeMap<(String, String), (PathBuf, Setting)>,
}

impl Configuration {
    /// A file that is absent, or that the agent may not read, is passed over.
    fn read(&mut self, changed: &Path, file: &Path) {
        let (Ok(real), Ok(content)) = (fs::canonicalize(file), fs::read(file)) else {
            return;
        };
        self.files.push(real.clone());
        for setting in settings(changed, &content) {
            match drop_ins::included(file, &setting.name, &setting.value) {
                Some(included) if self.files.len() < MAX_FILES => {
                    for file in &included {
                        self.read(changed, file);
                    }
                }
                Some(_) => {}
                None => {
                    self.last.insert(setting.key(), (real.clone(), setting));
                }
            }
        }
    }
}

/// It gives no value, since the other file may be a private one.
fn describe(path: &Path, overriding: &Path, name: &str) -> String {
    if overriding.ends_with("postgresql.auto.conf") {
        format!("ALTER SYSTEM overrides {name}; run `ALTER SYSTEM RESET {name}`.")
    } else if overriding == path {
        format!(
            "A later line of {} overrides {name}; change that line.",
            path.display()
        )
    } else {
        format!(
            "{} is read later and overrides {name}; change it there.",
            overriding.display()
        )
    }
}

/// Parses the lines of a file that the program of `path` reads.
fn settings(path: &Path, file: &[u8]) -> Vec<Setting> {
    let mut settings = Vec::new();
    let mut section = String::new();
    for line in String::from_utf8_lossy(file).lines().map(str::trim) {
        if line.starts_with('[') {
            section = section_of(path, &line.to_lowercase());
        } else if let Some((name, rest)) = line.split_once([' ', '\t', '='])
            && name.starts_with(|first: char| first.is_alphabetic() || first == '!')
        {
            let value = rest
                .split(['#', ';'])
                .next()
                .unwrap_or_default()
                .trim_matches([' ', '\t', '=', '\'', '"']);
            settings.push(Setting {
                section: section.clone(),
                name: name.to_owned(),
                value: value.to_owned(),
            });
        }
    }
    settings
}

/// MariaDB's server reads several groups as one, and PHP's sections are only headings, unless they
/// name a path or a host.
fn section_of(path: &Path, heading: &str) -> String {
    let is_only_a_heading = path.starts_with("/etc/php") && !heading.contains('=');
    if is_only_a_heading || SERVER_GROUPS.contains(&heading) {
        String::new()
    } else {
        heading.to_owned()
    }
}

/// sshd prints other values in spellings of its own, so only `yes` and `no` are compared.
fn of_sshd<'a>(path: &Path, added: impl Iterator<Item = &'a Setting>) -> Vec<String> {
    // It fails where sshd is not installed or its files are bad, and the validator speaks of that.
    let Ok(printed) = Program::new("sshd", ["-T"]).output() else {
        return Vec::new();
    };
    let in_force = settings(path, printed.as_bytes());
    let mut warnings = Vec::new();
    for setting in added {
        let wanted = setting.value.to_lowercase();
        if ["yes", "no"].contains(&wanted.as_str())
            && let Some(Setting { name, value, .. }) =
                in_force.iter().find(|other| other.key() == setting.key())
            && *value != wanted
        {
            warnings.push(format!(
                "Outside Match blocks sshd has `{name} {value}`, not `{wanted}`. It takes the \
                 first value that it reads, also from sshd_config.d, and a line after `Match` \
                 belongs to that block."
            ));
        }
    }
    warnings
}
