//! A device's own model.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiStatus {}

impl Method for AiStatus {
    const NAME: &str = "ai-status";
    const HELP: &str = "Say which model the device uses";
    const ANSWERS: &str = "loaded, backend, model, capabilities, endpoint, health";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AiLoad {
    /// An id from `drover ai list`, or `ollama:NAME`; with an endpoint, one of its models
    pub model: Option<String>,
    /// Ollama's address; http://127.0.0.1:11434 unless given
    pub ollama_endpoint: Option<String>,
    /// Use a saved endpoint
    pub backend: Option<AiBackend>,
    /// Its id or name
    pub endpoint: Option<String>,
}

impl Method for AiLoad {
    const NAME: &str = "ai-load";
    const HELP: &str = "Choose the model: a downloaded one, one of Ollama's, or an endpoint's";
    const ANSWERS: &str = "backend, model, loadTimeMs";
    const EFFECT: Effect = Effect::Mutates;
    // It chooses where pages are sent.
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiUnload {}

impl Method for AiUnload {
    const NAME: &str = "ai-unload";
    const HELP: &str = "Stop using the model, and free its memory";
    const ANSWERS: &str = "backend, model";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AiInfer {
    /// The question or the task
    pub prompt: Option<String>,
    /// Earlier turns, each with `role` and `content`
    #[schemars(length(max = 200))]
    pub messages: Option<Vec<Params>>,
    /// Text to ask about, in place of the page
    pub text: Option<String>,
    /// What to show it of the page
    pub context: Option<PageContext>,
    /// Speech, in base64; only Kelpie's own apps take it
    pub audio: Option<String>,
    /// The longest reply; 512 unless given
    #[serde(default = "number::<512>")]
    #[schemars(range(min = 1, max = 32_768))]
    pub max_tokens: u64,
    /// 0.7 unless given
    #[serde(default = "default_temperature")]
    #[schemars(range(min = 0.0, max = 2.0))]
    pub temperature: f64,
    /// Let it read the tab by itself; true unless context, text or messages is given
    pub agent: Option<bool>,
    /// Let it also click, type and navigate in that tab
    #[serde(default)]
    pub allow_actions: bool,
    /// The most tools that it may call; 20 unless given
    #[serde(default = "number::<20>")]
    #[schemars(range(min = 1, max = 40))]
    pub max_steps: u64,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for AiInfer {
    const NAME: &str = "ai-infer";
    const HELP: &str = "Ask the model about a tab, or have it work there";
    const ANSWERS: &str = "response, tokensUsed, inferenceTimeMs, finishReason, steps[{tool, \
        args, ok, ms, preview}], completed, stopReason, model";
    const EFFECT: Effect = Effect::MutatesIf(|params| params.flag("allowActions"));
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[Hidden::FromSummary("text")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiCancel {}

impl Method for AiCancel {
    const NAME: &str = "ai-cancel";
    const HELP: &str = "End every inference that is running";
    const ANSWERS: &str = "cancelled";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extract {
    /// At most 2000 characters
    pub question: String,
    /// The longest summary; 4000 unless given
    #[serde(default = "number::<4000>")]
    #[schemars(range(min = 64, max = 6000))]
    pub max_output_characters: u64,
    #[serde(flatten)]
    pub page: InDocument,
}

impl Method for Extract {
    const NAME: &str = "extract";
    const HELP: &str =
        "Have the model answer a question from the page, with the passages that it rests on";
    const ANSWERS: &str = "summary, evidence[{url, excerpt, observedAt}], modelCapabilities";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiCatalog {}

impl Method for AiCatalog {
    const NAME: &str = "ai-catalog";
    const HELP: &str = "List the models that `drover ai pull` knows";
    const ANSWERS: &str = "models[{id, name, size_bytes, downloaded, …}]";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiFitness {
    /// Its id
    pub model: String,
    /// The device's own unless given
    #[serde(rename = "ramGB")]
    #[schemars(range(min = 0.0, max = 1_000_000.0))]
    pub ram_gb: Option<f64>,
    /// The same
    #[serde(rename = "diskGB")]
    #[schemars(range(min = 0.0, max = 1_000_000_000.0))]
    pub disk_gb: Option<f64>,
}

impl Method for AiFitness {
    const NAME: &str = "ai-fitness";
    const HELP: &str = "Say whether one of those would run well";
    const ANSWERS: &str = "fitness, message";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiEndpoints {}

impl Method for AiEndpoints {
    const NAME: &str = "ai-endpoints";
    const HELP: &str = "List the saved OpenAI-compatible endpoints";
    const ANSWERS: &str = "endpoints, activeEndpointId, activeModel, executionHost";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AiEndpointSave {
    /// What to call it
    pub name: String,
    /// Such as http://127.0.0.1:8080/v1
    #[serde(rename = "baseURL")]
    pub base_url: String,
    /// Of one to update
    pub id: Option<String>,
    /// Kept on the device, and never returned
    pub api_key: Option<String>,
    /// Forget its key
    #[serde(default)]
    pub clear_api_key: bool,
    /// The model to use
    pub model: Option<String>,
    /// contextWindow, vision, toolCalling and jsonSchema; null clears one
    pub capabilities: Option<Params>,
}

impl Method for AiEndpointSave {
    const NAME: &str = "ai-endpoint-save";
    const HELP: &str = "Save an endpoint, without connecting to it";
    const ANSWERS: &str = "endpoint";
    const EFFECT: Effect = Effect::Mutates;
    // It chooses where pages are sent.
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[Hidden::EnteredSecrets, Hidden::Param("apiKey")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiEndpointRemove {
    /// The endpoint's id or name
    pub id: String,
}

impl Method for AiEndpointRemove {
    const NAME: &str = "ai-endpoint-remove";
    const HELP: &str = "Forget an endpoint";
    const ANSWERS: &str = "removed";
    const EFFECT: Effect = Effect::Mutates;
    // It chooses where pages are sent.
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiEndpointModels {
    /// The endpoint's id or name
    pub id: String,
}

impl Method for AiEndpointModels {
    const NAME: &str = "ai-endpoint-models";
    const HELP: &str = "List an endpoint's models";
    const ANSWERS: &str = "models[{id}]";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiEndpointTest {
    /// The endpoint's id or name
    pub id: String,
    /// Its saved one unless given
    pub model: Option<String>,
    /// Have it say something; true unless given
    #[serde(default = "yes")]
    pub generate: bool,
    /// Have it call a tool
    #[serde(default)]
    pub tools: bool,
}

impl Method for AiEndpointTest {
    const NAME: &str = "ai-endpoint-test";
    const HELP: &str = "Try an endpoint";
    const ANSWERS: &str =
        "health, models, generation{ok, latencyMs, text}, toolCalling{ok, detail}";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct AiEndpointHealth {
    /// The active one unless given
    pub id: Option<String>,
    /// Ask it now
    #[serde(default)]
    pub refresh: bool,
}

impl Method for AiEndpointHealth {
    const NAME: &str = "ai-endpoint-health";
    const HELP: &str = "Say how an endpoint was when it was last asked";
    const ANSWERS: &str = "health{state, online, checkedAt, latencyMs, stale, message}";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    pub enum AiBackend {
        Openai = "openai",
    }
}

choice! {
    pub enum PageContext {
        PageText = "page_text",
        Screenshot = "screenshot",
        Dom = "dom",
        Accessibility = "accessibility",
    }
}

fn default_temperature() -> f64 {
    0.7
}
