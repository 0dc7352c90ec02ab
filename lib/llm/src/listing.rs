//! Lists a provider's models. The library reads only the first page of Anthropic's and of Gemini's
//! list.

use genai::{adapter::AdapterKind, resolver::ProviderConfig};
use reqwest::RequestBuilder;
use serde_json::Value;

use crate::{error::ProviderError, http, ollama, service::Service};

const MAX_MODELS: usize = 2000;
const MAX_PAGES: usize = 100;
const MAX_BODY_BYTES: usize = 8 << 20;
const ANTHROPIC_VERSION: &str = "2023-06-01";

struct Page {
    models: Vec<String>,
    /// This asks for the next page. The last page has none.
    cursor: Option<String>,
}

impl Service {
    pub(crate) async fn list_models(&self) -> Result<Vec<String>, ProviderError> {
        let mut models = Vec::new();
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let page = self.page_of_models(cursor.as_deref()).await?;
            models.extend(page.models);
            if page.cursor.is_none() || page.cursor == cursor || models.len() >= MAX_MODELS {
                break;
            }
            cursor = page.cursor;
        }
        models.truncate(MAX_MODELS);
        Ok(models)
    }

    async fn page_of_models(&self, cursor: Option<&str>) -> Result<Page, ProviderError> {
        let models = match self.adapter {
            AdapterKind::Anthropic => return self.anthropic_page(cursor).await,
            AdapterKind::Gemini => return self.gemini_page(cursor).await,
            // The library would leave the key out.
            AdapterKind::Ollama => {
                let request = self.http.get(format!("{}api/tags", self.url));
                let body = read_json(ollama::with_key(request, &self.key)).await?;
                names(&body["models"], "name")?
            }
            adapter => {
                let config = ProviderConfig {
                    endpoint: Some(self.endpoint()),
                    auth: Some(self.auth()),
                };
                self.client.all_model_names(adapter, config).await?
            }
        };
        Ok(Page {
            models,
            cursor: None,
        })
    }

    async fn anthropic_page(&self, cursor: Option<&str>) -> Result<Page, ProviderError> {
        let request = self
            .page_request("after_id", cursor)
            .header("x-api-key", &self.key)
            .header("anthropic-version", ANTHROPIC_VERSION);
        let body = read_json(request).await?;
        let cursor = body["last_id"]
            .as_str()
            .filter(|_| body["has_more"] == true);
        Ok(Page {
            models: names(&body["data"], "id")?,
            cursor: cursor.map(str::to_owned),
        })
    }

    async fn gemini_page(&self, cursor: Option<&str>) -> Result<Page, ProviderError> {
        let request = self
            .page_request("pageToken", cursor)
            .header("x-goog-api-key", &self.key);
        let body = read_json(request).await?;
        let cursor = body["nextPageToken"]
            .as_str()
            .filter(|token| !token.is_empty());
        let models = names(&body["models"], "name")?
            .iter()
            .map(|name| name.trim_start_matches("models/").to_owned())
            .collect();
        Ok(Page {
            models,
            cursor: cursor.map(str::to_owned),
        })
    }

    fn page_request(&self, parameter: &str, cursor: Option<&str>) -> RequestBuilder {
        let mut url = self.url.clone();
        url.set_path(&format!("{}models", self.url.path()));
        if let Some(cursor) = cursor {
            url.query_pairs_mut().append_pair(parameter, cursor);
        }
        self.http.get(url)
    }
}

/// A provider that has no models may leave the list out.
fn names(list: &Value, field: &str) -> Result<Vec<String>, ProviderError> {
    if list.is_null() {
        return Ok(Vec::new());
    }
    let models = list.as_array().ok_or_else(ProviderError::malformed)?;
    models
        .iter()
        .map(|model| {
            model[field]
                .as_str()
                .map(str::to_owned)
                .ok_or_else(ProviderError::malformed)
        })
        .collect()
}

async fn read_json(request: RequestBuilder) -> Result<Value, ProviderError> {
    let mut response = http::send(request).await?;
    let body = http::read_body(&mut response, MAX_BODY_BYTES).await?;
    serde_json::from_slice(&body).map_err(|_| ProviderError::malformed())
}
