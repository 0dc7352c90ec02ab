//! What people and programs see. Results go to stdout; everything else goes to stderr.
//! Whatever came from a node or a relay is made inert before it is shown.

pub mod attachments;
pub mod changes;
pub mod chat;
mod contact_sheet;
mod copies;
mod finds;
pub mod lists;
pub mod looks;
pub mod progress;
pub mod results;
pub mod review;
pub mod terminal_filter;

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use drover_host::output::print_json;
use drover_proto::text::inert_line;
use drover_render::{fold, style_of};
pub use drover_render::{fold::verdict, json};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    JsonLines,
}

impl Format {
    pub fn is_json(self) -> bool {
        self != Self::Text
    }

    /// Prints a result that is one line for people.
    pub fn print(self, document: &Value, line: &str) -> io::Result<()> {
        if self.is_json() {
            print_json(document)
        } else {
            writeln!(io::stdout(), "{}", inert_line(line))
        }
    }
}

/// How a job is followed and shown.
pub struct OutputOptions {
    pub format: Format,
    /// The command stays until the job has ended.
    pub wait: bool,
    /// One node's success is enough for the exit code 0.
    pub allow_partial: bool,
    /// The output and the exit code are the remote command's own.
    pub raw: bool,
    /// Where screenshots go, if they are to be saved.
    pub out: Option<PathBuf>,
    /// The nodes send log entries until the job is cancelled.
    pub tail: bool,
    /// This is `relay` or `lan`, for a job that could have gone either way.
    pub via: Option<&'static str>,
}

impl OutputOptions {
    /// Follows a job to its end, and no more.
    pub fn watching(format: Format) -> Self {
        Self {
            format,
            wait: true,
            allow_partial: false,
            raw: false,
            out: None,
            tail: false,
            via: None,
        }
    }
}

static NOTES_SILENCED: AtomicBool = AtomicBool::new(false);

/// While a shell has the terminal, a note would land in the middle of its screen.
pub fn silence_notes(is_silenced: bool) {
    NOTES_SILENCED.store(is_silenced, Ordering::Relaxed);
}

/// Says something on stderr.
pub fn note(line: &str) {
    if !NOTES_SILENCED.load(Ordering::Relaxed) {
        progress::suspend(|| {
            // A closed stderr is no reason to give up a command.
            let _ = writeln!(io::stderr(), "{}", inert_line(line));
        });
    }
}

/// Reads the answer to a question that has just been asked.
pub async fn read_yes() -> io::Result<bool> {
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next())
        .await?
        .transpose()?;
    Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        note(&format!("warning: {warning}"));
    }
}
