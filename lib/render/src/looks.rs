//! What looks and drift have found: one table, one log or one text for all nodes.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use drover_ops::selector::fold_names;
use drover_proto::{
    names::sort_key,
    text::{inert, inert_line},
    time::rough,
    v1::{NodeResult, Outcome, Report},
};
use indicatif::HumanBytes;
use serde_json::{Map, Value};

use crate::{Board, changes::diff_lines, fold, shared_rows::Runs, table};

/// A node's name, and its value.
pub type NodeValue<'a> = (&'a str, Value);

/// What the nodes that answered have found, together.
pub struct Combined {
    pub text: String,
    /// A line for each node that left something out.
    pub shortfalls: Vec<String>,
    /// It is a file's content, which may well be empty.
    pub is_content: bool,
}

/// Combines the results that succeeded. A parsed value is about ten times its text, so only one is
/// held at a time.
pub fn combine(board: &Board, answered: &[(&NodeResult, Option<PathBuf>)]) -> Combined {
    let several = board.nodes() > 1;
    let value_of = |result: &NodeResult| value(board.with_value(result).report.as_ref());
    let mut rows = Rows::new(several);
    let mut log = Vec::new();
    let mut shortfalls = Vec::new();
    let mut is_drift = false;
    let mut is_content = false;
    for (result, _) in answered {
        let value = value_of(result);
        is_drift |= value.get("drift").is_some();
        is_content |= value.get("content").is_some();
        shortfalls.extend(shortfall(&result.node, &value));
        log.extend(log_lines(&result.node, &value, several));
        if !is_drift && !is_content {
            rows.add(&result.node, &value);
        }
    }

    let content =
        |result: &NodeResult| inert(&text(&value_of(result)["content"]).replace("\r\n", "\n"));
    let text = match answered {
        _ if is_drift => fold::fold_by(answered, false, |result, _, _| drift(&value_of(result))),
        [(result, _), ..] if is_content && !several => content(result),
        _ if is_content => fold::fold_by(answered, false, |result, _, _| {
            (Outcome::Succeeded.name().to_owned(), content(result))
        }),
        _ => {
            let (headings, rows) = rows.finish();
            let rows: Vec<Vec<String>> = rows
                .iter()
                .map(|row| row.iter().map(|cell| inert_line(cell)).collect())
                .collect();
            log.sort_by(|(first, _), (second, _)| first.cmp(second));
            table(&headings, &rows) + &log.into_iter().map(|(_, line)| line).collect::<String>()
        }
    };
    Combined {
        text,
        shortfalls,
        is_content,
    }
}

/// A result that has no value reads as null.
pub fn value(report: Option<&Report>) -> Value {
    report.and_then(Report::bare_value).unwrap_or_default()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn items<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().map_or(&[], Vec::as_slice)
}

/// The value's list or, if it has none, the value itself as one row.
fn rows_of(value: &Value) -> Vec<&Map<String, Value>> {
    let Some(fields) = value.as_object() else {
        return Vec::new();
    };
    match fields.iter().find(|(_, field)| field.is_array()) {
        Some((key, _)) if key == "logs" => Vec::new(),
        Some((key, _)) => items(value, key)
            .iter()
            .filter_map(Value::as_object)
            .collect(),
        None => vec![fields],
    }
}

/// What one node left out, if anything.
fn shortfall(node: &str, value: &Value) -> Option<String> {
    if value["own_entries_only"] == true {
        return Some(format!(
            "{node}: its agent sees only its own entries; add its user to the group \
             systemd-journal."
        ));
    }
    if value["incomplete"] == true {
        return Some(format!(
            "{node}: the search ran out of time before the log's start, so older entries are missing."
        ));
    }
    let count = value["count"].as_u64()?;
    let listed = rows_of(value).len() as u64;
    (count > listed).then(|| format!("{node}: {listed} of {count} are listed."))
}

/// Headings and rows, not yet inert. A row that several nodes have comes once, with all their
/// names.
pub fn tabulate(found: &[NodeValue<'_>], several: bool) -> (Vec<String>, Vec<Vec<String>>) {
    let mut rows = Rows::new(several);
    for (node, value) in found {
        rows.add(node, value);
    }
    rows.finish()
}

/// The distinct rows of a table, and the nodes that have each.
#[derive(Default)]
struct Rows<'a> {
    several: bool,
    /// The nodes have sorted their rows by rank, so the table keeps their order.
    is_ranked: bool,
    keys: Vec<String>,
    nodes: Vec<&'a str>,
    /// Each row's place among the distinct ones, and its nodes by number. A row has no empty cells
    /// at its end, so it stays the same when a later row adds a column.
    groups: BTreeMap<Vec<String>, (usize, Runs)>,
}

