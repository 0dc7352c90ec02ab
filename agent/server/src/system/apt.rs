//! Packages, through apt and dpkg.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use drover_proto::{ErrorCode, v1::Problem};
use nix::fcntl::{FcntlArg, fcntl};
use percent_encoding::percent_decode_str;

use super::program::{Finished, Program, is_installed};

const LOCKS: [&str; 3] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/cache/apt/archives/lock",
];
const LISTS: &str = "/var/lib/apt/lists";
const LISTS_LOCK: &str = "/var/lib/apt/lists/lock";
/// dpkg keeps a journal here while it works, and empties it when it has ended.
const DPKG_JOURNAL: &str = "/var/lib/dpkg/updates";
const REFRESH_TIMEOUT: Duration = Duration::from_secs(600);
const SIMULATION_TIMEOUT: Duration = Duration::from_secs(120);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(1800);

/// There is no order to purge, because a package's purge script may delete data that was there
/// before the package.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Install,
    Remove,
    /// Everything, if no package is named.
    Upgrade,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Package {
    pub version: String,
    pub installed: bool,
    /// It is installed or half so. Otherwise only its configuration is left.
    pub present: bool,
}

/// What apt would do.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Simulation {
    /// Names and versions.
    pub added: Vec<(String, String)>,
    /// Names, with old and new versions.
    pub upgraded: Vec<(String, String, String)>,
    pub removed: Vec<String>,
    /// Packages that an earlier install left half set up.
    pub finished: Vec<String>,
    /// Packages that have a newer version, which apt would not install.
    pub kept_back: Vec<String>,
}

/// All that dpkg knows, by name. A package of a foreign architecture is `NAME:ARCH`.
pub(crate) fn packages() -> Result<BTreeMap<String, Package>, Problem> {
    if !is_installed("apt-get") {
        return Err(Problem::new(
            ErrorCode::Unsupported,
            "this node has no apt; use a command for its package manager",
        ));
    }
    let native = native_architecture()?;
    let format = "--showformat=${Package} ${Architecture} ${db:Status-Status} ${Version}\\n";
    let listed = Program::new("dpkg-query", ["--show", format]).output()?;
    let rows = listed.lines().filter_map(|line| {
        let [name, architecture, status, version] =
            line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let name = if ["all", native.as_str()].contains(&architecture) {
            name.to_owned()
        } else {
            format!("{name}:{architecture}")
        };
        let installed = status == "installed" || status.starts_with("triggers-");
        (status != "not-installed").then(|| {
            (
                name,
                Package {
                    version: version.to_owned(),
                    installed,
                    present: status != "config-files",
                },
            )
        })
    });
    Ok(rows.collect())
}

fn native_architecture() -> Result<String, Problem> {
    Ok(Program::new("dpkg", ["--print-architecture"])
        .output()?
        .trim()
        .to_owned())
}

/// The name under which [`packages`] has it.
pub(crate) fn plain_name(name: &str) -> String {
    let is_native = |architecture: &str| {
        architecture == "all" || native_architecture().is_ok_and(|native| native == architecture)
    };
    name.split_once(':')
        .filter(|(_, architecture)| is_native(architecture))
        .map_or(name, |(plain, _)| plain)
        .to_owned()
}

fn apt_get<'a>(order: Order, names: &[String], flags: &[&str]) -> Program<'a> {
    let verb: &[&str] = match order {
        Order::Install => &["install", "--no-upgrade"],
        Order::Remove => &["remove"],
        Order::Upgrade if names.is_empty() => &["upgrade", "--with-new-pkgs"],
        Order::Upgrade => &["install", "--only-upgrade"],
    };
    let fixed = [
        "--quiet",
        // A simulation needs this too, or it passes where the real run refuses to touch a held or
        // essential package.
        "--yes",
        // Otherwise a name with a dot or a plus in it is tried as a regular expression.
        "--option=APT::Cmd::Pattern-Only=true",
        // The node's own apt.conf could otherwise turn a removal into a purge, or widen it to
        // unused packages.
        "--option=APT::Get::Purge=false",
        "--option=APT::Get::AutomaticRemove=false",
        // Another program may take the lock just after it was seen to be free.
        "--option=DPkg::Lock::Timeout=60",
    ];
    let words = fixed
        .iter()
        .chain(flags)
        .chain(verb)
        .copied()
        .chain(["--"])
        .chain(names.iter().map(String::as_str));
    Program::new("apt-get", words)
        .env("DEBIAN_FRONTEND", "noninteractive")
        // On Ubuntu, needrestart's hook restarts services after apt, ssh among them. Old versions
        // know only the mode.
        .env("NEEDRESTART_SUSPEND", "1")
        .env("NEEDRESTART_MODE", "l")
}

