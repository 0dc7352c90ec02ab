//! Keeps secrets and cookie values out of what is stored.
//!
//! A call names the secrets that it needs, and their values travel beside it. A cookie's value
//! is treated as a secret that lasts for one job. On the way back, a result's cookie values go in
//! its `private_value`, which only whoever is waiting for it gets.

use std::collections::BTreeMap;

use drover_proto::{
    ErrorCode,
    v1::{Kind, NodeContext, Problem, Report},
};
use serde_json::Value;

use crate::{
    change::{placeholders, placeholders::Placeholder},
    mask::Masker,
    operations::{Call, command::RUN},
};

/// How the names of the secrets that last for one job begin. No name in the vault has a dot.
pub const FOR_ONE_JOB: &str = "job.";
/// How the vault's names for saved sign-ins begin.
pub const SESSION: &str = "session_";

const TAKE_SECRETS: &[&str] = &[
    "fill",
    "type",
    "fill-annotation",
    "set-cookie",
    "set-cookies",
    "set-storage",
    "load-session",
    "play-script",
    "control",
    "ai-endpoint-save",
];
const SECRET_KEYS: &[&str] = &["value", "text", "session", "apiKey"];

/// Visits each text that may hold a placeholder.
fn each_slot(call: &mut Call, visit: &mut impl FnMut(&mut String)) {
    fn walk(key: &str, value: &mut Value, visit: &mut impl FnMut(&mut String)) {
        match value {
            Value::String(text) if SECRET_KEYS.contains(&key) => visit(text),
            Value::Array(items) => items.iter_mut().for_each(|item| walk("", item, visit)),
            Value::Object(fields) => fields
                .iter_mut()
                .for_each(|(key, value)| walk(key, value, visit)),
            _ => {}
        }
    }
    if TAKE_SECRETS.contains(&call.operation.name) {
        call.params
            .iter_mut()
            .for_each(|(key, value)| walk(key, value, visit));
    }
}

/// What goes beside a device's job or a command, before the values of its secrets are filled in.
pub fn node_context(call: &Call, operator: &str) -> Option<NodeContext> {
    let secrets = wanted(call);
    let is_needed = call.operation.kind == Kind::Device || !secrets.is_empty();
    is_needed.then(|| NodeContext {
        secrets,
        operator: operator.to_owned(),
        ..NodeContext::default()
    })
}

/// Whether its result has a `private_value`.
pub fn reads_cookies(call: &Call) -> bool {
    ["get-cookies", "save-session"].contains(&call.operation.name)
}

/// The secrets that a browser method or a command's environment names, each with an empty value.
pub fn wanted(call: &Call) -> BTreeMap<String, String> {
    let mut names = BTreeMap::new();
    let mut note = |text: &str| {
        for placeholder in placeholders::find(text) {
            if let Placeholder::Secret(name) = placeholder {
                names.insert(name.to_owned(), String::new());
            }
        }
    };
    if TAKE_SECRETS.contains(&call.operation.name) {
        each_slot(&mut call.clone(), &mut |text| note(text));
    } else if call.operation.name == RUN.name {
        let pairs = call
            .params
            .get("env")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        pairs.filter_map(Value::as_str).for_each(note);
    }
    names
}

/// Takes cookie values, and a script's sensitive text, out of a call. Returns them by name.
pub fn conceal(call: &mut Call) -> BTreeMap<String, String> {
    fn walk(
        action: &str,
        params: &mut crate::operations::Params,
        taken: &mut BTreeMap<String, String>,
    ) {
        let key = match action {
            "set-cookie" => "value",
            "load-session" => "session",
            "ai-endpoint-save" => "apiKey",
            "set-cookies" => "cookies",
            "play-script" => "actions",
            _ if params.get("sensitive").is_some_and(|flag| flag == true) => "text",
            _ => return,
        };
        match params.get_mut(key) {
            Some(Value::String(text))
                if !placeholders::find(text).any(|it| matches!(it, Placeholder::Secret(_))) =>
            {
                let name = format!("{FOR_ONE_JOB}{}", taken.len());
                taken.insert(
                    name.clone(),
                    std::mem::replace(text, placeholders::of_secret(&name)),
                );
            }
            Some(Value::Array(items)) => {
                for item in items.iter_mut().filter_map(Value::as_object_mut) {
                    let inner = item
                        .get("action")
                        .and_then(Value::as_str)
                        .unwrap_or_default()
                        .to_owned();
                    walk(
                        if key == "cookies" {
                            "set-cookie"
                        } else {
                            &inner
                        },
                        item,
                        taken,
                    );
                }
            }
            _ => {}
        }
    }
    let mut taken = BTreeMap::new();
    walk(call.operation.name, &mut call.params, &mut taken);
    taken
}

