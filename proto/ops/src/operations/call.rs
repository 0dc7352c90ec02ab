//! A call: an operation and its parameters, checked, and their form on the wire.

use drover_proto::{
    ErrorCode,
    limits::{MAX_BODY_BYTES, MAX_CHANGE_BYTES},
    v1::{Body, Problem},
};
use prost::Message;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Hidden, Lookup, Operation, OperationType, Params, ParamsExt, Stream, Summary, lookup};
use crate::{change::Change, mask::without_given_password};

pub const MAX_SUMMARY_CHARS: usize = 200;
const MAX_AUDIT_SUMMARY_CHARS: usize = 8000;
/// The limit for a body that is larger than [`MAX_BODY_BYTES`]. A parsed value costs about a
/// hundred bytes, however short it is.
const MAX_JSON_VALUES: usize = 100_000;

/// An operation with parameters that fit its declaration. An executor reads it with
/// [`super::ServerOperation::from_call`] or [`super::DeviceOperation::from_call`].
#[derive(Debug, Clone)]
pub struct Call {
    pub operation: &'static Operation,
    pub params: Params,
}

impl Call {
    pub fn new(name: &str, params: Params) -> Result<Self, Problem> {
        Self::checked(lookup(name)?, params)
    }

    /// An unknown parameter is refused, never ignored: an older node must not run a command as root
    /// because it has not heard of the option that says otherwise.
    pub fn checked(operation: &'static Operation, params: Params) -> Result<Self, Problem> {
        if let Some(unknown) = params
            .keys()
            .find(|key| operation.params.named(key).is_none())
        {
            let name = operation.name;
            let message = format!(
                "in this version of Drover `{name}` has no parameter {unknown:?}; leave it out or \
                 upgrade"
            );
            return Err(Problem::new(ErrorCode::Unsupported, message));
        }
        for param in operation.params.iter() {
            param.check(params.get(param.name))?;
        }
        (operation.check_params)(&params)?;
        Ok(Self { operation, params })
    }

    /// `params` must serialise as an object.
    pub fn of(operation: &'static Operation, params: &impl Serialize) -> Result<Self, Problem> {
        let params = serde_json::to_value(params)
            .and_then(serde_json::from_value)
            .map_err(Problem::invalid)?;
        Self::checked(operation, params)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Problem> {
        Self::decode_with(bytes, lookup)
    }

    /// A server passes [`super::lookup_on_server`], and so links no browser method.
    pub fn decode_with(bytes: &[u8], lookup: Lookup) -> Result<Self, Problem> {
        let body = Body::decode(bytes)
            .map_err(|_| Problem::invalid("the job's body is not a `Body` message"))?;
        let operation = lookup(&body.operation);
        check_size(operation.as_deref().ok(), bytes)?;
        check_value_count(&body.params)?;
        let params = serde_json::from_str(&body.params).map_err(|error| {
            Problem::invalid(format!("the parameters are not a JSON object: {error}"))
        })?;
        Self::checked(operation?, params)
    }

    pub fn encode(&self) -> Result<Vec<u8>, Problem> {
        let body = Body {
            operation: self.operation.name.to_owned(),
            params: Value::Object(self.params.clone()).to_string(),
        };
        let bytes = body.encode_to_vec();
        check_size(Some(self.operation), &bytes)?;
        Ok(bytes)
    }

    /// Reads the parameters as a type.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(&self.params).map_err(Problem::invalid)
    }

    pub fn is<T: OperationType>(&self) -> bool {
        self.operation.name == T::NAME
    }

    pub fn is_change(&self) -> bool {
        self.is::<Change>()
    }

    pub fn is_stream(&self) -> bool {
        self.operation.stream != Stream::None
    }

    /// Whether it makes sense for only one node at a time.
    pub fn serves_one(&self) -> bool {
        self.operation.stream == Stream::OneNode
    }

    /// Whether a flag is given, and true.
    pub fn flag(&self, name: &str) -> bool {
        self.params.flag(name)
    }

    pub fn mutates(&self) -> bool {
        (self.operation.mutates)(&self.params)
    }

    /// Describes the call in listings.
    pub fn summary(&self) -> String {
        self.audit_summary()
            .chars()
            .take(MAX_SUMMARY_CHARS)
            .collect()
    }

    /// The same as the summary, but long enough for the audit log, which outlasts the job's body.
    pub fn audit_summary(&self) -> String {
        let name = self.operation.name;
        let text = match self.operation.summary {
            Summary::FirstParam => format!("{name} {}", self.first_param_text()),
            Summary::Words(words) => format!("{name} {}", words(&self.params).join(" ")),
            Summary::Text(text) => text(&self.params),
        };
        let words: Vec<&str> = text.split_whitespace().collect();
        words
            .join(" ")
            .chars()
            .take(MAX_AUDIT_SUMMARY_CHARS)
            .collect()
    }

    fn first_param_text(&self) -> String {
        let hides = |hidden| self.operation.hides.contains(&hidden);
        let is_hidden =
            |name| hides(Hidden::Typed(name)) || hides(Hidden::FromSummary(name)) && self.mutates();
        let first = self
            .operation
            .params
            .iter()
            .filter(|param| !is_hidden(param.name))
            .find_map(|param| Some((param.name, self.params.get(param.name)?)));
        match first {
            Some(("url", Value::String(url))) => without_given_password(url).into_owned(),
            Some((_, Value::String(text))) => text.clone(),
            Some((_, Value::Array(items))) => {
                let words: Vec<&str> = items.iter().filter_map(Value::as_str).collect();
                words.join(" ")
            }
            // A browser-control request is known by its method.
            Some((_, Value::Object(request))) => request.text("method").to_owned(),
            _ => String::new(),
        }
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

/// An operation that is not known has the smaller limit.
fn check_size(operation: Option<&Operation>, body: &[u8]) -> Result<(), Problem> {
    let carries_files = operation.is_some_and(|operation| operation.carries_files);
    if carries_files && body.len() > MAX_CHANGE_BYTES {
        let is_change = operation.is_some_and(|operation| operation.name == Change::NAME);
        let what = if is_change { "change" } else { "job" };
        let limit = MAX_CHANGE_BYTES >> 20;
        return Err(Problem::invalid(format!(
            "the {what} is larger than {limit} MiB; split it into several"
        )));
    }
    if !carries_files && body.len() > MAX_BODY_BYTES {
        let limit = MAX_BODY_BYTES / 1024;
        return Err(Problem::invalid(format!(
            "the job is larger than {limit} KiB; send bulky data to a command's input with \
             `drover run --raw`"
        )));
    }
    Ok(())
}
