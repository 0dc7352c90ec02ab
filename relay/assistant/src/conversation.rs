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
    Actor, live_plan, rules,
    store::{Kept, Store},
};

/// An answer that streams is sent this often, and not for each word.
const REST: Duration = Duration::from_millis(60);
const PIECE_BYTES: usize = 256 << 10;

pub(crate) struct Live {
    pub id: String,
    person: String,
    token: String,
    store: Store,
    state: watch::Sender<Inner>,
    /// The revision that is stored. Held while saving.
    saved: Mutex<u64>,
}

#[derive(Default)]
struct Inner {
    head: Conversation,
    entries: Vec<ChatEntry>,
    revision: u64,
    /// For each entry, the revision at which it last changed.
    changed: Vec<u64>,
    answering: Option<Actor>,
    stop: CancellationToken,
    /// The entry that awaits a yes or a no and has no job to be decided by.
    question: Option<(u32, oneshot::Sender<bool>)>,
    retired: bool,
}

impl Inner {
    fn push(&mut self, kind: Kind) -> u32 {
        let number = self.entries.len() as u32 + 1;
        self.entries.push(ChatEntry {
            number,
            at_unix_ms: unix_ms(),
            kind: Some(kind),
        });
        self.changed.push(self.revision);
        number
    }

    fn open_action(&self) -> Option<(u32, &ChatAction)> {
        self.entries
            .iter()
            .rev()
            .find_map(|entry| Some((entry.number, entry.action()?)))
            .filter(|(_, it)| it.is_open())
    }

