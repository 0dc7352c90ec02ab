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

#[cfg(test)]
mod tests {
    use drover_proto::v1::{Job, NodeResult, Report};

    use super::*;
    use crate::show::Format;

    fn board_of(reports: &[Report]) -> Board {
        let mut board = Board::default();
        board.job = Some(Job {
            nodes: reports.len() as u32,
            ..Job::default()
        });
        for (index, report) in reports.iter().enumerate() {
            board.record(NodeResult {
                node_id: index.to_string(),
                report: Some(report.clone()),
                ..NodeResult::default()
            });
        }
        board
    }

    #[test]
    fn a_partial_success_is_good_only_if_that_is_allowed() {
        let code = |outcomes: [Outcome; 2], allow_partial| {
            let output = OutputOptions {
                allow_partial,
                ..OutputOptions::watching(Format::Text)
            };
            of_job(
                &board_of(&outcomes.map(Report::of)),
                &Source::existing("j_1"),
                &output,
            )
        };
        assert_eq!(code([Outcome::Succeeded, Outcome::Succeeded], false), 0);
        assert_eq!(code([Outcome::Succeeded, Outcome::Uncertain], false), 1);
        assert_eq!(code([Outcome::Succeeded, Outcome::Uncertain], true), 0);
        assert_eq!(code([Outcome::Failed, Outcome::Uncertain], true), 1);
    }

    #[test]
    fn a_raw_command_passes_on_only_an_end_of_its_own() {
        let code = |outcome, exit_code, signal| {
            of_raw_command(&board_of(&[Report {
                exit_code,
                signal,
                ..Report::of(outcome)
            }]))
        };
        assert_eq!(code(Outcome::Failed, Some(3), None), 3);
        assert_eq!(code(Outcome::Failed, None, Some(9)), 137);
        assert_eq!(code(Outcome::Failed, Some(256), None), RAW_FAILURE);
        assert_eq!(code(Outcome::Cancelled, Some(0), None), RAW_FAILURE);
    }
}
