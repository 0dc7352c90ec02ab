//! `report`: what was done in a job or a period, and how those nodes stand now.

use std::io::{self, Write};

use drover_host::output::print_json;
use drover_ops::operations::{
    Call, Params,
    look::{DRIFT, LOOK, Look, Subject},
};
use drover_proto::{ErrorCode, v1::Problem};
use drover_render::{
    Board,
    report::{self, CurrentState},
};
use serde_json::json;

use super::past::Period;
use crate::{client::Client, job, show::Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover report j_4x9k2m7qv1tb
  drover report --since 7d > week.md")]
pub struct Args {
    #[command(flatten)]
    period: Period,
    /// Ask the nodes nothing, and so leave out their drift and their ports
    #[arg(long)]
    history_only: bool,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<()> {
    let all = args.period.fetch(client).await?;
    let selector = report::selector(&all);
    let ports = Look {
        at: Subject::Ports.name().to_owned(),
        ..Look::default()
    };
    let mut now = None;
    if !args.history_only && !selector.is_empty() {
        let drift = Call::new(DRIFT.name, Params::new())?;
        let ports = Call::of(&LOOK, &ports)?;
        let (drift, ports) = tokio::try_join!(
            ask(client, &selector, &drift),
            ask(client, &selector, &ports)
        )?;
        now = Some(CurrentState { drift, ports });
    }
    let text = report::write(&all, args.period.bounds(), now.as_ref());
    Ok(if format.is_json() {
        print_json(&json!({"markdown": text}))
    } else {
        io::stdout().write_all(text.as_bytes())
    }?)
}

/// `None` if all of the nodes have left the fleet.
async fn ask(client: &Client, selector: &str, call: &Call) -> Result<Option<Board>, Problem> {
    match job::collect(
        client,
        &job::Options::default().submission(selector.to_owned(), call)?,
        true,
    )
    .await
    {
        Err(problem) if problem.code() == ErrorCode::NoMatch => Ok(None),
        board => board.map(Some),
    }
}
