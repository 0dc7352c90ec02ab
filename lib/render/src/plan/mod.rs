//! Plans: changes as people write them, in YAML. Start at [`Plan::read`].

mod steps;
mod tokens;
mod write;
mod yaml;

use std::{borrow::Cow, collections::BTreeMap};

use drover_ops::{
    change::{CHANGE, Change},
    operations::{Param, Params, Shape},
    selector::Selector,
};
use drover_proto::v1::{Pace, Problem};
use serde_json::Value as Json;
pub use steps::content_of;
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

struct PlanError {
    line: usize,
    why: String,
}

impl PlanError {
    fn new(line: usize, why: impl ToString) -> Self {
        Self {
            line,
            why: why.to_string(),
        }
    }

    fn in_field(line: usize, key: &str, why: impl std::fmt::Display) -> Self {
        Self::new(line, format!("`{key}`: {why}"))
    }
}

/// The line of each field, by its step. A step's own line is under the empty name.
type Lines = BTreeMap<(Option<usize>, String), usize>;

/// Gives the bytes of a file that a plan names with `from`, or says why not.
pub type Files<'a> = &'a dyn Fn(&str) -> Result<Cow<'a, [u8]>, String>;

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
    let pace = match text.strip_suffix('%') {
        Some(percent) => match percent.trim().parse() {
            Ok(batch_percent @ 1..=100) => Some(Pace {
                batch_percent,
                ..Pace::default()
            }),
            _ => None,
        },
        None => match text.parse() {
            Ok(batch_nodes @ 1..) => Some(Pace {
                batch_nodes,
                ..Pace::default()
            }),
            _ => None,
        },
    };
    pace.ok_or("give a number of nodes, or a share from 1% to 100%")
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
        Self::parse(text, files).map_err(|PlanError { line, why }| {
            Problem::invalid(format!("{name}, line {line}: {why}"))
        })
    }

    fn parse(text: &str, files: Files<'_>) -> Result<Self, PlanError> {
        let root = yaml::parse(text.trim_start_matches('\u{feff}'))?;
        let first_line = root.line;
        let pairs = match root.value {
            Value::Map(pairs) => pairs,
            Value::List(_) => vec![("steps".to_owned(), root)],
            _ => {
                return Err(PlanError::new(
                    root.line,
                    "a plan is a map with `steps`, or a list of steps",
                ));
            }
        };
        let mut plan = Self::default();
        let mut steps = Vec::new();
        let mut settings = Params::new();
        let mut lines = Lines::new();
        for (key, node) in pairs {
            lines.insert((None, key.clone()), node.line);
            if key == "steps" {
                steps = steps::read_all(node, files, &mut lines)?;
            } else if let Some(param) = CHANGE.params.named(&key) {
                settings.insert(key, typed(param, node)?);
            } else {
                plan.set(&key, node)?;
            }
        }
        plan.change = serde_json::from_value(settings.into())
            .map_err(|error| PlanError::new(first_line, error))?;
        plan.change.steps = steps;
        plan.change.validate().map_err(|error| {
            let of_field = lines.get(&(error.step, error.field));
            let of_step = lines.get(&(error.step, String::new()));
            PlanError::new(*of_field.or(of_step).unwrap_or(&first_line), error.problem)
        })?;
        Ok(plan)
    }

    /// Reads a key that is the plan's own, and no parameter of its change.
    fn set(&mut self, key: &str, node: Node) -> Result<(), PlanError> {
        let line = node.line;
        match key {
            "version" => {
                if !matches!(&node.value, Value::Text(version) if version == VERSION) {
                    let why = format!("this Drover reads plans of version {VERSION}; upgrade it");
                    return Err(PlanError::in_field(line, key, why));
                }
            }
            "nodes" => {
                let nodes = text(key, node)?;
                if let Err(problem) = nodes.parse::<Selector>() {
                    return Err(PlanError::in_field(line, key, problem));
                }
                self.nodes = Some(nodes);
            }
            "canary" => self.canary = Some(whole_number(key, node)?),
            "max_failures" => self.max_failures = Some(whole_number(key, node)?),
            "batch" => {
                let pace = parse_batch(&text(key, node)?);
                self.batch = Some(pace.map_err(|why| PlanError::in_field(line, key, why))?);
            }
            _ => {
                let of_change = CHANGE.params.iter().map(|param| param.name);
                let own = ["nodes", "canary", "batch", "max_failures", "version"];
                return Err(unknown_field(line, key, "a plan", of_change.chain(own)));
            }
        }
        Ok(())
    }
}

fn whole_number(key: &str, node: Node) -> Result<u32, PlanError> {
    let line = node.line;
    text(key, node)?
        .parse()
        .map_err(|_| PlanError::in_field(line, key, "give a whole number"))
}

fn unknown_field<'a>(
    line: usize,
    key: &str,
    owner: &str,
    known: impl Iterator<Item = &'a str>,
) -> PlanError {
    PlanError::new(
        line,
        format!(
            "{owner} has no field `{key:.40}`; it has {}",
            known.collect::<Vec<_>>().join(", ")
        ),
    )
}

fn text(key: &str, node: Node) -> Result<String, PlanError> {
    match node.value {
        Value::Text(text) => Ok(text),
        Value::Empty => Err(PlanError::new(
            node.line,
            format!("`{key}` has no value; for no text at all, write \"\""),
        )),
        _ => Err(PlanError::new(
            node.line,
            format!(
                "`{key}` takes text; put quotes around a value that starts with [ or {{, or holds \
                 `: `"
            ),
        )),
    }
}

/// Reads a value as its parameter's shape, since YAML's own types are not used.
fn typed(param: &Param, node: Node) -> Result<Json, PlanError> {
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
        .map_err(|problem| PlanError::new(line, problem))?;
    Ok(value)
}

#[cfg(test)]
mod tests;
