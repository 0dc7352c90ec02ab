//! Sends a call once, and says what became of it.

use std::time::Duration;

use drover_host::mutex::lock;
use drover_kelpie::{
    lan::{methods::CONTROL_PATH, report_header},
    reply,
};
use drover_ops::operations::{
    Call,
    browser::{KELPIE_MATCHING, control, takes_selectors},
};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Report},
};
use serde_json::Value;

use super::{Client, Contact, apps, http, http::Failure, needs_pairing};

/// This is well past any time that a device allows itself.
const USUAL_TIMEOUT: Duration = Duration::from_secs(45);
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(3600);

fn timeout_for(call: &Call) -> Duration {
    let number = |name| call.params.get(name).and_then(Value::as_u64);
    let typed = ["value", "text"]
        .iter()
        .filter_map(|name| call.params.get(*name)?.as_str())
        .map(str::len)
        .sum::<usize>();
    let is_typing = call.operation.name == "type" || call.params.contains_key("mode");
    let typing_ms = if is_typing {
        typed as u64 * (number("delay").unwrap_or(50) + 50)
    } else {
        0
    };
    match call.operation.name {
        "play-script" => SCRIPT_TIMEOUT,
        _ => USUAL_TIMEOUT + Duration::from_millis(number("timeout").unwrap_or(0) + typing_ms),
    }
}

impl Client {
    /// `undelivered` means that not a byte of the call has left.
    pub async fn call(&self, contact: &Contact, call: &Call) -> Report {
        let report = if contact.device.is_drover() {
            contact.call(call).await
        } else {
            apps::call(contact, call).await
        };
        if report
            .error
            .as_ref()
            .is_some_and(|error| error.code() == ErrorCode::NeedsPairing)
            && contact.device.local.is_none()
        {
            self.forget_token(contact);
        }
        report
    }

    /// Drops a token that the device no longer takes. A pairing by account stays, and gets a new
    /// one.
    fn forget_token(&self, contact: &Contact) {
        lock(&self.account_tokens).retain(|held| held.address != contact.address);
        if let Ok(Some(entry)) = self.keyring.entry(&contact.device)
            && entry.account.is_none()
            && let Err(problem) = self.keyring.set(&contact.device, None)
        {
            tracing::debug!("a token that is no longer good stays in the keyring: {problem}");
        }
    }
}

impl Contact {
    pub(super) async fn call(&self, call: &Call) -> Report {
        if call.operation.name != "control" {
            let mut params = call.params.clone();
            if self.device.is_drover() && takes_selectors(call.operation) {
                params.insert(KELPIE_MATCHING.to_owned(), false.into());
            }
            return self
                .send(
                    call.operation.name,
                    &params.into(),
                    call.mutates(),
                    timeout_for(call),
                )
                .await;
        }
        match control::Request::check(&call.params) {
            Ok(_) if call.params.contains_key("document") => {
                apps::unsupported("the LAN cannot pin `control` to a `document`")
            }
            Ok(request) => {
                self.send(
                    CONTROL_PATH,
                    &request.envelope(),
                    call.mutates(),
                    USUAL_TIMEOUT,
                )
                .await
            }
            Err(problem) => Report::with_problem(Outcome::Refused, problem),
        }
    }

    pub(super) async fn call_method(&self, path: &str, body: Value, mutates: bool) -> Report {
        self.send(path, &body, mutates, USUAL_TIMEOUT).await
    }

    async fn send(&self, path: &str, body: &Value, mutates: bool, limit: Duration) -> Report {
        let request = http::post(
            &format!("{}{path}", self.prefix),
            self.token.as_deref(),
            body,
        );
        match http::send(self.address, request, limit).await {
            Ok(response) => self.read_reply(path, response, mutates),
            Err(Failure::Unsent(why)) => {
                Report::because(Outcome::Undelivered, ErrorCode::Offline, why)
            }
            Err(Failure::Unanswered(why)) => unanswered(&why, mutates),
        }
    }

    fn read_reply(&self, path: &str, response: http::Reply, mutates: bool) -> Report {
        let http::Reply {
            status,
            headers,
            body,
        } = response;
        let header = headers.get(report_header::NAME);
        let verdict = header.and_then(|value| report_header::decode(value.as_bytes()));
        if status == 401 {
            return Report::with_problem(Outcome::Refused, needs_pairing(&self.device));
        }
        if status == 404
            && matches!(body["error"]["code"].as_str(), None | Some("NOT_FOUND"))
            && verdict.is_none()
            && !path.starts_with("network-")
        {
            return apps::unsupported(&format!(
                "this app has no `{path}`; `get-capabilities` lists what it has"
            ));
        }
        if !body.is_object() {
            return unanswered(
                &format!("the device answered HTTP {status}, and no JSON"),
                mutates,
            );
        }
        let report = reply::read(body, (200..300).contains(&status));
        match verdict {
            Some(verdict) if verdict.outcome().is_settled() => {
                report_header::with_verdict(report, verdict)
            }
            // Kelpie calls it a failure when a script is aborted as asked.
            _ if path == "abort-script" && report.outcome() == Outcome::Cancelled => Report {
                value: report.value,
                ..Report::of(Outcome::Succeeded)
            },
            _ => report,
        }
    }
}

/// The report of a call that was sent, and got no answer that can be read.
fn unanswered(why: &str, mutates: bool) -> Report {
    if mutates {
        let message = format!("this may have taken effect: {why}; look before you repeat it");
        Report::uncertain("sent", ErrorCode::NoAnswer, message)
    } else {
        let message = format!("{why}; nothing was changed, so try again");
        Report::because(Outcome::Failed, ErrorCode::NoAnswer, message)
    }
}
