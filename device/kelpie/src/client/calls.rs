//! Sends a call once, and says what became of it.

use std::time::Duration;

use data_encoding::BASE64;
use drover_ops::operations::{
    Call,
    browser::{KELPIE_MATCHING, control, reply, takes_selectors},
};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Report},
};
use prost::Message;
use serde_json::Value;

use super::{Client, Contact, http, http::Failure, needs_pairing, stock};
use crate::{CONTROL_PATH, REPORT_HEADER, lock};

/// Well past any time that a device allows itself.
const USUAL_PATIENCE: Duration = Duration::from_secs(45);
const SCRIPT_PATIENCE: Duration = Duration::from_secs(3600);

fn patience(call: &Call) -> Duration {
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
        "play-script" => SCRIPT_PATIENCE,
        _ => USUAL_PATIENCE + Duration::from_millis(number("timeout").unwrap_or(0) + typing_ms),
    }
}

impl Client {
    /// `undelivered` means that not a byte of the call has left.
    pub async fn call(&self, contact: &Contact, call: &Call) -> Report {
        let report = if contact.device.is_drover() {
            contact.call(call).await
        } else {
            stock::call(contact, call).await
        };
        if report
            .error
            .as_ref()
            .is_some_and(|error| error.code() == ErrorCode::NeedsPairing)
            && contact.device.local.is_none()
        {
            lock(&self.passes).retain(|pass| pass.address != contact.address);
            if self
                .keyring
                .entry(&contact.device)
                .is_ok_and(|entry| entry.is_some_and(|it| it.account.is_none()))
            {
                drop(self.keyring.set(&contact.device, None));
            }
        }
        report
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
                    patience(call),
                )
                .await;
        }
        match control::Request::check(&call.params) {
            Ok(_) if call.params.contains_key("document") => {
                stock::unsupported("the LAN cannot pin `control` to a `document`")
            }
            Ok(request) => {
                self.send(
                    CONTROL_PATH,
                    &request.envelope(),
                    call.mutates(),
                    USUAL_PATIENCE,
                )
                .await
            }
            Err(problem) => Report::with_problem(Outcome::Refused, problem),
        }
    }

    pub(super) async fn plain(&self, path: &str, body: Value, mutates: bool) -> Report {
        self.send(path, &body, mutates, USUAL_PATIENCE).await
    }

    async fn send(&self, path: &str, body: &Value, mutates: bool, patience: Duration) -> Report {
        let unanswered = |why: String| match mutates {
            true => Report::uncertain(
                "sent",
                ErrorCode::NoAnswer,
                format!("this may have taken effect: {why}; look before you repeat it"),
            ),
            false => Report::because(
                Outcome::Failed,
                ErrorCode::NoAnswer,
                format!("{why}; nothing was changed, so try again"),
            ),
        };
        let request = http::post(
            &format!("{}{path}", self.prefix),
            self.token.as_deref(),
            body,
        );
        let answer = match http::send(self.address, request, patience).await {
            Ok(answer) => answer,
            Err(Failure::Unsent(why)) => {
                return Report::because(Outcome::Undelivered, ErrorCode::Offline, why);
            }
            Err(Failure::Unanswered(why)) => return unanswered(why),
        };
        let verdict = answer
            .headers
            .get(REPORT_HEADER)
            .and_then(|value| Report::decode(&BASE64.decode(value.as_bytes()).ok()?[..]).ok());
        match (answer.status, answer.body["error"]["code"].as_str()) {
            (401, _) => Report::with_problem(Outcome::Refused, needs_pairing(&self.device)),
            (404, None | Some("NOT_FOUND"))
                if verdict.is_none() && !path.starts_with("network-") =>
            {
                stock::unsupported(&format!(
                    "this app has no `{path}`; `get-capabilities` lists what it has"
                ))
            }
            (status, _) if !answer.body.is_object() => {
                unanswered(format!("the device answered HTTP {status}, and no JSON"))
            }
            (status, _) => {
                let read = reply::read(answer.body, (200..300).contains(&status));
                match verdict.filter(|verdict| verdict.outcome().is_settled()) {
                    Some(Report {
                        outcome,
                        error,
                        phase,
                        duration_ms,
                        ..
                    }) => Report {
                        outcome,
                        error,
                        phase,
                        duration_ms,
                        ..read
                    },
                    // Kelpie calls it a failure when a script is aborted as asked.
                    None if path == "abort-script" && read.outcome() == Outcome::Cancelled => {
                        Report {
                            value: read.value,
                            ..Report::of(Outcome::Succeeded)
                        }
                    }
                    None => read,
                }
            }
        }
    }
}
