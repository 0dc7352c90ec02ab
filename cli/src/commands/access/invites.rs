//! `invites`.

use drover_proto::{
    ids::{self, Id},
    time::iso,
    v1::{Empty, JoinToken, ListedInvite, Name},
};
use serde_json::{Value, json};

use super::non_empty;
use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the invites that can still enrol a node
    List,
    /// End an invite; the nodes that joined by it stay
    Revoke {
        /// Its id from `drover invites`, or the join token itself
        #[arg(value_name = "ID", value_parser = non_empty)]
        invite: String,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        match self {
            Self::List => list(client, format).await,
            Self::Revoke { invite } => revoke(client, invite, format).await,
        }
    }
}

async fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let list = client
        .call(async |rpc| rpc.list_invites(Empty {}).await)
        .await?;
    let rows: Vec<Value> = list
        .invites
        .iter()
        .map(if format.is_json() { describe } else { row })
        .collect();
    let none = "No invite is open; `drover invite` makes one.";
    Ok(show::lists::records(
        "invites",
        &rows,
        &["id", "by", "uses left", "expires", "labels"],
        none,
        format,
    )?)
}

async fn revoke(client: &Client, invite: String, format: Format) -> anyhow::Result<()> {
    // Whoever finds a leaked token has the token, and not its id.
    let id = match invite.parse::<JoinToken>() {
        Ok(token) => Id::Invite.of_hash(&ids::sha256(&token.secret)),
        Err(_) => invite,
    };
    let list = client
        .call(async |rpc| rpc.revoke_invite(Name { name: id.clone() }).await)
        .await?;
    let revoked: Vec<Value> = list.invites.iter().map(describe).collect();
    let line = format!(
        "Revoked {id}. The nodes that joined by it stay; `drover audit --action enrol --grep \
         {id}` lists them."
    );
    Ok(format.print(&json!({ "revoked": revoked }), &line)?)
}

fn describe(invite: &ListedInvite) -> Value {
    json!({
        "id": invite.id,
        "by": invite.made_by,
        "created": (invite.made_unix_ms > 0).then(|| iso(invite.made_unix_ms)),
        "expires": iso(invite.expires_unix_ms),
        "uses_left": invite.uses_left,
        "labels": invite.labels,
        "ephemeral_ms": (invite.ephemeral_ms > 0).then_some(invite.ephemeral_ms),
    })
}

fn row(invite: &ListedInvite) -> Value {
    let labels: Vec<String> = invite
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    json!({
        "id": invite.id,
        "by": invite.made_by,
        "uses left": invite.uses_left.to_string(),
        "expires": iso(invite.expires_unix_ms),
        "labels": labels,
    })
}
