//! `bridge`.

use std::{net::SocketAddr, path::Path, time::Duration};

use anyhow::bail;
use drover_host::{logging::start_logging, signals::shutdown_signal};
use drover_lan::bridge::{self, App};
use drover_proto::{
    time::millis,
    v1::{InviteRequest, JoinToken, Problem},
};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::{
    client::Client,
    show::{self, Format},
};

/// The bridge uses each token at once.
const INVITE_LIFETIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: bridge::Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the apps that this home's bridge has found, and which of them are admitted
    Apps,
    /// Let an app that the bridge has found join the fleet
    Admit {
        /// Its name or its id
        app: String,
        /// Also let it be sent secrets and cookies at its present address. They cross the LAN in
        /// the clear
        #[arg(long)]
        secrets: bool,
    },
}

pub async fn run(home: &Path, args: Args, format: Format) -> anyhow::Result<()> {
    match args.command {
        None => serve(home, args.options, format).await,
        Some(Command::Apps) => {
            let apps: Vec<Value> = bridge::apps(home)?.iter().map(describe).collect();
            let columns = ["name", "state", "secrets", "platform", "addresses", "id"];
            Ok(show::lists::records(
                "apps",
                &apps,
                &columns,
                "The bridge has found no app yet.",
                format,
            )?)
        }
        Some(Command::Admit { app, secrets }) => {
            let app = bridge::admit(home, &app, secrets)?;
            let secrets = if secrets {
                "may be sent secrets at its present address"
            } else {
                "is sent no secrets"
            };
            let line = format!("{} is admitted, and {secrets}.", app.device.name);
            Ok(format.print(&json!({ "app": describe(&app) }), &line)?)
        }
    }
}

fn describe(
    App {
        device,
        is_admitted,
        gets_secrets,
    }: &App,
) -> Value {
    json!({
        "id": device.id,
        "name": device.name,
        "state": if *is_admitted { "admitted" } else { "waiting" },
        "secrets": gets_secrets,
        "platform": device.platform,
        "addresses": device.addresses.iter().map(SocketAddr::to_string).collect::<Vec<_>>(),
    })
}

async fn serve(home: &Path, options: bridge::Options, format: Format) -> anyhow::Result<()> {
    start_logging()?;
    let (client, relay) = match options
        .join
        .as_deref()
        .map(str::parse::<JoinToken>)
        .transpose()?
    {
        Some(token) => (None, Some(token.relay_url)),
        None => match Client::new(home) {
            Ok(client) => {
                let relay = client.relay().to_string();
                (Some(client), Some(relay))
            }
            Err(_) if home.join("bridge").exists() => (None, None),
            Err(_) => bail!(Problem::invalid(
                "give `--join TOKEN` from `drover invite --uses N`, or run `drover login` first"
            )),
        },
    };
    let invite = || invite_one(client.as_ref()).boxed_local();
    let announce = || {
        // The bridge serves on even if nobody reads its stdout.
        let _ = format.print(
            &json!({"relay": relay, "bridge": true}),
            "Looking for Kelpie's apps. Admit each with `drover bridge admit`, and approve the \
             bridge on it. Ctrl-C stops it.",
        );
    };
    bridge::run(home, &options, &invite, shutdown_signal()?, announce).await
}

async fn invite_one(client: Option<&Client>) -> Result<String, Problem> {
    let Some(client) = client else {
        return Err(Problem::invalid(
            "to enrol a new app, start the bridge with --join TOKEN",
        ));
    };
    let request = InviteRequest {
        uses: 1,
        expires_in_ms: millis(INVITE_LIFETIME),
        ..InviteRequest::default()
    };
    Ok(client
        .call(async |rpc| rpc.invite(request.clone()).await)
        .await?
        .token)
}
