//! `shell`, `cp`, `forward` and `replay`.

use crate::{client::Client, show::Format};

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    /// Whether every exit code but 255 is the remote side's.
    pub fn is_raw(&self) -> bool {
        match *self {}
    }

    /// Returns the exit code.
    pub async fn run(self, _client: &Client, _format: Format) -> anyhow::Result<u8> {
        match self {}
    }
}
