//! Prints what looks and drift have found.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use drover_proto::v1::{NodeResult, Outcome};
use drover_render::{Board, board::outcome, looks::combine};

use super::{fold, note, verdict};

pub(super) fn finish(
    board: &Board,
    results: Vec<(&NodeResult, Option<PathBuf>)>,
) -> io::Result<()> {
    let (answered, others): (Vec<_>, Vec<_>) = results
        .into_iter()
        .partition(|(result, _)| outcome(result) == Outcome::Succeeded);
    let several = board.nodes() > 1;
    let combined = combine(board, &answered);
    io::stdout().write_all(combined.text.as_bytes())?;
    if combined.text.is_empty() && !answered.is_empty() && !combined.is_content {
        note("Nothing found.");
    }
    for line in &combined.shortfalls {
        note(line);
    }
    match others.as_slice() {
        [] => {}
        [(result, _)] if !several => note(&format!(
            "{}: {} ({})",
            result.node,
            verdict(result),
            board.id()
        )),
        _ => {
            io::stdout().write_all(fold::fold(&others).as_bytes())?;
            note(&format!("{} ({})", board.tally(), board.id()));
        }
    }
    Ok(())
}
