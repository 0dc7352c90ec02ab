//! Plans: changes as people write them, in YAML.

mod write;
mod yaml;

use std::collections::BTreeMap;

use data_encoding::BASE64;
use drover_proto::{
    change::{CHANGE, COMMON_FIELDS, Change, STEP_KINDS, StepKind},
    operations::{Param, Params, Shape},
    selector::Selector,
    v1::{Pace, Problem},
};
use serde_json::Value as Json;

pub use write::to_yaml;

use yaml::{Node, Value};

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
        Self { line, why: why.to_string() }
    }
}

/// The line of each field, by its step. A step's own line is under the empty name.
type Lines = BTreeMap<(Option<usize>, String), usize>;

/// Gives the bytes of a file that a plan names with `from`, or says why not.
pub type Files<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>, String>;

/// A file's bytes as a `write` step's field: text as `content`, anything else as `base64`.
pub fn content_of(bytes: Vec<u8>) -> (&'static str, String) {
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => ("content", text),
        Ok(text) => ("base64", BASE64.encode(text.as_bytes())),
        Err(error) => ("base64", BASE64.encode(error.as_bytes())),
    }
}

/// `step` is an object. Its fields that are null, false or an empty list are left out.
pub fn fields(step: Json) -> Params {
    let Json::Object(mut fields) = step else { return Params::new() };
    fields.retain(|_, value| {
        !value.is_null() && *value != false && value.as_array().is_none_or(|items| !items.is_empty())
    });
    fields
}

pub fn parse_batch(text: &str) -> Result<Pace, &'static str> {
    match text.strip_suffix('%').map_or((text.parse(), false), |percent| (percent.trim().parse(), true)) {
        (Ok(batch_percent @ 1..=100), true) => Ok(Pace { batch_percent, ..Pace::default() }),
        (Ok(batch_nodes @ 1..), false) => Ok(Pace { batch_nodes, ..Pace::default() }),
        _ => Err("give a number of nodes, or a share from 1% to 100%"),
    }
}

