//! `open`.

use drover_client::sign_in::{Console, SystemConsole};
use drover_proto::{
    time::{iso, rough},
    v1::Empty,
};
use serde_json::json;

use crate::{
    client::Client,
    show::{Format, note},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover open
  drover open --public --print       For a browser on another machine

The link works once. The browser stays signed in until this home signs out.")]
pub struct Args {
    /// Only print the link
    #[arg(long)]
    print: bool,
    /// Use the relay's public address, even on its own machine
    #[arg(long)]
    public: bool,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<()> {
    let links = client
        .call(async |rpc| rpc.open_console(Empty {}).await)
        .await?;
    let link = if client.is_beside_relay() && !args.public {
        links.local
    } else {
        links.public
    };
    let lasts = std::time::Duration::from_millis(links.expires_in_ms);
    format.print(
        &json!({
            "console": link,
            "expires": iso(drover_proto::time::unix_ms() + links.expires_in_ms),
        }),
        &link,
    )?;
    if !format.is_json() {
        note(&format!(
            "It signs one browser in as you, within {}.",
            rough(lasts)
        ));
        // The opener would start whatever another scheme names.
        if !args.print
            && SystemConsole.has_display()
            && ["http://", "https://"]
                .iter()
                .any(|start| link.starts_with(start))
        {
            SystemConsole.open(&link);
        }
    }
    Ok(())
}
