//! Proof to a device on the LAN that a client is the person whom the device is signed in as.
//!
//! UOA's tickets are used where the sign-in may ask for them, since Kelpie's apps take no others.

use std::time::Duration;

use drover_proto::{
    limits::TICKET_LIFETIME,
    time::millis,
    v1::{AccountPairing, PairingVerdict, Problem},
};

use crate::{Authority, Caller, providers::AccountRequest, tokens::Class};

const CHALLENGE_CHARS: usize = 43;
const MAX_CLIENT_ID_BYTES: usize = 200;
const MAX_TICKET_BYTES: usize = 8192;

impl Authority {
    pub async fn issue_pairing_ticket(
        &self,
        caller: &Caller,
        pairing: &AccountPairing,
    ) -> Result<String, Problem> {
        let class = class_of(pairing)?;
        match self
            .ask_uoa(
                &caller.sign_in,
                &AccountRequest::issue_pairing_ticket(pairing),
            )
            .await?
        {
            Some(reply) => Ok(reply.pairing_ticket()?),
            None => self.issue(class, &caller.sign_in, TICKET_LIFETIME),
        }
    }

    pub async fn check_pairing_ticket(
        &self,
        caller: &Caller,
        pairing: &AccountPairing,
    ) -> Result<PairingVerdict, Problem> {
        let Caller {
            person_id, sign_in, ..
        } = self.live_sign_in(&caller.sign_in).await?;
        let remaining = match self.holder(&pairing.ticket, &class_of(pairing)?).await? {
            Some((holder, remaining)) if holder.person_id == person_id => remaining,
            Some(_) => Duration::ZERO,
            None => match self
                .ask_uoa(&sign_in, &AccountRequest::check_pairing_ticket(pairing))
                .await?
            {
                Some(reply) => reply.pairing_lasts()?,
                None => Duration::ZERO,
            },
        };
        Ok(PairingVerdict {
            remaining_ms: millis(remaining.min(TICKET_LIFETIME)),
            sign_in,
        })
    }
}

fn class_of(
    AccountPairing {
        challenge,
        client_id,
        ticket,
    }: &AccountPairing,
) -> Result<Class, Problem> {
    let is_base64url = challenge
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if challenge.len() != CHALLENGE_CHARS || !is_base64url {
        return Err(Problem::invalid(format!(
            "a challenge to pair is {CHALLENGE_CHARS} characters of base64url"
        )));
    }
    if !(1..=MAX_CLIENT_ID_BYTES).contains(&client_id.len()) || ticket.len() > MAX_TICKET_BYTES {
        let limits = format!(
            "a client's id has 1 to {MAX_CLIENT_ID_BYTES} bytes, and a ticket up to \
             {MAX_TICKET_BYTES}"
        );
        return Err(Problem::invalid(limits));
    }
    Ok(Class::Pairing {
        challenge: challenge.clone(),
        client: client_id.clone(),
    })
}
