//! The OpenAI-compatible endpoints that the device knows, and which model it uses.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Mutex,
};

use drover_host::private_file;
use drover_llm::{Health, Preset, Prompt, Service};
use drover_proto::{
    ErrorCode, ids,
    time::{iso, millis, unix_ms},
    v1::Problem,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::fault_of;
use crate::{
    DeviceState,
    error::{Error, Result, excerpt},
    methods::Method,
    mutex::lock,
};

const VERSION: u64 = 1;
const MAX_ENDPOINTS: usize = 32;
const MAX_NAME_CHARS: usize = 100;
const STALE_AFTER_MS: u64 = 90_000;
const CAPABILITIES: [&str; 4] = ["contextWindow", "vision", "toolCalling", "jsonSchema"];

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "backend", rename_all = "lowercase")]
pub enum Choice {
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
    pub capabilities: BTreeMap<String, Known>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Known {
    pub value: Value,
    /// `user` or `test`.
    source: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Saved {
    endpoints: Vec<Endpoint>,
    choice: Option<Choice>,
}

pub struct Endpoints {
    path: PathBuf,
    saved: Mutex<Saved>,
    /// By id, with when it was asked.
    seen: Mutex<BTreeMap<String, (Health, u64)>>,
}

impl Choice {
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
    pub fn service(&self) -> Result<Service> {
        Service::new(&Preset::COMPATIBLE, &self.url, &self.key).map_err(Error::invalid)
    }
}

/// An endpoint may be only where a page could go.
pub async fn admit(core: &DeviceState, address: &str) -> Result<String> {
    let invalid =
        |why: &dyn ToString| Error::declined(ErrorCode::BrowserInvalidEndpointUrl, why.to_string());
    let url = drover_llm::check_url(address).map_err(|problem| invalid(&problem))?;
    core.browser
        .shared
        .guard
        .admit(url.as_str())
        .await
        .map(String::from)
        .map_err(|error| invalid(&error))
}

fn listed(health: &Health) -> Value {
    health.models.iter().map(|id| json!({"id": id})).collect()
}

impl Endpoints {
    pub fn load(dir: &Path) -> std::result::Result<Self, Problem> {
        let path = dir.join("ai.json");
        Ok(Self {
            saved: Mutex::new(private_file::read_json(&path, VERSION)?.unwrap_or_default()),
            path,
            seen: Mutex::default(),
        })
    }

    fn change<T>(&self, work: impl FnOnce(&mut Saved) -> Result<T>) -> Result<T> {
        let mut saved = lock(&self.saved);
        let mut next = saved.clone();
        let value = work(&mut next)?;
        private_file::write_json(&self.path, VERSION, &next)
            .map_err(|problem| Error::failed(ErrorCode::BrowserStorageWriteFailed, problem))?;
        *saved = next;
        Ok(value)
    }

    pub fn choice(&self) -> Option<Choice> {
        lock(&self.saved).choice.clone()
    }

    pub fn choose(&self, choice: Option<Choice>) -> Result<Option<Choice>> {
        self.change(|saved| Ok(std::mem::replace(&mut saved.choice, choice)))
    }

    fn active(&self) -> Option<(String, String)> {
        if let Some(Choice::Endpoint { id, model }) = self.choice() {
            Some((id, model))
        } else {
            None
        }
    }

    pub fn find(&self, name: &str) -> Result<Endpoint> {
        let found = lock(&self.saved)
            .endpoints
            .iter()
            .find(|it| it.id == name || it.name.eq_ignore_ascii_case(name))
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
        let Some((health, at_ms)) = lock(&self.seen).get(id).cloned() else {
            return json!({"state": "unknown", "online": false, "checkedAt": null, "latencyMs": null, "stale": true, "message": "it has not been asked"});
        };
        json!({
            "state": health.state, "online": health.state != "unreachable", "checkedAt": iso(at_ms),
            "latencyMs": health.latency_ms, "stale": unix_ms() > at_ms + STALE_AFTER_MS, "message": health.message,
        })
    }

    pub fn describe(&self, endpoint: &Endpoint) -> Value {
        let seen = lock(&self.seen).get(&endpoint.id).cloned();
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
            "models": seen.as_ref().map_or(json!([]), |(health, _)| listed(health)),
            "modelsDiscoveredAt": seen.map(|(_, at_ms)| iso(at_ms)), "health": self.health(&endpoint.id),
        })
    }

    async fn check(&self, endpoint: &Endpoint, model: Option<&str>) -> Result<Health> {
        let health = endpoint
            .service()?
            .health(model.or(endpoint.model.as_deref()).unwrap_or_default())
            .await;
        lock(&self.seen).insert(endpoint.id.clone(), (health.clone(), unix_ms()));
        Ok(health)
    }

