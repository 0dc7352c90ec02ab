//! The device's own model, for Kelpie's `ai-*` methods and `extract`.

mod access;
mod agent;
mod endpoints;
mod extract;
mod infer;
mod llama;
mod model;
pub mod models;

use std::{
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

pub use access::BrowserAccess;
use drover_host::mutex::lock;
use drover_llm::{Preset, Service};
use drover_ops::operations::browser::{AiInfer, AiLoad, Extract};
use drover_proto::{ErrorCode, time::millis, v1::Problem};
use endpoints::{Endpoints, ModelChoice};
use llama::LlamaServer;
use model::Model;
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    error::{Error, Result},
    guard::Guard,
};

pub struct Ai {
    /// The device's home has the downloaded models.
    pub home: PathBuf,
    pub endpoints: Endpoints,
    llama: tokio::sync::Mutex<Option<LlamaServer>>,
    /// This ends the inferences that are running, of which there are `running`.
    cancel: Mutex<CancellationToken>,
    running: AtomicUsize,
}

impl Ai {
    pub fn open(dir: &Path) -> std::result::Result<Self, Problem> {
        Ok(Self {
            home: dir.parent().unwrap_or(dir).to_owned(),
            endpoints: Endpoints::load(dir)?,
            llama: tokio::sync::Mutex::default(),
            cancel: Mutex::default(),
            running: AtomicUsize::new(0),
        })
    }

    pub async fn close(&self) {
        lock(&self.cancel).cancel();
        *self.llama.lock().await = None;
    }

    pub async fn infer(
        &self,
        access: &BrowserAccess<'_>,
        paused: &watch::Sender<bool>,
        infer: &AiInfer,
    ) -> Result<Value> {
        let work = async {
            let model = self
                .current_model(ErrorCode::BrowserNoModelSelected)
                .await?;
            infer::run(&model, access, infer).await
        };
        self.until_stopped(&access.attempt.cancel, paused, work)
            .await
    }

    pub async fn extract(
        &self,
        access: &BrowserAccess<'_>,
        paused: &watch::Sender<bool>,
        extract: &Extract,
    ) -> Result<Value> {
        let work = async {
            let model = self.current_model(ErrorCode::BrowserModelNotReady).await?;
            extract::run(&model, access, extract).await
        };
        self.until_stopped(&access.attempt.cancel, paused, work)
            .await
    }

    /// Returns how many inferences were running.
    pub fn cancel_all(&self) -> usize {
        let running = self.running.load(Ordering::Relaxed);
        std::mem::take(&mut *lock(&self.cancel)).cancel();
        running
    }

    pub async fn load(&self, guard: &Guard, load: &AiLoad) -> Result<Value> {
        let begun = Instant::now();
        let choice = self.read_choice(guard, load).await?;
        let model = self.start_model(&choice).await?;
        if model.is_ollama {
            check_ollama(&model).await?;
        }
        let loaded = json!({
            "backend": choice.backend(), "model": model.name, "loadTimeMs": millis(begun.elapsed()),
        });
        self.choose(Some(choice)).await?;
        Ok(loaded)
    }

    pub async fn unload(&self) -> Result<Value> {
        Ok(match self.choose(None).await? {
            Some(was) => json!({"backend": was.backend(), "model": was.model()}),
            None => json!({}),
        })
    }

    pub fn status(&self) -> Value {
        let Some(choice) = self.endpoints.choice() else {
            return json!({"loaded": false, "capabilities": []});
        };
        let mut status = json!({
            "loaded": true, "backend": choice.backend(), "model": choice.model(),
            "capabilities": ["text"],
        });
        match &choice {
            ModelChoice::Ollama { url, .. } => {
                status["ollamaEndpoint"] = url.trim_end_matches('/').into()
            }
            ModelChoice::Endpoint { id, .. } => {
                // An endpoint that has just been removed has null for all that is said of it.
                let mut described = self
                    .endpoints
                    .find(id)
                    .map_or(Value::Null, |endpoint| self.endpoints.describe(&endpoint));
                if described["capabilities"]["vision"]["value"] == true {
                    status["capabilities"] = json!(["text", "vision"]);
                }
                status["health"] = described["health"].take();
                status["endpoint"] = ["id", "name", "baseURL", "loopback"]
                    .into_iter()
                    .map(|key| (key, described[key].take()))
                    .collect();
            }
            ModelChoice::Native { .. } => {}
        }
        status
    }

