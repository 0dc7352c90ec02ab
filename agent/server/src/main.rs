//! `drover-agent`: the small binary for servers.

use std::process::ExitCode;

use clap::Parser;
use drover_node::{HomeOption, OwnerCommand, doctor, lan, process};
use drover_server::Server;

/// Links this server to a Drover relay and runs the jobs that it is sent.
///
/// It dials out, and listens on no port unless it is given --lan.
#[derive(Parser)]
#[command(name = "drover-agent", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    node: drover_node::Options,
    #[command(flatten, next_help_heading = "Server options")]
    server: drover_server::Options,
    #[command(flatten)]
    home: HomeOption,
    /// Print one line of JSON once linked
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Owner(OwnerCommand),
    /// Say why this machine cannot reach its relay
    Doctor(doctor::Args),
    /// With --lan: list who asks to pair and who is paired; answer, or revoke
    Pairing {
        #[command(subcommand)]
        order: Option<lan::PairingOrder>,
    },
}

const EXAMPLES: &str = "Examples:
  drover-agent --join TOKEN --name web-01   Join; get the token from `drover invite`
  drover-agent                              Link again, as the same node
  drover-agent pause                        Refuse new work until `drover-agent resume`";

fn main() -> ExitCode {
    drover_server::supervise_if_asked();
    process::map_large_blocks();
    ExitCode::from(match Cli::try_parse() {
        Ok(cli @ Cli { json, .. }) => run(cli).unwrap_or_else(|error| process::fail(&error, json)),
        Err(error) => process::fail_usage(&error),
    })
}

#[tokio::main(flavor = "current_thread")]
async fn run(cli: Cli) -> anyhow::Result<u8> {
    let home = cli.home.resolve()?;
    let done = match cli.command {
        Some(Command::Doctor(args)) => return args.run(&home, cli.json).await,
        Some(Command::Owner(command)) => command.run(&home, cli.json).await,
        Some(Command::Pairing { order }) => lan::answer_pairing(&home.join("server"), order, cli.json).await,
        None => process::run_node::<Server>(&home, cli.node, cli.server, cli.json).await,
    };
    done.map(|()| 0)
}
