//! One conversation in memory. A change shows at once to whoever follows it, and is stored by the
//! next `save`.

use std::{sync::Arc, time::Duration};

use drover_proto::{
    ErrorCode,
    time::unix_ms,
    v1::{
        ChatAction, ChatEntry, ChatMessage, ChatNotice, ChatSettings, Conversation,
        ConversationUpdate, ModelProvider, Problem, chat_action::State, chat_entry::Kind,
    },
};
use futures_util::{Stream, stream};
use prost::Message;
use tokio::sync::{Mutex, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    approved_plan,
    host::Actor,
    rules,
    store::{Store, StoredConversation},
};

/// An answer that streams is sent this often, and not for each word.
const UPDATE_INTERVAL: Duration = Duration::from_millis(60);
const MAX_UPDATE_BYTES: usize = 256 << 10;

pub(crate) struct LiveConversation {
    pub id: String,
    person: String,
    token: String,
    store: Store,
    state: watch::Sender<LiveState>,
    /// This holds the revision that is stored, and is locked while saving.
    saved: Mutex<u64>,
}

#[derive(Default)]
struct LiveState {
    head: Conversation,
    entries: Vec<ChatEntry>,
    revision: u64,
    /// This holds, for each entry, the revision at which it last changed.
    changed_at: Vec<u64>,
    answering: Option<Actor>,
    stop: CancellationToken,
    /// This names the entry that awaits a yes or a no, and has no job to be decided by.
    question: Option<(u32, oneshot::Sender<bool>)>,
    is_deleted: bool,
}

/// What has changed up to one revision, copied so that it can be stored without holding the state.
struct Changes {
    revision: u64,
    head: Conversation,
    answering: Option<Actor>,
    entries: Vec<ChatEntry>,
}

impl LiveState {
    fn push(&mut self, kind: Kind) -> u32 {
        let number = self.entries.len() as u32 + 1;
        self.entries.push(ChatEntry {
            number,
            at_unix_ms: unix_ms(),
            kind: Some(kind),
        });
        self.changed_at.push(self.revision);
        number
    }

    /// Returns the last action with its entry's number, unless it is over.
    fn open_action(&self) -> Option<(u32, &ChatAction)> {
        self.entries
            .iter()
            .rev()
            .find_map(|entry| Some((entry.number, entry.action()?)))
            .filter(|(_, action)| action.is_open())
    }

    /// Returns all that is shown of the conversation besides its entries.
    fn head(&self) -> Conversation {
        let (waiting, waiting_job) = match self.open_action() {
            Some((_, action)) if action.state() == State::Asking => {
                (action.headline.clone(), action.job.clone())
            }
            _ => (String::new(), String::new()),
        };
        let follows_plan = rules::follows_plan(self.settings());
        let plan = if follows_plan {
            approved_plan::find(&self.entries, unix_ms())
        } else {
            None
        };
        Conversation {
            answering: self.answering.is_some(),
            waiting,
            waiting_job,
            plan,
            ..self.head.clone()
        }
    }

    fn settings(&self) -> ChatSettings {
        self.head.settings.unwrap_or(ChatSettings::FIRST)
    }

    fn changed_since(&self, revision: u64) -> impl Iterator<Item = &ChatEntry> {
        self.entries
            .iter()
            .zip(&self.changed_at)
            .filter(move |(_, at)| **at > revision)
            .map(|(entry, _)| entry)
    }
}

impl LiveConversation {
    pub(crate) fn new(store: Store, stored: StoredConversation) -> Self {
        let StoredConversation {
            person,
            token,
            answering,
            head,
            entries,
        } = stored;
        let id = head.id.clone();
        let changed_at = vec![1; entries.len()];
        let state = watch::Sender::new(LiveState {
            head,
            entries,
            revision: 1,
            changed_at,
            answering,
            ..LiveState::default()
        });
        Self {
            id,
            person,
            token,
            store,
            state,
            saved: Mutex::new(1),
        }
    }

    /// A person may take up what their token began.
    pub(crate) fn belongs_to(&self, actor: &Actor) -> bool {
        actor.person == self.person && (actor.token.is_empty() || actor.token == self.token)
    }