pub(crate) fn simulate(order: Order, names: &[String]) -> Result<Simulation, Problem> {
    let ran = apt_get(order, names, &["--simulate"])
        .timeout(SIMULATION_TIMEOUT)
        .run()?;
    if ran.status.success() {
        return Ok(Simulation::read(&ran.stdout));
    }
    let held = listed_under(&ran.stdout, "The following held packages will be changed:").join(" ");
    let unmet = listed_under(
        &ran.stdout,
        "The following packages have unmet dependencies:",
    )
    .join(" ");
    let why = if !held.is_empty() {
        format!(
            "{held} is held, so apt will not change it; release it first with `apt-mark unhold \
             {held}`"
        )
    } else if !unmet.is_empty() {
        let held = marked("showhold")?.join(" ");
        let holds = if held.is_empty() {
            String::new()
        } else {
            format!("; these packages are held: {held}")
        };
        format!("apt cannot meet these dependencies: {unmet}{holds}")
    } else {
        format!("apt-get: {}", ran.error_summary())
    };
    Err(Problem::new(ErrorCode::PackageRefused, why))
}

/// The words in the indented lines that follow `heading`.
fn listed_under(printed: &str, heading: &str) -> Vec<String> {
    let after = printed.lines().skip_while(|line| *line != heading).skip(1);
    after
        .take_while(|line| line.starts_with(' '))
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .collect()
}

/// False for a name that only stands for other packages, too.
pub(crate) fn is_known(name: &str) -> Result<bool, Problem> {
    let shown = Program::new(
        "apt-cache",
        ["--option=APT::Cmd::Pattern-Only=true", "show", "--", name],
    )
    .run()?;
    Ok(shown.stdout.contains("Package: "))
}

/// `listing` is `showhold`, `showauto` or `showmanual`.
pub(crate) fn marked(listing: &str) -> Result<Vec<String>, Problem> {
    Ok(Program::new("apt-mark", [listing])
        .output()?
        .lines()
        .map(str::to_owned)
        .collect())
}

/// These, and the installed packages that they depend on or recommend, directly or not.
pub(crate) fn with_all_they_need(names: &[String]) -> Result<Vec<String>, Problem> {
    let others = [
        "--no-suggests",
        "--no-conflicts",
        "--no-breaks",
        "--no-replaces",
        "--no-enhances",
    ];
    let words = ["depends", "--recurse", "--installed"]
        .into_iter()
        .chain(others)
        .chain(["--"]);
    let listed = Program::new("apt-cache", words.chain(names.iter().map(String::as_str)))
        .timeout(SIMULATION_TIMEOUT);
    // Each package has a line of its own, with what it needs indented below.
    Ok(listed
        .output()?
        .lines()
        .filter(|line| !line.starts_with(' '))
        .map(str::to_owned)
        .collect())
}

impl Simulation {
    /// Reads `Inst NAME [OLD] (NEW …)`, `Remv NAME [OLD]`, `Conf NAME (NEW …)` and the lists of
    /// what is left out.
    fn read(printed: &str) -> Self {
        let mut simulation = Self::default();
        let mut unpacked = Vec::new();
        let bare = |word: &str| word.trim_matches(['[', ']', '(', ')']).to_owned();
        for line in printed.lines() {
            match line.split(' ').collect::<Vec<_>>().as_slice() {
                ["Inst", name, old, new, ..] if old.starts_with('[') => {
                    unpacked.push(*name);
                    simulation.upgraded.push((bare(name), bare(old), bare(new)));
                }
                ["Inst", name, new, ..] => {
                    unpacked.push(*name);
                    simulation.added.push((bare(name), bare(new)));
                }
                ["Conf", name, ..] if !unpacked.contains(name) => {
                    simulation.finished.push(bare(name))
                }
                ["Remv" | "Purg", name, ..] => simulation.removed.push(bare(name)),
                _ => {}
            }
        }
        for heading in [
            "The following packages have been kept back:",
            "The following upgrades have been deferred due to phasing:",
        ] {
            simulation.kept_back.extend(listed_under(printed, heading));
        }
        simulation.added.sort();
        simulation.upgraded.sort();
        simulation.removed.sort();
        simulation.finished.sort();
        simulation
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        self.added.is_empty()
            && self.upgraded.is_empty()
            && self.removed.is_empty()
            && self.finished.is_empty()
    }
}

/// It is never cancelled, since dpkg must not be left half done. A file that an admin has edited is
/// kept.
pub(crate) fn carry_out(
    order: Order,
    names: &[String],
    may_remove: bool,
) -> Result<Finished, Problem> {
    let mut flags = vec![
        "--option=Dpkg::Options::=--force-confdef",
        "--option=Dpkg::Options::=--force-confold",
        "--option=Dpkg::Use-Pty=false",
    ];
    flags.extend((!may_remove).then_some("--no-remove"));
    apt_get(order, names, &flags)
        .timeout(CHANGE_TIMEOUT)
        .merged()
        .run()
}

/// Fetches what the order needs into apt's cache, and installs nothing.
pub(crate) fn download(
    order: Order,
    names: &[String],
    cancel: &dyn Fn() -> Result<(), Problem>,
) -> Result<Finished, Problem> {
    apt_get(order, names, &["--download-only"])
        .timeout(CHANGE_TIMEOUT)
        .merged()
        .cancel_when(cancel)
        .run()
}

