//! What can still be said of a change whose end this command has not seen.

use drover_proto::{
    change::Change,
    operations::Call,
    v1::{NodeResult, Outcome, Report, rollout::Stage},
};
use drover_render::board;

use super::{Board, Source};

/// A node that has succeeded is undone if a later one fails, so its success is final only when the rollout has ended.
pub(super) fn doubt_what_may_be_rolled_back(board: &mut Board, source: &Source) {
    if !matches!(board.stage(), Some(Stage::Rolling | Stage::Paused | Stage::RollingBack)) || !rolls_back(board, source)
    {
        return;
    }
    let changed = board.unsorted().filter(|result| board::outcome(result) == Outcome::Succeeded);
    let changed: Vec<NodeResult> = changed.map(|result| board.with_value(result).into_owned()).collect();
    for result in changed {
        let why = "it was changed, but the rollout had not ended, and may yet take that back";
        let value = result.report.as_ref().map(|report| report.value.clone()).unwrap_or_default();
        let report = Report { value, ..Report::uncertain("applied", "rollout_unfinished", why) };
        board.record(NodeResult { report: Some(report), ..result });
    }
}

fn rolls_back(board: &Board, source: &Source) -> bool {
    let change: Option<Change> = match source {
        Source::New(request) => Call::decode(&request.body).and_then(|call| call.parse()).ok(),
        Source::Existing { .. } => {
            let body = board.job.as_ref().and_then(|job| job.body.as_ref());
            body.and_then(|body| serde_json::from_str(&body.params).ok())
        }
    };
    change.is_some_and(|change| change.rollback)
}
