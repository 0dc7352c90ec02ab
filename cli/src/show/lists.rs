//! Lists of nodes and of jobs.

use std::{
    io::{self, Write},
    time::Duration,
};

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};
use drover_node::process::print_json;
use drover_proto::{
    text::inert_line,
    time::{rough, unix_ms},
    v1::{Job, Node, NodeList, NodeState},
};
use serde_json::{Value, json};

use super::{Format, json, note, tally, warn};

pub fn nodes(list: &NodeList, format: Format) -> io::Result<()> {
    warn(&list.warnings);
    if format.is_json() {
        return print_list("nodes", list.nodes.iter().map(json::node), format);
    }
    print_table(["NAME", "KIND", "STATE", "LINK", "OS", "LABELS", "NOTES"], list.nodes.iter().map(node_row).collect())
}

fn node_row(node: &Node) -> [String; 7] {
    let labels: Vec<String> = node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let mut notes: Vec<String> = node.notes.iter().map(|note| note.message.clone()).collect();
    notes.extend(node.read_only.then(|| "read-only".to_owned()));
    notes.extend((!node.owner.is_empty()).then(|| format!("signed in as {}", node.owner)));
    let link = if node.transport.is_empty() { ago(node.last_seen_unix_ms) } else { node.transport.clone() };
    let cells =
        [&node.name, node.kind().name(), node.state().name(), &link, &node.os, &labels.join(","), &notes.join("; ")];
    let mut row = cells.map(inert_line);
    row[2] = match node.state() {
        NodeState::Ready => style(&row[2]).green(),
        NodeState::Offline => style(&row[2]).red(),
        _ => style(&row[2]).yellow(),
    }
    .to_string();
    row
}

pub fn jobs(jobs: &[Job], format: Format) -> io::Result<()> {
    if format.is_json() {
        return print_list("jobs", jobs.iter().map(json::job), format);
    }
    if jobs.is_empty() {
        note("No jobs yet; `drover run` starts one.");
    }
    let row = |job: &Job| {
        let outcomes = tally(|outcome| job.outcomes.get(outcome.name()).map_or(0, |count| *count as usize));
        let (selector, summary) = (inert_line(&job.selector), inert_line(&job.summary));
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
    print_table(["JOB", "STARTED", "BY", "ON", "OUTCOMES", "WHAT"], jobs.iter().map(row).collect())
}

fn ago(then_ms: u64) -> String {
    format!("{} ago", rough(Duration::from_secs((unix_ms().saturating_sub(then_ms) / 1000).max(1))))
}

fn print_list(name: &str, mut items: impl Iterator<Item = Value>, format: Format) -> io::Result<()> {
    match format {
        Format::JsonLines => items.try_for_each(|item| print_json(&item)),
        _ => print_json(&json!({ name: items.collect::<Vec<_>>() })),
    }
}

/// Leaves out a column that is empty in every row, and so the whole of an empty table.
fn print_table<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> io::Result<()> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let heading_row = (!rows.is_empty()).then(|| headings.map(|heading| style(heading).bold().to_string()));
    let mut text = String::new();
    for row in heading_row.iter().chain(&rows) {
        let columns = (0..N).filter(|&column| widths[column] > 0);
        let cells = columns
            .map(|column| pad_str(&row[column], widths[column].max(headings[column].len()), Alignment::Left, None));
        text.extend([cells.collect::<Vec<_>>().join("  ").trim_end(), "\n"]);
    }
    io::stdout().write_all(text.as_bytes())
}
