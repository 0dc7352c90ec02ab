//! `chat`: a conversation on the whole terminal, or over ssh in a few lines under its own
//! scrolling.

mod field;
mod orders;
mod screen;

use std::{
    cell::RefCell,
    io::{IsTerminal, stdin, stdout},
    time::Duration,
};

use anyhow::ensure;
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use drover_host::process;
use drover_proto::v1::{
    ChatSettings, ListJobsRequest, ListNodesRequest, Problem, RespondRequest,
    respond_request::Verdict,
};
use field::Field;
use futures_util::{StreamExt, stream::FuturesUnordered};
use orders::Order;
use screen::{Screen, Side, View};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::talk::{self, Settings, Talk, Transcript};
use crate::{
    client::Client,
    show::{
        self, Format,
        chat::{Piece, Teller, Tone},
    },
};

const SIDE_REFRESH: Duration = Duration::from_secs(2);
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
    settings: Settings,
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
        let rows: Vec<Value> = talk::list(client)
            .await?
            .iter()
            .map(show::chat::conversation_json)
            .collect();
        let keys = [
            "conversation",
            "updated",
            "nodes",
            "state",
            "provider",
            "title",
        ];
        let none = "No conversations yet; `drover ask` starts one.";
        return Ok(show::lists::records(
            "conversations",
            &rows,
            &keys,
            none,
            format,
        )?);
    }
    if let (true, Some(id)) = (args.delete, &args.subject) {
        Talk { client, id }.delete().await?;
        return Ok(format.print(&json!({ "deleted": id }), "Deleted.")?);
    }
    let is_fit = stdin().is_terminal() && stdout().is_terminal() && !format.is_json();
    ensure!(
        is_fit,
        Problem::invalid("`chat` needs a terminal; `drover ask` does without one")
    );
    let subject = match args.subject {
        Some(subject) => subject,
        None => talk::list(client)
            .await?
            .into_iter()
            .find(|it| it.answering)
            .map_or("all".to_owned(), |it| it.id),
    };
    let id = talk::open(client, &subject, args.settings, ChatSettings::FIRST).await?;
    let talk = Talk { client, id: &id };
    let (transcript, news) = watch::channel(Transcript::default());
    let (side, beside) = watch::channel(Side::default());
    let inline = args
        .inline
        .unwrap_or(std::env::var_os("SSH_CONNECTION").is_some());
    let shutdown = process::shutdown_signal()?;
    tokio::select! {
        problem = talk.follow(&transcript) => return Err(problem.into()),
        never = watch_fleet(client, &side) => match never {},
        () = shutdown.cancelled() => {}
        ended = converse(talk, news, beside, inline) => ended?,
    }
    if transcript.borrow().entries.is_empty() && talk::named(&subject).is_none() {
        return Ok(talk.delete().await?);
    }
    let state = if transcript.borrow().is_answering() {
        "The answer goes on. "
    } else {
        ""
    };
    show::note(&format!("{state}`drover chat {id}` takes this up again."));
    Ok(())
}

async fn watch_fleet(client: &Client, side: &watch::Sender<Side>) -> std::convert::Infallible {
    let pending = ListJobsRequest {
        limit: MAX_APPROVALS,
        pending: true,
        ..Default::default()
    };
    loop {
        let nodes = client
            .call(async |rpc| {
                rpc.list_nodes(ListNodesRequest {
                    selector: "all".into(),
                })
                .await
            })
            .await;
        let jobs = client
            .call(async |rpc| rpc.list_jobs(pending.clone()).await)
            .await;
        side.send_replace(Side::of(
            &nodes.unwrap_or_default().nodes,
            &jobs.unwrap_or_default().jobs,
        ));
        sleep(SIDE_REFRESH).await;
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

async fn converse(
    talk: Talk<'_>,
    mut news: watch::Receiver<Transcript>,
    mut side: watch::Receiver<Side>,
    inline: bool,
) -> anyhow::Result<()> {
    news.wait_for(|known| known.head.is_some())
        .await
        .map(drop)?;
    let mut screen = Screen::open(inline)?;
    let mut teller = Teller::default();
    let mut field = Field::default();
    let attached = RefCell::default();
    let mut under_way = FuturesUnordered::new();
    let mut begun_under = None;
    screen.add(orders::help())?;
    loop {
        {
            let known = news.borrow_and_update();
            screen.add(teller.news(&known.entries))?;
            screen.draw(&View {
                known: &known,
                side: &side.borrow_and_update(),
                field: &field,
            })?;
            if field.is_empty() {
                begun_under = known.question().map(|(number, _)| number);
            }
        }
        let event = tokio::select! {
            event = next_event() => event?,
            Ok(()) = news.changed() => continue,
            Ok(()) = side.changed() => continue,
            Some((typed, done)) = under_way.next() => {
                let (typed, done): (String, anyhow::Result<Vec<Piece>>) = (typed, done);
                if done.is_err() && field.is_empty() {
                    field.insert(&typed);
                }
                screen.add(done.unwrap_or_else(|error| vec![Piece::line(Tone::Bad, &format!("{error:#}"))]))?;
                continue;
            }
        };
        let known = news.borrow();
        let mut typed = String::new();
        let order = match event {
            Event::Paste(text) => {
                field.insert(&text);
                continue;
            }
            Event::Key(KeyEvent {
                code,
                modifiers,
                kind: KeyEventKind::Press,
                ..
            }) => {
                match (code, modifiers.contains(KeyModifiers::CONTROL)) {
                    (KeyCode::Enter, _)
                        if !field.is_empty() && !modifiers.contains(KeyModifiers::ALT) =>
                    {
                        typed = field.take();
                        // A word that was begun before the question came is no answer to it.
                        Order::read(
                            &typed,
                            known
                                .question()
                                .filter(|(number, _)| begun_under == Some(*number)),
                        )
                    }
                    (KeyCode::Char('c'), true) if known.is_answering() && known.lost.is_none() => {
                        Ok(Order::Stop)
                    }
                    (KeyCode::Char('c' | 'd'), true) if field.is_empty() => Ok(Order::Quit),
                    (KeyCode::Esc, _) if let Some((entry, _)) = known.open_action() => {
                        Ok(Order::Respond(RespondRequest {
                            entry,
                            verdict: Verdict::Stop.into(),
                            ..RespondRequest::default()
                        }))
                    }
                    (KeyCode::PageUp | KeyCode::PageDown, _) => {
                        screen.turn(code == KeyCode::PageUp);
                        continue;
                    }
                    _ => {
                        field.press(code, modifiers);
                        continue;
                    }
                }
            }
            _ => continue,
        };
        if matches!(order, Ok(Order::Quit)) {
            return Ok(());
        }
        let head = known.head.clone().unwrap_or_default();
        let attached = &attached;
        screen.show_end();
        under_way.push(async move {
            (
                typed,
                async { order?.carry_out(talk, &head, attached).await }.await,
            )
        });
    }
}
