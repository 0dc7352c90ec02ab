//! Keeps what is typed into a page out of history.
//!
//! When the relay stores a call, nobody knows yet whether its field is for a password. So history
//! holds a stand-in for the call. A device's reply then gives the text, unless the page hides it.

use drover_proto::v1::{Kind, Report};
use serde_json::Value;

use crate::{
    change::placeholders,
    mask::{DOTS, without_given_password, without_url_passwords},
    operations::{
        Call, Hidden, Operation, Params, ParamsExt, browser,
        browser::{Evaluate, Fill, Method, NetworkDetail, PlayScript},
    },
};

/// The fields of a reply that repeat the text.
const ECHO_KEYS: [&str; 2] = ["value", "typed"];
/// The fields of a reply, at any depth, that quote a request's body, its credentials, or a
/// WebSocket's message.
const TRAFFIC_KEYS: [&str; 4] = ["requestBody", "Authorization", "authorization", "data"];

/// The call as history keeps it, or `None` if it has nothing to hide.
pub fn stand_in(call: &Call) -> Option<Call> {
    if call.operation.kind != Kind::Device {
        return None;
    }
    let mut stand_in = call.clone();
    hide_typed(&mut stand_in.params, call.operation.hides);
    visit_texts(&mut stand_in.params, None, &mut |key, text| {
        if is_url(key) {
            *text = without_given_password(text).into_owned();
        }
    });
    (stand_in.params != call.params).then_some(stand_in)
}

fn hide_typed(params: &mut Params, hides: &[Hidden]) {
    for hidden in hides {
        match hidden {
            Hidden::Typed(path) => hide_at(params, path),
            Hidden::InSteps => {
                let steps = params.get_mut("actions").and_then(Value::as_array_mut);
                for step in steps.into_iter().flatten().filter_map(Value::as_object_mut) {
                    hide_in_step(step);
                }
            }
            _ => {}
        }
    }
}

/// A step that is no method may be a misspelt `fill`. Kelpie's scripts call the text `text`,
/// whatever the method does.
fn hide_in_step(step: &mut Params) {
    if browser::find(step.text("action")).is_none_or(|method| types_text(method.hides)) {
        for key in ["text", "value", "promptText"] {
            hide_at(step, key);
        }
    }
}

fn types_text(hides: &[Hidden]) -> bool {
    hides
        .iter()
        .any(|hidden| matches!(hidden, Hidden::Typed(_)))
}

fn hide_at(params: &mut Params, path: &str) {
    let (name, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    if let Some(value) = params.get_mut(name).and_then(|it| it.pointer_mut(rest)) {
        hide_texts(value);
    }
}

/// The secrets that a text names stay, so that history says which were used.
fn hide_texts(value: &mut Value) {
    match value {
        Value::String(text) => {
            let secrets: String = placeholders::secret_names(text)
                .map(placeholders::of_secret)
                .collect();
            if secrets != *text {
                *text = format!("{DOTS}{secrets}");
            }
        }
        // A PIN in a script may have been written without its quotes.
        Value::Number(_) => *value = DOTS.into(),
        Value::Array(items) => items.iter_mut().for_each(hide_texts),
        Value::Object(fields) => fields.values_mut().for_each(hide_texts),
        _ => {}
    }
}

/// What `evaluate` returns, alone or in a script, is the caller's own value and stays as it is.
fn key_of_own_value(operation: &Operation) -> Option<&'static str> {
    [Evaluate::NAME, PlayScript::NAME]
        .contains(&operation.name)
        .then_some("result")
}

/// Hides the passwords in the addresses and the errors of a reply.
pub(super) fn hide_url_passwords(operation: &Operation, reply: &mut Params) {
    visit_texts(reply, key_of_own_value(operation), &mut |key, text| {
        if is_url(key) || ["message", "error"].contains(&key) {
            *text = without_url_passwords(text).into_owned();
        }
    });
}

fn is_url(key: &str) -> bool {
    key == "url" || key.ends_with("Url")
}