/// The vault's values that a node has been given since it started.
#[derive(Default)]
pub struct Known {
    /// By value.
    names: BTreeMap<String, String>,
    masker: Masker,
}

impl Known {
    /// Puts the values in place of their names. Without `node_context` no relay sent the call, and
    /// it is left as it is.
    pub fn fill(
        &mut self,
        call: &mut Call,
        node_context: Option<&NodeContext>,
    ) -> Result<(), Problem> {
        let Some(node_context) = node_context else {
            return Ok(());
        };
        if let Some(why) = node_context.withheld.values().next() {
            return Err(Problem::new(ErrorCode::NoSuchSecret, why));
        }
        let mut has_news = false;
        for (name, value) in node_context
            .secrets
            .iter()
            .filter(|(name, _)| !name.starts_with(FOR_ONE_JOB))
        {
            has_news |= self.names.insert(value.clone(), name.clone()).as_ref() != Some(name);
        }
        if has_news {
            self.masker = Masker::of_names(&self.names);
        }
        each_slot(call, &mut |text| {
            *text = placeholders::fill_secrets(text, &node_context.secrets)
        });
        Ok(())
    }

    /// Makes a result fit to leave the node.
    pub fn seal(&self, call: &Call, mut report: Report) -> Report {
        let holds_cookies = reads_cookies(call);
        if self.masker.is_empty() && !holds_cookies {
            return report;
        }
        if let Some(error) = &mut report.error {
            error.message = self.masker.text(&error.message);
        }
        let Ok(mut value) = report.value.parse::<Value>() else {
            return report;
        };
        // A saved sign-in goes back into the vault, and would be no use with holes in it.
        let session = value
            .get_mut("session")
            .filter(|_| holds_cookies)
            .map(Value::take);
        self.mask(&mut value);
        if let Some(session) = session {
            let mut whole = value.clone();
            whole["session"] = session;
            report.private_value = whole.to_string();
        } else if holds_cookies && value["cookies"].is_array() {
            report.private_value = value.to_string();
            let cookies = value["cookies"].as_array_mut().into_iter().flatten();
            cookies
                .filter_map(|cookie| cookie.get_mut("value"))
                .for_each(|value| *value = Value::Null);
            value["valuesWithheld"] = true.into();
        }
        Report {
            value: value.to_string(),
            ..report
        }
    }

    pub fn mask(&self, value: &mut Value) {
        if !self.masker.is_empty() {
            self.masker.all_in(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn call(name: &str, params: Value) -> Call {
        Call::new(name, params.as_object().unwrap().clone()).unwrap()
    }

    #[test]
    fn cookie_values_leave_the_body_and_come_back_unchanged() {
        let steps = json!([
            {"action": "set-cookie", "name": "a", "value": "s3 {{node}}"},
            {"action": "set-cookies", "cookies": [{"name": "b", "value": "s3"}]},
            {"action": "fill", "sensitive": true, "text": "s3"},
            {"action": "fill", "selector": "a", "value": "{{label:x}}"},
        ]);
        let original = call("play-script", json!({"actions": steps}));
        let mut sent = original.clone();
        let secrets = conceal(&mut sent);
        assert!(!format!("{:?}", sent.params).contains("s3"));
        assert!(wanted(&sent).keys().eq(secrets.keys()));
        Known::default()
            .fill(
                &mut sent,
                Some(&NodeContext {
                    secrets,
                    ..NodeContext::default()
                }),
            )
            .unwrap();
        assert_eq!(sent.params, original.params);
    }

    #[test]
    fn only_what_is_entered_can_name_a_secret() {
        assert!(wanted(&call("navigate", json!({"url": "http://a/{{secret:pw}}"}))).is_empty());
        assert!(
            wanted(&call(
                "fill",
                json!({"selector": "{{secret:pw}}", "value": ""})
            ))
            .is_empty()
        );
    }
}