    async fn read_choice(&self, guard: &Guard, load: &AiLoad) -> Result<ModelChoice> {
        let name = load.model.as_deref().unwrap_or_default().trim();
        if let Some(endpoint) = &load.endpoint {
            let endpoint = self.endpoints.find(endpoint)?;
            let named = (!name.is_empty()).then(|| name.to_owned());
            let Some(model) = named.or(endpoint.model) else {
                return Err(Error::declined(
                    ErrorCode::BrowserNoModelSelected,
                    "name a `model`; `ai-endpoint-models` lists them",
                ));
            };
            return Ok(ModelChoice::Endpoint {
                id: endpoint.id,
                model,
            });
        }
        if let Some(model) = name.strip_prefix("ollama:") {
            let address = load
                .ollama_endpoint
                .as_deref()
                .unwrap_or(Preset::OLLAMA.url);
            return Ok(ModelChoice::Ollama {
                url: endpoints::admit(guard, address).await?,
                model: model.to_owned(),
            });
        }
        if name == "platform" {
            return Err(Error::declined(
                ErrorCode::BrowserPlatformAiUnavailable,
                "Linux has no model of its own; name another",
            ));
        }
        if name.is_empty() || load.backend.is_some() {
            return Err(Error::declined(
                ErrorCode::BrowserMissingParam,
                "give `model`, or `endpoint`",
            ));
        }
        Ok(ModelChoice::Native {
            model: name.to_ascii_lowercase(),
        })
    }

    /// Returns the choice that was in force before.
    async fn choose(&self, choice: Option<ModelChoice>) -> Result<Option<ModelChoice>> {
        if !matches!(choice, Some(ModelChoice::Native { .. })) {
            *self.llama.lock().await = None;
        }
        self.endpoints.choose(choice)
    }

    async fn current_model(&self, code_if_none: ErrorCode) -> Result<Model> {
        match self.endpoints.choice() {
            Some(choice) => self.start_model(&choice).await,
            None => Err(Error::declined(
                code_if_none,
                "this device has no model; choose one with `ai-load`",
            )),
        }
    }

    async fn start_model(&self, choice: &ModelChoice) -> Result<Model> {
        match choice {
            ModelChoice::Ollama { url, model } => {
                let service = Service::new(&Preset::OLLAMA, url, "").map_err(Error::invalid)?;
                Ok(Model::new(service, model, &Preset::OLLAMA))
            }
            ModelChoice::Native { model } => {
                let mut llama = self.llama.lock().await;
                let running = llama.take().and_then(|server| server.if_serving(model));
                let server = match running {
                    Some(server) => server,
                    None => LlamaServer::start(model, &models::find(&self.home, model)?).await?,
                };
                let service = llama.insert(server).service.clone();
                Ok(Model {
                    window: llama::WINDOW,
                    vision: Some(false),
                    ..Model::new(service, model, &Preset::COMPATIBLE)
                })
            }
            ModelChoice::Endpoint { id, model } => {
                let endpoint = self.endpoints.find(id)?;
                let stated = |name: &str| endpoint.capabilities.get(name).map(|known| &known.value);
                let mut model = Model::new(endpoint.service()?, model, &Preset::COMPATIBLE);
                model.endpoint_id = Some(id.clone());
                model.vision = stated("vision").and_then(Value::as_bool);
                model.calls_tools = stated("toolCalling").and_then(Value::as_bool);
                if let Some(window) = stated("contextWindow").and_then(Value::as_u64) {
                    model.window = window as usize;
                }
                Ok(model)
            }
        }
    }

    /// An inference lasts long, so the owner's Pause ends it too.
    async fn until_stopped(
        &self,
        job_cancel: &CancellationToken,
        paused: &watch::Sender<bool>,
        work: impl Future<Output = Result<Value>>,
    ) -> Result<Value> {
        let cancel = lock(&self.cancel).clone();
        let mut paused = paused.subscribe();
        let stopped = |cause| Err(Error::failed(ErrorCode::BrowserInferenceCancelled, cause));
        self.running.fetch_add(1, Ordering::Relaxed);
        let ended = tokio::select! {
            ended = work => ended,
            () = job_cancel.cancelled() => Err(Error::Cancelled),
            () = cancel.cancelled() => stopped("`ai-cancel` ended it"),
            _ = paused.wait_for(|paused| *paused) => stopped("the device's owner has paused it"),
        };
        self.running.fetch_sub(1, Ordering::Relaxed);
        ended
    }
}

async fn check_ollama(model: &Model) -> Result<()> {
    let health = model.service.health(&model.name).await;
    match health.state {
        "ready" => Ok(()),
        "model_missing" => Err(Error::failed(
            ErrorCode::BrowserOllamaModelNotFound,
            format!("{}; run `ollama pull` there", health.message),
        )),
        _ => Err(Error::failed(
            ErrorCode::BrowserOllamaNotAvailable,
            health.message,
        )),
    }
}
