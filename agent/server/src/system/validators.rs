//! The programs that can tell whether a file is still good.

pub(crate) mod cron;
mod drop_ins;
pub(crate) mod mariadb;
pub(crate) mod overrides;

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use drover_proto::v1::Problem;
use nix::unistd::geteuid;

use super::{
    proc::user_name,
    program::{Program, is_installed},
};
use crate::task::Task;

/// Where some files are, the command that reads them all, and the service that loads them at a
/// reload.
type Family = (&'static str, &'static str, Option<&'static str>);

const FAMILIES: &[Family] = &[
    ("/etc/nginx/", "nginx -t", Some("nginx")),
    ("/etc/apache2/", "apache2ctl configtest", Some("apache2")),
    ("/etc/httpd/", "apachectl configtest", Some("httpd")),
    (
        "/etc/haproxy/",
        "haproxy -c -f /etc/haproxy/haproxy.cfg",
        Some("haproxy"),
    ),
    ("/etc/ssh/sshd_config", "sshd -t", Some("sshd")),
    ("/etc/sudoers", "visudo -c", None),
    ("/etc/nftables.conf", "nft -c -f /etc/nftables.conf", None),
];
const PHP: &str = "php -l \"$DROVER_FILE\"";
const LOGROTATE: &str = "logrotate --debug /etc/logrotate.conf";
/// Debian keeps each cluster's configuration in `VERSION/NAME` below this.
const POSTGRESQL: &str = "/etc/postgresql";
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

/// A shell command, which finds the changed path in `$DROVER_FILE`.
pub(crate) struct Validator {
    /// What people are told it is.
    pub name: String,
    script: String,
    user: Option<String>,
    variables: Vec<(&'static str, PathBuf)>,
    verdict: Verdict,
}

/// How to tell that a validator has found fault. Some programs' exit codes do not say.
enum Verdict {
    ExitCode,
    Logrotate,
    Systemd { file: String, unit: String },
}

impl Validator {
    pub(crate) fn command(command: &str) -> Self {
        Self {
            name: command.to_owned(),
            script: command.to_owned(),
            user: None,
            variables: Vec::new(),
            verdict: Verdict::ExitCode,
        }
    }

    /// What it says, if it finds fault.
    pub(crate) fn failure(&self, task: &Task, path: &Path) -> Result<Option<String>, Problem> {
        let mut program =
            Program::script(&self.script, self.user.as_deref()).env("DROVER_FILE", path);
        for (name, value) in &self.variables {
            program = program.env(name, value);
        }
        if !matches!(self.verdict, Verdict::ExitCode) {
            program = program.env("LC_ALL", "C");
        }
        let ran = program.cancel_when(&|| task.check_cancel()).run()?;
        Ok(match &self.verdict {
            Verdict::ExitCode => (!ran.status.success()).then_some(ran.stdout),
            Verdict::Logrotate => {
                let errors: Vec<&str> = ran
                    .stdout
                    .lines()
                    .filter(|line| is_logrotate_error(line))
                    .collect();
                (!errors.is_empty()).then(|| errors.join("\n"))
            }
            Verdict::Systemd { file, unit } => ran
                .stdout
                .lines()
                .any(|line| is_unit_error(line, file, unit))
                .then_some(ran.stdout),
        })
    }
}

/// logrotate exits with 0 for an unknown option, and with 1 for a log that is yet to be written.
fn is_logrotate_error(line: &str) -> bool {
    let Some(error) = line.strip_prefix("error: ") else {
        return false;
    };
    let place = error
        .split(' ')
        .next()
        .and_then(|word| word.rsplit_once(':'));
    let names_a_line = place.is_some_and(|(_, number)| number.parse::<u32>().is_ok());
    names_a_line || error.starts_with("found error in ") || error.starts_with("Ignoring ")
}

/// Only a line that systemd would skip, or a unit that it would not load, counts. A program or
/// another unit that is missing may come with a later step.
fn is_unit_error(line: &str, file: &str, unit: &str) -> bool {
    // An unknown escape is passed on as it is, so nothing is lost.
    let is_skipped = line.contains(&format!("/{file}:"))
        && line.to_lowercase().contains("ignoring")
        && !line.contains("unknown escape sequences");
    // A template is checked as an instance, whose name systemd chooses.
    let name = unit.split_inclusive('@').next().unwrap_or(unit);
    let is_not_loaded = line.starts_with(&format!("Unit {name}"))
        && (line.contains("has a bad unit file setting")
            || line.contains("failed to load properly"));
    is_skipped || is_not_loaded
}

fn family_of(path: &Path) -> Option<&'static Family> {
    FAMILIES
        .iter()
        .find(|(start, ..)| path.to_string_lossy().starts_with(start))
}

/// The validator for this path, if its program is installed. `stays` is whether the path will be a
/// file.
pub(crate) fn usual(path: &Path, stays: bool) -> Option<Validator> {
    if let Some((version, cluster)) = cluster_of(path) {
        return of_cluster(version, cluster);
    }
    let validator = if let Some((_, command, _)) = family_of(path) {
        Validator::command(command)
    } else if path == Path::new("/etc/logrotate.conf") || path.starts_with("/etc/logrotate.d") {
        Validator {
            verdict: Verdict::Logrotate,
            ..Validator::command(LOGROTATE)
        }
    } else if !stays {
        return None;
    } else if let Some((version, within)) = php_of(path) {
        of_php_settings(version, within)?
    } else if path
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("php"))
    {
        Validator::command(PHP)
    } else {
        of_unit_file(path)?
    };
    is_installed(validator.name.split(' ').next()?).then_some(validator)
}

