//! `policy`.

use drover_proto::v1::{Class, Empty, Name, Policy, Reach};
use serde_json::{Value, json};

use super::{ask, reach, selector};
use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Order {
    /// Show the policies
    List,
    /// Make a policy, or replace it
    #[command(after_help = "Examples:
  drover policy set prod --nodes env=prod                  Changes, commands, shells and uploads
  drover policy set db --on forward,copy --nodes tier=db --webhook https://chat.example/hooks/…")]
    Set {
        name: String,
        /// The classes of work, as in `drover role set --help`; change takes in commands, shells and uploads
        #[arg(long, value_name = "CLASS,…", value_delimiter = ',', default_value = "change")]
        on: Vec<Class>,
        /// On these nodes, by name or by the labels that admins gave [default: all]
        #[arg(long, value_name = "SEL", value_parser = selector)]
        nodes: Option<String>,
        /// POST each job that waits to this address, as JSON
        #[arg(long, value_name = "URL")]
        webhook: Option<String>,
    },
    /// Delete a policy
    Delete { name: String },
}

impl Order {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let list = match self {
            Self::List => ask(client, async |rpc| rpc.list_policies(Empty {}).await).await?,
            Self::Set { name, on, nodes, webhook } => {
                let classes = on.into_iter().map(Into::into).collect();
                let policy = Policy { name, classes, reach: reach(nodes), webhook: webhook.unwrap_or_default() };
                ask(client, async |rpc| rpc.set_policy(policy.clone()).await).await?
            }
            Self::Delete { name } => {
                ask(client, async |rpc| rpc.delete_policy(Name { name: name.clone() }).await).await?;
                return Ok(format.print(&json!({ "deleted": name }), &format!("Deleted the policy {name}."))?);
            }
        };
        show::warn(&list.warnings);
        let policies: Vec<Value> = list.policies.iter().map(describe).collect();
        let none = "No policies, so nothing waits for a second person; `drover policy set` makes one.";
        Ok(show::lists::records("policies", &policies, &["name", "classes", "nodes", "webhook"], none, format)?)
    }
}

fn describe(policy: &Policy) -> Value {
    json!({
        "name": policy.name,
        "classes": policy.classes().map(Class::name).collect::<Value>(),
        "nodes": Reach::describe(&policy.reach),
        "webhook": Some(&policy.webhook).filter(|origin| !origin.is_empty()),
    })
}
