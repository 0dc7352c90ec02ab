//! The commands that take settings from a file and the environment, and `drover config`.

use std::{collections::BTreeSet, ffi::OsString, io::Write, path::PathBuf};

use clap::{CommandFactory, Parser};
use drover_host::{DEVICE_HOME, RELAY_HOME, config};
use drover_proto::v1::Problem;
use drover_transport::RelayUrl;
use serde_json::json;

use crate::{
    args::{Cli, Command},
    client::Client,
    show::Format,
};

pub const SERVICE_HOMES: [&str; 2] = [RELAY_HOME, DEVICE_HOME];
/// Commands, and the names of their files.
const ROLES: [(&str, &str); 4] = [
    ("relay", "relay"),
    ("up", "relay"),
    ("agent", "agent"),
    ("device", "device"),
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover config relay > ~/.drover/relay.toml          Every setting, with its help
  drover config relay --check /etc/drover/relay.toml")]
pub struct Args {
    #[arg(ignore_case = true, value_parser = ["relay", "agent", "device"])]
    role: String,
    /// Say what is wrong with this file instead
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
}

/// The process's arguments, and what the role's settings add to them.
pub fn arguments() -> Result<Vec<OsString>, Problem> {
    let mut words: Vec<_> = std::env::args_os().collect();
    // Parsing twice would cost every other command its time.
    if words
        .iter()
        .any(|word| ROLES.iter().any(|(name, _)| word == name))
        && let mut cli = Cli::command().ignore_errors(true)
        && let Ok(given) = cli.try_get_matches_from_mut(&words)
        && let Some((name, given)) = given.subcommand()
        && let Some(((_, role), command)) = ROLES
            .iter()
            .find(|(it, _)| *it == name)
            .zip(cli.find_subcommand(name))
    {
        words.extend(config::complete(role, command, given, &SERVICE_HOMES)?);
    }
    Ok(words)
}

/// A sign-in keeps to its own relay, so a command must not seem to have gone to the one in
/// `DROVER_RELAY`.
pub fn refuse_other_relay(signed_in: &RelayUrl) -> Result<(), Problem> {
    let named = std::env::var("DROVER_RELAY").unwrap_or_default();
    if named.trim().is_empty()
        || named
            .trim()
            .parse::<RelayUrl>()
            .is_ok_and(|url| url == *signed_in)
    {
        return Ok(());
    }
    Err(Problem::invalid(format!(
        "DROVER_RELAY counts only with DROVER_TOKEN, and this home is signed in to {signed_in}; \
         unset it, or choose a relay with --context"
    )))
}

/// A token leads to its own relay, so a command must not seem to have gone to the context's.
pub fn refuse_context_with_token(cli: &Cli) -> Result<(), Problem> {
    let ignores_token = matches!(
        cli.command,
        Command::Login { .. }
            | Command::Logout
            | Command::Context { .. }
            | Command::Up(_)
            | Command::Relay(_)
            | Command::LanRelay
            | Command::Agent { .. }
            | Command::Device { .. }
    );
    if ignores_token || !Client::has_token() || cli.context.as_deref().is_none_or(str::is_empty) {
        return Ok(());
    }
    Err(Problem::invalid(
        "DROVER_TOKEN names its own relay; unset it, or leave out --context and DROVER_CONTEXT",
    ))
}

fn command_of(role: &str) -> clap::Command {
    let mut command = Cli::command()
        .find_subcommand(role)
        .expect("each role is a command")
        .clone();
    command.build();
    command
}

pub fn run(Args { role, check }: Args, format: Format) -> anyhow::Result<()> {
    let role = role.to_lowercase();
    let Some(path) = check else {
        return Ok(
            std::io::stdout().write_all(config::template(&role, &command_of(&role)).as_bytes())?
        );
    };
    let flags = config::check(&role, &command_of(&role), &path)?;
    let parsed = Cli::try_parse_from([vec!["drover".into(), role.into()], flags.clone()].concat());
    parsed.map_err(|error| {
        Problem::invalid(format!(
            "{}: {}",
            path.display(),
            error
                .to_string()
                .split("\n\n")
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ")
        ))
    })?;
    let names: BTreeSet<_> = flags
        .iter()
        .map(|flag| {
            flag.to_string_lossy()[2..]
                .split('=')
                .next()
                .unwrap_or_default()
                .replace('-', "_")
        })
        .collect();
    Ok(format.print(
        &json!({ "valid": true, "set": names }),
        &format!("{} is valid.", path.display()),
    )?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_template_is_valid_with_its_defaults_switched_on() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for role in ["relay", "agent", "device"] {
            let template = config::template(role, &command_of(role));
            let has_default = |line: &&str| {
                !line.starts_with("# ") && !line.contains(|c: char| c.is_ascii_uppercase())
            };
            let lines: Vec<_> = template
                .lines()
                .filter(has_default)
                .map(|line| line.trim_start_matches('#'))
                .collect();
            std::fs::write(&file, lines.join("\n")).unwrap();
            assert!(
                config::check(role, &command_of(role), file.path())
                    .unwrap()
                    .contains(
                        &if role == "relay" {
                            "--listen=0.0.0.0:8443"
                        } else {
                            "--transport=auto"
                        }
                        .into()
                    ),
                "{template}"
            );
        }
    }
}
