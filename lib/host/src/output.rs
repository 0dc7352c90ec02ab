//! Output for programs.

use std::io::{self, Write};

use drover_proto::text::inert_json;

/// Prints one line of JSON on stdout.
pub fn print_json(document: &serde_json::Value) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert_json(&document.to_string()))
}