/// Visits each field that is a text, at any depth, with its key. It passes over all that is under
/// the key `except`.
pub(super) fn visit_texts(
    fields: &mut Params,
    except: Option<&str>,
    visit: &mut impl FnMut(&str, &mut String),
) {
    fn walk(value: &mut Value, except: Option<&str>, visit: &mut impl FnMut(&str, &mut String)) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, except, visit)),
            Value::Object(fields) => visit_texts(fields, except, visit),
            _ => {}
        }
    }
    for (key, value) in fields {
        match value {
            _ if except == Some(key) => {}
            Value::String(text) => visit(key, text),
            _ => walk(value, except, visit),
        }
    }
}

/// One of Kelpie's apps repeats even a password. So its echo goes only to whoever is waiting.
pub(super) fn withhold_echo(operation: &Operation, report: &mut Report) {
    if types_text(operation.hides) {
        withhold(report, |reply| {
            for key in ECHO_KEYS {
                hide_at(reply, key);
            }
        });
    }
}

/// A page sends on what was typed into it, by a job or by a person, in a form that only it knows.
/// So all that it has sent goes only to whoever is waiting.
pub(super) fn withhold_traffic(operation: &Operation, report: &mut Report) {
    if operation.hides.contains(&Hidden::TrafficInResult) {
        withhold(report, |reply| {
            visit_texts(reply, key_of_own_value(operation), &mut |key, text| {
                if TRAFFIC_KEYS.contains(&key) {
                    *text = DOTS.to_owned();
                }
            });
        });
    }
}

/// A device of the first release holds nothing back, so the relay does it. Without `operation`,
/// as for a result that comes after its job has ended, the reply could be that of any method.
pub fn withhold_for_device(operation: Option<&Operation>, report: &mut Report) {
    if let Some(error) = &mut report.error {
        error.message = without_url_passwords(&error.message).into_owned();
    }
    let worst_cases = [Fill::NAME, NetworkDetail::NAME].map(browser::find);
    let operations = match operation {
        Some(_) => std::slice::from_ref(&operation),
        None => &worst_cases[..],
    };
    for operation in operations.iter().flatten() {
        withhold_echo(operation, report);
        withhold_traffic(operation, report);
        withhold(report, |reply| hide_url_passwords(operation, reply));
    }
}

