//! Lists of nodes, of jobs and of secrets.

use std::io::{self, Write};

use console::truncate_str;
use drover_host::output::print_json;
use drover_ops::selector::fold_names;
use drover_proto::{
    text::inert_line,
    time::unix_ms,
    v1::{Job, NodeList, Secret, rollout::Stage},
};
use drover_render::{board::open_review, json, nodes::Columns, table, tally};
use serde_json::{Value, json};

use super::{Format, note, warn};

pub fn nodes(list: &NodeList, columns: &Columns, format: Format) -> io::Result<()> {
    warn(&list.warnings);
    if format.is_json() {
        return print_list("nodes", list.nodes.iter().map(json::node), format);
    }
    io::stdout().write_all(columns.table(&list.nodes, unix_ms()).as_bytes())
}

/// `name` is the list's key in JSON, and `none` is what to say if the list is empty.
pub fn jobs(jobs: &[Job], name: &str, none: &str, format: Format) -> io::Result<()> {
    if format.is_json() {
        return print_list(name, jobs.iter().map(json::job), format);
    }
    if jobs.is_empty() {
        note(none);
    }
    print_table(
        ["JOB", "STARTED", "BY", "ON", "OUTCOMES", "WHAT"],
        jobs.iter().map(job_row).collect(),
    )
}

fn job_row(job: &Job) -> [String; 6] {
    let shorten = |text: &str, width| truncate_str(&inert_line(text), width, "…").into_owned();
    [
        inert_line(&job.id),
        ago(job.created_unix_ms),
        inert_line(&job.operator),
        shorten(&job.selector, 24),
        job_state(job),
        shorten(&job.summary, 48),
    ]
}

/// Counts the job's outcomes, and says what it waits for.
fn job_state(job: &Job) -> String {
    let outcomes = tally(|outcome| {
        job.outcomes
            .get(outcome.name())
            .map_or(0, |count| *count as usize)
    });
    let state = match (&job.rollout, open_review(job)) {
        (Some(rollout), _) if rollout.consent.is_some_and(|consent| consent.dry_run) => "dry run",
        (_, Some(review)) if review.awaits_its_person() => "proposed by a model",
        (_, Some(review)) if !review.requested => "awaits its submitter",
        (_, Some(_)) => "needs a second person",
        (Some(rollout), None) if rollout.stage() != Stage::Done => {
            return format!("{}: {outcomes}", rollout.stage().name());
        }
        (None, None) if job.paused && job.finished_unix_ms.is_none() => "paused",
        _ => return outcomes + &drover_render::board::undo_note(job),
    };
    format!("{state}: {outcomes}")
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
    drover_render::nodes::ago(then_ms, unix_ms())
}

/// Prints a list whose JSON is at hand. People get a column for each of `keys`.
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

    let rows: Vec<Vec<String>> = items
        .iter()
        .map(|item| keys.iter().map(|key| cell(item, key)).collect())
        .collect();
    let headings: Vec<String> = keys.iter().map(|key| key.to_uppercase()).collect();
    io::stdout().write_all(table(&headings, &rows).as_bytes())
}

fn cell(item: &Value, key: &str) -> String {
    match &item[key] {
        Value::Array(words) => {
            let words: Vec<&str> = words.iter().filter_map(Value::as_str).collect();
            inert_line(&words.join(", "))
        }
        Value::Bool(true) => "yes".to_owned(),
        Value::String(word) if key == "state" => word.replace('_', " "),
        Value::String(text) => inert_line(text),
        _ => String::new(),
    }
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
