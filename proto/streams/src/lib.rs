//! What both ends of a shell, a copy and a forward share.
//!
//! A [`Tether`] delivers parts in order and once each, across any number of broken streams.
//! [`copy`] and [`tunnel`] are protocols on top of it, and are the same in the CLI and on a node.

pub mod copy;
pub mod tunnel;

mod host;
mod tether;
mod tty;

pub use host::{Caller, host};
pub use tether::{Carrier, Tether};
pub use tty::Tty;

use drover_proto::v1::{Outcome, Problem, Report};

/// Why a tether was closed, if its job was told to end.
pub const CANCELLED: &str = "cancelled";
/// The same, if its operator did not come back.
pub const READER_LOST: &str = "reader_lost";

/// The report of a stream that ended early.
pub fn cut_short(problem: Problem) -> Report {
    let outcome = match problem.code.as_str() {
        CANCELLED | READER_LOST | copy::ABANDONED => Outcome::Cancelled,
        copy::PROTECTED | copy::EXISTS => Outcome::Refused,
        _ => Outcome::Failed,
    };
    Report::with_problem(outcome, problem)
}

fn out_of_turn() -> Problem {
    Problem::new(
        "bad_stream",
        "the other end broke the stream's protocol; check that both run the same version",
    )
}
