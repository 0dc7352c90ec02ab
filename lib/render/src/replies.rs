//! A browser method's reply, for people.
//!
//! The common methods get a sentence. Whatever that does not cover follows it under its name in
//! the JSON, so a dialog, a new tab or an unread frame is never left out.

use std::path::PathBuf;

use drover_proto::{
    text::{inert, inert_json, inert_line},
    v1::{NodeResult, Report},
};
use heck::ToShoutySnakeCase;
use serde_json::{Map, Value};

use crate::{fold, table};

type Fields = Map<String, Value>;

/// Only a program has a use for these. They also differ on every device, and would keep equal
/// replies from folding.
const FOR_PROGRAMS: [&str; 7] = [
    "success", "tabId", "document", "windowId", "loadTime", "waitTime", "rect",
];
/// Of a screenshot's many fields, only these are for people.
const OF_SCREENSHOTS: [&str; 4] = ["annotations", "hint", "unreadFrames", "dialog"];
/// A longer value gets lines of its own.
const MAX_INLINE_BYTES: usize = 100;

pub fn text(method: &str, report: &Report, file: Option<&PathBuf>) -> String {
    fold::value_text_by(report, file, |value| describe(method, value))
}

/// Shows equal replies once.
pub fn fold(method: &str, results: &[(&NodeResult, Option<PathBuf>)]) -> String {
    fold::fold_by(results, false, |result, report, file| {
        (fold::verdict(result), text(method, report, file))
    })
}

fn describe(method: &str, reply: Value) -> String {
    let mut fields = match reply {
        // An envelope of browser-control is that protocol's own document.
        Value::Object(fields) if method != "control" => fields,
        other => return block(&other),
    };
    fields.retain(|key, _| !FOR_PROGRAMS.contains(&key.as_str()));
    if method.starts_with("screenshot") && fields.contains_key("format") {
        fields.retain(|key, _| OF_SCREENSHOTS.contains(&key.as_str()));
    }
    if fields.get("matches").is_some_and(|count| count == 1) {
        fields.shift_remove("matches");
    }
    // A Kelpie app may answer in another shape, and then gets no sentence.
    let mut rest = fields.clone();
    let text = match lead(method, &mut rest) {
        Some(lead) => lead + &listing(rest),
        None => listing(fields),
    };
    if text.is_empty() {
        "done\n".to_owned()
    } else {
        text
    }
}

/// Writes what the method is for, and takes out the fields that this covers.
fn lead(method: &str, fields: &mut Fields) -> Option<String> {
    let mut take = |key: &str| fields.shift_remove(key);
    let sentence = match method {
        "navigate" | "back" | "forward" | "reload" | "wait-for-navigation" | "get-current-url" => {
            let page = format!("{} {}", plain(&take("url")?), take("title")?);
            match take("status") {
                Some(Value::Number(status)) => format!("{page} (status {status})"),
                _ => page,
            }
        }
        "click" | "click-annotation" => format!("clicked {}", element(&take("element")?)?),
        "fill" | "fill-annotation" => {
            take("selector");
            let field = element(&take("element")?)?;
            match take("value")? {
                Value::Null => format!("filled {field}"),
                held => format!("filled {field}, which now holds {held}"),
            }
        }
        "type" => format!(
            "typed {} into {}",
            take("typed")?,
            element(&take("element")?)?
        ),
        "check" | "uncheck" => {
            let state = if take("checked")?.as_bool()? {
                "checked"
            } else {
                "unchecked"
            };
            format!("{} is {state}", element(&take("element")?)?)
        }
        "select-option" => {
            let option = take("selected")?;
            format!(
                "selected {} in {}",
                option.get("text")?,
                element(&take("element")?)?
            )
        }
        "new-tab" | "switch-tab" => {
            let tab = take("tab")?;
            take("tabCount");
            format!(
                "tab {} shows {} {}",
                plain(tab.get("id")?),
                plain(tab.get("url")?),
                tab.get("title")?
            )
        }
        "press-key" => format!("pressed {}", plain(&take("key")?)),
        "wait-for-element" => {
            let found = take("element")?;
            let state = if found["visible"].as_bool()? {
                "visible"
            } else {
                "hidden"
            };
            format!("{} is {state}", element(&found)?)
        }
        "find-element" | "find-button" | "find-link" | "find-input" => {
            let found = take("element").unwrap_or_default();
            match take("found")?.as_bool()? {
                true => format!(
                    "found {} at {}",
                    element(&found)?,
                    plain(&found["selector"])
                ),
                false => "not found".to_owned(),
            }
        }
        "play-script" => return script(fields),
        "resize-viewport" | "reset-viewport" | "set-viewport-preset" => {
            let viewport = take("viewport")?;
            for key in [
                "originalViewport",
                "orientation",
                "activePresetId",
                "preset",
            ] {
                take(key);
            }
            format!(
                "the viewport is {}×{}",
                viewport.get("width")?,
                viewport.get("height")?
            )
        }
        "evaluate" if take("type").is_some_and(|kind| kind == "undefined") => {
            take("result");
            "undefined".to_owned()
        }
        "evaluate" => return Some(block(&take("result")?)),
        "get-element-text" => return Some(block(&take("text")?)),
        "get-accessibility-tree" => {
            take("nodeCount");
            return Some(outline(take("tree")?.as_object()?.clone()));
        }
        "get-dom" => return content(fields, "html", &["nodeCount"]),
        "get-page-text" => {
            return content(
                fields,
                "content",
                &["title", "byline", "wordCount", "language", "excerpt"],
            );
        }
        _ => return None,
    };
    Some(inert_line(&sentence) + "\n")
}