impl<'a> Rows<'a> {
    fn new(several: bool) -> Self {
        Self {
            several,
            ..Self::default()
        }
    }

    fn add(&mut self, node: &'a str, value: &Value) {
        self.is_ranked |= value.get("processes").is_some();
        for row in rows_of(value) {
            for key in row.keys() {
                // Process ids would keep equal services and ports apart.
                if !self.keys.contains(key) && (key != "pid" || self.is_ranked || !self.several) {
                    self.keys.push(key.clone());
                }
            }
            let mut cells: Vec<String> = self
                .keys
                .iter()
                .map(|key| cell(key, row.get(key).unwrap_or(&Value::Null)))
                .collect();
            while cells.last().is_some_and(String::is_empty) {
                cells.pop();
            }
            let place = self.groups.len();
            self.groups
                .entry(cells)
                .or_insert((place, Runs::default()))
                .1
                .push(self.nodes.len());
        }
        self.nodes.push(node);
    }

    fn finish(self) -> (Vec<String>, Vec<Vec<String>>) {
        let Self {
            several,
            is_ranked,
            keys,
            nodes,
            groups,
        } = self;
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_cached_key(|(cells, (place, _))| {
            (
                cells
                    .first()
                    .filter(|_| several && !is_ranked)
                    .map(|first| sort_key(first)),
                *place,
            )
        });
        let mut rows = Vec::new();
        for (mut cells, (_, numbers)) in groups {
            cells.resize(keys.len(), String::new());
            if several {
                cells.insert(0, fold_names(numbers.iter().map(|number| nodes[number])));
            }
            rows.push(cells);
        }
        let mut headings: Vec<String> = keys.iter().map(|key| heading(key)).collect();
        if several {
            headings.insert(0, "NODE".to_owned());
        }
        (headings, rows)
    }
}

fn heading(key: &str) -> String {
    let name = inert_line(key.trim_end_matches("_bytes").trim_end_matches("_seconds"));
    name.replace("_percent", "%")
        .replace('_', " ")
        .to_uppercase()
}

fn cell(key: &str, value: &Value) -> String {
    match (key.rsplit('_').next(), value.as_u64()) {
        (Some("bytes"), Some(bytes)) => HumanBytes(bytes).to_string(),
        (Some("percent"), Some(share)) => format!("{share}%"),
        (Some("seconds"), Some(seconds @ 1..)) => rough(Duration::from_secs(seconds)),
        _ => match value {
            Value::Bool(true) => "yes".to_owned(),
            Value::Bool(false) => "no".to_owned(),
            other => text(other),
        },
    }
}

/// One node's log entries, each as its time and its line.
fn log_lines(node: &str, value: &Value, several: bool) -> Vec<(String, String)> {
    let mut lines = Vec::new();
    for mut entry in items(value, "logs")
        .iter()
        .filter(|entry| entry.is_object())
        .cloned()
    {
        entry["node"] = node.into();
        lines.push((text(&entry["time"]), log_line(&entry, several)));
    }
    lines
}

pub fn log_line(entry: &Value, with_node: bool) -> String {
    // A line of a plain file has no time but the one in its own text.
    if entry["time"].is_null() {
        let node = if with_node {
            format!("{}: ", text(&entry["node"]))
        } else {
            String::new()
        };
        let line = node + &text(&entry["message"]);
        let fields: Vec<String> = line.split('\t').map(inert_line).collect();
        return fields.join("\t") + "\n";
    }
    let node = if with_node {
        format!("{} ", text(&entry["node"]))
    } else {
        String::new()
    };
    inert_line(&format!(
        "{} {node}{}: {}",
        text(&entry["time"]),
        text(&entry["source"]),
        text(&entry["message"])
    )) + "\n"
}

/// Gives a verdict and a body.
pub fn drift(value: &Value) -> (String, String) {
    let mut body = String::new();
    for item in items(value, "drift") {
        let differences: Vec<String> = items(item, "differences").iter().map(text).collect();
        let kind = text(&item["kind"]);
        let name = text(&item["name"]);
        body += &inert_line(&format!("{kind} {name}: {}", differences.join("; ")));
        body.push('\n');
        for line in diff_lines(&text(&item["diff"])) {
            body += &format!("    {line}\n");
        }
    }
    let verdict = if body.is_empty() {
        "no drift"
    } else {
        "has drifted"
    };
    (verdict.to_owned(), body)
}
