//! Holds a job without the class `look-private` to what every user of this machine may read.

use std::path::Path;

use drover_proto::v1::Problem;
use serde_json::Value;

use crate::{
    files::{Place, public},
    task::Task,
};

pub(crate) const PRIVATE: &str = "private";

pub(crate) fn refusal(what: impl std::fmt::Display) -> Problem {
    let why = format!(
        "only some users of this machine may read {what}; that needs the class `look-private`, which a look asks for with `private`"
    );
    Problem::new(PRIVATE, why)
}

/// Call it before anything is read at the path, so that no other error tells what is there.
pub(crate) fn check_route(task: &Task, asked: &Path) -> Result<(), Problem> {
    if task.may_read_private() || public::can_reach(asked) { Ok(()) } else { Err(refusal(asked.display())) }
}

/// Leaves out the backups of what is in a private folder, and the sizes of the others, which may have been private.
pub(super) fn limit_backups(task: &Task, mut value: Value) -> Value {
    if !task.may_read_private()
        && let Some(rows) = value["backups"].as_array_mut()
    {
        rows.retain(|row| row["path"].as_str().is_some_and(|path| public::can_list(Path::new(path))));
        for row in rows {
            row["size_bytes"] = Value::Null;
        }
    }
    value
}

/// Drift in a private file is still reported, but without its diff, and in a private folder without its name.
pub(super) fn limit_drift(task: &Task, mut value: Value) -> Value {
    if task.may_read_private() {
        return value;
    }
    for row in value["drift"].as_array_mut().into_iter().flatten().filter(|row| row["kind"] == "file") {
        let name = row["name"].as_str().unwrap_or_default().to_owned();
        if !public::can_list(Path::new(&name)) {
            row["name"] = "(in a private folder)".into();
            row["differences"] = vec!["not shown without the class `look-private`"].into();
            row["diff"] = "".into();
        } else if !is_public_file(Path::new(&name)) || row["differences"] != Value::from(vec!["content"]) {
            // If its mode has changed too, the old side of the diff may have been private.
            row["diff"] = "".into();
        }
    }
    value
}

fn is_public_file(path: &Path) -> bool {
    Place::exactly(path).is_ok_and(|place| public::can_read(&place, &public::peek(&place)))
}
