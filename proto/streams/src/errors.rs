//! How a stream's failures are reported.

use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};

/// The report of a stream that ended early.
pub fn cut_short(problem: Problem) -> Report {
    let outcome = match problem.code() {
        ErrorCode::Cancelled | ErrorCode::ReaderLost | ErrorCode::Abandoned => Outcome::Cancelled,
        ErrorCode::Protected | ErrorCode::Exists => Outcome::Refused,
        _ => Outcome::Failed,
    };
    Report::with_problem(outcome, problem)
}

pub(crate) fn protocol_error() -> Problem {
    Problem::new(
        ErrorCode::BadStream,
        "the other end broke the stream's protocol; check that both run the same version",
    )
}
