//! Plans: changes as people write them, in YAML.

mod tokens;
mod write;
mod yaml;

use std::{borrow::Cow, collections::BTreeMap};

use data_encoding::BASE64;
use drover_ops::{
    change::{CHANGE, COMMON_FIELDS, Change, MAX_STEPS, STEP_KINDS, StepKind},
    operations::{Param, Params, Shape},
    selector::Selector,
};
use drover_proto::{
    limits::MAX_CHANGE_BYTES,
    v1::{Pace, Problem},
};
use serde_json::Value as Json;
pub use write::to_yaml;
use yaml::{MAX_ITEMS, Node, Value, lowercase_word};

pub const VERSION: &str = "1";

#[derive(Default, Debug, PartialEq)]
pub struct Plan {
    pub nodes: Option<String>,
    pub change: Change,
    pub canary: Option<u32>,
    pub batch: Option<Pace>,
    pub max_failures: Option<u32>,
}

struct Mistake {
    line: usize,
    why: String,
}

impl Mistake {
    fn new(line: usize, why: impl ToString) -> Self {
        Self {
            line,
            why: why.to_string(),
        }
    }
}

/// The line of each field, by its step. A step's own line is under the empty name.
type Lines = BTreeMap<(Option<usize>, String), usize>;

/// Gives the bytes of a file that a plan names with `from`, or says why not.
pub type Files<'a> = &'a dyn Fn(&str) -> Result<Cow<'a, [u8]>, String>;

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

/// A file's bytes as a `write` step's field: text as `content`, anything else as `base64`.
pub fn content_of(bytes: impl AsRef<[u8]> + Into<Vec<u8>>) -> (&'static str, String) {
    if !is_text(bytes.as_ref()) {
        return ("base64", BASE64.encode(bytes.as_ref()));
    }
    (
        "content",
        String::from_utf8(bytes.into()).expect("it is text"),
    )
}

/// `step` is an object. Its fields that are null, false or an empty list are left out.
pub fn fields(step: Json) -> Params {
    let Json::Object(mut fields) = step else {
        return Params::new();
    };
    fields.retain(|_, value| {
        !value.is_null()
            && *value != false
            && value.as_array().is_none_or(|items| !items.is_empty())
    });
    fields
}

pub fn parse_batch(text: &str) -> Result<Pace, &'static str> {
    match text
        .strip_suffix('%')
        .map_or((text.parse(), false), |percent| {
            (percent.trim().parse(), true)
        }) {
        (Ok(batch_percent @ 1..=100), true) => Ok(Pace {
            batch_percent,
            ..Pace::default()
        }),
        (Ok(batch_nodes @ 1..), false) => Ok(Pace {
            batch_nodes,
            ..Pace::default()
        }),
        _ => Err("give a number of nodes, or a share from 1% to 100%"),
    }
}

impl Plan {
    /// `name` is what errors call it.
    pub fn read(name: &str, bytes: &[u8], files: Files<'_>) -> Result<Self, Problem> {
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
            .ok_or_else(|| {
                Problem::invalid(format!(
                    "cannot use the plan {name}: it is not UTF-8 text; save it as UTF-8"
                ))
            })?;
        Self::parse(text, files).map_err(|Mistake { line, why }| {
            Problem::invalid(format!("{name}, line {line}: {why}"))
        })
    }

