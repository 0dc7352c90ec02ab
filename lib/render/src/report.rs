//! What was done in some jobs, and how their nodes stand now, in Markdown.

use std::collections::BTreeSet;

use drover_ops::{
    change::{Change, State, headline, placeholders, placeholders::Placeholder, placeholders_of},
    operations::command::Command,
    selector::fold_names,
};
use drover_proto::{
    time::iso,
    v1::{Job, NodeResult, Outcome},
};

use crate::{
    Board,
    board::{change_report, outcome, step_is},
    markdown::{self, escape},
    past::{Past, Work, script_of},
};

const STEP_RAN: [State; 4] = [
    State::Done,
    State::Failed,
    State::Interrupted,
    State::Undone,
];
const COMMAND_RAN: [Outcome; 5] = [
    Outcome::Running,
    Outcome::Succeeded,
    Outcome::Failed,
    Outcome::TimedOut,
    Outcome::Cancelled,
];

/// How the nodes stand now. A look is missing if all of them have left the fleet.
pub struct CurrentState {
    pub drift: Option<Board>,
    pub ports: Option<Board>,
}

/// Selects every node of these jobs.
pub fn selector(all: &[Past]) -> String {
    let results = all.iter().flat_map(|past| past.board.unsorted());
    fold_names(
        results
            .map(|result| result.node.as_str())
            .collect::<BTreeSet<_>>(),
    )
}

pub fn write(all: &[Past], period: Option<(u64, u64)>, now: Option<&CurrentState>) -> String {
    let mut text = "# Drover report\n\n".to_owned();
    if let Some((since, until)) = period {
        text += &format!(
            "From {} to {}, of the jobs that its author may see. Shells, copies and forwards are \
             in the audit log.\n\n",
            iso(since),
            iso(until)
        );
    }
    let changes = all
        .iter()
        .filter(|past| matches!(past.work, Work::Change(_)))
        .map(|past| markdown::job(&past.board, None));
    // A command that awaits approval has done nothing, and a secret that was typed into it is not
    // masked yet.
    let begun = all
        .iter()
        .filter(|past| !past.board.job.as_ref().is_some_and(Job::awaits_approval));
    let commands = begun.filter_map(|past| match &past.work {
        Work::Command(command) => Some(markdown::job(&past.board, Some(command))),
        Work::Change(_) => None,
    });
    text += &section("Changes", changes.collect());
    text += &section("Free commands", commands.collect());
    text += &section("Unfinished work", all.iter().flat_map(unfinished).collect());
    text += &section(
        "Where secrets went",
        all.iter().flat_map(secret_lines).collect(),
    );
    if let Some(CurrentState { drift, ports }) = now {
        text += &section(
            "Drift now",
            drift.as_ref().map(markdown::drift).unwrap_or_default(),
        );
        text += &section(
            "Ports listening now",
            ports.as_ref().map(markdown::look).unwrap_or_default(),
        );
    }
    format!("{}\n", text.trim_end())
}

fn section(title: &str, body: String) -> String {
    let body = if body.is_empty() {
        "None."
    } else {
        body.trim_end()
    };
    format!("## {title}\n\n{body}\n\n")
}

fn bullet(text: &str) -> String {
    format!("- {}\n", escape(text))
}

fn nodes_where(board: &Board, test: impl Fn(&NodeResult) -> bool) -> String {
    let results = board.unsorted().filter(|result| test(result));
    fold_names(results.map(|result| result.node.as_str()))
}

fn unfinished(past: &Past) -> Vec<String> {
    let board = &past.board;
    let mut lines = Vec::new();
    for wanted in Outcome::ALL {
        if !wanted.is_success() && board.count(|other| other == wanted) > 0 {
            let nodes = nodes_where(board, |result| outcome(result) == wanted);
            lines.push(bullet(&format!(
                "{} is {} on {nodes}",
                board.id(),
                wanted.name()
            )));
        }
    }
    lines
}

fn secret_lines(past: &Past) -> Vec<String> {
    match (&past.board.job, &past.work) {
        (None, _) => Vec::new(),
        (Some(job), Work::Command(command)) => command_secret_lines(&past.board, job, command),
        (Some(job), Work::Change(change)) => change_secret_lines(&past.board, job, change),
    }
}

fn command_secret_lines(board: &Board, job: &Job, command: &Command) -> Vec<String> {
    // A value that was typed into the command has been masked as its placeholder.
    let script = job.holds_secret.then(|| script_of(command));
    let texts = command.env.iter().chain(&script);
    let names: BTreeSet<&str> = texts
        .flat_map(|text| placeholders::secret_names(text))
        .collect();
    let by = format!("the command {}", job.id);
    let has_run = |result: &NodeResult| COMMAND_RAN.contains(&outcome(result));
    names
        .into_iter()
        .flat_map(|name| whereabouts(board, name, &by, has_run))
        .collect()
}

fn change_secret_lines(board: &Board, job: &Job, change: &Change) -> Vec<String> {
    // Until it is approved, a value that was typed into a job is not masked.
    let is_unmasked = job.holds_secret && job.awaits_approval();
    let mut lines = Vec::new();
    for (index, step) in change.steps.iter().enumerate() {
        let by = if is_unmasked {
            format!("step {} of {}", index + 1, job.id)
        } else {
            headline(step)
        };
        let was_taken =
            |result: &NodeResult| STEP_RAN.iter().any(|state| step_is(result, index, *state));
        for placeholder in placeholders_of(step) {
            let Placeholder::Secret(name) = placeholder else {
                continue;
            };
            let is_generated = change.generate.iter().any(|generated| generated == name);
            let origin = if is_generated { " (generated)" } else { "" };
            lines.extend(whereabouts(
                board,
                &format!("{name}{origin}"),
                &by,
                was_taken,
            ));
        }
    }
    if is_unmasked {
        let has_begun = |result: &NodeResult| {
            change_report(result)
                .steps
                .iter()
                .any(|entry| STEP_RAN.contains(&entry.state))
        };
        let secret = "A value that was typed in place of its placeholder";
        lines.extend(whereabouts(board, secret, &job.id, has_begun));
    }
    lines
}

/// Says which nodes were given a secret, and which may have been.
fn whereabouts(
    board: &Board,
    secret: &str,
    by: &str,
    was_given: impl Fn(&NodeResult) -> bool,
) -> Vec<String> {
    let given = nodes_where(board, &was_given);
    let unknown = nodes_where(board, |result| {
        outcome(result) == Outcome::Uncertain && !was_given(result)
    });
    let mut lines = Vec::new();
    for (verb, nodes) in [("went", given), ("may have gone", unknown)] {
        if !nodes.is_empty() {
            lines.push(bullet(&format!("{secret} {verb} to {nodes}, by {by}")));
        }
    }
    lines
}
