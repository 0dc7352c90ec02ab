//! The exit code that a job's outcomes give.

use drover_proto::v1::Outcome;
use drover_render::Board;

use super::source::Source;
use crate::show::OutputOptions;

/// With `--raw` every other exit code is the remote command's.
pub const RAW_FAILURE: u8 = 255;

pub(super) fn of_job(board: &Board, source: &Source, output: &OutputOptions) -> u8 {
    if output.raw {
        return of_raw_command(board);
    }
    let is_good = match source {
        Source::Existing {
            cancelled: true, ..
        } => board.count(|outcome| outcome == Outcome::Uncertain) == 0,
        _ if output.tail => board.count(|outcome| outcome == Outcome::Cancelled) == board.nodes(),
        _ => went_well(board, output),
    };
    u8::from(!is_good)
}

pub(super) fn went_well(board: &Board, output: &OutputOptions) -> bool {
    let succeeded = board.count(Outcome::is_success);
    succeeded == board.nodes() || output.allow_partial && succeeded > 0
}

/// As in a shell, a command that a signal has ended gives 128 plus the signal's number.
pub(super) fn of_raw_command(board: &Board) -> u8 {
    let Some(report) = board.single().and_then(|result| result.report.as_ref()) else {
        return RAW_FAILURE;
    };
    if !matches!(report.outcome(), Outcome::Succeeded | Outcome::Failed) {
        return RAW_FAILURE;
    }
    let code = report
        .exit_code
        .or(report.signal.map(|signal| signal.saturating_add(128)));
    code.and_then(|code| code.try_into().ok())
        .unwrap_or(RAW_FAILURE)
}
