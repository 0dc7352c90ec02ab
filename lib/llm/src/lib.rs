//! Talks to language models, for the relay's assistant and for devices. The `genai` crate speaks
//! the providers' dialects. This adds retries, bounds, and failures that say what to do.

mod failure;
mod health;
mod http;
mod listing;
mod ollama;
mod ollama_chat;
mod presets;
mod reply;

use std::time::Duration;

use drover_proto::v1::Problem;
use genai::{
    Client,
    adapter::AdapterKind,
    resolver::{AuthData, Endpoint},
};
pub use health::Health;
pub use ollama::SUGGESTIONS;
pub use presets::{PRESETS, Preset};
pub use reply::{Progress, Reply};
use serde_json::Value;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A local model can read a long prompt for minutes before it says anything.
const SILENCE: Duration = Duration::from_secs(300);

/// One provider's address, and the key for it.
#[derive(Clone)]
pub struct Service {
    adapter: AdapterKind,
    /// It is OpenAI itself, and not only a server with its dialect.
    is_openai: bool,
    /// In tokens.
    context_window: u32,
    url: Url,
    key: String,
    http: reqwest::Client,
    client: Client,
}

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
    /// The model's own, and the result of each of its calls.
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
    /// Anything at all. What was not JSON is here as a string.
    pub arguments: Value,
}

impl Service {
    pub fn new(preset: &Preset, url: &str, key: &str) -> Result<Self, Problem> {
        let url = check_url(url)?;
        // A redirect would take the key, and all that the model has read, somewhere that nobody
        // chose.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = if is_loopback(&url) {
            http.no_proxy()
        } else {
            http
        };
        let http = http
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE)
            .build()
            .map_err(Problem::invalid)?;
        let client = Client::builder()
            .with_reqwest(http.clone())
            .build()
            .map_err(Problem::invalid)?;
        Ok(Self {
            adapter: preset.adapter,
            is_openai: preset.name == "openai" || url.host_str() == Some("api.openai.com"),
            context_window: preset.context_window,
            url,
            key: key.to_owned(),
            http,
            client,
        })
    }

    /// In place of the preset's. Ollama is told it, because it loads the model with a window of
    /// that size.
    pub fn with_context_window(self, tokens: u32) -> Self {
        Self {
            context_window: tokens,
            ..self
        }
    }

    /// OpenAI's newer models take tools only by its Responses API, and the library knows which
    /// those are.
    fn adapter_for(&self, model: &str) -> AdapterKind {
        match AdapterKind::from_model(model) {
            Ok(AdapterKind::OpenAIResp) if self.is_openai => AdapterKind::OpenAIResp,
            _ => self.adapter,
        }
    }

    fn endpoint(&self) -> Endpoint {
        Endpoint::from_owned(self.url.as_str())
    }

    /// Some adapters insist on a key, and a server that wants none ignores it.
    fn auth(&self) -> AuthData {
        AuthData::from_single(if self.key.is_empty() {
            "none"
        } else {
            &self.key
        })
    }
}

impl ToolCall {
    /// Providers refuse a history whose arguments are no object, even though their model wrote
    /// them.
    fn arguments_as_object(&self) -> Value {
        if self.arguments.is_object() {
            self.arguments.clone()
        } else {
            Value::Object(serde_json::Map::new())
        }
    }
}

impl Prompt {
    pub fn asking(model: &str, text: &str) -> Self {
        Self {
            model: model.to_owned(),
            messages: vec![Message::User(text.to_owned())],
            ..Self::default()
        }
    }
}

/// With the slash that a path must end in to be joined to.
pub fn check_url(text: &str) -> Result<Url, Problem> {
    let url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/')))
        .ok()
        .filter(|url| {
            ["http", "https"].contains(&url.scheme())
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        });
    let why = "write the address like https://api.example.com/v1, with no password or query in it";
    url.ok_or_else(|| Problem::invalid(why))
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}
