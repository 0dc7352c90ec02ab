//! `ask`: one message to the assistant, and its answer.

use std::{
    io::{self, IsTerminal, Read},
    path::PathBuf,
};

use anyhow::{bail, ensure};
use drover_host::{exit, output::print_json};
use drover_mcp::catalogue::CHANGE_ON;
use drover_proto::{
    ErrorCode,
    v1::{
        ChatAction, ChatEntry, ChatSettings, Conversation, Problem,
        chat_action::State,
        chat_entry::Kind,
        chat_settings::{Access, Mode},
    },
};
use nix::sys::termios::{FlushArg, tcflush};
use serde_json::{Value, json};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::{mpsc, watch},
};

use super::{
    attach,
    conversation::{self, EntryRef, Session, SettingsFlags, Transcript},
};
use crate::{
    client::Client,
    show::{self, Format, chat::ChatPrinter},
};

/// This is more than a message may have, so that the relay says so.
const MAX_READ_BYTES: u64 = 128 << 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover ask 'web-*' \"why is nginx down?\"
  drover ask db-1 --access read-only \"what fills the disk?\"
  drover ask c_4x9k2m7qv1tb \"now the same for the others\"       Go on with a conversation
  drover ask c_4x9k2m7qv1tb                                     Follow its answer
  drover deny c_4x9k2m7qv1tb                                    Deny its question, or else withdraw its plan

A new conversation has full access in plan mode: looks run, and all else waits for you.
With no terminal to ask on, it exits with 2 and says how to approve.")]
pub struct Args {
    /// The nodes, or a conversation's id
    #[arg(value_name = "SEL")]
    subject: String,
    /// What to ask; - reads it from stdin
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    #[command(flatten)]
    settings: SettingsFlags,
    /// Copy this file to the conversation's servers, for their owner alone, and tell the assistant
    /// where it is
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// The folder on the servers for those files
    #[arg(long, value_name = "DIR", default_value = attach::FOLDER, requires = "attach")]
    attach_to: String,
    /// With no terminal, wait for approval from elsewhere
    #[arg(long)]
    wait: bool,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let mut text = read_message(&args.words)?;
    let only_follows =
        args.words.is_empty() && args.attach.is_empty() && EntryRef::parse(&args.subject).is_some();
    ensure!(
        only_follows || !text.is_empty(),
        Problem::invalid("say what to ask, as in: drover ask web-1 \"why is it slow?\"")
    );
    for file in &args.attach {
        attach::check(file)?;
    }
    let defaults = ChatSettings {
        access: Access::Full.into(),
        mode: Mode::Plan.into(),
        explain: None,
    };
    let id = conversation::open(client, &args.subject, args.settings, defaults).await?;
    let session = Session { client, id: &id };
    session
        .with_transcript(async |mut updates| {
            let selector = updates.borrow().head.clone().unwrap_or_default().selector;
            for file in &args.attach {
                text += &attach::upload(session, &selector, file, &args.attach_to).await?;
            }
            let message_id = if only_follows {
                None
            } else {
                Some(session.say(text).await?)
            };
            let start = start_of_answer(&mut updates, message_id.as_deref()).await?;
            let view = AnswerView::new(session, start, args.wait, format);
            let failure = view.follow(&mut updates).await.err();
            report(&updates.borrow(), start, failure, format)
        })
        .await
}

fn read_message(words: &[String]) -> Result<String, Problem> {
    let mut text = words.join(" ");
    if text == "-" {
        text.clear();
        io::stdin()
            .take(MAX_READ_BYTES)
            .read_to_string(&mut text)
            .map_err(|error| Problem::invalid(format!("stdin: {error}")))?;
    }
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

/// Finds the index of the entry after the message with this id, or else after the last message.
async fn start_of_answer(
    updates: &mut watch::Receiver<Transcript>,
    message_id: Option<&str>,
) -> anyhow::Result<usize> {
    let is_the_message = |entry: &ChatEntry| match &entry.kind {
        Some(Kind::Message(message)) => message_id.is_none_or(|id| id == message.id),
        _ => false,
    };
    let transcript = updates
        .wait_for(|transcript| {
            message_id.is_none() || transcript.entries.iter().any(is_the_message)
        })
        .await?;
    Ok(transcript
        .entries
        .iter()
        .rposition(is_the_message)
        .map_or(0, |index| index + 1))
}

/// Reads stdin on a thread of its own, since such a read cannot be interrupted.
fn typed_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    lines
}