/// Says how many steps were played, and what each that reads has found.
fn script(fields: &mut Fields) -> Option<String> {
    let done = fields.shift_remove("actionsSucceeded")?.as_u64()?;
    let tried = fields.shift_remove("actionsExecuted")?.as_u64()?;
    let mut text = match tried.saturating_sub(done) {
        0 => format!("steps: {done} succeeded\n"),
        failed => format!("steps: {done} succeeded, {failed} failed\n"),
    };
    // The job's outcome has the error, and so the step, of a script that has stopped.
    fields.shift_remove("error");
    if fields.get("errors")?[0]["skipped"] == false {
        fields.shift_remove("errors");
    }
    if let Some(Value::Object(outputs)) = fields.shift_remove("outputs") {
        for (index, output) in outputs {
            let method = if output.get("waitTime").is_some() {
                "wait-for-element"
            } else {
                ""
            };
            text += &indented(&format!(
                "step {}: {}",
                inert_line(&index),
                describe(method, output)
            ));
        }
    }
    fields.retain(|key, value| {
        let is_empty = *value == false || value.as_array().is_some_and(Vec::is_empty);
        key != "totalDurationMs" && !is_empty
    });
    // The run's id is for fetching what it has left on the device.
    if !["artifacts", "screenshots"]
        .iter()
        .any(|key| fields.contains_key(*key))
    {
        fields.shift_remove("runId");
    }
    Some(text)
}

/// A text that stands for the fields which only describe it.
fn content(fields: &mut Fields, key: &str, about: &[&str]) -> Option<String> {
    fields.retain(|key, _| !about.contains(&key.as_str()));
    Some(block(&fields.shift_remove(key)?))
}

/// Such as `button "Save"`.
fn element(found: &Value) -> Option<String> {
    let text = |key: &str| found[key].as_str().filter(|text| !text.is_empty());
    let kind = match (text("role"), text("tag")) {
        (Some(role), _) => role.to_owned(),
        (None, tag) => format!("<{}>", tag?),
    };
    Some(match (text("name").or(text("text")), text("selector")) {
        (Some(name), _) => format!("{kind} {}", Value::from(name)),
        (None, Some(selector)) => format!("{kind} {selector}"),
        (None, None) => kind,
    })
}

/// A node of the accessibility tree on a line, and its children beneath it.
fn outline(mut node: Fields) -> String {
    let children = node.shift_remove("children").unwrap_or_default();
    let mut words = Vec::from_iter(node.shift_remove("role").as_ref().map(plain));
    words.extend(node.shift_remove("name").map(|name| name.to_string()));
    words.extend(node.iter().map(|(key, value)| format!("{key}: {value}")));
    let mut text = inert_line(&words.join(" ")) + "\n";
    for child in children
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object)
    {
        text += &indented(&outline(child.clone()));
    }
    text
}

/// The fields of an object within a reply.
fn for_people(fields: &Fields) -> Fields {
    let mut fields = fields.clone();
    // A page's own data, such as its storage, can have the same keys, but only with texts.
    fields.retain(|key, value| !(["rect", "timing"].contains(&key.as_str()) && value.is_object()));
    fields
}

/// The short fields share a line. A list of records is a table.
fn listing(fields: Fields) -> String {
    let mut short = Vec::new();
    let mut long = String::new();
    for (key, value) in fields {
        let key = inert_line(&key);
        match &value {
            Value::Null => {}
            Value::Object(inner) if !inner.is_empty() => {
                long += &format!("{key}:\n{}", indented(&listing(for_people(inner))));
            }
            Value::Array(items) if items.is_empty() => short.push(format!("{key}: none")),
            Value::Array(items) if items.iter().all(Value::is_object) => {
                long += &format!("{key}:\n{}", indented(&records(items)));
            }
            _ => {
                let text = plain(&value);
                if text.len() > MAX_INLINE_BYTES || text.contains('\n') {
                    long += &format!("{key}:\n{}", indented(&block(&value)));
                } else {
                    short.push(format!("{key}: {}", inert_line(&text)));
                }
            }
        }
    }
    if short.is_empty() {
        long
    } else {
        format!("{}\n{long}", short.join(", "))
    }
}

