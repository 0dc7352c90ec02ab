//! Keeps the values of secrets from the model.

use drover_ops::{change::placeholders, mask::Masker};
use drover_proto::ids::Id;
use serde_json::Value;

pub(crate) const FOREIGN: &str = "[a secret of another conversation]";

/// Replaces each secret's value with its placeholder.
pub(crate) struct Masks(Masker);

/// Returns the vault's name for a secret that a conversation has generated.
pub(crate) fn scoped(conversation: &str, name: &str) -> String {
    format!("{conversation}_{name}")
}

/// Says whether another conversation has generated the secret with this name.
pub(crate) fn is_foreign(conversation: &str, name: &str) -> bool {
    let owner = name
        .split_at_checked(conversation.len())
        .filter(|(_, rest)| rest.starts_with('_'));
    owner.is_some_and(|(owner, _)| owner != conversation && Id::Conversation.fits(owner))
}

impl Masks {
    pub(crate) fn new(conversation: &str, secrets: Vec<(String, String)>) -> Self {
        let mut labelled = Vec::new();
        for (name, value) in secrets {
            let placeholder = placeholders::of_secret(&name);
            if is_foreign(conversation, &name) {
                labelled.extend([
                    (value, FOREIGN.to_owned()),
                    (placeholder, FOREIGN.to_owned()),
                ]);
            } else {
                labelled.push((value, placeholder));
            }
        }
        Self(Masker::new(labelled))
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        self.0.text(text)
    }

    /// Masks every string in a JSON value.
    pub(crate) fn apply_within(&self, value: &Value) -> Value {
        let mut masked = value.clone();
        self.0.all_in(&mut masked);
        masked
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::text::inert;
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
        let masks = Masks::new(
            HERE,
            secrets.map(|(name, value)| (name, value.to_owned())).into(),
        );
        assert_eq!(
            masks.apply("first value, second value, {{secret:c_000000000002_b}}, third value"),
            format!("{{{{secret:{HERE}_a}}}}, {FOREIGN}, {FOREIGN}, {{{{secret:c_d}}}}")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_line_of_a_secret_survives_indenting_or_quoting(
            lines in prop::collection::vec("[A-Z]{6}[\"\\\\é\x1b]{0,3}[A-Z]{2}", 1..4),
        ) {
            let value = lines.join("\n");
            let masks = Masks::new(HERE, vec![("k".into(), value.clone())]);
            let quoted = Value::from(value.as_str()).to_string();
            for shown in [value.replace('\n', "\n  "), inert(&value), quoted] {
                let masked = masks.apply(&format!("key={shown};"));
                prop_assert!(!masked.contains(|c: char| c.is_ascii_uppercase()), "{}", masked);
            }
        }
    }
}
