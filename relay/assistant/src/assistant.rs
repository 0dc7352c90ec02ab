//! The crate's interface. It starts conversations and turns, and hands every other call on.

use std::{path::PathBuf, sync::Arc, time::Duration};

use drover_database::Database;
use drover_ops::selector::{Selector, fold_names};
use drover_proto::{
    ErrorCode,
    ids::Id,
    time::unix_ms,
    v1::{
        AdjustRequest, ChatMessage, ChatSettings, CheckProviderRequest, Conversation,
        ConversationUpdate, MemoryPage, ModelProvider, Problem, ProviderHealth, ProviderList,
        PullModelRequest, PullProgress, RespondRequest, SayRequest,
    },
};
use futures_util::Stream;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use crate::{
    conversation::LiveConversation,
    conversations::Conversations,
    decisions::Decisions,
    host::{Actor, Host},
    memory::{Memory, MemoryReplica},
    providers::Providers,
    recovery,
    store::Store,
    turn::Turn,
};

const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_MESSAGE_ID_BYTES: usize = 80;
const MAX_ENTRIES: usize = 2000;
const MAX_RUNNING_TURNS: usize = 64;
const MAX_TITLE_CHARS: usize = 80;

/// Clones share everything.
#[derive(Clone)]
pub struct Assistant {
    host: Arc<dyn Host>,
    store: Store,
    conversations: Arc<Conversations>,
    providers: Providers,
    memory: Arc<Memory>,
    turns: TaskTracker,
    closing: CancellationToken,
}

/// Starting and stopping.
impl Assistant {
    /// `saved` is signalled whenever a conversation has been stored. Call [`Self::recover`] before
    /// anything else.
    pub fn open(
        host: impl Host + 'static,
        database: Database,
        saved: watch::Sender<()>,
        memory_dir: PathBuf,
    ) -> Self {
        let host: Arc<dyn Host> = Arc::new(host);
        let store = Store::new(database, saved);
        Self {
            conversations: Arc::new(Conversations::new(store.clone())),
            providers: Providers::new(host.clone(), store.clone()),
            memory: Arc::new(Memory::new(host.clone(), memory_dir)),
            turns: TaskTracker::new(),
            closing: CancellationToken::new(),
            host,
            store,
        }
    }

    /// Settles the turns that a stop or a crash of the relay cut off.
    pub async fn recover(&self) -> Result<(), Problem> {
        recovery::record_missing_providers(&self.store).await?;
        for id in self.store.interrupted().await? {
            if let Some(live) = self.conversations.load(&id).await? {
                recovery::settle(&self.host, &live).await?;
            }
        }
        Ok(())
    }

    /// Deletes the conversations that were last used before this time.
    pub async fn prune(&self, before_ms: u64) -> Result<(), Problem> {
        self.store.prune(before_ms).await
    }

    pub fn is_answering(&self) -> bool {
        !self.turns.is_empty()
    }

    /// Refuses new messages, and stores what each turn has so far.
    pub async fn close(&self, timeout: Duration) {
        self.closing.cancel();
        self.turns.close();
        // A turn that has not saved by then is settled at the next start, as after a crash.
        let _ = tokio::time::timeout(timeout, self.turns.wait()).await;
    }
}

/// Conversations.
impl Assistant {
    /// The client chooses the id, so that asking again after a lost reply starts nothing twice.
    pub async fn start(
        &self,
        actor: &Actor,
        wanted: Conversation,
    ) -> Result<Conversation, Problem> {
        let Conversation {
            id,
            mut selector,
            provider,
            settings,
            ..
        } = wanted;
        if !Id::Conversation.fits(&id) {
            return Err(Problem::invalid(
                "a conversation's id is `c_` and 12 random characters, like a job's",
            ));
        }
        let provider = self.providers.find(&provider).await?;
        let nodes = self.host.operator_api(actor).nodes(&selector).await?;
        // Work on a node must not take it out of the conversation.
        if depends_on_state(&selector) {
            selector = fold_names(nodes.iter().map(|node| node.name.as_str()));
        }
        let settings = ChatSettings::FIRST.with(settings.unwrap_or_default());
        let detail = format!(
            "on {selector:.400}; {}; provider {}",
            settings.describe(),
            provider.name
        );
        let head = Conversation {
            id,
            selector,
            provider: provider.name,
            provider_url: provider.url,
            settings: Some(settings),
            ..Conversation::default()
        };
        if self.store.add(actor, &head).await? {
            self.host
                .audit(&actor.name, "conversation", &head.id, detail);
        }
        Ok(self.conversations.owned_by(actor, &head.id).await?.head())
    }

    pub async fn list(&self, actor: &Actor) -> Result<Vec<Conversation>, Problem> {
        let mut conversations = self.store.conversations(actor).await?;
        for conversation in &mut conversations {
            // The plan may have lapsed since the conversation was stored.
            conversation
                .plan
                .take_if(|plan| plan.lapses_unix_ms < unix_ms());
        }
        Ok(conversations)
    }

    /// Streams the whole conversation, and then each change to it.
    pub async fn follow(
        &self,
        actor: &Actor,
        id: &str,
    ) -> Result<impl Stream<Item = ConversationUpdate> + use<>, Problem> {
        Ok(self.conversations.owned_by(actor, id).await?.updates())
    }

