//! Reads console messages and uncaught errors.

use serde_json::Value;

use super::cdp::{excerpt_of, text_at};
use crate::{
    logs::{ConsoleMessage, ScriptError, SourceLocation},
    text::excerpt,
};

const MAX_STACK_FRAMES: usize = 10;

/// Takes the parameters of `Runtime.consoleAPICalled`.
pub fn message(params: &Value) -> ConsoleMessage {
    let level = match text_at(params, "/type") {
        "warning" => "warn",
        "error" | "assert" => "error",
        "info" => "info",
        "debug" => "debug",
        _ => "log",
    };
    let words: Vec<String> = items(&params["args"]).map(describe).collect();
    let trace = &params["stackTrace"];
    let stack = match level {
        "warn" | "error" => stack_of(trace),
        _ => None,
    };
    ConsoleMessage {
        level,
        text: excerpt(&words.join(" ")),
        location: location(&trace["callFrames"][0], stack),
    }
}

/// Takes the details of `Runtime.exceptionThrown`.
pub fn error(details: &Value) -> ScriptError {
    let summary = excerpt_of(&details["text"]);
    let is_rejection = summary.contains("in promise");
    let with_stack = details.get("exception").map_or(summary, describe);
    let text = with_stack.split("\n    at ").next().unwrap_or_default();
    ScriptError {
        is_rejection,
        text: excerpt(text),
        location: location(details, stack_of(&details["stackTrace"])),
    }
}

/// Chromium counts lines and columns from 0.
fn location(place: &Value, stack: Option<String>) -> SourceLocation {
    SourceLocation {
        url: excerpt_of(&place["url"]),
        line: place["lineNumber"].as_u64().map(|line| line + 1),
        column: place["columnNumber"].as_u64().map(|column| column + 1),
        stack,
    }
}

fn stack_of(trace: &Value) -> Option<String> {
    let mut lines = Vec::new();
    for frame in trace["callFrames"]
        .as_array()?
        .iter()
        .take(MAX_STACK_FRAMES)
    {
        let function = excerpt_of(&frame["functionName"]);
        let url = excerpt_of(&frame["url"]);
        let line = frame["lineNumber"].as_u64().unwrap_or(0) + 1;
        lines.push(format!("at {function} ({url}:{line})"));
    }
    Some(excerpt(&lines.join("\n")))
}

/// Writes an argument much as DevTools would show it.
fn describe(argument: &Value) -> String {
    let properties = items(&argument["preview"]["properties"]);
    match (argument.get("value"), argument["subtype"].as_str()) {
        (Some(Value::String(words)), _) => excerpt(words),
        (Some(other), _) => other.to_string(),
        (None, Some("array")) => {
            let values: Vec<String> = properties.map(|item| excerpt_of(&item["value"])).collect();
            format!("[{}]", values.join(", "))
        }
        (None, None) if argument.get("preview").is_some() => {
            let pair = |property: &Value| {
                let name = excerpt_of(&property["name"]);
                format!("{name}: {}", excerpt_of(&property["value"]))
            };
            let pairs: Vec<String> = properties.map(pair).collect();
            format!("{{{}}}", pairs.join(", "))
        }
        _ => excerpt_of(argument.get("description").unwrap_or(&argument["type"])),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
