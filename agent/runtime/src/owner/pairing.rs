//! What a node's owner says about pairing.

use std::{io::Write, path::Path};

use drover_host::output::print_json;
use drover_proto::text::inert_line;
use serde_json::{Value, json};

use super::socket::ask_executor;

#[derive(clap::Subcommand, Clone)]
pub enum PairingCommand {
    /// Let a computer in until this node restarts
    Once {
        /// The code that `drover pair` shows. A device also takes a request's id, or nothing if
        /// only one is waiting
        id: Option<String>,
    },
    /// Let a computer in for good
    Always {
        /// The code that `drover pair` shows. A device also takes a request's id, or nothing if
        /// only one is waiting
        id: Option<String>,
    },
    /// Turn a computer away; it may not ask a device again for 10 minutes
    No {
        /// Which request, if several are waiting
        id: Option<String>,
    },
    /// End a computer's pairing
    Revoke {
        /// Its id or its name
        id: String,
    },
}

/// Sends a command to the node in `dir`. Without one it lists who is paired and who asks to be.
pub async fn run_pairing_command(
    dir: &Path,
    command: Option<PairingCommand>,
    json: bool,
) -> anyhow::Result<()> {
    let (word, id, effect) = match command {
        None => ("list", None, None),
        Some(PairingCommand::Once { id }) => {
            ("once", id, Some("is let in until this node restarts"))
        }
        Some(PairingCommand::Always { id }) => ("always", id, Some("is let in")),
        Some(PairingCommand::No { id }) => ("no", id, Some("is turned away")),
        Some(PairingCommand::Revoke { id }) => ("revoke", Some(id), Some("is no longer paired")),
    };
    let answer = ask_executor(dir, json!({"order": word, "id": id})).await?;
    if json {
        return Ok(print_json(&answer)?);
    }
    let lines = match effect {
        Some(effect) => vec![sentence(&answer["concerned"], effect)],
        None => listing(&answer),
    };
    for line in lines {
        writeln!(std::io::stdout(), "{}", inert_line(&line))?;
    }
    Ok(())
}

fn listing(answer: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for request in answer["requests"].as_array().into_iter().flatten() {
        let what = match request["code"].as_str() {
            Some(code) => format!("is asking; let it in only if it shows the code {code}"),
            None => "is asking".to_owned(),
        };
        lines.push(sentence(request, &what));
    }
    if !lines.is_empty() {
        lines.push(
            "Answer with `pairing no|once|always`. A computer chooses its own name, so check the \
             address."
                .into(),
        );
    }
    for client in answer["clients"].as_array().into_iter().flatten() {
        let state = format!(
            "is paired {}, since {}",
            field(client, "scope"),
            field(client, "paired")
        );
        lines.push(sentence(client, &state));
    }
    if lines.is_empty() {
        lines.push("Nobody is paired, and nobody is asking.".into());
    }
    lines
}

fn sentence(client: &Value, what: &str) -> String {
    format!(
        "{} at {} ({}) {what}.",
        field(client, "name"),
        field(client, "address"),
        field(client, "id")
    )
}

/// Not every kind of client has every field.
fn field<'a>(client: &'a Value, key: &str) -> &'a str {
    client[key].as_str().unwrap_or_default()
}
