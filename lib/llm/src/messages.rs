//! What is sent to a model, and what comes back, in no provider's dialect.

use std::time::Duration;

use drover_proto::v1::Problem;
use genai::chat::MessageContent;
use serde_json::Value;

pub(crate) const MAX_REPLY_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub struct Prompt {
    pub model: String,
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
}

#[derive(Clone)]
pub enum Message {
    User(String),
    Image {
        media_type: String,
        base64: String,
    },
    /// This is an earlier reply of the model, with the result of each of its calls.
    Model(Reply, Vec<String>),
}

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub help: String,
    pub schema: Value,
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// A model may write anything at all here. What was not JSON is kept as a string.
    pub arguments: Value,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// It ran into the limit on its length.
    pub is_cut: bool,
    /// This is the reply as it came, with whatever the provider wants back beside a tool's result.
    pub(crate) original: Option<MessageContent>,
}

pub enum Progress<'a> {
    Text(&'a str),
    /// The request is made again after this wait, and the text so far is void.
    Retry(&'a Problem, Duration),
}

impl ToolCall {
    /// Providers refuse a history whose arguments are no object, even though their model wrote
    /// them.
    pub(crate) fn arguments_as_object(&self) -> Value {
        if self.arguments.is_object() {
            self.arguments.clone()
        } else {
            Value::Object(serde_json::Map::new())
        }
    }
}

impl Prompt {
    /// Makes a prompt of one message from the user.
    pub fn asking(model: &str, text: &str) -> Self {
        Self {
            model: model.to_owned(),
            messages: vec![Message::User(text.to_owned())],
            ..Self::default()
        }
    }
}

impl Reply {
    pub fn new(text: String, calls: Vec<ToolCall>) -> Self {
        Self {
            text,
            calls,
            ..Self::default()
        }
    }
}
