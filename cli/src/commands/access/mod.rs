//! The commands that say who may do what.

pub mod audit;
mod grants;
mod invites;
mod policies;
mod roles;
mod tokens;

use drover_proto::{
    limits::MAX_REPLY_BYTES,
    v1::{NodeSet, Problem, access_client::AccessClient},
};
use tonic::{Response, Status};

use crate::{
    client::{Channel, Client},
    show::Format,
};

#[derive(clap::Subcommand)]
#[group(id = "access")]
#[command(defer = true)]
pub enum Command {
    /// List the open invites, or revoke one
    Invites {
        #[command(subcommand)]
        subcommand: Option<invites::Command>,
    },
    /// Give a person or a provider's group a role
    Grant(grants::Grant),
    /// Take a role away
    Ungrant(grants::Ungrant),
    /// List who holds which role, and what is shared
    Grants,
    /// Let others use nodes that link by your sign-in
    Share(grants::Share),
    /// Make your nodes private again
    Unshare(grants::Unshare),
    /// List roles, and make your own
    Role {
        #[command(subcommand)]
        subcommand: Option<roles::Command>,
    },
    /// Make, list and revoke tokens for scripts and CI
    Token {
        #[command(subcommand)]
        subcommand: Option<tokens::Command>,
    },
    /// Make work on some nodes wait for a second person
    Policy {
        #[command(subcommand)]
        subcommand: Option<policies::Command>,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        match self {
            Self::Invites { subcommand } => {
                subcommand
                    .unwrap_or(invites::Command::List)
                    .run(client, format)
                    .await
            }
            Self::Grant(args) => args.run(client, format).await,
            Self::Ungrant(args) => args.run(client, format).await,
            Self::Grants => grants::list(client, format).await,
            Self::Share(args) => args.run(client, format).await,
            Self::Unshare(args) => args.run(client, format).await,
            Self::Role { subcommand } => {
                subcommand
                    .unwrap_or(roles::Command::List)
                    .run(client, format)
                    .await
            }
            Self::Token { subcommand } => {
                subcommand
                    .unwrap_or(tokens::Command::List)
                    .run(client, format)
                    .await
            }
            Self::Policy { subcommand } => {
                subcommand
                    .unwrap_or(policies::Command::List)
                    .run(client, format)
                    .await
            }
        }
    }
}

/// Makes one call to the relay's service for rights.
async fn call_access<T>(
    client: &Client,
    rpc: impl AsyncFn(&mut AccessClient<Channel>) -> Result<Response<T>, Status>,
) -> Result<T, Problem> {
    client
        .call_service(async |channel| {
            rpc(&mut AccessClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)).await
        })
        .await
}

/// On the wire an empty selector means every node, which an unset variable must not.
fn selector(text: &str) -> Result<String, Problem> {
    text.parse::<drover_ops::selector::Selector>()
        .map(|_| text.to_owned())
}

/// An empty role or holder means all of them too, so it is refused as well.
fn non_empty(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty (is a variable unset?)"),
        word => Ok(word.to_owned()),
    }
}

fn node_set(selector: Option<String>) -> Option<NodeSet> {
    Some(NodeSet {
        selector: selector.unwrap_or_default(),
        ..NodeSet::default()
    })
}
