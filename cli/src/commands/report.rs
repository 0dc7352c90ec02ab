//! `report`: what was done in a job or a period, and how those nodes stand now.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use drover_node::process::print_json;
use drover_proto::{
    change::{State, headline, placeholders::Placeholder, placeholders_of},
    code,
    operations::{
        Call, Params,
        look::{DRIFT, LOOK, Look},
    },
    selector::fold_names,
    time::iso,
    v1::{Outcome, Problem},
};
use serde_json::json;

use super::past::{Past, Period, Work, script_of};
use crate::{
    client::Client,
    job::{
        self, Board,
        board::{outcome, step_is},
    },
    show::{
        Format,
        markdown::{self, escape},
    },
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover report j_4x9k2m7qv1tb
  drover report --since 7d > week.md")]
pub struct Args {
    #[command(flatten)]
    period: Period,
    /// Ask the nodes nothing, and so leave out their drift and their ports
    #[arg(long)]
    history_only: bool,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<()> {
    let all = args.period.fetch(client).await?;
    let mut text = "# Drover report\n\n".to_owned();
    text.extend(args.period.bounds().map(|(since, until)| format!("From {} to {}.\n\n", iso(since), iso(until))));
    let changes =
        all.iter().filter(|past| matches!(past.work, Work::Change(_))).map(|past| markdown::job(&past.board, None));
    let commands = all.iter().filter_map(|past| match &past.work {
        Work::Command(command) => Some(markdown::job(&past.board, Some(&script_of(command)))),
        Work::Change(_) => None,
    });
    text += &section("Changes", changes.collect());
    text += &section("Free commands", commands.collect());
    text += &section("Unfinished work", all.iter().flat_map(unfinished).collect());
    text += &section("Where secrets went", all.iter().flat_map(secrets).collect());

    let nodes: BTreeSet<&str> =
        all.iter().flat_map(|past| past.board.results()).map(|result| result.node.as_str()).collect();
    if !args.history_only && !nodes.is_empty() {
        let (selector, ports) = (fold_names(nodes), Look { at: "ports".to_owned(), ..Look::default() });
        let (drift, ports) = (Call::new(DRIFT.name, Params::new())?, Call::of(&LOOK, &ports)?);
        let (drift, ports) = tokio::try_join!(ask(client, &selector, &drift), ask(client, &selector, &ports))?;
        text += &section("Drift now", drift.as_ref().map(markdown::drift).unwrap_or_default());
        text += &section("Ports listening now", ports.as_ref().map(markdown::look).unwrap_or_default());
    }
    let text = format!("{}\n", text.trim_end());
    Ok(if format.is_json() { print_json(&json!({"markdown": text})) } else { io::stdout().write_all(text.as_bytes()) }?)
}

fn section(title: &str, body: String) -> String {
    format!("## {title}\n\n{}\n\n", if body.is_empty() { "None." } else { body.trim_end() })
}

/// `None` if all of the nodes have left the fleet.
async fn ask(client: &Client, selector: &str, call: &Call) -> Result<Option<Board>, Problem> {
    match job::collect(client, &job::Options::default().submission(selector.to_owned(), call)?, true).await {
        Err(problem) if problem.code == code::NO_MATCH => Ok(None),
        board => board.map(Some),
    }
}

fn unfinished(past: &Past) -> Vec<String> {
    let nodes_with = |wanted: Outcome| {
        let results = past.board.results().into_iter().filter(move |result| outcome(result) == wanted);
        fold_names(results.map(|result| result.node.as_str()))
    };
    let is_open = |outcome: &Outcome| !outcome.is_success() && past.board.count(|other| other == *outcome) > 0;
    let line = |outcome: Outcome| {
        format!("- {}\n", escape(&format!("{} is {} on {}", past.board.id(), outcome.name(), nodes_with(outcome))))
    };
    Outcome::ALL.into_iter().filter(is_open).map(line).collect()
}

fn secrets(past: &Past) -> Vec<String> {
    let Work::Change(change) = &past.work else { return Vec::new() };
    let mut lines = Vec::new();
    for (index, step) in change.steps.iter().enumerate() {
        let given = past.board.results().into_iter().filter(|result| step_is(result, index, State::Done));
        let nodes = fold_names(given.map(|result| result.node.as_str()));
        for placeholder in placeholders_of(step).into_iter().filter(|_| !nodes.is_empty()) {
            if let Placeholder::Secret(name) = placeholder {
                let origin =
                    if change.generate.iter().any(|generated| generated == name) { " (generated)" } else { "" };
                lines
                    .push(format!("- {}\n", escape(&format!("{name}{origin} went to {nodes}, by {}", headline(step)))));
            }
        }
    }
    lines
}
