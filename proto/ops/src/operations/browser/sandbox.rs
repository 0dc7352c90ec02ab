//! Which calls go to a model's own tabs, and which of those stay inside them.

use serde_json::Value;

use crate::operations::{Call, ModelScope, Params, ParamsExt};

/// Whether the call means a model's own tabs, unless the model asks for the device's.
pub fn targets_own_tabs(call: &Call) -> bool {
    scope(call) != ModelScope::WholeNode
}

/// Whether it also reaches nothing but those tabs.
pub fn stays_in_own_tabs(call: &Call) -> bool {
    match scope(call) {
        ModelScope::OwnTabs => true,
        ModelScope::OwnTabsUnlessPasting => !may_paste(&call.params),
        ModelScope::OwnTabsAndBeyond | ModelScope::WholeNode => false,
    }
}

/// A partition is the device's, whichever method names it.
fn scope(call: &Call) -> ModelScope {
    if call.params.contains_key("partition") {
        ModelScope::WholeNode
    } else {
        call.operation.model_scope
    }
}

fn may_paste(params: &Params) -> bool {
    // A browser-control request has its keys and buttons further in.
    let in_request = params
        .get("request")
        .and_then(|request| request.get("params"));
    let params = in_request.and_then(Value::as_object).unwrap_or(params);
    let has_modifiers = !params.list("modifiers").is_empty();
    let pastes = |key: &str| {
        let key = key.to_ascii_lowercase();
        key.contains("insert")
            || key.contains("paste")
            || key.trim().ends_with('v') && (has_modifiers || key.len() > 1)
    };
    pastes(params.text("key")) || pastes(params.text("code")) || params.text("button") == "middle"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_on_a_tab_goes_to_the_models_own_even_if_it_reaches_further() {
        for (name, params, expected) in [
            ("set-cookie", json!({"name": "a", "value": "b"}), true),
            ("load-session", json!({"session": "a"}), true),
            (
                "press-key",
                json!({"key": "v", "modifiers": ["Control"]}),
                true,
            ),
            ("get-cookies", json!({"partition": "work"}), false),
            ("history-list", json!({}), false),
        ] {
            let call = Call::new(name, params.as_object().unwrap().clone()).unwrap();
            assert_eq!(
                (targets_own_tabs(&call), stays_in_own_tabs(&call)),
                (expected, false),
                "{name} {params}"
            );
        }
    }

    #[test]
    fn the_key_of_a_storage_entry_is_no_key_that_pastes() {
        for key in ["nav", "env", "lastInsertId"] {
            let params = json!({"key": key});
            let call = Call::new("get-storage", params.as_object().unwrap().clone()).unwrap();
            assert!(targets_own_tabs(&call) && stays_in_own_tabs(&call), "{key}");
        }
    }

    #[test]
    fn what_a_device_keeps_for_its_people_is_outside() {
        let press =
            |key: &str| json!({"request": {"method": "page.press", "params": {"key": key}}});
        for (name, params, inside) in [
            ("navigate", json!({"url": "a"}), true),
            ("press-key", json!({"key": "v"}), true),
            ("control", press("Enter"), true),
            ("control", press("Control+V"), false),
            (
                "press-key",
                json!({"key": "v", "modifiers": ["Control"]}),
                false,
            ),
            ("new-tab", json!({"partition": "work"}), false),
            ("get-cookies", json!({}), false),
            ("history-list", json!({}), false),
            ("get-clipboard", json!({}), false),
            ("ai-infer", json!({}), false),
        ] {
            assert_eq!(
                stays_in_own_tabs(&Call::new(name, params.as_object().unwrap().clone()).unwrap()),
                inside,
                "{name} {params}"
            );
        }
    }
}
