//! Holds a job without the class `look-private` to what every user of this machine may read.

use std::path::Path;

use drover_proto::{ErrorCode, v1::Problem};

use super::public;
use crate::task::Task;

pub(crate) fn refusal(what: impl std::fmt::Display) -> Problem {
    let why = format!(
        "only some users of this machine may read {what}; that needs the class `look-private`, \
         which a look asks for with `private`"
    );
    Problem::new(ErrorCode::Private, why)
}

/// Call it before anything is read at the path, so that no other error tells what is there.
pub(crate) fn check_route(task: &Task, asked: &Path) -> Result<(), Problem> {
    if task.may_read_private() || public::can_reach(asked) {
        Ok(())
    } else {
        Err(refusal(asked.display()))
    }
}
