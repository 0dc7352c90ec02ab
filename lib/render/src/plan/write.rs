//! Writes a plan that reads back as itself.

use drover_ops::{change::StepKind, operations::Params};
use drover_proto::text::{inert_json, is_active};
use serde_json::Value;

/// `document` is a plan as JSON: its settings, and `steps`.
pub fn to_yaml(document: &Params) -> String {
    let mut text = String::new();
    for (key, value) in document.iter().filter(|(key, _)| *key != "steps") {
        text += &format!("{key}: {}\n", render(value, "  "));
    }
    text += "steps:\n";
    if let Some(Value::Array(steps)) = document.get("steps") {
        text.extend(steps.iter().filter_map(Value::as_object).map(render_step));
    }
    text
}

fn render_step(step: &Params) -> String {
    let kind = step.get("step").and_then(Value::as_str).unwrap_or_default();
    let subject = StepKind::named(kind)
        .and_then(|kind| kind.fields.first())
        .map_or("", |field| field.name);
    let mut text = match step.get(subject) {
        Some(value) => format!("  - {kind}: {}\n", render(value, "      ")),
        None => format!("  - {kind}:\n"),
    };
    for (key, value) in step {
        if key != "step" && key != subject {
            text += &format!("    {key}: {}\n", render(value, "      "));
        }
    }
    text
}

fn render(value: &Value, indent: &str) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<String> = items
                .iter()
                .map(|item| inert_json(&item.to_string()))
                .collect();
            format!("[{}]", items.join(", "))
        }
        Value::String(text) if needs_no_quotes(text) => text.clone(),
        // A JSON string is a YAML one too.
        Value::String(text) => {
            as_block(text, indent).unwrap_or_else(|| inert_json(&value.to_string()))
        }
        other => other.to_string(),
    }
}

fn needs_no_quotes(text: &str) -> bool {
    text.starts_with(|c: char| c == '/' || c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/._- ".contains(c))
        && !text.ends_with(' ')
        && text != "null"
}

/// Writes a text after `|`, if it would read back as itself from there.
fn as_block(text: &str, indent: &str) -> Option<String> {
    let body = text.strip_suffix('\n')?;
    if body.is_empty() || body.trim() != body || body.contains(needs_escape) {
        return None;
    }
    let mut block = "|".to_owned();
    for line in body.split('\n') {
        block.push('\n');
        if !line.is_empty() {
            block.extend([indent, line]);
        }
    }
    Some(block)
}

fn needs_escape(c: char) -> bool {
    is_active(c) && c != '\n' && c != '\t'
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}
