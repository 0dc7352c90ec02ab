//! Looks: fixed ways to read a server, with structured answers.

mod lines;
mod log_file;
mod log_filter;
mod logs;
mod paths;

use std::path::Path;

use drover_ops::operations::look::{Look, Subject};
use drover_platform::{current, machine};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use serde_json::{Value, json};

use crate::{
    change,
    files::{private, public},
    task::{Task, report_untouched},
};

const MAX_PROCESSES: usize = 500;
const SERVICE_LOG_LINES: usize = 20;

pub(crate) fn serve(task: &Task, look: &Look) -> Report {
    report(look.check().and_then(|()| read(task, look)))
}

pub(crate) fn drift(task: &Task) -> Report {
    report(change::report_drift(task))
}

fn report(read: Result<Value, Problem>) -> Report {
    match read {
        Ok(value) => Report {
            value: value.to_string(),
            ..Report::of(Outcome::Succeeded)
        },
        Err(problem) => report_untouched(problem),
    }
}

fn read(task: &Task, look: &Look) -> Result<Value, Problem> {
    let Some(subject) = look.subject() else {
        let why = format!("this node cannot look at `{}`", look.at);
        return Err(Problem::new(ErrorCode::Unsupported, why));
    };
    let argument = look.argument.as_deref();
    // The look's check has made sure that a file and a folder have their path.
    let path = Path::new(argument.unwrap_or_default());
    match subject {
        Subject::System => Ok(json!(machine::summary())),
        Subject::Disks => Ok(json!({"disks": machine::disks()})),
        Subject::Ports => Ok(json!({"ports": machine::ports()})),
        Subject::Processes => Ok(processes(argument)),
        Subject::Software => software(argument),
        Subject::Services if look.failed => failed_services(task),
        Subject::Services => services(task, argument),
        Subject::Backups => backups(task, argument),
        Subject::Logs if !task.may_read_private() => Err(private::refusal("its logs")),
        Subject::Logs if look.log_file().is_some() => log_file::read(task, path, look),
        Subject::Logs => logs::read(task, look),
        Subject::File => paths::file(task, path),
        Subject::Folder => paths::folder(task, path, look),
    }
}

fn passes(filter: Option<&str>, name: &str) -> bool {
    filter.is_none_or(|part| name.to_lowercase().contains(&part.to_lowercase()))
}

fn processes(filter: Option<&str>) -> Value {
    let mut processes = machine::processes();
    processes.retain(|process| passes(filter, &process.name));
    let count = processes.len();
    processes.truncate(MAX_PROCESSES);
    json!({"processes": processes, "count": count})
}

fn software(filter: Option<&str>) -> Result<Value, Problem> {
    let mut installed = current::installed_packages()?;
    installed.retain(|package| passes(filter, &package.name));
    Ok(json!({"software": installed}))
}

fn backups(task: &Task, path: Option<&str>) -> Result<Value, Problem> {
    if let Some(path) = path {
        private::check_route(task, path.as_ref())?;
    }
    Ok(limit_backups(task, change::list_backups(task, path)))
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

fn failed_services(task: &Task) -> Result<Value, Problem> {
    let failed = match current::read_only_services() {
        Some(manager) => manager.list_failed()?,
        None => task.services.list_failed()?,
    };
    Ok(json!({"services": failed}))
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
