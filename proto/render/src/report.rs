//! What was done in some jobs, and how their nodes stand now, in Markdown.

use std::collections::BTreeSet;

use drover_proto::{
    change::{State, headline, placeholders::Placeholder, placeholders_of},
    selector::fold_names,
    time::iso,
    v1::{Job, Outcome},
};

use crate::{
    Board,
    board::{outcome, step_is},
    markdown::{self, escape},
    past::{Past, Work, script_of},
};

/// The nodes' answers. There are none if all of them have left the fleet.
pub struct Now {
    pub drift: Option<Board>,
    pub ports: Option<Board>,
}

/// Every node of these jobs.
pub fn selector(all: &[Past]) -> String {
    let results = all.iter().flat_map(|past| past.board.unsorted());
    fold_names(results.map(|result| result.node.as_str()).collect::<BTreeSet<_>>())
}

pub fn write(all: &[Past], period: Option<(u64, u64)>, now: Option<&Now>) -> String {
    let mut text = "# Drover report\n\n".to_owned();
    text.extend(period.map(|(since, until)| {
        format!("From {} to {}, of the jobs that its author may see.\n\n", iso(since), iso(until))
    }));
    let changes =
        all.iter().filter(|past| matches!(past.work, Work::Change(_))).map(|past| markdown::job(&past.board, None));
    // A command that awaits approval has done nothing, and a secret that was typed into it is not masked yet.
    let begun = all.iter().filter(|past| !past.board.job.as_ref().is_some_and(Job::awaits_approval));
    let commands = begun.filter_map(|past| match &past.work {
        Work::Command(command) => Some(markdown::job(&past.board, Some(&script_of(command)))),
        Work::Change(_) => None,
    });
    text += &section("Changes", changes.collect());
    text += &section("Free commands", commands.collect());
    text += &section("Unfinished work", all.iter().flat_map(unfinished).collect());
    text += &section("Where secrets went", all.iter().flat_map(secrets).collect());
    if let Some(Now { drift, ports }) = now {
        text += &section("Drift now", drift.as_ref().map(markdown::drift).unwrap_or_default());
        text += &section("Ports listening now", ports.as_ref().map(markdown::look).unwrap_or_default());
    }
    format!("{}\n", text.trim_end())
}

fn section(title: &str, body: String) -> String {
    format!("## {title}\n\n{}\n\n", if body.is_empty() { "None." } else { body.trim_end() })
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
    let is_unmasked = past.board.job.as_ref().is_some_and(|job| job.holds_secret && job.awaits_approval());
    let mut lines = Vec::new();
    for (index, step) in change.steps.iter().enumerate() {
        let given = past.board.results().into_iter().filter(|result| step_is(result, index, State::Done));
        let nodes = fold_names(given.map(|result| result.node.as_str()));
        for placeholder in placeholders_of(step).into_iter().filter(|_| !nodes.is_empty()) {
            if let Placeholder::Secret(name) = placeholder {
                let origin =
                    if change.generate.iter().any(|generated| generated == name) { " (generated)" } else { "" };
                let by =
                    if is_unmasked { format!("step {} of {}", index + 1, past.board.id()) } else { headline(step) };
                lines.push(format!("- {}\n", escape(&format!("{name}{origin} went to {nodes}, by {by}"))));
            }
        }
    }
    lines
}
