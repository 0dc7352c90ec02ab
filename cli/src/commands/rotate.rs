//! `rotate`.

use drover_proto::v1::{RotateRequest, rotate_request::Key};
use drover_transport::Trust;
use serde_json::json;

use crate::{client::Client, show::Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give the relay a new CA. Nodes and sign-ins take it up by themselves, and the old one serves
    /// on
    Ca {
        /// Drop the old ones instead, once every node has been online; tokens made before the new
        /// CA stop working
        #[arg(long)]
        retire: bool,
    },
    /// Replace the key that signs access tokens and tickets. Nobody is signed out
    Tokens,
    /// Replace the key that signs upgrades. The old one endorses it, and nodes follow
    Releases,
}

pub async fn run(client: &Client, subcommand: Command, format: Format) -> anyhow::Result<()> {
    let (key, line) = match subcommand {
        Command::Ca { retire: false } => (
            Key::Ca,
            "The relay has a new CA. Once every node has been online, run `drover rotate ca \
             --retire`.",
        ),
        Command::Ca { retire: true } => (Key::RetireCas, "The old CAs are gone."),
        Command::Tokens => (
            Key::Tokens,
            "Access tokens and tickets are signed with a new key.",
        ),
        Command::Releases => (Key::Releases, "The relay signs upgrades with a new key."),
    };
    let relay_info = client
        .call(async |rpc| rpc.rotate(RotateRequest { key: key.into() }).await)
        .await?;
    client.update_relay_info(&relay_info).await?;
    let pins = Trust::from_wire(&relay_info.pins).pins;
    let release_key = relay_info.release_keys.last().map(|newest| &newest.key);
    Ok(format.print(
        &json!({ "ca_fingerprints": pins, "release_key": release_key }),
        line,
    )?)
}
