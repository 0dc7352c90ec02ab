//! Lists of nodes, of jobs and of secrets.

use std::{
    io::{self, Write},
    time::Duration,
};

use console::{style, truncate_str};
use drover_host::process::print_json;
use drover_ops::selector::fold_names;
use drover_proto::{
    text::inert_line,
    time::{rough, unix_ms},
    v1::{Job, Node, NodeList, NodeState, Review, Secret, rollout::Stage},
};
use drover_render::{board::open_review, json, table, tally};
use serde_json::{Value, json};

use super::{Format, note, warn};

pub fn nodes(list: &NodeList, format: Format) -> io::Result<()> {
    warn(&list.warnings);
    if format.is_json() {
        return print_list("nodes", list.nodes.iter().map(json::node), format);
    }
    print_table(
        ["NAME", "KIND", "STATE", "LINK", "OS", "LABELS", "NOTES"],
        list.nodes.iter().map(node_row).collect(),
    )
}

fn node_row(node: &Node) -> [String; 7] {
    let labels: Vec<String> = node
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let mut notes: Vec<String> = node.notes.iter().map(|note| note.message.clone()).collect();
    notes.extend(node.read_only.then(|| "read-only".to_owned()));
    notes.extend((!node.owner.is_empty()).then(|| format!("signed in as {}", node.owner)));
    let link = if node.transport.is_empty() {
        ago(node.last_seen_unix_ms)
    } else {
        node.transport.clone()
    };
    let cells = [
        &node.name,
        node.kind().name(),
        node.state().name(),
        &link,
        &node.os,
        &labels.join(","),
        &notes.join("; "),
    ];
    let mut row = cells.map(inert_line);
    row[2] = match node.state() {
        NodeState::Ready => style(&row[2]).green(),
        NodeState::Offline => style(&row[2]).red(),
        _ => style(&row[2]).yellow(),
    }
    .to_string();
    row
}

/// `name` is the list's in JSON, and `none` what to say if it is empty.
pub fn jobs(jobs: &[Job], name: &str, none: &str, format: Format) -> io::Result<()> {
    if format.is_json() {
        return print_list(name, jobs.iter().map(json::job), format);
    }
    if jobs.is_empty() {
        note(none);
    }
    let row = |job: &Job| {
        let outcomes = tally(|outcome| {
            job.outcomes
                .get(outcome.name())
                .map_or(0, |count| *count as usize)
        });
        let outcomes = match &job.rollout {
            Some(rollout) if rollout.consent.is_some_and(|consent| consent.dry_run) => {
                format!("dry run: {outcomes}")
            }
            _ if open_review(job).is_some_and(Review::awaits_its_person) => {
                format!("proposed by a model: {outcomes}")
            }
            _ if open_review(job).is_some_and(|review| !review.requested) => {
                format!("awaits its submitter: {outcomes}")
            }
            _ if open_review(job).is_some() => format!("needs a second person: {outcomes}"),
            Some(rollout) if rollout.stage() != Stage::Done => {
                format!("{}: {outcomes}", rollout.stage().name())
            }
            None if job.paused && job.finished_unix_ms.is_none() => format!("paused: {outcomes}"),
            _ => outcomes + &drover_render::board::undoings(job),
        };
        let selector = inert_line(&job.selector);
        let summary = inert_line(&job.summary);
        let short = |text: &str, width| truncate_str(text, width, "…").into_owned();
        [
            inert_line(&job.id),
            ago(job.created_unix_ms),
            inert_line(&job.operator),
            short(&selector, 24),
            outcomes,
            short(&summary, 48),
        ]
    };
    print_table(
        ["JOB", "STARTED", "BY", "ON", "OUTCOMES", "WHAT"],
        jobs.iter().map(row).collect(),
    )
}

pub fn secrets(secrets: &[Secret], format: Format) -> io::Result<()> {
    if format.is_json() {
        return print_list("secrets", secrets.iter().map(json::secret), format);
    }
    if secrets.is_empty() {
        note("No secrets yet; `drover secret set` keeps one.");
    }
    let row = |secret: &Secret| {
        let nodes = if secret.nodes.is_empty() {
            "none".to_owned()
        } else {
            fold_names(secret.nodes.iter().map(String::as_str))
        };
        let origin = format!(
            "{} by {}, {}",
            if secret.generated { "generated" } else { "set" },
            secret.set_by,
            ago(secret.set_unix_ms)
        );
        [
            &secret.name,
            &secret.id.to_string(),
            &secret.selector,
            &nodes,
            &origin,
        ]
        .map(|cell| inert_line(cell))
    };
    print_table(
        ["SECRET", "ID", "FOR", "NODES NOW", "ORIGIN"],
        secrets.iter().map(row).collect(),
    )
}

fn ago(then_ms: u64) -> String {
    format!(
        "{} ago",
        rough(Duration::from_secs(
            (unix_ms().saturating_sub(then_ms) / 1000).max(1)
        ))
    )
}

/// A list whose JSON is at hand. People get a column for each of `keys`.
pub fn records(
    name: &str,
    items: &[Value],
    keys: &[&str],
    none: &str,
    format: Format,
) -> io::Result<()> {
    if format.is_json() {
        return print_list(name, items.iter().cloned(), format);
    }
    if items.is_empty() {
        note(none);
    }
    let cell = |item: &Value, key: &str| match (&item[key], item[key].as_str().unwrap_or_default())
    {
        (Value::Array(words), _) => inert_line(
            &words
                .iter()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(", "),
        ),
        (Value::Bool(holds), _) => if *holds { "yes" } else { "" }.to_owned(),
        (_, word) if key == "state" => word.replace('_', " "),
        (_, text) => inert_line(text),
    };
    let rows: Vec<Vec<String>> = items
        .iter()
        .map(|item| keys.iter().map(|key| cell(item, key)).collect())
        .collect();
    let headings: Vec<String> = keys.iter().map(|key| key.to_uppercase()).collect();
    io::stdout().write_all(table(&headings, &rows).as_bytes())
}

fn print_list(
    name: &str,
    mut items: impl Iterator<Item = Value>,
    format: Format,
) -> io::Result<()> {
    match format {
        Format::JsonLines => items.try_for_each(|item| print_json(&item)),
        _ => print_json(&json!({ name: items.collect::<Vec<_>>() })),
    }
}

fn print_table<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> io::Result<()> {
    io::stdout().write_all(table(&headings, &rows).as_bytes())
}