    fn change<T>(&self, work: impl FnOnce(&mut LiveState) -> T) -> T {
        let mut value = None;
        self.state.send_modify(|state| {
            state.revision += 1;
            state.head.updated_unix_ms = unix_ms();
            value = Some(work(state));
        });
        value.expect("send_modify calls its closure")
    }

    pub(crate) fn head(&self) -> Conversation {
        self.state.borrow().head()
    }

    pub(crate) fn settings(&self) -> ChatSettings {
        self.state.borrow().settings()
    }

    pub(crate) fn answering(&self) -> Option<Actor> {
        self.state.borrow().answering.clone()
    }

    pub(crate) fn read<T>(&self, work: impl FnOnce(&[ChatEntry]) -> T) -> T {
        work(&self.state.borrow().entries)
    }

    pub(crate) fn open_action(&self) -> Option<(u32, ChatAction)> {
        self.state
            .borrow()
            .open_action()
            .map(|(number, action)| (number, action.clone()))
    }

    pub(crate) fn has_message(&self, id: &str) -> bool {
        self.read(|entries| {
            entries.iter().any(
                |entry| matches!(&entry.kind, Some(Kind::Message(message)) if message.id == id),
            )
        })
    }

    pub(crate) fn has_action(&self, matches: impl Fn(&ChatAction) -> bool) -> bool {
        self.read(|entries| entries.iter().filter_map(ChatEntry::action).any(matches))
    }

    /// Applies the fields that `change` sets, and returns the new settings.
    pub(crate) fn adjust(&self, change: ChatSettings) -> ChatSettings {
        self.change(|state| {
            let settings = state.settings().with(change);
            state.head.settings = Some(settings);
            settings
        })
    }

    pub(crate) fn begin_turn(
        &self,
        by: &Actor,
        stop: &CancellationToken,
        title: String,
        message: ChatMessage,
    ) -> Result<(), Problem> {
        self.change(|state| {
            if state.answering.is_some() || state.is_deleted {
                return Err(Problem::new(
                    ErrorCode::Answering,
                    "the assistant is still answering; wait for it, or stop it",
                ));
            }
            state.answering = Some(by.clone());
            state.stop = stop.clone();
            if state.head.title.is_empty() {
                state.head.title = title;
            }
            state.push(Kind::Message(message));
            Ok(())
        })
    }

    pub(crate) fn end_turn(&self) {
        self.change(|state| state.answering = None);
    }

    /// Takes back the approval of the live plan, and returns its headline if there was one.
    pub(crate) fn withdraw_plan(&self) -> Option<String> {
        let plan = self.read(|entries| approved_plan::find(entries, unix_ms()))?;
        self.edit_action(plan.entry, |action| action.withdrawn = true);
        self.notify_both("The plan was withdrawn. Its remaining steps need a new approval.");
        Some(plan.headline)
    }

    pub(crate) fn move_to(&self, provider: &ModelProvider) -> Result<(), Problem> {
        self.change(|state| {
            if state.answering.is_some() {
                let why = "the assistant is still answering; wait for it or stop it, and then \
                           move the conversation";
                return Err(Problem::new(ErrorCode::Answering, why));
            }
            state.head.provider = provider.name.clone();
            state.head.provider_url = provider.url.clone();
            Ok(())
        })
    }

    pub(crate) fn stop_turn(&self) {
        self.state.borrow().stop.cancel();
    }

    /// Ends its followers' streams, and lets no further turn begin.
    pub(crate) fn mark_deleted(&self) -> Result<(), Problem> {
        self.change(|state| {
            state.is_deleted = state.answering.is_none();
            if !state.is_deleted {
                return Err(Problem::new(ErrorCode::Answering, "stop its answer first"));
            }
            Ok(())
        })
    }

    /// Appends an entry, and returns its number. The first is number 1.
    pub(crate) fn add(&self, kind: Kind) -> u32 {
        self.change(|state| state.push(kind))
    }

    /// Adds a notice that the model is not sent.
    pub(crate) fn notify_person(&self, text: impl ToString) {
        self.notice(text, false);
    }

    /// Adds a notice that the model is sent too.
    pub(crate) fn notify_both(&self, text: impl ToString) {
        self.notice(text, true);
    }

    fn notice(&self, text: impl ToString, shared: bool) {
        self.add(Kind::Notice(ChatNotice {
            text: text.to_string(),
            shared,
            error: None,
        }));
    }

