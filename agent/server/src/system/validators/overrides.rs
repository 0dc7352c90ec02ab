//! Settings that a change has written, and that something else in the same configuration overrides.

use std::{collections::BTreeSet, fs, path::Path};

use super::cluster_of;
use crate::system::program::Program;

/// A warning for each line of `new`, and not of `old`, that is known to have no effect.
pub(crate) fn warnings(path: &Path, old: &[u8], new: &[u8]) -> Vec<String> {
    if path.to_string_lossy().starts_with("/etc/ssh/sshd_config") {
        of_sshd(&settings(new) - &settings(old))
    } else if let Some((version, cluster)) = cluster_of(path) {
        of_postgresql(version, cluster, &settings(new) - &settings(old))
    } else {
        Vec::new()
    }
}

/// Each line's name and the first word of its value, in lower case.
fn settings(file: &[u8]) -> BTreeSet<(String, String)> {
    let setting = |line: &str| {
        let mut words = line.split([' ', '\t', '=']).filter(|word| !word.is_empty());
        Some((words.next().filter(|name| !name.starts_with('#'))?.to_owned(), words.next()?.to_owned()))
    };
    String::from_utf8_lossy(file).to_lowercase().lines().filter_map(setting).collect()
}

/// sshd prints other values in spellings of its own, so only `yes` and `no` are compared.
fn of_sshd(added: BTreeSet<(String, String)>) -> Vec<String> {
    // It fails where sshd is not installed or its files are bad, and the validator speaks of that.
    let in_force = settings(Program::new("sshd", ["-T"]).output().unwrap_or_default().as_bytes());
    let mut warnings = Vec::new();
    for (name, wanted) in added.iter().filter(|(_, value)| value == "yes" || value == "no") {
        if let Some((_, value)) = in_force.iter().find(|(other, value)| other == name && value != wanted) {
            warnings.push(format!(
                "Outside Match blocks sshd has `{name} {value}`, not `{wanted}`. It takes the first value that it \
                 reads, also from sshd_config.d, and a line after `Match` belongs to that block."
            ));
        }
    }
    warnings
}

fn of_postgresql(version: &str, cluster: &str, added: BTreeSet<(String, String)>) -> Vec<String> {
    let altered = fs::read(format!("/var/lib/postgresql/{version}/{cluster}/postgresql.auto.conf"));
    let altered = settings(&altered.unwrap_or_default());
    let overridden = added.iter().filter(|(name, _)| altered.iter().any(|(other, _)| other == name));
    let warning =
        |(name, _): &(String, String)| format!("ALTER SYSTEM overrides {name}; run `ALTER SYSTEM RESET {name}`.");
    overridden.map(warning).collect()
}
