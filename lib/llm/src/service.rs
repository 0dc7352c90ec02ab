//! The client for one provider.

use std::time::Duration;

use drover_proto::v1::Problem;
use genai::{
    Client,
    adapter::AdapterKind,
    resolver::{AuthData, Endpoint},
};
use url::Url;

use crate::presets::Preset;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A local model can read a long prompt for minutes before it says anything.
const READ_TIMEOUT: Duration = Duration::from_secs(300);

/// One provider's address, and the key for it.
#[derive(Clone)]
pub struct Service {
    pub(crate) adapter: AdapterKind,
    /// It is OpenAI itself, and not only a server with its dialect.
    is_openai: bool,
    /// The window is counted in tokens.
    pub(crate) context_window: u32,
    pub(crate) url: Url,
    pub(crate) key: String,
    pub(crate) http: reqwest::Client,
    pub(crate) client: Client,
}

impl Service {
    pub fn new(preset: &Preset, url: &str, key: &str) -> Result<Self, Problem> {
        let url = check_url(url)?;
        // A redirect would take the key, and all that the model has read, somewhere that nobody
        // chose.
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if is_loopback(&url) {
            http = http.no_proxy();
        }
        let http = http
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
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

    /// Replaces the preset's window. Ollama is told it, because it loads the model with a window of
    /// that size.
    pub fn with_context_window(self, tokens: u32) -> Self {
        Self {
            context_window: tokens,
            ..self
        }
    }

    /// OpenAI's newer models take tools only by its Responses API, and the library knows which
    /// those are.
    pub(crate) fn adapter_for(&self, model: &str) -> AdapterKind {
        match AdapterKind::from_model(model) {
            Ok(AdapterKind::OpenAIResp) if self.is_openai => AdapterKind::OpenAIResp,
            _ => self.adapter,
        }
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        Endpoint::from_owned(self.url.as_str())
    }

    /// Some adapters insist on a key, and a server that wants none ignores it.
    pub(crate) fn auth(&self) -> AuthData {
        AuthData::from_single(if self.key.is_empty() {
            "none"
        } else {
            &self.key
        })
    }
}

/// Checks a provider's address, and returns it with the final slash that a path needs to be joined
/// to it.
pub fn check_url(text: &str) -> Result<Url, Problem> {
    match Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))) {
        Ok(url) if is_plain_http_address(&url) => Ok(url),
        _ => Err(Problem::invalid(
            "write the address like https://api.example.com/v1, with no password or query in it",
        )),
    }
}

fn is_plain_http_address(url: &Url) -> bool {
    ["http", "https"].contains(&url.scheme())
        && url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none()
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}
