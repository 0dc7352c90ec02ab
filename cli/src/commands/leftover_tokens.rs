//! API tokens outlive the sign-in that made them, so a command that ends somebody's sign-ins offers
//! to end those too.

use std::io::{IsTerminal, stdin};

use drover_proto::{
    ErrorCode,
    limits::MAX_REPLY_BYTES,
    v1::{Empty, Name, Problem, Token, access_client::AccessClient},
};
use serde_json::Value;

use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Args)]
pub struct TokenChoice {
    /// Also revoke the person's API tokens, which outlive a sign-in. Without this, a terminal asks
    #[arg(long)]
    revoke_tokens: bool,
}

/// What became of somebody's tokens. Each is named `PERSON/TOKEN`.
pub struct Leftovers {
    live: Vec<String>,
    revoked: Vec<String>,
}

impl TokenChoice {
    /// `person` is a name or an id.
    pub async fn settle(
        &self,
        client: &Client,
        person: &str,
        format: Format,
    ) -> anyhow::Result<Leftovers> {
        let tokens = live_tokens(client, &person.trim().to_ascii_lowercase()).await?;
        let names: Vec<String> = tokens
            .iter()
            .map(|token| format!("{}/{}", token.creator, token.name))
            .collect();
        let mut revokes = self.revoke_tokens;
        if !revokes && !tokens.is_empty() && !format.is_json() && stdin().is_terminal() {
            show::note(&format!(
                "Also revoke the API tokens {}? [y/N]",
                names.join(", ")
            ));
            revokes = show::read_yes().await?;
        }
        if !revokes {
            return Ok(Leftovers {
                live: names,
                revoked: Vec::new(),
            });
        }
        for token in tokens {
            let name = Name { name: token.id };
            client
                .call_service(async |channel| {
                    AccessClient::new(channel).revoke_token(name.clone()).await
                })
                .await?;
        }
        Ok(Leftovers {
            live: Vec::new(),
            revoked: names,
        })
    }
}

impl Leftovers {
    /// Tells people of them, and adds them to the command's JSON.
    pub fn report(self, document: &mut Value) {
        if !self.revoked.is_empty() {
            show::note(&format!(
                "Revoked the API tokens {}.",
                self.revoked.join(", ")
            ));
        }
        if !self.live.is_empty() {
            let names = self.live.join(", ");
            show::warn(&[format!(
                "these API tokens still work: {names}; `drover token revoke` ends one"
            )]);
        }
        document["live_tokens"] = self.live.into();
        document["revoked_tokens"] = self.revoked.into();
    }
}

async fn live_tokens(client: &Client, person: &str) -> Result<Vec<Token>, Problem> {
    let listing = async |channel| {
        AccessClient::new(channel)
            .max_decoding_message_size(MAX_REPLY_BYTES)
            .list_tokens(Empty {})
            .await
    };
    match client.call_service(listing).await {
        Ok(list) => Ok(list
            .tokens
            .into_iter()
            .filter(|token| token.creator == person || token.creator_id == person)
            .collect()),
        // The caller has no role, so their tokens have no rights either.
        Err(problem) if problem.code() == ErrorCode::NotAllowed => Ok(Vec::new()),
        Err(problem) => Err(problem),
    }
}
