//! The device's own model: Kelpie's `ai-*` methods and `extract`.

mod agent;
mod endpoints;
mod extract;
mod infer;
mod llama;
pub mod models;

use std::{
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use drover_llm::{Preset, Service};
use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode,
    time::millis,
    v1::{Problem, Report},
};
use drover_runtime::Attempt;
use endpoints::{Choice, Endpoints};
use llama::Llama;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    DeviceState,
    error::{Error, Result},
    job::{JobResult, Progress},
    methods,
    methods::Method,
    mutex::lock,
};

pub struct Ai {
    /// The device's home, which has the downloaded models.
    home: PathBuf,
    endpoints: Endpoints,
    llama: tokio::sync::Mutex<Option<Llama>>,
    /// Ends the inferences that are running, of which there are `running`.
    cancel: Mutex<CancellationToken>,
    running: AtomicUsize,
}

/// The model that is in use, ready to be asked.
struct Model {
    service: Service,
    name: String,
    is_ollama: bool,
    endpoint_id: Option<String>,
    window: usize,
    /// Unknown unless somebody has said or tested it.
    vision: Option<bool>,
    calls_tools: Option<bool>,
}

impl Model {
    /// In Kelpie's codes.
    fn error(&self, problem: Problem) -> Error {
        match problem.code() {
            ErrorCode::ProviderUnreachable if self.is_ollama => {
                Error::failed(ErrorCode::BrowserOllamaDisconnected, problem)
            }
            _ => fault_of(problem),
        }
    }

    /// A third of the window is left for the question and the answer.
    fn room(&self) -> usize {
        2 * self.window
    }
}

fn fault_of(problem: Problem) -> Error {
    let code = match problem.code() {
        ErrorCode::ProviderUnreachable => ErrorCode::BrowserEndpointUnreachable,
        ErrorCode::ProviderTimeout => ErrorCode::BrowserEndpointTimeout,
        ErrorCode::ProviderAuthFailed => ErrorCode::BrowserEndpointAuthFailed,
        ErrorCode::ProviderLoading => ErrorCode::BrowserEndpointLoading,
        ErrorCode::ProviderRedirectRefused => ErrorCode::BrowserEndpointRedirectRefused,
        ErrorCode::ProviderMalformedResponse => ErrorCode::BrowserEndpointMalformedResponse,
        ErrorCode::ProviderStreamTruncated => ErrorCode::BrowserEndpointStreamTruncated,
        ErrorCode::ProviderNotFound => ErrorCode::BrowserModelNotAvailable,
        ErrorCode::ToolsNotSupported => ErrorCode::BrowserToolsNotSupported,
        _ => ErrorCode::BrowserEndpointError,
    };
    Error::failed(code, problem)
}

impl Ai {
    pub fn open(dir: &Path) -> std::result::Result<Self, Problem> {
        let (llama, cancel, running) = Default::default();
        Ok(Self {
            home: dir.parent().unwrap_or(dir).to_owned(),
            endpoints: Endpoints::load(dir)?,
            llama,
            cancel,
            running,
        })
    }

    pub async fn close(&self) {
        lock(&self.cancel).cancel();
        *self.llama.lock().await = None;
    }

    async fn model(&self, choice: &Choice) -> Result<Model> {
        let plain = |service, name: &str, preset: &Preset| Model {
            service,
            name: name.to_owned(),
            is_ollama: preset.name == Preset::OLLAMA.name,
            endpoint_id: None,
            window: preset.context_window as usize,
            vision: None,
            calls_tools: None,
        };
        match choice {
            Choice::Ollama { url, model } => Ok(plain(
                Service::new(&Preset::OLLAMA, url, "").map_err(Error::invalid)?,
                model,
                &Preset::OLLAMA,
            )),
            Choice::Native { model } => {
                let mut llama = self.llama.lock().await;
                let running = llama.take().and_then(|it| it.if_serving(model));
                let running = match running {
                    Some(running) => running,
                    None => Llama::start(model, &models::find(&self.home, model)?).await?,
                };
                let service = llama.insert(running).service.clone();
                Ok(Model {
                    window: llama::WINDOW,
                    vision: Some(false),
                    ..plain(service, model, &Preset::COMPATIBLE)
                })
            }
            Choice::Endpoint { id, model } => {
                let endpoint = self.endpoints.find(id)?;
                let stated = |name: &str| endpoint.capabilities.get(name).map(|known| &known.value);
                let usual = plain(endpoint.service()?, model, &Preset::COMPATIBLE);
                Ok(Model {
                    endpoint_id: Some(id.clone()),
                    window: stated("contextWindow")
                        .and_then(Value::as_u64)
                        .map_or(usual.window, |it| it as usize),
                    vision: stated("vision").and_then(Value::as_bool),
                    calls_tools: stated("toolCalling").and_then(Value::as_bool),
                    ..usual
                })
            }
        }
    }

    async fn in_use(&self, or: ErrorCode) -> Result<Model> {
        let none = || {
            Error::declined(
                or.clone(),
                "this device has no model; choose one with `ai-load`",
            )
        };
        self.model(&self.endpoints.choice().ok_or_else(none)?).await
    }

