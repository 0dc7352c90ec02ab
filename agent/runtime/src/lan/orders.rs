//! What a node's owner says about pairing.

use std::{io::Write, path::Path};

use drover_host::process::print_json;
use drover_proto::{text::inert_line, v1::Problem};
use serde_json::{Value, json};

use super::{Pairings, logbook::Note};
use crate::{Desk, ask_executor, worker::Input};

#[derive(clap::Subcommand, Clone)]
pub enum PairingOrder {
    /// Let a computer in until this node restarts
    Once {
        /// On a server, the code that `drover pair` shows. On a device, which request, if several
        /// are waiting
        id: Option<String>,
    },
    /// Let a computer in for good
    Always {
        /// On a server, the code that `drover pair` shows. On a device, which request, if several
        /// are waiting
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

/// Gives an order to the node in `dir`, or without one lists who is paired and who asks to be.
pub async fn answer_pairing(
    dir: &Path,
    order: Option<PairingOrder>,
    json: bool,
) -> anyhow::Result<()> {
    let (word, id, done) = match order {
        None => ("list", None, ""),
        Some(PairingOrder::Once { id }) => ("once", id, "is let in until this node restarts"),
        Some(PairingOrder::Always { id }) => ("always", id, "is let in"),
        Some(PairingOrder::No { id }) => ("no", id, "is turned away"),
        Some(PairingOrder::Revoke { id }) => ("revoke", Some(id), "is no longer paired"),
    };
    let answer = ask_executor(dir, json!({"order": word, "id": id})).await?;
    if json {
        return Ok(print_json(&answer)?);
    }
    let text = |item: &Value, key: &str| item[key].as_str().unwrap_or_default().to_owned();
    let line = |item: &Value, what: &str| {
        format!(
            "{} at {} ({}) {what}.",
            text(item, "name"),
            text(item, "address"),
            text(item, "id")
        )
    };
    let each = |key: &str| answer[key].as_array().into_iter().flatten();
    let mut lines: Vec<String> = each("requests")
        .map(|item| line(item, "is asking"))
        .collect();
    if !lines.is_empty() {
        lines.push(
            "Answer with `pairing no|once|always`. A computer chooses its own name, so check the \
             address."
                .into(),
        );
    }
    lines.extend(each("clients").map(|item| {
        line(
            item,
            &format!(
                "is paired {}, since {}",
                text(item, "scope"),
                text(item, "paired")
            ),
        )
    }));
    if word != "list" {
        lines = vec![line(&answer["concerned"], done)];
    } else if lines.is_empty() {
        lines.push("Nobody is paired, and nobody is asking.".into());
    }
    Ok(lines
        .iter()
        .try_for_each(|line| writeln!(std::io::stdout(), "{}", inert_line(line)))?)
}

impl Pairings {
    pub(crate) async fn obey(&self, order: &Value, desk: &Desk) -> Result<Value, Problem> {
        let id = order["id"].as_str().unwrap_or_default().trim();
        let (concerned, note) = match order["order"].as_str().unwrap_or_default() {
            "list" => return Ok(self.list()),
            "no" => (self.decline(id)?, None),
            _ if id.is_empty() => {
                return Err(Problem::invalid(
                    "add the code that `drover pair` shows, or to revoke, a name",
                ));
            }
            word @ ("once" | "always") => (self.agree(id, word == "once")?, Some(Note::Pair)),
            "revoke" => (self.revoke(id)?, Some(Note::Unpair)),
            _ => {
                return Err(Problem::invalid(
                    "this agent does not know that order; upgrade it",
                ));
            }
        };
        let mut answer = self.list();
        answer["concerned"] = concerned.describe();
        if let Some(note) = note {
            drop(desk.worker.send(Input::Note(note, concerned)).await);
        }
        Ok(answer)
    }
}
