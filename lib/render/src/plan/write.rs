//! Writes a plan that reads back as itself.

use drover_ops::{change::StepKind, operations::Params};
use drover_proto::text::{inert_json, is_active};
use serde_json::Value;

/// `document` is a plan as JSON: its settings, and `steps`.
pub fn to_yaml(document: &Params) -> String {
    let settings = document.iter().filter(|(key, _)| *key != "steps");
    let mut text: String = settings
        .map(|(key, value)| format!("{key}: {}\n", render(value, "  ")))
        .collect();
    text += "steps:\n";
    for step in document
        .get("steps")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_object)
    {
        let kind = step.get("step").and_then(Value::as_str).unwrap_or_default();
        let subject = StepKind::named(kind)
            .and_then(|kind| kind.fields.first())
            .map_or("", |field| field.name);
        let value = step
            .get(subject)
            .map(|value| format!(" {}", render(value, "      ")))
            .unwrap_or_default();
        text += &format!("  - {kind}:{value}\n");
        let others = step
            .iter()
            .filter(|(key, _)| !["step", subject].contains(&key.as_str()));
        text.extend(others.map(|(key, value)| format!("    {key}: {}\n", render(value, "      "))));
    }
    text
}

fn render(value: &Value, indent: &str) -> String {
    let is_odd = |c: char| {
        is_active(c) && c != '\n' && c != '\t'
            || matches!(
                c,
                '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
    };
    let is_plain = |text: &str| {
        let fits = |c: char| c.is_ascii_alphanumeric() || "/._- ".contains(c);
        text.starts_with(|c: char| c == '/' || c.is_ascii_alphabetic())
            && text.chars().all(fits)
            && !text.ends_with(' ')
            && text != "null"
    };
    match value {
        Value::Array(items) => {
            format!(
                "[{}]",
                items
                    .iter()
                    .map(|item| inert_json(&item.to_string()))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Value::String(text) if is_plain(text) => text.clone(),
        Value::String(text) => match text.strip_suffix('\n') {
            Some(body) if body.trim() == body && !body.is_empty() && !body.contains(is_odd) => {
                let lines = body.split('\n').map(|line| {
                    if line.is_empty() {
                        "\n".to_owned()
                    } else {
                        format!("\n{indent}{line}")
                    }
                });
                ["|".to_owned()].into_iter().chain(lines).collect()
            }
            // A JSON string is a YAML one too.
            _ => inert_json(&value.to_string()),
        },
        other => other.to_string(),
    }
}
