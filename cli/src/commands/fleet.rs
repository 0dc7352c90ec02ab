//! `nodes`, `invite`, `label`, `rename` and `revoke`.

use std::{io::IsTerminal, time::Duration};

use anyhow::ensure;
use drover_ops::selector::fold_names;
use drover_proto::{
    ErrorCode,
    names::{check_labels, parse_pair},
    text::inert_line,
    time::{iso, millis, parse_duration},
    v1::{
        InviteRequest, LabelRequest, ListNodesRequest, NodeList, Problem, RenameRequest,
        RevokeRequest,
    },
};
use drover_render::nodes::{self, Column, Columns, SortKey};
use serde_json::json;

use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover nodes
  drover nodes 'role=web|db' --columns name,kernel,memory,uptime --sort -uptime
  drover nodes reboot_required=yes --columns +kernel
  drover nodes 'env=prod,state=offline' --allow-empty")]
pub struct Nodes {
    /// Which nodes [default: all]
    #[arg(value_name = "SEL")]
    selector: Option<String>,
    #[arg(long, value_name = "COLUMN,…", help = columns_help())]
    columns: Option<Columns>,
    /// Sort by these columns; a leading - puts the largest first
    #[arg(
        long,
        value_name = "COLUMN,…",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    sort: Vec<SortKey>,
    /// If no node matches, list nothing and exit with 0
    #[arg(long)]
    allow_empty: bool,
}

fn columns_help() -> String {
    let names: Vec<_> = Column::names().collect();
    format!(
        "Show these columns, or with a leading + add them: {}, label:KEY. JSON always has every field",
        names.join(", ")
    )
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover invite                                    For one node, within the hour
  drover invite --uses 20 --label env=prod
  drover invite --uses 10000 --expires 90d --ephemeral 15m    For an image or autoscaling")]
pub struct Invite {
    /// How many nodes may join with it
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    uses: u32,
    /// How long it works; one made with DROVER_TOKEN ends with that token
    #[arg(long, value_name = "D", default_value = "1h", value_parser = parse_duration)]
    expires: Duration,
    /// A label for each node that joins; repeat for more
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair)]
    labels: Vec<(String, String)>,
    /// Forget such a node once it has been offline this long
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    ephemeral: Option<Duration>,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover label 'web-*' env=prod tier=front\n  drover label web-03 \
                  --remove tier"
)]
pub struct Label {
    /// Which nodes
    #[arg(value_name = "SEL")]
    selector: String,
    /// The labels to set
    #[arg(value_name = "K=V", value_parser = parse_pair, required_unless_present = "remove")]
    set: Vec<(String, String)>,
    /// Take away a label that an admin gave; repeat for more
    #[arg(long, value_name = "K")]
    remove: Vec<String>,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover revoke web-03\n  drover revoke 'ci-*,state=offline' --yes"
)]
pub struct Revoke {
    /// Which nodes
    #[arg(value_name = "SEL")]
    selector: String,
    /// Do not ask at a terminal when several nodes match
    #[arg(long, short)]
    yes: bool,
}

pub async fn nodes(client: &Client, args: Nodes, format: Format) -> anyhow::Result<()> {
    let Nodes {
        selector,
        allow_empty,
        columns,
        sort,
    } = args;
    let request = ListNodesRequest {
        selector: selector.clone().unwrap_or("all".into()),
        allow_empty: allow_empty || selector.is_none(),
    };
    let mut list = client
        .call(async |rpc| rpc.list_nodes(request.clone()).await)
        .await?;
    if list.nodes.is_empty() && !allow_empty {
        show::note("No nodes yet; `drover invite` makes a token to add one.");
    } else if list.nodes.is_empty() && !format.is_json() {
        // Not even a heading, since cron mails whatever is printed.
        show::warn(&list.warnings);
        return Ok(());
    }
    nodes::sort(&mut list.nodes, &sort);
    Ok(show::lists::nodes(
        &list,
        &columns.unwrap_or_default(),
        format,
    )?)
}