impl Plan {
    /// `name` is what errors call it.
    pub fn read(name: &str, bytes: &[u8], files: Files<'_>) -> Result<Self, Problem> {
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
            Problem::invalid(format!("cannot use the plan {name}: it is not UTF-8 text; save it as UTF-8"))
        })?;
        Self::parse(text, files)
            .map_err(|Mistake { line, why }| Problem::invalid(format!("{name}, line {line}: {why}")))
    }

    fn parse(text: &str, files: Files<'_>) -> Result<Self, Mistake> {
        let root = yaml::parse(text.trim_start_matches('\u{feff}'))?;
        let first_line = root.line;
        let pairs = match root.value {
            Value::Map(pairs) => pairs,
            Value::List(_) => vec![("steps".to_owned(), root)],
            _ => return Err(Mistake::new(root.line, "a plan is a map with `steps`, or a list of steps")),
        };
        let (mut plan, mut settings, mut lines) = (Self::default(), Params::new(), Lines::new());
        for (key, node) in pairs {
            lines.insert((None, key.clone()), node.line);
            plan.set(&key, node, files, &mut settings, &mut lines)?;
        }
        let steps = std::mem::take(&mut plan.change.steps);
        plan.change = Change {
            steps,
            ..serde_json::from_value(settings.into()).map_err(|error| Mistake::new(first_line, error))?
        };
        plan.change.validate().map_err(|flaw| {
            let line = [flaw.field, String::new()].into_iter().find_map(|field| lines.get(&(flaw.step, field)));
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
        let count = |node| text(key, node)?.parse().map(Some).map_err(|_| wrong(&"give a whole number"));
        match (key, CHANGE.params.iter().find(|param| param.name == key)) {
            ("steps", _) => {
                let Value::List(steps) = node.value else { return Err(wrong(&"list the steps, each after a `-`")) };
                let steps = steps.into_iter().enumerate().map(|(index, node)| step(index, node, files, lines));
                self.change.steps = steps.collect::<Result<_, _>>()?;
            }
            ("version", _) if text(key, node.clone())? == VERSION => {}
            ("version", _) => return Err(wrong(&format!("this Drover reads plans of version {VERSION}; upgrade it"))),
            ("nodes", _) => {
                self.nodes.insert(text(key, node)?).parse::<Selector>().map(drop).map_err(|problem| wrong(&problem))?
            }
            ("canary", _) => self.canary = count(node)?,
            ("max_failures", _) => self.max_failures = count(node)?,
            ("batch", _) => self.batch = Some(parse_batch(&text(key, node)?).map_err(|why| wrong(&why))?),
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

fn unknown<'a>(line: usize, key: &str, owner: &str, known: impl Iterator<Item = &'a str>) -> Mistake {
    Mistake::new(line, format!("{owner} has no field `{key:.40}`; it has {}", known.collect::<Vec<_>>().join(", ")))
}

fn step(index: usize, node: Node, files: Files<'_>, lines: &mut Lines) -> Result<Params, Mistake> {
    let pairs = match node.value {
        Value::Map(pairs) => pairs,
        // A step that needs nothing more, such as `- reboot`.
        Value::Text(kind) => vec![(kind.to_lowercase(), Node { line: node.line, value: Value::Empty })],
        _ => Vec::new(),
    };
    let kind = kind_of(&pairs, node.line)?;
    let mut fields = Params::from_iter([("step".to_owned(), kind.name.into())]);
    lines.insert((Some(index), String::new()), node.line);
    for (key, node) in pairs.into_iter().filter(|(key, _)| key != "step") {
        let line = node.line;
        let param = if key == kind.name { kind.fields.first() } else { kind.field(&key) };
        let (field, value) = match param {
            _ if key == kind.name && matches!(node.value, Value::Empty) => continue,
            Some(param) => (param.name, typed(param, node)?),
            None if key == "from" && kind.name == "write" => {
                let bytes = files(&text(&key, node)?).map_err(|why| Mistake::new(line, format!("`from`: {why}")))?;
                let (field, content) = content_of(bytes);
                (field, content.into())
            }
            None if key == kind.name => {
                return Err(Mistake::new(line, format!("`{key}` takes no value; write `- {key}`")));
            }
            None => {
                let known = kind.fields.iter().skip(1).chain(COMMON_FIELDS).map(|field| field.name);
                return Err(unknown(
                    line,
                    &key,
                    &format!("`{}`", kind.name),
                    (kind.name == "write").then_some("from").into_iter().chain(known),
                ));
            }
        };
        lines.insert((Some(index), field.to_owned()), line);
        if fields.insert(field.to_owned(), value).is_some() {
            return Err(Mistake::new(line, format!("`{key}` gives the step's {field} a second time; keep one")));
        }
    }
    Ok(fields)
}

/// A step names its kind by a key or, as in JSON, by its field `step`.
fn kind_of(pairs: &[(String, Node)], line: usize) -> Result<&'static StepKind, Mistake> {
    let names: Vec<String> = match pairs.iter().find(|(key, _)| key == "step") {
        Some((key, node)) => vec![text(key, node.clone())?.to_lowercase()],
        None => pairs.iter().map(|(key, _)| key.clone()).collect(),
    };
    match names.iter().filter_map(|name| StepKind::named(name)).collect::<Vec<_>>()[..] {
        [kind] => Ok(kind),
        [first, second, ..] => Err(Mistake::new(
            line,
            format!("this step is both `{}` and `{}`; start the second with `-`", first.name, second.name),
        )),
        [] => {
            let known: Vec<&str> = STEP_KINDS.iter().map(|kind| kind.name).collect();
            let given = names.first().map(|name| format!("`{name:.40}` is no kind of step; ")).unwrap_or_default();
            Err(Mistake::new(line, format!("{given}a step is one of {}", known.join(", "))))
        }
    }
}

fn text(key: &str, node: Node) -> Result<String, Mistake> {
    match node.value {
        Value::Text(text) => Ok(text),
        Value::Empty => Err(Mistake::new(node.line, format!("`{key}` has no value; for no text at all, write \"\""))),
        _ => Err(Mistake::new(
            node.line,
            format!("`{key}` takes text; put quotes around a value that starts with [ or {{, or holds `: `"),
        )),
    }
}

fn typed(param: &Param, node: Node) -> Result<Json, Mistake> {
    let line = node.line;
    let value = match (param.shape, node.value) {
        (Shape::TextList, Value::List(items)) => {
            items.into_iter().map(|item| text(param.name, item)).collect::<Result<Vec<_>, _>>()?.into()
        }
        (Shape::TextList, Value::Map(_)) => Json::Null,
        (shape, value) => {
            let text = text(param.name, Node { line, value })?;
            match (shape, text.to_lowercase().as_str()) {
                (Shape::TextList, _) if param.name == "packages" => text.split_whitespace().collect::<Vec<_>>().into(),
                (Shape::TextList, _) => vec![text].into(),
                (Shape::Flag, "true" | "yes") => true.into(),
                (Shape::Flag, "false" | "no") => false.into(),
                (Shape::Choice(_), lowered) => lowered.into(),
                _ => text.into(),
            }
        }
    };
    param.check(Some(&value)).map(|()| value).map_err(|problem| Mistake::new(line, problem))
}

#[cfg(test)]
mod tests;
