//! `shell`, `cp`, `forward` and `replay`.

mod copy;
mod escapes;
mod forward;
mod replay;
mod shell;
mod terminal;

use crate::{client::Client, show::Format};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Open a terminal on a server; it is recorded, and outlasts a lost link
    Shell(shell::Args),
    /// Copy a file or a folder to servers, or from them
    Cp(copy::Args),
    /// Carry TCP connections to a port that a node can reach, or from a node to here
    Forward(forward::Args),
    /// Play a shell's recording, or save it
    Replay(replay::Args),
}

impl Command {
    /// Whether every exit code but 255 is the remote side's.
    pub fn is_raw(&self) -> bool {
        matches!(self, Self::Shell(_))
    }

    pub fn servers(&self) -> Option<&str> {
        match self {
            Self::Shell(args) => args.node.as_deref(),
            Self::Cp(args) => args.selector(),
            Self::Forward(args) => Some(&args.node),
            Self::Replay(_) => None,
        }
    }

    /// Returns the exit code.
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<u8> {
        match self {
            Self::Shell(args) => shell::run(client, args, format).await,
            Self::Cp(args) => copy::run(client, args, format).await,
            Self::Forward(args) => forward::run(client, args, format).await,
            Self::Replay(args) => replay::run(client, args, format).await,
        }
    }
}
