//! `chat`: a conversation on the whole terminal, or over ssh in a few lines under its own
//! scrolling.

mod field;
mod input;
mod screen;

use std::{
    cell::RefCell,
    io::{IsTerminal, stdin, stdout},
    time::Duration,
};

use anyhow::ensure;
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use drover_host::signals::shutdown_signal;
use drover_proto::v1::{
    ChatSettings, ListJobsRequest, Problem, RespondRequest, respond_request::Verdict,
};
use field::Field;
use futures_util::{StreamExt, stream::FuturesUnordered};
use input::Input;
use screen::{Screen, Sidebar, View};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::conversation::{self, EntryRef, Session, SettingsFlags, Transcript};
use crate::{
    client::Client,
    show::{
        self, Format,
        chat::{ChatPrinter, Piece, Tone},
    },
};

const SIDEBAR_REFRESH: Duration = Duration::from_secs(2);
const KEY_POLL: Duration = Duration::from_millis(15);
const MAX_APPROVALS: u32 = 50;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover chat 'web-*'
  drover chat --list
  drover chat c_4x9k2m7qv1tb         Take up a conversation, wherever it was begun

A new conversation is read-only, and asks before every action. /help lists what else can be typed.")]
pub struct Args {
    /// The nodes, or a conversation's id [default: the one that is being answered, or else all]
    #[arg(value_name = "SEL")]
    subject: Option<String>,
    #[command(flatten)]
    settings: SettingsFlags,
    /// Draw under the terminal's own scrolling [default: only over ssh]
    #[arg(long, value_name = "true|false", num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    inline: Option<bool>,
    /// List your conversations
    #[arg(long, conflicts_with = "subject")]
    list: bool,
    /// Delete the conversation; its jobs and the audit log stay
    #[arg(long, requires = "subject")]
    delete: bool,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<()> {
    if args.list {
        return list(client, format).await;
    }
    if args.delete
        && let Some(id) = &args.subject
    {
        Session { client, id }.delete().await?;
        return Ok(format.print(&json!({ "deleted": id }), "Deleted.")?);
    }
    let is_fit = stdin().is_terminal() && stdout().is_terminal() && !format.is_json();
    ensure!(
        is_fit,
        Problem::invalid("`chat` needs a terminal; `drover ask` does without one")
    );
    let subject = match args.subject {
        Some(subject) => subject,
        None => conversation::list(client)
            .await?
            .into_iter()
            .find(|head| head.answering)
            .map_or("all".to_owned(), |head| head.id),
    };
    let id = conversation::open(client, &subject, args.settings, ChatSettings::FIRST).await?;
    let session = Session { client, id: &id };
    let transcript = watch::Sender::new(Transcript::default());
    let sidebar = watch::Sender::new(Sidebar::default());
    let inline = args
        .inline
        .unwrap_or(std::env::var_os("SSH_CONNECTION").is_some());
    let shutdown = shutdown_signal()?;
    tokio::select! {
        problem = session.follow(&transcript) => return Err(problem.into()),
        never = watch_fleet(client, &sidebar) => match never {},
        () = shutdown.cancelled() => {}
        ended = interact(session, transcript.subscribe(), sidebar.subscribe(), inline) => ended?,
    }
    if transcript.borrow().entries.is_empty() && EntryRef::parse(&subject).is_none() {
        return Ok(session.delete().await?);
    }
    let state = if transcript.borrow().is_answering() {
        "The answer goes on. "
    } else {
        ""
    };
    show::note(&format!("{state}`drover chat {id}` takes this up again."));
    Ok(())
}

async fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let conversations = conversation::list(client).await?;
    let rows: Vec<Value> = conversations
        .iter()
        .map(show::chat::conversation_json)
        .collect();
    let columns = [
        "conversation",
        "updated",
        "nodes",
        "state",
        "provider",
        "title",
    ];
    let none = "No conversations yet; `drover ask` starts one.";
    Ok(show::lists::records(
        "conversations",
        &rows,
        &columns,
        none,
        format,
    )?)
}

/// Keeps the sidebar up to date. What cannot be fetched is left empty, since the status line says
/// when the relay is lost.
async fn watch_fleet(
    client: &Client,
    sidebar: &watch::Sender<Sidebar>,
) -> std::convert::Infallible {
    let pending = ListJobsRequest {
        limit: MAX_APPROVALS,
        pending: true,
        ..Default::default()
    };
    loop {
        let nodes = client.list_nodes("all").await;
        let jobs = client
            .call(async |rpc| rpc.list_jobs(pending.clone()).await)
            .await;
        sidebar.send_replace(Sidebar::of(
            &nodes.unwrap_or_default().nodes,
            &jobs.unwrap_or_default().jobs,
        ));
        sleep(SIDEBAR_REFRESH).await;
    }
}

