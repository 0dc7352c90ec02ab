//! `replay`.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, ensure};
use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_proto::{
    ErrorCode,
    ids::sha256,
    limits::{MAX_RECORDING_BYTES, MAX_REPLY_BYTES},
    time::parse_duration,
    v1::{
        Problem, RecordingEnd, ReplayRequest, replay_piece::Piece, streams_client::StreamsClient,
    },
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::terminal::{RESET, Terminal};
use crate::{
    client::Client,
    commands::jobs::normalize_id,
    job::stream::Signals,
    show::{self, Format, terminal_filter::TerminalFilter},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover replay j_4x9k2m7qv1tb --speed 4
  drover replay j_4x9k2m7qv1tb --cast incident.cast     For any asciicast player")]
pub struct Args {
    /// A shell, from `drover jobs`
    job: String,
    /// Play it this many times as fast
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_speed)]
    speed: f64,
    /// Shorten longer pauses to this
    #[arg(long, value_name = "D", default_value = "2s", value_parser = parse_duration)]
    max_pause: Duration,
    /// Save it as asciicast v2 instead of playing it
    #[arg(long, value_name = "FILE")]
    cast: Option<PathBuf>,
}

fn parse_speed(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|speed| (0.01..=1e6).contains(speed))
        .ok_or("give a number from 0.01 to 1000000")
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let job = normalize_id(&args.job);
    let (cast, end) = fetch(client, &job).await?;
    let digest = HEXLOWER.encode(&sha256(&cast));
    ensure!(
        end.sha256.is_empty() || end.sha256 == digest,
        Problem::new(
            ErrorCode::BadChecksum,
            "the recording no longer has the hash that it had when it ended; the relay's database \
             was altered"
        )
    );
    if let Some(file) = &args.cast {
        let saved = std::path::absolute(file).and_then(|file| private_file::write(&file, &cast));
        saved.with_context(|| format!("cannot write {}", file.display()))?;
    }
    let shortfall = match end {
        RecordingEnd { sha256, .. } if sha256.is_empty() => {
            Some("the shell is still being recorded".to_owned())
        }
        RecordingEnd { shortfall, .. } => Some(shortfall).filter(|why| !why.is_empty()),
    };
    if args.cast.is_some() || format.is_json() {
        let document = json!({
            "job": job,
            "bytes": cast.len(),
            "sha256": digest,
            "shortfall": shortfall,
            "file": args.cast,
        });
        format.print(
            &document,
            &format!(
                "{}: sha256 {digest}",
                args.cast.unwrap_or_default().display()
            ),
        )?;
    } else {
        let mut signals = Signals::new()?;
        let played = tokio::select! {
            played = play(&cast, &args) => played,
            () = signals.next() => Err(Problem::new(ErrorCode::Interrupted, "interrupted before the end of the recording").into()),
        };
        if io::stdout().is_terminal() {
            io::stdout().write_all(RESET.as_bytes())?;
        }
        played?;
    }
    show::warn(shortfall.as_slice());
    Ok(0)
}

async fn fetch(client: &Client, job: &str) -> Result<(Vec<u8>, RecordingEnd), Problem> {
    let asking = client.call_service(async |channel| {
        StreamsClient::new(channel)
            .max_decoding_message_size(MAX_REPLY_BYTES)
            .replay(ReplayRequest {
                job: job.to_owned(),
            })
            .await
    });
    let mut pieces = asking.await?;
    let mut cast = Vec::new();
    while let Some(piece) = pieces
        .message()
        .await?
        .filter(|_| cast.len() < 2 * MAX_RECORDING_BYTES)
    {
        match piece.piece {
            Some(Piece::Lines(lines)) => cast.extend_from_slice(&lines),
            Some(Piece::End(end)) => return Ok((cast, end)),
            None => {}
        }
    }
    Err(Problem::new(
        ErrorCode::Unreachable,
        "the recording did not arrive whole; try again",
    ))
}

async fn play(cast: &[u8], args: &Args) -> anyhow::Result<()> {
    let mut lines = cast
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.is_empty());
    let header: Value = lines
        .next()
        .map(serde_json::from_slice)
        .transpose()?
        .unwrap_or_default();
    let [columns, rows] = ["width", "height"].map(|name| header[name].as_u64().unwrap_or(0));
    let here = Terminal::window();
    if io::stdout().is_terminal() && (columns > here.columns.into() || rows > here.rows.into()) {
        show::warn(&[format!(
            "it was recorded at {columns}x{rows}, which is larger than this terminal"
        )]);
    }
    let mut filter = TerminalFilter::default();
    let mut due = Instant::now();
    let mut last_s = 0.0;
    for line in lines {
        let (at_s, kind, text): (f64, String, String) = serde_json::from_slice(line)?;
        // An event whose time lies before the last one's is played at once.
        due += Duration::try_from_secs_f64((at_s - last_s) / args.speed)
            .unwrap_or_default()
            .min(args.max_pause);
        last_s = at_s;
        if kind == "o" {
            if due > Instant::now() {
                io::stdout().flush()?;
                sleep_until(due).await;
            }
            io::stdout().write_all(filter.filter(&text).as_bytes())?;
            tokio::task::consume_budget().await;
        }
    }
    Ok(io::stdout().flush()?)
}
