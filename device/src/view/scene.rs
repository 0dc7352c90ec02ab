//! What surrounds a view's picture: the tabs, a dialog, and the ends of the active tab's logs.

use std::sync::Arc;

use drover_host::mutex::lock;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    browser::shown_address,
    state::DeviceState,
    tab::{Tab, logs::Logs},
};

/// With these a scene fits in a frame, whatever its characters are.
const LOG_ENTRIES: usize = 50;
const MAX_CHARS: usize = 240;
const MAX_ADDRESS_CHARS: usize = 2048;

pub async fn describe(device: &DeviceState, with_logs: bool) -> Value {
    let tabs = device.browser.viewed_tabs();
    let active = device.browser.active();
    let mut scene = json!({"tabs": join_all(tabs.iter().map(label)).await});
    let mut address = Value::Null;
    let mut dialog = Value::Null;
    if let Some(tab) = active {
        let state = tab.state();
        address = shown_address(state.url).into();
        dialog = json!(state.dialog);
        scene["tab"] = tab.id.as_str().into();
        scene["loading"] = state.loading.into();
        let frame = tab.latest_frame.borrow().clone();
        scene["size"] = frame.map(|frame| json!([frame.width, frame.height])).into();
        if with_logs {
            add_logs(&mut scene, &tab.logs());
        }
    }
    // Secrets are masked first, since half of a secret would not be found.
    for (value, max_chars) in [
        (&mut scene, MAX_CHARS),
        (&mut address, MAX_ADDRESS_CHARS),
        (&mut dialog, usize::MAX),
    ] {
        lock(&device.secrets).mask(value);
        shorten(value, max_chars);
    }
    scene["url"] = address;
    scene["dialog"] = dialog;
    scene
}

fn add_logs(scene: &mut Value, logs: &Logs) {
    scene["counts"] =
        json!({"network": logs.requests.iter().count(), "console": logs.console.iter().count()});
    let mut requests = Vec::new();
    for (index, request) in logs.requests.iter().rev().take(LOG_ENTRIES) {
        requests.push(json!({
            "index": index, "method": request.method, "url": request.url, "status": request.status,
            "error": request.error.as_ref().map(|error| &error.text), "ms": request.duration,
        }));
    }
    scene["network"] = requests.into();
    let mut messages = Vec::new();
    for (index, message) in logs.console.newest().take(LOG_ENTRIES) {
        messages.push(json!({
            "index": index, "level": message["level"], "text": message["text"],
            "time": message["timestamp"],
        }));
    }
    scene["console"] = messages.into();
}

/// The browser knows it even when the page does not answer. A tab that is closing has none.
async fn label(tab: &Arc<Tab>) -> Value {
    json!({"id": tab.id, "title": tab.driver.label().await.unwrap_or_default()})
}

fn shorten(value: &mut Value, max_chars: usize) {
    match value {
        Value::String(text) => {
            if let Some((end, _)) = text.char_indices().nth(max_chars) {
                text.replace_range(end.., "…");
            }
        }
        Value::Array(items) => {
            for item in items {
                shorten(item, max_chars);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                shorten(field, max_chars);
            }
        }
        _ => {}
    }
}
