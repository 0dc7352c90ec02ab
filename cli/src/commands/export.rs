//! `export`: what past jobs did, as one plan.

use std::io::{self, Write};

use drover_host::output::print_json;
use drover_render::{export::compose, plan};

use super::past::Period;
use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover export j_4x9k2m7qv1tb j_7b1d0c9xk2mq > site.yaml
  drover export --since 2h > today.yaml")]
pub struct Args {
    #[command(flatten)]
    period: Period,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<()> {
    let all = args.period.fetch(client).await?;
    let mut warnings = Vec::new();
    let document = compose(&all, &mut warnings);
    show::warn(&warnings);
    let document = document?;
    Ok(if format.is_json() {
        print_json(&document.into())
    } else {
        io::stdout().write_all(plan::to_yaml(&document).as_bytes())
    }?)
}
