//! `relay`, and the steps that `up` shares with it.

use std::{os::unix::process::CommandExt, path::Path};

use anyhow::Context;
use drover_client::sign_in::Store;
use drover_host::{
    logging::start_logging, output::print_json, readiness::notify_ready,
    resources::allow_many_files, signals::shutdown_signal,
};
use drover_relay::{Ending, Relay};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::show::note;

#[derive(clap::Args)]
pub struct RelayArgs {
    #[command(flatten)]
    config: drover_host::config::ConfigOption,
    #[command(flatten)]
    pub relay: drover_relay::Options,
}

pub async fn run(home: &Path, args: RelayArgs, json: bool) -> anyhow::Result<()> {
    let (mut relay, shutdown) = start(home, args.relay).await?;
    // What a service prints ends up in logs, so this has no code in it.
    announce(&relay, None, relay.console_urls()[0], json);
    let ended = shutdown.run_until_cancelled(serve(home, &mut relay)).await;
    finish(relay, ended).await
}

/// Keeps the home's sign-in up with the relay's roots and the cluster's addresses, until the relay
/// is to end.
pub(super) async fn serve(home: &Path, relay: &mut Relay) -> anyhow::Result<Ending> {
    let mut relay_info = relay.relay_info();
    let url = relay.local_url.clone();
    loop {
        tokio::select! {
            ending = relay.ending() => return ending,
            Ok(()) = relay_info.changed() => {
                let latest = relay_info.borrow_and_update().clone();
                if let Err(problem) = Store::new(home).follow(&url, &latest).await {
                    tracing::warn!("this home's sign-in was not updated: {problem}");
                }
            }
        }
    }
}

/// Stops the relay. After a restore, this process then starts again.
pub(super) async fn finish(
    relay: Relay,
    ended: Option<anyhow::Result<Ending>>,
) -> anyhow::Result<()> {
    relay.stop().await;
    if ended.transpose()? != Some(Ending::Restart) {
        return Ok(());
    }
    tracing::info!("starting again, from a backup");
    let mut words = std::env::args_os();
    // By its own name if it still has one, since that is what a list of processes shows.
    let program = std::env::current_exe()
        .ok()
        .filter(|path| path.exists())
        .unwrap_or("/proc/self/exe".into());
    let error = std::process::Command::new(program)
        .arg0(words.next().unwrap_or_default())
        .args(words)
        .exec();
    Err(error).context("cannot start the relay again; the backup takes effect at its next start")
}

/// Starts the relay, and signs this home in to it as its owner.
pub(super) async fn start(
    home: &Path,
    options: drover_relay::Options,
) -> anyhow::Result<(Relay, CancellationToken)> {
    start_logging()?;
    // Each link over TCP takes one.
    allow_many_files();
    let shutdown = shutdown_signal()?;
    let relay = Relay::start(home, options).await?;
    let store = Store::new(home);
    let grant = relay.sign_in_owner().await?;
    if let Ok(other) = store.current()
        && other.url != relay.local_url
        && !other.trust.overlaps(&relay.local_trust())
    {
        note(&format!(
            "This home now talks to its own relay; `drover login {}` goes back to the other.",
            other.url
        ));
    }
    store
        .adopt(
            relay.local_url.clone(),
            relay.local_trust(),
            grant.access_token,
            grant.refresh_token,
            grant.expires_in,
        )
        .await?;
    let relay_info = relay.relay_info().borrow().clone();
    store.follow(&relay.local_url, &relay_info).await?;
    Ok((relay, shutdown))
}

pub(super) fn announce(relay: &Relay, node: Option<String>, console: &str, json: bool) {
    if let Err(error) = notify_ready() {
        tracing::warn!("cannot tell systemd that the relay is up: {error}");
    }
    let url = &relay.public_url;
    let fingerprint = relay.trust().pins.first().copied();
    if json {
        let mut line = json!({
            "relay": url,
            "console": console,
            "node": node,
            "ca_fingerprint": fingerprint,
            "metrics": relay.metrics.map(|address| format!("http://{address}/metrics")),
        });
        if let Some(fields) = line.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        // The relay serves on even if nobody reads its stdout.
        let _ = print_json(&line);
        return;
    }
    note(&format!(
        "The relay is up at {url}, and this home is signed in. Ctrl-C stops it."
    ));
    note(&format!("  The console:     {console}"));
    note("                   `drover open` makes a link that signs a browser in");
    if let Some(node) = node {
        note(&format!("  Try it:          drover run {node} -- uname -a"));
    }
    note("  Add a node:      drover invite");
    note(&format!(
        "  From elsewhere:  drover login {url}{}",
        fingerprint
            .map(|pin| format!(" --ca-fingerprint {pin}"))
            .unwrap_or_default()
    ));
    if let Some(path) = &relay.initial_password {
        note(&format!(
            "                   as `owner`, with the password in {}",
            path.display()
        ));
    }
}
