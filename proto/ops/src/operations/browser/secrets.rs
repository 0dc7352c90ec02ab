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
    change::placeholders,
    mask::{Masker, without_url_passwords},
    operations::{Call, Hidden, Params, ParamsExt, browser, browser::typed},
};

/// How the names of the secrets that last for one job begin. No name in the vault has a dot.
pub const FOR_ONE_JOB: &str = "job.";
/// How the vault's names for saved sign-ins begin.
pub const SESSION: &str = "session_";

/// The keys, at any depth, of the text that a method with [`Hidden::EnteredSecrets`] enters.
const ENTERED_KEYS: &[&str] = &["value", "text", "session", "apiKey"];

fn hides(call: &Call, hidden: Hidden) -> bool {
    call.operation.hides.contains(&hidden)
}

/// Visits each text that may hold a placeholder.
fn visit_entered_texts(params: &mut Params, visit: &mut impl FnMut(&mut String)) {
    typed::visit_texts(params, None, &mut |key, text| {
        if ENTERED_KEYS.contains(&key) {
            visit(text);
        }
    });
}

/// What goes beside a device's job or a command, before the values of its secrets are filled in.
pub fn node_context(call: &Call, operator: &str) -> Option<NodeContext> {
    let secrets = named_secrets(call);
    let is_needed = call.operation.kind == Kind::Device || !secrets.is_empty();
    is_needed.then(|| NodeContext {
        secrets,
        operator: operator.to_owned(),
        ..NodeContext::default()
    })
}

pub fn reads_cookies(call: &Call) -> bool {
    hides(call, Hidden::CookiesInResult)
}

/// The secrets that a browser method or a command's environment names, each with an empty value.
pub fn named_secrets(call: &Call) -> BTreeMap<String, String> {
    let mut names = BTreeMap::new();
    let mut note = |text: &str| {
        for name in placeholders::secret_names(text) {
            names.insert(name.to_owned(), String::new());
        }
    };
    if hides(call, Hidden::EnteredSecrets) {
        visit_entered_texts(&mut call.params.clone(), &mut |text| note(text));
    }
    if hides(call, Hidden::EnvSecrets) {
        for pair in call.params.texts("env") {
            note(pair);
        }
    }
    names
}

/// Whether it names a secret that only the vault can give. A device's job may bring its own.
pub(crate) fn needs_vault(call: &Call) -> bool {
    let is_own = |name: &str| call.operation.kind == Kind::Device && name.starts_with(FOR_ONE_JOB);
    named_secrets(call).keys().any(|name| !is_own(name))
}

/// Takes cookie values, and a script's sensitive text, out of a call. Returns them by name.
pub fn conceal(call: &mut Call) -> BTreeMap<String, String> {
    let mut taken = BTreeMap::new();
    conceal_in(&mut call.params, call.operation.hides, &mut taken);
    taken
}

fn conceal_in(params: &mut Params, hides: &[Hidden], taken: &mut BTreeMap<String, String>) {
    for hidden in hides {
        match hidden {
            Hidden::Param(name) => conceal_text(params, name, taken),
            Hidden::CookieValues => {
                for cookie in objects_mut(params, "cookies") {
                    conceal_text(cookie, "value", taken);
                }
            }
            Hidden::InSteps => {
                for step in objects_mut(params, "actions") {
                    if let Some(method) = browser::find(step.text("action")) {
                        conceal_in(step, method.hides, taken);
                    }
                    if step.flag("sensitive") {
                        conceal_text(step, "text", taken);
                    }
                }
            }
            Hidden::EnteredSecrets
            | Hidden::EnvSecrets
            | Hidden::CookiesInResult
            | Hidden::TrafficInResult
            | Hidden::Typed(_)
            | Hidden::FromSummary(_) => {}
        }
    }
}

/// Puts a placeholder in the place of a text, unless that names a secret already.
fn conceal_text(params: &mut Params, key: &str, taken: &mut BTreeMap<String, String>) {
    if let Some(Value::String(text)) = params.get_mut(key)
        && !placeholders::names_a_secret(text)
    {
        let name = format!("{FOR_ONE_JOB}{}", taken.len());
        let value = std::mem::replace(text, placeholders::of_secret(&name));
        taken.insert(name, value);
    }
}

fn objects_mut<'a>(params: &'a mut Params, key: &str) -> impl Iterator<Item = &'a mut Params> {
    let items = params.get_mut(key).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter_map(Value::as_object_mut)
}

/// The vault's values that a node has been given since it started.
#[derive(Default)]
pub struct KnownSecrets {
    /// The key is the secret's value.
    names: BTreeMap<String, String>,
    masker: Masker,
}

impl KnownSecrets {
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
        let mut has_learnt = false;
        for (name, value) in &node_context.secrets {
            if !name.starts_with(FOR_ONE_JOB) {
                let earlier_name = self.names.insert(value.clone(), name.clone());
                has_learnt |= earlier_name.as_ref() != Some(name);
            }
        }
        if has_learnt {
            self.masker = Masker::of_names(&self.names);
        }
        if hides(call, Hidden::EnteredSecrets) {
            visit_entered_texts(&mut call.params, &mut |text| {
                *text = placeholders::fill_secrets(text, &node_context.secrets);
            });
        }
        Ok(())
    }

    /// Makes a result fit to leave the node.
    pub fn seal(&self, call: &Call, report: Report) -> Report {
        let mut report = self.without_secrets(call, report);
        typed::withhold_traffic(call.operation, &mut report);
        report
    }

    fn without_secrets(&self, call: &Call, mut report: Report) -> Report {
        let holds_cookies = reads_cookies(call);
        if let Some(error) = &mut report.error {
            error.message = self.masker.text(&without_url_passwords(&error.message));
        }
        let has_url_password = without_url_passwords(&report.value) != report.value;
        if self.masker.is_empty() && !holds_cookies && !has_url_password {
            return report;
        }
        // A report that has no value has nothing more to mask.
        let Ok(mut value) = report.value.parse::<Value>() else {
            return report;
        };
        // A saved sign-in goes back into the vault, and would be no use with holes in it.
        let session = value
            .get_mut("session")
            .filter(|_| holds_cookies)
            .map(Value::take);
        self.mask(&mut value);
        if let Value::Object(fields) = &mut value {
            typed::hide_url_passwords(call.operation, fields);
        }
        if let Some(session) = session {
            let mut whole = value.clone();
            whole["session"] = session;
            report.private_value = whole.to_string();
        } else if holds_cookies && value["cookies"].is_array() {
            report.private_value = value.to_string();
            for cookie in value["cookies"].as_array_mut().into_iter().flatten() {
                if let Some(cookie_value) = cookie.get_mut("value") {
                    *cookie_value = Value::Null;
                }
            }
            value["valuesWithheld"] = true.into();
        }
        Report {
            value: value.to_string(),
            ..report
        }
    }

    /// Does the same for a result from one of Kelpie's apps.
    pub fn seal_from_app(&self, call: &Call, report: Report) -> Report {
        let mut report = self.seal(call, report);
        typed::withhold_echo(call.operation, &mut report);
        report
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
        assert!(named_secrets(&sent).keys().eq(secrets.keys()));
        KnownSecrets::default()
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
        assert!(
            named_secrets(&call("navigate", json!({"url": "http://a/{{secret:pw}}"}))).is_empty()
        );
        assert!(
            named_secrets(&call(
                "fill",
                json!({"selector": "{{secret:pw}}", "value": ""})
            ))
            .is_empty()
        );
    }
}
