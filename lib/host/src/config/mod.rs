//! A role's settings, from its flags, the environment and its TOML file, in that order.
//!
//! The flags are the one declaration: `--public-url` is also `DROVER_PUBLIC_URL` and `public_url`.
//! Whatever the environment or the file sets is added to the command line before that is parsed.

mod file;
mod unknown_variables;

use std::{
    error::Error,
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, parser::ValueSource};
use drover_proto::v1::Problem;
pub use file::template;
pub(crate) use unknown_variables::log_unused;

use crate::{AGENT_HOME, DEVICE_HOME, HomeOption, RELAY_HOME, SETTINGS};

/// These flags are no settings: they are for one start, or say where the settings are.
const ONLY_FLAGS: [&str; 9] = [
    "config",
    "help",
    "version",
    "context",
    "new-identity",
    "password-stdin",
    "totp",
    "browser",
    "device-code",
];

#[derive(clap::Args, Debug, Clone, Default)]
pub struct ConfigOption {
    /// Read settings from this file, which flags override [default: ROLE.toml in the home; a
    /// service's in /etc/drover]
    #[arg(long, value_name = "FILE", env = "DROVER_CONFIG")]
    pub config: Option<PathBuf>,
}

/// A flag with the values that it is to be given. A switch has `true` or `false`.
struct Setting<'a> {
    flag: &'a Arg,
    values: Vec<String>,
}

/// Returns the arguments to add to the command line of `role`, which has been parsed as far as
/// possible into `given`.
pub fn complete(
    role: &str,
    command: &Command,
    given: &ArgMatches,
    services: &[&str],
) -> Result<Vec<OsString>, Problem> {
    let from_file = match find_file(role, given, services)? {
        Some(path) => file::read(role, command, &path)?,
        None => Vec::new(),
    };
    Ok(merge(
        command,
        given,
        [all_from_environment(command)?, from_file],
    ))
}

/// A file that `--config` names must exist. The default one need not.
fn find_file(
    role: &str,
    given: &ArgMatches,
    services: &[&str],
) -> Result<Option<PathBuf>, Problem> {
    if let Some(path) = given.get_one::<PathBuf>("config") {
        return Ok(Some(path.clone()));
    }
    let home = HomeOption::from_arg_matches(given)
        .map_err(Problem::invalid)?
        .resolve(services)?;
    let is_service = [RELAY_HOME, AGENT_HOME, DEVICE_HOME]
        .iter()
        .any(|service| home == Path::new(service));
    let folder = if is_service { SETTINGS.into() } else { home };
    let path = folder.join(format!("{role}.toml"));
    Ok(path.exists().then_some(path))
}

/// As [`complete`], for a command that reads no file.
pub fn complete_from_environment(
    command: &Command,
    given: &ArgMatches,
) -> Result<Vec<OsString>, Problem> {
    Ok(merge(
        command,
        given,
        [all_from_environment(command)?, Vec::new()],
    ))
}

/// Refuses a flag of the role itself that stands before a subcommand, which would never see it.
pub fn refuse_flags_before(
    subcommand: &str,
    command: &Command,
    given: &ArgMatches,
) -> Result<(), Problem> {
    let is_typed =
        |flag: &&Arg| given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let Some(flag) = command
        .get_arguments()
        .filter(|flag| !flag.is_global_set())
        .find(is_typed)
    else {
        return Ok(());
    };
    let long = flag.get_long().unwrap_or_default();
    Err(Problem::invalid(format!(
        "--{long} has no effect before `{subcommand}`; put it after that, or leave it out"
    )))
}

/// Reads the file as a start would, and uses nothing of it.
pub fn check(role: &str, command: &Command, path: &Path) -> Result<Vec<OsString>, Problem> {
    Ok(file::read(role, command, path)?
        .iter()
        .flat_map(arguments)
        .collect())
}

