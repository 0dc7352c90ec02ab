//! Which calls go to a model's own tabs, and which of those stay inside them.

use serde_json::Value;

use super::{Group, acting, logs, presenting, reading, shell};
use crate::operations::Call;

const GROUPS: [&Group; 11] = [
    &acting::NAVIGATION,
    &acting::INTERACTION,
    &acting::SCROLLING,
    &reading::DOM,
    &reading::SEMANTIC,
    &reading::SCREENSHOTS,
    &shell::FRAMES_AND_DIALOGS,
    &shell::VIEWPORT,
    &logs::CONSOLE,
    &logs::NETWORK,
    &presenting::OVERLAYS,
];
const BUT: [&str; 2] = ["set-tap-calibration", "set-fullscreen"];
const ALSO: [&str; 11] = [
    "get-tabs",
    "new-tab",
    "switch-tab",
    "close-tab",
    "close-browser",
    "get-storage",
    "set-storage",
    "clear-storage",
    "control",
    "get-device-info",
    "get-capabilities",
];

/// These act on a tab or on its store, and also reach what a person should agree to first, such as
/// a sign-in.
const REACHING_FURTHER: [&str; 14] = [
    "get-cookies",
    "set-cookie",
    "set-cookies",
    "delete-cookies",
    "clear-cookies",
    "save-session",
    "load-session",
    "download",
    "play-script",
    "ai-infer",
    "present",
    "set-fullscreen",
    // Only where they may paste.
    "press-key",
    "control",
];

/// Whether the call means a model's own tabs, unless the model asks for the device's.
pub fn receives(call: &Call) -> bool {
    holds(call)
        || REACHING_FURTHER.contains(&call.operation.name) && !call.params.contains_key("partition")
}

/// Whether it also reaches nothing but those tabs.
pub fn holds(call: &Call) -> bool {
    let name = call.operation.name;
    let is_grouped = GROUPS
        .iter()
        .flat_map(|group| group.operations())
        .any(|it| it.name == name);
    (is_grouped && !BUT.contains(&name) || ALSO.contains(&name))
        && !call.params.contains_key("partition")
        && !may_paste(call)
}

/// All tabs share one clipboard.
fn may_paste(call: &Call) -> bool {
    let own = Value::Object(call.params.clone());
    let params = own.pointer("/request/params").unwrap_or(&own);
    let is_held = params["modifiers"]
        .as_array()
        .is_some_and(|held| !held.is_empty());
    let pastes = |key: &str| {
        let key = key.to_ascii_lowercase();
        key.contains("insert")
            || key.contains("paste")
            || key.trim().ends_with('v') && (is_held || key.len() > 1)
    };
    ["key", "code"]
        .iter()
        .filter_map(|name| params[name].as_str())
        .any(pastes)
        || params["button"] == "middle"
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
                (receives(&call), holds(&call)),
                (expected, false),
                "{name} {params}"
            );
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
                holds(&Call::new(name, params.as_object().unwrap().clone()).unwrap()),
                inside,
                "{name} {params}"
            );
        }
    }
}
