//! What both ends of a shell, a copy and a forward share.
//!
//! A [`Tether`] delivers parts in order and once each, across any number of broken streams.
//! [`copy`] and [`tunnel`] are protocols on top of it, and are the same in the CLI and on a node.

pub mod copy;
pub mod tunnel;

mod host;
mod tether;
mod tty;

use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
pub use host::{Caller, host};
pub use tether::{Carrier, Tether};
pub use tty::Tty;

/// The report of a stream that ended early.
pub fn cut_short(problem: Problem) -> Report {
    let outcome = match problem.code() {
        ErrorCode::Cancelled | ErrorCode::ReaderLost | ErrorCode::Abandoned => Outcome::Cancelled,
        ErrorCode::Protected | ErrorCode::Exists => Outcome::Refused,
        _ => Outcome::Failed,
    };
    Report::with_problem(outcome, problem)
}

fn out_of_turn() -> Problem {
    Problem::new(
        ErrorCode::BadStream,
        "the other end broke the stream's protocol; check that both run the same version",
    )
}
