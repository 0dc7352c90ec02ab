//! Prints what looks and drift have found.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use drover_proto::v1::{NodeResult, Outcome};
use drover_render::looks::{combine, found, shortfall};

use super::{fold, note, verdict};
use crate::job::{Board, board::outcome};

pub(super) fn finish(board: &Board, results: Vec<(&NodeResult, Option<PathBuf>)>) -> io::Result<()> {
    let (answered, others): (Vec<_>, Vec<_>) =
        results.into_iter().partition(|(result, _)| outcome(result) == Outcome::Succeeded);
    let (found, several) = (found(&answered), board.nodes() > 1);
    let shown = combine(&answered, several);
    io::stdout().write_all(shown.as_bytes())?;
    if shown.is_empty() && !found.is_empty() && found.iter().all(|(_, value)| value.get("content").is_none()) {
        note("Nothing found.");
    }
    found.iter().filter_map(shortfall).for_each(|line| note(&line));
    match others.as_slice() {
        [] => {}
        [(result, _)] if !several => note(&format!("{}: {} ({})", result.node, verdict(result), board.id())),
        _ => {
            io::stdout().write_all(fold::fold(&others).as_bytes())?;
            note(&format!("{} ({})", board.tally(), board.id()));
        }
    }
    Ok(())
}
