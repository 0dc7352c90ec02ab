//! `{{node}}`, `{{label:KEY}}` and `{{secret:NAME}}`. A slip in one of these is an error. Any other
//! text in braces is left alone, so that files which are templates for other programs pass through.

use std::{collections::BTreeMap, convert::Infallible, ops::Range};

use drover_proto::{ErrorCode, names::is_name_char, v1::Problem};

const MAX_SECRET_NAME_CHARS: usize = 64;
const MAX_PLACEHOLDER_BYTES: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placeholder<'a> {
    Node,
    Label(&'a str),
    Secret(&'a str),
}

pub type Filler<'a> = &'a dyn Fn(Placeholder<'_>) -> Result<String, Problem>;

pub fn check_secret_name(name: &str) -> Result<(), String> {
    if (1..=MAX_SECRET_NAME_CHARS).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Ok(());
    }
    Err(format!(
        "{name:.80?} is no name for a secret; use 1 to {MAX_SECRET_NAME_CHARS} letters, digits or \
         _"
    ))
}

pub fn of_secret(name: &str) -> String {
    format!("{{{{secret:{name}}}}}")
}

fn read(inside: &str) -> Option<Placeholder<'_>> {
    let Some((kind, name)) = inside.split_once(':') else {
        return inside
            .trim()
            .eq_ignore_ascii_case("node")
            .then_some(Placeholder::Node);
    };
    match kind.trim().to_ascii_lowercase().as_str() {
        "label" => Some(Placeholder::Label(name.trim())),
        "secret" => Some(Placeholder::Secret(name.trim())),
        _ => None,
    }
}

/// Refuses what was surely meant as a placeholder, such as `{{secrets:pw}}`, and would be written
/// as it is.
pub fn check_spelling(text: &str) -> Result<(), String> {
    for (range, inside) in braced(text, 2).filter(|(_, inside)| read(inside).is_none()) {
        if let Some(meant) = meant_by(inside) {
            return Err(format!(
                "{} is not a placeholder; did you mean {{{{{meant}}}}}?",
                text[range].escape_debug()
            ));
        }
    }
    Ok(())
}

/// Other programs' templates have `{{ secrets.TOKEN }}`, `{{ label }}` and `{{mode}}`, so none of
/// those counts.
fn meant_by(inside: &str) -> Option<String> {
    let Some((kind, name)) = inside.split_once([':', '=', ';']) else {
        let is_swapped =
            ["onde", "ndoe", "noed"].contains(&inside.trim().to_ascii_lowercase().as_str());
        return is_swapped.then(|| "node".to_owned());
    };
    let kind = kind.trim().to_ascii_lowercase();
    let name = name.trim();
    let meant = ["secret", "label"]
        .into_iter()
        .find(|known| is_within_one_slip(kind.as_bytes(), known.as_bytes()))?;
    (!name.is_empty() && name.chars().all(is_name_char)).then(|| format!("{meant}:{name}"))
}

/// A slip is a letter too many, too few or wrong, or two letters in each other's place.
fn is_within_one_slip(typed: &[u8], word: &[u8]) -> bool {
    let same = typed.iter().zip(word).take_while(|(a, b)| a == b).count();
    match (&typed[same..], &word[same..]) {
        ([a, b, typed @ ..], [c, d, word @ ..]) if a == d && b == c && typed == word => true,
        ([_, typed @ ..], [_, word @ ..]) if typed == word => true,
        ([_, longer @ ..], shorter) if longer == shorter => true,
        (shorter, [_, longer @ ..]) => longer == shorter,
        (typed, []) => typed.is_empty(),
    }
}

/// Each innermost pair of `depth` braces, and what is inside it.
fn braced(text: &str, depth: usize) -> impl Iterator<Item = (Range<usize>, &str)> {
    let open = &"{{"[..depth];
    let close = &"}}"[..depth];
    text.match_indices('{').filter_map(move |(start, _)| {
        let rest = text[start..].strip_prefix(open)?;
        let length = rest
            .bytes()
            .take(MAX_PLACEHOLDER_BYTES)
            .position(|byte| b"{}\n".contains(&byte))?;
        rest[length..]
            .starts_with(close)
            .then(|| (start..start + length + 2 * depth, &rest[..length]))
    })
}

