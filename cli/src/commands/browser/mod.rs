//! `browser`. Its methods and their flags come from the catalogue of operations.

mod batch;
mod methods;
mod over_lan;
pub mod session;
mod way;

use std::path::{Path, PathBuf};

use drover_kelpie::client::Filter;
use drover_ops::operations::Call;
use drover_proto::v1::Problem;
use methods::Method;
use way::Way;

use crate::{
    direct::Via,
    job::{self, Manner},
    show::Format,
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
    group: Group,
    #[command(subcommand)]
    order: Order,
}

// Which devices, and how they are reached.
#[derive(clap::Args)]
#[group(id = "devices")]
struct Group {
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
enum Order {
    #[command(flatten)]
    Method(Method),
    /// Carry a site's sign-in from one device to others, as `drover session` does
    #[command(subcommand)]
    Session(session::Order),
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

pub async fn run(home: &Path, Args { group, order }: Args, format: Format) -> anyhow::Result<u8> {
    match order {
        Order::Session(order) => session::serve(home, group, order, format).await,
        Order::Batch { keep_going } => {
            batch::run(
                &Way::choose(home, &group).await?,
                &group,
                keep_going,
                format,
            )
            .await
        }
        Order::Method(method) => {
            let mut call = method.into_call()?;
            let extension = group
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
            Way::choose(home, &group)
                .await?
                .attend(&group, call, format)
                .await
        }
    }
}

impl Group {
    fn manner(&self, way: &Way, format: Format) -> Manner {
        Manner {
            out: Some(self.out.clone().unwrap_or_default()),
            via: Some(way.name()),
            ..self.job.manner(format)
        }
    }

    /// Cookie values travel beside the body, so that the relay stores none.
    fn submission(&self, selector: String, mut call: Call) -> Result<job::Source, Problem> {
        let secrets = drover_ops::operations::browser::secrets::conceal(&mut call);
        let mut source = self.job.submission(selector, &call)?;
        if let job::Source::New(request) = &mut source {
            request.secrets = secrets;
        }
        Ok(source)
    }
}
