//! `policy`.

use drover_host::output::print_json;
use drover_proto::{
    v1::{Empty, Name, NodeSet, PermissionClass, Policy, PolicyList},
    webhook::new_secret,
};
use serde_json::{Value, json};

use super::{call_access, node_set, selector};
use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the policies
    List,
    /// Make a policy, or replace it
    #[command(after_help = "Examples:
  drover policy set prod --nodes env=prod                  Changes, commands, shells and uploads
  drover policy set db --on forward,copy --nodes tier=db --webhook https://chat.example/hooks/…")]
    Set {
        /// The policy's name
        name: String,
        /// The classes of work, as in `drover role set --help`; change takes in commands, shells
        /// and uploads
        #[arg(
            long,
            value_name = "CLASS,…",
            value_delimiter = ',',
            default_value = "change"
        )]
        on: Vec<PermissionClass>,
        /// On these nodes, by name or by the labels that admins gave [default: all]
        #[arg(long, value_name = "SEL", value_parser = selector)]
        nodes: Option<String>,
        /// POST each job that waits to this address, as JSON with a Standard Webhooks signature
        #[arg(long, value_name = "URL")]
        webhook: Option<String>,
        /// Replace the secret that signs what this address is sent, in every policy that names it
        #[arg(long, requires = "webhook")]
        new_webhook_secret: bool,
    },
    /// Delete a policy
    Delete {
        /// The policy's name
        name: String,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let list = match self {
            Self::List => {
                call_access(client, async |rpc| rpc.list_policies(Empty {}).await).await?
            }
            Self::Set {
                name,
                on,
                nodes,
                webhook,
                new_webhook_secret,
            } => {
                let classes = on.into_iter().map(Into::into).collect();
                let webhook_secret = if new_webhook_secret {
                    new_secret()
                } else {
                    String::new()
                };
                let policy = Policy {
                    name,
                    classes,
                    reach: node_set(nodes),
                    webhook: webhook.unwrap_or_default(),
                    webhook_secret,
                    keep_webhook: false,
                };
                call_access(client, async |rpc| rpc.set_policy(policy.clone()).await).await?
            }
            Self::Delete { name } => {
                call_access(client, async |rpc| {
                    rpc.delete_policy(Name { name: name.clone() }).await
                })
                .await?;
                return Ok(format.print(
                    &json!({ "deleted": name }),
                    &format!("Deleted the policy {name}."),
                )?);
            }
        };
        print(&list, format)
    }
}

fn print(list: &PolicyList, format: Format) -> anyhow::Result<()> {
    show::warn(&list.warnings);
    let policies: Vec<Value> = list.policies.iter().map(describe).collect();
    if let Some(old) = &list.replaced {
        show::note(&format!(
            "Replaced the policy {}, which covered {}.",
            old.name,
            coverage(old)
        ));
        if format == Format::Json {
            return Ok(print_json(
                &json!({ "policies": policies, "replaced": describe(old) }),
            )?);
        }
    }
    if !format.is_json()
        && let Some(signed) = list
            .policies
            .iter()
            .find(|policy| !policy.webhook_secret.is_empty())
    {
        show::note(&format!(
            "Its webhook's receiver can check signatures with the secret {}",
            signed.webhook_secret
        ));
    }
    let columns = ["name", "classes", "nodes", "webhook"];
    let none = "No policies, so nothing waits for a second person; `drover policy set` makes one.";
    Ok(show::lists::records(
        "policies", &policies, &columns, none, format,
    )?)
}

/// Says what a policy covers, such as `change on env=prod, and webhook_clause
/// https://chat.example`.
fn coverage(policy: &Policy) -> String {
    let webhook_clause = if policy.webhook.is_empty() {
        String::new()
    } else {
        format!(", and told {}", policy.webhook)
    };
    format!(
        "{} on {}{webhook_clause}",
        PermissionClass::list(policy.classes()),
        NodeSet::describe(&policy.reach)
    )
}

fn describe(policy: &Policy) -> Value {
    let mut document = json!({
        "name": policy.name,
        "classes": policy.classes().map(PermissionClass::name).collect::<Value>(),
        "nodes": NodeSet::describe(&policy.reach),
        "webhook": Some(&policy.webhook).filter(|origin| !origin.is_empty()),
    });
    if !policy.webhook_secret.is_empty() {
        document["webhook_secret"] = policy.webhook_secret.as_str().into();
    }
    document
}
