//! A node that has succeeded in a rollout with `--rollback` is undone if a later one fails, so its success is final
//! only when the rollout has ended.

use drover_proto::v1::{NodeResult, Outcome, Report};
use drover_render::board;

use super::Board;

const CODE: &str = "rollout_unfinished";

/// For a rollout whose end this command has not seen.
pub(super) fn doubt_what_may_be_rolled_back(board: &mut Board) {
    let changed: Vec<NodeResult> =
        board.unsorted().filter(|result| board.may_be_rolled_back(result)).cloned().collect();
    for result in changed {
        let why = "it was changed, but the rollout had not ended, and may yet take that back";
        let value = result.report.as_ref().map(|report| report.value.clone()).unwrap_or_default();
        let report = Report { value, ..Report::uncertain("applied", CODE, why) };
        board.record(NodeResult { report: Some(report), ..result });
    }
}

/// Whether a result's line of `--jsonl` waits until the command ends. A reader may have acted on one that is out.
pub(super) fn is_held_back(board: &Board, result: &NodeResult) -> bool {
    let is_doubted = result.report.as_ref().and_then(|report| report.error.as_ref()).is_some_and(|it| it.code == CODE);
    board.holds_successes() && (board::outcome(result) == Outcome::Succeeded || is_doubted)
}
