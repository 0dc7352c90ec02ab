//! `shell`.

use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::ensure;
use drover_ops::operations::{
    Call,
    streams::{SHELL, Shell, is_term},
};
use drover_proto::{
    ErrorCode,
    time::{millis, parse_duration},
    v1::{Problem, flow::Part},
};
use drover_render::{Board, board::outcome};
use drover_streams::ResumableStream;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    escapes::{Escape, Escapes, HELP},
    terminal::Terminal,
};
use crate::{
    client::Client,
    commands::jobs::normalize_id,
    job::{
        self, RAW_FAILURE, Source,
        stream::{NodeStream, Signals, StreamEnd, StreamSession, conclude},
    },
    show::{self, Format, OutputOptions},
};

/// A break that is mended sooner is not mentioned.
const NOTICE_AFTER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover shell web-01
  drover shell db-1 --user postgres -- psql
  drover shell --attach j_4x9k2m7qv1tb         Take it up from this terminal

At the start of a line, ~. hangs up, and ~d with Enter leaves the shell running.")]
pub struct Args {
    /// Which server
    #[arg(required_unless_present = "attach")]
    pub node: Option<String>,
    #[arg(value_name = "COMMAND", help = SHELL.help_for("argv"), last = true)]
    argv: Vec<String>,
    #[arg(long, help = SHELL.help_for("user"))]
    user: Option<String>,
    #[arg(long, value_name = "D", help = SHELL.help_for("linger_ms"), value_parser = parse_linger)]
    linger: Option<Duration>,
    /// Take one ready match
    #[arg(long)]
    any: bool,
    /// Take up a shell that is running, from `drover jobs`
    #[arg(long, value_name = "JOB", conflicts_with_all = ["node", "argv", "user", "linger", "any"])]
    attach: Option<String>,
}

fn parse_linger(text: &str) -> Result<Duration, String> {
    let linger = parse_duration(text)?;
    if !(1..=86_400).contains(&linger.as_secs()) {
        return Err("give from 1s to 24h".to_owned());
    }
    Ok(linger)
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    ensure!(
        !format.is_json() && io::stdin().is_terminal() && io::stdout().is_terminal(),
        Problem::invalid(
            "a shell needs a terminal, and has no JSON; for scripts and pipes use `drover run \
             --raw`"
        )
    );
    let source = match &args.attach {
        Some(id) => running_shell(client, normalize_id(id)).await?,
        None => {
            let term = std::env::var("TERM").ok().filter(|term| is_term(term));
            let shell = Shell {
                argv: args.argv,
                user: args.user,
                term,
                linger_ms: args.linger.map(millis),
            };
            job::Options::one(args.any)
                .submission(args.node.unwrap_or_default(), &Call::of(&SHELL, &shell)?)?
        }
    };
    let mut session = StreamSession {
        client,
        format,
        signals: Signals::new()?,
        on_signal: StreamEnd::Detach,
    };
    let (board, stream_end) = session.run(&source, interact).await?;
    report_end(&board, stream_end, format)
}

/// Returns the exit code, which is the shell's own if that has ended.
fn report_end(board: &Board, stream_end: StreamEnd, format: Format) -> anyhow::Result<u8> {
    if board
        .single()
        .is_some_and(|result| outcome(result).is_settled())
    {
        return conclude(
            board,
            &OutputOptions {
                raw: true,
                ..OutputOptions::watching(format)
            },
        );
    }
    let id = board.id();
    if stream_end == StreamEnd::Detach {
        show::note(&format!(
            "The shell goes on for a while; `drover shell --attach {id}` takes it up."
        ));
        return Ok(0);
    }
    show::note(&format!(
        "Left without word of the shell's end; `drover job {id}` tells how it stands."
    ));
    Ok(RAW_FAILURE)
}

async fn running_shell(client: &Client, id: String) -> anyhow::Result<Source> {
    let source = Source::existing(&id);
    let board = job::collect(client, &source, false).await?;
    ensure!(
        board.operation() == SHELL.name,
        Problem::invalid(format!("{id} is not a shell; `drover jobs` lists them"))
    );
    ensure!(
        !board.single().is_some_and(job::stream::has_ended),
        Problem::new(
            ErrorCode::Ended,
            format!("that shell has ended; `drover replay {id}` plays it")
        )
    );
    Ok(source)
}

async fn interact(stream: &NodeStream) -> anyhow::Result<StreamEnd> {
    let resumable = &stream.resumable;
    let mut resizes = signal(SignalKind::window_change())?;
    let terminal = Terminal::take()?;
    resumable.push(Part::Window(Terminal::window()));
    let resizing = async {
        while resizes.recv().await.is_some() {
            resumable.send(Part::Window(Terminal::window())).await?;
        }
        std::future::pending().await
    };
    tokio::select! {
        stream_end = type_into(resumable, &terminal) => stream_end,
        stream_end = show_from(resumable, &terminal) => stream_end,
        failed = resizing => failed,
        never = show_reconnecting(stream, &terminal) => match never {},
    }
}

async fn type_into(resumable: &ResumableStream, terminal: &Terminal) -> anyhow::Result<StreamEnd> {
    let mut escapes = Escapes::default();
    loop {
        let began = Instant::now();
        // A terminal that cannot be read has been closed.
        let Ok(typed) = terminal.tty.read().await else {
            break;
        };
        let (passed, escape) = escapes.read(&typed, began.elapsed());
        if !passed.is_empty() {
            resumable.send(Part::Bytes(passed.into())).await?;
        }
        match escape {
            Some(Escape::HangUp) => return Ok(StreamEnd::HangUp),
            Some(Escape::Detach) => break,
            Some(Escape::Help) => terminal.tty.write_all(HELP.as_bytes()).await?,
            None => {}
        }
    }
    Ok(StreamEnd::Detach)
}

async fn show_from(resumable: &ResumableStream, terminal: &Terminal) -> anyhow::Result<StreamEnd> {
    let mut is_plain = true;
    while let Part::Bytes(output) = resumable.take().await? {
        is_plain = leaves_plain(is_plain, &output);
        if terminal.tty.write_all(&output).await.is_err() {
            return Ok(StreamEnd::Detach);
        }
    }
    terminal.is_clean.set(is_plain);
    Ok(StreamEnd::Over)
}

/// Whether no program is left in charge of the screen or of pasting, as one is that was killed.
fn leaves_plain(before: bool, output: &[u8]) -> bool {
    let switches = output
        .windows(b"\x1b[?1049h".len())
        .rev()
        .filter(|text| text.starts_with(b"\x1b[?"));
    let last = switches
        .map(|text| &text[3..])
        .find(|mode| mode.starts_with(b"1049") || mode.starts_with(b"2004"));
    last.map_or(before, |mode| mode.ends_with(b"l"))
}

async fn show_reconnecting(stream: &NodeStream, terminal: &Terminal) -> Infallible {
    let on_change = |is_broken: bool| {
        terminal.set_title(is_broken.then_some("drover: reconnecting; Enter ~ . gives up"));
    };
    stream.report_breaks(NOTICE_AFTER, on_change).await
}
