//! Packages, through apt and dpkg.

mod dpkg;
mod simulation;

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use drover_ops::change::PackageVerb;
use drover_proto::{ErrorCode, v1::Problem};
use percent_encoding::percent_decode_str;

use crate::{
    packages::{InstalledPackage, KnownPackages, PackageFormat, PackageManager, Simulation, Terms},
    program::{Finished, Program, is_installed},
};

const LISTS: &str = "/var/lib/apt/lists";
const LISTS_LOCK: &str = "/var/lib/apt/lists/lock";
const REFRESH_TIMEOUT: Duration = Duration::from_secs(600);
const SIMULATION_TIMEOUT: Duration = Duration::from_secs(120);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(1800);

const TERMS: Terms = Terms {
    name: "apt",
    program: "apt-get",
    audit_command: "dpkg --audit",
    purge_command: "apt-get purge",
    configure_command: "dpkg --configure",
    unhold_command: "apt-mark unhold",
};

pub(crate) struct Apt;

pub(crate) fn installed() -> Result<Vec<InstalledPackage>, Problem> {
    if !is_installed("dpkg-query") {
        return Ok(Vec::new());
    }
    Ok(Apt
        .known()?
        .0
        .into_iter()
        .filter(|(_, package)| package.installed)
        .map(|(name, package)| InstalledPackage {
            name,
            version: package.version,
        })
        .collect())
}

impl PackageManager for Apt {
    fn terms(&self) -> &'static Terms {
        &TERMS
    }

    fn known(&self) -> Result<KnownPackages, Problem> {
        if !is_installed("apt-get") {
            return Err(Problem::new(
                ErrorCode::Unsupported,
                "this node has no apt; use a command for its package manager",
            ));
        }
        dpkg::known()
    }

    fn plain_name(&self, name: &str) -> String {
        dpkg::plain_name(name)
    }

    fn is_offered(&self, name: &str) -> Result<bool, Problem> {
        let shown = Program::new(
            "apt-cache",
            ["--option=APT::Cmd::Pattern-Only=true", "show", "--", name],
        )
        .run()?;
        Ok(shown.stdout.contains("Package: "))
    }

    fn held(&self) -> Result<Vec<String>, Problem> {
        marked("showhold")
    }

    fn asked_for(&self) -> Result<Vec<String>, Problem> {
        marked("showmanual")
    }

    fn dependencies(&self) -> Result<Vec<String>, Problem> {
        marked("showauto")
    }

    fn with_all_they_need(&self, names: &[String]) -> Result<Vec<String>, Problem> {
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

    fn check_ready(&self) -> Result<(), Problem> {
        if dpkg::was_interrupted() {
            let why = "dpkg was interrupted on this node, so apt refuses all work; run `dpkg \
                       --configure -a` there";
            return Err(Problem::new(ErrorCode::PackageRefused, why));
        }
        Ok(())
    }

    fn simulate(&self, verb: PackageVerb, names: &[String]) -> Result<Simulation, Problem> {
        let ran = apt_get(verb, names, &["--simulate"])
            .timeout(SIMULATION_TIMEOUT)
            .run()?;
        if !ran.status.success() {
            let why = simulation::explain_refusal(&ran, || self.held())?;
            return Err(Problem::new(ErrorCode::PackageRefused, why));
        }
        Ok(simulation::parse(&ran.stdout))
    }

    fn download(
        &self,
        verb: PackageVerb,
        names: &[String],
        cancel: &dyn Fn() -> Result<(), Problem>,
    ) -> Result<Finished, Problem> {
        apt_get(verb, names, &["--download-only"])
            .timeout(CHANGE_TIMEOUT)
            .merged()
            .cancel_when(cancel)
            .run()
    }

    fn carry_out(
        &self,
        verb: PackageVerb,
        names: &[String],
        may_remove: bool,
    ) -> Result<Finished, Problem> {
        let mut flags = vec![
            "--option=Dpkg::Options::=--force-confdef",
            "--option=Dpkg::Options::=--force-confold",
            "--option=Dpkg::Use-Pty=false",
        ];
        if !may_remove {
            flags.push("--no-remove");
        }
        apt_get(verb, names, &flags)
            .timeout(CHANGE_TIMEOUT)
            .merged()
            .run()
    }

    fn paths_in_downloads(&self, packages: &[(String, String)]) -> Result<Vec<PathBuf>, Problem> {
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
        for archive in sources.lines().filter_map(|line| find_archive(line, cache)) {
            paths.extend(dpkg::paths_in_archive(&archive, CHANGE_TIMEOUT)?);
        }
        Ok(paths)
    }

    fn paths_in_installed(&self, names: &[String]) -> Result<Vec<PathBuf>, Problem> {
        dpkg::paths_in_installed(names)
    }

    fn has_lists(&self) -> bool {
        let mut lists = fs::read_dir(LISTS).into_iter().flatten().flatten();
        lists.any(|list| list.file_name().to_string_lossy().contains("_Packages"))
    }

    fn sources_changed(&self) -> Option<SystemTime> {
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

    fn refresh_lists(&self, cancel: &dyn Fn() -> Result<(), Problem>) -> Result<(), Problem> {
        Program::new("apt-get", ["--quiet", "--error-on=any", "update"])
            .timeout(REFRESH_TIMEOUT)
            .cancel_when(cancel)
            .output()
            .map(drop)
    }

    fn lock_holder(&self) -> Option<String> {
        dpkg::lock_holder()
    }

    fn is_refreshing(&self) -> bool {
        dpkg::holder_of(LISTS_LOCK).is_some()
    }

    /// Without needrestart, none is known.
    fn services_to_restart(&self) -> Result<Vec<String>, Problem> {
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

    fn is_configuration(&self, path: &Path) -> bool {
        path.starts_with("/etc/apt")
    }

    fn own_data(&self) -> &'static [&'static str] {
        &["/var/lib/apt", "/var/lib/dpkg", "/var/lib/ucf"]
    }
}

impl PackageFormat for Apt {
    fn has(&self, name: &str) -> bool {
        Program::new("dpkg", ["--status", name]).output().is_ok()
    }

    fn purge(&self, name: &str) -> Result<(), Problem> {
        Program::new("dpkg", ["--purge", name]).output()?;
        Ok(())
    }
}

fn apt_get<'a>(verb: PackageVerb, names: &[String], flags: &[&str]) -> Program<'a> {
    let action: &[&str] = match verb {
        PackageVerb::Install => &["install", "--no-upgrade"],
        PackageVerb::Remove => &["remove"],
        PackageVerb::Upgrade if names.is_empty() => &["upgrade", "--with-new-pkgs"],
        PackageVerb::Upgrade => &["install", "--only-upgrade"],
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
        .chain(action)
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

/// `listing` is `showhold`, `showauto` or `showmanual`.
fn marked(listing: &str) -> Result<Vec<String>, Problem> {
    Ok(Program::new("apt-mark", [listing])
        .output()?
        .lines()
        .map(str::to_owned)
        .collect())
}

/// Finds the downloaded file for a line of `--print-uris`, which reads `'URI' FILE SIZE HASH`.
fn find_archive(line: &str, cache: &Path) -> Option<PathBuf> {
    let (uri, rest) = line.strip_prefix('\'')?.split_once("' ")?;
    let cached = cache.join(rest.split(' ').next()?);
    // apt reads a package from a local folder where it lies.
    match uri.strip_prefix("file:") {
        Some(path) if !cached.exists() => Some(PathBuf::from(
            &*percent_decode_str(path).decode_utf8_lossy(),
        )),
        _ => Some(cached),
    }
}
