//! Console messages and uncaught errors, in Kelpie's words.

use serde_json::{Value, json};

use super::text;
use crate::fault::quoted;

const MAX_STACK_FRAMES: usize = 10;

pub fn message(params: &Value) -> Value {
    let level = match params["type"].as_str().unwrap_or_default() {
        "warning" => "warn",
        "error" | "assert" => "error",
        known @ ("info" | "debug") => known,
        _ => "log",
    };
    let words: Vec<String> = params["args"]
        .as_array()
        .into_iter()
        .flatten()
        .map(shown)
        .collect();
    let stack = ["warn", "error"]
        .contains(&level)
        .then(|| stack_of(&params["stackTrace"]))
        .flatten();
    placed(
        json!({"level": level, "text": quoted(&words.join(" "))}),
        &params["stackTrace"]["callFrames"][0],
        stack,
    )
}

pub fn error(details: &Value) -> Value {
    let kind = if text(&details["text"]).contains("in promise") {
        "unhandled-rejection"
    } else {
        "uncaught-exception"
    };
    let whole = details
        .get("exception")
        .map_or_else(|| text(&details["text"]), shown);
    let what = whole.split("\n    at ").next().unwrap_or_default();
    placed(
        json!({"type": kind, "text": quoted(what)}),
        details,
        stack_of(&details["stackTrace"]),
    )
}

pub fn as_message(error: &Value) -> Value {
    let mut message = error.clone();
    message["level"] = "error".into();
    message
}

/// Chromium counts lines and columns from 0.
fn placed(mut entry: Value, place: &Value, stack: Option<String>) -> Value {
    let counted = |key: &str| place[key].as_u64().map(|number| number + 1);
    entry["source"] = text(&place["url"]).into();
    entry["line"] = counted("lineNumber").into();
    entry["column"] = counted("columnNumber").into();
    entry["stackTrace"] = stack.into();
    entry
}

fn stack_of(trace: &Value) -> Option<String> {
    let line = |frame: &Value| {
        let number = frame["lineNumber"].as_u64().unwrap_or_default() + 1;
        format!(
            "at {} ({}:{number})",
            text(&frame["functionName"]),
            text(&frame["url"])
        )
    };
    let lines: Vec<String> = trace["callFrames"]
        .as_array()?
        .iter()
        .take(MAX_STACK_FRAMES)
        .map(line)
        .collect();
    Some(quoted(&lines.join("\n")))
}

/// An argument much as DevTools would show it.
fn shown(argument: &Value) -> String {
    let properties = argument["preview"]["properties"]
        .as_array()
        .into_iter()
        .flatten();
    match (argument.get("value"), argument["subtype"].as_str()) {
        (Some(Value::String(words)), _) => quoted(words),
        (Some(other), _) => other.to_string(),
        (None, Some("array")) => {
            format!(
                "[{}]",
                properties
                    .map(|it| text(&it["value"]))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        (None, None) if argument.get("preview").is_some() => {
            let pairs: Vec<String> = properties
                .map(|it| format!("{}: {}", text(&it["name"]), text(&it["value"])))
                .collect();
            format!("{{{}}}", pairs.join(", "))
        }
        _ => text(argument.get("description").unwrap_or(&argument["type"])),
    }
}
