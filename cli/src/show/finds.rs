//! Which devices found an element, which did not, and which could not look.

use drover_ops::selector::fold_names;
use drover_proto::{
    text::inert_line,
    v1::{NodeResult, Outcome},
};
use drover_render::{Board, board::outcome};
use serde_json::Value;

use super::{style_of, verdict};

#[derive(PartialEq)]
struct Group {
    /// Its key in JSON.
    key: &'static str,
    heading: &'static str,
    /// The heading has the colour of this outcome.
    colour: Outcome,
}

const FOUND: Group = Group {
    key: "found",
    heading: "found",
    colour: Outcome::Succeeded,
};
const NOT_FOUND: Group = Group {
    key: "not_found",
    heading: "not found",
    colour: Outcome::Skipped,
};
const FAILED: Group = Group {
    key: "failed",
    heading: "failed",
    colour: Outcome::Failed,
};
const GROUPS: [Group; 3] = [FOUND, NOT_FOUND, FAILED];

pub fn applies(board: &Board) -> bool {
    board.operation().starts_with("find-") && board.count(Outcome::is_settled) == board.nodes()
}

/// Returns the result's group, and what to say of it there.
fn classify(result: &NodeResult) -> (Group, String) {
    if !outcome(result).is_success() {
        return (FAILED, verdict(result));
    }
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
        Some(true) => {}
        Some(false) => return (NOT_FOUND, String::new()),
        None => {
            return (
                FAILED,
                "its answer does not say whether it found anything".to_owned(),
            );
        }
    }
    let detail = format!("<{}> {} {:?}", text("tag"), text("selector"), text("text"));
    (FOUND, inert_line(&detail))
}

pub fn add_to(document: &mut Value, board: &Board) {
    for group in GROUPS {
        let members = board
            .results()
            .into_iter()
            .filter(|result| classify(result).0 == group);
        document[group.key] = members.map(|result| result.node.as_str()).collect();
    }
}

pub fn text(board: &Board) -> String {
    let mut text = String::new();
    for group in GROUPS {
        let mut alike: Vec<(String, Vec<&str>)> = Vec::new();
        for result in board.results() {
            let (its_group, detail) = classify(result);
            if its_group != group {
                continue;
            }
            match alike.iter_mut().find(|(known, _)| *known == detail) {
                Some((_, names)) => names.push(&result.node),
                None => alike.push((detail, vec![&result.node])),
            }
        }
        let count: usize = alike.iter().map(|(_, names)| names.len()).sum();
        let heading = format!("{} ({count})", group.heading);
        text += &format!("{}\n", style_of(group.colour).bold().apply_to(heading));
        for (detail, names) in alike {
            text += format!("  {}  {detail}", inert_line(&fold_names(names))).trim_end();
            text.push('\n');
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::Report;

    use super::*;

    #[test]
    fn only_an_answer_that_says_so_counts_as_not_found() {
        for (value, expected) in [
            (r#"{"found": true}"#, "found"),
            (r#"{"found": false}"#, "not_found"),
            (r#"{"result": {"found": false}}"#, "not_found"),
            ("{}", "failed"),
            ("<html>", "failed"),
        ] {
            let report = Report {
                value: value.to_owned(),
                ..Report::of(Outcome::Succeeded)
            };
            let result = NodeResult {
                report: Some(report),
                ..NodeResult::default()
            };
            assert_eq!(classify(&result).0.key, expected, "{value}");
        }
    }
}
