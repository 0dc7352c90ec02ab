//! `browser`. Its methods and their flags come from the catalogue of operations.

mod batch;
mod interrupt;
mod lan_selection;
mod methods;
mod over_http;
pub mod over_lan;
mod route;
pub mod session;

use std::path::{Path, PathBuf};

use drover_lan::client::Filter;
use drover_ops::operations::Call;
use drover_proto::v1::Problem;
use drover_render::Board;
use methods::Method;
use route::Route;
use tokio_util::sync::CancellationToken;

use crate::{
    client::Client,
    direct::Via,
    job,
    show::{Format, OutputOptions},
};

#[derive(clap::Args)]
#[command(
    subcommand_value_name = "METHOD",
    subcommand_help_heading = "Methods",
    subcommand_required = true,
    disable_help_subcommand = true,
    after_help = r#"Examples:
  drover browser kind=device --any navigate --url https://example.com
  drover browser kiosk fill --selector '#password' --value '{{secret:shop}}'
  drover browser kind=device find-button --text Login
  drover browser kind=device screenshot --out shots/
  drover browser kiosk control --tab active '{"version":1,"method":"tab.snapshot"}'
  drover browser kiosk play-script --actions @checkout.json --video
  drover browser all click --help"#
)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    #[command(subcommand)]
    subcommand: Command,
}

// Which devices, and how they are reached.
#[derive(clap::Args)]
#[group(id = "devices")]
struct Targets {
    /// Which devices
    #[arg(id = "SEL")]
    nodes: String,
    /// Save screenshots, videos and downloads in this folder, or one as this file [default: here]
    #[arg(long, value_name = "PATH", global = true)]
    out: Option<PathBuf>,
    #[arg(from_global)]
    via: Via,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    job: job::Options,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Method(Method),
    /// Carry a site's sign-in from one device to others, as `drover session` does
    #[command(subcommand)]
    Session(session::Command),
    /// Read methods from stdin, one to a line, and run each on the same connection
    #[command(
        after_help = r#"A line is what would follow the selector, or {"method": …, "params": {…}}.

Example:
  printf '%s\n' 'navigate --url https://example.com' 'click --selector More' | drover browser kiosk batch"#
    )]
    Batch {
        /// Go on after a line that did not succeed
        #[arg(long)]
        keep_going: bool,
    },
}

pub async fn run(
    home: &Path,
    Args {
        targets,
        subcommand,
    }: Args,
    format: Format,
) -> anyhow::Result<u8> {
    match subcommand {
        Command::Session(subcommand) => session::serve(home, targets, subcommand, format).await,
        Command::Batch { keep_going } => {
            let route = Route::choose(home, &targets).await?;
            batch::run(&route, &targets, keep_going, format).await
        }
        Command::Method(method) => {
            let mut call = method.into_call()?;
            let extension = targets
                .out
                .as_ref()
                .and_then(|out| out.extension())
                .unwrap_or_default()
                .to_ascii_lowercase();
            if call.operation.name.starts_with("screenshot")
                && (extension == "jpg" || extension == "jpeg")
            {
                call.params.entry("format").or_insert("jpeg".into());
            }
            Route::choose(home, &targets)
                .await?
                .run(&targets, call, format)
                .await
        }
    }
}

impl Targets {
    fn output(&self, route: &Route, format: Format) -> OutputOptions {
        OutputOptions {
            out: Some(self.out.clone().unwrap_or_default()),
            via: Some(route.name()),
            ..self.job.output(format)
        }
    }

    /// Runs one job without showing anything.
    async fn collect(
        &self,
        client: &Client,
        selector: String,
        call: Call,
        interrupted: &CancellationToken,
    ) -> Result<Board, Problem> {
        let source = self.submission(selector, call)?;
        let wait = !self.job.detach;
        let (board, ended) = job::collect_or_cancel(client, &source, wait, interrupted).await;
        ended.map(|()| board)
    }

    /// Cookie values travel beside the body, so that the relay stores none.
    fn submission(&self, selector: String, mut call: Call) -> Result<job::Source, Problem> {
        let secrets = drover_ops::operations::browser::secrets::conceal(&mut call);
        let mut request = self.job.request(selector, &call)?;
        request.secrets = secrets;
        Ok(job::Source::New(request))
    }
}