    fn parse(text: &str, files: Files<'_>) -> Result<Self, Mistake> {
        let root = yaml::parse(text.trim_start_matches('\u{feff}'))?;
        let first_line = root.line;
        let pairs = match root.value {
            Value::Map(pairs) => pairs,
            Value::List(_) => vec![("steps".to_owned(), root)],
            _ => {
                return Err(Mistake::new(
                    root.line,
                    "a plan is a map with `steps`, or a list of steps",
                ));
            }
        };
        let (mut plan, mut settings, mut lines) = (Self::default(), Params::new(), Lines::new());
        for (key, node) in pairs {
            lines.insert((None, key.clone()), node.line);
            plan.set(&key, node, files, &mut settings, &mut lines)?;
        }
        let steps = std::mem::take(&mut plan.change.steps);
        plan.change = Change {
            steps,
            ..serde_json::from_value(settings.into())
                .map_err(|error| Mistake::new(first_line, error))?
        };
        plan.change.validate().map_err(|flaw| {
            let line = [flaw.field, String::new()]
                .into_iter()
                .find_map(|field| lines.get(&(flaw.step, field)));
            Mistake::new(line.copied().unwrap_or(first_line), flaw.problem)
        })?;
        Ok(plan)
    }

    fn set(
        &mut self,
        key: &str,
        node: Node,
        files: Files<'_>,
        settings: &mut Params,
        lines: &mut Lines,
    ) -> Result<(), Mistake> {
        let line = node.line;
        let wrong = |why: &dyn std::fmt::Display| Mistake::new(line, format!("`{key}`: {why}"));
        let count = |node| {
            text(key, node)?
                .parse()
                .map(Some)
                .map_err(|_| wrong(&"give a whole number"))
        };
        match (key, CHANGE.params.iter().find(|param| param.name == key)) {
            ("steps", _) => {
                let Value::List(steps) = node.value else {
                    return Err(wrong(&"list the steps, each after a `-`"));
                };
                if steps.len() > MAX_STEPS {
                    return Err(wrong(&format!("a change has 1 to {MAX_STEPS} steps")));
                }
                let mut files = Attachments {
                    files,
                    room: MAX_CHANGE_BYTES,
                };
                let steps = steps
                    .into_iter()
                    .enumerate()
                    .map(|(index, node)| step(index, node, &mut files, lines));
                self.change.steps = steps.collect::<Result<_, _>>()?;
            }
            ("version", _) if matches!(&node.value, Value::Text(version) if version == VERSION) => {
            }
            ("version", _) => {
                return Err(wrong(&format!(
                    "this Drover reads plans of version {VERSION}; upgrade it"
                )));
            }
            ("nodes", _) => self
                .nodes
                .insert(text(key, node)?)
                .parse::<Selector>()
                .map(drop)
                .map_err(|problem| wrong(&problem))?,
            ("canary", _) => self.canary = count(node)?,
            ("max_failures", _) => self.max_failures = count(node)?,
            ("batch", _) => {
                self.batch = Some(parse_batch(&text(key, node)?).map_err(|why| wrong(&why))?)
            }
            (_, Some(param)) => drop(settings.insert(key.to_owned(), typed(param, node)?)),
            _ => {
                let known = CHANGE.params.iter().map(|param| param.name).chain([
                    "nodes",
                    "canary",
                    "batch",
                    "max_failures",
                    "version",
                ]);
                return Err(unknown(line, key, "a plan", known));
            }
        }
        Ok(())
    }
}

fn unknown<'a>(
    line: usize,
    key: &str,
    owner: &str,
    known: impl Iterator<Item = &'a str>,
) -> Mistake {
    Mistake::new(
        line,
        format!(
            "{owner} has no field `{key:.40}`; it has {}",
            known.collect::<Vec<_>>().join(", ")
        ),
    )
}

