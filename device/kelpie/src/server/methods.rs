//! Turns Kelpie's requests into calls, and their reports into its replies.

use data_encoding::BASE64;
use drover_ops::operations::{Call, Operation, Params, Shape, browser, browser::control};
use drover_proto::{
    ErrorCode,
    v1::{NodeContext, Report},
};
use drover_runtime::{Attempt, Executor};
use prost::Message;
use serde_json::{Value, json};

use super::{
    gates::{Answer, Refusal, answer},
    routes::Site,
};
use crate::{CONTROL_PATH, REPORT_HEADER};

/// Other spellings that Kelpie's CLI or its desktop app use. `snapshot3d-` for `snapshot-3d-` is
/// six more.
const ALIASES: &[(&str, &str)] = &[
    (CONTROL_PATH, "control"),
    ("get-web-sockets", "get-websockets"),
    ("get-web-socket-messages", "get-websocket-messages"),
    ("get-bookmarks", "bookmarks-list"),
    ("add-bookmark", "bookmarks-add"),
    ("remove-bookmark", "bookmarks-remove"),
    ("clear-bookmarks", "bookmarks-clear"),
    ("get-history", "history-list"),
    ("clear-history", "history-clear"),
];

const STATUSES: &[(u16, &[&str])] = &[
    (200, &["SCRIPT_PARTIAL_FAILURE", "SCRIPT_ABORTED"]),
    (403, &["ACCESS_DENIED", "FORBIDDEN", "SHADOW_ROOT_CLOSED"]),
    (404, &["NOT_FOUND", "ELEMENT_NOT_FOUND", "WATCH_NOT_FOUND"]),
    (408, &["TIMEOUT"]),
    (
        409,
        &[
            "BUSY",
            "DIALOG_OPEN",
            "PARTITION_IN_USE",
            "RECORDING_IN_PROGRESS",
        ],
    ),
    (500, &["WEBVIEW_ERROR"]),
    (501, &["PLATFORM_NOT_SUPPORTED"]),
    (502, &["NAVIGATION_ERROR"]),
];
/// Of the error in the header, whose size clients limit.
const MAX_HEADER_ERROR_CHARS: usize = 1000;

pub struct Reply {
    pub status: u16,
    pub body: Value,
    report: Report,
}

impl Reply {
    pub fn into_answer(self) -> Answer {
        let Report {
            outcome,
            mut error,
            phase,
            duration_ms,
            ..
        } = self.report;
        error.iter_mut().for_each(|error| {
            error.message = format!("{:.MAX_HEADER_ERROR_CHARS$}", error.message)
        });
        let verdict = Report {
            outcome,
            error,
            phase,
            duration_ms,
            ..Report::default()
        }
        .encode_to_vec();
        let mut response = answer(self.status, &self.body);
        response.headers_mut().extend(
            BASE64
                .encode(&verdict)
                .parse()
                .ok()
                .map(|value| (http::HeaderName::from_static(REPORT_HEADER), value)),
        );
        response
    }
}

pub fn find(name: &str) -> Option<&'static Operation> {
    let name = name.replace("snapshot3d-", "snapshot-3d-");
    let name = ALIASES
        .iter()
        .find(|(alias, _)| *alias == name)
        .map_or(name.as_str(), |(_, own)| own);
    browser::find(name)
}

/// Kelpie's apps ignore what they do not know, and are less particular about types than the
/// catalogue.
fn tidy(operation: &Operation, params: &mut Params) {
    if operation.name == "switch-tab"
        && let Some(id) = params.shift_remove("id")
    {
        params.entry("tabId").or_insert(id);
    }
    params.retain(|name, value| {
        let Some(param) = operation.params.iter().find(|param| param.name == name) else {
            return false;
        };
        match (param.shape, value.as_f64()) {
            (Shape::Text, Some(_)) => *value = value.to_string().into(),
            (Shape::Integer { .. }, Some(number)) if number.fract() == 0.0 => {
                *value = (number as i64).into()
            }
            _ => {}
        }
        !value.is_null()
    });
}

fn tidy_steps(script: &mut Params) {
    let steps = script
        .get_mut("actions")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for step in steps.filter_map(Value::as_object_mut) {
        let Some(operation) = step.get("action").and_then(Value::as_str).and_then(find) else {
            continue;
        };
        if !["evaluate", "handle-dialog"].contains(&operation.name) {
            tidy(operation, step);
            step.insert("action".to_owned(), operation.name.into());
        }
    }
}

