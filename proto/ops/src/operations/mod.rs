//! The catalogue of operations. Each is declared once; the relay's checks, the node's
//! ceiling, the CLI's flags and help, and the reference page all derive from it.

pub mod browser;
pub mod command;
pub mod look;
#[cfg(test)]
mod reference;
pub mod streams;

use drover_proto::{
    ErrorCode,
    limits::{MAX_BODY_BYTES, MAX_CHANGE_BYTES},
    time::parse_duration,
    v1::{Body, Kind, Problem},
};
use prost::Message;
use serde_json::{Map, Value, json};

use crate::change;

pub const MAX_SUMMARY_CHARS: usize = 200;
const MAX_ACCOUNT_CHARS: usize = 8000;
/// In a body that is larger than [`MAX_BODY_BYTES`]. A parsed value costs about a hundred bytes,
/// however short it is.
const MAX_JSON_VALUES: usize = 100_000;

pub type Params = Map<String, Value>;

#[derive(Debug)]
pub struct Operation {
    pub name: &'static str,
    /// The kind of node that serves it.
    pub kind: Kind,
    /// Whether a call can change anything. One that can is journalled durably before it
    /// starts, and is refused by a read-only node.
    pub mutates: fn(&Params) -> bool,
    pub help: &'static str,
    pub params: &'static [Param],
}

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub help: &'static str,
}

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Text,
    Flag,
    Integer {
        min: i64,
        max: i64,
    },
    Number {
        min: f64,
        max: f64,
    },
    Choice(&'static [&'static str]),
    TextList,
    /// Such as `90s`.
    Duration,
    /// Checked further by [`change::Change::parse`].
    Steps,
    /// Checked further by the node that serves the operation.
    Object,
    /// A list of those.
    Objects {
        max: usize,
    },
}

/// An operation with parameters that fit its declaration.
#[derive(Debug, Clone)]
pub struct Call {
    pub operation: &'static Operation,
    pub params: Params,
}

pub fn all() -> impl Iterator<Item = &'static Operation> {
    [&command::RUN, &look::LOOK, &look::DRIFT, &change::CHANGE]
        .into_iter()
        .chain(streams::ALL)
        .chain([&browser::VERIFY])
        .chain(browser::methods())
}

impl Call {
    /// An unknown operation or parameter is refused, never ignored: an older node must not
    /// run a command as root because it has not heard of the option that says otherwise.
    pub fn new(name: &str, params: Params) -> Result<Self, Problem> {
        let operation = all()
            .find(|operation| operation.name == name)
            .ok_or_else(|| {
                Problem::new(
                    ErrorCode::Unsupported,
                    format!("this version of Drover has no operation {name:?}; upgrade it"),
                )
            })?;
        if let Some(unknown) = params
            .keys()
            .find(|key| operation.params.iter().all(|param| param.name != *key))
        {
            let message = format!(
                "in this version of Drover `{name}` has no parameter {unknown:?}; leave it out or \
                 upgrade"
            );
            return Err(Problem::new(ErrorCode::Unsupported, message));
        }
        operation
            .params
            .iter()
            .try_for_each(|param| param.check(params.get(param.name)))?;
        let call = Self { operation, params };
        if call.is_stream() {
            call.check_stream()?;
        }
        Ok(call)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Problem> {
        let body = Body::decode(bytes)
            .map_err(|_| Problem::invalid("the job's body is not a `Body` message"))?;
        check_size(&body.operation, bytes)?;
        check_value_count(&body.params)?;
        let params = serde_json::from_str(&body.params).map_err(|error| {
            Problem::invalid(format!("the parameters are not a JSON object: {error}"))
        })?;
        Self::new(&body.operation, params)
    }

    pub fn encode(&self) -> Result<Vec<u8>, Problem> {
        let params = Value::Object(self.params.clone()).to_string();
        let bytes = Body {
            operation: self.operation.name.to_owned(),
            params,
        }
        .encode_to_vec();
        check_size(self.operation.name, &bytes).map(|()| bytes)
    }

    pub fn is_change(&self) -> bool {
        self.operation.name == change::CHANGE.name
    }

    /// `params` must serialise as an object.
    pub fn of(operation: &Operation, params: &impl serde::Serialize) -> Result<Self, Problem> {
        Self::new(
            operation.name,
            serde_json::to_value(params)
                .and_then(serde_json::from_value)
                .map_err(Problem::invalid)?,
        )
    }

    /// Whether a flag is given, and true.
    pub fn flag(&self, name: &str) -> bool {
        self.params.get(name).is_some_and(|value| value == true)
    }

    pub fn mutates(&self) -> bool {
        (self.operation.mutates)(&self.params)
    }

    /// The operation and its first parameter, for listings. Later ones, such as a field's
    /// value or the environment, are more often secret.
    pub fn summary(&self) -> String {
        self.account().chars().take(MAX_SUMMARY_CHARS).collect()
    }

    /// As the summary, but long enough for the audit log, which outlasts the job's body.
    pub fn account(&self) -> String {
        if self.is_change() {
            return change::summary(&self.params)
                .chars()
                .take(MAX_ACCOUNT_CHARS)
                .collect();
        }
        let mut shown = self
            .operation
            .params
            .iter()
            .filter(|param| !["text", "session"].contains(&param.name) || !self.mutates());
        let first = shown.find_map(|param| self.params.get(param.name));
        let words: Vec<&str> = match first {
            _ if self.is_stream() => self.stream_words(),
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            Some(value) => value
                .get("method")
                .unwrap_or(value)
                .as_str()
                .into_iter()
                .collect(),
            None => Vec::new(),
        };
        let words = [self.operation.name]
            .into_iter()
            .chain(words)
            .flat_map(str::split_whitespace);
        words
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(MAX_ACCOUNT_CHARS)
            .collect()
    }

    /// The parameters as the executor's own type.
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(&self.params).map_err(Problem::invalid)
    }
}

