//! Reads a plan's steps into their JSON form.

use data_encoding::BASE64;
use drover_ops::{
    change::{COMMON_FIELDS, MAX_STEPS, STEP_KINDS, StepKind, StepType, steps::Write},
    operations::Params,
};
use drover_proto::limits::MAX_CHANGE_BYTES;
use serde_json::Value as Json;

use super::{
    Files, Lines, PlanError, text, typed, unknown_field,
    yaml::{Node, Value, lowercase_word},
};

pub(super) fn read_all(
    node: Node,
    files: Files<'_>,
    lines: &mut Lines,
) -> Result<Vec<Params>, PlanError> {
    let Value::List(nodes) = node.value else {
        return Err(PlanError::in_field(
            node.line,
            "steps",
            "list the steps, each after a `-`",
        ));
    };
    if nodes.len() > MAX_STEPS {
        let why = format!("a change has 1 to {MAX_STEPS} steps");
        return Err(PlanError::in_field(node.line, "steps", why));
    }
    let mut files = Attachments {
        files,
        room: MAX_CHANGE_BYTES,
    };
    let mut steps = Vec::new();
    for (index, node) in nodes.into_iter().enumerate() {
        steps.push(read_step(index, node, &mut files, lines)?);
    }
    Ok(steps)
}

fn read_step(
    index: usize,
    node: Node,
    files: &mut Attachments<'_>,
    lines: &mut Lines,
) -> Result<Params, PlanError> {
    let pairs = match node.value {
        Value::Map(pairs) => pairs,
        // A step that needs nothing more is one word, as in `- reboot`.
        Value::Text(kind) => {
            let empty = Node {
                line: node.line,
                value: Value::Empty,
            };
            vec![(lowercase_word(&kind), empty)]
        }
        _ => Vec::new(),
    };
    let kind = kind_of(&pairs, node.line)?;
    let mut fields = Params::from_iter([("step".to_owned(), kind.name.into())]);
    lines.insert((Some(index), String::new()), node.line);
    for (key, node) in pairs {
        let only_names_kind =
            key == "step" || key == kind.name && matches!(node.value, Value::Empty);
        if only_names_kind {
            continue;
        }
        let line = node.line;
        let (field, value) = read_field(kind, &key, node, files)?;
        lines.insert((Some(index), field.to_owned()), line);
        if fields.insert(field.to_owned(), value).is_some() {
            let why = format!("`{key}` gives the step's {field} a second time; keep one");
            return Err(PlanError::new(line, why));
        }
    }
    Ok(fields)
}

/// Gives the field that a key stands for, and its value. The kind's own name stands for its first
/// field.
fn read_field(
    kind: &StepKind,
    key: &str,
    node: Node,
    files: &mut Attachments<'_>,
) -> Result<(&'static str, Json), PlanError> {
    let line = node.line;
    if key == kind.name {
        let Some(first) = kind.fields.first() else {
            return Err(PlanError::new(
                line,
                format!("`{key}` takes no value; write `- {key}`"),
            ));
        };
        return Ok((first.name, typed(first, node)?));
    }
    if let Some(field) = kind.field(key) {
        return Ok((field.name, typed(field, node)?));
    }
    let takes_file = kind.name == Write::NAME;
    if takes_file && key == "from" {
        let loaded = files.load(&text(key, node)?);
        let (field, content) = loaded.map_err(|why| PlanError::in_field(line, key, why))?;
        return Ok((field, content.into()));
    }
    let mut known = Vec::new();
    if takes_file {
        known.push("from");
    }
    let others = kind.fields.iter().skip(1).chain(COMMON_FIELDS.iter());
    known.extend(others.map(|field| field.name));
    Err(unknown_field(
        line,
        key,
        &format!("`{}`", kind.name),
        known.into_iter(),
    ))
}

/// A step names its kind by a key or, as in JSON, by its field `step`.
fn kind_of(pairs: &[(String, Node)], line: usize) -> Result<&'static StepKind, PlanError> {
    let names: Vec<String> = match pairs.iter().find(|(key, _)| key == "step") {
        Some((key, node)) => vec![lowercase_word(&text(key, node.clone())?)],
        None => pairs.iter().map(|(key, _)| key.clone()).collect(),
    };
    let kinds: Vec<_> = names
        .iter()
        .filter_map(|name| StepKind::named(name))
        .collect();
    match kinds[..] {
        [kind] => Ok(kind),
        [first, second, ..] => Err(PlanError::new(
            line,
            format!(
                "this step is both `{}` and `{}`; start the second with `-`",
                first.name, second.name
            ),
        )),
        [] => {
            let known: Vec<&str> = STEP_KINDS.iter().map(|kind| kind.name).collect();
            let given = names
                .first()
                .map(|name| format!("`{name:.40}` is no kind of step; "))
                .unwrap_or_default();
            Err(PlanError::new(
                line,
                format!("{given}a step is one of {}", known.join(", ")),
            ))
        }
    }
}

/// Loads the files of one plan, and stops as soon as they no longer fit in a change.
struct Attachments<'a> {
    files: Files<'a>,
    room: usize,
}

impl Attachments<'_> {
    fn load(&mut self, name: &str) -> Result<(&'static str, String), String> {
        let bytes = (self.files)(name)?;
        let size = if is_text(&bytes) {
            bytes.len()
        } else {
            BASE64.encode_len(bytes.len())
        };
        self.room = self.room.checked_sub(size).ok_or_else(|| {
            format!(
                "with this file the change is larger than {} MiB; split it into several",
                MAX_CHANGE_BYTES >> 20
            )
        })?;
        Ok(content_of(bytes))
    }
}

fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0) && str::from_utf8(bytes).is_ok()
}

/// Gives a file's bytes as a `write` step's field: text as `content`, anything else as `base64`.
pub fn content_of(bytes: impl AsRef<[u8]> + Into<Vec<u8>>) -> (&'static str, String) {
    if !is_text(bytes.as_ref()) {
        return ("base64", BASE64.encode(bytes.as_ref()));
    }
    (
        "content",
        String::from_utf8(bytes.into()).expect("it is text"),
    )
}
