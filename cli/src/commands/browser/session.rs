//! `session save` and `session load`: a site's sign-in, carried through the relay's vault.

use std::path::Path;

use anyhow::{Context, bail};
use drover_ops::{
    change::placeholders::{check_secret_name, of_secret},
    operations::{
        Call,
        browser::{LoadSession, Method as _, SaveSession, secrets::SESSION},
    },
    selector::Selector,
};
use drover_proto::v1::{Problem, SetSecretRequest};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Route, Targets};
use crate::{job, show::Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover session desk save shop           After signing in to the site on `desk`
  drover session kind=device load shop
  drover secret delete session_shop")]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    #[command(subcommand)]
    subcommand: Command,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put one device's cookies and local storage for a site in the vault
    Save {
        /// The saved sign-in's name
        #[arg(value_parser = secret_name)]
        name: String,
        /// The site [default: the one that the tab shows]
        #[arg(long)]
        url: Option<String>,
        /// Take the cookies of every site, for a sign-in that spans several
        #[arg(long)]
        all: bool,
        /// The devices that may be given it
        #[arg(long, value_name = "SEL", default_value = "kind=device")]
        nodes: String,
        /// From this tab, and so from its partition
        #[arg(long)]
        tab: Option<String>,
    },
    /// Give a saved sign-in to devices; it holds from the next page that they load
    Load {
        /// The saved sign-in's name
        #[arg(value_parser = secret_name)]
        name: String,
        /// Into this tab's partition
        #[arg(long)]
        tab: Option<String>,
    },
}

fn secret_name(name: &str) -> Result<String, String> {
    let full = format!("{SESSION}{}", name.replace('-', "_"));
    let checked = check_secret_name(&full).ok().filter(|()| !name.is_empty());
    checked
        .map(|()| full)
        .ok_or_else(|| "use 1 to 56 letters, digits, _ or -".to_owned())
}

/// Makes a call of a browser method. A parameter that is `null` is left out.
fn call(method: &str, params: Value) -> Result<Call, Problem> {
    let mut params = params.as_object().cloned().unwrap_or_default();
    params.retain(|_, value| !value.is_null());
    Call::new(method, params)
}

pub async fn run(
    home: &Path,
    Args {
        targets,
        subcommand,
    }: Args,
    format: Format,
) -> anyhow::Result<u8> {
    serve(home, targets, subcommand, format).await
}

pub(super) async fn serve(
    home: &Path,
    targets: Targets,
    subcommand: Command,
    format: Format,
) -> anyhow::Result<u8> {
    if targets.via == super::Via::Lan {
        bail!(Problem::invalid(
            "sign-ins are kept in the relay's vault; leave out `--via lan`"
        ));
    }
    let route = Route::through_relay(home, &targets).await?;
    match subcommand {
        Command::Load { name, tab } => {
            let call = call(
                LoadSession::NAME,
                json!({"session": of_secret(&name), "tabId": tab}),
            )?;
            route.run(&targets, call, format).await
        }
        Command::Save {
            name,
            url,
            all,
            nodes,
            tab,
        } => {
            nodes.parse::<Selector>()?;
            let call = call(
                SaveSession::NAME,
                json!({"url": url, "all": all, "tabId": tab}),
            )?;
            save(&route, &targets, call, name, nodes, format).await
        }
    }
}

/// Takes a sign-in from one device by `call`, and keeps it as the secret `name` for `nodes`.
async fn save(
    route: &Route,
    targets: &Targets,
    call: Call,
    name: String,
    nodes: String,
    format: Format,
) -> anyhow::Result<u8> {
    // It only reads, so Ctrl-C may simply end this process.
    let never = CancellationToken::new();
    let board = route.collect(targets, call, &never).await?;
    let (Route::Relay(client, _), Some(result)) = (route, board.single()) else {
        bail!(Problem::invalid(format!(
            "a sign-in is saved from one device, and {} match; name one",
            board.nodes()
        )));
    };
    let Some(mut saved) = result
        .report
        .as_ref()
        .filter(|report| report.outcome().is_success())
        .and_then(|report| report.bare_value())
    else {
        return job::present(&board, &targets.output(route, format));
    };
    let session = saved["session"].take();
    let session = session.as_str().context(
        "the link broke before the sign-in came through; nothing was saved, so try again",
    )?;
    let request = SetSecretRequest {
        name: name.clone(),
        selector: nodes,
        value: Some(session.to_owned()),
        replace: false,
    };
    let set = client
        .call(async |rpc| rpc.set_secret(request.clone()).await)
        .await?;
    crate::commands::secrets::note_replaced(&set);
    route.close().await;
    let origin = &saved["origin"];
    let cookies = &saved["cookies"];
    let items = &saved["items"];
    let document = json!({
        "secret": name,
        "node": result.node,
        "origin": origin,
        "cookies": cookies,
        "items": items,
    });
    let line = format!(
        "Saved {cookies} cookies and {items} stored items for {origin} from {}, as the secret \
         {name}.",
        result.node
    );
    format.print(&document, &line)?;
    Ok(0)
}
