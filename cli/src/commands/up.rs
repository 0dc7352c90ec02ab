//! `up`: a relay, a server and a device in one process.

use std::{path::Path, time::Duration};

use anyhow::ensure;
use drover_host::exit;
use drover_proto::{ErrorCode, time::parse_duration, v1::Problem};
use drover_relay::{Ending, Relay};
use drover_runtime::Executor;
use drover_server::Server;
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::relay::{self, RelayArgs};
use crate::show::note;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover up                                       Then, in another terminal: drover run local -- uptime
  drover up --listen 127.0.0.1:0 --no-device      For this machine only, with no browser
  drover up --shutdown-after 2h --shutdown-idle 30m      A visit that leaves nothing running")]
pub struct Args {
    #[command(flatten)]
    serve: RelayArgs,
    /// Start no browser
    #[arg(long)]
    #[cfg_attr(not(feature = "device"), allow(dead_code))]
    no_device: bool,
    /// Stop after this long, cancelling what is under way
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    shutdown_after: Option<Duration>,
    /// Stop once there has been no call, job or answer for this long
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    shutdown_idle: Option<Duration>,
    #[cfg(feature = "device")]
    #[command(flatten, next_help_heading = "The device")]
    device: drover_device::Options,
}

pub async fn run(home: &Path, args: Args, json: bool) -> anyhow::Result<()> {
    ensure!(
        !args.serve.relay.is_cluster(),
        Problem::invalid(
            "`drover up` keeps its fleet in its home; for a cluster, use `drover relay`"
        )
    );
    let (mut relay, shutdown) = relay::start(home, args.serve.relay).await?;
    let mut nodes = LocalNodes {
        home,
        shutdown: shutdown.clone(),
        tasks: JoinSet::new(),
    };
    let serving = async {
        let server = nodes
            .start::<Server>(&relay, "local", Default::default())
            .await?;
        #[cfg(feature = "device")]
        if !args.no_device {
            nodes.start_device(&relay, args.device).await?;
        }
        relay::announce(&relay, server, &relay.owner_link().await?, json);
        serve_within_limits(home, &mut relay, args.shutdown_after, args.shutdown_idle).await
    };
    let ended = shutdown.run_until_cancelled(serving).await;
    shutdown.cancel();
    nodes.tasks.join_all().await;
    relay::finish(relay, ended).await
}

/// Serves until the relay is to end, or has run or been idle for as long as it may.
async fn serve_within_limits(
    home: &Path,
    relay: &mut Relay,
    max_age: Option<Duration>,
    max_idle: Option<Duration>,
) -> anyhow::Result<Ending> {
    let remaining = |limit: Option<Duration>, spent| {
        limit.map_or(Duration::MAX, |limit| limit.saturating_sub(spent))
    };
    let began = Instant::now();
    loop {
        let left = remaining(max_age, began.elapsed()).min(remaining(max_idle, relay.quiet_for()));
        if left.is_zero() {
            note("Its time is up, so the relay stops.");
            relay.wind_down().await;
            return Ok(Ending::Down);
        }
        tokio::select! {
            ending = relay::serve(home, relay) => return ending,
            () = sleep(left) => {}
        }
    }
}

struct LocalNodes<'a> {
    home: &'a Path,
    shutdown: CancellationToken,
    tasks: JoinSet<()>,
}

impl LocalNodes<'_> {
    #[cfg(feature = "device")]
    async fn start_device(
        &mut self,
        relay: &Relay,
        mut options: drover_device::Options,
    ) -> anyhow::Result<()> {
        options.console_port = relay.plain.map(|address| address.port());
        let started = self
            .start::<drover_device::Device>(relay, "browser", options)
            .await;
        started.map_err(|error| {
            error.context("cannot start the device (--no-device goes without one)")
        })?;
        Ok(())
    }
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
        let (ready_sender, ready) = oneshot::channel();
        let (failure_sender, failure) = oneshot::channel();
        let home = self.home.to_owned();
        let shutdown = self.shutdown.clone();
        let node = async move {
            let ended = drover_runtime::run::<E>(&home, options, own, shutdown, |ready| {
                // Nobody waits for this if a signal has interrupted the start.
                let _ = ready_sender.send(ready.name);
            })
            .await;
            // Once the node has started nobody waits for its error, so that goes to the log.
            if let Err(error) = ended
                && let Err(error) = failure_sender.send(error)
            {
                tracing::error!("{error:#}");
            }
        };
        self.tasks
            .spawn(node.instrument(tracing::info_span!("node", name)));
        if let Ok(name) = ready.await {
            return Ok(Some(name));
        }
        let error = failure.await?;
        if exit::problem_of(&error).code() != ErrorCode::Revoked {
            return Err(error);
        }
        let dir = self.home.join(E::KIND.name());
        tracing::warn!(
            "`{name}` has been revoked, so it is not started; remove {} to enrol it again",
            dir.display()
        );
        Ok(None)
    }
}
