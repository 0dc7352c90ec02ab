//! Who asks to be let in and who has been, as a state machine without I/O.

use std::net::IpAddr;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use drover_kelpie::lan::{
    ApiError,
    pairing::{PairRequest, challenge_text},
};
use drover_proto::{ErrorCode, ids, time::iso, v1::Problem};
use drover_runtime::Lasts;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const LIFETIME_MS: u64 = 300_000;
pub const DENIAL_MS: u64 = 600_000;
pub const MAX_REQUESTS: usize = 256;
pub const MAX_REQUESTS_FROM_ONE: usize = 32;
const MAX_TOKENS_FOR_KEY: usize = 64;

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
    /// Only the SHA-256 of each is kept.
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

pub fn too_many_requests() -> ApiError {
    ApiError::new(
        429,
        "RATE_LIMITED",
        "too many requests to pair are open; try again in 5 minutes",
    )
}

pub fn new_secret() -> String {
    BASE64URL_NOPAD.encode(&ids::random::<32>())
}

/// Kelpie writes secrets in hex wherever a computer key is involved.
fn new_hex_secret() -> String {
    HEXLOWER.encode(&ids::random::<32>())
}

fn is_public_key(hex: &str) -> bool {
    HEXLOWER
        .decode(hex.as_bytes())
        .is_ok_and(|key| key.len() == 32)
}

