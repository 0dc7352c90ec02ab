//! One turn, which answers one message: the model replies, its calls are carried out, and so on
//! until it has no more.
//!
//! This file has the loop. `catch_up` and `system_prompt` prepare it, `model` gets each reply, and
//! `action` carries out each call. A call that needs a job goes on to `job`, and a plan to `plan`.

mod action;
mod call;
mod catch_up;
mod job;
mod model;
mod plan;
mod system_prompt;

use std::sync::Arc;

use drover_llm::Service;
use drover_mcp::{Defaults, Fleet, Toolbox, answer::PAGE_BYTES};
use drover_proto::{
    ErrorCode,
    v1::{ChatNotice, ModelProvider, Problem, chat_entry::Kind},
};
use model::ModelSession;
use tokio_util::sync::CancellationToken;

use crate::{
    conversation::LiveConversation,
    host::{Actor, Host},
    masks::Masks,
    memory::Memory,
    providers::Providers,
    rules,
};

const MAX_STEPS: usize = 20;

pub(crate) struct Turn {
    host: Arc<dyn Host>,
    memory: Arc<Memory>,
    live: Arc<LiveConversation>,
    actor: Actor,
    provider: ModelProvider,
    service: Service,
    /// These are the providers' keys that are not in the vault, by name. They are masked as
    /// secrets.
    environment_keys: Vec<(String, String)>,
    toolbox: Toolbox,
    stop: CancellationToken,
}

impl Turn {
    /// Fails for whatever would keep any answer from being given, before the message is stored.
    pub(crate) async fn prepare(
        host: &Arc<dyn Host>,
        providers: &Providers,
        memory: &Arc<Memory>,
        live: &Arc<LiveConversation>,
        actor: &Actor,
    ) -> Result<Self, Problem> {
        let provider = providers.for_conversation(&live.head()).await?;
        if provider.model.is_empty() {
            let message = format!(
                "the provider has no model; an admin runs `drover provider set {} --model NAME`",
                provider.name
            );
            return Err(Problem::new(ErrorCode::NoModel, message));
        }
        let service = providers.service(&provider)?;
        let environment_keys = providers.keys_in_environment().await?;
        let api = host.model_api(actor, rules::model_limits(&live.head()));
        let defaults = Defaults {
            nodes: Some("all".to_owned()),
            ..Defaults::default()
        };
        Ok(Self {
            host: host.clone(),
            memory: memory.clone(),
            live: live.clone(),
            actor: actor.clone(),
            provider,
            service,
            environment_keys,
            toolbox: Toolbox::new(api, defaults, None),
            stop: CancellationToken::new(),
        })
    }

    /// Runs the turn to its end, or until `closing` says that the relay stops. The conversation is
    /// then left marked as being answered, for the relay's next start to settle.
    pub(crate) async fn run(self, closing: CancellationToken) {
        tracing::debug!(
            provider = %self.provider.name,
            model = %self.provider.model,
            "the turn begins",
        );
        if let Some(outcome) = closing.run_until_cancelled(self.converse()).await {
            self.live.end_streaming();
            // An error's message may quote the conversation, so only its code is logged.
            match outcome {
                Ok(()) => tracing::debug!("the turn has ended"),
                Err(problem) => {
                    tracing::debug!(code = %problem.code, "the turn has ended early");
                    self.show_error(&problem);
                }
            }
            self.toolbox().release().await;
            self.live.end_turn();
        }
        // The store has logged why, and the next save writes these changes too.
        let _ = self.live.save().await;
    }

    pub(crate) fn stop_token(&self) -> &CancellationToken {
        &self.stop
    }

    /// Returns masks for the secrets that there are now. It fails while the vault is locked.
    pub(crate) fn masks(&self) -> Result<Masks, Problem> {
        let mut secrets = self.host.secrets()?;
        secrets.extend_from_slice(&self.environment_keys);
        Ok(Masks::new(&self.live.id, secrets))
    }

    async fn converse(&self) -> Result<(), Problem> {
        let nodes = self
            .operator_api()
            .nodes(&self.live.head().selector)
            .await?;
        self.stop.run_until_cancelled(self.catch_up(&nodes)).await;
        let mut session =
            ModelSession::new(&self.provider, &nodes, self.describe_fleet(&nodes).await?);
        let mut steps = 0;
        loop {
            // Somebody who has been shut out costs no more tokens.
            self.operator_api().me().await?;
            let reply = self
                .stop
                .run_until_cancelled(self.next_reply(&mut session))
                .await
                .ok_or_else(stopped)??;
            if reply.is_cut {
                self.live
                    .notify_person("The model ran into its limit on length.");
            }
            if reply.calls.is_empty() {
                if steps == 0 && reply.text.trim().is_empty() {
                    return Err(Problem::new(
                        ErrorCode::NoAnswer,
                        "The model said nothing; ask again, or choose another.",
                    ));
                }
                return Ok(());
            }
            session.images.clear();
            for call in &reply.calls {
                if steps == MAX_STEPS {
                    let message = format!(
                        "The answer has taken its {MAX_STEPS} steps. Say \"go on\" for more."
                    );
                    return Err(Problem::new(ErrorCode::StepLimit, message));
                }
                steps += 1;
                if self.stop.is_cancelled() {
                    return Err(stopped());
                }
                session.images.extend(self.carry_out(call).await?);
            }
        }
    }

    fn show_error(&self, problem: &Problem) {
        let text = match self.masks() {
            Ok(masks) => masks.apply(&problem.message),
            // A message that cannot be masked is not shown.
            Err(locked) => locked.message,
        };
        self.live.add(Kind::Notice(ChatNotice {
            error: Some(Problem::new(problem.code(), &text)),
            shared: problem.code() == ErrorCode::Stopped,
            text,
        }));
    }

    /// Returns the API with the person's own rights, and not as their model.
    fn operator_api(&self) -> Fleet {
        self.host.operator_api(&self.actor)
    }

    /// Returns the model's tools, under the settings of this moment.
    fn toolbox(&self) -> Toolbox {
        let mut toolbox = self.toolbox.clone();
        toolbox.fleet = self
            .host
            .model_api(&self.actor, rules::model_limits(&self.live.head()));
        toolbox
    }

    /// Returns the most that the model is sent of one result.
    fn max_result_bytes(&self) -> usize {
        PAGE_BYTES.min(self.provider.context_window as usize / 2)
    }
}

fn stopped() -> Problem {
    Problem::new(ErrorCode::Stopped, "The operator stopped the answer.")
}
