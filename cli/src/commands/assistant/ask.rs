//! `ask`, and `approve` and `deny` for what a conversation asks.

use std::{
    io::{self, IsTerminal, Read},
    path::PathBuf,
};

use anyhow::{bail, ensure};
use drover_host::{process, process::print_json};
use drover_mcp::catalogue::CHANGE_ON;
use drover_proto::{
    ErrorCode,
    v1::{
        ChatEntry, ChatSettings, Problem, RespondRequest,
        chat_action::State,
        chat_entry::Kind,
        chat_settings::{Access, Mode},
        respond_request::Verdict,
    },
};
use nix::sys::termios::{FlushArg, tcflush};
use serde_json::{Value, json};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
};

use super::{
    attach,
    talk::{self, Settings, Talk, Transcript},
};
use crate::{
    client::Client,
    show::{self, Format, chat::Teller},
};

/// More than a message may have, so that the relay says so.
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
    settings: Settings,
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
    let mut text = args.words.join(" ");
    if text == "-" {
        text.clear();
        io::stdin()
            .take(MAX_READ_BYTES)
            .read_to_string(&mut text)
            .map_err(|error| Problem::invalid(format!("stdin: {error}")))?;
    }
    let mut text = text.trim_start_matches('\u{feff}').trim().to_owned();
    let only_follows =
        args.words.is_empty() && args.attach.is_empty() && talk::named(&args.subject).is_some();
    ensure!(
        only_follows || !text.is_empty(),
        Problem::invalid("say what to ask, as in: drover ask web-1 \"why is it slow?\"")
    );
    args.attach
        .iter()
        .try_for_each(|file| attach::check(file).map(drop))?;
    let usual = ChatSettings {
        access: Access::Full.into(),
        mode: Mode::Plan.into(),
        explain: None,
    };
    let id = talk::open(client, &args.subject, args.settings, usual).await?;
    let talk = Talk { client, id: &id };
    following(talk, async |mut news| {
        let selector = news.borrow().head.clone().unwrap_or_default().selector;
        for file in &args.attach {
            text += &attach::upload(client, (&id, &selector), file, &args.attach_to).await?;
        }
        let said = if only_follows { None } else { Some(talk.say(text).await?) };
        let is_start = |entry: &ChatEntry| matches!(&entry.kind, Some(Kind::Message(it)) if said.as_ref().is_none_or(|id| *id == it.id));
        let start = news.wait_for(|known| only_follows || known.entries.iter().any(is_start)).await?.entries.iter().rposition(is_start);
        let start = start.map_or(0, |at| at + 1);
        let trouble = attend(talk, &mut news, start, args.wait, format).await.err();
        report(&news.borrow(), start, trouble, format)
    })
    .await
}

/// Runs `work` once the whole conversation has been heard, and keeps that up to date meanwhile.
async fn following<T>(
    talk: Talk<'_>,
    work: impl AsyncFnOnce(watch::Receiver<Transcript>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let (transcript, mut news) = watch::channel(Transcript::default());
    let working = async {
        news.wait_for(|known| known.head.is_some())
            .await
            .map(drop)?;
        work(news).await
    };
    tokio::select! {
        problem = talk.follow(&transcript) => Err(problem.into()),
        done = working => done,
    }
}

fn typed_lines() -> mpsc::UnboundedReceiver<String> {
    let (tell, told) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| tell.send(line))
    });
    told
}

/// The entries of one answer.
fn answer_of(known: &Transcript, start: usize) -> &[ChatEntry] {
    known.entries[start..]
        .split(|entry| matches!(entry.kind, Some(Kind::Message(_))))
        .next()
        .unwrap_or_default()
}

/// Shows the answer and puts its questions, until it is over.
async fn attend(
    talk: Talk<'_>,
    news: &mut watch::Receiver<Transcript>,
    start: usize,
    waits: bool,
    format: Format,
) -> anyhow::Result<()> {
    let mut teller = Teller::default();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let asks = io::stdin().is_terminal();
    let mut asked = 0;
    let mut typed = None;
    let mut is_stopping = false;
    let mut was_lost = false;
    let mut lines_out = 0;
    loop {
        let question = {
            let known = news.borrow_and_update();
            let entries = answer_of(&known, start);
            if format == Format::People || asks {
                teller
                    .news(entries)
                    .iter()
                    .try_for_each(|piece| piece.print(format))?;
            }
            for entry in entries[lines_out..]
                .iter()
                .take_while(|entry| format == Format::JsonLines && !entry.is_open())
            {
                lines_out += 1;
                print_json(&show::chat::entry_json(entry))?;
            }
            if !known.is_answering() || start + entries.len() < known.entries.len() {
                return Ok(());
            }
            if let (false, Some(problem)) = (
                std::mem::replace(&mut was_lost, known.lost.is_some()),
                &known.lost,
            ) {
                show::note(&format!("{problem}. Trying again; Ctrl-C twice gives up."));
            }
            known
                .question()
                .map(|(number, action)| (number, action.clone()))
        };
        if let Some((number, action)) = question
            .as_ref()
            .filter(|(number, _)| *number != asked && !is_stopping)
        {
            let flag = if action.protected {
                " --allow-protected"
            } else {
                ""
            };
            let how = format!(
                "`drover approve {}:{number}{flag}` or the console approves it",
                talk.id
            );
            asked = *number;
            if asks {
                // What was typed before the question is no answer to it.
                tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
                let lines = typed.get_or_insert_with(typed_lines);
                while lines.try_recv().is_ok() {}
                show::note(talk::choices(action));
            } else if waits {
                show::note(&format!("Waiting; {how}."));
            } else {
                bail!(Problem::new(
                    ErrorCode::ApprovalRequired,
                    format!("that was not done, with no terminal to ask on; {how}")
                ));
            }
        }
        tokio::select! {
            changed = news.changed() => changed?,
            Some(line) = async { typed.as_mut()?.recv().await } => {
                let Some((number, action)) = &question else { continue };
                match talk::response(*number, action, &line) {
                    Some(response) => talk.respond(response).await.unwrap_or_else(|problem| show::note(&problem.message)),
                    None => show::note(talk::choices(action)),
                }
            }
            _ = interrupt.recv() => {
                let left = || Problem::new(ErrorCode::Interrupted, format!("the answer may still go on; `drover chat {}` shows it", talk.id));
                ensure!(!std::mem::replace(&mut is_stopping, true), left());
                show::note("Stopping the answer. Ctrl-C again stops waiting for that.");
                tokio::select! {
                    stopped = talk.stop() => stopped?,
                    _ = interrupt.recv() => bail!(left()),
                }
            }
        }
    }
}

