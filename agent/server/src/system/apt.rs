//! Packages, through apt and dpkg.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    time::{Duration, SystemTime},
};

use drover_proto::{code, v1::Problem};
use nix::fcntl::{FcntlArg, fcntl};

use super::program::{Program, Ran, is_installed};

const LOCKS: [&str; 3] = ["/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/cache/apt/archives/lock"];
const LISTS: &str = "/var/lib/apt/lists";
const LISTS_LIFETIME: Duration = Duration::from_secs(86_400);
const REFRESH_TIMEOUT: Duration = Duration::from_secs(600);
const SIMULATION_TIMEOUT: Duration = Duration::from_secs(120);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(1800);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Install,
    Remove,
    /// Also removes configuration.
    Purge,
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
}

/// All that dpkg knows, by name. A package of a foreign architecture is `NAME:ARCH`.
pub(crate) fn packages() -> Result<BTreeMap<String, Package>, Problem> {
    if !is_installed("apt-get") {
        return Err(Problem::new(code::UNSUPPORTED, "this node has no apt; use a command for its package manager"));
    }
    let native = native_architecture()?;
    let format = "--showformat=${Package} ${Architecture} ${db:Status-Status} ${Version}\\n";
    let listed = Program::new("dpkg-query", ["--show", format]).output()?;
    let rows = listed.lines().filter_map(|line| {
        let [name, architecture, status, version] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let name = if ["all", native.as_str()].contains(&architecture) {
            name.to_owned()
        } else {
            format!("{name}:{architecture}")
        };
        let installed = status == "installed" || status.starts_with("triggers-");
        (status != "not-installed")
            .then(|| (name, Package { version: version.to_owned(), installed, present: status != "config-files" }))
    });
    Ok(rows.collect())
}

fn native_architecture() -> Result<String, Problem> {
    Ok(Program::new("dpkg", ["--print-architecture"]).output()?.trim().to_owned())
}

/// The name under which [`packages`] has it.
pub(crate) fn plain_name(name: &str) -> String {
    let is_native =
        |architecture: &str| architecture == "all" || native_architecture().is_ok_and(|native| native == architecture);
    name.split_once(':').filter(|(_, architecture)| is_native(architecture)).map_or(name, |(plain, _)| plain).to_owned()
}

fn apt_get<'a>(order: Order, names: &[String], flags: &[&str]) -> Program<'a> {
    let verb: &[&str] = match order {
        Order::Install => &["install", "--no-upgrade"],
        Order::Remove => &["remove"],
        Order::Purge => &["purge"],
        Order::Upgrade if names.is_empty() => &["upgrade", "--with-new-pkgs"],
        Order::Upgrade => &["install", "--only-upgrade"],
    };
    // Otherwise a name with a dot or a plus in it is tried as a regular expression.
    let fixed = ["--quiet", "--option=APT::Cmd::Pattern-Only=true"];
    let words = fixed.iter().chain(flags).chain(verb).copied().chain(["--"]).chain(names.iter().map(String::as_str));
    Program::new("apt-get", words).env("DEBIAN_FRONTEND", "noninteractive")
}

pub(crate) fn simulate(order: Order, names: &[String]) -> Result<Simulation, Problem> {
    let printed = apt_get(order, names, &["--simulate"]).patience(SIMULATION_TIMEOUT).output();
    Ok(Simulation::read(&printed.map_err(|problem| Problem::new("package_refused", problem))?))
}

impl Simulation {
    /// Reads `Inst NAME [OLD] (NEW …)` and `Remv NAME [OLD]`.
    fn read(printed: &str) -> Self {
        let mut simulation = Self::default();
        let bare = |word: &str| word.trim_matches(['[', ']', '(', ')']).to_owned();
        for line in printed.lines() {
            match line.split(' ').collect::<Vec<_>>().as_slice() {
                ["Inst", name, old, new, ..] if old.starts_with('[') => {
                    simulation.upgraded.push((bare(name), bare(old), bare(new)))
                }
                ["Inst", name, new, ..] => simulation.added.push((bare(name), bare(new))),
                ["Remv" | "Purg", name, ..] => simulation.removed.push(bare(name)),
                _ => {}
            }
        }
        simulation.added.sort();
        simulation.upgraded.sort();
        simulation.removed.sort();
        simulation
    }
}

/// It is never cancelled, since dpkg must not be left half done. A file that an admin has edited is kept.
pub(crate) fn carry_out(order: Order, names: &[String], may_remove: bool) -> Result<Ran, Problem> {
    let mut flags = vec![
        "--yes",
        "--option=Dpkg::Options::=--force-confdef",
        "--option=Dpkg::Options::=--force-confold",
        "--option=Dpkg::Use-Pty=false",
        // Another program may take the lock just after it was seen to be free.
        "--option=DPkg::Lock::Timeout=60",
    ];
    flags.extend((!may_remove).then_some("--no-remove"));
    apt_get(order, names, &flags).patience(CHANGE_TIMEOUT).merged().run()
}

/// Whether the lists are over a day old, or older than the sources.
pub(crate) fn lists_are_stale() -> bool {
    let changed = |path: &str| fs::metadata(path).and_then(|path| path.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let mut lists = fs::read_dir(LISTS).into_iter().flatten().flatten();
    // Every refresh works in `partial`, even one that finds nothing new.
    let refreshed = changed(LISTS).max(changed(&format!("{LISTS}/partial")));
    !lists.any(|list| list.file_name().to_string_lossy().contains("_Packages"))
        || refreshed.elapsed().is_ok_and(|age| age > LISTS_LIFETIME)
        || ["/etc/apt/sources.list", "/etc/apt/sources.list.d"].into_iter().any(|sources| changed(sources) > refreshed)
}

pub(crate) fn refresh_lists(cancel: &dyn Fn() -> Result<(), Problem>) -> Result<(), Problem> {
    Program::new("apt-get", ["--quiet", "--error-on=any", "update"])
        .patience(REFRESH_TIMEOUT)
        .unless(cancel)
        .output()
        .map(drop)
}

/// Who holds a package lock. The lock files are always there, and only the kernel knows if one is held.
pub(crate) fn lock_holder() -> Option<String> {
    LOCKS.iter().find_map(|path| {
        let mut lock =
            libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
        fcntl(File::open(path).ok()?, FcntlArg::F_GETLK(&mut lock)).ok()?;
        let name = fs::read_to_string(format!("/proc/{}/comm", lock.l_pid)).unwrap_or_else(|_| "a program".to_owned());
        (i32::from(lock.l_type) != libc::F_UNLCK).then(|| format!("{} (process {})", name.trim(), lock.l_pid))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_simulation_tells_additions_upgrades_and_removals_apart() {
        let printed = "Remv old [1.0] [dependant:amd64 ]\nInst lib [1:2-1] (1:2-2 Debian:12/stable [amd64])\n\
                       Inst new (3.0 Debian:12/stable [all]) []\nConf new (3.0 Debian:12/stable [all])\n";
        let expected = Simulation {
            added: vec![("new".into(), "3.0".into())],
            upgraded: vec![("lib".into(), "1:2-1".into(), "1:2-2".into())],
            removed: vec!["old".into()],
        };
        assert_eq!(Simulation::read(printed), expected);
    }
}
