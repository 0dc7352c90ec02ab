//! Parameters: as a call gives them, and as a type's schema describes them.

use std::{ops::Deref, sync::LazyLock};

use drover_proto::{time::parse_duration, v1::Problem};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

/// Parameters as they were given. They are stored and forwarded in this form.
pub type Params = Map<String, Value>;

/// Reads parameters for the rules that judge a call. One that is absent or of another type reads as
/// empty.
pub(crate) trait ParamsExt {
    fn text(&self, name: &str) -> &str;
    fn flag(&self, name: &str) -> bool;
    fn list(&self, name: &str) -> &[Value];

    fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        self.list(name).iter().filter_map(Value::as_str)
    }

    fn objects(&self, name: &str) -> impl Iterator<Item = &Params> {
        self.list(name).iter().filter_map(Value::as_object)
    }
}

impl ParamsExt for Params {
    fn text(&self, name: &str) -> &str {
        self.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value == true)
    }

    fn list(&self, name: &str) -> &[Value] {
        self.get(name)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }
}

/// Declares the values that a parameter chooses among, each with its name on the wire. A variant
/// takes no doc comment, which would turn the schema's plain list into a `oneOf`.
macro_rules! choice {
    (
        $(#[$meta:meta])*
        pub enum $name:ident { $($(#[$default:meta])* $variant:ident = $text:literal,)* }
    ) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$default])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            pub const NAMES: &[&str] = &[$($text,)*];

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}
pub(crate) use choice;

/// The parameters of one type, in the order of its fields. Its schema is built on first use, so a
/// program pays only for the operations that it meets.
#[derive(Debug)]
pub struct ParamList(LazyLock<Vec<Param>>);

impl ParamList {
    pub(crate) const fn of<T: JsonSchema>() -> Self {
        Self(LazyLock::new(|| read_schema(T::json_schema)))
    }

    pub fn named(&self, name: &str) -> Option<&Param> {
        self.iter().find(|param| param.name == name)
    }

    pub(crate) fn schema(&self) -> Value {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for param in self.iter() {
            let mut schema = param.shape.schema();
            schema["description"] = param.help.into();
            properties.insert(param.name.to_owned(), schema);
            if param.required {
                required.push(param.name);
            }
        }
        json!({"type": "object", "properties": properties, "required": required})
    }
}

impl Deref for ParamList {
    type Target = [Param];

    fn deref(&self) -> &[Param] {
        &self.0
    }
}

/// One property of a schema. Checks, flags and the reference pages are made from it.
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
    /// Text such as `90s`. Its field has `#[schemars(extend("format" = "duration"))]`.
    Duration,
    /// A list of objects, which [`crate::change::Change::parse`] checks further.
    Steps,
    /// The node that serves the operation checks what is inside it.
    Object,
    /// A list of such objects.
    Objects {
        max: usize,
    },
}

fn read_schema(schema_of: fn(&mut SchemaGenerator) -> Schema) -> Vec<Param> {
    let mut settings = SchemaSettings::default();
    settings.inline_subschemas = true;
    let schema = schema_of(&mut settings.into_generator()).to_value();
    let Some(properties) = schema["properties"].as_object() else {
        return Vec::new();
    };
    let required = schema["required"].as_array();
    let read = |(name, property): (&String, &Value)| {
        // A test reads every schema, so no released program gets as far as these panics.
        let help = property["description"]
            .as_str()
            .expect("each parameter has a doc comment");
        Param {
            name: name.clone().leak(),
            shape: Shape::of(property).expect("each parameter has a type that `Shape` knows"),
            required: required.is_some_and(|names| names.iter().any(|required| required == name)),
            help: help.replace('\n', " ").leak(),
        }
    };
    properties.iter().map(read).collect()
}

impl Param {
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
    fn of(schema: &Value) -> Option<Self> {
        if let Some(choices) = schema["enum"].as_array() {
            let names = choices.iter().filter_map(Value::as_str);
            let names: Vec<&str> = names.map(|name| &*name.to_owned().leak()).collect();
            return Some(Self::Choice(names.leak()));
        }
        // The type of an `Option` is a list, which ends in "null".
        let json_type = schema["type"].as_str().or(schema["type"][0].as_str())?;
        Some(match json_type {
            "string" if schema["format"] == "duration" => Self::Duration,
            "string" => Self::Text,
            "boolean" => Self::Flag,
            "integer" => Self::Integer {
                min: schema["minimum"].as_i64()?,
                max: schema["maximum"].as_i64().unwrap_or(i64::MAX),
            },
            "number" => Self::Number {
                min: schema["minimum"].as_f64()?,
                max: schema["maximum"].as_f64()?,
            },
            "object" => Self::Object,
            "array" if schema["format"] == "steps" => Self::Steps,
            "array" if schema["items"]["type"] == "string" => Self::TextList,
            "array" if schema["items"]["type"] == "object" => Self::Objects {
                max: schema["maxItems"].as_u64()?.try_into().ok()?,
            },
            _ => return None,
        })
    }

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
