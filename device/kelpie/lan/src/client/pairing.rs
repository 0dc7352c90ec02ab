//! Asking a device to let this computer in. The key is always offered, and signed for only if the
//! device asks.

use std::time::Duration;

use aws_lc_rs::signature::KeyPair;
use data_encoding::HEXLOWER;
use drover_kelpie::lan::pairing::challenge_text;
use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Client, Contact, Device, http,
    http::{Failure, Request},
    keyring::Entry,
    needs_pairing,
};

const POLL: Duration = Duration::from_secs(1);
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn own_name() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid())
        .ok()
        .flatten()
        .map(|user| user.name);
    format!(
        "{}@{}",
        user.as_deref().unwrap_or("drover"),
        nix::unistd::gethostname().unwrap_or_default().display()
    )
}

pub(super) async fn ask(contact: &Contact, request: Request<'_>) -> Result<Value, Problem> {
    let reply = http::send(contact.address, request, REPLY_TIMEOUT).await;
    let reply = reply.map_err(|(Failure::Unsent(why) | Failure::Unanswered(why))| {
        Problem::new(ErrorCode::Offline, why)
    })?;
    match (reply.status, reply.body["error"]["code"].as_str()) {
        (200..300, _) => Ok(reply.body),
        (_, Some("DENIED")) => Err(Problem::new(
            ErrorCode::PairDenied,
            "the device said no a short while ago; ask again in 10 minutes",
        )),
        (status, code) => {
            let why = reply.body["error"]["message"]
                .as_str()
                .or(code)
                .unwrap_or("no reason given");
            Err(Problem::new(
                ErrorCode::PairFailed,
                format!("the device would not pair (HTTP {status}): {why:.300}"),
            ))
        }
    }
}

impl Client {
    /// `on_prompt` is called once a person is being asked. Without it, nobody is waited for.
    pub async fn pair(
        &self,
        contact: Contact,
        on_prompt: Option<&(dyn Fn(&str) + Sync)>,
    ) -> Result<Contact, Problem> {
        let own = self.keyring.read_or_create()?;
        let key = own.key()?;
        let public_key = HEXLOWER.encode(key.public_key().as_ref());
        let mut fields = json!({"clientId": own.client_id, "clientName": own_name(), "computerPublicKey": public_key});
        let mut reply = ask(&contact, http::post("pair", None, &fields)).await?;
        let request_id = |reply: &Value| reply["requestId"].as_str().unwrap_or_default().to_owned();
        let challenged = reply["status"] == "computer_challenge";
        if challenged {
            let signature = key.sign(challenge_text(&request_id(&reply), &public_key).as_bytes());
            fields["requestId"] = request_id(&reply).into();
            fields["computerSignature"] = HEXLOWER.encode(signature.as_ref()).into();
            reply = ask(&contact, http::post("pair", None, &fields)).await?;
        }
        if reply["approvalRequired"] != false {
            let Some(on_prompt) = on_prompt else {
                return Err(needs_pairing(&contact.device));
            };
            on_prompt(&own_name());
        }
        let approval = await_verdict(&contact, &request_id(&reply)).await?;
        let token = token_in(&approval)?;
        let device = Device {
            addresses: vec![contact.address],
            ..contact.device.clone()
        };
        let by_key = challenged && approval["scope"] == "persistent";
        self.keyring.set(
            &contact.device,
            Some(Entry {
                device,
                address: contact.address,
                token: token.clone(),
                by_key,
                account: None,
            }),
        )?;
        Ok(Contact {
            token: Some(token),
            ..contact
        })
    }

    /// Forgets the token. Says whether the device was told to forget it too.
    pub async fn unpair(&self, device: &Device) -> Result<bool, Problem> {
        let by_account = self
            .keyring
            .entry(device)?
            .is_some_and(|entry| entry.account.is_some());
        // Such a pairing has no token to end, and getting one would send a ticket in the clear.
        if by_account && self.earlier_entry(device)?.is_some() {
            return self.forget(device).map(|()| true);
        }
        let contact = match self.find(device).await {
            Ok(contact) if by_account => self.enter(contact).await,
            found => found,
        };
        let mut told = false;
        if let Ok(contact) = contact {
            let request = http::bare(
                ::http::Method::DELETE,
                "pair".to_owned(),
                contact.token.as_deref(),
            );
            told = ask(&contact, request).await.is_ok();
        }
        self.forget(device)?;
        Ok(told)
    }
}

pub(super) fn token_in(approval: &Value) -> Result<String, Problem> {
    let token = approval["token"]
        .as_str()
        .filter(|token| token.len() <= 512 && token.bytes().all(|byte| byte.is_ascii_graphic()));
    token.map(str::to_owned).ok_or_else(|| {
        Problem::new(
            ErrorCode::PairFailed,
            "the device approved, and gave no usable token; try again",
        )
    })
}

async fn await_verdict(contact: &Contact, request_id: &str) -> Result<Value, Problem> {
    let query = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("requestId", request_id)
        .finish();
    let deadline = Instant::now() + APPROVAL_TIMEOUT;
    while Instant::now() < deadline {
        let reply = ask(
            contact,
            http::bare(::http::Method::GET, format!("pair/status?{query}"), None),
        )
        .await?;
        match reply["status"].as_str().unwrap_or_default() {
            "pending" => sleep(POLL).await,
            "approved" => return Ok(reply),
            "denied" => {
                return Err(Problem::new(
                    ErrorCode::PairDenied,
                    "the device's owner said no",
                ));
            }
            "error" => {
                return Err(Problem::new(
                    ErrorCode::PairFailed,
                    "the device could not store the pairing; check its disk",
                ));
            }
            _ => break,
        }
    }
    Err(Problem::new(
        ErrorCode::PairExpired,
        "the request lapsed, or a newer one took its place; run `drover pair` again",
    ))
}
