//! What dpkg knows of packages, and who holds its locks.

use std::{
    fs,
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use drover_proto::v1::Problem;
use nix::fcntl::{FcntlArg, fcntl};

use crate::{
    packages::{KnownPackages, Package},
    program::Program,
};

/// dpkg keeps a journal here while it works, and empties it when it has ended.
const DPKG_JOURNAL: &str = "/var/lib/dpkg/updates";

const LOCKS: [&str; 3] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/cache/apt/archives/lock",
];

/// A package of a foreign architecture is named `NAME:ARCH`.
pub(crate) fn known() -> Result<KnownPackages, Problem> {
    let native = native_architecture()?;
    let format = "--showformat=${Package} ${Architecture} ${db:Status-Status} ${Version}\\n";
    let listed = Program::new("dpkg-query", ["--show", format]).output()?;
    Ok(KnownPackages(
        listed
            .lines()
            .filter_map(|line| parse_package(line, &native))
            .collect(),
    ))
}

fn parse_package(line: &str, native: &str) -> Option<(String, Package)> {
    let [name, architecture, status, version] =
        line.split(' ').collect::<Vec<_>>().try_into().ok()?;
    if status == "not-installed" {
        return None;
    }
    let name = if ["all", native].contains(&architecture) {
        name.to_owned()
    } else {
        format!("{name}:{architecture}")
    };
    let package = Package {
        version: version.to_owned(),
        installed: status == "installed" || status.starts_with("triggers-"),
        present: status != "config-files",
    };
    Some((name, package))
}

fn native_architecture() -> Result<String, Problem> {
    Ok(Program::new("dpkg", ["--print-architecture"])
        .output()?
        .trim()
        .to_owned())
}

/// Gives the name under which [`known`] has it.
pub(crate) fn plain_name(name: &str) -> String {
    let is_native = |architecture: &str| {
        architecture == "all" || native_architecture().is_ok_and(|native| native == architecture)
    };
    name.split_once(':')
        .filter(|(_, architecture)| is_native(architecture))
        .map_or(name, |(plain, _)| plain)
        .to_owned()
}

/// Lists every path in a `.deb` file.
pub(crate) fn paths_in_archive(archive: &Path, timeout: Duration) -> Result<Vec<PathBuf>, Problem> {
    let script = r#"dpkg-deb --fsys-tarfile "$DEB" | tar -t --quoting-style=literal"#;
    let listed = Program::new("sh", ["-c", script])
        .env("DEB", archive)
        .timeout(timeout)
        .output()?;
    Ok(listed
        .lines()
        .map(|path| Path::new("/").join(path).components().collect())
        .collect())
}

/// Lists every path in these installed packages.
pub(crate) fn paths_in_installed(names: &[String]) -> Result<Vec<PathBuf>, Problem> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let arguments = ["--listfiles", "--"]
        .into_iter()
        .chain(names.iter().map(String::as_str));
    // It fails for a name that two architectures share, and still lists the others.
    let listed = Program::new("dpkg-query", arguments).run()?.stdout;
    Ok(listed
        .lines()
        .filter(|line| line.starts_with('/'))
        .map(PathBuf::from)
        .collect())
}

/// Whether dpkg was stopped halfway, after which apt refuses all work.
pub(crate) fn was_interrupted() -> bool {
    let mut entries = fs::read_dir(DPKG_JOURNAL).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok())
        && lock_holder().is_none()
}

/// Says who holds a lock that installing needs.
pub(crate) fn lock_holder() -> Option<String> {
    LOCKS.into_iter().find_map(holder_of)
}

/// The lock files are always there, and only the kernel knows if one is held.
pub(crate) fn holder_of(path: &str) -> Option<String> {
    let mut lock = libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    fcntl(File::open(path).ok()?, FcntlArg::F_GETLK(&mut lock)).ok()?;
    let name = fs::read_to_string(format!("/proc/{}/comm", lock.l_pid))
        .unwrap_or_else(|_| "a program".to_owned());
    (i32::from(lock.l_type) != libc::F_UNLCK)
        .then(|| format!("{} (process {})", name.trim(), lock.l_pid))
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_package_is_installed_present_or_neither() {
        let state = |line| {
            parse_package(line, "amd64")
                .map(|(name, package)| (name, package.installed, package.present))
        };
        assert_eq!(
            state("a all triggers-pending 1"),
            Some(("a".into(), true, true))
        );
        assert_eq!(
            state("a i386 half-configured 1"),
            Some(("a:i386".into(), false, true))
        );
        assert_eq!(
            state("a amd64 config-files 1"),
            Some(("a".into(), false, false))
        );
        assert_eq!(state("a amd64 not-installed "), None);
    }
}
