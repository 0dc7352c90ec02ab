//! The commands that talk to the relay's assistant.

mod ask;
mod attach;
mod chat;
mod conversation;
mod decide;
mod memory;
mod providers;

pub use conversation::{EntryRef, list};
pub use decide::decide;
use drover_proto::{
    limits::MAX_REPLY_BYTES,
    v1::{Problem, assistant_client::AssistantClient},
};
use tonic::{Response, Status};

use crate::{
    client::{Channel, Client},
    show::Format,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Ask the assistant about nodes; it looks, explains, and proposes what you then approve
    Ask(ask::Args),
    /// Talk to the assistant, beside the fleet and what awaits approval
    Chat(chat::Args),
    /// List the assistant's model providers; set one up, check or remove it
    Provider {
        #[command(subcommand)]
        subcommand: Option<providers::Command>,
    },
    /// Read or write what the assistant remembers of the fleet, or of a node
    Memory(memory::Args),
}

impl Command {
    /// Returns the exit code.
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<u8> {
        match self {
            Self::Ask(args) => return ask::run(client, args, format).await,
            Self::Chat(args) => chat::run(client, args, format).await?,
            Self::Provider { subcommand } => {
                return providers::run(client, subcommand, format).await;
            }
            Self::Memory(args) => memory::run(client, args, format).await?,
        }
        Ok(0)
    }
}

async fn call<T>(
    client: &Client,
    rpc: impl AsyncFn(&mut AssistantClient<Channel>) -> Result<Response<T>, Status>,
) -> Result<T, Problem> {
    client
        .call_service(async |channel| {
            rpc(&mut AssistantClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)).await
        })
        .await
}
