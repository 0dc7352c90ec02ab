//! `relay` and `up`.

use std::{os::unix::process::CommandExt, path::Path, time::Duration};

use anyhow::{Context, ensure};
use drover_client::Store;
use drover_device::Device;
use drover_host::process;
use drover_proto::{time::parse_duration, v1::Problem};
use drover_relay::{Ending, Relay};
use drover_runtime::Executor;
use drover_server::Server;
use serde_json::json;
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::show::note;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    config: drover_host::config::ConfigOption,
    #[command(flatten)]
    relay: drover_relay::Options,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover up                                       Then, in another terminal: drover run local -- uptime
  drover up --listen 127.0.0.1:0 --no-device      For this machine only, with no browser
  drover up --shutdown-after 2h --shutdown-idle 30m      A visit that leaves nothing running")]
pub struct Up {
    #[command(flatten)]
    serve: Serve,
    /// Start no browser
    #[arg(long)]
    no_device: bool,
    /// Stop after this long, cancelling what is under way
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    shutdown_after: Option<Duration>,
    /// Stop once there has been no call, job or answer for this long
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    shutdown_idle: Option<Duration>,
    #[command(flatten, next_help_heading = "The device")]
    device: drover_device::Options,
}

pub async fn relay(home: &Path, args: Serve, json: bool) -> anyhow::Result<()> {
    let (mut relay, shutdown) = start_relay(home, args.relay).await?;
    // What a service prints ends up in logs, so this has no code in it.
    announce(&relay, None, relay.console_urls()[0], json);
    let ended = shutdown.run_until_cancelled(attend(home, &mut relay)).await;
    finish(relay, ended).await
}

/// Keeps the home's sign-in up with the relay's roots and the cluster's addresses, until the relay
/// is to end.
async fn attend(home: &Path, relay: &mut Relay) -> anyhow::Result<Ending> {
    let mut relay_info = relay.relay_info();
    let url = relay.local_url.clone();
    loop {
        tokio::select! {
            ending = relay.ending() => return ending,
            Ok(()) = relay_info.changed() => {
                let latest = relay_info.borrow_and_update().clone();
                drop(Store::new(home).follow(&url, &latest).await);
            }
        }
    }
}

async fn finish(relay: Relay, ended: Option<anyhow::Result<Ending>>) -> anyhow::Result<()> {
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

pub async fn up(home: &Path, args: Up, json: bool) -> anyhow::Result<()> {
    ensure!(
        !args.serve.relay.is_cluster(),
        Problem::invalid(
            "`drover up` keeps its fleet in its home; for a cluster, use `drover relay`"
        )
    );
    let (mut relay, shutdown) = start_relay(home, args.serve.relay).await?;
    let mut nodes = LocalNodes {
        home,
        shutdown: shutdown.clone(),
        tasks: JoinSet::new(),
    };
    let serving = async {
        let server = nodes
            .start::<Server>(&relay, "local", Default::default())
            .await?;
        if !args.no_device {
            let options = drover_device::Options {
                console_port: relay.plain.map(|it| it.port()),
                ..args.device
            };
            let device = nodes.start::<Device>(&relay, "browser", options).await;
            device.context("cannot start the device (--no-device goes without one)")?;
        }
        announce(&relay, server, &relay.owner_link().await?, json);
        let begun = Instant::now();
        loop {
            let until = |limit: Option<Duration>, spent| {
                limit.map_or(Duration::MAX, |limit| limit.saturating_sub(spent))
            };
            let left = until(args.shutdown_after, begun.elapsed())
                .min(until(args.shutdown_idle, relay.quiet_for()));
            if left.is_zero() {
                note("Its time is up, so the relay stops.");
                relay.wind_down().await;
                return Ok(Ending::Down);
            }
            tokio::select! {
                ending = attend(home, &mut relay) => return ending,
                () = sleep(left) => {}
            }
        }
    };
    let ended = shutdown.run_until_cancelled(serving).await;
    shutdown.cancel();
    nodes.tasks.join_all().await;
    finish(relay, ended).await
}

async fn start_relay(
    home: &Path,
    options: drover_relay::Options,
) -> anyhow::Result<(Relay, CancellationToken)> {
    process::start_logging()?;
    // Each link over TCP takes one.
    process::allow_many_files();
    let shutdown = process::shutdown_signal()?;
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

struct LocalNodes<'a> {
    home: &'a Path,
    shutdown: CancellationToken,
    tasks: JoinSet<()>,
}

impl LocalNodes<'_> {
    /// Waits until the node is linked, and returns its name; `None` if it has been revoked.
    async fn start<E: Executor<Options: 'static>>(
        &mut self,
        relay: &Relay,
        name: &str,
        own: E::Options,
    ) -> anyhow::Result<Option<String>> {
        let mut options = drover_runtime::Options {
            relay: Some(relay.local_url.clone()),
            ..Default::default()
        };
        if !drover_runtime::is_enrolled::<E>(self.home) {
            options.join = Some(relay.invite_local_node().await?);
            options.name = Some(name.to_owned());
        }
        let (is_ready, ready) = oneshot::channel();
        let (has_failed, failed) = oneshot::channel();
        let home = self.home.to_owned();
        let shutdown = self.shutdown.clone();
        let node = async move {
            let ended = drover_runtime::run::<E>(&home, options, own, shutdown, |ready| {
                drop(is_ready.send(ready.name))
            })
            .await;
            if let Err(Err(error)) = ended.map_err(|error| has_failed.send(error)) {
                tracing::error!("{error:#}");
            }
        };
        self.tasks
            .spawn(node.instrument(tracing::info_span!("node", name)));
        match ready.await {
            Ok(name) => Ok(Some(name)),
            Err(_) => match failed.await? {
                error if process::problem_of(&error).code == "revoked" => {
                    let dir = self.home.join(E::KIND.name());
                    tracing::warn!(
                        "`{name}` has been revoked, so it is not started; remove {} to enrol it \
                         again",
                        dir.display()
                    );
                    Ok(None)
                }
                error => Err(error),
            },
        }
    }
}

fn announce(relay: &Relay, node: Option<String>, console: &str, json: bool) {
    drop(process::notify_ready());
    let url = &relay.public_url;
    let fingerprint = relay.trust().pins.first().copied();
    if json {
        let mut line = json!({ "relay": url, "console": console, "node": node, "ca_fingerprint": fingerprint, "metrics": relay.metrics.map(|it| format!("http://{it}/metrics")) });
        line.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        return drop(process::print_json(&line));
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