/// Counts the values of a large JSON text before it is parsed. One follows each comma and each
/// opening bracket.
fn check_value_count(json: &str) -> Result<(), Problem> {
    if json.len() <= MAX_BODY_BYTES {
        return Ok(());
    }
    let mut values = 0;
    let mut is_in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => {
                bytes.next();
            }
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
        if values > MAX_JSON_VALUES {
            let why = format!(
                "the parameters hold more than {MAX_JSON_VALUES} values; split the job into \
                 several"
            );
            return Err(Problem::invalid(why));
        }
    }
    Ok(())
}

fn check_size(operation: &str, body: &[u8]) -> Result<(), Problem> {
    if [change::CHANGE.name, "set-input-files", "report-issue"].contains(&operation) {
        let what = if operation == change::CHANGE.name {
            operation
        } else {
            "job"
        };
        let why = || {
            format!(
                "the {what} is larger than {} MiB; split it into several",
                MAX_CHANGE_BYTES >> 20
            )
        };
        return if body.len() > MAX_CHANGE_BYTES {
            Err(Problem::invalid(why()))
        } else {
            Ok(())
        };
    }
    if body.len() > MAX_BODY_BYTES {
        let limit = MAX_BODY_BYTES / 1024;
        return Err(Problem::invalid(format!(
            "the job is larger than {limit} KiB; send bulky data to a command's input with \
             `drover run --raw`"
        )));
    }
    Ok(())
}

/// Every operation and kind of step, for forms and tools to be made from.
pub fn catalogue() -> Value {
    let operation = |it: &Operation| {
        let is_method = browser::find(it.name).is_some();
        json!({"name": it.name, "kind": it.kind.name(), "help": it.help, "method": is_method, "params": it.schema()})
    };
    let step = |it: &change::StepKind| json!({"name": it.name, "help": it.help, "params": schema_of(it.fields)});
    json!({"operations": all().map(operation).collect::<Value>(), "steps": change::STEP_KINDS.iter().map(step).collect::<Value>()})
}

fn schema_of(params: &[Param]) -> Value {
    let described = |param: &Param| {
        let mut schema = param.shape.schema();
        schema["description"] = param.help.into();
        (param.name, schema)
    };
    let required: Value = params
        .iter()
        .filter(|param| param.required)
        .map(|param| param.name)
        .collect();
    json!({"type": "object", "properties": params.iter().map(described).collect::<Value>(), "required": required})
}

impl Operation {
    /// Its parameters as a JSON Schema.
    pub fn schema(&self) -> Value {
        schema_of(self.params)
    }

