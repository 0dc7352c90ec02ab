//! Getting into a device that is signed in as the same person, with no prompt.

use std::{net::SocketAddr, time::Duration};

use drover_client::sign_in::{Account, Store};
use drover_host::mutex::lock;
use drover_proto::{
    ErrorCode,
    v1::{AccountPairing, Problem},
};
use drover_transport::{Preference, RelayUrl};
use serde_json::json;
use tokio::time::Instant;

use super::{
    Client, Contact, Device, http,
    keyring::Entry,
    pairing::{ask, own_name, token_in},
};

/// A token is used for half of its life.
const REUSE: Duration = Duration::from_secs(60);

/// A token that is kept only in memory, and sent only to the address that gave it.
pub(super) struct AccountToken {
    pub(super) address: SocketAddr,
    token: String,
    until: Instant,
}

impl Client {
    /// Uses the home's current sign-in, and remembers to do so again.
    pub async fn pair_by_account(&self, contact: Contact) -> Result<Contact, Problem> {
        let relay = Store::new(&self.home).current()?.url;
        let contact = self.enter_by_account(contact, relay.clone()).await?;
        let device = Device {
            addresses: vec![contact.address],
            ..contact.device.clone()
        };
        let entry = Entry {
            device,
            address: contact.address,
            token: String::new(),
            by_key: false,
            account: Some(relay),
        };
        self.keyring.set(&contact.device, Some(entry))?;
        Ok(contact)
    }

    pub(super) async fn enter_by_account(
        &self,
        contact: Contact,
        relay: RelayUrl,
    ) -> Result<Contact, Problem> {
        lock(&self.account_tokens).retain(|pass| pass.until > Instant::now());
        let held = lock(&self.account_tokens)
            .iter()
            .find(|pass| pass.address == contact.address)
            .map(|pass| pass.token.clone());
        if held.is_some() {
            return Ok(Contact {
                token: held,
                ..contact
            });
        }
        let until = Instant::now() + REUSE;
        let token = self
            .prove_account(
                &contact,
                Account::new(Store::new(&self.home), relay, Preference::Auto),
            )
            .await?;
        lock(&self.account_tokens).push(AccountToken {
            address: contact.address,
            token: token.clone(),
            until,
        });
        Ok(Contact {
            token: Some(token),
            ..contact
        })
    }

    /// Only the ticket crosses the LAN, and it is good for this one challenge.
    async fn prove_account(&self, contact: &Contact, account: Account) -> Result<String, Problem> {
        let client_id = self.keyring.read_or_create()?.client_id;
        let fields = json!({"clientId": client_id, "clientName": own_name(), "account": true});
        let reply = ask(contact, http::post("pair", None, &fields)).await?;
        let challenge = match reply["requestId"].as_str() {
            Some(challenge) if reply["status"] == "account_challenge" => challenge,
            _ => {
                return Err(Problem::new(
                    ErrorCode::PairFailed,
                    "the device does not pair by account; leave out --account",
                ));
            }
        };
        let pairing = AccountPairing {
            challenge: challenge.to_owned(),
            client_id: client_id.clone(),
            ticket: String::new(),
        };
        let ticket = account.pairing_ticket(pairing).await?;
        let fields = json!({"clientId": client_id, "account": true, "requestId": challenge, "accountTicket": ticket});
        token_in(&ask(contact, http::post("pair", None, &fields)).await?)
    }
}