    pub(crate) fn edit(&self, number: u32, work: impl FnOnce(&mut Kind)) {
        self.change(|state| {
            let index = number as usize - 1;
            state.changed_at[index] = state.revision;
            if let Some(kind) = &mut state.entries[index].kind {
                work(kind);
            }
        });
    }

    pub(crate) fn edit_action(&self, number: u32, work: impl FnOnce(&mut ChatAction)) {
        self.edit(number, |kind| {
            if let Kind::Action(action) = kind {
                work(action);
            }
        });
    }

    /// Marks each answer as complete. One that was cut off keeps what it had.
    pub(crate) fn end_streaming(&self) {
        let is_streaming = |entry: &&ChatEntry| entry.is_open() && entry.action().is_none();
        let numbers: Vec<u32> = self.read(|entries| {
            entries
                .iter()
                .filter(is_streaming)
                .map(|entry| entry.number)
                .collect()
        });
        for number in numbers {
            self.edit(number, |kind| {
                if let Kind::Answer(answer) = kind {
                    answer.streaming = false;
                }
            });
        }
    }

    pub(crate) fn count_tokens(&self, input: u64, output: u64) {
        self.change(|state| {
            state.head.input_tokens += input;
            state.head.output_tokens += output;
        });
    }

    /// Marks the action as asking, and returns where the person's yes or no will arrive.
    pub(crate) fn ask(&self, number: u32) -> oneshot::Receiver<bool> {
        let (sender, receiver) = oneshot::channel();
        self.change(|state| state.question = Some((number, sender)));
        self.edit_action(number, |action| action.set_state(State::Asking));
        receiver
    }

    /// Returns false if that entry is not being asked about.
    pub(crate) fn answer_question(&self, number: u32, is_yes: bool) -> bool {
        let question = self.change(|state| state.question.take_if(|(asked, _)| *asked == number));
        question.is_some_and(|(_, sender)| sender.send(is_yes).is_ok())
    }

    pub(crate) async fn save(&self) -> Result<(), Problem> {
        let mut saved = self.saved.lock().await;
        let Some(unsaved) = self.changes_since(*saved) else {
            return Ok(());
        };
        self.store
            .save(&unsaved.head, unsaved.answering.as_ref(), &unsaved.entries)
            .await?;
        *saved = unsaved.revision;
        Ok(())
    }

    fn changes_since(&self, revision: u64) -> Option<Changes> {
        let state = self.state.borrow();
        if state.revision <= revision {
            return None;
        }
        Some(Changes {
            revision: state.revision,
            head: state.head(),
            answering: state.answering.clone(),
            entries: state.changed_since(revision).cloned().collect(),
        })
    }

    /// A follower is only a cursor, so a slow one holds nothing up.
    pub(crate) fn updates(self: Arc<Self>) -> impl Stream<Item = ConversationUpdate> {
        let changes = self.state.subscribe();
        let batches = stream::unfold(
            (self, changes, 0),
            async |(live, mut changes, sent_revision)| {
                if sent_revision > 0 {
                    tokio::time::sleep(UPDATE_INTERVAL).await;
                    changes.changed().await.ok()?;
                }
                let (pieces, revision) = {
                    let state = changes.borrow_and_update();
                    if state.is_deleted {
                        return None;
                    }
                    (
                        split_into_updates(state.changed_since(sent_revision), state.head()),
                        state.revision,
                    )
                };
                Some((stream::iter(pieces), (live, changes, revision)))
            },
        );
        futures_util::StreamExt::flatten(batches)
    }
}

/// Splits the entries into updates that each fit a frame. Only the last has the head.
fn split_into_updates<'a>(
    entries: impl Iterator<Item = &'a ChatEntry>,
    head: Conversation,
) -> Vec<ConversationUpdate> {
    let mut pieces = Vec::new();
    let mut last = ConversationUpdate::default();
    for entry in entries {
        if last.encoded_len() > MAX_UPDATE_BYTES {
            pieces.push(std::mem::take(&mut last));
        }
        last.entries.push(entry.clone());
    }
    pieces.push(ConversationUpdate {
        conversation: Some(head),
        ..last
    });
    pieces
}