/// Drawing inline asks the terminal where its cursor is. A thread that waited for keys would keep
/// the answer from it.
async fn next_event() -> std::io::Result<Event> {
    while !event::poll(Duration::ZERO)? {
        sleep(KEY_POLL).await;
    }
    event::read()
}

/// Draws the conversation and takes the person's input, until they leave.
async fn interact(
    session: Session<'_>,
    mut updates: watch::Receiver<Transcript>,
    mut sidebar: watch::Receiver<Sidebar>,
    inline: bool,
) -> anyhow::Result<()> {
    updates
        .wait_for(|transcript| transcript.head.is_some())
        .await?;
    let mut chat = Chat::open(inline)?;
    let attached = &RefCell::default();
    let mut under_way = FuturesUnordered::new();
    loop {
        chat.draw(&updates.borrow_and_update(), &sidebar.borrow_and_update())?;
        let event = tokio::select! {
            event = next_event() => event?,
            Ok(()) = updates.changed() => continue,
            Ok(()) = sidebar.changed() => continue,
            Some((typed, outcome)) = under_way.next() => {
                chat.show_outcome(typed, outcome)?;
                continue;
            }
        };
        let transcript = updates.borrow();
        let Some(Submitted { typed, input }) = chat.handle(event, &transcript) else {
            continue;
        };
        if matches!(input, Ok(Input::Quit)) {
            return Ok(());
        }
        let head = transcript.head.clone().unwrap_or_default();
        chat.screen.show_end();
        under_way.push(async move {
            let outcome = match input {
                Ok(input) => input.run(session, &head, attached).await,
                Err(problem) => Err(problem.into()),
            };
            (typed, outcome)
        });
    }
}

/// The screen, and the line that is being typed on it.
struct Chat {
    screen: Screen,
    printer: ChatPrinter,
    field: Field,
    /// The question that was open when the line was begun. A line that was begun before a question
    /// came is no answer to it.
    question_at_line_start: Option<u32>,
}

/// An input that is complete, or the reason why its line means nothing.
struct Submitted {
    /// The line is put back into the field if the input fails. It is empty for a key.
    typed: String,
    input: Result<Input, Problem>,
}

impl Chat {
    fn open(inline: bool) -> std::io::Result<Self> {
        let mut screen = Screen::open(inline)?;
        screen.add(input::help())?;
        Ok(Self {
            screen,
            printer: ChatPrinter::default(),
            field: Field::default(),
            question_at_line_start: None,
        })
    }

    fn draw(&mut self, transcript: &Transcript, sidebar: &Sidebar) -> std::io::Result<()> {
        self.screen
            .add(self.printer.new_pieces(&transcript.entries))?;
        self.screen.draw(&View {
            transcript,
            sidebar,
            field: &self.field,
        })?;
        if self.field.is_empty() {
            self.question_at_line_start = transcript.question().map(|(number, _)| number);
        }
        Ok(())
    }

    fn show_outcome(
        &mut self,
        typed: String,
        outcome: anyhow::Result<Vec<Piece>>,
    ) -> std::io::Result<()> {
        match outcome {
            Ok(pieces) => self.screen.add(pieces),
            Err(error) => {
                if self.field.is_empty() {
                    self.field.insert(&typed);
                }
                self.screen
                    .add(vec![Piece::line(Tone::Bad, &format!("{error:#}"))])
            }
        }
    }

    /// Edits the line or scrolls, unless the event completes an input.
    fn handle(&mut self, event: Event, transcript: &Transcript) -> Option<Submitted> {
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Press => self.press(key, transcript),
            Event::Paste(text) => {
                self.field.insert(&text);
                None
            }
            _ => None,
        }
    }

    fn press(&mut self, key: KeyEvent, transcript: &Transcript) -> Option<Submitted> {
        let KeyEvent {
            code, modifiers, ..
        } = key;
        let input = match (code, modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Enter, _)
                if !self.field.is_empty() && !modifiers.contains(KeyModifiers::ALT) =>
            {
                let typed = self.field.take();
                let question = transcript
                    .question()
                    .filter(|(number, _)| self.question_at_line_start == Some(*number));
                let input = Input::read(&typed, question);
                return Some(Submitted { typed, input });
            }
            (KeyCode::Char('c'), true)
                if transcript.is_answering() && transcript.lost.is_none() =>
            {
                Input::Stop
            }
            (KeyCode::Char('c' | 'd'), true) if self.field.is_empty() => Input::Quit,
            (KeyCode::Esc, _) if let Some((entry, _)) = transcript.open_action() => {
                Input::Respond(RespondRequest {
                    entry,
                    verdict: Verdict::Stop.into(),
                    ..RespondRequest::default()
                })
            }
            (KeyCode::PageUp | KeyCode::PageDown, _) => {
                self.screen.scroll_page(code == KeyCode::PageUp);
                return None;
            }
            _ => {
                self.field.press(code, modifiers);
                return None;
            }
        };
        Some(Submitted {
            typed: String::new(),
            input: Ok(input),
        })
    }
}
