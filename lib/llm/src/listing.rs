//! Lists a provider's models. The library reads only the first page of Anthropic's and of Gemini's
//! list.

use genai::{adapter::AdapterKind, resolver::ProviderConfig};
use reqwest::RequestBuilder;
use serde_json::Value;

use crate::{Service, failure::Failure, http, ollama};

const MAX_MODELS: usize = 2000;
const MAX_PAGES: usize = 100;
const MAX_BODY_BYTES: usize = 8 << 20;
const ANTHROPIC_VERSION: &str = "2023-06-01";

struct Page {
    models: Vec<String>,
    /// Asks for the next page. `None` on the last.
    cursor: Option<String>,
}

impl Service {
    pub(crate) async fn list_models(&self) -> Result<Vec<String>, Failure> {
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

    async fn page_of_models(&self, cursor: Option<&str>) -> Result<Page, Failure> {
        match self.adapter {
            AdapterKind::Anthropic => {
                let request = self
                    .ask_for_page("after_id", cursor)
                    .header("x-api-key", &self.key);
                let body =
                    read_json(request.header("anthropic-version", ANTHROPIC_VERSION)).await?;
                let cursor = body["last_id"]
                    .as_str()
                    .filter(|_| body["has_more"] == true);
                Ok(Page {
                    models: names(&body["data"], "id")?,
                    cursor: cursor.map(str::to_owned),
                })
            }
            AdapterKind::Gemini => {
                let body = read_json(
                    self.ask_for_page("pageToken", cursor)
                        .header("x-goog-api-key", &self.key),
                )
                .await?;
                let cursor = body["nextPageToken"]
                    .as_str()
                    .filter(|token| !token.is_empty());
                let prefixed = names(&body["models"], "name")?;
                let models = prefixed
                    .iter()
                    .map(|name| name.trim_start_matches("models/").to_owned())
                    .collect();
                Ok(Page {
                    models,
                    cursor: cursor.map(str::to_owned),
                })
            }
            // The library would leave the key out.
            AdapterKind::Ollama => {
                let request = self.http.get(format!("{}api/tags", self.url));
                let body = read_json(ollama::with_key(request, &self.key)).await?;
                Ok(Page {
                    models: names(&body["models"], "name")?,
                    cursor: None,
                })
            }
            adapter => {
                let place = ProviderConfig {
                    endpoint: Some(self.endpoint()),
                    auth: Some(self.auth()),
                };
                Ok(Page {
                    models: self.client.all_model_names(adapter, place).await?,
                    cursor: None,
                })
            }
        }
    }

    fn ask_for_page(&self, parameter: &str, cursor: Option<&str>) -> RequestBuilder {
        let mut url = self.url.clone();
        url.set_path(&format!("{}models", self.url.path()));
        if let Some(cursor) = cursor {
            url.query_pairs_mut().append_pair(parameter, cursor);
        }
        self.http.get(url)
    }
}

/// A provider that has no models may leave the list out.
fn names(list: &Value, field: &str) -> Result<Vec<String>, Failure> {
    if list.is_null() {
        return Ok(Vec::new());
    }
    let models = list.as_array().ok_or_else(Failure::malformed)?;
    models
        .iter()
        .map(|model| {
            model[field]
                .as_str()
                .map(str::to_owned)
                .ok_or_else(Failure::malformed)
        })
        .collect()
}

async fn read_json(request: RequestBuilder) -> Result<Value, Failure> {
    let mut response = http::send(request).await?;
    let body = http::read_body(&mut response, MAX_BODY_BYTES).await?;
    serde_json::from_slice(&body).map_err(|_| Failure::malformed())
}
