//! Settles the turns that a stop or a crash of the relay cut off. None is taken up again by itself.

use std::sync::Arc;

use drover_mcp::answer::{Answer as ToolOutput, PAGE_BYTES, is_pending};
use drover_proto::{
    ErrorCode,
    v1::{ChatAction, ChatNotice, Problem, chat_action::State, chat_entry::Kind},
};
use tracing::Instrument;

use crate::{
    cards,
    conversation::LiveConversation,
    host::{Actor, Host},
    masks::Masks,
    store::Store,
};

/// This stands for a provider that is not known. No real one can have this name.
const UNKNOWN: &str = "(unknown)";

/// Ends the turn that the conversation is stored with, and tells the person and the model so.
pub(crate) async fn settle(
    host: &Arc<dyn Host>,
    live: &Arc<LiveConversation>,
) -> Result<(), Problem> {
    let Some(actor) = live.answering() else {
        return Ok(());
    };
    live.end_streaming();
    if let Some((number, action)) = live.open_action() {
        live.edit_action(number, mark_interrupted);
        if !action.job.is_empty() {
            let span = tracing::info_span!("recovery", conversation = %live.id, job = %action.job);
            let learning = learn_outcome(host.clone(), live.clone(), actor, number, action.job);
            let task = async move {
                if let Err(problem) = learning.await {
                    tracing::debug!(code = %problem.code, "the action's outcome stays uncertain");
                }
            };
            tokio::spawn(task.instrument(span));
        }
    }
    let text = "The relay restarted during this answer. Say \"go on\" to continue.".to_owned();
    live.add(Kind::Notice(ChatNotice {
        error: Some(Problem::new(ErrorCode::Interrupted, &text)),
        text,
        shared: true,
    }));
    live.end_turn();
    live.save().await
}

fn mark_interrupted(action: &mut ChatAction) {
    if action.job.is_empty() {
        action.set_state(State::Stopped);
        action.result = "The relay restarted before this was done.".to_owned();
    } else {
        action.set_state(State::Uncertain);
        action.result = format!(
            "Outcome uncertain: the relay restarted during the job {} (last phase: {}). Look \
             before you try again.",
            action.job, action.phase
        );
    }
}

/// A job outlives the relay, so its true outcome comes in the end. One that still waited for
/// approval is withdrawn.
async fn learn_outcome(
    host: Arc<dyn Host>,
    live: Arc<LiveConversation>,
    actor: Actor,
    number: u32,
    id: String,
) -> Result<(), Problem> {
    let fleet = host.operator_api(&actor);
    let mut job = fleet.follow(&id);
    let (state, output) = match job.until(is_pending).await {
        Ok(()) => {
            if !job.board.closed {
                fleet.cancel(&id).await?;
                job.until(|_| false).await?;
            }
            (
                cards::final_state(&job.board),
                ToolOutput::of_job(&job.board, None),
            )
        }
        Err(problem) if problem.code() == ErrorCode::NoMatch => (
            State::Stopped,
            ToolOutput::plain("It never started.".to_owned()),
        ),
        Err(problem) => return Err(problem),
    };
    let masks = Masks::new(&live.id, host.secrets()?);
    let result = cards::result_text(output, &masks, PAGE_BYTES);
    live.edit_action(number, |action| {
        action.set_state(state);
        action.phase = job.board.tally();
        action.result = result;
    });
    live.save().await
}

/// A conversation from an earlier release has no address, and no name for the default provider. It
/// is given the provider that its next message would have gone to, before anybody
/// can change the default.
pub(crate) async fn record_missing_providers(store: &Store) -> Result<(), Problem> {
    let providers = store.providers().await?;
    for mut head in store.all_conversations().await? {
        if !head.provider_url.is_empty() {
            continue;
        }
        let own = providers
            .iter()
            .find(|provider| match head.provider.as_str() {
                "" => provider.is_default,
                name => provider.name.eq_ignore_ascii_case(name),
            });
        match own {
            Some(provider) => {
                head.provider = provider.name.clone();
                head.provider_url = provider.url.clone();
            }
            None => {
                if head.provider.is_empty() {
                    head.provider = UNKNOWN.to_owned();
                }
                head.provider_url = UNKNOWN.to_owned();
            }
        }
        store.replace_head(&head).await?;
    }
    Ok(())
}
