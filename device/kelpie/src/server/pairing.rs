//! Who asks to be let in and who has been, as a state machine without I/O.

use std::net::IpAddr;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use drover_proto::{
    ErrorCode, ids,
    text::is_active,
    time::iso,
    v1::{AccountPairing, Problem},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::gates::Refusal;

const LIFETIME_MS: u64 = 300_000;
pub const DENIAL_MS: u64 = 600_000;
pub const MAX_REQUESTS: usize = 256;
pub const MAX_REQUESTS_FROM_ONE: usize = 32;
const MAX_TOKENS_FOR_KEY: usize = 64;
const MAX_NAME_CHARS: usize = 64;
const MAX_CLIENT_ID_BYTES: usize = 200;

#[derive(Clone, Default)]
pub struct Pairings {
    now_ms: u64,
    requests: Vec<Request>,
    clients: Vec<Client>,
    /// An address or a key that was told no, and until when.
    denied: Vec<(String, u64)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    /// What the owner calls it by.
    id: String,
    client_id: String,
    name: String,
    address: IpAddr,
    /// Its computer key, in hex.
    key: Option<String>,
    persistent: bool,
    paired_ms: u64,
    /// Only the SHA-256 of each.
    tokens: Vec<String>,
}

#[derive(Clone)]
struct Request {
    secret: String,
    client: Client,
    stage: Stage,
    expires_ms: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Challenged,
    Asking,
    Decided(Verdict),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    No,
    Once,
    Always,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Application {
    client_id: String,
    client_name: String,
    computer_public_key: Option<String>,
    request_id: Option<String>,
    computer_signature: Option<String>,
    account: bool,
    account_ticket: Option<String>,
}

/// The two steps of pairing by account.
pub enum AccountStep {
    Ask { client_id: String, name: String },
    Answer(AccountPairing),
}

impl Application {
    /// `None` if it asks for the owner's approval instead.
    pub fn account_step(&self) -> Result<Option<AccountStep>, Refusal> {
        let client_id = self.client_id()?.to_owned();
        Ok(
            (self.account && self.computer_public_key.is_none()).then(|| {
                match self.request_id.clone() {
                    None => AccountStep::Ask {
                        client_id,
                        name: self.name(),
                    },
                    Some(challenge) => {
                        let ticket = self.account_ticket.clone().unwrap_or_default();
                        AccountStep::Answer(AccountPairing {
                            challenge,
                            client_id,
                            ticket,
                        })
                    }
                }
            }),
        )
    }

    fn client_id(&self) -> Result<&str, Refusal> {
        let fitting = Some(self.client_id.as_str())
            .filter(|id| (1..=MAX_CLIENT_ID_BYTES).contains(&id.len()));
        fitting.ok_or_else(|| {
            Refusal::new(
                400,
                "MISSING_PARAM",
                "give a `clientId` of at most 200 characters",
            )
        })
    }

    fn name(&self) -> String {
        let name: String = self
            .client_name
            .chars()
            .filter(|c| !is_active(*c))
            .take(MAX_NAME_CHARS)
            .collect();
        if name.trim().is_empty() {
            "unnamed".to_owned()
        } else {
            name
        }
    }
}

pub fn too_many_requests() -> Refusal {
    Refusal::new(
        429,
        "RATE_LIMITED",
        "too many requests to pair are open; try again in 5 minutes",
    )
}

/// Kelpie writes these in hex wherever a computer key is involved.
pub fn new_secret(hex: bool) -> String {
    if hex {
        HEXLOWER.encode(&ids::random::<32>())
    } else {
        BASE64URL_NOPAD.encode(&ids::random::<32>())
    }
}

pub fn digest(token: &str) -> String {
    HEXLOWER.encode(&ids::sha256(token.as_bytes()))
}

impl Client {
    /// What a denial is held against, and what a newer request replaces.
    fn identity(&self) -> String {
        self.key.clone().unwrap_or_else(|| self.address.to_string())
    }

    fn listed(&self) -> Value {
        json!({"id": self.id, "name": self.name, "address": self.address, "key": self.key.is_some()})
    }
}

impl Pairings {
    pub fn new(clients: Vec<Client>) -> Self {
        Self {
            clients,
            ..Self::default()
        }
    }

    /// Call it before every other method.
    pub fn set_time(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        self.requests.retain(|request| request.expires_ms > now_ms);
        self.denied.retain(|(_, until_ms)| *until_ms > now_ms);
    }

    pub fn lasting(&self) -> Vec<Client> {
        self.clients
            .iter()
            .filter(|client| client.persistent)
            .cloned()
            .collect()
    }

    pub fn listing(&self) -> Value {
        let asking = self
            .requests
            .iter()
            .filter(|request| request.stage == Stage::Asking);
        let paired = self.clients.iter().map(|client| {
            let mut listed = client.listed();
            (listed["scope"], listed["paired"]) = (
                scope(client.persistent).into(),
                iso(client.paired_ms).into(),
            );
            listed
        });
        json!({"requests": asking.map(|request| request.client.listed()).collect::<Value>(), "clients": paired.collect::<Value>()})
    }

    /// The name of the client that holds the token.
    pub fn holder(&self, token: &str) -> Option<String> {
        let hash = digest(token);
        self.clients
            .iter()
            .find(|client| client.tokens.contains(&hash))
            .map(|client| client.name.clone())
    }

    /// `POST /v1/pair`.
    pub fn apply(&mut self, application: Application, from: IpAddr) -> Result<Value, Refusal> {
        let (client_id, key) = (application.client_id()?, &application.computer_public_key);
        if key.as_ref().is_some_and(|key| {
            HEXLOWER
                .decode(key.as_bytes())
                .map_or(true, |key| key.len() != 32)
        }) {
            return Err(Refusal::new(
                400,
                "COMPUTER_KEY_REQUIRED",
                "`computerPublicKey` must be 64 lower-case hex digits",
            ));
        }
        let client = Client {
            id: ids::secret()[..6].to_owned(),
            client_id: client_id.to_owned(),
            name: application.name(),
            address: from,
            key: key.clone(),
            persistent: false,
            paired_ms: self.now_ms,
            tokens: Vec::new(),
        };
        if self.denied.iter().any(|(who, _)| *who == client.identity()) {
            return Err(Refusal::new(
                403,
                "DENIED",
                "the device's owner said no; ask again in 10 minutes",
            ));
        }
        let (secret, stage) = match (key, &application.request_id) {
            (Some(key), Some(secret)) => {
                self.take_proof(
                    &client,
                    secret,
                    application
                        .computer_signature
                        .as_deref()
                        .unwrap_or_default(),
                )?;
                let trusted = self
                    .clients
                    .iter()
                    .any(|known| known.persistent && known.key.as_ref() == Some(key));
                (
                    secret.clone(),
                    if trusted {
                        Stage::Decided(Verdict::Always)
                    } else {
                        Stage::Asking
                    },
                )
            }
            (Some(_), None) => (new_secret(true), Stage::Challenged),
            (None, _) => (new_secret(false), Stage::Asking),
        };
        if stage == Stage::Asking {
            self.requests.retain(|old| {
                old.stage != Stage::Asking || old.client.identity() != client.identity()
            });
        }
        let from_one = self
            .requests
            .iter()
            .filter(|request| request.client.address == from)
            .count();
        if from_one >= MAX_REQUESTS_FROM_ONE || self.requests.len() >= MAX_REQUESTS {
            return Err(too_many_requests());
        }
        let (status, expires_ms) = (
            if stage == Stage::Challenged {
                "computer_challenge"
            } else {
                "pending"
            },
            self.now_ms + LIFETIME_MS,
        );
        self.requests.push(Request {
            secret: secret.clone(),
            client,
            stage,
            expires_ms,
        });
        Ok(json!({
            "status": status, "requestId": secret, "expiresAt": expires_ms, "sourceAddress": from,
            "approvalRequired": stage == Stage::Asking,
        }))
    }

    /// A challenge is good for one try.
    fn take_proof(
        &mut self,
        client: &Client,
        secret: &str,
        signature: &str,
    ) -> Result<(), Refusal> {
        let is_open = |it: &Request| {
            it.stage == Stage::Challenged
                && it.secret == secret
                && it.client.address == client.address
        };
        let challenged = self
            .requests
            .iter()
            .position(is_open)
            .map(|index| self.requests.remove(index).client);
        let key = client.identity();
        let [public, signature] =
            [&key, signature].map(|hex| HEXLOWER.decode(hex.as_bytes()).unwrap_or_default());
        let is_signed = UnparsedPublicKey::new(&ED25519, public)
            .verify(crate::challenge_text(secret, &key).as_bytes(), &signature)
            .is_ok();
        if is_signed
            && challenged
                .is_some_and(|first| first.key == client.key && first.client_id == client.client_id)
        {
            return Ok(());
        }
        Err(Refusal::new(
            403,
            "COMPUTER_AUTH_FAILED",
            "the signature fits no open challenge; start pairing again",
        ))
    }

    /// `GET /v1/pair/status`. The token is made only now, so it is never held in the clear.
    pub fn poll(&mut self, secret: &str, from: IpAddr) -> Value {
        let index = self.requests.iter().position(|it| {
            it.secret == secret && it.client.address == from && it.stage != Stage::Challenged
        });
        let Some(index) = index else {
            return json!({"status": "not_found"});
        };
        let request = &mut self.requests[index];
        let persistent = match request.stage {
            Stage::Decided(Verdict::No) => return json!({"status": "denied"}),
            Stage::Decided(verdict) => verdict == Verdict::Always,
            _ => {
                // A key's prompt stays for as long as its client waits.
                request.expires_ms = if request.client.key.is_some() {
                    self.now_ms + LIFETIME_MS
                } else {
                    request.expires_ms
                };
                return json!({"status": "pending"});
            }
        };
        let mut client = Client {
            persistent,
            paired_ms: self.now_ms,
            ..self.requests.remove(index).client
        };
        let is_same = |old: &Client| {
            old.persistent == persistent
                && old.key == client.key
                && (old.key.is_some() || old.client_id == client.client_id)
        };
        if let Some(old) = self
            .clients
            .iter()
            .position(is_same)
            .map(|index| self.clients.remove(index))
            .filter(|old| old.key.is_some())
        {
            (client.id, client.tokens) = (old.id, old.tokens);
            client
                .tokens
                .drain(..client.tokens.len().saturating_sub(MAX_TOKENS_FOR_KEY - 1));
        }
        let token = new_secret(client.key.is_some());
        client.tokens.push(digest(&token));
        self.clients.push(client);
        json!({"status": "approved", "scope": scope(persistent), "token": token})
    }

    /// Without an id it takes the request only if there is just one.
    pub fn decide(&mut self, id: Option<&str>, verdict: Verdict) -> Result<Value, Problem> {
        let fits = |it: &&mut Request| {
            it.stage == Stage::Asking && id.is_none_or(|id| it.client.id.eq_ignore_ascii_case(id))
        };
        let mut asking = self.requests.iter_mut().filter(fits);
        let request = asking.next().ok_or_else(|| {
            Problem::new(
                ErrorCode::NoMatch,
                "no such request is waiting; `drover pairing` lists them",
            )
        })?;
        if asking.next().is_some() {
            return Err(Problem::invalid(
                "several are asking; name one by its id from `drover pairing`",
            ));
        }
        (request.stage, request.expires_ms) = (Stage::Decided(verdict), self.now_ms + LIFETIME_MS);
        self.denied.extend(
            (verdict == Verdict::No).then(|| (request.client.identity(), self.now_ms + DENIAL_MS)),
        );
        Ok(request.client.listed())
    }

    /// By its id, or by its name if no other has that.
    pub fn revoke(&mut self, id: &str) -> Result<Value, Problem> {
        let mut fitting = self
            .clients
            .iter()
            .filter(|it| it.id.eq_ignore_ascii_case(id) || it.name == id);
        let (Some(client), None) = (fitting.next().cloned(), fitting.next()) else {
            return Err(Problem::new(
                ErrorCode::NoMatch,
                "that names no single client; `drover pairing` lists their ids",
            ));
        };
        self.forget(&client);
        Ok(client.listed())
    }

    /// `DELETE /v1/pair`.
    pub fn leave(&mut self, token: &str) {
        if let Some(client) = self
            .clients
            .iter()
            .find(|client| client.tokens.contains(&digest(token)))
            .cloned()
        {
            self.forget(&client);
        }
    }

    /// A key goes with all of its tokens, also those that it has yet to collect.
    fn forget(&mut self, client: &Client) {
        let has_key = |other: &Client| other.key.is_some() && other.key == client.key;
        self.clients
            .retain(|other| other.id != client.id && !has_key(other));
        self.requests.retain(|request| !has_key(&request.client));
    }
}

fn scope(persistent: bool) -> &'static str {
    if persistent { "persistent" } else { "session" }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn host(number: u8) -> IpAddr {
        [192, 0, 2, number].into()
    }

    fn apply(pairings: &mut Pairings, fields: Value, from: u8) -> Result<Value, &'static str> {
        pairings
            .apply(serde_json::from_value(fields).unwrap(), host(from))
            .map_err(|refusal| refusal.code)
    }

    fn signed(pairings: &mut Pairings, key: &Ed25519KeyPair, from: u8) -> Value {
        let public = HEXLOWER.encode(key.public_key().as_ref());
        let mut fields = json!({"clientId": "c", "computerPublicKey": public});
        fields["requestId"] = apply(pairings, fields.clone(), from).unwrap()["requestId"].take();
        let text = crate::challenge_text(fields["requestId"].as_str().unwrap(), &public);
        fields["computerSignature"] = HEXLOWER.encode(key.sign(text.as_bytes()).as_ref()).into();
        fields
    }

    #[test]
    fn a_proof_works_once_from_its_own_address_and_a_trusted_key_needs_no_prompt() {
        let (pairings, key) = (
            &mut Pairings::default(),
            Ed25519KeyPair::generate().unwrap(),
        );
        let proof = signed(pairings, &key, 1);
        assert_eq!(
            apply(pairings, proof.clone(), 2),
            Err("COMPUTER_AUTH_FAILED")
        );
        assert_eq!(
            apply(pairings, proof.clone(), 1).unwrap()["approvalRequired"],
            true
        );
        assert_eq!(
            apply(pairings, proof.clone(), 1),
            Err("COMPUTER_AUTH_FAILED")
        );
        pairings.decide(None, Verdict::Always).unwrap();
        let first = pairings.poll(proof["requestId"].as_str().unwrap(), host(1));

        let mut forged = signed(pairings, &key, 3);
        forged["computerSignature"] = proof["computerSignature"].clone();
        assert_eq!(apply(pairings, forged, 3), Err("COMPUTER_AUTH_FAILED"));
        let again = signed(pairings, &key, 2);
        assert_eq!(
            apply(pairings, again.clone(), 2).unwrap()["approvalRequired"],
            false
        );
        pairings.leave(first["token"].as_str().unwrap());
        assert_eq!(
            pairings.poll(again["requestId"].as_str().unwrap(), host(2))["status"],
            "not_found"
        );
        assert!(pairings.lasting().is_empty());
    }

    #[test]
    fn a_no_holds_for_ten_minutes_and_requests_are_bounded() {
        let pairings = &mut Pairings::default();
        apply(pairings, json!({"clientId": "c"}), 1).unwrap();
        pairings.decide(None, Verdict::No).unwrap();
        pairings.set_time(DENIAL_MS - 1);
        assert_eq!(apply(pairings, json!({"clientId": "d"}), 1), Err("DENIED"));
        pairings.set_time(DENIAL_MS);
        let keyed = json!({"clientId": "c", "computerPublicKey": "00".repeat(32)});
        assert!((0..MAX_REQUESTS_FROM_ONE).all(|_| apply(pairings, keyed.clone(), 1).is_ok()));
        assert_eq!(apply(pairings, keyed, 1), Err("RATE_LIMITED"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_token_goes_only_once_only_in_time_and_only_to_whom_the_owner_said_yes(
            verdict in select(vec![None, Some(Verdict::No), Some(Verdict::Once), Some(Verdict::Always)]),
            wait_ms in select(vec![0, LIFETIME_MS - 1, LIFETIME_MS]), replaced: bool, poller in 1..3u8, name in "\\PC{0,80}\u{1b}",
        ) {
            let pairings = &mut Pairings::default();
            let request = apply(pairings, json!({"clientId": "c", "clientName": name}), 1).unwrap();
            if replaced {
                apply(pairings, json!({"clientId": "c"}), 1).unwrap();
            }
            let shown = pairings.listing()["requests"][0]["name"].as_str().unwrap().to_owned();
            prop_assert!(shown.chars().count() <= MAX_NAME_CHARS && !shown.contains(is_active));
            verdict.map(|verdict| pairings.decide(None, verdict).unwrap());
            pairings.set_time(wait_ms);
            let [first, second] = [(); 2].map(|()| pairings.poll(request["requestId"].as_str().unwrap(), host(poller)));
            let due = matches!(verdict, Some(Verdict::Once | Verdict::Always)) && wait_ms < LIFETIME_MS && !replaced && poller == 1;
            prop_assert_eq!(first["token"].as_str().and_then(|token| pairings.holder(token)).is_some(), due);
            prop_assert!(second["token"].is_null());
            prop_assert_eq!(pairings.lasting().len(), usize::from(due && verdict == Some(Verdict::Always)));
        }
    }
}
