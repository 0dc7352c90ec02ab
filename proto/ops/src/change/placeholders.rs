//! `{{node}}`, `{{label:KEY}}` and `{{secret:NAME}}`. A slip in one of these is an error. Any other
//! text in braces is left alone, so that files which are templates for other programs pass through.

use std::{collections::BTreeMap, ops::Range};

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
    match inside
        .split_once(':')
        .map(|(kind, name)| (kind.trim().to_ascii_lowercase(), name.trim()))
    {
        None if inside.trim().eq_ignore_ascii_case("node") => Some(Placeholder::Node),
        Some((kind, key)) if kind == "label" => Some(Placeholder::Label(key)),
        Some((kind, name)) if kind == "secret" => Some(Placeholder::Secret(name)),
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
    let (kind, name) = (kind.trim().to_ascii_lowercase(), name.trim());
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
    let (open, close) = (&"{{"[..depth], &"}}"[..depth]);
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

pub fn find(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    braced(text, 2).filter_map(|(_, inside)| read(inside))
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

/// One pass, so a value that looks like a placeholder stays as it is.
pub fn fill(text: &str, value: Filler<'_>) -> Result<String, Problem> {
    splice(
        text,
        braced(text, 2).filter_map(|(range, inside)| Some((range, read(inside)?))),
        value,
    )
}

/// Fills only the secrets that are given, and leaves all else as it is.
pub fn fill_secrets(text: &str, secrets: &BTreeMap<String, String>) -> String {
    let found = braced(text, 2).filter_map(|(range, inside)| Some((range, read(inside)?)));
    let value = |placeholder: Placeholder<'_>| match placeholder {
        Placeholder::Secret(name) => secrets.get(name).cloned(),
        _ => None,
    };
    let given = found.filter(|(_, placeholder)| value(*placeholder).is_some());
    splice(text, given, &|placeholder| {
        Ok(value(placeholder).unwrap_or_default())
    })
    .unwrap_or_default()
}

/// An address also takes single braces, and a label by its bare key.
pub fn fill_url(url: &str, value: Filler<'_>) -> Result<String, Problem> {
    let url = fill(url, value)?;
    let bare = |key: &'_ str| !key.is_empty() && key.chars().all(is_name_char);
    let found = braced(&url, 1).filter_map(|(range, inside)| {
        Some((
            range,
            read(inside).or(bare(inside).then_some(Placeholder::Label(inside)))?,
        ))
    });
    splice(&url, found, value)
}

fn splice<'a>(
    text: &str,
    found: impl Iterator<Item = (Range<usize>, Placeholder<'a>)>,
    value: Filler<'_>,
) -> Result<String, Problem> {
    let (mut filled, mut from) = (String::with_capacity(text.len()), 0);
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
    fn an_address_takes_single_braces_too() {
        let url = "http://{node}.{{label:a}}:{port}/{label:b}?q={\"x\":1}";
        assert_eq!(
            fill_url(url, &spell).unwrap(),
            "http://<Node>.<Label(a)>:<Label(port)>/<Label(b)>?q={\"x\":1}"
        );
    }
}
