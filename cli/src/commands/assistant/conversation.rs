//! One conversation on the relay, as `ask` and `chat` take part in it.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    ids::{self, Id},
    v1::{
        AdjustRequest, ChatAction, ChatEntry, ChatSettings, Conversation, Empty, LivePlan, Name,
        Problem, RespondRequest, SayRequest,
        chat_action::State,
        chat_settings::{Access, Mode},
        respond_request::Verdict,
    },
};
use tokio::{
    sync::watch::{self, Sender},
    time::{Instant, sleep},
};

use super::call;
use crate::client::Client;

const RETRY_DELAY: Duration = Duration::from_millis(500);
/// How long a call that is safe to repeat is tried again.
const RETRY_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct SettingsFlags {
    /// none only advises, read-only changes nothing but by commands that you approve, full may
    /// propose changes
    #[arg(long, value_name = "none|read-only|full")]
    access: Option<Access>,
    /// ask asks before every action, plan once for a whole plan, auto only for commands and
    /// protected changes
    #[arg(long, value_name = "ask|plan|auto")]
    mode: Option<Mode>,
    /// Have it explain each step before it takes it
    #[arg(long)]
    explain: bool,
    /// From `drover provider`. An existing conversation moves there, with its history [default: its
    /// own, or the default one]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
}

/// What is known of a conversation so far.
#[derive(Default)]
pub struct Transcript {
    /// This is set once the entries so far have all arrived.
    pub head: Option<Conversation>,
    pub entries: Vec<ChatEntry>,
    /// Why the relay is out of reach, while it is.
    pub lost: Option<Problem>,
}

/// The calls about one conversation.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub client: &'a Client,
    pub id: &'a str,
}

/// A conversation as it is named on the command line, perhaps with one of its entries.
pub struct EntryRef {
    pub conversation: String,
    pub entry: Option<u32>,
}

impl EntryRef {
    /// Reads text like `c_4x9k2m7qv1tb` or `c_4x9k2m7qv1tb:7`. Anything else may be a job's id or a
    /// selector, and gives `None`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (id, entry) = match text.split_once(':') {
            Some((id, entry)) => (id, Some(entry.parse().ok()?)),
            None => (text.as_str(), None),
        };
        Id::Conversation.fits(id).then(|| Self {
            conversation: id.to_owned(),
            entry,
        })
    }
}

pub async fn list(client: &Client) -> Result<Vec<Conversation>, Problem> {
    Ok(
        call(client, async |rpc| rpc.list_conversations(Empty {}).await)
            .await?
            .conversations,
    )
}

/// Takes up the conversation that `subject` names, or else starts one about those nodes. Returns
/// its id.
pub async fn open(
    client: &Client,
    subject: &str,
    flags: SettingsFlags,
    defaults: ChatSettings,
) -> Result<String, Problem> {
    let wanted = ChatSettings {
        access: flags.access.unwrap_or_default().into(),
        mode: flags.mode.unwrap_or_default().into(),
        explain: flags.explain.then_some(true),
    };
    client.connection().await?;
    let Some(EntryRef {
        conversation: id, ..
    }) = EntryRef::parse(subject)
    else {
        let head = Conversation {
            id: Id::Conversation.generate(),
            selector: subject.to_owned(),
            provider: flags.provider.unwrap_or_default(),
            settings: Some(defaults.with(wanted)),
            ..Conversation::default()
        };
        let start = async || {
            call(client, async |rpc| {
                rpc.start_conversation(head.clone()).await
            })
            .await
        };
        return Ok(with_retries(start).await?.id);
    };
    if let Some(provider) = flags.provider {
        Session { client, id: &id }.move_to(provider).await?;
    }
    if wanted != ChatSettings::default() {
        Session { client, id: &id }.adjust(wanted).await?;
    }
    Ok(id)
}

/// Repeats a call for a while if the relay cannot be reached. The call must be safe to repeat.
async fn with_retries<T>(attempt: impl AsyncFn() -> Result<T, Problem>) -> Result<T, Problem> {
    let begun = Instant::now();
    loop {
        match attempt().await {
            Err(problem)
                if problem.code() == ErrorCode::Unreachable && begun.elapsed() < RETRY_TIMEOUT =>
            {
                sleep(RETRY_DELAY).await
            }
            ended => return ended,
        }
    }
}

impl Transcript {
    pub fn open_action(&self) -> Option<(u32, &ChatAction)> {
        self.entries
            .iter()
            .rev()
            .find_map(|entry| Some((entry.number, entry.action()?)))
            .filter(|(_, action)| action.is_open())
    }

    pub fn question(&self) -> Option<(u32, &ChatAction)> {
        self.open_action()
            .filter(|(_, action)| action.state() == State::Asking)
    }

    pub fn is_answering(&self) -> bool {
        self.head.as_ref().is_some_and(|head| head.answering)
    }
}

