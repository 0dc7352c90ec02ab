//! What a second person, or a model's own, is asked to approve.

use drover_ops::{
    access,
    operations::{Call, Params},
    selector::fold_names,
};
use drover_proto::{
    text::{inert, inert_line},
    v1::Job,
};
use drover_render::{Board, board::open_review};
use prost::Message;
use serde_json::Value;

/// These fields of a step are left out, since the change's preview shows them.
const PREVIEWED: [&str; 4] = ["content", "base64", "old", "new"];

/// Shows the job's nodes and every one of its parameters, since any of them could be what matters.
pub fn describe(board: &Board) -> String {
    let job = board.job.clone().unwrap_or_default();
    let body = job.body.unwrap_or_default();
    let nodes = fold_names(board.results().iter().map(|result| result.node.as_str()));
    let mut text = inert_line(&format!(
        "{} asks for `{}` on {nodes} ({})",
        job.operator, body.operation, job.id
    )) + "\n";
    for (name, value) in parameters(&body.params) {
        let lines: Vec<String> = match value {
            Value::Array(steps) if name == "steps" => steps.into_iter().map(step).collect(),
            Value::String(text) => text.lines().map(str::to_owned).collect(),
            other => vec![other.to_string()],
        };
        let name = inert_line(&name);
        text += &match lines.as_slice() {
            [line] => format!("  {name}: {}\n", inert_line(line)),
            _ => format!("  {name}:\n    | {}\n", inert(&lines.join("\n    | "))),
        };
    }
    if job.review.is_some_and(|review| review.signed_in_tabs) {
        text += "  It reaches the device's own tabs and data, where people may be signed in.\n";
    }
    if is_interactive(board) {
        text += "  What is then typed or sent to it is its submitter's choice, and no part of the \
                 approval.\n";
    }
    text
}

/// Whether its submitter has the other end of a shell, a copy, a forward or a raw command.
pub fn is_interactive(board: &Board) -> bool {
    let body = board.job.as_ref().and_then(|job| job.body.as_ref());
    body.is_some_and(|body| {
        Call::decode(&body.encode_to_vec()).is_ok_and(|call| access::is_interactive(&call))
    })
}

/// Parameters that cannot be read are shown as they came, so that they do not pass for none.
fn parameters(json: &str) -> Params {
    if json.is_empty() {
        return Params::new();
    }
    serde_json::from_str(json)
        .unwrap_or_else(|_| Params::from_iter([("unreadable parameters".to_owned(), json.into())]))
}

fn step(mut step: Value) -> String {
    if let Some(fields) = step.as_object_mut() {
        fields.retain(|name, _| !PREVIEWED.contains(&name.as_str()));
    }
    step.to_string()
}

pub fn announce(job: &Job) {
    if let Some(review) = open_review(job).filter(|review| !review.policies.is_empty()) {
        let policies = review.policies.join(", ");
        let id = &job.id;
        super::note(&format!(
            "By the policy {policies}, this waits until a second person runs `drover approve \
             {id}`."
        ));
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::Body;

    use super::*;

    #[test]
    fn parameters_that_cannot_be_read_are_shown_as_they_came() {
        let body = Body {
            operation: "run".to_owned(),
            params: r#"{"argv":["reboot"#.to_owned(),
        };
        let mut board = Board::default();
        board.job = Some(Job {
            body: Some(body),
            ..Job::default()
        });
        assert!(describe(&board).ends_with("  unreadable parameters: {\"argv\":[\"reboot\n"));
    }
}
