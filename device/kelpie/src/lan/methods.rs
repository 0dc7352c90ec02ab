//! Kelpie's names for methods, its loose parameters, and the HTTP status of each of its errors.

use drover_ops::operations::{Call, Operation, Params, Shape, browser};
use serde_json::Value;

use super::error::ApiError;

/// Kelpie's name for the method that Drover calls `control`.
pub const CONTROL_PATH: &str = "browser-control";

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

/// The HTTP status that goes with an error's code.
pub fn status_of(code: &str) -> u16 {
    let listed = STATUSES.iter().find(|(_, codes)| codes.contains(&code));
    listed.map_or(400, |(status, _)| *status)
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
fn normalise(operation: &Operation, params: &mut Params) {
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

fn normalise_steps(script: &mut Params) {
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
            normalise(operation, step);
            step.insert("action".to_owned(), operation.name.into());
        }
    }
}

pub fn to_call(operation: &'static Operation, body: Value) -> Result<Call, ApiError> {
    let Value::Object(mut params) = body else {
        return Err(ApiError::new(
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
    normalise(operation, &mut params);
    if operation.name == "play-script" && !params.contains_key("version") {
        normalise_steps(&mut params);
    }
    if let Some(missing) = operation
        .params
        .iter()
        .find(|param| param.required && !params.contains_key(param.name))
    {
        return Err(ApiError::new(
            400,
            "MISSING_PARAM",
            format!("`{}` is required", missing.name),
        ));
    }
    let call = Call::new(operation.name, params)
        .map_err(|problem| ApiError::new(400, "INVALID_PARAMS", problem))?;
    Ok(if is_drovers_client {
        call
    } else {
        browser::with_kelpie_matching(call)
    })
}
