//! `grant`, `ungrant`, `grants`, `share` and `unshare`.

use drover_proto::{
    time::iso,
    v1::{self, Empty, GrantList, GrantRequest, NodeSet},
};
use serde_json::{Value, json};

use super::{call_access, non_empty, selector};
use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover grant ada operator
  drover grant group:on-call operator --nodes env=prod     Whoever the provider puts in that group
  drover grant group:staff viewer")]
pub struct Grant {
    /// A person, or group:NAME
    #[arg(value_name = "WHO")]
    holder: String,
    /// viewer, operator, admin, or one from `drover role set`
    role: String,
    /// Only on these nodes, by name or by the labels that admins gave [default: all]
    #[arg(long, value_name = "SEL", value_parser = selector)]
    nodes: Option<String>,
}

#[derive(clap::Args)]
pub struct Ungrant {
    /// A person, or group:NAME
    #[arg(value_name = "WHO")]
    holder: String,
    /// [default: every role that was granted to them]
    #[arg(value_parser = non_empty)]
    role: Option<String>,
    /// Only the grant on these nodes, as `drover grants` writes them
    #[arg(long, value_name = "SEL", value_parser = selector)]
    nodes: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover share my-laptop --with ada --role operator
  drover share 'phone-*' --with group:qa")]
pub struct Share {
    /// Which of your nodes
    #[arg(value_name = "SEL")]
    selector: String,
    /// A person, group:NAME or everyone; it reaches only those who have some role here
    #[arg(long = "with", value_name = "WHO")]
    holder: String,
    /// What they may do there
    #[arg(long, default_value = "viewer")]
    role: String,
}

#[derive(clap::Args)]
pub struct Unshare {
    /// Which of your nodes
    #[arg(value_name = "SEL")]
    selector: String,
    /// [default: anybody]
    #[arg(long = "with", value_name = "WHO", value_parser = non_empty)]
    holder: Option<String>,
}

impl Grant {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let request = GrantRequest {
            holder: self.holder,
            role: self.role,
            selector: self.nodes.unwrap_or_default(),
        };
        let list = call_access(client, async |rpc| rpc.add_grant(request.clone()).await).await?;
        print("grants", &list, format)
    }
}

impl Ungrant {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let role = self.role.unwrap_or_default();
        let selector = self.nodes.unwrap_or_default();
        let request = GrantRequest {
            holder: self.holder,
            role,
            selector,
        };
        print_removed(
            &call_access(client, async |rpc| rpc.remove_grant(request.clone()).await).await?,
            format,
        )
    }
}

impl Share {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let request = GrantRequest {
            holder: self.holder,
            role: self.role,
            selector: self.selector,
        };
        let list = call_access(client, async |rpc| rpc.share(request.clone()).await).await?;
        print("grants", &list, format)
    }
}

impl Unshare {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let request = GrantRequest {
            holder: self.holder.unwrap_or_default(),
            selector: self.selector,
            role: String::new(),
        };
        print_removed(
            &call_access(client, async |rpc| rpc.unshare(request.clone()).await).await?,
            format,
        )
    }
}

pub async fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let list = call_access(client, async |rpc| rpc.list_grants(Empty {}).await).await?;
    print("grants", &list, format)
}

fn print_removed(list: &GrantList, format: Format) -> anyhow::Result<()> {
    if !format.is_json() {
        show::note("Taken away:");
    }
    print("removed", list, format)
}

fn print(name: &str, list: &GrantList, format: Format) -> anyhow::Result<()> {
    show::warn(&list.warnings);
    let grants: Vec<Value> = list.grants.iter().map(describe).collect();
    let none = "No grants yet, so only the owner has rights; `drover grant WHO ROLE` gives some.";
    Ok(show::lists::records(
        name,
        &grants,
        &["who", "role", "nodes", "kind", "by"],
        none,
        format,
    )?)
}

fn describe(grant: &v1::Grant) -> Value {
    json!({
        "who": grant.holder_name,
        "role": grant.role,
        "nodes": NodeSet::describe(&grant.reach),
        "kind": if grant.shared_by.is_empty() { "grant" } else { "share" },
        "by": grant.made_by,
        "made": iso(grant.made_unix_ms),
    })
}
