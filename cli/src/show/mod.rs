//! What people and programs see. Results go to stdout; everything else goes to stderr.
//! Whatever came from a node or a relay is made inert before it is shown.

pub mod changes;
pub mod chat;
mod copies;
mod finds;
pub mod harmless;
pub mod images;
pub mod lists;
pub mod looks;
pub mod progress;
pub mod results;
pub mod review;
mod sheet;

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use drover_host::process::print_json;
use drover_proto::text::inert_line;
use drover_render::{fold, style_of};
pub use drover_render::{fold::verdict, json};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    People,
    Json,
    JsonLines,
}

impl Format {
    pub fn is_json(self) -> bool {
        self != Self::People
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

static HUSHED: AtomicBool = AtomicBool::new(false);

/// While a shell has the terminal, a note would land in the middle of its screen.
pub fn hush(hushed: bool) {
    HUSHED.store(hushed, Ordering::Relaxed);
}

pub fn note(line: &str) {
    if !HUSHED.load(Ordering::Relaxed) {
        progress::aside(|| drop(writeln!(io::stderr(), "{}", inert_line(line))));
    }
}

/// Reads the answer to a question that has just been asked.
pub async fn hear_yes() -> io::Result<bool> {
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next())
        .await?
        .transpose()?;
    Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}

pub fn warn(warnings: &[String]) {
    warnings
        .iter()
        .for_each(|warning| note(&format!("warning: {warning}")));
}
