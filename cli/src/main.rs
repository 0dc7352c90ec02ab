//! The `drover` command: arguments and the terminal. It may use every other crate.
//!
//! Start at [`dispatch`], which leads from a parsed command line to its module in [`commands`].
//! Each module here uses only those that come after it in this list:
//!
//! - [`dispatch`] hands a command to the module that serves it.
//! - [`settings`] adds a role's settings to the command line.
//! - [`args`] declares the command line.
//! - [`commands`] has one module for each group of commands, with their flags.
//! - [`direct`] reaches paired servers on the LAN, through a small relay of this home's own.
//! - [`job`] submits a job, follows it, and reports its results.
//! - [`client`] holds the connection to the relay, and the credential.
//! - [`show`] writes to stdout and stderr.
//!
//! The cargo features `agent` and `device` add the commands that make this machine a node.

mod args;
mod client;
mod commands;
mod direct;
mod dispatch;
#[cfg(test)]
#[cfg(all(feature = "agent", feature = "device"))]
mod docs;
mod job;
mod settings;
mod show;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use drover_host::{exit, resources::map_large_blocks};

use crate::args::Cli;

fn main() {
    #[cfg(feature = "agent")]
    drover_server::supervise_if_asked();
    map_large_blocks();
    std::process::exit(parse_and_run().into());
}

/// Returns the exit code.
fn parse_and_run() -> u8 {
    let arguments = match settings::arguments() {
        Ok(arguments) => arguments,
        Err(problem) => return exit::fail(&problem.into(), exit::was_given("--json")),
    };
    if exit::was_given("--llm-help") {
        return u8::from(commands::explain::llm_help(Cli::command()).is_err());
    }
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => return own_failure(fail_usage(&error, &arguments), exit::was_given("--raw")),
    };
    let json = cli.format().is_json();
    let raw = cli.is_raw();
    run(cli).unwrap_or_else(|error| own_failure(exit::fail(&error, json), raw))
}

fn fail_usage(error: &clap::Error, arguments: &[OsString]) -> u8 {
    let words: Vec<String> = arguments
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    match commands::help::habits::answer(error, &words) {
        Some(problem) => exit::fail(
            &problem.into(),
            exit::was_given("--json") || exit::was_given("--jsonl"),
        ),
        None => exit::fail_usage(error),
    }
}

/// A raw command's exit codes are the remote side's, so Drover's own failures share a single one.
fn own_failure(code: u8, raw: bool) -> u8 {
    if raw && code != 0 {
        job::RAW_FAILURE
    } else {
        code
    }
}

fn run(cli: Cli) -> anyhow::Result<u8> {
    let startup = cli.command.startup();
    if !startup.ignores_token {
        client::refuse_context_with_token(cli.context.as_deref())?;
    }
    if startup.hides_secret_flags {
        drover_host::hide_secret_flags()?;
    }
    let mut builder = if startup.uses_every_core {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(dispatch::run(cli));
    // A read of stdin cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    outcome
}
