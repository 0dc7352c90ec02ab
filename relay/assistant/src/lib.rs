//! The assistant: conversations in which a model looks at nodes and proposes changes.
//!
//! It has no way to a node but the operators' API, as a model of the person who spoke last. So the
//! gate, and not anything here, decides which of its jobs wait for a person. An `answer` asks the
//! provider and carries out each `action`; the `context` is what the model is sent, and a
//! `conversation` what people see.

mod action;
mod answer;
mod briefing;
mod context;
mod conversation;
mod live_plan;
mod masks;
mod memory;
mod own_provider;
mod plan;
mod providers;
mod recovery;
mod rules;
mod store;
mod tools;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use conversation::Live;
use drover_database::Database;
use drover_mcp::{Fleet, Line};
use drover_ops::selector::{Selector, fold_names};
use drover_proto::{
    ErrorCode,
    ids::Id,
    time::unix_ms,
    v1::{
        AdjustRequest, ChatMessage, ChatSettings, Conversation, ConversationUpdate, Decision,
        ModelLimits, Problem, RespondRequest, SayRequest, chat_action::State, chat_entry::Kind,
        chat_settings::Mode, decision, respond_request::Verdict,
    },
};
use futures_util::Stream;
pub use memory::MemoryReplica;
pub use providers::key_name;
pub use rules::MODEL_NAME;
use serde::{Deserialize, Serialize};
use store::Store;
use tokio::sync::{Mutex, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_ENTRIES: usize = 2000;
const MAX_ANSWERS: usize = 64;
const MAX_TITLE_CHARS: usize = 80;

/// A person, or one of their tokens.
#[derive(Clone, Serialize, Deserialize)]
pub struct Actor {
    pub person: String,
    pub token: String,
    pub name: String,
}

/// What the assistant needs of the relay.
pub trait Host: Send + Sync {
    /// The operators' API, as the actor or as a model of theirs.
    fn line(&self, actor: &Actor, model: Option<ModelLimits>) -> Line;
    /// The name and value of every secret, so that none reaches a provider. The last of a name is
    /// the newest.
    fn secrets(&self) -> Result<Vec<(String, String)>, Problem>;
    fn audit(&self, actor: &str, action: &'static str, subject: &str, detail: String);
    /// Whether the actor may write the memory of the node with this id, or of the fleet.
    fn may_teach(&self, actor: &Actor, node: Option<&str>) -> bool;
}

#[derive(Clone)]
pub struct Assistant(Arc<Shared>);

struct Shared {
    host: Box<dyn Host>,
    store: Store,
    memory: memory::Shelf,
    /// Only in a cluster.
    memory_replica: OnceLock<Box<dyn MemoryReplica>>,
    /// Those that are being answered or followed.
    live: Mutex<BTreeMap<String, Weak<Live>>>,
    answers: TaskTracker,
    closing: CancellationToken,
}

impl Assistant {
    pub fn new(
        host: impl Host + 'static,
        (database, stored): (Database, watch::Sender<()>),
        memory: PathBuf,
    ) -> Self {
        Self(Arc::new(Shared {
            host: Box::new(host),
            store: Store(database, stored),
            memory: memory::Shelf::new(memory),
            memory_replica: OnceLock::new(),
            live: Mutex::default(),
            answers: TaskTracker::new(),
            closing: CancellationToken::new(),
        }))
    }

    fn fleet(&self, actor: &Actor, model: Option<ModelLimits>) -> Fleet {
        Fleet(self.0.host.line(actor, model))
    }

    async fn load(&self, id: &str) -> Result<Option<Arc<Live>>, Problem> {
        let mut all = self.0.live.lock().await;
        all.retain(|_, live| live.strong_count() > 0);
        if let Some(live) = all.get(id).and_then(Weak::upgrade) {
            return Ok(Some(live));
        }
        let live = self
            .0
            .store
            .conversation(id)
            .await?
            .map(|kept| Arc::new(Live::new(self.0.store.clone(), kept)));
        all.extend(
            live.as_ref()
                .map(|live| (id.to_owned(), Arc::downgrade(live))),
        );
        Ok(live)
    }

    /// Somebody else's is answered like one that does not exist.
    async fn own(&self, actor: &Actor, id: &str) -> Result<Arc<Live>, Problem> {
        let live = self
            .load(&id.trim().to_ascii_lowercase())
            .await?
            .filter(|live| live.belongs_to(actor));
        let why =
            || format!("you have no conversation `{id:.40}`; `drover chat --list` shows yours");
        live.ok_or_else(|| Problem::new(ErrorCode::NoMatch, why()))
    }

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
        let provider = self.provider(&provider).await?;
        let nodes = self.fleet(actor, None).nodes(&selector).await?;
        // Work on a node changes these, and must not take it out of the conversation.
        if selector
            .parse::<Selector>()
            .is_ok_and(|it| it.job().is_some() || it.labels().any(|key| key == "state"))
        {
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
        if self.0.store.add(actor, &head).await? {
            self.0
                .host
                .audit(&actor.name, "conversation", &head.id, detail);
        }
        Ok(self.own(actor, &head.id).await?.head())
    }

    pub async fn list(&self, actor: &Actor) -> Result<Vec<Conversation>, Problem> {
        let mut conversations = self.0.store.conversations(actor).await?;
        for conversation in &mut conversations {
            // The plan may have lapsed since the conversation was stored.
            conversation
                .plan
                .take_if(|plan| plan.lapses_unix_ms < unix_ms());
        }
        Ok(conversations)
    }

    pub async fn follow(
        &self,
        actor: &Actor,
        id: &str,
    ) -> Result<impl Stream<Item = ConversationUpdate> + use<>, Problem> {
        Ok(self.own(actor, id).await?.news())
    }

    pub async fn say(
        &self,
        actor: &Actor,
        SayRequest {
            conversation,
            id,
            text,
        }: SayRequest,
    ) -> Result<(), Problem> {
        let live = self.own(actor, &conversation).await?;
        if text.trim().is_empty() || text.len() > MAX_MESSAGE_BYTES || id.len() > MAX_TITLE_CHARS {
            return Err(Problem::invalid(
                "a message has some text, and at most 64 KiB; attach anything longer",
            ));
        }
        let is_this = |kind: &Option<Kind>| matches!(kind, Some(Kind::Message(said)) if !id.is_empty() && said.id == id);
        let (is_said, count) = live.read(|entries| {
            (
                entries.iter().any(|entry| is_this(&entry.kind)),
                entries.len(),
            )
        });
        if is_said {
            return Ok(());
        }
        if count >= MAX_ENTRIES {
            return Err(Problem::invalid(format!(
                "a conversation has at most {MAX_ENTRIES} entries; start another"
            )));
        }
        if self.0.closing.is_cancelled() || self.0.answers.len() >= MAX_ANSWERS {
            return Err(Problem::new(
                ErrorCode::Unreachable,
                "the relay is stopping, or giving many answers; try again",
            ));
        }
        let answer = answer::Answer::prepare(self, &live, actor).await?;
        let text = answer.masks()?.apply(text.trim());
        let title = text
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(MAX_TITLE_CHARS)
            .collect();
        live.begin(
            actor,
            &answer.stop,
            title,
            ChatMessage {
                id,
                by: actor.name.clone(),
                text,
            },
        )?;
        // From here on it must reach its end, even if the caller hangs up.
        self.0.answers.spawn(answer.give());
        live.save().await
    }

    /// What is waiting, and is no longer allowed, is denied before this returns.
    pub async fn adjust(&self, actor: &Actor, request: AdjustRequest) -> Result<(), Problem> {
        let live = self.own(actor, &request.conversation).await?;
        if !request.provider.is_empty() {
            self.move_conversation(actor, &live, &request.provider)
                .await?;
        }
        let change = request.settings.unwrap_or_default();
        if change == ChatSettings::default() {
            return live.save().await;
        }
        let settings = self.change_settings(actor, &live, change);
        self.0
            .host
            .audit(&actor.name, "conversation", &live.id, settings.describe());
        if let Some((entry, _)) = live.open_action().filter(|(_, it)| {
            it.state() == State::Asking && rules::check(settings, &it.tool).is_err()
        }) {
            let denial = RespondRequest {
                entry,
                verdict: Verdict::Deny.into(),
                ..RespondRequest::default()
            };
            drop(self.pass_on(actor, &live, &denial).await);
        }
        live.save().await
    }

    pub async fn respond(&self, actor: &Actor, request: RespondRequest) -> Result<(), Problem> {
        let live = self.own(actor, &request.conversation).await?;
        if request.verdict() == Verdict::Withdraw {
            if live
                .head()
                .plan
                .is_none_or(|plan| plan.entry != request.entry)
            {
                return Err(Problem::new(
                    ErrorCode::Ended,
                    "that plan has no step left that could run unasked",
                ));
            }
            self.withdraw_plan(actor, &live);
            return live.save().await;
        }
        // First, so that the next action already finds it.
        let before = live.settings();
        let is_switch =
            request.verdict() == Verdict::Approve && request.mode() != Mode::Unspecified;
        if is_switch {
            self.change_settings(
                actor,
                &live,
                ChatSettings {
                    mode: request.mode,
                    ..ChatSettings::default()
                },
            );
        }
        let passed = self.pass_on(actor, &live, &request).await;
        match (&passed, is_switch) {
            (Err(_), true) => drop(live.adjust(ChatSettings {
                mode: before.mode,
                ..ChatSettings::default()
            })),
            (Ok(()), true) => self.0.host.audit(
                &actor.name,
                "conversation",
                &live.id,
                live.settings().describe(),
            ),
            _ => {}
        }
        passed.and(live.save().await)
    }

    /// A plan ends when the conversation leaves plan mode or full access, so that coming back
    /// revives nothing.
    fn change_settings(&self, actor: &Actor, live: &Live, change: ChatSettings) -> ChatSettings {
        let before = live.settings();
        if !rules::follows_plan(before) || !rules::follows_plan(before.with(change)) {
            self.withdraw_plan(actor, live);
        }
        live.adjust(change)
    }

    fn withdraw_plan(&self, actor: &Actor, live: &Live) {
        if let Some(headline) = live.withdraw_plan() {
            self.0
                .host
                .audit(&actor.name, "withdraw", &live.id, headline);
        }
    }

    async fn pass_on(
        &self,
        actor: &Actor,
        live: &Live,
        request: &RespondRequest,
    ) -> Result<(), Problem> {
        let over = || {
            Problem::new(
                ErrorCode::Ended,
                "that action is over, or has been decided already",
            )
        };
        let (entry, action) = live
            .open_action()
            .filter(|(entry, _)| *entry == request.entry)
            .ok_or_else(over)?;
        if request.verdict() == Verdict::Stop {
            self.withdraw_plan(actor, live);
        }
        let verdict = match request.verdict() {
            Verdict::Unspecified | Verdict::Withdraw => {
                return Err(Problem::invalid("say whether to approve, deny or stop it"));
            }
            Verdict::Stop if !action.job.is_empty() => {
                return self.fleet(actor, None).cancel(&action.job).await;
            }
            _ if action.state() != State::Asking => return Err(over()),
            Verdict::Approve => {
                rules::check(live.settings(), &action.tool).map(|()| decision::Verdict::Request)?
            }
            Verdict::Deny | Verdict::Stop => decision::Verdict::Deny,
        };
        if !action.job.is_empty() {
            let allow_protected = request.allow_protected;
            let decision = Decision {
                job: action.job,
                verdict: verdict.into(),
                allow_protected,
                ..Decision::default()
            };
            return self
                .fleet(actor, None)
                .rpc()
                .decide(decision)
                .await
                .map(drop)
                .map_err(Problem::from);
        }
        let is_yes = verdict == decision::Verdict::Request;
        if is_yes && action.protected && !request.allow_protected {
            return Err(Problem::new(
                ErrorCode::ApprovalRequired,
                "the plan has protected steps; add --allow-protected",
            ));
        }
        live.tell(entry, is_yes).then_some(()).ok_or_else(over)?;
        let steps: String = action
            .steps
            .iter()
            .map(|step| format!("; {}", step.headline))
            .collect();
        let detail = format!("{:.8000}", action.headline + &steps);
        self.0.host.audit(
            &actor.name,
            if is_yes { "approve" } else { "deny" },
            &live.id,
            detail,
        );
        Ok(())
    }

    pub async fn stop(&self, actor: &Actor, id: &str) -> Result<(), Problem> {
        let live = self.own(actor, id).await?;
        self.withdraw_plan(actor, &live);
        live.stop();
        live.save().await
    }

    pub async fn delete(&self, actor: &Actor, id: &str) -> Result<(), Problem> {
        let live = self.own(actor, id).await?;
        live.retire()?;
        self.0.store.delete(&live.id).await?;
        self.0.live.lock().await.remove(&live.id);
        self.0
            .host
            .audit(&actor.name, "conversation", &live.id, "deleted".to_owned());
        Ok(())
    }

    pub async fn prune(&self, before_ms: u64) -> Result<(), Problem> {
        self.0.store.prune(before_ms).await
    }

    pub fn is_answering(&self) -> bool {
        !self.0.answers.is_empty()
    }

    /// Refuses new messages, and stores what each answer has so far.
    pub async fn close(&self, patience: Duration) {
        self.0.closing.cancel();
        self.0.answers.close();
        drop(tokio::time::timeout(patience, self.0.answers.wait()).await);
    }
}