/// Gives the entries of the answer that begins at `start`.
fn answer_of(transcript: &Transcript, start: usize) -> &[ChatEntry] {
    transcript.entries[start..]
        .split(|entry| matches!(entry.kind, Some(Kind::Message(_))))
        .next()
        .unwrap_or_default()
}

/// One answer at the terminal: what has been shown of it, and what has been asked.
struct AnswerView<'a> {
    session: Session<'a>,
    /// The index of the answer's first entry.
    start: usize,
    format: Format,
    /// There is a terminal to ask on.
    can_ask: bool,
    /// Without a terminal, a question is left for somebody to approve elsewhere.
    waits: bool,
    printer: ChatPrinter,
    json_lines_printed: usize,
    /// The number of the entry whose question was put last.
    last_question: u32,
    /// Stdin is read only from the first question on.
    typed: Option<mpsc::UnboundedReceiver<String>>,
    is_relay_lost: bool,
    is_stopping: bool,
}

impl<'a> AnswerView<'a> {
    fn new(session: Session<'a>, start: usize, waits: bool, format: Format) -> Self {
        Self {
            session,
            start,
            format,
            can_ask: io::stdin().is_terminal(),
            waits,
            printer: ChatPrinter::default(),
            json_lines_printed: 0,
            last_question: 0,
            typed: None,
            is_relay_lost: false,
            is_stopping: false,
        }
    }

    /// Shows the answer and puts its questions, until it is over.
    async fn follow(mut self, updates: &mut watch::Receiver<Transcript>) -> anyhow::Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        loop {
            let question = {
                let transcript = updates.borrow_and_update();
                let entries = answer_of(&transcript, self.start);
                self.print(entries)?;
                let is_superseded = self.start + entries.len() < transcript.entries.len();
                if !transcript.is_answering() || is_superseded {
                    return Ok(());
                }
                self.note_lost_relay(transcript.lost.as_ref());
                transcript
                    .question()
                    .map(|(number, action)| (number, action.clone()))
            };
            if let Some((number, action)) = &question
                && *number != self.last_question
                && !self.is_stopping
            {
                self.put_question(*number, action)?;
            }
            tokio::select! {
                changed = updates.changed() => changed?,
                Some(line) = async { self.typed.as_mut()?.recv().await } => {
                    if let Some((number, action)) = &question {
                        self.respond(*number, action, &line).await;
                    }
                }
                _ = interrupt.recv() => self.stop(&mut interrupt).await?,
            }
        }
    }

    fn print(&mut self, entries: &[ChatEntry]) -> io::Result<()> {
        if self.format == Format::Text || self.can_ask {
            for piece in self.printer.new_pieces(entries) {
                piece.print(self.format)?;
            }
        }
        if self.format == Format::JsonLines {
            let unprinted = entries[self.json_lines_printed..].iter();
            for entry in unprinted.take_while(|entry| !entry.is_open()) {
                self.json_lines_printed += 1;
                print_json(&show::chat::entry_json(entry))?;
            }
        }
        Ok(())
    }

    fn note_lost_relay(&mut self, lost: Option<&Problem>) {
        if let Some(problem) = lost
            && !self.is_relay_lost
        {
            show::note(&format!("{problem}. Trying again; Ctrl-C twice gives up."));
        }
        self.is_relay_lost = lost.is_some();
    }

    fn put_question(&mut self, number: u32, action: &ChatAction) -> anyhow::Result<()> {
        self.last_question = number;
        if self.can_ask {
            // What was typed before the question is no answer to it.
            tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
            let lines = self.typed.get_or_insert_with(typed_lines);
            while lines.try_recv().is_ok() {}
            show::note(conversation::choices(action));
            return Ok(());
        }
        let flag = if action.protected {
            " --allow-protected"
        } else {
            ""
        };
        let how = format!(
            "`drover approve {}:{number}{flag}` or the console approves it",
            self.session.id
        );
        ensure!(
            self.waits,
            Problem::new(
                ErrorCode::ApprovalRequired,
                format!("that was not done, with no terminal to ask on; {how}")
            )
        );
        show::note(&format!("Waiting; {how}."));
        Ok(())
    }

    async fn respond(&self, number: u32, action: &ChatAction, typed: &str) {
        let Some(response) = conversation::response(number, action, typed) else {
            show::note(conversation::choices(action));
            return;
        };
        if let Err(problem) = self.session.respond(response).await {
            show::note(&problem.message);
        }
    }

    /// The first Ctrl-C stops the answer, and a second stops waiting for that.
    async fn stop(&mut self, interrupt: &mut Signal) -> anyhow::Result<()> {
        if !self.is_stopping {
            self.is_stopping = true;
            show::note("Stopping the answer. Ctrl-C again stops waiting for that.");
            tokio::select! {
                stopped = self.session.stop() => return Ok(stopped?),
                _ = interrupt.recv() => {}
            }
        }
        let why = format!(
            "the answer may still go on; `drover chat {}` shows it",
            self.session.id
        );
        bail!(Problem::new(ErrorCode::Interrupted, why))
    }
}

