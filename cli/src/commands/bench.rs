//! `bench fleet`: a load generator, for sizing a relay.

use std::sync::Arc;

use anyhow::{Context, ensure};
use drover_host::{
    logging::start_logging_at, resources::allow_many_files, signals::shutdown_signal,
};
use drover_proto::v1::{JoinToken, Problem};
use drover_runtime::simulation;
use drover_transport::{Dialer, Preference, Transport, Trust};
use serde_json::json;
use tokio::{sync::mpsc, task::JoinSet, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use crate::show::Format;

/// How many join at once. Linking again is not paced here, since a real fleet's is not.
const MAX_JOINING: u32 = 128;
const SPARE_FILES: u64 = 64;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Link many simulated servers, named sim-1 and so on, which answer `run` with success
    #[command(after_help = "Example:
  drover invite --uses 10000 --ephemeral 10m
  drover bench fleet --nodes 10000 --join TOKEN
  time drover run 'sim-*' -- true                     In another terminal

With the same token they return as the same nodes. `drover revoke 'sim-*'` removes them.")]
    Fleet(Fleet),
}

#[derive(clap::Args)]
pub struct Fleet {
    /// How many; each takes one open file
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    nodes: u32,
    /// From `drover invite --uses N`
    #[arg(
        long,
        value_name = "TOKEN",
        env = "DROVER_JOIN",
        hide_env_values = true
    )]
    join: String,
    /// How to reach the relay; auto tries QUIC, then TCP
    #[arg(long, value_name = "auto|quic|tcp", default_value = "quic")]
    transport: Preference,
    /// The number of the first, for when several generators share a relay
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    first: u32,
}

pub async fn run(Command::Fleet(args): Command, format: Format) -> anyhow::Result<()> {
    // A line for each node would bury the rest.
    start_logging_at(Level::ERROR)?;
    let token: Arc<JoinToken> = Arc::new(args.join.parse()?);
    allow_enough_files(&args)?;
    let shutdown = shutdown_signal()?;
    let began = Instant::now();
    check_relay(&token, args.transport).await?;
    let on_all_linked = || {
        let seconds = began.elapsed().as_secs_f64();
        let line = format!(
            "{} nodes are linked, after {seconds:.1} s. Ctrl-C stops them.",
            args.nodes
        );
        format.print(
            &json!({"relay": token.relay_url, "nodes": args.nodes}),
            &line,
        )
    };
    run_nodes(&args, &token, &shutdown, on_all_linked).await
}

fn allow_enough_files(args: &Fleet) -> anyhow::Result<()> {
    // A node that may use either transport has a socket for each while it dials.
    let files_per_node = if matches!(args.transport, Preference::Only(_)) {
        1
    } else {
        2
    };
    let wanted = u64::from(args.nodes) * files_per_node + SPARE_FILES;
    let most = allow_many_files();
    let why = format!(
        "that takes {wanted} open files, and the limit is {most}; raise it, or run several with \
         --first"
    );
    ensure!(wanted <= most, Problem::invalid(why));
    Ok(())
}

/// A node that cannot reach the relay would try for ever, and say nothing.
async fn check_relay(token: &JoinToken, transport: Preference) -> anyhow::Result<()> {
    let hint = if transport == Preference::Only(Transport::Quic) {
        " (--transport tcp goes without UDP)"
    } else {
        ""
    };
    let url = token.relay_url.parse().map_err(Problem::invalid)?;
    let dialer = Dialer::new(url, Trust::from_wire(&token.pins)).preferring(transport);
    let connection = dialer
        .connect()
        .await
        .map_err(Problem::from)
        .with_context(|| format!("no node was started{hint}"))?;
    connection.close().await;
    Ok(())
}

/// Returns once every node has stopped. The first that fails stops the others.
async fn run_nodes(
    args: &Fleet,
    token: &Arc<JoinToken>,
    shutdown: &CancellationToken,
    on_all_linked: impl Fn() -> std::io::Result<()>,
) -> anyhow::Result<()> {
    let mut nodes = JoinSet::new();
    let (link_sender, mut links) = mpsc::unbounded_channel();
    let mut started = 0;
    let mut linked = 0;
    let mut failure = None;
    loop {
        while !shutdown.is_cancelled() && started < args.nodes.min(linked + MAX_JOINING) {
            let name = format!("sim-{}", args.first + started);
            let token = token.clone();
            let transport = args.transport;
            let shutdown = shutdown.child_token();
            let link_sender = link_sender.clone();
            let on_link = move || {
                // The receiver is gone only once this command is ending.
                let _ = link_sender.send(());
            };
            nodes.spawn(async move {
                simulation::run(name, &token, transport, shutdown, on_link).await
            });
            started += 1;
        }
        tokio::select! {
            Some(()) = links.recv() => {
                linked += 1;
                if linked == args.nodes {
                    on_all_linked()?;
                }
            }
            ended = nodes.join_next() => {
                let Some(ended) = ended else {
                    return failure.map_or(Ok(()), Err);
                };
                if let Err(error) = ended? {
                    failure.get_or_insert(error);
                    shutdown.cancel();
                }
            }
        }
    }
}
