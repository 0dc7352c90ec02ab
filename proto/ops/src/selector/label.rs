//! The terms that narrow a selection by a label or a fact: `role=web|db` and `cores>=4`.

use std::cmp::Ordering;

use drover_proto::{facts::Fact, ids::Id, names::is_name_char, v1::Outcome};
use wildmatch::WildMatch;

use super::candidate::Candidate;

/// Longer signs come first, since `>` also starts `>=`.
const COMPARISONS: [(&str, &[Ordering]); 4] = [
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater]),
    ("<", &[Ordering::Less]),
];

#[derive(Debug)]
pub(super) enum LabelTest {
    /// The label fits one of the values. On a node without that label, a fact of its name counts.
    OneOf { key: String, values: Vec<WildMatch> },
    Compare {
        fact: Fact,
        wanted: &'static [Ordering],
        amount: u64,
    },
}

impl LabelTest {
    /// `rest` starts with the sign that follows the key. Both are in lower case.
    pub(super) fn parse(key: &str, rest: &str) -> Result<Self, String> {
        for (sign, wanted) in COMPARISONS {
            if let Some(amount) = rest.strip_prefix(sign) {
                let fact = Fact::named(key)
                    .filter(|fact| fact.is_amount())
                    .ok_or("only `cores`, `memory` and `uptime` can be compared")?;
                let amount = fact.parse_amount(amount.trim())?;
                return Ok(Self::Compare {
                    fact,
                    wanted,
                    amount,
                });
            }
        }
        let values = rest.strip_prefix('=').unwrap_or(rest).split('|');
        Ok(Self::OneOf {
            key: key.to_owned(),
            values: values
                .map(|value| parse_value(key, value.trim()))
                .collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn key(&self) -> &str {
        match self {
            Self::OneOf { key, .. } => key,
            Self::Compare { fact, .. } => fact.name(),
        }
    }

    pub(super) fn values(&self) -> Vec<String> {
        match self {
            Self::OneOf { values, .. } => values.iter().map(WildMatch::pattern).collect(),
            Self::Compare { .. } => Vec::new(),
        }
    }

    /// Whether only the node's report of its machine can answer it.
    pub(super) fn asks_machine(&self, node: &impl Candidate) -> bool {
        match self {
            Self::OneOf { key, .. } => {
                node.label(key).is_none()
                    && Fact::named(key).is_some_and(|fact| fact != Fact::LinkedFrom)
            }
            Self::Compare { .. } => true,
        }
    }

    pub(super) fn holds_for(&self, node: &impl Candidate) -> bool {
        match self {
            Self::OneOf { key, values } => {
                let fits = |actual: &str| values.iter().any(|value| value.matches(actual));
                match node.label(key) {
                    Some(actual) => fits(actual),
                    None => Fact::named(key)
                        .is_some_and(|fact| node.facts().words(fact).iter().any(|word| fits(word))),
                }
            }
            Self::Compare {
                fact,
                wanted,
                amount,
            } => node
                .facts()
                .amount(*fact)
                .is_some_and(|actual| wanted.contains(&actual.cmp(amount))),
        }
    }
}

fn parse_value(key: &str, value: &str) -> Result<WildMatch, String> {
    if key.is_empty() || value.is_empty() {
        return Err("a label needs a key and a value (is a variable unset?)".into());
    }
    let also_allowed = if Fact::named(key).is_some() {
        "*?:+~"
    } else {
        "*?"
    };
    if !key.chars().all(is_name_char)
        || !value
            .chars()
            .all(|c| is_name_char(c) || also_allowed.contains(c))
    {
        return Err(
            "labels use A-Z a-z 0-9 . _ -, with * ? and | in values; separate parts with commas"
                .into(),
        );
    }
    if key == "job" && !Id::Job.fits(value) {
        return Err("that is not a job's id; `drover jobs` lists them".into());
    }
    let value = WildMatch::new_case_insensitive(value);
    let choices: &[&str] = match key {
        "kind" => &["server", "device"],
        "state" => &["ready", "busy", "paused", "offline"],
        "outcome" => &Outcome::ALL.map(Outcome::name),
        _ => &[],
    };
    if !choices.is_empty() && !choices.iter().any(|choice| value.matches(choice)) {
        return Err(format!("`{key}` is one of {}", choices.join(", ")));
    }
    Ok(value)
}
