//! The OpenAI-compatible endpoints that the device knows, and which model it uses.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Mutex,
};

use drover_host::{mutex::lock, private_file};
use drover_llm::{Health, Preset, Prompt, Service};
use drover_ops::operations::{
    Params,
    browser::{AiEndpointHealth, AiEndpointSave, AiEndpointTest},
};
use drover_proto::{
    ErrorCode, ids,
    time::{iso, millis, unix_ms},
    v1::Problem,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::model::endpoint_error;
use crate::{
    error::{Error, Result, excerpt},
    guard::Guard,
};

const VERSION: u64 = 1;
const MAX_ENDPOINTS: usize = 32;
const MAX_NAME_CHARS: usize = 100;
const STALE_AFTER_MS: u64 = 90_000;
const CAPABILITIES: [&str; 4] = ["contextWindow", "vision", "toolCalling", "jsonSchema"];

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "backend", rename_all = "lowercase")]
pub enum ModelChoice {
    Native { model: String },
    Ollama { url: String, model: String },
    Endpoint { id: String, model: String },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Endpoint {
    pub id: String,
    name: String,
    url: String,
    key: String,
    pub model: Option<String>,
    pub capabilities: BTreeMap<String, Capability>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Capability {
    pub value: Value,
    /// This is `user` if a person has stated the value, or else `test`.
    source: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct AiFile {
    endpoints: Vec<Endpoint>,
    choice: Option<ModelChoice>,
}

pub struct Endpoints {
    path: PathBuf,
    saved: Mutex<AiFile>,
    /// This has each endpoint's health by its id, with the time in Unix milliseconds when it was
    /// asked.
    last_checks: Mutex<BTreeMap<String, (Health, u64)>>,
}

impl ModelChoice {
    pub fn backend(&self) -> &'static str {
        match self {
            Self::Native { .. } => "native",
            Self::Ollama { .. } => "ollama",
            Self::Endpoint { .. } => "openai",
        }
    }

    pub fn model(&self) -> &str {
        let (Self::Native { model } | Self::Ollama { model, .. } | Self::Endpoint { model, .. }) =
            self;
        model
    }
}

impl Endpoint {
    /// A null takes back what was known.
    fn state_capabilities(&mut self, stated: &Params) -> Result<()> {
        for (key, value) in stated {
            let fits = match key.as_str() {
                "contextWindow" => value
                    .as_u64()
                    .is_some_and(|tokens| (512..1 << 30).contains(&tokens)),
                _ => value.is_boolean(),
            };
            if !CAPABILITIES.contains(&key.as_str()) || !(fits || value.is_null()) {
                return Err(Error::invalid(
                    "the capabilities are the number contextWindow, and the flags vision, \
                     toolCalling and jsonSchema",
                ));
            }
            if value.is_null() {
                self.capabilities.remove(key);
            } else {
                let capability = Capability {
                    value: value.clone(),
                    source: "user".to_owned(),
                };
                self.capabilities.insert(key.clone(), capability);
            }
        }
        Ok(())
    }

    pub fn service(&self) -> Result<Service> {
        Service::new(&Preset::COMPATIBLE, &self.url, &self.key).map_err(Error::invalid)
    }
}

/// An endpoint may be only where a page could go.
pub async fn admit(guard: &Guard, address: &str) -> Result<String> {
    let code = ErrorCode::BrowserInvalidEndpointUrl;
    let url =
        drover_llm::check_url(address).map_err(|problem| Error::declined(code.clone(), problem))?;
    match guard.admit(url.as_str()).await {
        Ok(url) => Ok(url.into()),
        Err(error) => Err(Error::declined(code, error)),
    }
}

fn list_models(ids: &[String]) -> Value {
    ids.iter().map(|id| json!({"id": id})).collect()
}

impl Endpoints {
    pub fn load(dir: &Path) -> std::result::Result<Self, Problem> {
        let path = dir.join("ai.json");
        Ok(Self {
            saved: Mutex::new(private_file::read_json(&path, VERSION)?.unwrap_or_default()),
            path,
            last_checks: Mutex::default(),
        })
    }

    fn change<T>(&self, work: impl FnOnce(&mut AiFile) -> Result<T>) -> Result<T> {
        let mut saved = lock(&self.saved);
        let mut next = saved.clone();
        let value = work(&mut next)?;
        private_file::write_json(&self.path, VERSION, &next)
            .map_err(|problem| Error::failed(ErrorCode::BrowserStorageWriteFailed, problem))?;
        *saved = next;
        Ok(value)
    }

    pub fn choice(&self) -> Option<ModelChoice> {
        lock(&self.saved).choice.clone()
    }

    pub fn choose(&self, choice: Option<ModelChoice>) -> Result<Option<ModelChoice>> {
        self.change(|saved| Ok(std::mem::replace(&mut saved.choice, choice)))
    }

    fn active(&self) -> Option<(String, String)> {
        if let Some(ModelChoice::Endpoint { id, model }) = self.choice() {
            Some((id, model))
        } else {
            None
        }
    }

    pub fn find(&self, name: &str) -> Result<Endpoint> {
        let found = lock(&self.saved)
            .endpoints
            .iter()
            .find(|endpoint| endpoint.id == name || endpoint.name.eq_ignore_ascii_case(name))
            .cloned();
        found.ok_or_else(|| {
            Error::declined(
                ErrorCode::BrowserEndpointNotFound,
                format!(
                    "there is no endpoint {:?}; `ai-endpoints` lists them",
                    excerpt(name)
                ),
            )
        })
    }

    fn health(&self, id: &str) -> Value {
        let Some((health, at_ms)) = lock(&self.last_checks).get(id).cloned() else {
            return json!({
                "state": "unknown", "online": false, "checkedAt": null, "latencyMs": null,
                "stale": true, "message": "it has not been asked",
            });
        };
        json!({
            "state": health.state, "online": health.state != "unreachable", "checkedAt": iso(at_ms),
            "latencyMs": health.latency_ms, "stale": unix_ms() > at_ms + STALE_AFTER_MS, "message": health.message,
        })
    }

    pub fn describe(&self, endpoint: &Endpoint) -> Value {
        let last_check = lock(&self.last_checks).get(&endpoint.id).cloned();
        let known = |name| {
            endpoint
                .capabilities
                .get(name)
                .map_or(json!({"value": null, "source": null}), |known| json!(known))
        };
        json!({
            "id": endpoint.id, "name": endpoint.name, "baseURL": endpoint.url.trim_end_matches('/'),
            "loopback": endpoint.url.parse().is_ok_and(|url| drover_llm::is_loopback(&url)),
            "hasApiKey": !endpoint.key.is_empty(), "model": endpoint.model,
            "capabilities": CAPABILITIES.into_iter().map(|name| (name, known(name))).collect::<Value>(),
            "models": last_check.as_ref().map_or(json!([]), |(health, _)| list_models(&health.models)),
            "modelsDiscoveredAt": last_check.map(|(_, at_ms)| iso(at_ms)), "health": self.health(&endpoint.id),
        })
    }

    async fn check(&self, endpoint: &Endpoint, model: Option<&str>) -> Result<Health> {
        let health = endpoint
            .service()?
            .health(model.or(endpoint.model.as_deref()).unwrap_or_default())
            .await;
        lock(&self.last_checks).insert(endpoint.id.clone(), (health.clone(), unix_ms()));
        Ok(health)
    }

    pub fn list(&self) -> Value {
        let (active_id, active_model) = self.active().unzip();
        let all = lock(&self.saved).endpoints.clone();
        let endpoints: Value = all.iter().map(|endpoint| self.describe(endpoint)).collect();
        json!({
            "endpoints": endpoints, "activeEndpointId": active_id, "activeModel": active_model,
            "executionHost": {
                "platform": std::env::consts::OS,
                "loopbackMeans": "the machine that runs the device",
            },
        })
    }

    pub fn remove(&self, name: &str) -> Result<Value> {
        let gone = self.find(name)?.id;
        self.change(|saved| {
            saved.endpoints.retain(|endpoint| endpoint.id != gone);
            saved.choice.take_if(
                |choice| matches!(choice, ModelChoice::Endpoint { id, .. } if *id == gone),
            );
            Ok(json!({"removed": true}))
        })
    }

    pub async fn models(&self, name: &str) -> Result<Value> {
        match self.find(name)?.service()?.models().await {
            Ok(models) => Ok(json!({"models": list_models(&models)})),
            Err(problem) if problem.code() == ErrorCode::ProviderNotFound => Err(Error::failed(
                ErrorCode::BrowserModelDiscoveryUnsupported,
                problem,
            )),
            Err(problem) => Err(endpoint_error(problem)),
        }
    }

    /// Without an id, it reports on the endpoint that is in use.
    pub async fn report_health(&self, request: &AiEndpointHealth) -> Result<Value> {
        let name = request
            .id
            .clone()
            .or_else(|| self.active().map(|(id, _)| id));
        let endpoint = self.find(&name.unwrap_or_default())?;
        if request.refresh {
            self.check(&endpoint, None).await?;
        }
        Ok(json!({"health": self.health(&endpoint.id)}))
    }

    pub async fn save(&self, guard: &Guard, request: &AiEndpointSave) -> Result<Value> {
        let url = admit(guard, &request.base_url).await?;
        let name = request.name.trim();
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
            return Err(Error::invalid(format!(
                "an endpoint's name has 1 to {MAX_NAME_CHARS} characters"
            )));
        }
        let mut endpoint = match &request.id {
            Some(id) => self.find(id)?,
            None => self.find(name).unwrap_or_else(|_| Endpoint {
                id: ids::uuid(),
                ..Endpoint::default()
            }),
        };
        // Otherwise whoever may save an endpoint could have its key sent to them.
        if endpoint.url != url || request.clear_api_key {
            endpoint.key.clear();
        }
        if let Some(key) = &request.api_key {
            key.trim().clone_into(&mut endpoint.key);
        }
        endpoint.name = name.to_owned();
        endpoint.url = url;
        endpoint.model = request.model.clone().or(endpoint.model);
        if let Some(capabilities) = &request.capabilities {
            endpoint.state_capabilities(capabilities)?;
        }
        self.change(|saved| {
            saved.endpoints.retain(|other| other.id != endpoint.id);
            if saved.endpoints.len() >= MAX_ENDPOINTS {
                return Err(Error::invalid(format!(
                    "a device keeps {MAX_ENDPOINTS} endpoints; remove one"
                )));
            }
            saved.endpoints.push(endpoint.clone());
            Ok(())
        })?;
        lock(&self.last_checks).remove(&endpoint.id);
        Ok(json!({"endpoint": self.describe(&endpoint)}))
    }

    pub async fn test(&self, request: &AiEndpointTest) -> Result<Value> {
        let endpoint = self.find(&request.id)?;
        let health = self.check(&endpoint, request.model.as_deref()).await?;
        let service = endpoint.service()?;
        let mut found =
            json!({"health": self.health(&endpoint.id), "models": list_models(&health.models)});
        let is_there = ["ready", "model_missing"].contains(&health.state);
        let model = request.model.as_ref().or(endpoint.model.as_ref());
        let Some(model) = model.filter(|_| is_there) else {
            return Ok(found);
        };
        if request.generate {
            found["generation"] = test_generation(&service, model).await;
        }
        if request.tools {
            let ok = service.calls_tools(model).await.map_err(endpoint_error)?;
            let detail = if ok {
                "it called the tool"
            } else {
                "it did not call the tool"
            };
            found["toolCalling"] = json!({"ok": ok, "detail": detail});
            self.record_tool_test(&endpoint.id, ok)?;
        }
        Ok(found)
    }

    /// What a person has stated is not overruled by a test.
    fn record_tool_test(&self, id: &str, calls_tools: bool) -> Result<()> {
        self.change(|saved| {
            if let Some(endpoint) = saved.endpoints.iter_mut().find(|other| other.id == id)
                && endpoint
                    .capabilities
                    .get("toolCalling")
                    .is_none_or(|known| known.source == "test")
            {
                let tested = Capability {
                    value: calls_tools.into(),
                    source: "test".to_owned(),
                };
                endpoint
                    .capabilities
                    .insert("toolCalling".to_owned(), tested);
            }
            Ok(())
        })
    }
}

async fn test_generation(service: &Service, model: &str) -> Value {
    let begun = Instant::now();
    let prompt = Prompt {
        max_tokens: Some(16),
        ..Prompt::asking(model, "Say hello.")
    };
    let (ok, text) = match service.reply(&prompt, |_| {}).await {
        Ok(reply) => (true, reply.text),
        Err(problem) => (false, problem.message),
    };
    json!({"ok": ok, "latencyMs": millis(begun.elapsed()), "text": text})
}
