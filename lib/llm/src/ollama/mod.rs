//! Ollama's own API: how its requests and streams look, and how it downloads a model.

mod chat;

use drover_proto::{
    ErrorCode,
    v1::{Problem, PullProgress},
};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use crate::{error::ProviderError, http, service::Service};

/// These models of Ollama's library call tools. The smallest comes first.
pub const SUGGESTED_MODELS: [&str; 4] = ["llama3.2:3b", "qwen3:8b", "qwen3:14b", "gpt-oss:20b"];
const MAX_LINE_BYTES: usize = 64 << 10;

/// An Ollama of one's own takes no key, but one behind a proxy does.
pub(crate) fn with_key(request: RequestBuilder, key: &str) -> RequestBuilder {
    if key.is_empty() {
        request
    } else {
        request.bearer_auth(key)
    }
}

/// Ollama streams one JSON document on each line.
pub(crate) fn json_lines(
    response: Response,
    max_bytes: usize,
) -> BoxStream<'static, Result<String, LinesCodecError>> {
    let bytes = StreamReader::new(
        response
            .bytes_stream()
            .map_err(std::io::Error::other)
            .boxed(),
    );
    FramedRead::new(bytes, LinesCodec::new_with_max_length(max_bytes)).boxed()
}

impl Service {
    /// Has the Ollama download a model.
    pub async fn pull(
        &self,
        model: &str,
        mut on_progress: impl FnMut(PullProgress) + Send,
    ) -> Result<(), Problem> {
        let request = self
            .http
            .post(format!("{}api/pull", self.url))
            .json(&json!({"model": model}));
        let response = http::send(with_key(request, &self.key))
            .await
            .map_err(|error| error.into_problem(&self.key))?;
        let mut lines = json_lines(response, MAX_LINE_BYTES);
        while let Some(Ok(line)) = lines.next().await {
            let line: Value = line
                .parse()
                .map_err(|_| ProviderError::malformed().problem)?;
            if let Some(error) = line["error"].as_str() {
                return Err(ProviderError::new(
                    ErrorCode::ProviderError,
                    format!("Ollama says: {error:.400}; check the model's name"),
                )
                .problem);
            }
            let status = line["status"].as_str().unwrap_or_default();
            on_progress(PullProgress {
                status: status.to_owned(),
                done_bytes: line["completed"].as_u64().unwrap_or(0),
                total_bytes: line["total"].as_u64().unwrap_or(0),
            });
            if status == "success" {
                return Ok(());
            }
        }
        Err(ProviderError::truncated().problem)
    }
}