    fn head(&self) -> Conversation {
        let asking = self
            .open_action()
            .map(|(_, action)| action)
            .filter(|action| action.state() == State::Asking);
        let (waiting, waiting_job) = asking
            .map(|it| (it.headline.clone(), it.job.clone()))
            .unwrap_or_default();
        let follows_plan = rules::follows_plan(self.head.settings.unwrap_or(ChatSettings::FIRST));
        let plan = if follows_plan {
            live_plan::find(&self.entries, unix_ms())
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

    fn since(&self, revision: u64) -> impl Iterator<Item = &ChatEntry> {
        self.entries
            .iter()
            .zip(&self.changed)
            .filter(move |(_, at)| **at > revision)
            .map(|(entry, _)| entry)
    }
}

impl Live {
    pub(crate) fn new(
        store: Store,
        Kept {
            person,
            token,
            answering,
            head,
            entries,
        }: Kept,
    ) -> Self {
        let (id, changed) = (head.id.clone(), vec![1; entries.len()]);
        let state = watch::Sender::new(Inner {
            head,
            entries,
            revision: 1,
            changed,
            answering,
            ..Inner::default()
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

    fn change<T>(&self, work: impl FnOnce(&mut Inner) -> T) -> T {
        let mut value = None;
        self.state.send_modify(|inner| {
            (inner.revision, inner.head.updated_unix_ms) = (inner.revision + 1, unix_ms());
            value = Some(work(inner));
        });
        value.expect("send_modify calls its closure")
    }

    pub(crate) fn head(&self) -> Conversation {
        self.state.borrow().head()
    }

    pub(crate) fn settings(&self) -> ChatSettings {
        self.state
            .borrow()
            .head
            .settings
            .unwrap_or(ChatSettings::FIRST)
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

    pub(crate) fn adjust(&self, change: ChatSettings) -> ChatSettings {
        self.change(|inner| {
            *inner.head.settings.insert(
                inner
                    .head
                    .settings
                    .unwrap_or(ChatSettings::FIRST)
                    .with(change),
            )
        })
    }

    pub(crate) fn begin(
        &self,
        by: &Actor,
        stop: &CancellationToken,
        title: String,
        said: ChatMessage,
    ) -> Result<(), Problem> {
        self.change(|inner| {
            if inner.answering.is_some() || inner.retired {
                return Err(Problem::new(
                    ErrorCode::Answering,
                    "the assistant is still answering; wait for it, or stop it",
                ));
            }
            (inner.answering, inner.stop) = (Some(by.clone()), stop.clone());
            if inner.head.title.is_empty() {
                inner.head.title = title;
            }
            inner.push(Kind::Message(said));
            Ok(())
        })
    }

    pub(crate) fn end(&self) {
        self.change(|inner| inner.answering = None);
    }

    /// Takes back the approval of the live plan, and returns its headline if there was one.
    pub(crate) fn withdraw_plan(&self) -> Option<String> {
        let plan = self.read(|entries| live_plan::find(entries, unix_ms()))?;
        self.edit_action(plan.entry, |action| action.withdrawn = true);
        self.notice(
            "The plan was withdrawn. Its remaining steps need a new approval.",
            true,
        );
        Some(plan.headline)
    }

    pub(crate) fn move_to(&self, provider: &ModelProvider) -> Result<(), Problem> {
        self.change(|inner| {
            if inner.answering.is_some() {
                let why = "the assistant is still answering; wait for it or stop it, and then \
                           move the conversation";
                return Err(Problem::new(ErrorCode::Answering, why));
            }
            inner.head.provider = provider.name.clone();
            inner.head.provider_url = provider.url.clone();
            Ok(())
        })
    }

    pub(crate) fn stop(&self) {
        self.state.borrow().stop.cancel();
    }

    pub(crate) fn retire(&self) -> Result<(), Problem> {
        self.change(|inner| {
            inner.retired = inner.answering.is_none();
            inner
                .retired
                .then_some(())
                .ok_or_else(|| Problem::new(ErrorCode::Answering, "stop its answer first"))
        })
    }

    pub(crate) fn add(&self, kind: Kind) -> u32 {
        self.change(|inner| inner.push(kind))
    }

    pub(crate) fn notice(&self, text: impl ToString, shared: bool) {
        self.add(Kind::Notice(ChatNotice {
            text: text.to_string(),
            shared,
            error: None,
        }));
    }

    pub(crate) fn edit(&self, number: u32, work: impl FnOnce(&mut Kind)) {
        self.change(|inner| {
            inner.changed[number as usize - 1] = inner.revision;
            inner.entries[number as usize - 1].kind.as_mut().map(work);
        });
    }

    pub(crate) fn edit_action(&self, number: u32, work: impl FnOnce(&mut ChatAction)) {
        self.edit(number, |kind| {
            if let Kind::Action(action) = kind {
                work(action);
            }
        });
    }

    /// An answer that was cut off keeps what it had.
    pub(crate) fn settle_answers(&self) {
        let is_streaming = |entry: &&ChatEntry| entry.is_open() && entry.action().is_none();
        for number in self.read(|entries| {
            entries
                .iter()
                .filter(is_streaming)
                .map(|it| it.number)
                .collect::<Vec<_>>()
        }) {
            self.edit(number, |kind| {
                if let Kind::Answer(answer) = kind {
                    answer.streaming = false;
                }
            });
        }
    }

    pub(crate) fn count_tokens(&self, input: u64, output: u64) {
        self.change(|inner| {
            inner.head.input_tokens += input;
            inner.head.output_tokens += output;
        });
    }

    pub(crate) fn ask(&self, number: u32) -> oneshot::Receiver<bool> {
        let (tell, told) = oneshot::channel();
        self.change(|inner| inner.question = Some((number, tell)));
        self.edit_action(number, |action| action.set_state(State::Asking));
        told
    }

    /// False if that is not being asked.
    pub(crate) fn tell(&self, number: u32, is_yes: bool) -> bool {
        let question = self.change(|inner| inner.question.take_if(|(asked, _)| *asked == number));
        question.is_some_and(|(_, tell)| tell.send(is_yes).is_ok())
    }

    pub(crate) async fn save(&self) -> Result<(), Problem> {
        let mut saved = self.saved.lock().await;
        let (revision, head, answering, entries) = {
            let inner = self.state.borrow();
            (
                inner.revision,
                inner.head(),
                inner.answering.clone(),
                inner.since(*saved).cloned().collect::<Vec<_>>(),
            )
        };
        if revision > *saved {
            self.store.save(&head, answering.as_ref(), &entries).await?;
            *saved = revision;
        }
        Ok(())
    }

    /// A follower is only a cursor, so a slow one holds nothing up.
    pub(crate) fn news(self: Arc<Self>) -> impl Stream<Item = ConversationUpdate> {
        let changes = self.state.subscribe();
        let moments = stream::unfold((self, changes, 0), async |(live, mut changes, told)| {
            if told > 0 {
                tokio::time::sleep(REST).await;
                changes.changed().await.ok()?;
            }
            let (pieces, revision) = {
                let inner = changes.borrow_and_update();
                (
                    in_pieces(inner.since(told), inner.head()),
                    Some(inner.revision).filter(|_| !inner.retired)?,
                )
            };
            Some((stream::iter(pieces), (live, changes, revision)))
        });
        futures_util::StreamExt::flatten(moments)
    }
}

fn in_pieces<'a>(
    entries: impl Iterator<Item = &'a ChatEntry>,
    head: Conversation,
) -> Vec<ConversationUpdate> {
    let (mut pieces, mut last) = (Vec::new(), ConversationUpdate::default());
    for entry in entries {
        if last.encoded_len() > PIECE_BYTES {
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
