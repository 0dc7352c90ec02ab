//! The command line of `drover-agent`.

use clap::Parser;
use drover_host::HomeOption;
use drover_runtime::{OwnerCommand, PairingCommand, doctor};

use crate::cleanup::Cleanup;

/// Links this server to a Drover relay and runs the jobs that it is sent.
///
/// It dials out, and listens on no port unless it is given --lan.
#[derive(Parser)]
#[command(name = "drover-agent", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub node: drover_runtime::Options,
    #[command(flatten, next_help_heading = "Server options")]
    pub server: crate::Options,
    #[command(flatten)]
    pub home: HomeOption,
    /// Print one line of JSON once linked
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Join, and run as a systemd service from now on; the token may come from stdin
    #[command(after_help = "Example:\n  sudo drover-agent install --name web-01 < token.txt")]
    Install(Box<drover_runtime::Options>),
    /// Remove Drover from this machine
    Cleanup(Cleanup),
    #[command(flatten)]
    Owner(OwnerCommand),
    /// Say why this machine cannot reach its relay
    Doctor(doctor::Args),
    /// With --lan: list who asks to pair and who is paired; answer, or revoke
    Pairing {
        #[command(subcommand)]
        command: Option<PairingCommand>,
    },
}

const EXAMPLES: &str = "Examples:
  DROVER_JOIN=TOKEN drover-agent --name web-01   Join; get the token from `drover invite`
  drover-agent                                   Link again, as the same node
  drover-agent install                           The same, as a service
  drover-agent pause                             Refuse new work until `drover-agent resume`";
