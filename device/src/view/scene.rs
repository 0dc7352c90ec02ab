//! What surrounds a view's picture: the tabs, a dialog, and the ends of the active tab's logs.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{DeviceState, browser::shown_address, mutex::lock, tab::Tab};

/// With these a scene fits in a frame, whatever its characters are.
const LOG_ENTRIES: usize = 50;
const MAX_CHARS: usize = 240;
const MAX_ADDRESS_CHARS: usize = 2048;

pub async fn describe(core: &DeviceState, with_logs: bool) -> Value {
    let (tabs, active) = (core.browser.viewed_tabs(), core.browser.active());
    let mut scene = json!({"tabs": join_all(tabs.iter().map(label)).await});
    let (mut address, mut dialog) = (Value::Null, Value::Null);
    if let Some(tab) = active {
        let state = tab.state();
        address = shown_address(state.url).into();
        (scene["tab"], scene["loading"], dialog) =
            (json!(tab.id), json!(state.loading), json!(state.dialog));
        scene["size"] = tab
            .latest_frame
            .borrow()
            .as_ref()
            .map(|still| json!([still.width, still.height]))
            .into();
        if with_logs {
            let logs = tab.logs();
            scene["counts"] = json!({"network": logs.requests.iter().count(), "console": logs.console.iter().count()});
            let requests = logs.requests.iter().rev().take(LOG_ENTRIES);
            scene["network"] = requests.map(|(index, it)| json!({"index": index, "method": it.method, "url": it.url, "status": it.status, "error": it.error.as_ref().map(|error| &error.text), "ms": it.duration})).collect();
            let messages = logs.console.newest().take(LOG_ENTRIES);
            scene["console"] = messages.map(|(index, it)| json!({"index": index, "level": it["level"], "text": it["text"], "time": it["timestamp"]})).collect();
        }
    }
    // Masked first, since half of a secret would not be found.
    for (value, max_chars) in [
        (&mut scene, MAX_CHARS),
        (&mut address, MAX_ADDRESS_CHARS),
        (&mut dialog, usize::MAX),
    ] {
        lock(&core.secrets).mask(value);
        shorten(value, max_chars);
    }
    (scene["url"], scene["dialog"]) = (address, dialog);
    scene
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
        Value::Array(items) => items.iter_mut().for_each(|item| shorten(item, max_chars)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| shorten(field, max_chars)),
        _ => {}
    }
}