/// Whether systemd would overlook this change until it is told to read its files again. It notices
/// only that a file which it has read is newer or gone, and not a first drop-in, a new dependency,
/// or a unit that hides its package's.
pub(crate) fn needs_rereading(path: &Path, stays: bool) -> bool {
    let within = UNIT_FOLDERS
        .iter()
        .find_map(|folder| path.strip_prefix(folder).ok());
    // A unit whose own file has gone stays loaded, so that a later step can still stop it.
    within.is_some_and(|within| stays || within.iter().count() > 1)
}

/// The unit whose own file or drop-in this is.
pub(crate) fn unit_of(path: &Path) -> Option<&str> {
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

fn of_unit_file(path: &Path) -> Option<Validator> {
    let (unit, file) = (unit_of(path)?, path.file_name()?.to_str()?);
    let argument = if file == unit {
        path.to_owned()
    } else {
        PathBuf::from(unit)
    };
    Some(Validator {
        name: format!("systemd-analyze verify {unit}"),
        script: "systemd-analyze verify --man=no -- \"$UNIT\"".to_owned(),
        user: None,
        variables: vec![("UNIT", argument)],
        verdict: Verdict::Systemd {
            file: file.to_owned(),
            unit: unit.to_owned(),
        },
    })
}

/// The version of PHP that reads this file, and its path within that version's folder.
fn php_of(path: &Path) -> Option<(&str, &str)> {
    let (version, within) = path
        .strip_prefix("/etc/php")
        .ok()?
        .to_str()?
        .split_once('/')?;
    version
        .chars()
        .all(|c| c.is_ascii_digit() || c == '.')
        .then_some((version, within))
}

fn of_php_settings(version: &str, within: &str) -> Option<Validator> {
    if within.ends_with(".ini") {
        // PHP itself only warns, and then skips the rest of the file.
        let script = format!(
            r#"php{version} -n -r 'exit(parse_ini_file(getenv("DROVER_FILE")) === false ? 1 : 0);'"#
        );
        return Some(Validator {
            name: format!("php{version} parse_ini_file"),
            ..Validator::command(&script)
        });
    }
    within
        .starts_with("fpm/")
        .then(|| Validator::command(&format!("php-fpm{version} -t")))
}

/// The version and the name of the PostgreSQL cluster that reads this file.
fn cluster_of(path: &Path) -> Option<(&str, &str)> {
    let mut parts = path.strip_prefix(POSTGRESQL).ok()?.iter();
    let (version, cluster, _file) = (parts.next()?, parts.next()?, parts.next()?);
    Some((version.to_str()?, cluster.to_str()?))
}

fn of_cluster(version: &str, cluster: &str) -> Option<Validator> {
    let config = Path::new(POSTGRESQL).join(version).join(cluster);
    let programs = Path::new("/usr/lib/postgresql").join(version).join("bin");
    if !programs.join("postgres").exists() || !config.join("postgresql.conf").exists() {
        return None;
    }
    // PostgreSQL does not run as root, and its own user must be able to read the files.
    let owner = match config.metadata().ok()?.uid() {
        0 => "postgres".to_owned(),
        uid => user_name(uid),
    };
    Some(Validator {
        name: format!("postgres, for the cluster {version}/{cluster}"),
        script: include_str!("validators/postgresql.sh").to_owned(),
        user: geteuid().is_root().then_some(owner),
        variables: vec![("CONFIG", config), ("PROGRAMS", programs)],
        verdict: Verdict::ExitCode,
    })
}

/// For a unit whose reload reports success even when it has rejected its files. Only root can read
/// them all.
pub(crate) fn before_reload(unit: &str) -> Option<Validator> {
    let (version, cluster) = cluster_of_unit(unit)?;
    of_cluster(version, cluster).filter(|_| geteuid().is_root())
}

/// The version and the name of the PostgreSQL cluster that this unit runs.
pub(crate) fn cluster_of_unit(unit: &str) -> Option<(&str, &str)> {
    unit.strip_prefix("postgresql@")?
        .strip_suffix(".service")?
        .split_once('-')
}

/// The service that loads this file when it is reloaded.
pub(crate) fn reader_of(path: &Path) -> Option<String> {
    if let Some((version, within)) = php_of(path) {
        return within
            .starts_with("fpm/")
            .then(|| format!("php{version}-fpm"));
    }
    match cluster_of(path) {
        Some((version, cluster)) => Some(format!("postgresql@{version}-{cluster}")),
        None => family_of(path)?.2.map(str::to_owned),
    }
}

/// Whether two failures say the same, apart from times, process ids and line numbers.
pub(crate) fn are_alike(before: &str, after: &str) -> bool {
    let words = |text: &'_ str| {
        text.chars()
            .filter(|c| !c.is_ascii_digit())
            .collect::<String>()
    };
    words(before) == words(after)
}
