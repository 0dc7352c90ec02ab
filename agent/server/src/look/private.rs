//! Holds a job without the class `look-private` to what every user of this machine may read.

use std::path::Path;

use drover_proto::{ErrorCode, v1::Problem};
use serde_json::Value;

use crate::{files::public, task::Task};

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

/// Leaves out the backups of what is in a private folder, and the sizes of the others, which may
/// have been private.
pub(super) fn limit_backups(task: &Task, mut value: Value) -> Value {
    if !task.may_read_private()
        && let Some(rows) = value["backups"].as_array_mut()
    {
        rows.retain(|row| {
            row["path"]
                .as_str()
                .is_some_and(|path| public::can_list(Path::new(path)))
        });
        for row in rows {
            row["size_bytes"] = Value::Null;
        }
    }
    value
}
