//! The commands that take settings from a file and the environment, and `drover config`.

use std::{collections::BTreeSet, ffi::OsString, io::Write, path::PathBuf};

use clap::{CommandFactory, Parser};
use drover_node::{DEVICE_HOME, RELAY_HOME, config};
use drover_proto::v1::Problem;
use serde_json::json;

use crate::{args::Cli, show::Format};

pub const SERVICE_HOMES: [&str; 2] = [RELAY_HOME, DEVICE_HOME];
/// Commands, and the names of their files.
const ROLES: [(&str, &str); 4] = [("relay", "relay"), ("up", "relay"), ("agent", "agent"), ("device", "device")];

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
    if words.iter().any(|word| ROLES.iter().any(|(name, _)| word == name))
        && let mut cli = Cli::command().ignore_errors(true)
        && let Ok(given) = cli.try_get_matches_from_mut(&words)
        && let Some((name, given)) = given.subcommand()
        && let Some(((_, role), command)) = ROLES.iter().find(|(it, _)| *it == name).zip(cli.find_subcommand(name))
    {
        words.extend(config::complete(role, command, given, &SERVICE_HOMES)?);
    }
    Ok(words)
}

fn command_of(role: &str) -> clap::Command {
    let mut command = Cli::command().find_subcommand(role).expect("each role is a command").clone();
    command.build();
    command
}

pub fn run(Args { role, check }: Args, format: Format) -> anyhow::Result<()> {
    let role = role.to_lowercase();
    let Some(path) = check else {
        return Ok(std::io::stdout().write_all(config::template(&role, &command_of(&role)).as_bytes())?);
    };
    let flags = config::check(&role, &command_of(&role), &path)?;
    let parsed = Cli::try_parse_from([vec!["drover".into(), role.into()], flags.clone()].concat());
    parsed.map_err(|error| {
        Problem::invalid(format!(
            "{}: {}",
            path.display(),
            error.to_string().split("\n\n").next().unwrap_or_default().trim_start_matches("error: ")
        ))
    })?;
    let names: BTreeSet<_> = flags
        .iter()
        .map(|flag| flag.to_string_lossy()[2..].split('=').next().unwrap_or_default().replace('-', "_"))
        .collect();
    Ok(format.print(&json!({ "valid": true, "set": names }), &format!("{} is valid.", path.display()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_template_is_valid_with_its_defaults_switched_on() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for role in ["relay", "agent", "device"] {
            let template = config::template(role, &command_of(role));
            let has_default = |line: &&str| !line.starts_with("# ") && !line.contains(|c: char| c.is_ascii_uppercase());
            let lines: Vec<_> = template.lines().filter(has_default).map(|line| line.trim_start_matches('#')).collect();
            std::fs::write(&file, lines.join("\n")).unwrap();
            assert!(
                config::check(role, &command_of(role), file.path())
                    .unwrap()
                    .contains(&if role == "relay" { "--listen=0.0.0.0:8443" } else { "--transport=auto" }.into()),
                "{template}"
            );
        }
    }
}