    pub async fn serve(&self, core: &DeviceState, it: Method<'_>) -> Result<Value> {
        let active = self.active();
        let named = || {
            self.find(
                it.text("id")
                    .or(active.as_ref().map(|(id, _)| id.as_str()))
                    .unwrap_or_default(),
            )
        };
        match it.call.operation.name {
            "ai-endpoints" => {
                let (all, (id, model)) =
                    (lock(&self.saved).endpoints.clone(), active.clone().unzip());
                Ok(json!({
                    "endpoints": all.iter().map(|it| self.describe(it)).collect::<Value>(), "activeEndpointId": id, "activeModel": model,
                    "executionHost": {"platform": std::env::consts::OS, "loopbackMeans": "the machine that runs the device"},
                }))
            }
            "ai-endpoint-save" => self.save(admit(core, it.words("baseURL")).await?, it),
            "ai-endpoint-remove" => {
                let gone = named()?.id;
                self.change(|saved| {
                    saved.endpoints.retain(|it| it.id != gone);
                    saved.choice.take_if(
                        |choice| matches!(choice, Choice::Endpoint { id, .. } if *id == gone),
                    );
                    Ok(json!({"removed": true}))
                })
            }
            "ai-endpoint-models" => match named()?.service()?.models().await {
                Ok(models) => Ok(
                    json!({"models": models.iter().map(|id| json!({"id": id})).collect::<Value>()}),
                ),
                Err(problem) if problem.code() == ErrorCode::ProviderNotFound => Err(
                    Error::failed(ErrorCode::BrowserModelDiscoveryUnsupported, problem),
                ),
                Err(problem) => Err(fault_of(problem)),
            },
            "ai-endpoint-test" => self.test(&named()?, it).await,
            _ => {
                let endpoint = named()?;
                if it.call.flag("refresh") {
                    self.check(&endpoint, None).await?;
                }
                Ok(json!({"health": self.health(&endpoint.id)}))
            }
        }
    }

    fn save(&self, url: String, it: Method<'_>) -> Result<Value> {
        let (name, given) = (
            it.words("name").trim(),
            it.call
                .params
                .get("capabilities")
                .and_then(Value::as_object),
        );
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
            return Err(Error::invalid(format!(
                "an endpoint's name has 1 to {MAX_NAME_CHARS} characters"
            )));
        }
        let fresh = || Endpoint {
            id: ids::uuid(),
            ..Endpoint::default()
        };
        let mut endpoint = it.text("id").map_or_else(
            || Ok(self.find(name).unwrap_or_else(|_| fresh())),
            |id| self.find(id),
        )?;
        // Otherwise whoever may save an endpoint could have its key sent to them.
        if endpoint.url != url || it.call.flag("clearApiKey") {
            endpoint.key.clear();
        }
        endpoint.key = it
            .text("apiKey")
            .map_or(endpoint.key, |key| key.trim().to_owned());
        (endpoint.name, endpoint.url, endpoint.model) = (
            name.to_owned(),
            url,
            it.text("model").map(str::to_owned).or(endpoint.model),
        );
        for (key, value) in given.into_iter().flatten() {
            let fits = if key == "contextWindow" {
                value
                    .as_u64()
                    .is_some_and(|it| (512..1 << 30).contains(&it))
            } else {
                value.is_boolean()
            };
            match (CAPABILITIES.contains(&key.as_str()), value) {
                (true, Value::Null) => drop(endpoint.capabilities.remove(key)),
                (true, _) if fits => drop(endpoint.capabilities.insert(
                    key.clone(),
                    Known {
                        value: value.clone(),
                        source: "user".to_owned(),
                    },
                )),
                _ => {
                    return Err(Error::invalid(
                        "the capabilities are the number contextWindow, and the flags vision, \
                         toolCalling and jsonSchema",
                    ));
                }
            }
        }
        self.change(|saved| {
            saved.endpoints.retain(|other| other.id != endpoint.id);
            saved.endpoints.push(endpoint.clone());
            (saved.endpoints.len() <= MAX_ENDPOINTS)
                .then_some(())
                .ok_or_else(|| {
                    Error::invalid(format!(
                        "a device keeps {MAX_ENDPOINTS} endpoints; remove one"
                    ))
                })
        })?;
        lock(&self.seen).remove(&endpoint.id);
        Ok(json!({"endpoint": self.describe(&endpoint)}))
    }

    async fn test(&self, endpoint: &Endpoint, it: Method<'_>) -> Result<Value> {
        let (health, service) = (
            self.check(endpoint, it.text("model")).await?,
            endpoint.service()?,
        );
        let mut found = json!({"health": self.health(&endpoint.id), "models": listed(&health)});
        let is_there = ["ready", "model_missing"].contains(&health.state);
        let Some(model) = it
            .text("model")
            .or(endpoint.model.as_deref())
            .filter(|_| is_there)
        else {
            return Ok(found);
        };
        if it
            .call
            .params
            .get("generate")
            .is_none_or(|generate| generate == true)
        {
            let (begun, prompt) = (
                Instant::now(),
                Prompt {
                    max_tokens: Some(16),
                    ..Prompt::asking(model, "Say hello.")
                },
            );
            let said = service.reply(&prompt, |_| {}).await;
            let (ok, text) = (
                said.is_ok(),
                said.map_or_else(|problem| problem.message, |reply| reply.text),
            );
            found["generation"] =
                json!({"ok": ok, "latencyMs": millis(begun.elapsed()), "text": text});
        }
        if it.call.flag("tools") {
            let ok = service.calls_tools(model).await.map_err(fault_of)?;
            found["toolCalling"] = json!({"ok": ok, "detail": if ok { "it called the tool" } else { "it did not call the tool" }});
            self.change(|saved| {
                for endpoint in saved
                    .endpoints
                    .iter_mut()
                    .filter(|other| other.id == endpoint.id)
                {
                    if endpoint
                        .capabilities
                        .get("toolCalling")
                        .is_none_or(|known| known.source == "test")
                    {
                        endpoint.capabilities.insert(
                            "toolCalling".to_owned(),
                            Known {
                                value: ok.into(),
                                source: "test".to_owned(),
                            },
                        );
                    }
                }
                Ok(())
            })?;
        }
        Ok(found)
    }
}