    /// For the flag that stands for a parameter.
    pub fn help_for(&self, name: &str) -> &'static str {
        self.params
            .iter()
            .find(|param| param.name == name)
            .expect("each flag is a declared parameter")
            .help
    }
}

impl Param {
    pub const fn required(name: &'static str, shape: Shape, help: &'static str) -> Self {
        Self {
            name,
            shape,
            required: true,
            help,
        }
    }

    pub const fn optional(name: &'static str, shape: Shape, help: &'static str) -> Self {
        Self {
            name,
            shape,
            required: false,
            help,
        }
    }

    pub const fn needed(self) -> Self {
        Self {
            required: true,
            ..self
        }
    }

    pub fn check(&self, value: Option<&Value>) -> Result<(), Problem> {
        match value {
            None if self.required => Err(Problem::invalid(format!("`{}` is required", self.name))),
            Some(value) if !self.shape.fits(value) => Err(Problem::invalid(format!(
                "`{}` must be {}",
                self.name,
                self.shape.describe()
            ))),
            _ => Ok(()),
        }
    }
}

impl Shape {
    fn fits(self, value: &Value) -> bool {
        match self {
            Self::Text => value.is_string(),
            Self::Flag => value.is_boolean(),
            Self::Integer { min, max } => value
                .as_i64()
                .is_some_and(|number| (min..=max).contains(&number)),
            Self::Number { min, max } => value
                .as_f64()
                .is_some_and(|number| (min..=max).contains(&number)),
            Self::Choice(choices) => value.as_str().is_some_and(|text| choices.contains(&text)),
            Self::TextList => value
                .as_array()
                .is_some_and(|items| items.iter().all(Value::is_string)),
            Self::Duration => value
                .as_str()
                .is_some_and(|text| parse_duration(text).is_ok()),
            Self::Steps => value
                .as_array()
                .is_some_and(|items| items.iter().all(Value::is_object)),
            Self::Object => value.is_object(),
            Self::Objects { max } => {
                Self::Steps.fits(value) && value.as_array().is_some_and(|items| items.len() <= max)
            }
        }
    }

    fn schema(self) -> Value {
        match self {
            Self::Text | Self::Duration => json!({"type": "string"}),
            Self::Flag => json!({"type": "boolean"}),
            Self::Integer { min, max: i64::MAX } => json!({"type": "integer", "minimum": min}),
            Self::Integer { min, max } => {
                json!({"type": "integer", "minimum": min, "maximum": max})
            }
            Self::Number { min, max } => json!({"type": "number", "minimum": min, "maximum": max}),
            Self::Choice(choices) => json!({"type": "string", "enum": choices}),
            Self::TextList => json!({"type": "array", "items": {"type": "string"}}),
            Self::Steps | Self::Objects { .. } => {
                json!({"type": "array", "items": {"type": "object"}})
            }
            Self::Object => json!({"type": "object"}),
        }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Text => "text".into(),
            Self::Flag => "true or false".into(),
            Self::Integer { min, max: i64::MAX } => format!("a whole number from {min}"),
            Self::Integer { min, max } => format!("a whole number from {min} to {max}"),
            Self::Number { min, max } => format!("a number from {min} to {max}"),
            Self::Choice(choices) => format!("one of {}", choices.join(", ")),
            Self::TextList => "a list of texts".into(),
            Self::Duration => "a duration such as 30s or 5m".into(),
            Self::Steps => "a list of steps".into(),
            Self::Object => "a JSON object".into(),
            Self::Objects { max } => format!("a JSON list of at most {max} objects"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(name: &str, params: Value) -> Result<Call, Problem> {
        Call::new(name, params.as_object().unwrap().clone())
    }

    #[test]
    fn what_this_version_does_not_know_is_unsupported() {
        assert_eq!(call("levitate", json!({})).unwrap_err().code, "unsupported");
        assert_eq!(
            call("run", json!({"argv": ["id"], "group": "adm"}))
                .unwrap_err()
                .code,
            "unsupported"
        );
    }

    #[test]
    fn a_parameter_of_the_wrong_shape_is_named() {
        assert_eq!(
            call("run", json!({"argv": "id"})).unwrap_err().message,
            "`argv` must be a list of texts"
        );
    }

    #[test]
    fn names_are_unique() {
        let names: std::collections::BTreeSet<_> = all().map(|operation| operation.name).collect();
        assert_eq!(names.len(), all().count());
    }
}
