//! `role`.

use drover_host::output::print_json;
use drover_proto::v1::{
    Empty, Name, NodeSet, PermissionClass, Role, RoleList, Rule, SetRoleRequest,
};
use serde_json::{Value, json};

use super::{call_access, node_set, selector};
use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each role's rules
    List,
    /// Make a role, or replace its rules; whoever holds it is affected at once
    #[command(after_help = "Classes:
  look           Read a server's facts, and the files that all of its users may read
  look-private   With look: also its logs and its other files
  page-read      Read a page, and take screenshots
  page-act       Navigate, click and type
  page-cookies   Reach a page's cookies, storage and scripts
  change         Change files, services and packages
  protected      Also where that could cut a node off
  command        Run commands
  shell          Open a shell
  copy           Copy files, both ways
  forward        Forward ports, both ways
  secrets        Use, set and reveal the secrets of those nodes
  audit          Read the audit log, of every node

Examples:
  drover role set auditor --allow audit
  drover role set deployer --allow look,command,copy --nodes tier=web --as deploy
  drover role set deployer --add --allow look")]
    Set {
        /// The role's name
        name: String,
        /// The classes of work
        #[arg(long, value_name = "CLASS,…", value_delimiter = ',', required = true)]
        allow: Vec<PermissionClass>,
        /// On these nodes, by name or by the labels that admins gave [default: all]
        #[arg(long, value_name = "SEL", value_parser = selector)]
        nodes: Option<String>,
        /// Commands, shells and copies only as these system users [default: any]
        #[arg(long = "as", value_name = "USER,…", value_delimiter = ',')]
        users: Vec<String>,
        /// Add this rule to those that the role has
        #[arg(long)]
        add: bool,
    },
    /// Delete a role that nobody holds
    Delete {
        /// The role's name
        name: String,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let list = match self {
            Self::List => call_access(client, async |rpc| rpc.list_roles(Empty {}).await).await?,
            Self::Set {
                name,
                allow,
                nodes,
                users,
                add,
            } => {
                let users = users.iter().map(|user| user.trim().to_owned()).collect();
                let rule = Rule {
                    classes: allow.into_iter().map(Into::into).collect(),
                    reach: node_set(nodes),
                    users,
                };
                let request = SetRoleRequest {
                    role: Some(Role {
                        name,
                        rules: vec![rule],
                        built_in: false,
                    }),
                    add,
                };
                call_access(client, async |rpc| rpc.set_role(request.clone()).await).await?
            }
            Self::Delete { name } => {
                call_access(client, async |rpc| {
                    rpc.delete_role(Name { name: name.clone() }).await
                })
                .await?;
                return Ok(format.print(
                    &json!({ "deleted": name }),
                    &format!("Deleted the role {name}."),
                )?);
            }
        };
        print(&list, format)
    }
}

fn print(list: &RoleList, format: Format) -> anyhow::Result<()> {
    show::warn(&list.warnings);
    if let Some(old) = &list.replaced {
        let rules: Vec<String> = old.rules.iter().map(Rule::describe).collect();
        show::note(&format!(
            "Replaced the role {}, which allowed {}.",
            old.name,
            rules.join("; ")
        ));
        if format == Format::Json {
            let roles: Vec<Value> = list.roles.iter().map(describe).collect();
            return Ok(print_json(
                &json!({ "roles": roles, "replaced": describe(old) }),
            )?);
        }
    }
    let rows: Vec<Value> = match format {
        Format::Text => list.roles.iter().flat_map(rows).collect(),
        _ => list.roles.iter().map(describe).collect(),
    };
    Ok(show::lists::records(
        "roles",
        &rows,
        &["role", "nodes", "as", "allows"],
        "",
        format,
    )?)
}

fn rows(role: &Role) -> impl Iterator<Item = Value> {
    role.rules.iter().map(|rule| {
        let nodes = NodeSet::describe(&rule.reach);
        let allows = PermissionClass::list(rule.classes());
        json!({ "role": role.name, "nodes": nodes, "as": rule.users.join(", "), "allows": allows })
    })
}

fn describe(role: &Role) -> Value {
    let rule = |rule: &Rule| {
        let classes: Vec<String> = rule.classes().map(PermissionClass::name).collect();
        json!({ "classes": classes, "nodes": NodeSet::describe(&rule.reach), "users": rule.users })
    };
    json!({
        "name": role.name,
        "built_in": role.built_in,
        "rules": role.rules.iter().map(rule).collect::<Value>(),
    })
}
