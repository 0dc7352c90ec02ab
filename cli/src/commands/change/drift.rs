//! `drift`.

use drover_ops::{
    change::{StepType as _, steps},
    operations::{Call, Params, look::DRIFT},
};
use drover_proto::v1::Report;
use serde_json::{Value, json};

use super::{ChangeFlags, ChangeRequest};
use crate::{client::Client, job, show::Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover drift all
  drover drift all --exit-code                     For cron or CI
  drover drift 'web-*' --put-back
  drover drift web-03 --accept /etc/nginx/nginx.conf")]
pub struct Args {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    /// Take what is there now as the new normal, for these paths, services or packages, or for all
    #[arg(long, value_name = "NAME", num_args = 0.., conflicts_with = "put_back")]
    accept: Option<Vec<String>>,
    /// Return these, or all that has drifted, to how changes left them
    #[arg(long, value_name = "NAME", num_args = 0..)]
    put_back: Option<Vec<String>>,
    /// Exit with 1 if anything has drifted, as `git diff --exit-code` does
    #[arg(long, conflicts_with_all = ["accept", "put_back", "detach"])]
    exit_code: bool,
    #[command(flatten)]
    flags: ChangeFlags,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let step = match (&args.accept, &args.put_back) {
        (Some(only), _) => json!({"step": steps::Accept::NAME, "only": only}),
        (None, Some(only)) => json!({"step": steps::PutBack::NAME, "only": only}),
        (None, None) => return show_drift(client, args, format).await,
    };
    ChangeRequest::of(args.selector, step, args.flags)
        .roll_out(client, format)
        .await
}

async fn show_drift(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let source = args
        .flags
        .job
        .submission(args.selector, &Call::new(DRIFT.name, Params::new())?)?;
    let output = args.flags.job.output(format);
    if !args.exit_code {
        return job::run(client, source, output).await;
    }
    client.connection().await?;
    let board = job::collect(client, &source, true).await?;
    client.close().await;
    let has_drift = board
        .unsorted()
        .filter_map(|result| result.report.as_ref())
        .any(shows_drift);
    Ok(job::present(&board, &output)?.max(u8::from(has_drift)))
}

/// An answer that cannot be read is no proof that all is well.
fn shows_drift(report: &Report) -> bool {
    let is_clean = |value: Value| value["drift"].as_array().is_some_and(Vec::is_empty);
    report.outcome().is_success() && !report.value.parse().is_ok_and(is_clean)
}