/// They make a table, unless they hold lists of records themselves.
fn records(items: &[Value]) -> String {
    let items: Vec<Fields> = items
        .iter()
        .filter_map(Value::as_object)
        .map(for_people)
        .collect();
    if items
        .iter()
        .flat_map(Map::values)
        .any(|value| value[0].is_object())
    {
        return items.into_iter().map(listing).collect();
    }
    let mut keys: Vec<&str> = Vec::new();
    for key in items.iter().flat_map(Map::keys) {
        if !keys.contains(&key.as_str()) && key != "document" {
            keys.push(key);
        }
    }
    let row = |item: &Fields| -> Vec<String> {
        keys.iter()
            .map(|key| inert_line(&item.get(*key).map(plain).unwrap_or_default()))
            .collect()
    };
    let headings: Vec<String> = keys
        .iter()
        .map(|key| inert_line(&key.to_shouty_snake_case()))
        .collect();
    table(&headings, &items.iter().map(row).collect::<Vec<_>>())
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}

/// A value within a line, not yet inert.
fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(true) => "yes".to_owned(),
        Value::Bool(false) => "no".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A value on lines of its own: a text as it is, and anything else as JSON.
fn block(value: &Value) -> String {
    let text = match value {
        Value::String(text) => inert(&text.replace("\r\n", "\n")),
        _ if value.to_string().len() <= MAX_INLINE_BYTES => inert_json(&value.to_string()),
        _ => inert_json(&format!("{value:#}")),
    };
    if text.ends_with('\n') {
        text
    } else {
        text + "\n"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reply_is_a_sentence_and_nothing_that_it_adds_is_left_out() {
        console::set_colors_enabled(false);
        let save = json!({"tag": "button", "role": "button", "name": "Save", "selector": "#go"});
        for (method, reply, expected) in [
            (
                "navigate",
                json!({"success": true, "url": "http://a/", "title": "A\u{1b}[2J", "loadTime": 9, "status": 404, "tabId": "t"}),
                "http://a/ \"A\\u001b[2J\" (status 404)\n",
            ),
            (
                "click",
                json!({"element": save, "matches": 1}),
                "clicked button \"Save\"\n",
            ),
            (
                "click",
                json!({"element": save, "matches": 3, "newTabs": [{"id": "t2", "url": "http://b/"}], "dialog": {"type": "alert"}}),
                "clicked button \"Save\"\nmatches: 3\nnewTabs:\n  ID  URL\n  t2  http://b/\ndialog:\n  type: alert\n",
            ),
            (
                "fill",
                json!({"element": {"tag": "input", "selector": "#n"}, "value": "12", "altered": true}),
                "filled <input> #n, which now holds \"12\"\naltered: yes\n",
            ),
            (
                "new-tab",
                json!({"tab": {"id": "t2", "url": "http://b/", "title": "B", "active": true}, "tabCount": 2}),
                "tab t2 shows http://b/ \"B\"\n",
            ),
            ("find-link", json!({"found": false}), "not found\n"),
            (
                "evaluate",
                json!({"result": null, "type": "undefined"}),
                "undefined\n",
            ),
            (
                "evaluate",
                json!({"result": {"success": false}}),
                "{\"success\":false}\n",
            ),
            (
                "get-page-text",
                json!({"title": "A", "content": "one\ntwo\u{7}", "unreadFrames": ["#ad"]}),
                "one\ntwo\\x07\nunreadFrames: [\"#ad\"]\n",
            ),
            (
                "get-js-errors",
                json!({"errors": [], "count": 0}),
                "errors: none, count: 0\n",
            ),
            (
                "play-script",
                json!({"runId": "r", "actionsExecuted": 2, "actionsSucceeded": 2, "errors": [], "outputs": {"1": {"text": "a"}}, "aborted": true}),
                "steps: 2 succeeded\n  step 1: text: a\naborted: yes\n",
            ),
            (
                "play-script",
                json!({"actionsExecuted": 2, "actionsSucceeded": 1, "errors": [{"index": 1, "skipped": false}], "error": {"message": "step 1"}}),
                "steps: 1 succeeded, 1 failed\n",
            ),
            (
                "get-accessibility-tree",
                json!({"tree": {"role": "form", "children": [{"role": "textbox", "name": "Name", "required": true}]}}),
                "form\n  textbox \"Name\" required: true\n",
            ),
            (
                "get-form-state",
                json!({"forms": [{"isValid": false, "fields": [{"name": "n", "validationMessage": "Fill it", "rect": {}}]}]}),
                "forms:\n  isValid: no\n  fields:\n    NAME  VALIDATION_MESSAGE\n    n     Fill it\n",
            ),
            ("set-storage", json!({"success": true}), "done\n"),
            // An app's own shape loses nothing either.
            (
                "navigate",
                json!({"url": "http://a/", "ok": false}),
                "url: http://a/, ok: no\n",
            ),
        ] {
            assert_eq!(describe(method, reply), expected);
        }
    }
}
