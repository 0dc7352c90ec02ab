//! How a call and its job are shown on an action's card.

use drover_mcp::{JobRequest, answer::Answer as ToolOutput};
use drover_ops::selector::fold_names;
use drover_proto::{
    ErrorCode,
    text::inert,
    v1::{Outcome, chat_action::State},
};
use drover_render::Board;
use serde_json::Value;

use crate::masks::Masks;

pub(crate) const COMMAND_WARNING: &str = "Nothing checks what a command does.";
pub(crate) const PROTECTED_WARNING: &str = "It could cut a node off.";
/// These fields of a step hold a file's contents.
const CONTENT_FIELDS: [&str; 4] = ["content", "base64", "old", "new"];

pub(crate) fn headline(job_request: &JobRequest, nodes: &str) -> String {
    format!("{} on {nodes:.200}", job_request.call.summary())
}

pub(crate) fn node_names(board: &Board) -> String {
    fold_names(board.unsorted().map(|result| result.node.as_str()))
}

/// Lists all of a call's parameters, but for the contents of files, which a preview shows.
pub(crate) fn parameters(job_request: &JobRequest) -> String {
    let mut lines = String::new();
    for (name, value) in &job_request.call.params {
        match (name.as_str(), value) {
            ("argv", Value::Array(words)) => {
                let command: String = words.iter().filter_map(Value::as_str).collect();
                lines += &format!("$ {command}\n");
            }
            ("steps", Value::Array(steps)) => lines.extend(steps.iter().map(step_lines)),
            _ => lines += &format!("{name}: {value}\n"),
        }
    }
    inert(&lines)
}

/// Returns a step's kind, and under it a line for each field.
fn step_lines(step: &Value) -> String {
    let mut lines = format!("{}:\n", step["step"].as_str().unwrap_or_default());
    for (name, value) in step.as_object().into_iter().flatten() {
        if name == "step" || CONTENT_FIELDS.contains(&name.as_str()) {
            continue;
        }
        // Text of several lines keeps its quotes, so that none of it can pass for another field.
        lines += &match value.as_str() {
            Some(text) if !text.contains(char::is_control) => format!("  {name}: {text}\n"),
            _ => format!("  {name}: {value}\n"),
        };
    }
    lines
}

/// Returns the state of the action whose job has ended like this.
pub(crate) fn final_state(board: &Board) -> State {
    let has_error = |code: ErrorCode| {
        board
            .unsorted()
            .filter_map(|result| result.report.as_ref()?.error.as_ref())
            .any(|error| error.code() == code)
    };
    if board.count(|outcome| outcome == Outcome::Uncertain) > 0 {
        return State::Uncertain;
    }
    if board.count(|outcome| !outcome.is_success()) == 0 {
        return State::Done;
    }
    let untouched = board.count(|outcome| matches!(outcome, Outcome::Skipped | Outcome::Unchanged));
    if untouched == board.nodes() && (has_error(ErrorCode::Denied) || has_error(ErrorCode::Lapsed))
    {
        return State::Denied;
    }
    if has_error(ErrorCode::Cancelled) || board.count(|outcome| outcome == Outcome::Cancelled) > 0 {
        return State::Stopped;
    }
    State::Failed
}

/// Returns the result as the model is sent it. It is masked before it is cut, which could otherwise
/// part a secret.
pub(crate) fn result_text(mut output: ToolOutput, masks: &Masks, max_bytes: usize) -> String {
    output.text = masks.apply(&output.text);
    let output = output.paged(max_bytes);
    format!("{}\n{}", masks.apply_within(&output.head), output.text)
}

/// Cuts text to about `max_bytes`, and keeps its start and its end.
pub(crate) fn shorten(text: String, max_bytes: usize) -> String {
    ToolOutput::plain(text).paged(max_bytes).text
}