    async fn load(&self, core: &DeviceState, it: Method<'_>) -> Result<Value> {
        let (begun, name) = (Instant::now(), it.words("model").trim());
        let choice = match (it.text("endpoint"), name.strip_prefix("ollama:")) {
            (Some(endpoint), _) => {
                let endpoint = self.endpoints.find(endpoint)?;
                let none = || {
                    Error::declined(
                        ErrorCode::BrowserNoModelSelected,
                        "name a `model`; `ai-endpoint-models` lists them",
                    )
                };
                Choice::Endpoint {
                    model: Some(name.to_owned())
                        .filter(|it| !it.is_empty())
                        .or(endpoint.model)
                        .ok_or_else(none)?,
                    id: endpoint.id,
                }
            }
            (_, Some(model)) => {
                let url = endpoints::admit(
                    core,
                    it.text("ollamaEndpoint").unwrap_or(Preset::OLLAMA.url),
                )
                .await?;
                Choice::Ollama {
                    url,
                    model: model.to_owned(),
                }
            }
            _ if name == "platform" => {
                return Err(Error::declined(
                    ErrorCode::BrowserPlatformAiUnavailable,
                    "Linux has no model of its own; name another",
                ));
            }
            _ if name.is_empty() || it.text("backend").is_some() => {
                return Err(Error::declined(
                    ErrorCode::BrowserMissingParam,
                    "give `model`, or `endpoint`",
                ));
            }
            _ => Choice::Native {
                model: name.to_ascii_lowercase(),
            },
        };
        let model = self.model(&choice).await?;
        if model.is_ollama {
            let health = model.service.health(&model.name).await;
            match health.state {
                "ready" => {}
                "model_missing" => {
                    return Err(Error::failed(
                        ErrorCode::BrowserOllamaModelNotFound,
                        format!("{}; run `ollama pull` there", health.message),
                    ));
                }
                _ => {
                    return Err(Error::failed(
                        ErrorCode::BrowserOllamaNotAvailable,
                        health.message,
                    ));
                }
            }
        }
        let loaded = json!({"backend": choice.backend(), "model": model.name, "loadTimeMs": millis(begun.elapsed())});
        self.choose(Some(choice)).await.map(|_| loaded)
    }

    /// Returns the one before.
    async fn choose(&self, choice: Option<Choice>) -> Result<Option<Choice>> {
        if !matches!(choice, Some(Choice::Native { .. })) {
            *self.llama.lock().await = None;
        }
        self.endpoints.choose(choice)
    }

    fn status(&self) -> Value {
        let Some(choice) = self.endpoints.choice() else {
            return json!({"loaded": false, "capabilities": []});
        };
        let mut status = json!({"loaded": true, "backend": choice.backend(), "model": choice.model(), "capabilities": ["text"]});
        match &choice {
            Choice::Ollama { url, .. } => {
                status["ollamaEndpoint"] = url.trim_end_matches('/').into()
            }
            Choice::Endpoint { id, .. } => {
                let mut described = self
                    .endpoints
                    .find(id)
                    .map(|it| self.endpoints.describe(&it))
                    .unwrap_or_default();
                if described["capabilities"]["vision"]["value"] == true {
                    status["capabilities"] = json!(["text", "vision"]);
                }
                status["health"] = described["health"].take();
                status["endpoint"] = ["id", "name", "baseURL", "loopback"]
                    .into_iter()
                    .map(|key| (key, described[key].take()))
                    .collect();
            }
            Choice::Native { .. } => {}
        }
        status
    }

    /// An inference lasts long, so the owner's Pause ends it too.
    async fn stoppable(
        &self,
        core: &DeviceState,
        attempt: &Attempt,
        work: impl Future<Output = Result<Value>>,
    ) -> Result<Value> {
        let (cancel, mut paused) = (lock(&self.cancel).clone(), core.views.paused.subscribe());
        self.running.fetch_add(1, Ordering::Relaxed);
        let ended = tokio::select! {
            ended = work => ended,
            () = attempt.cancel.cancelled() => Err(Error::Cancelled),
            () = cancel.cancelled() => Err(Error::failed(ErrorCode::BrowserInferenceCancelled, "`ai-cancel` ended it")),
            _ = paused.wait_for(|paused| *paused) => Err(Error::failed(ErrorCode::BrowserInferenceCancelled, "the device's owner has paused it")),
        };
        self.running.fetch_sub(1, Ordering::Relaxed);
        ended
    }

    pub async fn serve(&self, core: &DeviceState, call: &Call, attempt: &Attempt) -> Report {
        let it = Method {
            call,
            node: &attempt.node,
        };
        let hands = agent::Hands {
            core,
            attempt,
            progress: Mutex::new(Progress::Untouched),
        };
        let result = match call.operation.name {
            "ai-infer" => {
                self.stoppable(core, attempt, async {
                    infer::run(
                        &self.in_use(ErrorCode::BrowserNoModelSelected).await?,
                        &hands,
                        it,
                    )
                    .await
                })
                .await
            }
            "extract" => {
                self.stoppable(core, attempt, async {
                    extract::run(
                        &self.in_use(ErrorCode::BrowserModelNotReady).await?,
                        &hands,
                        it,
                    )
                    .await
                })
                .await
            }
            "ai-cancel" => {
                let cancelled = self.running.load(Ordering::Relaxed);
                std::mem::take(&mut *lock(&self.cancel)).cancel();
                Ok(json!({"cancelled": cancelled}))
            }
            "ai-status" => Ok(self.status()),
            "ai-load" => attempt
                .cancel
                .run_until_cancelled(self.load(core, it))
                .await
                .unwrap_or(Err(Error::Cancelled)),
            "ai-unload" => self.choose(None).await.map(|was| {
                was.map_or(
                    json!({}),
                    |it| json!({"backend": it.backend(), "model": it.model()}),
                )
            }),
            "ai-catalog" => Ok(json!({"models": models::catalogue(&self.home)})),
            "ai-fitness" => models::fitness_reply(&self.home, call),
            _ => attempt
                .cancel
                .run_until_cancelled(self.endpoints.serve(core, it))
                .await
                .unwrap_or(Err(Error::Cancelled)),
        };
        let progress = *lock(&hands.progress);
        methods::report(JobResult {
            result: result.map(Into::into),
            progress,
            place: None,
        })
    }
}
