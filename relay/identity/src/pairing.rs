//! Proof to a device on the LAN that a client is the person whom the device is signed in as.
//!
//! UOA's tickets are used where the sign-in may ask for them, since Kelpie's apps take no others.

use std::{sync::Arc, time::Duration};

use drover_proto::{
    limits::TICKET_LIFETIME,
    time::millis,
    v1::{AccountPairing, PairingVerdict, Problem},
};

use crate::{
    context::Context,
    federation::{Federation, ask_uoa},
    providers::AccountRequest,
    sign_ins,
    tokens::{self, TokenClass},
    types::Caller,
};

const CHALLENGE_CHARS: usize = 43;
const MAX_CLIENT_ID_BYTES: usize = 200;
const MAX_TICKET_BYTES: usize = 8192;

pub(crate) async fn issue_ticket(
    cx: &Context,
    federation: Option<&Arc<Federation>>,
    caller: &Caller,
    pairing: &AccountPairing,
) -> Result<String, Problem> {
    let class = class_of(pairing)?;
    let request = AccountRequest::issue_pairing_ticket(pairing);
    match ask_uoa(cx, federation, &caller.sign_in, &request).await? {
        Some(reply) => Ok(reply.pairing_ticket()?),
        None => tokens::issue(cx, class, &caller.sign_in, TICKET_LIFETIME),
    }
}

pub(crate) async fn check_ticket(
    cx: &Context,
    federation: Option<&Arc<Federation>>,
    caller: &Caller,
    pairing: &AccountPairing,
) -> Result<PairingVerdict, Problem> {
    let Caller {
        person_id, sign_in, ..
    } = sign_ins::live(cx, &caller.sign_in).await?;
    let remaining = match tokens::holder(cx, &pairing.ticket, &class_of(pairing)?).await? {
        Some((holder, remaining)) if holder.person_id == person_id => remaining,
        Some(_) => Duration::ZERO,
        None => {
            let request = AccountRequest::check_pairing_ticket(pairing);
            match ask_uoa(cx, federation, &sign_in, &request).await? {
                Some(reply) => reply.pairing_validity()?,
                None => Duration::ZERO,
            }
        }
    };
    Ok(PairingVerdict {
        remaining_ms: millis(remaining.min(TICKET_LIFETIME)),
        sign_in,
    })
}

/// Checks the sizes in a request, and returns the class that its ticket must have.
fn class_of(pairing: &AccountPairing) -> Result<TokenClass, Problem> {
    let AccountPairing {
        challenge,
        client_id,
        ticket,
    } = pairing;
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
    Ok(TokenClass::Pairing {
        challenge: challenge.clone(),
        client: client_id.clone(),
    })
}
