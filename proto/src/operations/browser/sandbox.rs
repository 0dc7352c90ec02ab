//! Which calls stay inside a model's own tabs.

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

pub fn holds(call: &Call) -> bool {
    let name = call.operation.name;
    let is_grouped = GROUPS.iter().flat_map(|group| group.operations()).any(|it| it.name == name);
    (is_grouped && !BUT.contains(&name) || ALSO.contains(&name))
        && !call.params.contains_key("partition")
        && !may_paste(call)
}

/// All tabs share one clipboard.
fn may_paste(call: &Call) -> bool {
    let own = Value::Object(call.params.clone());
    let params = own.pointer("/request/params").unwrap_or(&own);
    let is_held = params["modifiers"].as_array().is_some_and(|held| !held.is_empty());
    let pastes = |key: &str| {
        let key = key.to_ascii_lowercase();
        key.contains("insert") || key.contains("paste") || key.trim().ends_with('v') && (is_held || key.len() > 1)
    };
    ["key", "code"].iter().filter_map(|name| params[name].as_str()).any(pastes) || params["button"] == "middle"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_device_keeps_for_its_people_is_outside() {
        let press = |key: &str| json!({"request": {"method": "page.press", "params": {"key": key}}});
        for (name, params, inside) in [
            ("navigate", json!({"url": "a"}), true),
            ("press-key", json!({"key": "v"}), true),
            ("control", press("Enter"), true),
            ("control", press("Control+V"), false),
            ("press-key", json!({"key": "v", "modifiers": ["Control"]}), false),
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
