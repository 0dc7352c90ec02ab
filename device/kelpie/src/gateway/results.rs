//! What an app's last event for a command amounts to, in the shape of Kelpie's other replies.

use drover_ops::operations::{Call, browser::ACTIVE_TAB};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Report},
};
use serde_json::{Value, json};

use super::wire::Incoming;
use crate::reply;

/// An error that begins with one of these means that nothing was done.
const REFUSALS: &[&str] = &[
    "COMMAND_EXPIRED",
    "DEVICE_PAUSED",
    "DEVICE_BUSY",
    "BROWSER_BUSY",
    "INVALID_",
    "INPUT_TOO_LARGE",
    "TAB_NOT_FOUND",
    "ACCOUNT_SURFACE_FORBIDDEN",
    "UNSUPPORTED_OPERATION",
];
/// And with one of these, that nobody knows.
const DOUBTS: &[&str] = &[
    "UNKNOWN_EFFECTS",
    "DEADLINE_EXCEEDED",
    "RESULT_TOO_LARGE",
    "OUTPUT_TOO_LARGE",
];

/// `stopped_as` is how a read counts if the app says that it was cancelled.
pub fn report(call: &Call, event: &Incoming, stopped_as: Outcome) -> Report {
    let error = format!(
        "{:.2000}",
        event.error.as_deref().unwrap_or("the app gave no reason")
    );
    let first_word = error
        .split([':', ' '])
        .next()
        .filter(|word| word.len() > 3 && word.chars().all(|c| c.is_ascii_uppercase() || c == '_'));
    let code = first_word.unwrap_or("COMMAND_FAILED");
    let is = |codes: &[&str]| codes.iter().any(|known| code.starts_with(known));
    match event.state.as_str() {
        "completed" => reply::read(shape(call, &event.output), true),
        // The app says the same of what never reached it and of what it stopped halfway.
        "cancelled" if call.mutates() => Report::uncertain(
            "sent",
            ErrorCode::BrowserCancelled,
            "the app stopped it or never got it, and cannot say which; look before you repeat it",
        ),
        "cancelled" => Report::because(
            stopped_as,
            ErrorCode::BrowserCancelled,
            "the app did not finish; nothing was changed, so try again",
        ),
        _ if is(DOUBTS) && call.mutates() => Report::uncertain(
            "running",
            ErrorCode::from_wire(code),
            format!("this may have taken effect: {error}"),
        ),
        _ if code == "COMMAND_EXPIRED" => Report::because(
            Outcome::Refused,
            ErrorCode::from_wire(code),
            "by the app's clock it came too late; check that clock",
        ),
        _ => Report::because(
            if is(REFUSALS) {
                Outcome::Refused
            } else {
                Outcome::Failed
            },
            ErrorCode::from_wire(code),
            &error,
        ),
    }
}

/// Reads the tabs from either kind of listing.
pub fn tabs(output: &Value) -> Vec<Value> {
    let pins = output["tabs"].as_array().map_or(&[][..], Vec::as_slice);
    let listed = output["response"]["value"]
        .as_array()
        .map_or(pins, Vec::as_slice);
    let describe = |tab: &Value| {
        let id = tab.get("id").unwrap_or(&tab["tabId"]);
        let pin = pins
            .iter()
            .find(|pin| pin["tabId"] == *id)
            .unwrap_or(&Value::Null);
        json!({
            "id": id, "windowId": "main", "url": tab["url"], "title": tab["title"],
            "active": tab["active"] == true || listed.len() == 1, "document": pin["tabVersion"],
        })
    };
    listed.iter().map(describe).collect()
}

fn failure(code: &str, message: &str) -> Value {
    json!({"success": false, "error": {"code": code, "message": message}})
}

/// Desktop and mobile apps put the same facts in different places.
fn shape(call: &Call, output: &Value) -> Value {
    let name = call.operation.name;
    let response = &output["response"];
    if name == "control" {
        return if response.is_object() {
            response.clone()
        } else {
            failure("COMMAND_FAILED", "the app's answer has no response")
        };
    }
    let own = [
        &response["value"],
        &output["result"],
        &output["tab"],
        output,
    ]
    .into_iter()
    .find(|it| it.is_object())
    .unwrap_or(output);
    if response["ok"] == false || own["success"] == false {
        return json!({"success": false, "error": response.get("error").unwrap_or(&own["error"])});
    }
    let page = &output["page"];
    let param = |key: &str| call.params.get(key).and_then(Value::as_str);
    let mut value = match name {
        "get-tabs" => tab_list(output),
        "get-current-url" => match current_url(output, param("tabId").unwrap_or(ACTIVE_TAB)) {
            Some(value) => value,
            None => {
                return failure(
                    "TAB_NOT_FOUND",
                    "the app has no such tab; `get-tabs` lists them",
                );
            }
        },
        "screenshot" => match picture(output.get("screenshot").unwrap_or(own)) {
            Some(value) => value,
            None => return failure("SCREENSHOT_FAILED", "the app's answer has no picture"),
        },
        "get-page-text" => {
            json!({"title": page["title"], "content": page["text"], "truncated": page["truncated"]})
        }
        "find-element" | "find-button" | "find-link" => {
            find(page, name, param("text").unwrap_or_default())
        }
        "scroll" if own.get("y").is_some() => json!({"scrollX": own["x"], "scrollY": own["y"]}),
        "fill" => json!({"selector": param("selector")}),
        _ => own
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !["response", "tabs", "tabVersion"].contains(&key.as_str()))
            .map(|(key, value)| (key.as_str(), value.clone()))
            .collect(),
    };
    value["success"] = true.into();
    if let Some(pin) = [&output["tab"], output]
        .into_iter()
        .find(|it| it["tabVersion"].is_string())
    {
        value["tabId"] = pin["tabId"].clone();
        value["document"] = pin["tabVersion"].clone();
    }
    value
}

fn tab_list(output: &Value) -> Value {
    let tabs = tabs(output);
    let active = tabs
        .iter()
        .find(|tab| tab["active"] == true)
        .map(|tab| tab["id"].clone());
    json!({"windowId": "main", "count": tabs.len(), "tabs": tabs, "activeTab": active})
}

fn current_url(output: &Value, wanted: &str) -> Option<Value> {
    let tab = tabs(output)
        .into_iter()
        .find(|tab| tab["id"] == wanted || wanted == ACTIVE_TAB && tab["active"] == true)?;
    Some(
        json!({"url": tab["url"], "title": tab["title"], "tabId": tab["id"], "document": tab["document"]}),
    )
}

fn picture(shot: &Value) -> Option<Value> {
    let is_jpeg = shot["mimeType"] == "image/jpeg" || shot["format"] == "jpeg";
    let image = shot.get("image").or(shot.get("data"))?;
    Some(json!({"image": image, "format": if is_jpeg { "jpeg" } else { "png" }}))
}

fn find(page: &Value, method: &str, text: &str) -> Value {
    let is_kind = |element: &&Value| match method {
        "find-button" => element["role"] == "button" || element["tag"] == "button",
        "find-link" => element["role"] == "link" || element["tag"] == "a",
        _ => true,
    };
    let shows = |element: &&Value| {
        element["label"]
            .as_str()
            .is_some_and(|label| label.to_lowercase().contains(&text.to_lowercase()))
    };
    match page["elements"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(is_kind)
        .find(shows)
    {
        Some(it) => {
            json!({"found": true, "element": {"tag": it["tag"], "text": it["label"], "selector": it["selector"]}})
        }
        None => json!({"found": false, "truncated": page["truncated"]}),
    }
}
