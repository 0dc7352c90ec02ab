//! What looks and drift have found: one table, one log or one text for all nodes.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use drover_proto::{
    names::sort_key,
    selector::fold_names,
    text::{inert, inert_line},
    time::rough,
    v1::{NodeResult, Outcome, Report},
};
use indicatif::HumanBytes;
use serde_json::{Map, Value};

use crate::{changes::diff_lines, fold, table};

/// A node's name, and its value.
pub type Found<'a> = (&'a str, Value);

pub fn found<'a>(answered: &[(&'a NodeResult, Option<PathBuf>)]) -> Vec<Found<'a>> {
    answered.iter().map(|(result, _)| (result.node.as_str(), value(result.report.as_ref()))).collect()
}

/// The results that succeeded, together. `several` is whether the job has more than one node.
pub fn combine(answered: &[(&NodeResult, Option<PathBuf>)], several: bool) -> String {
    let found = found(answered);
    let has = |key: &str| found.iter().any(|(_, value)| value.get(key).is_some());
    let folded = |text: &dyn Fn(&Value) -> (String, String)| {
        fold::fold_by(answered, false, |_, report, _| text(&value(Some(report))))
    };
    let content = |value: &Value| inert(&text(&value["content"]).replace("\r\n", "\n"));
    match found.first() {
        _ if has("drift") => folded(&drift),
        Some((_, value)) if has("content") && !several => content(value),
        _ if has("content") => folded(&|value| (Outcome::Succeeded.name().to_owned(), content(value))),
        _ => {
            let (headings, rows) = tabulate(&found, several);
            let rows: Vec<Vec<String>> =
                rows.iter().map(|row| row.iter().map(|cell| inert_line(cell)).collect()).collect();
            table(&headings, &rows) + &logs(&found, several)
        }
    }
}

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
    let Some(fields) = value.as_object() else { return Vec::new() };
    match fields.iter().find(|(_, field)| field.is_array()) {
        Some((key, _)) if key == "logs" => Vec::new(),
        Some((key, _)) => items(value, key).iter().filter_map(Value::as_object).collect(),
        None => vec![fields],
    }
}

/// What one node left out, if anything.
pub fn shortfall((node, value): &Found<'_>) -> Option<String> {
    if value["own_entries_only"] == true {
        return Some(format!(
            "{node}: its agent sees only its own entries; add its user to the group systemd-journal."
        ));
    }
    if value["incomplete"] == true {
        return Some(format!("{node}: the search ran out of time before the log's start; narrow it with --since."));
    }
    let (listed, count) = (rows_of(value).len() as u64, value["count"].as_u64()?);
    (count > listed).then(|| format!("{node}: {listed} of {count} are listed."))
}

/// Headings and rows, not yet inert. A row that several nodes have comes once, with all their names.
pub fn tabulate(found: &[Found<'_>], several: bool) -> (Vec<String>, Vec<Vec<String>>) {
    let is_ranked = found.iter().any(|(_, value)| value.get("processes").is_some());
    let mut keys: Vec<&String> = Vec::new();
    for key in found.iter().flat_map(|(_, value)| rows_of(value)).flat_map(Map::keys) {
        // Process ids would keep equal services and ports apart.
        if !keys.contains(&key) && (key != "pid" || is_ranked || !several) {
            keys.push(key);
        }
    }
    let mut groups: BTreeMap<Vec<String>, (usize, Vec<&str>)> = BTreeMap::new();
    for (place, (node, row)) in
        found.iter().flat_map(|(node, value)| rows_of(value).into_iter().map(move |row| (node, row))).enumerate()
    {
        let cells = keys.iter().map(|key| cell(key, row.get(*key).unwrap_or(&Value::Null))).collect();
        groups.entry(cells).or_insert((place, Vec::new())).1.push(node);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_cached_key(|(cells, (place, _))| {
        (cells.first().filter(|_| several && !is_ranked).map(|first| sort_key(first)), *place)
    });
    let rows = groups
        .into_iter()
        .map(|(cells, (_, nodes))| several.then(|| fold_names(nodes)).into_iter().chain(cells).collect());
    let heading = |key: &&String| {
        inert_line(key.trim_end_matches("_bytes").trim_end_matches("_seconds"))
            .replace("_percent", "%")
            .replace('_', " ")
            .to_uppercase()
    };
    (several.then(|| "NODE".to_owned()).into_iter().chain(keys.iter().map(heading)).collect(), rows.collect())
}

fn cell(key: &str, value: &Value) -> String {
    match (key.rsplit('_').next(), value.as_u64()) {
        (Some("bytes"), Some(bytes)) => HumanBytes(bytes).to_string(),
        (Some("percent"), Some(share)) => format!("{share}%"),
        (Some("seconds"), Some(seconds @ 1..)) => rough(Duration::from_secs(seconds)),
        _ => value.as_bool().map_or_else(|| text(value), |flag| if flag { "yes" } else { "no" }.to_owned()),
    }
}

fn logs(found: &[Found<'_>], several: bool) -> String {
    let mut entries: Vec<Value> = Vec::new();
    for (node, value) in found {
        for mut entry in items(value, "logs").iter().filter(|entry| entry.is_object()).cloned() {
            entry["node"] = (*node).into();
            entries.push(entry);
        }
    }
    entries.sort_by(|a, b| a["time"].as_str().cmp(&b["time"].as_str()));
    entries.iter().map(|entry| log_line(entry, several)).collect()
}

pub fn log_line(entry: &Value, with_node: bool) -> String {
    let node = if with_node { format!("{} ", text(&entry["node"])) } else { String::new() };
    inert_line(&format!("{} {node}{}: {}", text(&entry["time"]), text(&entry["source"]), text(&entry["message"])))
        + "\n"
}

/// A verdict and a body.
pub fn drift(value: &Value) -> (String, String) {
    let mut body = String::new();
    for item in items(value, "drift") {
        let differences: Vec<String> = items(item, "differences").iter().map(text).collect();
        body += &(inert_line(&format!("{} {}: {}", text(&item["kind"]), text(&item["name"]), differences.join("; ")))
            + "\n");
        body.extend(diff_lines(&text(&item["diff"])).into_iter().map(|line| format!("    {line}\n")));
    }
    (if body.is_empty() { "no drift" } else { "has drifted" }.to_owned(), body)
}