/// Prints the summary of an answer, and returns the exit code. What the model says of its work
/// counts for nothing here.
fn report(
    transcript: &Transcript,
    start: usize,
    failure: Option<anyhow::Error>,
    format: Format,
) -> anyhow::Result<u8> {
    let entries = answer_of(transcript, start);
    let head = transcript.head.clone().unwrap_or_default();
    let answer_error = entries.iter().find_map(|entry| match &entry.kind {
        Some(Kind::Notice(notice)) => notice.error.clone(),
        _ => None,
    });
    let own_error = failure.as_ref().map(exit::problem_of);
    let code = match &own_error {
        Some(problem) => exit::exit_code(problem),
        None => u8::from(answer_error.is_some() || has_failed_job(entries)),
    };
    if format == Format::Text {
        note_how_to_go_on(&head);
        return failure.map_or(Ok(code), Err);
    }
    let text = entries.iter().rev().find_map(|entry| match &entry.kind {
        Some(Kind::Answer(answer)) => Some(&answer.text),
        _ => None,
    });
    let mut document = show::chat::conversation_json(&head);
    document["answer"] = json!(text);
    if format == Format::Json {
        document["entries"] = entries
            .iter()
            .map(show::chat::entry_json)
            .collect::<Value>();
    }
    if let Some(problem) = own_error.or(answer_error) {
        document["error"] = show::json::problem(&problem);
    }
    print_json(&document)?;
    Ok(code)
}

/// A look or a command that fails may be just what the model wanted to find out, so only a change
/// counts, or a job whose outcome is uncertain.
fn has_failed_job(entries: &[ChatEntry]) -> bool {
    let mut jobs = entries
        .iter()
        .filter_map(ChatEntry::action)
        .filter(|action| !action.job.is_empty());
    jobs.any(|job| {
        job.state() == State::Uncertain || job.tool == CHANGE_ON && job.state() != State::Done
    })
}

fn note_how_to_go_on(head: &Conversation) {
    if let Some(plan) = &head.plan {
        show::note(&format!(
            "An approved {} is still live. These steps would run unasked:",
            plan.headline
        ));
        for step in &plan.steps_left {
            show::note(&format!("  {step}"));
        }
        show::note(&format!(
            "`drover deny {}:{}` withdraws it.",
            head.id, plan.entry
        ));
    }
    let facts = format!(
        "provider {}; {} tokens in, {} out",
        head.provider, head.input_tokens, head.output_tokens
    );
    show::note(&format!(
        "Conversation {0} ({facts}); `drover chat {0}` goes on with it.",
        head.id
    ));
}
