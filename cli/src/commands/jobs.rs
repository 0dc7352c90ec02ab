//! `jobs` and `job`.

use std::path::PathBuf;

use drover_proto::v1::{CancelRequest, ListJobsRequest};

use crate::{
    client::Client,
    job::{self, Manner, Source},
    show::{self, Format},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover job j_4x9k2m7qv1tb                              Its results so far
  drover job j_4x9k2m7qv1tb --wait
  drover run job=j_4x9k2m7qv1tb,outcome=failed -- …      Again, where it failed")]
pub struct Args {
    /// From `drover jobs`, or from --detach
    id: String,
    /// Follow it until every node has an outcome; Ctrl-C leaves it running
    #[arg(long)]
    wait: bool,
    /// End it wherever it is running, send it nowhere else, and report
    #[arg(long)]
    cancel: bool,
    /// Exit with 0 if at least one node succeeded
    #[arg(long)]
    allow_partial: bool,
    /// Save its screenshots in this folder, or its one screenshot as this file
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
}

pub async fn list(client: &Client, limit: u32, format: Format) -> anyhow::Result<()> {
    let list = client.call(async |rpc| rpc.list_jobs(ListJobsRequest { limit }).await).await?;
    Ok(show::lists::jobs(&list.jobs, format)?)
}

pub async fn show(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let id = args.id.trim().to_ascii_lowercase();
    if args.cancel {
        client.call(async |rpc| rpc.cancel(CancelRequest { job: id.clone() }).await).await?;
    }
    let manner =
        Manner { format, wait: args.wait || args.cancel, allow_partial: args.allow_partial, raw: false, out: args.out };
    job::attend(client, Source::Existing { id, cancelled: args.cancel }, manner).await
}