/// What the model says of its work counts for nothing here.
fn report(
    known: &Transcript,
    start: usize,
    trouble: Option<anyhow::Error>,
    format: Format,
) -> anyhow::Result<u8> {
    let entries = answer_of(known, start);
    let head = known.head.clone().unwrap_or_default();
    let ended = entries.iter().find_map(|entry| {
        if let Some(Kind::Notice(it)) = &entry.kind {
            it.error.clone()
        } else {
            None
        }
    });
    let problem = trouble.as_ref().map(process::problem_of).or(ended);
    let mut jobs = entries
        .iter()
        .filter_map(ChatEntry::action)
        .filter(|action| !action.job.is_empty());
    let fell_short = jobs.any(|it| {
        it.state() == State::Uncertain || it.tool == CHANGE_ON && it.state() != State::Done
    });
    let code = problem.as_ref().map_or(u8::from(fell_short), |problem| {
        if trouble.is_some() {
            process::exit_code(problem)
        } else {
            1
        }
    });
    if format == Format::People {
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
        return trouble.map_or(Ok(code), Err);
    }
    let text = entries.iter().rev().find_map(|entry| {
        if let Some(Kind::Answer(it)) = &entry.kind {
            Some(&it.text)
        } else {
            None
        }
    });
    let mut document = show::chat::conversation_json(&head);
    document["answer"] = json!(text);
    if format == Format::Json {
        document["entries"] = entries
            .iter()
            .map(show::chat::entry_json)
            .collect::<Value>();
    }
    problem
        .iter()
        .for_each(|problem| document["error"] = show::json::problem(problem));
    Ok(print_json(&document).map(|()| code)?)
}

/// `approval` has whether to take it unasked, and whether protected steps are allowed.
pub async fn decide(
    client: &Client,
    (id, entry): (String, Option<u32>),
    approval: Option<crate::job::Approval>,
    format: Format,
) -> anyhow::Result<()> {
    client.connection().await?;
    let talk = Talk { client, id: &id };
    following(talk, async |news| {
        let question = news
            .borrow()
            .question()
            .filter(|(number, _)| entry.is_none_or(|it| it == *number))
            .map(|(n, it)| (n, it.clone()));
        let plan = news.borrow().head.as_ref().and_then(|head| head.plan.clone());
        if let Some(plan) = plan
            && question.is_none()
            && approval.is_none()
            && entry.is_none_or(|entry| entry == plan.entry)
        {
            talk.withdraw(&plan).await?;
            let document = json!({"conversation": id, "entry": plan.entry, "approved": false, "withdrawn": true});
            return Ok(format.print(&document, "The plan is withdrawn; its remaining steps need a new approval.")?);
        }
        let (entry, action) = question
            .ok_or_else(|| Problem::new(ErrorCode::Ended, format!("that awaits no approval; `drover chat {id}` shows why")))?;
        let asks = approval.is_some_and(|it| !it.yes) && io::stdin().is_terminal();
        if approval.is_some() && (asks || format == Format::People) {
            show::chat::card(&action).iter().try_for_each(|piece| piece.print(format))?;
        }
        if asks {
            show::note("Approve it? [y/N]");
            ensure!(
                show::hear_yes().await?,
                Problem::new(ErrorCode::Declined, format!("nothing was decided; `drover deny {id}` turns it down"))
            );
        }
        let verdict = if approval.is_some() { Verdict::Approve } else { Verdict::Deny }.into();
        let allow_protected = approval.is_some_and(|it| it.allow_protected);
        talk.respond(RespondRequest { entry, verdict, allow_protected, ..RespondRequest::default() }).await?;
        let line = format!(
            "{}; `drover ask {id}` follows the answer.",
            if approval.is_some() { "Approved" } else { "Denied" }
        );
        Ok(format.print(&json!({"conversation": id, "entry": entry, "approved": approval.is_some()}), &line)?)
    })
    .await
}
