//! `token`.

use std::time::Duration;

use drover_proto::{
    time::{iso, millis, parse_duration, rough},
    v1::{Empty, Name, NodeSet, Problem, Token, TokenRequest},
};
use serde_json::{Value, json};

use super::{call_access, selector};
use crate::{
    client::Client,
    commands::mcp::ModelLimitFlags,
    show::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token for DROVER_TOKEN; it can never do more than you can
    #[command(after_help = "Examples:
  drover token create --role viewer
  drover token create --role operator --nodes env=staging --name ci --expires 90d
  drover token create --role operator --for-model --max-nodes 20")]
    Create {
        /// viewer, operator, admin, or one from `drover role set`
        #[arg(long)]
        role: String,
        /// Only on these nodes, by name or by the labels that admins gave [default: all]
        #[arg(long, value_name = "SEL", value_parser = selector)]
        nodes: Option<String>,
        /// How long it works
        #[arg(long, value_name = "D", default_value = "30d", value_parser = parse_duration)]
        expires: Duration,
        /// What jobs and the audit log call it [default: its id]
        #[arg(long)]
        name: Option<String>,
        /// For an MCP client: it approves nothing, and what is no look waits for you
        #[arg(long)]
        for_model: bool,
        #[command(flatten)]
        bounds: ModelLimitFlags,
    },
    /// Show your tokens; to an admin, everybody's
    List,
    /// End a token, with its invites, its leases and whatever it has open
    Revoke {
        /// Its id, its name, or PERSON/NAME
        token: String,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        match self {
            Self::Create {
                role,
                nodes,
                expires,
                name,
                for_model,
                bounds,
            } => {
                anyhow::ensure!(
                    for_model || bounds == ModelLimitFlags::default(),
                    Problem::invalid("only a model has those bounds; add --for-model")
                );
                let model = for_model.then(|| bounds.model_limits(None)).transpose()?;
                let selector = nodes.unwrap_or_default();
                let name = name.unwrap_or_default();
                let request = TokenRequest {
                    role,
                    selector,
                    expires_in_ms: millis(expires),
                    name,
                    model,
                };
                create(client, request, format).await?;
            }
            Self::List => {
                let list = call_access(client, async |rpc| rpc.list_tokens(Empty {}).await).await?;
                let tokens: Vec<Value> = list.tokens.iter().map(describe).collect();
                let columns = ["id", "name", "by", "role", "nodes", "expires"];
                show::lists::records("tokens", &tokens, &columns, "No tokens.", format)?;
            }
            Self::Revoke { token } => {
                let list = call_access(client, async |rpc| {
                    rpc.revoke_token(Name {
                        name: token.clone(),
                    })
                    .await
                })
                .await?;
                let revoked: Value = list.tokens.iter().map(describe).collect();
                format.print(&json!({ "revoked": revoked }), &format!("Revoked {token}."))?;
            }
        }
        Ok(())
    }
}

async fn create(client: &Client, request: TokenRequest, format: Format) -> anyhow::Result<()> {
    let made = call_access(client, async |rpc| rpc.create_token(request.clone()).await).await?;
    show::warn(&made.warnings);
    let token = made.token.unwrap_or_default();
    let mut document = describe(&token);
    document["token"] = made.secret.as_str().into();
    format.print(&document, &made.secret)?;
    if !format.is_json() {
        show::note(&format!(
            "Give it as DROVER_TOKEN. It works for {}, and is not shown again.",
            rough(Duration::from_millis(request.expires_in_ms))
        ));
        show::note(&format!(
            "`drover token revoke {}` ends it sooner.",
            token.name
        ));
    }
    Ok(())
}

fn describe(token: &Token) -> Value {
    json!({
        "id": token.id,
        "name": token.name,
        "by": token.creator,
        "role": token.role,
        "for_model": token.model.is_some(),
        "nodes": NodeSet::describe(&token.reach),
        "created": iso(token.created_unix_ms),
        "expires": iso(token.expires_unix_ms),
    })
}
