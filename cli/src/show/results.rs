//! A job's results, in the format that was asked for.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use drover_host::{exit::problem_of, output::print_json};
use drover_ops::operations::{
    browser,
    look::{DRIFT, LOOK},
};
use drover_proto::{
    text::{inert_json, inert_line},
    v1::{NodeResult, Problem},
};
use drover_render::{Board, board::outcome, replies};
use serde_json::{Value, json};

use super::{
    Format, attachments::AttachmentSaver, changes, copies, finds, fold, json, looks, note, review,
    style_of,
};
use crate::show::OutputOptions;

/// What the output depends on besides the board and the flags.
#[derive(Default)]
pub struct RenderContext<'a> {
    /// The job has only just been started, and is left running.
    pub detached: bool,
    /// Even a plain success is named, since the relay chose the node or the job is an earlier one.
    pub names_outcome: bool,
    /// This command has shown the change's preview, to get it approved.
    pub sought_approval: bool,
    /// Why the job was not followed to its end.
    pub failure: Option<&'a anyhow::Error>,
}

/// Prints one line of `--jsonl`.
pub fn line(board: &Board, result: &NodeResult, attachments: &AttachmentSaver, via: Option<&str>) {
    let mut line = json::result(result, attachments.save(board, result).as_deref());
    line["job"] = board.id().into();
    if let Some(via) = via {
        line["via"] = via.into();
    }
    // A reader that has left, such as `head`, must not keep the job from being followed.
    let _ = print_json(&line);
}

/// Prints the last line of `--jsonl`, if something failed once the job had been accepted.
pub fn error_line(board: &Board, problem: &Problem) -> io::Result<()> {
    print_json(&json!({"job": board.id(), "error": json::problem(problem)}))
}

/// Prints the lines of the nodes that have no outcome, for a job that is left at that.
pub fn waiting_lines(board: &Board) {
    for result in board.results() {
        if !outcome(result).is_settled() {
            line(board, result, &AttachmentSaver::new(None), None);
        }
    }
}

/// Prints the job's id, its results and then the fields of `rest` as one JSON object. The results
/// of a fleet would take gigabytes as one tree, so each is written by itself.
fn print_document(
    board: &Board,
    results: &[(&NodeResult, Option<PathBuf>)],
    rest: &Value,
) -> io::Result<()> {
    let encode = |value: &Value| inert_json(&value.to_string());
    let mut out = BufWriter::new(io::stdout().lock());
    write!(
        out,
        "{{\"job\":{},\"results\":[",
        encode(&board.id().into())
    )?;
    for (index, (result, file)) in results.iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(
            out,
            "{separator}{}",
            encode(&json::result(&board.with_value(result), file.as_deref()))
        )?;
    }
    write!(out, "]")?;
    for (name, value) in rest.as_object().into_iter().flatten() {
        write!(out, ",{}:{}", encode(&name.as_str().into()), encode(value))?;
    }
    writeln!(out, "}}")?;
    out.flush()
}

/// Saves the results' attachments, and prints whatever has not been shown as it came.
pub fn finish(
    board: &Board,
    output: &OutputOptions,
    attachments: &AttachmentSaver,
    context: RenderContext<'_>,
) -> io::Result<()> {
    if output.format == Format::JsonLines || output.tail {
        return Ok(());
    }
    let results: Vec<_> = board
        .results()
        .into_iter()
        .map(|result| (result, attachments.save(board, result)))
        .collect();
    let sheet = attachments.save_sheet(board);
    if output.format == Format::Json {
        let problem = context.failure.map(problem_of).or(attachments.problem());
        let rest = summary_fields(board, output.via, sheet.as_deref(), problem.as_ref());
        return print_document(board, &results, &rest);
    }

    let shows_review =
        board.is_reviewed() && !output.wait && !context.detached && !context.sought_approval;
    if shows_review && let Some(job) = &board.job {
        io::stdout().write_all(review::describe(board).as_bytes())?;
        review::announce(job);
    }
    match results.as_slice() {
        _ if context.detached => print_detached(board, output.via),
        _ if board.rollout.is_some() => changes::finish(board, &results),
        _ if [LOOK.name, DRIFT.name].contains(&board.operation()) => looks::finish(board, results),
        _ if board.is_copy() => copies::finish(board, &results),
        [(result, file)] if board.nodes() == 1 => {
            print_single(board, result, file.as_ref(), output, &context)
        }
        _ => print_folded(board, &results, sheet.as_deref()),
    }
}

/// Gives the fields of the JSON document that follow the results.
fn summary_fields(
    board: &Board,
    via: Option<&str>,
    sheet: Option<&Path>,
    problem: Option<&Problem>,
) -> Value {
    let mut fields = json!({});
    if let Some(via) = via {
        fields["via"] = via.into();
    }
    if let Some(path) = sheet {
        fields["contact_sheet"] = path.to_string_lossy().into();
    }
    if finds::applies(board) {
        finds::add_to(&mut fields, board);
    }
    if let Some(rollout) = &board.rollout {
        fields["rollout"] = json::rollout(rollout);
    }
    if let Some(review) = board.job.as_ref().and_then(|job| job.review.as_ref()) {
        fields["review"] = json::review(review);
    }
    if let Some(problem) = problem {
        fields["error"] = json::problem(problem);
    }
    fields
}

fn print_detached(board: &Board, via: Option<&str>) -> io::Result<()> {
    let id = inert_line(board.id());
    writeln!(io::stdout(), "{id}")?;
    let way = if via == Some("lan") { " --via lan" } else { "" };
    note(&format!(
        "{}; `drover job {id}{way} --wait` follows it.",
        board.tally()
    ));
    Ok(())
}

/// The node's output has been shown already, as it came, and a plain success needs no comment.
fn print_single(
    board: &Board,
    result: &NodeResult,
    file: Option<&PathBuf>,
    output: &OutputOptions,
    context: &RenderContext<'_>,
) -> io::Result<()> {
    let report = result.report.clone().unwrap_or_default();
    let text = match browser::find(board.operation()) {
        Some(method) => replies::text(method.name, &report, file),
        None => fold::value_text(&report, file),
    };
    io::stdout().write_all(text.as_bytes())?;
    let is_plain_success =
        outcome(result).is_success() && output.wait && !context.names_outcome && !result.late;
    if report.error.is_none() && (output.raw || is_plain_success) {
        return Ok(());
    }
    let line = format!(
        "{}: {} ({})",
        inert_line(&result.node),
        fold::verdict(result),
        inert_line(board.id())
    );
    writeln!(
        io::stderr(),
        "{}",
        style_of(outcome(result)).for_stderr().apply_to(line)
    )
}

fn print_folded(
    board: &Board,
    results: &[(&NodeResult, Option<PathBuf>)],
    sheet: Option<&Path>,
) -> io::Result<()> {
    let text = match browser::find(board.operation()) {
        Some(_) if finds::applies(board) => finds::text(board),
        Some(method) => replies::fold(method.name, results),
        None => fold::fold(results),
    };
    io::stdout().write_all(text.as_bytes())?;
    if let Some(path) = sheet {
        writeln!(
            io::stdout(),
            "contact sheet\n  {}",
            inert_line(&path.to_string_lossy())
        )?;
    }
    note(&format!("{} ({})", board.tally(), inert_line(board.id())));
    Ok(())
}
