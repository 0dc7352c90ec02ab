//! `drift`.

use drover_proto::operations::{Call, Params, look::DRIFT};
use serde_json::json;

use super::{Flags, Request};
use crate::{client::Client, job, show::Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover drift all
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
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let Args { selector, accept, put_back, flags } = args;
    match accept.map(|only| ("accept", only)).or(put_back.map(|only| ("put_back", only))) {
        Some((step, only)) => {
            Request::of(selector, json!({"step": step, "only": only}), flags).roll_out(client, format).await
        }
        None => {
            job::attend(
                client,
                flags.job.submission(selector, &Call::new(DRIFT.name, Params::new())?)?,
                flags.job.manner(format),
            )
            .await
        }
    }
}