fn step(
    index: usize,
    node: Node,
    files: &mut Attachments<'_>,
    lines: &mut Lines,
) -> Result<Params, Mistake> {
    let pairs = match node.value {
        Value::Map(pairs) => pairs,
        // A step that needs nothing more, such as `- reboot`.
        Value::Text(kind) => vec![(
            lowercase_word(&kind),
            Node {
                line: node.line,
                value: Value::Empty,
            },
        )],
        _ => Vec::new(),
    };
    let kind = kind_of(&pairs, node.line)?;
    let mut fields = Params::from_iter([("step".to_owned(), kind.name.into())]);
    lines.insert((Some(index), String::new()), node.line);
    for (key, node) in pairs.into_iter().filter(|(key, _)| key != "step") {
        let line = node.line;
        let param = if key == kind.name {
            kind.fields.first()
        } else {
            kind.field(&key)
        };
        let (field, value) = match param {
            _ if key == kind.name && matches!(node.value, Value::Empty) => continue,
            Some(param) => (param.name, typed(param, node)?),
            None if key == "from" && kind.name == "write" => {
                let loaded = files.load(&text(&key, node)?);
                let (field, content) =
                    loaded.map_err(|why| Mistake::new(line, format!("`from`: {why}")))?;
                (field, content.into())
            }
            None if key == kind.name => {
                return Err(Mistake::new(
                    line,
                    format!("`{key}` takes no value; write `- {key}`"),
                ));
            }
            None => {
                let known = kind
                    .fields
                    .iter()
                    .skip(1)
                    .chain(COMMON_FIELDS.iter())
                    .map(|field| field.name);
                return Err(unknown(
                    line,
                    &key,
                    &format!("`{}`", kind.name),
                    (kind.name == "write")
                        .then_some("from")
                        .into_iter()
                        .chain(known),
                ));
            }
        };
        lines.insert((Some(index), field.to_owned()), line);
        if fields.insert(field.to_owned(), value).is_some() {
            return Err(Mistake::new(
                line,
                format!("`{key}` gives the step's {field} a second time; keep one"),
            ));
        }
    }
    Ok(fields)
}

/// A step names its kind by a key or, as in JSON, by its field `step`.
fn kind_of(pairs: &[(String, Node)], line: usize) -> Result<&'static StepKind, Mistake> {
    let names: Vec<String> = match pairs.iter().find(|(key, _)| key == "step") {
        Some((key, node)) => vec![lowercase_word(&text(key, node.clone())?)],
        None => pairs.iter().map(|(key, _)| key.clone()).collect(),
    };
    match names
        .iter()
        .filter_map(|name| StepKind::named(name))
        .collect::<Vec<_>>()[..]
    {
        [kind] => Ok(kind),
        [first, second, ..] => Err(Mistake::new(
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
            Err(Mistake::new(
                line,
                format!("{given}a step is one of {}", known.join(", ")),
            ))
        }
    }
}

fn text(key: &str, node: Node) -> Result<String, Mistake> {
    match node.value {
        Value::Text(text) => Ok(text),
        Value::Empty => Err(Mistake::new(
            node.line,
            format!("`{key}` has no value; for no text at all, write \"\""),
        )),
        _ => Err(Mistake::new(
            node.line,
            format!(
                "`{key}` takes text; put quotes around a value that starts with [ or {{, or holds \
                 `: `"
            ),
        )),
    }
}

fn typed(param: &Param, node: Node) -> Result<Json, Mistake> {
    let line = node.line;
    let value = match (param.shape, node.value) {
        (Shape::TextList, Value::List(items)) => items
            .into_iter()
            .map(|item| text(param.name, item))
            .collect::<Result<Vec<_>, _>>()?
            .into(),
        (Shape::TextList, Value::Map(_)) => Json::Null,
        (shape, value) => {
            let text = text(param.name, Node { line, value })?;
            match (shape, lowercase_word(&text).as_str()) {
                (Shape::TextList, _) if param.name == "packages" => {
                    // What is cut off here is far past the limit on packages, which refuses the
                    // step.
                    text.split_whitespace()
                        .take(MAX_ITEMS)
                        .collect::<Vec<_>>()
                        .into()
                }
                (Shape::TextList, _) => vec![text].into(),
                (Shape::Flag, "true" | "yes") => true.into(),
                (Shape::Flag, "false" | "no") => false.into(),
                (Shape::Choice(_), lowered) => lowered.into(),
                _ => text.into(),
            }
        }
    };
    param
        .check(Some(&value))
        .map(|()| value)
        .map_err(|problem| Mistake::new(line, problem))
}

#[cfg(test)]
mod tests;
