//! What was done in some jobs, and how their nodes stand now, in Markdown.

use std::collections::BTreeSet;

use drover_ops::{
    change::{State, headline, placeholders, placeholders::Placeholder, placeholders_of},
    selector::fold_names,
};
use drover_proto::{
    time::iso,
    v1::{Job, NodeResult, Outcome},
};

use crate::{
    Board,
    board::{account, outcome, step_is},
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

/// The nodes' answers. There are none if all of them have left the fleet.
pub struct Now {
    pub drift: Option<Board>,
    pub ports: Option<Board>,
}

/// Every node of these jobs.
pub fn selector(all: &[Past]) -> String {
    let results = all.iter().flat_map(|past| past.board.unsorted());
    fold_names(
        results
            .map(|result| result.node.as_str())
            .collect::<BTreeSet<_>>(),
    )
}

pub fn write(all: &[Past], period: Option<(u64, u64)>, now: Option<&Now>) -> String {
    let mut text = "# Drover report\n\n".to_owned();
    text.extend(period.map(|(since, until)| {
        format!(
            "From {} to {}, of the jobs that its author may see. Shells, copies and forwards are \
             in the audit log.\n\n",
            iso(since),
            iso(until)
        )
    }));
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
    text += &section("Where secrets went", all.iter().flat_map(secrets).collect());
    if let Some(Now { drift, ports }) = now {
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
    format!(
        "## {title}\n\n{}\n\n",
        if body.is_empty() {
            "None."
        } else {
            body.trim_end()
        }
    )
}

fn unfinished(past: &Past) -> Vec<String> {
    let nodes_with = |wanted: Outcome| {
        let results = past
            .board
            .results()
            .into_iter()
            .filter(move |result| outcome(result) == wanted);
        fold_names(results.map(|result| result.node.as_str()))
    };
    let is_open = |outcome: &Outcome| {
        !outcome.is_success() && past.board.count(|other| other == *outcome) > 0
    };
    let line = |outcome: Outcome| {
        format!(
            "- {}\n",
            escape(&format!(
                "{} is {} on {}",
                past.board.id(),
                outcome.name(),
                nodes_with(outcome)
            ))
        )
    };
    Outcome::ALL.into_iter().filter(is_open).map(line).collect()
}

fn secrets(past: &Past) -> Vec<String> {
    let Some(job) = &past.board.job else {
        return Vec::new();
    };
    let mut lines = Vec::new();
    let mut add = |secret: &str, by: &str, was_given: &dyn Fn(&NodeResult) -> bool| {
        let is_unknown =
            |result: &NodeResult| outcome(result) == Outcome::Uncertain && !was_given(result);
        for (verb, test) in [("went", was_given), ("may have gone", &is_unknown)] {
            let nodes = fold_names(
                past.board
                    .unsorted()
                    .filter(|it| test(it))
                    .map(|result| result.node.as_str()),
            );
            if !nodes.is_empty() {
                lines.push(format!(
                    "- {}\n",
                    escape(&format!("{secret} {verb} to {nodes}, by {by}"))
                ));
            }
        }
    };
    // Until it is approved, a value that was typed into a job is not masked.
    let is_unmasked = job.holds_secret && job.awaits_approval();
    match &past.work {
        Work::Command(command) => {
            let script = if job.holds_secret {
                script_of(command)
            } else {
                String::new()
            };
            let named = command
                .env
                .iter()
                .chain([&script])
                .flat_map(|text| placeholders::find(text));
            for name in secret_names(named.collect()) {
                add(name, &format!("the command {}", job.id), &|result| {
                    COMMAND_RAN.contains(&outcome(result))
                });
            }
        }
        Work::Change(change) => {
            for (index, step) in change.steps.iter().enumerate() {
                let by = if is_unmasked {
                    format!("step {} of {}", index + 1, job.id)
                } else {
                    headline(step)
                };
                for name in secret_names(placeholders_of(step)) {
                    let origin = if change.generate.iter().any(|it| it == name) {
                        " (generated)"
                    } else {
                        ""
                    };
                    let was_taken = |result: &NodeResult| {
                        STEP_RAN.iter().any(|state| step_is(result, index, *state))
                    };
                    add(&format!("{name}{origin}"), &by, &was_taken);
                }
            }
            if is_unmasked {
                let has_begun = |result: &NodeResult| {
                    account(result)
                        .steps
                        .iter()
                        .any(|it| STEP_RAN.contains(&it.state))
                };
                add(
                    "A value that was typed in place of its placeholder",
                    &job.id,
                    &has_begun,
                );
            }
        }
    }
    lines
}

fn secret_names(placeholders: BTreeSet<Placeholder<'_>>) -> impl Iterator<Item = &str> {
    placeholders.into_iter().filter_map(|it| {
        if let Placeholder::Secret(name) = it {
            Some(name)
        } else {
            None
        }
    })
}