/// The key and the signature are in hex.
fn is_signed(key: &str, text: &str, signature: &str) -> bool {
    let (Ok(key), Ok(signature)) = (
        HEXLOWER.decode(key.as_bytes()),
        HEXLOWER.decode(signature.as_bytes()),
    ) else {
        return false;
    };
    UnparsedPublicKey::new(&ED25519, key)
        .verify(text.as_bytes(), &signature)
        .is_ok()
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

    pub fn persistent_clients(&self) -> Vec<Client> {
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
            listed["scope"] = scope(client.persistent).into();
            listed["paired"] = iso(client.paired_ms).into();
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

    /// Answers `POST /v1/pair`.
    pub fn ask(&mut self, request: PairRequest, from: IpAddr) -> Result<Value, ApiError> {
        let client = self.new_client(&request, from)?;
        if self.denied.iter().any(|(who, _)| *who == client.identity()) {
            return Err(ApiError::new(
                403,
                "DENIED",
                "the device's owner said no; ask again in 10 minutes",
            ));
        }
        let (secret, stage) = match (&client.key, request.request_id) {
            (Some(key), Some(secret)) => {
                let signature = request.computer_signature.as_deref().unwrap_or_default();
                self.take_proof(&client, &secret, signature)?;
                if self.trusts(key) {
                    (secret, Stage::Decided(Verdict::Always))
                } else {
                    (secret, Stage::Asking)
                }
            }
            (Some(_), None) => (new_hex_secret(), Stage::Challenged),
            (None, _) => (new_secret(), Stage::Asking),
        };
        let expires_ms = self.now_ms + LIFETIME_MS;
        self.add_request(Request {
            secret: secret.clone(),
            client,
            stage,
            expires_ms,
        })?;
        let status = if stage == Stage::Challenged {
            "computer_challenge"
        } else {
            "pending"
        };
        Ok(json!({
            "status": status, "requestId": secret, "expiresAt": expires_ms, "sourceAddress": from,
            "approvalRequired": stage == Stage::Asking,
        }))
    }

    fn new_client(&self, request: &PairRequest, from: IpAddr) -> Result<Client, ApiError> {
        let client_id = request.client_id()?;
        let key = &request.computer_public_key;
        if key.as_ref().is_some_and(|key| !is_public_key(key)) {
            return Err(ApiError::new(
                400,
                "COMPUTER_KEY_REQUIRED",
                "`computerPublicKey` must be 64 lower-case hex digits",
            ));
        }
        Ok(Client {
            id: ids::secret()[..6].to_owned(),
            client_id: client_id.to_owned(),
            name: request.name(),
            address: from,
            key: key.clone(),
            persistent: false,
            paired_ms: self.now_ms,
            tokens: Vec::new(),
        })
    }

    /// Whether the owner has let this computer key in for good.
    fn trusts(&self, key: &str) -> bool {
        self.clients
            .iter()
            .any(|known| known.persistent && known.key.as_deref() == Some(key))
    }

    /// A request that prompts the owner takes the place of the same client's earlier one.
    fn add_request(&mut self, request: Request) -> Result<(), ApiError> {
        let client = &request.client;
        if request.stage == Stage::Asking {
            self.requests.retain(|old| {
                old.stage != Stage::Asking || old.client.identity() != client.identity()
            });
        }
        let from_one = self
            .requests
            .iter()
            .filter(|old| old.client.address == client.address);
        if from_one.count() >= MAX_REQUESTS_FROM_ONE || self.requests.len() >= MAX_REQUESTS {
            return Err(too_many_requests());
        }
        self.requests.push(request);
        Ok(())
    }

    /// A challenge is good for one try.
    fn take_proof(
        &mut self,
        client: &Client,
        secret: &str,
        signature: &str,
    ) -> Result<(), ApiError> {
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
        if is_signed(&key, &challenge_text(secret, &key), signature)
            && challenged
                .is_some_and(|first| first.key == client.key && first.client_id == client.client_id)
        {
            return Ok(());
        }
        Err(ApiError::new(
            403,
            "COMPUTER_AUTH_FAILED",
            "the signature fits no open challenge; start pairing again",
        ))
    }

    /// Answers `GET /v1/pair/status`. The token is made only now, so it is never held in the clear.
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
                if request.client.key.is_some() {
                    request.expires_ms = self.now_ms + LIFETIME_MS;
                }
                return json!({"status": "pending"});
            }
        };
        let client = Client {
            persistent,
            paired_ms: self.now_ms,
            ..self.requests.remove(index).client
        };
        json!({"status": "approved", "scope": scope(persistent), "token": self.admit(client)})
    }

    /// Lets the client in, in place of its earlier pairing, and returns its new token. A computer
    /// key keeps its id and its earlier tokens.
    fn admit(&mut self, mut client: Client) -> String {
        let earlier = self.clients.iter().position(|old| {
            old.persistent == client.persistent
                && old.key == client.key
                && (old.key.is_some() || old.client_id == client.client_id)
        });
        if let Some(index) = earlier {
            let old = self.clients.remove(index);
            if old.key.is_some() {
                client.id = old.id;
                client.tokens = old.tokens;
                let excess = client.tokens.len().saturating_sub(MAX_TOKENS_FOR_KEY - 1);
                client.tokens.drain(..excess);
            }
        }
        let token = if client.key.is_some() {
            new_hex_secret()
        } else {
            new_secret()
        };
        client.tokens.push(digest(&token));
        self.clients.push(client);
        token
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
        request.stage = Stage::Decided(verdict);
        request.expires_ms = self.now_ms + LIFETIME_MS;
        if verdict == Verdict::No {
            self.denied
                .push((request.client.identity(), self.now_ms + DENIAL_MS));
        }
        Ok(request.client.listed())
    }

    /// Finds the client by its id, or by its name if no other has that.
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

    /// Answers `DELETE /v1/pair`.
    pub fn leave(&mut self, token: &str) -> Option<Lasts> {
        let hash = digest(token);
        let mut clients = self.clients.iter();
        let client = clients.find(|it| it.tokens.contains(&hash))?.clone();
        self.forget(&client);
        Some(if client.persistent {
            Lasts::Always
        } else {
            Lasts::UntilRestart
        })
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
    use drover_kelpie::lan::pairing::MAX_NAME_CHARS;
    use drover_proto::text::is_active;
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn host(number: u8) -> IpAddr {
        [192, 0, 2, number].into()
    }

    fn apply(pairings: &mut Pairings, fields: Value, from: u8) -> Result<Value, &'static str> {
        pairings
            .ask(serde_json::from_value(fields).unwrap(), host(from))
            .map_err(|refusal| refusal.code)
    }

    fn signed(pairings: &mut Pairings, key: &Ed25519KeyPair, from: u8) -> Value {
        let public = HEXLOWER.encode(key.public_key().as_ref());
        let mut fields = json!({"clientId": "c", "computerPublicKey": public});
        fields["requestId"] = apply(pairings, fields.clone(), from).unwrap()["requestId"].take();
        let text = challenge_text(fields["requestId"].as_str().unwrap(), &public);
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
        assert!(pairings.persistent_clients().is_empty());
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
            prop_assert_eq!(pairings.persistent_clients().len(), usize::from(due && verdict == Some(Verdict::Always)));
        }
    }
}