pub async fn invite(client: &Client, args: Invite, format: Format) -> anyhow::Result<()> {
    let request = InviteRequest {
        uses: args.uses,
        expires_in_ms: millis(args.expires),
        labels: check_labels(args.labels)?,
        ephemeral_ms: args.ephemeral.map_or(0, millis),
    };
    let invitation = client
        .call(async |rpc| rpc.invite(request.clone()).await)
        .await?;
    let token = invitation.token;
    let relay = invitation.relay_url;
    let install = Some(invitation.install).filter(|line| !line.is_empty());
    format.print(
        &json!({
            "id": invitation.id,
            "token": token,
            "relay": relay,
            "uses": args.uses,
            "expires": iso(invitation.expires_unix_ms),
            "install": install,
        }),
        &token,
    )?;
    if !format.is_json() {
        let nodes = if args.uses == 1 {
            "one node".to_owned()
        } else {
            format!("{} nodes", args.uses)
        };
        let until = iso(invitation.expires_unix_ms);
        let id = &invitation.id;
        show::note(&format!(
            "It admits {nodes} until {until:.19}Z; `drover invites revoke {id}` ends it sooner."
        ));
        if let Some(line) = install {
            show::note("To install the agent as a service, paste this line on a server:");
            show::note("");
            show::note(&line);
            show::note("");
        }
        show::note("Where Drover is installed, run one of:");
        show::note("  DROVER_JOIN=TOKEN drover-agent --name NAME");
        show::note("  DROVER_JOIN=TOKEN drover device --name NAME");
        show::note(&format!(
            "They will dial {relay}; where that is the wrong address, add --relay URL."
        ));
    }
    Ok(())
}

pub async fn label(client: &Client, args: Label, format: Format) -> anyhow::Result<()> {
    let request = LabelRequest {
        selector: args.selector,
        set: check_labels(args.set)?,
        remove: args.remove,
    };
    Ok(show::lists::nodes(
        &client
            .call(async |rpc| rpc.label(request.clone()).await)
            .await?,
        &Columns::default(),
        format,
    )?)
}

pub async fn rename(
    client: &Client,
    node: String,
    name: String,
    format: Format,
) -> anyhow::Result<()> {
    let request = RenameRequest { node, name };
    Ok(show::lists::nodes(
        &client
            .call(async |rpc| rpc.rename(request.clone()).await)
            .await?,
        &Columns::default(),
        format,
    )?)
}

pub async fn revoke(client: &Client, args: Revoke, format: Format) -> anyhow::Result<()> {
    let names = |list: &NodeList| {
        inert_line(&fold_names(
            list.nodes.iter().map(|node| node.name.as_str()),
        ))
    };
    let mut selector = args.selector;
    if !args.yes && !format.is_json() && std::io::stdin().is_terminal() {
        let matches = client.list_nodes(&selector).await?;
        if matches.nodes.len() > 1 {
            // What was shown is what goes, even if the selector would match more by then.
            selector = names(&matches);
            show::note(&format!(
                "Revoke {selector} ({} nodes)? Each would have to enrol again. [y/N]",
                matches.nodes.len()
            ));
            ensure!(
                show::read_yes().await?,
                Problem::new(ErrorCode::Declined, "nothing was revoked")
            );
        }
    }
    let revoked = client
        .call(async |rpc| {
            rpc.revoke(RevokeRequest {
                selector: selector.clone(),
            })
            .await
        })
        .await?;
    show::warn(&revoked.warnings);
    let nodes: Vec<_> = revoked
        .nodes
        .iter()
        .map(|node| json!({ "id": node.id, "name": node.name }))
        .collect();
    Ok(format.print(
        &json!({ "revoked": nodes }),
        &format!("Revoked {}.", names(&revoked)),
    )?)
}
