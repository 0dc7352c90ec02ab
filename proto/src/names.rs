//! The rules for node names and labels.

use std::collections::BTreeMap;

use crate::{
    ids::Id,
    limits::{MAX_LABELS, MAX_NAME_CHARS},
    v1::Problem,
};

/// Labels that the relay works out, and words that selectors reserve.
pub const BUILT_IN_LABELS: [&str; 6] = ["kind", "platform", "os", "state", "job", "outcome"];

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

/// The nearest thing to `text` that fits the alphabet and length of names.
pub fn coerce(text: &str) -> String {
    let fitted = text.chars().map(|c| if is_name_char(c) { c } else { '-' });
    fitted
        .skip_while(|c| !c.is_ascii_alphanumeric())
        .take(MAX_NAME_CHARS)
        .collect()
}

/// The name of a node whose default name was taken: that name, and the random part of its id.
pub fn with_suffix(wanted: &str, id: &str) -> String {
    let suffix = id.trim_start_matches("n_");
    format!(
        "{wanted:.room$}-{suffix}",
        room = MAX_NAME_CHARS.saturating_sub(suffix.len() + 1)
    )
}

/// The name that a node wanted, if it still has the one from [`with_suffix`].
pub fn without_suffix<'a>(name: &'a str, id: &str) -> Option<&'a str> {
    name.strip_suffix(id.trim_start_matches("n_"))?
        .strip_suffix('-')
}

/// Why a node got a suffix, and how it takes the other node's place.
pub fn explain_suffix(name: &str, wanted: &str) -> String {
    format!(
        "it joined as {name} because another node is named {wanted}; if it replaces that one, run \
         `drover revoke {wanted}` and then `drover rename {name} {wanted}`; labels, and the \
         grants, policies and secrets that name the old node, must be set again"
    )
}

fn check_word(what: &str, word: &str) -> Result<(), Problem> {
    if word.is_empty() || word.len() > MAX_NAME_CHARS || !word.chars().all(is_name_char) {
        let shown: String = word.chars().take(2 * MAX_NAME_CHARS).collect();
        return Err(Problem::invalid(format!(
            "{shown:?} is not a valid {what}; use 1 to {MAX_NAME_CHARS} of A-Z a-z 0-9 . _ -"
        )));
    }
    Ok(())
}

/// A name that passes is safe as a file name and as a command-line argument.
pub fn check_name(name: &str) -> Result<(), Problem> {
    check_word("name", name)?;
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Err(Problem::invalid(format!(
            "the name `{name}` must start with a letter or a digit"
        )));
    }
    if name.eq_ignore_ascii_case("all") || Id::Node.fits(&name.to_ascii_lowercase()) {
        return Err(Problem::invalid(format!(
            "`{name}` has another meaning in selectors; choose a different name"
        )));
    }
    Ok(())
}

/// Checks labels and lowers their keys, so that `Env` and `env` are one label.
pub fn check_labels(
    labels: impl IntoIterator<Item = (String, String)>,
) -> Result<BTreeMap<String, String>, Problem> {
    let mut checked = BTreeMap::new();
    for (key, value) in labels {
        check_word("label", &key)?;
        check_word("label value", &value)?;
        let key = key.to_ascii_lowercase();
        if BUILT_IN_LABELS.contains(&key.as_str()) {
            return Err(Problem::invalid(format!(
                "`{key}` is a built-in label and cannot be set; choose another key"
            )));
        }
        if checked.get(&key).is_some_and(|earlier| *earlier != value) {
            return Err(Problem::invalid(format!(
                "the label `{key}` is given two values; keep one"
            )));
        }
        checked.insert(key, value);
        if checked.len() > MAX_LABELS {
            return Err(Problem::invalid(format!(
                "a node can have at most {MAX_LABELS} labels; remove some"
            )));
        }
    }
    Ok(checked)
}

/// Orders names as people do: whatever their case, and `web-9` before `web-10`.
pub fn sort_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| {
        (
            if run[0].is_ascii_digit() {
                run.len()
            } else {
                usize::MAX
            },
            run.to_ascii_lowercase(),
        )
    })
    .collect()
}

/// Splits `KEY=VALUE` as typed on a command line.
pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_act_in_a_path_a_terminal_or_a_selector() {
        for name in [
            "",
            "..",
            "-rf",
            "a/b",
            "a b",
            "a\u{1b}[2J",
            "All",
            "wéb",
            "n_0123456789ab",
            &"a".repeat(64),
        ] {
            assert!(check_name(name).is_err(), "{name:?}");
        }
        assert_eq!(check_name("web-01.eu_west"), Ok(()));
        assert_eq!(coerce("-My Laptop/2"), "My-Laptop-2");
    }

    #[test]
    fn numbers_in_names_sort_by_value() {
        let mut names = ["web-10", "Web-9", "db", "web"];
        names.sort_by_key(|name| sort_key(name));
        assert_eq!(names, ["db", "web", "Web-9", "web-10"]);
    }

    #[test]
    fn label_keys_ignore_case_and_built_in_ones_are_refused() {
        let check =
            |pairs: &[(&str, &str)]| check_labels(pairs.iter().map(|&(k, v)| (k.into(), v.into())));
        assert_eq!(check(&[("Env", "Prod")]).unwrap()["env"], "Prod");
        assert!(check(&[("Env", "a"), ("env", "b")]).is_err());
        assert!(check(&[("Kind", "server")]).is_err());
    }
}