/// Each placeholder, with the place of its braces.
fn located(text: &str) -> impl Iterator<Item = (Range<usize>, Placeholder<'_>)> {
    braced(text, 2).filter_map(|(range, inside)| Some((range, read(inside)?)))
}

pub fn find(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    located(text).map(|(_, placeholder)| placeholder)
}

pub fn secret_names(text: &str) -> impl Iterator<Item = &str> {
    find(text).filter_map(|placeholder| match placeholder {
        Placeholder::Secret(name) => Some(name),
        Placeholder::Node | Placeholder::Label(_) => None,
    })
}

pub fn names_a_secret(text: &str) -> bool {
    secret_names(text).next().is_some()
}

/// It makes one pass, so a value that looks like a placeholder stays as it is.
pub fn fill(text: &str, value: Filler<'_>) -> Result<String, Problem> {
    splice(text, located(text), value)
}

/// Fills only the secrets that are given, and leaves all else as it is.
pub fn fill_secrets(text: &str, secrets: &BTreeMap<String, String>) -> String {
    let given = located(text).filter_map(|(range, placeholder)| match placeholder {
        Placeholder::Secret(name) => Some((range, secrets.get(name)?)),
        Placeholder::Node | Placeholder::Label(_) => None,
    });
    let Ok(filled) = splice(text, given, |value| Ok::<_, Infallible>(value.clone()));
    filled
}

/// An address also takes single braces, and a label by its bare key.
pub fn fill_url(url: &str, value: Filler<'_>) -> Result<String, Problem> {
    let url = fill(url, value)?;
    let in_single_braces = braced(&url, 1).filter_map(|(range, inside)| match read(inside) {
        Some(placeholder) => Some((range, placeholder)),
        None if !inside.is_empty() && inside.chars().all(is_name_char) => {
            Some((range, Placeholder::Label(inside)))
        }
        None => None,
    });
    splice(&url, in_single_braces, value)
}

/// Replaces each range by the value of what was found there.
fn splice<T, E>(
    text: &str,
    found: impl Iterator<Item = (Range<usize>, T)>,
    value: impl Fn(T) -> Result<String, E>,
) -> Result<String, E> {
    let mut filled = String::with_capacity(text.len());
    let mut from = 0;
    for (range, placeholder) in found {
        filled.extend([&text[from..range.start], &value(placeholder)?]);
        from = range.end;
    }
    Ok(filled + &text[from..])
}

pub fn no_such_label(key: &str) -> Problem {
    Problem::new(
        ErrorCode::NoSuchLabel,
        format!("the node has no label `{key:.80}`; give it one with `drover label`"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spell(placeholder: Placeholder<'_>) -> Result<String, Problem> {
        Ok(format!("<{placeholder:?}>").replace('"', ""))
    }

    #[test]
    fn only_drovers_own_placeholders_are_filled() {
        let text = "{{node}} {{{ Label: env }}} {{secret:db}} {{ item.name }} {{node} {é{node}}";
        assert_eq!(
            fill(text, &spell).unwrap(),
            "<Node> {<Label(env)>} <Secret(db)> {{ item.name }} {{node} {é{node}}"
        );
        assert_eq!(
            fill("{{node}}", &|_| Ok("{{secret:a}}".into())).unwrap(),
            "{{secret:a}}"
        );
    }

    #[test]
    fn a_secret_that_is_not_given_stays_a_placeholder() {
        let secrets = BTreeMap::from([("a".to_owned(), "{{secret:b}}1".to_owned())]);
        assert_eq!(
            fill_secrets("{{secret:a}} {{secret:b}} {{node}}", &secrets),
            "{{secret:b}}1 {{secret:b}} {{node}}"
        );
    }

    #[test]
    fn an_address_takes_single_braces_too() {
        let url = "http://{node}.{{label:a}}:{port}/{label:b}?q={\"x\":1}";
        assert_eq!(
            fill_url(url, &spell).unwrap(),
            "http://<Node>.<Label(a)>:<Label(port)>/<Label(b)>?q={\"x\":1}"
        );
    }
}
