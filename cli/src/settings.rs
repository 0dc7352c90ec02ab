//! The commands that take settings from a file and the environment.

use std::ffi::OsString;

use clap::CommandFactory;
use drover_host::{DEVICE_HOME, RELAY_HOME, config};
use drover_proto::v1::Problem;

use crate::args::Cli;

pub const SERVICE_HOMES: [&str; 2] = [RELAY_HOME, DEVICE_HOME];
/// Each such command, with the role whose settings it reads.
const ROLES: [(&str, &str); 4] = [
    ("relay", "relay"),
    ("up", "relay"),
    ("agent", "agent"),
    ("device", "device"),
];

/// Returns the process's arguments, with what the role's settings add to them.
pub fn arguments() -> Result<Vec<OsString>, Problem> {
    let mut words: Vec<_> = std::env::args_os().collect();
    // Parsing twice would cost every other command its time.
    if words
        .iter()
        .any(|word| ROLES.iter().any(|(name, _)| word == name))
    {
        words.extend(from_settings(&words)?);
    }
    Ok(words)
}

/// A command line that is wrong gets nothing added, and the real parse then says what is wrong.
fn from_settings(words: &[OsString]) -> Result<Vec<OsString>, Problem> {
    let mut root = Cli::command().ignore_errors(true);
    if let Ok(matches) = root.try_get_matches_from_mut(words)
        && let Some((name, given)) = matches.subcommand()
        && let Some((_, role)) = ROLES.iter().find(|(command, _)| *command == name)
        && let Some(command) = root.find_subcommand(name)
    {
        return config::complete(role, command, given, &SERVICE_HOMES);
    }
    Ok(Vec::new())
}

#[cfg(all(test, feature = "agent", feature = "device"))]
mod tests {
    use super::*;

    #[test]
    fn each_template_is_valid_with_its_defaults_switched_on() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for role in ["relay", "agent", "device"] {
            let command = crate::commands::config::command_of(&Cli::command(), role).unwrap();
            let template = config::template(role, &command);
            let has_default = |line: &&str| {
                !line.starts_with("# ") && !line.contains(|c: char| c.is_ascii_uppercase())
            };
            let lines: Vec<_> = template
                .lines()
                .filter(has_default)
                .map(|line| line.trim_start_matches('#'))
                .collect();
            std::fs::write(&file, lines.join("\n")).unwrap();
            let flags = config::check(role, &command, file.path()).unwrap();
            let expected = match role {
                "relay" => "--listen=0.0.0.0:8443",
                _ => "--transport=auto",
            };
            assert!(flags.contains(&expected.into()), "{template}");
        }
    }
}
