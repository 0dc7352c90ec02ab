//! The `drover` command.

mod args;
mod client;
mod commands;
mod direct;
#[cfg(test)]
mod docs;
mod job;
mod settings;
mod show;

use args::{Cli, Command};
use clap::Parser;
use drover_host::process;

/// With `--raw` every other exit code is the remote command's.
const RAW_FAILURE: u8 = 255;

fn main() {
    drover_server::supervise_if_asked();
    process::map_large_blocks();
    let arguments = settings::arguments().unwrap_or_else(|problem| {
        std::process::exit(process::fail(&problem.into(), process::was_given("--json")).into())
    });
    let code = match Cli::try_parse_from(arguments) {
        _ if process::was_given("--llm-help") => u8::from(commands::explain::llm_help().is_err()),
        Ok(cli) => {
            let json = cli.format().is_json();
            let raw = cli.is_raw();
            run(cli).unwrap_or_else(|error| own_failure(process::fail(&error, json), raw))
        }
        Err(error) => own_failure(process::fail_usage(&error), process::was_given("--raw")),
    };
    std::process::exit(code.into());
}

fn own_failure(code: u8, raw: bool) -> u8 {
    if raw && code != 0 { RAW_FAILURE } else { code }
}

fn run(cli: Cli) -> anyhow::Result<u8> {
    settings::refuse_context_with_token(&cli)?;
    // Any other command may have such a flag among the words that it passes on.
    if matches!(
        cli.command,
        Command::Relay(_)
            | Command::Up(_)
            | Command::Agent { .. }
            | Command::Device { .. }
            | Command::Bridge(_)
            | Command::Bench(_)
            | Command::Doctor(_)
            | Command::Host(_)
    ) {
        drover_host::hide_secret_flags()?;
    }
    let mut builder = if cli.needs_every_core() {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(commands::run(cli));
    // A read of stdin cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    outcome
}
