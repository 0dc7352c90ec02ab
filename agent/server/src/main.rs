//! `drover-agent`: the small binary for servers.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use drover_node::{AGENT_HOME, config, lan, process};
use drover_server::{
    command_line::{Cli, Command},
    setup, trial,
};

fn main() -> ExitCode {
    drover_server::use_built_in_lookups();
    drover_server::supervise_if_asked();
    process::map_large_blocks();
    ExitCode::from(match with_settings().map(Cli::try_parse_from) {
        Ok(Ok(cli @ Cli { json, .. })) => run(cli).unwrap_or_else(|error| process::fail(&error, json)),
        Ok(Err(error)) => process::fail_usage(&error),
        Err(error) => process::fail(&error, process::was_given("--json")),
    })
}

fn with_settings() -> anyhow::Result<Vec<std::ffi::OsString>> {
    let (mut words, mut command) = (std::env::args_os().collect::<Vec<_>>(), Cli::command().ignore_errors(true));
    if let Some(given) = command.try_get_matches_from_mut(&words).ok().filter(|given| given.subcommand().is_none()) {
        words.extend(config::complete("agent", &command, &given, &[AGENT_HOME])?);
    }
    Ok(words)
}

#[tokio::main(flavor = "current_thread")]
async fn run(cli: Cli) -> anyhow::Result<u8> {
    let home = cli.home.resolve(&[AGENT_HOME])?;
    let done = match cli.command {
        Some(Command::Install(node)) => setup::install(&cli.home, *node, cli.json).await,
        Some(Command::Cleanup(args)) => args.run(&cli.home, cli.json),
        Some(Command::Doctor(args)) => return args.run(&home, cli.json).await,
        Some(Command::Owner(command)) => command.run(&home, cli.json).await,
        Some(Command::Pairing { order }) => lan::answer_pairing(&home.join("server"), order, cli.json).await,
        None => trial::run(&home, cli.node, cli.server, cli.json).await,
    };
    done.map(|()| 0)
}
