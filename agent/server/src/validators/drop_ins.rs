//! The order in which programs read a file of settings and its drop-ins, where the last value wins.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use drover_platform::current;

use super::programs::cluster_of;

const SYSCTL_FOLDERS: &[&str] = &[
    "/etc/sysctl.d",
    "/run/sysctl.d",
    "/usr/local/lib/sysctl.d",
    "/usr/lib/sysctl.d",
];
const SYSTEMD_FOLDERS: &[&str] = &[
    "/etc/systemd",
    "/run/systemd",
    "/usr/local/lib/systemd",
    "/usr/lib/systemd",
];

/// Lists the files that the program of this one reads by itself, in its order. They may include
/// others.
pub(super) fn of_program(path: &Path) -> Option<Vec<PathBuf>> {
    if let Some((version, cluster)) = cluster_of(path) {
        let main = format!("/etc/postgresql/{version}/{cluster}/postgresql.conf");
        return Some(vec![
            main.into(),
            format!("/var/lib/postgresql/{version}/{cluster}/postgresql.auto.conf").into(),
        ]);
    }
    if path == Path::new("/etc/sysctl.conf") || path.starts_with("/etc/sysctl.d") {
        return Some(listed(SYSCTL_FOLDERS.iter().map(PathBuf::from), "conf"));
    }
    if path.starts_with("/etc/mysql") {
        return Some(vec!["/etc/mysql/my.cnf".into()]);
    }
    if let Ok(within) = path.strip_prefix("/etc/php") {
        // Each version has a folder for each way of running PHP, such as `8.2/fpm`.
        let folder = Path::new("/etc/php").join(within.iter().take(2).collect::<PathBuf>());
        return Some(
            [
                vec![folder.join("php.ini")],
                listed([folder.join("conf.d")], "ini"),
            ]
            .concat(),
        );
    }
    of_systemd(path, current::service_files().folders())
        .or_else(|| of_systemd(path, SYSTEMD_FOLDERS))
}

/// Gives the ending that a file in a folder of drop-ins lacks, and without which it is not read.
pub(super) fn missing_ending(path: &Path) -> Option<&'static str> {
    let folder = path.parent()?.file_name()?.to_str()?;
    let ending = match folder {
        "conf.d" if path.starts_with("/etc/php") => "ini",
        "pool.d" if path.starts_with("/etc/php") && !is_named_by_a_pool(path) => "conf",
        "conf.d" if cluster_of(path).is_some() => "conf",
        _ if path.starts_with("/etc/sysctl.d")
            || path.starts_with("/etc/systemd") && folder.ends_with(".d") =>
        {
            "conf"
        }
        _ => return None,
    };
    path.extension()
        .is_none_or(|found| found != ending)
        .then_some(ending)
}

/// A pool can include another file.
fn is_named_by_a_pool(path: &Path) -> bool {
    let pools = listed(path.parent().map(PathBuf::from), "conf");
    let name = path.file_name().unwrap_or_default();
    pools
        .iter()
        .flat_map(fs::read_to_string)
        .any(|text| text.contains(&format!("pool.d/{}", name.display())))
}

/// Lists the files that a line of PostgreSQL's or MariaDB's `file` has its program read there, if
/// it is such a line.
pub(super) fn included(file: &Path, name: &str, value: &str) -> Option<Vec<PathBuf>> {
    let target = file.with_file_name(value);
    match name {
        "include" | "include_if_exists" | "!include" => Some(vec![target]),
        "include_dir" => Some(listed([target], "conf")),
        "!includedir" => Some(listed([target], "cnf")),
        _ => None,
    }
}

/// Lists the files of a unit, or of the settings of one of systemd's own programs, such as
/// `journald.conf`.
fn of_systemd(path: &Path, folders: &[&str]) -> Option<Vec<PathBuf>> {
    let first = folders
        .iter()
        .find_map(|folder| path.strip_prefix(folder).ok())?
        .iter()
        .next()?
        .to_str()?;
    let drop_ins = format!("{}.d", first.strip_suffix(".d").unwrap_or(first));
    let drop_ins = listed(
        folders
            .iter()
            .map(|folder| Path::new(folder).join(&drop_ins)),
        "conf",
    );
    let main = path.ends_with(first).then(|| path.to_owned());
    Some(main.into_iter().chain(drop_ins).collect())
}

/// Lists the folders' files with this ending, by name. Of two with one name, only that of the
/// earlier folder is read.
fn listed(folders: impl IntoIterator<Item = PathBuf>, ending: &str) -> Vec<PathBuf> {
    let mut files = BTreeMap::<OsString, PathBuf>::new();
    for entry in folders
        .into_iter()
        .filter_map(|folder| fs::read_dir(folder).ok())
        .flatten()
        .flatten()
    {
        if entry
            .path()
            .extension()
            .is_some_and(|found| found == ending)
        {
            files
                .entry(entry.file_name())
                .or_insert_with(|| entry.path());
        }
    }
    files.into_values().collect()
}
