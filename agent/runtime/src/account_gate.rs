//! Lets a computer into a device for being signed in as the same person.
//!
//! The computer brings a ticket from its relay, and the device has its own relay check that: once
//! to pair, and again for each job. The pairing lapses with the ticket, unless a new one comes.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use data_encoding::BASE64URL_NOPAD;
use drover_client::sign_in::Account;
use drover_host::mutex::lock;
use drover_proto::{
    ErrorCode, ids,
    limits::TICKET_LIFETIME,
    v1::{AccountPairing, PairingVerdict, Problem},
};
use drover_transport::Fingerprint;
use tokio::time::{Instant, timeout};

use crate::{
    lan_audit::LanClient,
    pairings::{AccountGrant, Pairings},
};

/// Each try costs a call to the relay, so only this many may fail within a ticket's lifetime.
const MAX_FAILURES: usize = 256;
const MAX_FAILURES_FROM_ONE: usize = 32;

/// The computer waits twice as long for an answer.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// What a ticket is issued for. It names the computer's key and the TLS session, so it is of no use
/// to a machine in between.
pub fn ticket_subject(computer: Fingerprint, session_code: &str) -> AccountPairing {
    let challenge = ids::sha256(format!("drover lan account v1 {session_code}").as_bytes());
    AccountPairing {
        challenge: BASE64URL_NOPAD.encode(&challenge),
        client_id: computer.to_string(),
        ticket: String::new(),
    }
}

pub(crate) struct AccountGate {
    account: Account,
    pairings: Arc<Pairings>,
    /// The address and the time of each try that has not succeeded.
    tries: Mutex<Vec<(String, Instant)>>,
    /// Jobs are checked one at a time, so that they stay in their order.
    turn: tokio::sync::Mutex<()>,
}

impl AccountGate {
    pub(crate) fn new(account: Account, pairings: Arc<Pairings>) -> Self {
        Self {
            account,
            pairings,
            tries: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) async fn admit(
        &self,
        client: &LanClient,
        ticket: AccountPairing,
    ) -> Result<(), Problem> {
        self.pairings.check_not_denied(&client.address)?;
        let this_try = self.count_try(&client.address)?;
        let verdict = self.ask_relay(ticket.clone()).await?;
        if verdict.remaining_ms == 0 {
            return Err(Problem::new(
                ErrorCode::PairFailed,
                "the ticket is not of the account that this device is signed in to; leave out \
                 --account",
            ));
        }
        lock(&self.tries).retain(|other| *other != this_try);
        let remaining = Duration::from_millis(verdict.remaining_ms).min(TICKET_LIFETIME);
        let grant = AccountGrant {
            ticket,
            sign_in: verdict.sign_in,
            until: Instant::now() + remaining,
        };
        self.pairings.admit_by_account(client, grant)
    }

    fn count_try(&self, address: &str) -> Result<(String, Instant), Problem> {
        let mut tries = lock(&self.tries);
        tries.retain(|(_, at)| at.elapsed() < TICKET_LIFETIME);
        let from_one = tries.iter().filter(|(from, _)| from == address).count();
        if from_one >= MAX_FAILURES_FROM_ONE || tries.len() >= MAX_FAILURES {
            return Err(Problem::new(
                ErrorCode::Busy,
                "too many tickets have failed; try again in 2 minutes",
            ));
        }
        let this_try = (address.to_owned(), Instant::now());
        tries.push(this_try.clone());
        Ok(this_try)
    }

    /// The grant that this computer's jobs must be checked against, unless the owner has let it in.
    pub(crate) fn grant_of(&self, client: &LanClient) -> Option<AccountGrant> {
        self.pairings.account_grant(&client.key)
    }

    /// Checks, before a job, that the sign-ins at both ends still hold.
    pub(crate) async fn check(&self, grant: AccountGrant) -> Result<(), Problem> {
        let _turn = self.turn.lock().await;
        let verdict = self.ask_relay(grant.ticket).await?;
        if verdict.remaining_ms == 0 || verdict.sign_in != grant.sign_in {
            return Err(Problem::new(
                ErrorCode::NeedsPairing,
                "this computer's sign-in has ended, or the device's; sign in as the person whom \
                 the device is signed in as",
            ));
        }
        Ok(())
    }

    /// This fails closed while the relay cannot be asked.
    async fn ask_relay(&self, ticket: AccountPairing) -> Result<PairingVerdict, Problem> {
        let why = match timeout(CHECK_TIMEOUT, self.account.check_pairing(ticket)).await {
            Ok(Ok(verdict)) => return Ok(verdict),
            Ok(Err(problem)) if problem.code() == ErrorCode::NotSignedIn => {
                let why = "the device's sign-in has ended; sign in there again";
                return Err(Problem::new(ErrorCode::NeedsPairing, why));
            }
            Ok(Err(problem)) => problem.message,
            Err(_) => "the relay does not answer".to_owned(),
        };
        tracing::info!("cannot have a ticket from the LAN checked: {why}");
        Err(Problem::new(
            ErrorCode::NeedsPairing,
            "the device cannot have the ticket checked, and its log says why; to do without the \
             relay, pair by approval",
        ))
    }
}
