//! A change's preview and its results. Nodes with the same account form one group.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use drover_proto::{
    ErrorCode,
    v1::{NodeResult, Outcome, rollout::Stage},
};
use drover_render::{
    Board,
    board::will_change,
    changes::{describe, describe_pace},
};

use super::{fold, note};

/// Prints what each node would change. `to_stderr` keeps it out of stdout, where a program expects
/// JSON or the job's id.
pub fn preview(board: &Board, to_stderr: bool) -> io::Result<()> {
    let is_first_round = board
        .rollout
        .as_ref()
        .is_none_or(|rollout| rollout.round == 0);
    let shown = board
        .results()
        .into_iter()
        .filter(|result| is_first_round || will_change(result));
    let results: Vec<_> = shown.map(|result| (result, None)).collect();
    let text = fold::fold_by(&results, true, |result, report, file| {
        describe(result, report, file, false)
    });
    if to_stderr {
        io::stderr().write_all(text.as_bytes())?;
    } else {
        io::stdout().write_all(text.as_bytes())?;
    }
    let changing = board
        .unsorted()
        .filter(|result| will_change(result))
        .count();
    let late = match board.count(|outcome| outcome == Outcome::Waiting) - changing {
        0 => String::new(),
        late => format!(" Still to come: {late}, to be previewed and approved separately."),
    };
    let left_out = board.count(|outcome| outcome.is_settled() && !outcome.is_success());
    let left_out = if left_out > 0 {
        format!(" Left out: {left_out} that cannot take it.")
    } else {
        String::new()
    };
    let pace = board
        .rollout
        .as_ref()
        .map(|rollout| describe_pace(rollout, changing as u32))
        .unwrap_or_default();
    note(&format!(
        "{changing} of {} will change{pace}.{left_out}{late} ({})",
        nodes(board.nodes()),
        board.id()
    ));
    Ok(())
}

fn nodes(count: usize) -> String {
    format!("{count} node{}", if count == 1 { "" } else { "s" })
}

pub(super) fn finish(board: &Board, results: &[(&NodeResult, Option<PathBuf>)]) -> io::Result<()> {
    if board.previewed && board.stage() == Some(Stage::Pending) {
        return Ok(());
    }
    let text = fold::fold_by(results, true, |result, report, file| {
        describe(result, report, file, board.previewed)
    });
    io::stdout().write_all(text.as_bytes())?;
    let id = board.id();
    let rollout = board.rollout.clone().unwrap_or_default();
    // Only the nodes that it has skipped say so themselves.
    if let Some(why) = rollout
        .halted
        .as_ref()
        .filter(|why| why.code() == ErrorCode::Cancelled && !text.contains(&why.message))
    {
        note(&format!("Stopped short: {why}."));
    }
    note(&match rollout.stage() {
        _ if rollout.consent.is_some_and(|consent| consent.dry_run) => {
            format!(
                "Dry run: {} of {} would change. ({id})",
                board.count(|outcome| outcome == Outcome::Succeeded),
                nodes(board.nodes())
            )
        }
        Stage::Pending => format!("It awaits `drover approve {id}` or `drover deny {id}`."),
        Stage::Paused => format!(
            "{}; paused until `drover job {id} --resume`.",
            board.tally()
        ),
        _ => format!("{} ({id})", board.tally()),
    });
    Ok(())
}

/// Says what a node is doing, where no progress bar does or where it waits for somebody else.
pub fn announce_phase(board: &Board, result: &NodeResult, waiting: bool) {
    let phase = |result: &NodeResult| {
        result
            .report
            .as_ref()
            .map(|report| report.phase.clone())
            .unwrap_or_default()
    };
    let now = phase(result);
    let before = board.result_of(&result.node_id).map(phase);
    let is_news = !drover_render::board::outcome(result).is_settled()
        && !["", "running"].contains(&now.as_str())
        && before.as_ref() != Some(&now);
    if waiting
        && is_news
        && board.rollout.is_some()
        && (now.contains(" lock,") || board.nodes() == 1 && io::stderr().is_terminal())
    {
        note(&format!("{}: {now}", result.node));
    }
}
