//! `bench fleet`: a load generator, for sizing a relay.

use std::sync::Arc;

use anyhow::{Context, ensure};
use drover_host::process;
use drover_proto::v1::{JoinToken, Problem};
use drover_runtime::simulation;
use drover_transport::{Preference, Transport};
use serde_json::json;
use tokio::{sync::mpsc, task::JoinSet, time::Instant};
use tracing::Level;

use crate::show::Format;

/// How many join at once. Linking again is not paced here, since a real fleet's is not.
const JOINING: u32 = 128;
const SPARE_FILES: u64 = 64;

#[derive(clap::Subcommand)]
pub enum Order {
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

pub async fn run(Order::Fleet(args): Order, format: Format) -> anyhow::Result<()> {
    // A line for each node would bury the rest.
    process::start_logging_at(Level::ERROR)?;
    let token: Arc<JoinToken> = Arc::new(args.join.parse()?);
    let wanted = u64::from(args.nodes)
        * if matches!(args.transport, Preference::Only(_)) {
            1
        } else {
            2
        }
        + SPARE_FILES;
    let most = process::allow_many_files();
    let why = format!(
        "that takes {wanted} open files, and the limit is {most}; raise it, or run several with \
         --first"
    );
    ensure!(wanted <= most, Problem::invalid(why));
    let shutdown = process::shutdown_signal()?;
    let begun = Instant::now();
    // A node would try for ever, and say nothing.
    let transport = if args.transport == Preference::Only(Transport::Quic) {
        " (--transport tcp goes without UDP)"
    } else {
        ""
    };
    let url = token.relay_url.parse().map_err(Problem::invalid)?;
    let trust = drover_transport::Trust::from_wire(&token.pins);
    let reached = drover_transport::Dialer::new(url, trust)
        .preferring(args.transport)
        .connect()
        .await;
    reached
        .map_err(Problem::from)
        .with_context(|| format!("no node was started{transport}"))?
        .close()
        .await;

    let mut numbers = args.first..args.first + args.nodes;
    let mut nodes = JoinSet::new();
    let (tell, mut told) = mpsc::unbounded_channel();
    let mut linked = 0;
    let mut failure = None;
    loop {
        while !shutdown.is_cancelled()
            && args.nodes - (numbers.len() as u32) < linked + JOINING
            && let Some(number) = numbers.next()
        {
            let token = token.clone();
            let shutdown = shutdown.child_token();
            let tell = tell.clone();
            let on_link = move || tell.send(()).unwrap_or_default();
            nodes.spawn(async move {
                simulation::run(
                    format!("sim-{number}"),
                    &token,
                    args.transport,
                    shutdown,
                    on_link,
                )
                .await
            });
        }
        tokio::select! {
            Some(()) = told.recv() => {
                linked += 1;
                if linked == args.nodes {
                    let line = format!("{linked} nodes are linked, after {:.1} s. Ctrl-C stops them.", begun.elapsed().as_secs_f64());
                    format.print(&json!({"relay": token.relay_url, "nodes": linked}), &line)?;
                }
            }
            ended = nodes.join_next() => match ended {
                None => return failure.map_or(Ok(()), Err),
                Some(ended) => if let Err(error) = ended? {
                    failure.get_or_insert(error);
                    shutdown.cancel();
                }
            },
        }
    }
}
