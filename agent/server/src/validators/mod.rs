//! The programs that can tell whether a file is still good.

pub(crate) mod cron;
mod drop_ins;
pub(crate) mod mariadb;
pub(crate) mod overrides;
mod programs;

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use drover_platform::{
    current,
    program::{Program, is_installed},
    users,
};
use drover_proto::v1::Problem;
use nix::unistd::geteuid;
use programs::{POSTGRESQL, cluster_of, family_of, php_of};
pub(crate) use programs::{cluster_of_service, reader_of};

use crate::task::Task;

const PHP: &str = "php -l \"$DROVER_FILE\"";
const LOGROTATE: &str = "logrotate --debug /etc/logrotate.conf";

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

    /// Runs it, and returns what it prints if it finds fault.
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

/// Finds the validator for this path, if its program is installed. `stays` is whether the path will
/// be a file.
pub(crate) fn usual(path: &Path, stays: bool) -> Option<Validator> {
    if let Some((version, cluster)) = cluster_of(path) {
        return of_cluster(version, cluster);
    }
    let validator = if let Some(family) = family_of(path) {
        Validator::command(family.check)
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

fn of_unit_file(path: &Path) -> Option<Validator> {
    let unit = current::service_files().service_defined_by(path)?;
    let file = path.file_name()?.to_str()?;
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

fn of_cluster(version: &str, cluster: &str) -> Option<Validator> {
    let config = Path::new(POSTGRESQL).join(version).join(cluster);
    let programs = Path::new("/usr/lib/postgresql").join(version).join("bin");
    if !programs.join("postgres").exists() || !config.join("postgresql.conf").exists() {
        return None;
    }
    // PostgreSQL does not run as root, and its own user must be able to read the files.
    let owner = match config.metadata().ok()?.uid() {
        0 => "postgres".to_owned(),
        uid => users::user_name(uid),
    };
    Some(Validator {
        name: format!("postgres {version}/{cluster}"),
        script: include_str!("postgresql.sh").to_owned(),
        user: geteuid().is_root().then_some(owner),
        variables: vec![("CONFIG", config), ("PROGRAMS", programs)],
        verdict: Verdict::ExitCode,
    })
}

/// Finds a validator for a service whose reload reports success even when it has rejected its
/// files. Only root can read them all.
pub(crate) fn before_reload(unit: &str) -> Option<Validator> {
    let (version, cluster) = cluster_of_service(unit)?;
    of_cluster(version, cluster).filter(|_| geteuid().is_root())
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