impl Session<'_> {
    /// Runs `work` once the whole conversation has arrived, and keeps that up to date meanwhile.
    pub async fn with_transcript<T>(
        self,
        work: impl AsyncFnOnce(watch::Receiver<Transcript>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (transcript, mut updates) = watch::channel(Transcript::default());
        let working = async {
            updates
                .wait_for(|transcript| transcript.head.is_some())
                .await?;
            work(updates).await
        };
        tokio::select! {
            problem = self.follow(&transcript) => Err(problem.into()),
            done = working => done,
        }
    }

    /// Keeps the transcript up to date through lost links, and returns only what no retry would
    /// mend.
    pub async fn follow(self, transcript: &Sender<Transcript>) -> Problem {
        loop {
            let Err(problem) = self.follow_once(transcript).await;
            if problem.code() != ErrorCode::Unreachable {
                return problem;
            }
            transcript.send_modify(|transcript| transcript.lost = Some(problem));
            sleep(RETRY_DELAY).await;
        }
    }

    async fn follow_once(
        self,
        transcript: &Sender<Transcript>,
    ) -> Result<std::convert::Infallible, Problem> {
        let mut updates = call(self.client, async |rpc| {
            rpc.follow_conversation(self.name()).await
        })
        .await?;
        let mut pending = Vec::new();
        while let Some(piece) = updates.message().await? {
            pending.extend(piece.entries);
            let Some(head) = piece.conversation else {
                continue;
            };
            transcript.send_modify(|transcript| {
                for entry in pending.drain(..) {
                    match transcript
                        .entries
                        .get_mut((entry.number as usize).wrapping_sub(1))
                    {
                        Some(place) => *place = entry,
                        None => transcript.entries.push(entry),
                    }
                }
                transcript.head = Some(head);
                transcript.lost = None;
            });
        }
        Err(Problem::new(
            ErrorCode::Unreachable,
            "the relay has stopped answering",
        ))
    }

    fn name(self) -> Name {
        Name {
            name: self.id.to_owned(),
        }
    }

    /// Returns the message's id.
    pub async fn say(self, text: String) -> Result<String, Problem> {
        let request = SayRequest {
            conversation: self.id.to_owned(),
            id: ids::uuid(),
            text,
        };
        with_retries(async || call(self.client, async |rpc| rpc.say(request.clone()).await).await)
            .await
            .map(|_| request.id)
    }

    pub async fn adjust(self, settings: ChatSettings) -> Result<(), Problem> {
        let request = AdjustRequest {
            conversation: self.id.to_owned(),
            settings: Some(settings),
            provider: String::new(),
        };
        with_retries(async || {
            call(self.client, async |rpc| rpc.adjust(request.clone()).await).await
        })
        .await?;
        Ok(())
    }

    pub async fn move_to(self, provider: String) -> Result<(), Problem> {
        if provider.is_empty() {
            return Err(Problem::invalid(
                "name the provider to move to; `drover provider` lists them",
            ));
        }
        let request = AdjustRequest {
            conversation: self.id.to_owned(),
            settings: None,
            provider,
        };
        with_retries(async || {
            call(self.client, async |rpc| rpc.adjust(request.clone()).await).await
        })
        .await?;
        Ok(())
    }

    pub async fn withdraw(self, plan: &LivePlan) -> Result<(), Problem> {
        let verdict = Verdict::Withdraw.into();
        self.respond(RespondRequest {
            entry: plan.entry,
            verdict,
            ..RespondRequest::default()
        })
        .await
    }

    pub async fn respond(self, response: RespondRequest) -> Result<(), Problem> {
        let request = RespondRequest {
            conversation: self.id.to_owned(),
            ..response
        };
        with_retries(async || {
            call(self.client, async |rpc| rpc.respond(request.clone()).await).await
        })
        .await?;
        Ok(())
    }

    pub async fn stop(self) -> Result<(), Problem> {
        with_retries(async || {
            call(self.client, async |rpc| rpc.stop_answer(self.name()).await).await
        })
        .await?;
        Ok(())
    }

    pub async fn delete(self) -> Result<(), Problem> {
        call(self.client, async |rpc| {
            rpc.delete_conversation(self.name()).await
        })
        .await?;
        Ok(())
    }
}

/// What may be typed to answer a question.
pub fn choices(action: &ChatAction) -> &'static str {
    match action.protected {
        true => "It is protected. Type `protected` to approve it, or `n`",
        false => "Approve it? y, n, or `plan` or `auto` to approve it and switch to that mode",
    }
}

/// Reads the answer to a question, or gives `None` for what is not among the choices.
pub fn response(entry: u32, action: &ChatAction, typed: &str) -> Option<RespondRequest> {
    let (verdict, mode) = match (typed.trim().to_lowercase().as_str(), action.protected) {
        ("n" | "no", _) => (Verdict::Deny, Mode::Unspecified),
        ("y" | "yes", false) | ("protected", true) => (Verdict::Approve, Mode::Unspecified),
        ("plan", false) => (Verdict::Approve, Mode::Plan),
        ("auto", false) => (Verdict::Approve, Mode::Auto),
        _ => return None,
    };
    let verdict = verdict.into();
    let mode = mode.into();
    Some(RespondRequest {
        entry,
        verdict,
        mode,
        allow_protected: action.protected,
        ..RespondRequest::default()
    })
}