    /// Stores a message, and starts the turn that answers it. A message whose id is known already
    /// starts nothing.
    pub async fn say(&self, actor: &Actor, request: SayRequest) -> Result<(), Problem> {
        let SayRequest {
            conversation,
            id,
            text,
        } = request;
        let live = self.conversations.owned_by(actor, &conversation).await?;
        if text.trim().is_empty()
            || text.len() > MAX_MESSAGE_BYTES
            || id.len() > MAX_MESSAGE_ID_BYTES
        {
            return Err(Problem::invalid(
                "a message has some text, and at most 64 KiB; attach anything longer",
            ));
        }
        if !id.is_empty() && live.has_message(&id) {
            return Ok(());
        }
        self.check_room_for_turn(&live)?;

        let turn = Turn::prepare(&self.host, &self.providers, &self.memory, &live, actor).await?;
        let text = turn.masks()?.apply(text.trim());
        let title = title_from(&text);
        let message = ChatMessage {
            id,
            by: actor.name.clone(),
            text,
        };
        live.begin_turn(actor, turn.stop_token(), title, message)?;
        // From here on it must reach its end, even if the caller hangs up. It outlives the call, so
        // its span is not a child of the call's.
        let span = tracing::info_span!(parent: None, "turn", conversation = %live.id);
        self.turns
            .spawn(turn.run(self.closing.clone()).instrument(span));
        live.save().await
    }

    fn check_room_for_turn(&self, live: &LiveConversation) -> Result<(), Problem> {
        if live.read(<[_]>::len) >= MAX_ENTRIES {
            return Err(Problem::invalid(format!(
                "a conversation has at most {MAX_ENTRIES} entries; start another"
            )));
        }
        if self.closing.is_cancelled() || self.turns.len() >= MAX_RUNNING_TURNS {
            return Err(Problem::new(
                ErrorCode::Unreachable,
                "the relay is stopping, or giving many answers; try again",
            ));
        }
        Ok(())
    }

    /// Changes the provider or the settings. An action that is waiting, and is no longer allowed,
    /// is denied before this returns.
    pub async fn adjust(&self, actor: &Actor, request: AdjustRequest) -> Result<(), Problem> {
        let live = self
            .conversations
            .owned_by(actor, &request.conversation)
            .await?;
        let decisions = Decisions::new(&self.host, actor, &live);
        if !request.provider.is_empty() {
            decisions.move_to(&self.providers.find(&request.provider).await?)?;
        }
        let change = request.settings.unwrap_or_default();
        if change != ChatSettings::default() {
            decisions.adjust(change).await;
        }
        live.save().await
    }

    /// Approves, denies or stops the open action, or withdraws the plan.
    pub async fn respond(&self, actor: &Actor, request: RespondRequest) -> Result<(), Problem> {
        let live = self
            .conversations
            .owned_by(actor, &request.conversation)
            .await?;
        Decisions::new(&self.host, actor, &live)
            .respond(&request)
            .await
    }

    pub async fn stop(&self, actor: &Actor, id: &str) -> Result<(), Problem> {
        let live = self.conversations.owned_by(actor, id).await?;
        Decisions::new(&self.host, actor, &live).withdraw_plan();
        live.stop_turn();
        live.save().await
    }

    pub async fn delete(&self, actor: &Actor, id: &str) -> Result<(), Problem> {
        let live = self.conversations.owned_by(actor, id).await?;
        self.conversations.delete(&live).await?;
        self.host
            .audit(&actor.name, "conversation", &live.id, "deleted".to_owned());
        Ok(())
    }
}

/// Providers.
impl Assistant {
    pub async fn providers(&self) -> Result<ProviderList, Problem> {
        Ok(ProviderList {
            providers: self.store.providers().await?,
            warnings: Vec::new(),
        })
    }

    /// Returns what the provider would be once it is set, and stores nothing.
    pub async fn merged_provider(&self, given: ModelProvider) -> Result<ModelProvider, Problem> {
        self.providers.merge(given).await
    }

    /// Stores a provider that [`Self::merged_provider`] has returned.
    pub async fn set_provider(
        &self,
        by: &Actor,
        provider: ModelProvider,
    ) -> Result<ProviderList, Problem> {
        self.providers.set(by, provider).await
    }

    pub async fn delete_provider(&self, by: &Actor, name: &str) -> Result<ModelProvider, Problem> {
        self.providers.delete(by, name).await
    }

    pub async fn check_provider(
        &self,
        request: &CheckProviderRequest,
    ) -> Result<ProviderHealth, Problem> {
        self.providers.check(request).await
    }

    /// Has an Ollama download a model.
    pub async fn pull(
        &self,
        request: &PullModelRequest,
        on_progress: impl FnMut(PullProgress) + Send,
    ) -> Result<(), Problem> {
        self.providers.pull(request, on_progress).await
    }
}

/// Memory.
impl Assistant {
    /// From now on, no write to memory is acknowledged until the replica has it.
    pub fn replicate_memory(&self, replica: impl MemoryReplica + 'static) {
        self.memory.set_replica(Box::new(replica));
    }

    pub async fn read_memory(
        &self,
        actor: &Actor,
        wanted: &MemoryPage,
    ) -> Result<MemoryPage, Problem> {
        self.memory
            .read(actor, &self.host.operator_api(actor), wanted)
            .await
    }

    pub async fn write_memory(
        &self,
        actor: &Actor,
        wanted: &MemoryPage,
    ) -> Result<MemoryPage, Problem> {
        self.memory.write(actor, wanted).await
    }
}

fn title_from(message: &str) -> String {
    let words: Vec<&str> = message.split_whitespace().collect();
    words.join(" ").chars().take(MAX_TITLE_CHARS).collect()
}

/// Says whether work on a node could change whether the selector matches it.
fn depends_on_state(selector: &str) -> bool {
    selector.parse::<Selector>().is_ok_and(|selector| {
        selector.job().is_some() || selector.labels().any(|key| key == "state")
    })
}
