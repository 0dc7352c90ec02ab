//! A call of the model, as the rest of a turn sees it.

use serde_json::Value;

/// A call of the model that has its card in the conversation.
pub(super) struct Action {
    /// This is the number of the card's entry.
    pub(super) number: u32,
    pub(super) tool: String,
    /// These are masked, and lack the call's reason.
    pub(super) arguments: Value,
}

impl Action {
    /// An argument that is missing, or is no text, reads as empty.
    pub(super) fn text(&self, name: &str) -> &str {
        self.arguments[name].as_str().unwrap_or_default()
    }
}

/// Returns a call's arguments without nulls and without its reason, which are no part of what it
/// does.
pub(super) fn without_reason(arguments: &Value) -> Value {
    let mut arguments = arguments.clone();
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|key, value| key != "reason" && !value.is_null());
    }
    arguments
}