fn to_call(operation: &'static Operation, body: Value) -> Result<Call, Refusal> {
    let Value::Object(mut params) = body else {
        return Err(Refusal::new(
            400,
            "INVALID_JSON",
            "the body must be a JSON object",
        ));
    };
    if operation.name == "control" {
        params = Params::from_iter([("request".to_owned(), params.into())]);
    }
    let is_drovers_client = params
        .get(browser::KELPIE_MATCHING)
        .is_some_and(|flag| flag == false);
    tidy(operation, &mut params);
    if operation.name == "play-script" && !params.contains_key("version") {
        tidy_steps(&mut params);
    }
    if let Some(missing) = operation
        .params
        .iter()
        .find(|param| param.required && !params.contains_key(param.name))
    {
        return Err(Refusal::new(
            400,
            "MISSING_PARAM",
            format!("`{}` is required", missing.name),
        ));
    }
    let call = Call::new(operation.name, params)
        .map_err(|problem| Refusal::new(400, "INVALID_PARAMS", problem))?;
    Ok(if is_drovers_client {
        call
    } else {
        browser::with_kelpie_matching(call)
    })
}

impl<E: Executor> Site<E> {
    pub async fn call(&self, name: &str, body: Value, caller: &str) -> Result<Reply, Refusal> {
        let (sandbox, name) =
            crate::own_tabs::split(name).map_or((None, name), |(own, name)| (Some(own), name));
        let operation = find(name).ok_or_else(|| match name.starts_with("ai-") {
            true => Refusal::new(
                501,
                "PLATFORM_NOT_SUPPORTED",
                "this device records no speech",
            ),
            false => Refusal::new(
                404,
                "NOT_FOUND",
                "there is no such method; `get-capabilities` lists them",
            ),
        })?;
        let toast = body
            .get("message")
            .filter(|_| !["toast", "control"].contains(&operation.name))
            .cloned();
        let call = to_call(operation, body)?;
        let report = self.run(call, caller, sandbox.clone()).await;
        // Afterwards, since it would go with a page that is left.
        if let Some(toast) =
            toast.and_then(|message| to_call(find("toast")?, json!({"message": message})).ok())
        {
            self.run(toast, caller, sandbox).await;
        }
        let message = report.error.as_ref().map_or("", |error| &error.message);
        let mut body = report
            .whole_value()
            .unwrap_or_else(|| match operation.name {
                "control" => control::failure(
                    ErrorCode::BrowserAccessDenied,
                    "The device's owner does not allow that now.",
                    false,
                ),
                _ => Refusal::new(403, "FORBIDDEN", message).body(),
            });
        if operation.name == "abort-script" && body["aborted"] == true {
            body["success"] = false.into();
        }
        let status = match body["error"]["code"]
            .as_str()
            .filter(|_| operation.name != "control")
        {
            Some(code) => STATUSES
                .iter()
                .find(|(_, codes)| codes.contains(&code))
                .map_or(400, |(status, _)| *status),
            None => 200,
        };
        Ok(Reply {
            status,
            body,
            report,
        })
    }

    /// The work has a task of its own, so a client that hangs up leaves nothing half done.
    async fn run(
        &self,
        call: Call,
        caller: &str,
        sandbox: Option<drover_proto::v1::Sandbox>,
    ) -> Report {
        if let Err(refusal) = self.desk.admit(&call) {
            return *refusal;
        }
        let node_context = Some(Box::new(NodeContext {
            operator: caller.to_owned(),
            sandbox,
            ..NodeContext::default()
        }));
        let attempt = Attempt {
            node: self.desk.name(),
            node_context,
            ..Attempt::default()
        };
        let (cancel, desk) = (attempt.cancel.clone(), self.desk.clone());
        let mut work = self.executor.start(attempt, call);
        let working = tokio::spawn(async move {
            tokio::select! {
                report = &mut work => return report,
                () = desk.stopped() => cancel.cancel(),
            }
            work.await
        });
        working.await.unwrap_or_else(|_| {
            let (code, message) = ("WEBVIEW_ERROR", "the device failed; its log says where");
            Report {
                value: Refusal::new(500, code, message).body().to_string(),
                ..Report::uncertain("running", ErrorCode::from_wire(code), message)
            }
        })
    }
}
