//! `config`.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    io::Write,
    path::PathBuf,
};

use clap::Command;
use drover_host::config;
use drover_proto::{ErrorCode, v1::Problem};
use serde_json::json;

use crate::show::Format;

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

/// Finds a role's command, whose flags are its settings. A role's cargo feature has its name.
pub fn command_of(root: &Command, role: &str) -> Result<Command, Problem> {
    let Some(command) = root.find_subcommand(role) else {
        return Err(Problem::new(
            ErrorCode::Unsupported,
            format!(
                "this program was built without the cargo feature `{role}`; use one that has it"
            ),
        ));
    };
    let mut command = command.clone();
    command.build();
    Ok(command)
}

pub fn run(root: Command, args: Args, format: Format) -> anyhow::Result<()> {
    let role = args.role.to_lowercase();
    let command = command_of(&root, &role)?;
    let Some(path) = args.check else {
        std::io::stdout().write_all(config::template(&role, &command).as_bytes())?;
        return Ok(());
    };
    let flags = config::check(&role, &command, &path)?;
    let names: BTreeSet<String> = flags.iter().map(|flag| setting_name(flag)).collect();
    // Only a whole command line shows whether the settings go together.
    let words = [OsString::from("drover"), role.into()]
        .into_iter()
        .chain(flags);
    if let Err(error) = root.try_get_matches_from(words) {
        let message = error.to_string();
        let first_paragraph = message.split("\n\n").next().unwrap_or_default();
        let why = first_paragraph.trim_start_matches("error: ");
        return Err(Problem::invalid(format!("{}: {why}", path.display())).into());
    }
    let document = json!({ "valid": true, "set": names });
    Ok(format.print(&document, &format!("{} is valid.", path.display()))?)
}

/// Turns `--some-name=value` into `some_name`.
fn setting_name(flag: &OsStr) -> String {
    let flag = flag.to_string_lossy();
    let name = flag.split_once('=').map_or(&*flag, |(name, _)| name);
    name.trim_start_matches("--").replace('-', "_")
}
