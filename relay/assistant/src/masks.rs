//! Keeps the values of secrets from the model.

use std::cmp::Reverse;

use drover_proto::{change::placeholders, ids::Id, text::inert};
use serde_json::Value;

pub(crate) const FOREIGN: &str = "[a secret of another conversation]";
/// A shorter line of a secret would mask ordinary words.
const MIN_BYTES: usize = 6;

/// What to look for, longest first, and what to put in its place.
pub(crate) struct Masks(Vec<(String, String)>);

/// The vault's name for a secret that a conversation has generated.
pub(crate) fn scoped(conversation: &str, name: &str) -> String {
    format!("{conversation}_{name}")
}

pub(crate) fn is_foreign(conversation: &str, name: &str) -> bool {
    let owner = name.split_at_checked(conversation.len()).filter(|(_, rest)| rest.starts_with('_'));
    owner.is_some_and(|(owner, _)| owner != conversation && Id::Conversation.fits(owner))
}

impl Masks {
    pub(crate) fn new(conversation: &str, secrets: Vec<(String, String)>) -> Self {
        let mut all = Vec::new();
        for (name, value) in secrets {
            let placeholder = placeholders::of_secret(&name);
            let shown = if is_foreign(conversation, &name) { FOREIGN.to_owned() } else { placeholder.clone() };
            // Output is indented line by line, and may be JSON or have its control characters spelled out.
            for part in value.lines().map(str::trim).chain([value.as_str()]).filter(|part| part.len() >= MIN_BYTES) {
                let quoted = Value::from(part).to_string();
                let forms = [part.to_owned(), inert(part), quoted[1..quoted.len() - 1].to_owned()];
                all.extend(forms.map(|form| (form, shown.clone())));
            }
            all.extend((shown != placeholder).then_some((placeholder, shown)));
        }
        all.sort_by(|(a, _), (b, _)| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        all.dedup_by(|(a, _), (b, _)| a == b);
        Self(all)
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        let mask = |text: String, (value, shown): &(String, String)| {
            if text.contains(value) { text.replace(value, shown) } else { text }
        };
        self.0.iter().fold(text.to_owned(), mask)
    }

    pub(crate) fn apply_within(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.apply(text).into(),
            Value::Array(items) => items.iter().map(|item| self.apply_within(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, value)| (self.apply(key), self.apply_within(value))).collect()
            }
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const HERE: &str = "c_000000000001";

    #[test]
    fn another_conversations_secret_is_not_even_named() {
        let secrets = [
            (scoped(HERE, "a"), "first value"),
            (scoped("c_000000000002", "b"), "second value"),
            ("c_d".into(), "third value"),
        ];
        let masks = Masks::new(HERE, secrets.map(|(name, value)| (name, value.to_owned())).into());
        assert_eq!(
            masks.apply("first value, second value, {{secret:c_000000000002_b}}, third value"),
            format!("{{{{secret:{HERE}_a}}}}, {FOREIGN}, {FOREIGN}, {{{{secret:c_d}}}}")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_line_of_a_secret_survives_indenting_or_quoting(lines in prop::collection::vec("[A-Z]{6}[\"\\\\é\x1b]{0,3}[A-Z]{2}", 1..4)) {
            let value = lines.join("\n");
            let masks = Masks::new(HERE, vec![("k".into(), value.clone())]);
            for shown in [value.replace('\n', "\n  "), inert(&value), Value::from(value.as_str()).to_string()] {
                let masked = masks.apply(&format!("key={shown};"));
                prop_assert!(!masked.contains(|c: char| c.is_ascii_uppercase()), "{}", masked);
            }
        }
    }
}
