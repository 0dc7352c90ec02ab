//! Whether a provider is there, and what it offers.

use std::time::{Duration, Instant};

use drover_proto::{ErrorCode, time::millis, v1::Problem};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    messages::{Prompt, Tool},
    service::Service,
};

const LIST_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Health {
    /// This is one of `ready`, `no_model`, `model_missing`, `auth_failed`, `loading`, `busy` and
    /// `unreachable`.
    pub state: &'static str,
    pub message: String,
    pub models: Vec<String>,
    pub latency_ms: u64,
}

impl Service {
    pub async fn models(&self) -> Result<Vec<String>, Problem> {
        match timeout(LIST_TIMEOUT, self.list_models()).await {
            Ok(listed) => listed.map_err(|error| error.into_problem(&self.key)),
            Err(_) => Err(Problem::new(
                ErrorCode::ProviderTimeout,
                "the provider did not list its models in time; check its address",
            )),
        }
    }

    /// Checks the provider by listing its models, which costs no tokens.
    pub async fn health(&self, model: &str) -> Health {
        let started = Instant::now();
        let listed = self.models().await;
        // Ollama adds a tag to a name that has none.
        let is_chosen =
            |name: &String| name == model || name.strip_suffix(":latest") == Some(model);
        let (state, message) = match &listed {
            Ok(_) if model.is_empty() => ("no_model", "no model is chosen".to_owned()),
            Ok(models) if !models.iter().any(is_chosen) => {
                ("model_missing", format!("it does not list `{model}`"))
            }
            Ok(_) => ("ready", format!("it has `{model}`")),
            Err(problem) => (Health::state_for(problem), problem.message.clone()),
        };
        Health {
            state,
            message,
            // If there is no list, the state and the message say why.
            models: listed.unwrap_or_default(),
            latency_ms: millis(started.elapsed()),
        }
    }

    /// Asks the model to call a tool, and says whether it did.
    pub async fn calls_tools(&self, model: &str) -> Result<bool, Problem> {
        let schema = json!({
            "type": "object",
            "properties": {"word": {"type": "string"}},
            "required": ["word"],
        });
        let tools = vec![Tool {
            name: "echo".to_owned(),
            help: "Repeats a word".to_owned(),
            schema,
        }];
        let prompt = Prompt {
            tools,
            max_tokens: Some(256),
            ..Prompt::asking(model, "Call the tool echo with the word hello.")
        };
        match self.reply_once(&prompt, &mut |_| {}).await {
            Ok(reply) => Ok(reply.calls.iter().any(|call| call.name == "echo")),
            Err(error) if error.problem.code() == ErrorCode::ToolsNotSupported => Ok(false),
            Err(error) => Err(error.into_problem(&self.key)),
        }
    }
}

impl Health {
    /// Returns the state of a provider that has failed in this way.
    pub fn state_for(problem: &Problem) -> &'static str {
        match problem.code() {
            ErrorCode::ProviderAuthFailed => "auth_failed",
            ErrorCode::ProviderLoading => "loading",
            ErrorCode::ProviderBusy => "busy",
            _ => "unreachable",
        }
    }
}