/// A setting gives way to the same one, or one that rules it out, from a stronger source.
fn merge(command: &Command, given: &ArgMatches, sources: [Vec<Setting<'_>>; 2]) -> Vec<OsString> {
    let is_given = |flag: &&Arg| {
        given
            .value_source(flag.get_id().as_str())
            .is_some_and(|source| source != ValueSource::DefaultValue)
    };
    let rules_out = |one: &Arg, other: &Arg| command.get_arg_conflicts_with(one).contains(&other);
    let mut taken: Vec<&Arg> = flags(command).filter(is_given).collect();
    let mut added = Vec::new();
    for mut source in sources {
        source.retain(|Setting { flag, .. }| {
            !taken.iter().any(|stronger| {
                stronger == flag || rules_out(stronger, flag) || rules_out(flag, stronger)
            })
        });
        added.extend(source.iter().flat_map(arguments));
        taken.extend(source.iter().map(|setting| setting.flag));
    }
    added
}

fn arguments(Setting { flag, values }: &Setting<'_>) -> Vec<OsString> {
    let long = flag.get_long().unwrap_or_default();
    let argument = |value: &String| {
        if is_switch(flag) {
            (value == "true").then(|| format!("--{long}"))
        } else {
            Some(format!("--{long}={value}"))
        }
    };
    values.iter().filter_map(argument).map(Into::into).collect()
}

/// The flags of a role that are also its settings.
pub fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    let is_setting = |flag: &&Arg| {
        flag.get_long()
            .is_some_and(|long| !ONLY_FLAGS.contains(&long))
    };
    command
        .get_arguments()
        .filter(|flag| !flag.is_global_set() && !flag.is_hide_set())
        .filter(is_setting)
}

fn key(flag: &Arg) -> String {
    flag.get_long().unwrap_or_default().replace('-', "_")
}

fn is_switch(flag: &Arg) -> bool {
    !flag.get_action().takes_values()
}

fn is_list(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

fn variable(flag: &Arg) -> String {
    format!("DROVER_{}", key(flag).to_uppercase())
}

fn all_from_environment(command: &Command) -> Result<Vec<Setting<'_>>, Problem> {
    unknown_variables::check(&flags(command).map(variable).collect::<Vec<String>>())?;
    flags(command)
        .filter_map(|flag| from_environment(flag).transpose())
        .collect()
}

/// An empty variable counts as unset.
fn from_environment(flag: &Arg) -> Result<Option<Setting<'_>>, Problem> {
    let name = variable(flag);
    let text = std::env::var_os(&name).unwrap_or_default().into_string();
    let text =
        text.map_err(|_| Problem::invalid(format!("{name} is not UTF-8 text; set it anew")))?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    let values = if is_list(flag) {
        text.split(',').collect()
    } else {
        vec![&*text]
    };
    let values = values
        .into_iter()
        .map(|value| check_value(flag, value.trim()))
        .collect::<Result<_, _>>()
        .map_err(|why| Problem::invalid(format!("{name}: {why}")))?;
    Ok(Some(Setting { flag, values }))
}

/// The error does not repeat the value, which may be a secret, unless the flag's own parser does.
fn check_value(flag: &Arg, value: &str) -> Result<String, String> {
    if is_switch(flag) {
        return match value.to_ascii_lowercase().as_str() {
            "true" | "1" => Ok("true".to_owned()),
            "false" | "0" => Ok("false".to_owned()),
            _ => Err("it is true or false".to_owned()),
        };
    }
    let alone = Arg::new("value")
        .long("value")
        .value_parser(flag.get_value_parser().clone())
        .ignore_case(flag.is_ignore_case_set());
    let Err(error) = Command::new("setting")
        .arg(alone)
        .try_get_matches_from(["setting", &format!("--value={value}")])
    else {
        return Ok(value.to_owned());
    };
    let choices: Vec<_> = flag
        .get_possible_values()
        .iter()
        .map(|choice| choice.get_name().to_owned())
        .collect();
    Err(match error.source() {
        Some(why) => why.to_string(),
        None if !choices.is_empty() => format!("choose one of {}", choices.join(", ")),
        None => {
            let message = error.to_string();
            let first_line = message.lines().next().unwrap_or_default();
            let reason = first_line
                .rsplit_once("<value>: ")
                .map_or(first_line, |(_, reason)| reason);
            reason.to_owned()
        }
    })
}