/// Every path in these packages, which are given by name and version and have been downloaded.
pub(crate) fn paths_in_downloads(packages: &[(String, String)]) -> Result<Vec<PathBuf>, Problem> {
    let setting =
        Program::new("apt-config", ["shell", "cache", "Dir::Cache::Archives/d"]).output()?;
    let cache = Path::new(
        setting
            .trim()
            .trim_start_matches("cache=")
            .trim_matches('\''),
    );
    let wanted = packages
        .iter()
        .map(|(name, version)| format!("{name}={version}"));
    let arguments = ["download", "--print-uris", "--"]
        .map(str::to_owned)
        .into_iter()
        .chain(wanted);
    let sources = Program::new("apt-get", arguments)
        .timeout(SIMULATION_TIMEOUT)
        .output()?;

    let mut paths = Vec::new();
    for line in sources.lines() {
        // A line is `'URI' FILE SIZE HASH`.
        let Some((uri, rest)) = line
            .strip_prefix('\'')
            .and_then(|line| line.split_once("' "))
        else {
            continue;
        };
        let cached = cache.join(rest.split(' ').next().unwrap_or(rest));
        // apt reads a package from a local folder where it lies.
        let local = uri
            .strip_prefix("file:")
            .map(|path| PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy()));
        let archive = local.filter(|_| !cached.exists()).unwrap_or(cached);
        let listing = Program::new(
            "sh",
            [
                "-c",
                r#"dpkg-deb --fsys-tarfile "$DEB" | tar -t --quoting-style=literal"#,
            ],
        );
        let listed = listing
            .env("DEB", archive)
            .timeout(CHANGE_TIMEOUT)
            .output()?;
        paths.extend(
            listed
                .lines()
                .map(|path| Path::new("/").join(path).components().collect::<PathBuf>()),
        );
    }
    Ok(paths)
}

/// Every path in these installed packages.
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

pub(crate) fn has_lists() -> bool {
    let mut lists = fs::read_dir(LISTS).into_iter().flatten().flatten();
    lists.any(|list| list.file_name().to_string_lossy().contains("_Packages"))
}

/// When a source was last added, removed or edited.
pub(crate) fn sources_changed() -> Option<SystemTime> {
    let mut paths = vec![
        PathBuf::from("/etc/apt/sources.list"),
        PathBuf::from("/etc/apt/sources.list.d"),
    ];
    paths.extend(
        fs::read_dir(&paths[1])
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path()),
    );
    paths
        .iter()
        .filter_map(|path| path.metadata().ok()?.modified().ok())
        .max()
}

pub(crate) fn refresh_lists(cancel: &dyn Fn() -> Result<(), Problem>) -> Result<(), Problem> {
    Program::new("apt-get", ["--quiet", "--error-on=any", "update"])
        .timeout(REFRESH_TIMEOUT)
        .cancel_when(cancel)
        .output()
        .map(drop)
}

/// Whether dpkg was stopped halfway, after which apt refuses all work.
pub(crate) fn was_interrupted() -> bool {
    let mut entries = fs::read_dir(DPKG_JOURNAL).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok())
        && lock_holder().is_none()
}

/// Who holds a lock that installing needs.
pub(crate) fn lock_holder() -> Option<String> {
    LOCKS.into_iter().find_map(holder_of)
}

/// Who is refreshing the lists.
pub(crate) fn lists_lock_holder() -> Option<String> {
    holder_of(LISTS_LOCK)
}

/// The lock files are always there, and only the kernel knows if one is held.
fn holder_of(path: &str) -> Option<String> {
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

/// The services that still run on replaced programs or libraries. Without needrestart, none is
/// known.
pub(crate) fn services_to_restart() -> Result<Vec<String>, Problem> {
    if !is_installed("needrestart") {
        return Ok(Vec::new());
    }
    // These ask for batch output, a check of libraries alone, and a list in place of restarts.
    let listed = Program::new("needrestart", ["-b", "-l", "-r", "l"])
        .timeout(SIMULATION_TIMEOUT)
        .output()?;
    Ok(listed
        .lines()
        .filter_map(|line| line.strip_prefix("NEEDRESTART-SVC: "))
        .map(str::to_owned)
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_simulation_tells_additions_upgrades_removals_and_what_is_left_out_apart() {
        let printed = "The following packages have been kept back:\n  held one\n  more\nThe \
                       following packages will be upgraded:\n  lib\nRemv old [1.0] \
                       [dependant:amd64 ]\nInst lib [1:2-1] (1:2-2 Debian:12/stable \
                       [amd64])\nInst new (3.0 Debian:12/stable [all]) []\nConf new (3.0 \
                       Debian:12/stable [all])\nConf half (1 Debian:12/stable [all])\n";
        let expected = Simulation {
            added: vec![("new".into(), "3.0".into())],
            upgraded: vec![("lib".into(), "1:2-1".into(), "1:2-2".into())],
            removed: vec!["old".into()],
            finished: vec!["half".into()],
            kept_back: vec!["held".into(), "one".into(), "more".into()],
        };
        assert_eq!(Simulation::read(printed), expected);
    }
}
