//! What can be said of a job whose end this command has not seen.
//!
//! A node that has succeeded in a rollout with `--rollback` is undone if a later one fails, so its
//! success is final only when the rollout has ended.

use drover_host::exit::problem_of;
use drover_proto::{
    ErrorCode,
    v1::{NodeResult, Outcome, Problem, Report},
};
use drover_render::{Board, board};

/// Takes in the error that has ended the following of a job, and returns the one to show.
pub(super) fn record_interruption(board: &mut Board, error: anyhow::Error) -> anyhow::Error {
    mark_provisional_successes_uncertain(board);
    let problem = problem_of(&error);
    let id = board.id().to_owned();
    if board.job.is_none()
        || ![ErrorCode::NoMatch, ErrorCode::NotSignedIn].contains(&problem.code())
    {
        return error;
    }
    let open: Vec<NodeResult> = board
        .unsorted()
        .filter(|result| !board::outcome(result).is_settled())
        .cloned()
        .collect();
    for result in open {
        let report = Report::uncertain(
            "unknown",
            ErrorCode::NotFollowed,
            "this command lost the job before it ended there",
        );
        board.record(NodeResult {
            report: Some(report),
            ..result
        });
    }
    let lost = if problem.code() == ErrorCode::NoMatch {
        let why = format!(
            "the relay had accepted {id}, and no longer shows it, as after a restore; look at the \
             nodes"
        );
        Problem::new(ErrorCode::JobLost, why)
    } else {
        Problem::new(
            problem.code(),
            format!("{problem}. {id} had been accepted, so do not just submit it again"),
        )
    };
    lost.into()
}

fn mark_provisional_successes_uncertain(board: &mut Board) {
    let changed: Vec<NodeResult> = board
        .unsorted()
        .filter(|result| board.may_be_rolled_back(result))
        .cloned()
        .collect();
    for result in changed {
        let why = "it was changed, but the rollout had not ended, and may yet take that back";
        let value = result
            .report
            .as_ref()
            .map(|report| report.value.clone())
            .unwrap_or_default();
        let report = Report {
            value,
            ..Report::uncertain("applied", ErrorCode::RolloutUnfinished, why)
        };
        board.record(NodeResult {
            report: Some(report),
            ..result
        });
    }
}

/// Whether a result's line of `--jsonl` waits until the command ends. A reader may have acted on
/// one that is out.
pub(super) fn is_held_back(board: &Board, result: &NodeResult) -> bool {
    let problem = result
        .report
        .as_ref()
        .and_then(|report| report.error.as_ref());
    let is_doubted = problem.is_some_and(|problem| {
        [ErrorCode::RolloutUnfinished, ErrorCode::NotFollowed].contains(&problem.code())
    });
    is_doubted || board.holds_successes() && board::outcome(result) == Outcome::Succeeded
}