/// Has `hide` alter the value that is stored, and keeps the whole one for whoever is waiting.
fn withhold(report: &mut Report, hide: impl FnOnce(&mut Params)) {
    let Ok(Value::Object(mut reply)) = report.value.parse() else {
        return;
    };
    let before = reply.clone();
    hide(&mut reply);
    if reply != before {
        let whole = std::mem::replace(&mut report.value, Value::from(reply).to_string());
        if report.private_value.is_empty() {
            report.private_value = whole;
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::Outcome;
    use serde_json::json;

    use super::*;

    fn call(name: &str, params: Value) -> Call {
        Call::new(name, params.as_object().unwrap().clone()).unwrap()
    }

    #[test]
    fn no_way_of_entering_text_leaves_it_in_the_stand_in_or_the_summary() {
        let request = |method, params| json!({"request": {"version": 1, "method": method, "tabId": "t", "params": params}});
        let locator = json!([{"kind": "css", "value": "#where"}]);
        let steps = json!([
            {"action": "fill", "selector": "#where", "value": "s3"},
            {"action": "fill", "target": {"css": "#where"}, "text": "s3"},
            {"action": "type", "text": "s3"},
            {"action": "fil", "value": "s3"},
            {"action": "fill", "selector": "#where", "value": 7654},
            {"action": "handle-dialog", "text": "s3"},
            {"action": "navigate", "url": "https://ada:s3@where/"},
        ]);
        for (name, params) in [
            ("fill", json!({"selector": "#where", "value": "s3"})),
            ("fill-annotation", json!({"index": 1, "value": "s3"})),
            ("type", json!({"text": "s3 {{secret:where}}"})),
            ("handle-dialog", json!({"promptText": "s3"})),
            ("set-clipboard", json!({"text": "s3"})),
            ("set-storage", json!({"key": "where", "value": "s3"})),
            ("navigate", json!({"url": "https://ada:s3@s3@where/"})),
            ("navigate", json!({"url": "https://ada:s3/s3 #s3@where/"})),
            ("new-tab", json!({"url": "ada:s3@where/"})),
            ("navigate", json!({"url": "http:/ada:s3@where/"})),
            ("navigate", json!({"url": "http:///ada:s3@where/"})),
            ("navigate", json!({"url": "http//ada:s3@where/"})),
            ("navigate", json!({"url": "http;//ada:s3@where/"})),
            ("navigate", json!({"url": "//ada:s3@where/?next=http://a/"})),
            (
                "control",
                request("locator.fill", json!({"locator": locator, "value": "s3"})),
            ),
            (
                "control",
                request("locator.type", json!({"locator": locator, "text": "s3"})),
            ),
            (
                "play-script",
                json!({"actions": steps, "inputs": {"password": "s3"}}),
            ),
        ] {
            let call = call(name, params.clone());
            let kept = Call::decode(&stand_in(&call).unwrap().encode().unwrap()).unwrap();
            let shown = format!("{:?} {}", kept.params, call.audit_summary());
            assert!(!shown.contains("s3") && !shown.contains("7654"), "{shown}");
            let places = |params: &Params| format!("{params:?}").matches("where").count();
            assert_eq!(places(&kept.params), places(&call.params), "{shown}");
        }
    }

    #[test]
    fn a_call_that_types_nothing_of_its_own_is_kept_as_it_is() {
        for (name, params) in [
            ("fill", json!({"selector": "a", "value": ""})),
            ("fill", json!({"selector": "a", "value": "{{secret:pw}}"})),
            ("navigate", json!({"url": "https://ada@a:1/b:c@d?e=f:g@h"})),
            ("navigate", json!({"url": "http://[::1]:80/@ada"})),
            ("navigate", json!({"url": "localhost:3000/@ada"})),
            ("navigate", json!({"url": "http://real:/@feigned"})),
            ("navigate", json!({"url": "data:text/plain,a@b"})),
            (
                "play-script",
                json!({"actions": [{"action": "find-element", "text": "Welcome"}]}),
            ),
        ] {
            assert!(stand_in(&call(name, params)).is_none(), "{name}");
        }
    }

    #[test]
    fn what_evaluate_returns_is_not_taken_for_an_address_of_the_reply() {
        let own = json!({"url": "postgres://ada:s3@db/"});
        let reply = json!({"result": own, "url": "http://ada:s3@a/"});
        let mut reply = reply.as_object().unwrap().clone();
        hide_url_passwords(browser::find("evaluate").unwrap(), &mut reply);
        assert_eq!(
            Value::from(reply),
            json!({"result": own, "url": "http://ada:••••@a/"})
        );
    }

    #[test]
    fn what_a_first_release_device_repeats_goes_only_to_whoever_waits() {
        for (name, reply) in [
            ("fill", json!({"selector": "a", "value": "s3"})),
            ("type", json!({"typed": "s3"})),
            ("navigate", json!({"url": "http://ada:s3@a/"})),
            ("network-detail", json!({"requestBody": "pw=s3"})),
            (
                "play-script",
                json!({"outputs": {"1": {"messages": [{"data": "s3"}]}}}),
            ),
        ] {
            for operation in [browser::find(name), None] {
                let mut report = Report {
                    value: reply.to_string(),
                    ..Report::of(Outcome::Succeeded)
                };
                withhold_for_device(operation, &mut report);
                assert!(!report.value.contains("s3"), "{name}: {}", report.value);
                assert_eq!(report.bare_value().as_ref(), Some(&reply));
            }
        }
    }

    #[test]
    fn an_apps_echo_goes_only_to_whoever_waits() {
        let reply = json!({"selector": "a", "value": "s3"});
        let mut report = Report {
            value: reply.to_string(),
            ..Report::of(Outcome::Succeeded)
        };
        withhold_echo(browser::find("fill").unwrap(), &mut report);
        assert_eq!(report.bare_value(), Some(reply));
        assert_eq!(
            report.value,
            json!({"selector": "a", "value": DOTS}).to_string()
        );
    }
}
