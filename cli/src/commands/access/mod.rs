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
        order: Option<invites::Order>,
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
        order: Option<roles::Order>,
    },
    /// Make, list and revoke tokens for scripts and CI
    Token {
        #[command(subcommand)]
        order: Option<tokens::Order>,
    },
    /// Make work on some nodes wait for a second person
    Policy {
        #[command(subcommand)]
        order: Option<policies::Order>,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        match self {
            Self::Invites { order } => {
                order
                    .unwrap_or(invites::Order::List)
                    .run(client, format)
                    .await
            }
            Self::Grant(args) => args.run(client, format).await,
            Self::Ungrant(args) => args.run(client, format).await,
            Self::Grants => grants::list(client, format).await,
            Self::Share(args) => args.run(client, format).await,
            Self::Unshare(args) => args.run(client, format).await,
            Self::Role { order } => {
                order
                    .unwrap_or(roles::Order::List)
                    .run(client, format)
                    .await
            }
            Self::Token { order } => {
                order
                    .unwrap_or(tokens::Order::List)
                    .run(client, format)
                    .await
            }
            Self::Policy { order } => {
                order
                    .unwrap_or(policies::Order::List)
                    .run(client, format)
                    .await
            }
        }
    }
}

async fn ask<T>(
    client: &Client,
    rpc: impl AsyncFn(&mut AccessClient<Channel>) -> Result<Response<T>, Status>,
) -> Result<T, Problem> {
    client
        .ask(async |channel| {
            rpc(&mut AccessClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)).await
        })
        .await
}

/// On the wire an empty selector means every node, which an unset variable must not.
fn selector(text: &str) -> Result<String, Problem> {
    text.parse::<drover_ops::selector::Selector>()
        .map(|_| text.to_owned())
}

/// The same goes for an empty role or holder.
fn word(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|word| !word.is_empty())
        .ok_or("it is empty (is a variable unset?)")
}

fn reach(selector: Option<String>) -> Option<NodeSet> {
    Some(NodeSet {
        selector: selector.unwrap_or_default(),
        ..NodeSet::default()
    })
}
