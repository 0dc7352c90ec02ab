//! Clients that are let in for being the person whom the device is signed in as, as a state machine
//! without I/O.
//!
//! Nothing of it is stored. A grant lasts as long as its ticket, which is checked again at each
//! request.

use std::net::IpAddr;

use drover_kelpie::lan::ApiError;
use drover_proto::v1::{AccountPairing, PairingVerdict};
use serde_json::{Value, json};

use super::pairing::{
    DENIAL_MS, MAX_REQUESTS, MAX_REQUESTS_FROM_ONE, digest, new_secret, too_many_requests,
};

const CHALLENGE_MS: u64 = 120_000;
/// Beyond this the oldest goes, and its client pairs again.
const MAX_GRANTS: usize = 256;

#[derive(Default)]
pub struct Accounts {
    now_ms: u64,
    challenges: Vec<Challenge>,
    grants: Vec<Grant>,
    /// An address whose grant the owner revoked, and until when it is refused.
    denied: Vec<(IpAddr, u64)>,
}

struct Challenge {
    grant: Grant,
    /// One that failed still counts against its address, since it cost a call to the relay.
    is_tried: bool,
}

#[derive(Clone)]
pub struct Grant {
    pub name: String,
    pub pairing: AccountPairing,
    address: IpAddr,
    token_hash: String,
    /// The device's own sign-in, so that no later one revives the grant.
    sign_in: String,
    expires_ms: u64,
}

impl Grant {
    pub fn is_upheld_by(&self, verdict: &PairingVerdict) -> bool {
        verdict.remaining_ms > 0 && verdict.sign_in == self.sign_in
    }

    /// What the owner calls its client by.
    fn id(&self) -> String {
        digest(&format!("{} {}", self.address, self.pairing.client_id))[..6].to_owned()
    }

    fn listed(&self) -> Value {
        json!({"id": self.id(), "name": self.name, "address": self.address, "key": false, "scope": "account"})
    }
}

impl Accounts {
    /// Call it before every other method.
    pub fn set_time(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        self.challenges
            .retain(|challenge| challenge.grant.expires_ms > now_ms);
        self.grants.retain(|grant| grant.expires_ms > now_ms);
        self.denied.retain(|(_, until_ms)| *until_ms > now_ms);
    }

    pub fn listing(&self) -> Vec<Value> {
        let mut clients: Vec<&Grant> = self.grants.iter().collect();
        clients.sort_by_cached_key(|grant| grant.id());
        clients.dedup_by_key(|grant| grant.id());
        clients.into_iter().map(Grant::listed).collect()
    }

    pub fn challenge(
        &mut self,
        client_id: String,
        name: String,
        address: IpAddr,
    ) -> Result<Value, ApiError> {
        if self.denied.iter().any(|(denied, _)| *denied == address) {
            return Err(ApiError::new(
                403,
                "DENIED",
                "the device's owner revoked this client; ask again in 10 minutes",
            ));
        }
        let from_one = self
            .challenges
            .iter()
            .filter(|challenge| challenge.grant.address == address)
            .count();
        if from_one >= MAX_REQUESTS_FROM_ONE || self.challenges.len() >= MAX_REQUESTS {
            return Err(too_many_requests());
        }
        let challenge = new_secret();
        let expires_ms = self.now_ms + CHALLENGE_MS;
        let reply =
            json!({"status": "account_challenge", "requestId": challenge, "expiresAt": expires_ms});
        let pairing = AccountPairing {
            challenge,
            client_id,
            ticket: String::new(),
        };
        let grant = Grant {
            name,
            pairing,
            address,
            token_hash: String::new(),
            sign_in: String::new(),
            expires_ms,
        };
        self.challenges.push(Challenge {
            grant,
            is_tried: false,
        });
        Ok(reply)
    }

    /// A challenge is good for one try, from where it was asked for.
    pub fn attempt(&mut self, answer: &AccountPairing, from: IpAddr) -> Result<(), ApiError> {
        for challenge in &mut self.challenges {
            if !challenge.is_tried
                && challenge.grant.address == from
                && challenge.is_answered_by(answer)
            {
                challenge.is_tried = true;
                return Ok(());
            }
        }
        Err(not_proved())
    }

