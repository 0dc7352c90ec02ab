//! What a client sends to pair.

use drover_proto::{text::is_active, v1::AccountPairing};
use serde::Deserialize;

use super::error::ApiError;

pub const MAX_NAME_CHARS: usize = 64;
const MAX_CLIENT_ID_BYTES: usize = 200;

/// The body of `POST /v1/pair`.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct PairRequest {
    client_id: String,
    client_name: String,
    pub computer_public_key: Option<String>,
    pub request_id: Option<String>,
    pub computer_signature: Option<String>,
    account: bool,
    account_ticket: Option<String>,
}

/// The two steps of pairing by account.
pub enum AccountStep {
    Ask { client_id: String, name: String },
    Answer(AccountPairing),
}

impl PairRequest {
    /// Returns `None` if it asks for the owner's approval instead.
    pub fn account_step(&self) -> Result<Option<AccountStep>, ApiError> {
        let client_id = self.client_id()?.to_owned();
        if !self.account || self.computer_public_key.is_some() {
            return Ok(None);
        }
        Ok(Some(match &self.request_id {
            None => AccountStep::Ask {
                client_id,
                name: self.name(),
            },
            Some(challenge) => AccountStep::Answer(AccountPairing {
                challenge: challenge.clone(),
                client_id,
                ticket: self.account_ticket.clone().unwrap_or_default(),
            }),
        }))
    }

    pub fn client_id(&self) -> Result<&str, ApiError> {
        if !(1..=MAX_CLIENT_ID_BYTES).contains(&self.client_id.len()) {
            return Err(ApiError::new(
                400,
                "MISSING_PARAM",
                "give a `clientId` of at most 200 characters",
            ));
        }
        Ok(&self.client_id)
    }

    /// The client's name, made fit to show to the device's owner.
    pub fn name(&self) -> String {
        let harmless = self.client_name.chars().filter(|c| !is_active(*c));
        let name: String = harmless.take(MAX_NAME_CHARS).collect();
        if name.trim().is_empty() {
            "unnamed".to_owned()
        } else {
            name
        }
    }
}

/// What a client signs to prove that it holds a computer key.
pub fn challenge_text(request_id: &str, public_key: &str) -> String {
    format!("kelpie-computer-pair-v1\n{request_id}\n{public_key}")
}
