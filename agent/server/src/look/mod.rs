//! Looks: fixed ways to read a server, with structured answers.

mod logs;
mod paths;

use std::path::Path;

use drover_ops::operations::{Call, look::Look};
use drover_platform::{current, machine};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use serde_json::{Value, json};

use crate::{
    files::{private, public},
    task::{Task, outcome_of},
};

const MAX_PROCESSES: usize = 500;
const SERVICE_LOG_LINES: usize = 20;

pub(crate) fn serve(task: &Task, call: &Call) -> Report {
    report(
        call.parse::<Look>()
            .and_then(|look| look.check().and_then(|()| read(task, &look))),
    )
}

pub(crate) fn drift(task: &Task) -> Report {
    report(crate::change::drift(task))
}

fn report(read: Result<Value, Problem>) -> Report {
    match read {
        Ok(value) => Report {
            value: value.to_string(),
            ..Report::of(Outcome::Succeeded)
        },
        Err(problem) => Report::with_problem(outcome_of(&problem), problem),
    }
}

fn read(task: &Task, look: &Look) -> Result<Value, Problem> {
    let argument = look.argument.as_deref();
    let wanted =
        |name: &str| argument.is_none_or(|part| name.to_lowercase().contains(&part.to_lowercase()));
    Ok(match (look.at.as_str(), argument) {
        ("system", _) => json!(machine::summary()),
        ("disks", _) => json!({"disks": machine::disks()}),
        ("ports", _) => json!({"ports": machine::ports()}),
        ("processes", _) => {
            let mut processes = machine::processes();
            processes.retain(|process| wanted(&process.name));
            let count = processes.len();
            json!({"processes": processes[..count.min(MAX_PROCESSES)], "count": count})
        }
        ("software", _) => {
            let mut installed = current::installed_packages()?;
            installed.retain(|package| wanted(&package.name));
            json!({"software": installed})
        }
        ("services", name) => services(task, name)?,
        ("backups", path) => {
            if let Some(path) = path {
                private::check_route(task, path.as_ref())?;
            }
            limit_backups(task, crate::change::backups(task, path)?)
        }
        ("logs", _) if !task.may_read_private() => return Err(private::refusal("the journal")),
        ("logs", _) => logs::read(task, look)?,
        ("file", Some(path)) => paths::file(task, path.as_ref())?,
        ("folder", Some(path)) => paths::folder(task, path.as_ref(), look)?,
        (other, _) => {
            return Err(Problem::new(
                ErrorCode::Unsupported,
                format!("this node cannot look at `{other}`"),
            ));
        }
    })
}

/// Leaves out the backups of what is in a private folder, and the sizes of the others, which may
/// have been private.
fn limit_backups(task: &Task, mut value: Value) -> Value {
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

fn services(task: &Task, name: Option<&str>) -> Result<Value, Problem> {
    if let Some(manager) = current::read_only_services() {
        let mut services = manager.list()?;
        services.retain(|service| name.is_none_or(|name| service.name == name));
        return Ok(json!({"services": services}));
    }
    let Some(name) = name else {
        return Ok(json!({"services": task.services.list()?}));
    };
    let service = task.services.existing(name)?;
    let logs = if task.may_read_private() {
        current::system_log().last_of(&service.name, SERVICE_LOG_LINES)
    } else {
        Vec::new()
    };
    let row = json!({
        "name": service.name,
        "active": service.activity_label,
        "state": service.daemon_label,
        "boot": service.boot_state,
        "pid": service.main_pid,
        "description": service.description,
    });
    Ok(json!({"services": [row], "logs": logs}))
}
