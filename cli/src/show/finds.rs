//! Which devices found an element, which did not, and which could not look.

use std::fmt::Write;

use drover_ops::selector::fold_names;
use drover_proto::{
    text::inert_line,
    v1::{NodeResult, Outcome},
};
use serde_json::Value;

use super::{style_of, verdict};
use crate::job::{Board, board::outcome};

/// Each group's key in JSON, its heading, and whose colour it has.
const GROUPS: [(&str, &str, Outcome); 3] = [
    ("found", "found", Outcome::Succeeded),
    ("not_found", "not found", Outcome::Skipped),
    ("failed", "failed", Outcome::Failed),
];

pub fn applies(board: &Board) -> bool {
    board.operation().starts_with("find-") && board.count(Outcome::is_settled) == board.nodes()
}

/// The index of the result's group, and what to say of it there.
fn place(result: &NodeResult) -> (usize, String) {
    let value = result
        .report
        .as_ref()
        .and_then(|report| report.bare_value())
        .unwrap_or_default();
    // Kelpie's desktop app puts its finding one level down.
    let finding = if value["result"].is_object() {
        &value["result"]
    } else {
        &value
    };
    let element = finding.get("element").unwrap_or(finding);
    let text = |key: &str| element[key].as_str().unwrap_or_default();
    match finding["found"].as_bool() {
        _ if !outcome(result).is_success() => (2, verdict(result)),
        Some(true) => (
            0,
            inert_line(&format!(
                "<{}> {} {:?}",
                text("tag"),
                text("selector"),
                text("text")
            )),
        ),
        _ => (1, String::new()),
    }
}

pub fn add_to(document: &mut Value, board: &Board) {
    for (index, (key, ..)) in GROUPS.iter().enumerate() {
        document[key] = board
            .results()
            .into_iter()
            .filter(|it| place(it).0 == index)
            .map(|it| it.node.as_str())
            .collect();
    }
}

pub fn text(board: &Board) -> String {
    let mut text = String::new();
    for (index, (_, heading, like)) in GROUPS.iter().enumerate() {
        let mut alike: Vec<(String, Vec<&str>)> = Vec::new();
        for (result, (_, detail)) in board
            .results()
            .into_iter()
            .map(|it| (it, place(it)))
            .filter(|(_, place)| place.0 == index)
        {
            match alike.iter_mut().find(|(known, _)| *known == detail) {
                Some((_, names)) => names.push(&result.node),
                None => alike.push((detail, vec![&result.node])),
            }
        }
        let count: usize = alike.iter().map(|(_, names)| names.len()).sum();
        let _ = writeln!(
            text,
            "{}",
            style_of(*like)
                .bold()
                .apply_to(format!("{heading} ({count})"))
        );
        for (detail, names) in alike {
            let _ = writeln!(
                text,
                "{}",
                format!("  {}  {detail}", inert_line(&fold_names(names))).trim_end()
            );
        }
    }
    text
}
