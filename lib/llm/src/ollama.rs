//! Has an Ollama download a model.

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

use crate::{Service, failure::Failure, http};

/// Models of Ollama's library that call tools, smallest first.
pub const SUGGESTIONS: [&str; 4] = ["llama3.2:3b", "qwen3:8b", "qwen3:14b", "gpt-oss:20b"];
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
pub(crate) fn lines_of(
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
    pub async fn pull(
        &self,
        model: &str,
        mut tell: impl FnMut(PullProgress) + Send,
    ) -> Result<(), Problem> {
        let request = self
            .http
            .post(format!("{}api/pull", self.url))
            .json(&json!({"model": model}));
        let response = http::send(with_key(request, &self.key))
            .await
            .map_err(|failure| failure.without(&self.key))?;
        let mut lines = lines_of(response, MAX_LINE_BYTES);
        while let Some(Ok(line)) = lines.next().await {
            let line: Value = line.parse().map_err(|_| Failure::malformed().problem)?;
            if let Some(error) = line["error"].as_str() {
                return Err(Failure::new(
                    ErrorCode::ProviderError,
                    format!("Ollama says: {error:.400}; check the model's name"),
                )
                .problem);
            }
            let (status, bytes) = (line["status"].as_str().unwrap_or_default(), |key: &str| {
                line[key].as_u64().unwrap_or(0)
            });
            tell(PullProgress {
                status: status.to_owned(),
                done_bytes: bytes("completed"),
                total_bytes: bytes("total"),
            });
            if status == "success" {
                return Ok(());
            }
        }
        Err(Failure::cut().problem)
    }
}
