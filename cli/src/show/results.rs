//! A job's results, in the format that was asked for.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use drover_host::process::{print_json, problem_of};
use drover_proto::{
    text::{inert_json, inert_line},
    v1::{NodeResult, Problem},
};
use serde_json::{Value, json};

use super::{
    Format, changes, copies, finds, fold, images::Images, json, looks, note, review, style_of,
};
use crate::job::{Board, Manner, board::outcome};

pub struct Occasion<'a> {
    /// The job has only just been started, and is left running.
    pub detached: bool,
    /// The relay chose the node.
    pub chosen: bool,
    /// Why the job was not followed to its end.
    pub trouble: Option<&'a anyhow::Error>,
}

/// One line of `--jsonl`.
pub fn line(board: &Board, result: &NodeResult, images: &Images, via: Option<&str>) {
    let mut line = json::result(result, images.save(board, result).as_deref());
    line["job"] = board.id().into();
    via.into_iter().for_each(|via| line["via"] = via.into());
    drop(print_json(&line));
}

/// The last line of `--jsonl`, if there was trouble once the job had been accepted.
pub fn error_line(board: &Board, problem: &Problem) -> io::Result<()> {
    print_json(&json!({"job": board.id(), "error": json::problem(problem)}))
}

/// The lines of the nodes that have no outcome, for a job that is left at that.
pub fn waiting_lines(board: &Board) {
    let waiting = board
        .results()
        .into_iter()
        .filter(|result| !outcome(result).is_settled());
    waiting.for_each(|result| line(board, result, &Images::new(None), None));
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

pub fn finish(
    board: &Board,
    manner: &Manner,
    images: &Images,
    occasion: Occasion<'_>,
) -> io::Result<()> {
    if manner.format == Format::JsonLines || manner.tail {
        return Ok(());
    }
    let results: Vec<_> = board
        .results()
        .into_iter()
        .map(|result| (result, images.save(board, result)))
        .collect();
    let sheet = images.save_sheet(board);
    if manner.format == Format::Json {
        let mut document = json!({});
        manner
            .via
            .into_iter()
            .for_each(|via| document["via"] = via.into());
        sheet
            .into_iter()
            .for_each(|path| document["contact_sheet"] = path.to_string_lossy().into());
        if finds::applies(board) {
            finds::add_to(&mut document, board);
        }
        if let Some(rollout) = &board.rollout {
            document["rollout"] = json::rollout(rollout);
        }
        if let Some(review) = board.job.as_ref().and_then(|job| job.review.as_ref()) {
            document["review"] = json::review(review);
        }
        if let Some(problem) = occasion.trouble.map(problem_of).or(images.trouble()) {
            document["error"] = json::problem(&problem);
        }
        return print_document(board, &results, &document);
    }

    let id = inert_line(board.id());
    if let Some(job) = board.job.as_ref().filter(|_| {
        board.is_reviewed() && !manner.wait && !occasion.detached && manner.approval.is_none()
    }) {
        io::stdout().write_all(review::describe(board).as_bytes())?;
        review::announce(job);
    }
    match results.as_slice() {
        _ if occasion.detached => {
            writeln!(io::stdout(), "{id}")?;
            note(&format!(
                "{}; `drover job {id} --wait` follows it.",
                board.tally()
            ));
        }
        _ if board.rollout.is_some() => changes::finish(board, &results)?,
        _ if ["look", "drift"].contains(&board.operation()) => looks::finish(board, results)?,
        _ if board.is_copy() => copies::finish(board, &results)?,
        // Its output has been shown already, as it came.
        [(result, file)] if board.nodes() == 1 => {
            let report = result.report.clone().unwrap_or_default();
            io::stdout().write_all(fold::value_text(&report, file.as_ref()).as_bytes())?;
            let plain = report.error.is_none()
                && (manner.raw
                    || outcome(result).is_success()
                        && manner.wait
                        && !occasion.chosen
                        && !result.late);
            if !plain {
                let line = format!(
                    "{}: {} ({id})",
                    inert_line(&result.node),
                    fold::verdict(result)
                );
                writeln!(
                    io::stderr(),
                    "{}",
                    style_of(outcome(result)).for_stderr().apply_to(line)
                )?;
            }
        }
        _ => {
            let text = if finds::applies(board) {
                finds::text(board)
            } else {
                fold::fold(&results)
            };
            io::stdout().write_all(text.as_bytes())?;
            sheet.iter().try_for_each(|path| {
                writeln!(
                    io::stdout(),
                    "contact sheet\n  {}",
                    inert_line(&path.to_string_lossy())
                )
            })?;
            note(&format!("{} ({id})", board.tally()));
        }
    }
    Ok(())
}