    pub fn conclude(
        &mut self,
        answer: AccountPairing,
        verdict: PairingVerdict,
    ) -> Result<Value, ApiError> {
        let open = self
            .challenges
            .iter()
            .position(|it| it.is_tried && it.is_answered_by(&answer));
        let Some(index) = open else {
            return Err(not_proved());
        };
        if verdict.remaining_ms == 0 {
            return Err(not_proved());
        }
        let asked = self.challenges.remove(index).grant;
        let token = new_secret();
        let expires_ms = self.now_ms + verdict.remaining_ms.min(CHALLENGE_MS);
        self.grants
            .drain(..self.grants.len().saturating_sub(MAX_GRANTS - 1));
        self.grants.push(Grant {
            pairing: answer,
            token_hash: digest(&token),
            sign_in: verdict.sign_in,
            expires_ms,
            ..asked
        });
        Ok(
            json!({"status": "approved", "scope": "session", "token": token, "expiresAt": expires_ms}),
        )
    }

    pub fn grant(&self, token: &str) -> Option<Grant> {
        let hash = digest(token);
        self.grants
            .iter()
            .find(|grant| grant.token_hash == hash)
            .cloned()
    }

    pub fn leave(&mut self, token: &str) {
        let id = self.grant(token).map(|grant| grant.id());
        self.grants.retain(|grant| Some(grant.id()) != id);
    }

    /// Ends every grant at the address of the client with this id, and keeps that address out for a
    /// while.
    pub fn revoke(&mut self, id: &str) -> Option<Value> {
        let revoked = self
            .grants
            .iter()
            .find(|grant| grant.id().eq_ignore_ascii_case(id))?
            .clone();
        self.grants.retain(|grant| grant.address != revoked.address);
        self.challenges
            .retain(|challenge| challenge.grant.address != revoked.address);
        self.denied.push((revoked.address, self.now_ms + DENIAL_MS));
        Some(revoked.listed())
    }
}

impl Challenge {
    fn is_answered_by(&self, answer: &AccountPairing) -> bool {
        self.grant.pairing.challenge == answer.challenge
            && self.grant.pairing.client_id == answer.client_id
    }
}

fn not_proved() -> ApiError {
    ApiError::new(
        403,
        "ACCOUNT_AUTH_FAILED",
        "the ticket is not of the account that this device is signed in to",
    )
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_token_goes_once_in_time_to_the_asker_whose_ticket_holds_and_lapses_with_it(
            from in 1..3u8, client in select(vec!["c", "d"]), wait_ms in select(vec![0, CHALLENGE_MS - 1, CHALLENGE_MS]),
            remaining_ms in select(vec![0, 1, u64::MAX]),
        ) {
            let (accounts, host) = (&mut Accounts::default(), |number| IpAddr::from([192, 0, 2, number]));
            let challenge = accounts.challenge("c".into(), "laptop".into(), host(1)).unwrap()["requestId"].take();
            let answer = AccountPairing { challenge: challenge.as_str().unwrap().into(), client_id: client.into(), ticket: "t".into() };
            accounts.set_time(wait_ms);
            let [first, second] = [remaining_ms, u64::MAX].map(|remaining_ms| {
                accounts.attempt(&answer, host(from)).ok()?;
                accounts.conclude(answer.clone(), PairingVerdict { remaining_ms, sign_in: "s".into() }).ok()
            });
            let token = first.and_then(|reply| Some(reply["token"].as_str()?.to_owned())).unwrap_or_default();
            let due = from == 1 && client == "c" && wait_ms < CHALLENGE_MS && remaining_ms > 0;
            prop_assert!(accounts.grant(&token).is_some() == due && second.is_none());
            accounts.set_time(wait_ms + remaining_ms.min(CHALLENGE_MS));
            prop_assert!(accounts.grant(&token).is_none());
        }
    }
}
