//! `drover-agent`, the small program that makes a server a node.
//!
//! It only reads its arguments and its settings. [`agent::run`] is where the work starts. It may
//! use `agent/server`, `agent/runtime` and `lib/host`, and must link nothing of the relay or the
//! device.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use drover_host::{AGENT_HOME, config, exit, resources};
use drover_runtime::run_pairing_command;
use drover_server::{
    agent,
    command_line::{Cli, Command},
    setup,
};

fn main() -> ExitCode {
    drover_server::use_built_in_lookups();
    drover_server::supervise_if_asked();
    resources::map_large_blocks();
    ExitCode::from(parse_and_run())
}

/// Returns the exit code.
fn parse_and_run() -> u8 {
    let words = match with_settings() {
        Ok(words) => words,
        Err(error) => return exit::fail(&error, exit::was_given("--json")),
    };
    let cli = match Cli::try_parse_from(words) {
        Ok(cli) => cli,
        Err(error) => return exit::fail_usage(&error),
    };
    let json = cli.json;
    run(cli).unwrap_or_else(|error| exit::fail(&error, json))
}

/// Returns the arguments, with those added that the settings file and the environment give.
fn with_settings() -> anyhow::Result<Vec<std::ffi::OsString>> {
    let mut words: Vec<_> = std::env::args_os().collect();
    let mut command = Cli::command().ignore_errors(true);
    let Ok(given) = command.try_get_matches_from_mut(&words) else {
        return Ok(words);
    };
    let Some((name, given_after)) = given.subcommand() else {
        words.extend(config::complete("agent", &command, &given, &[AGENT_HOME])?);
        return Ok(words);
    };
    config::refuse_flags_before(name, &command, &given)?;
    if name == "install"
        && let Some(install) = command.find_subcommand(name)
    {
        words.extend(config::complete_from_environment(install, given_after)?);
    }
    Ok(words)
}

#[tokio::main(flavor = "current_thread")]
async fn run(cli: Cli) -> anyhow::Result<u8> {
    drover_host::hide_secret_flags()?;
    let home = cli.home.resolve(&[AGENT_HOME])?;
    let done = match cli.command {
        Some(Command::Install(node)) => setup::install(&cli.home, *node, cli.json).await,
        Some(Command::Cleanup(args)) => args.run(&cli.home, cli.json),
        Some(Command::Doctor(args)) => return args.run(&home, cli.json).await,
        Some(Command::Owner(command)) => command.run(&home, cli.json).await,
        Some(Command::Pairing { command }) => {
            run_pairing_command(&home.join("server"), command, cli.json).await
        }
        None => agent::run(&home, cli.node, cli.server, cli.json).await,
    };
    done.map(|()| 0)
}
