//! Looks: fixed ways to read a server, with structured answers.

mod logs;
mod paths;
pub(crate) mod private;

use drover_ops::operations::{Call, look::Look};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use serde_json::{Value, json};

use crate::{
    system::{journal, openrc, proc, software, systemd, systemd::Unit},
    task::Task,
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

/// For a problem that came before anything was changed.
pub(crate) fn outcome_of(problem: &Problem) -> Outcome {
    match problem.code() {
        ErrorCode::Unsupported
        | ErrorCode::SecretFile
        | ErrorCode::OwnData
        | ErrorCode::StalePreview
        | ErrorCode::Protected
        | ErrorCode::NoBackup => Outcome::Refused,
        ErrorCode::Private => Outcome::Refused,
        ErrorCode::Cancelled => Outcome::Cancelled,
        ErrorCode::TimedOut => Outcome::TimedOut,
        _ => Outcome::Failed,
    }
}

fn read(task: &Task, look: &Look) -> Result<Value, Problem> {
    let argument = look.argument.as_deref();
    let wanted =
        |name: &str| argument.is_none_or(|part| name.to_lowercase().contains(&part.to_lowercase()));
    Ok(match (look.at.as_str(), argument) {
        ("system", _) => proc::system(),
        ("disks", _) => json!({"disks": proc::disks()}),
        ("ports", _) => json!({"ports": proc::ports()}),
        ("processes", _) => {
            let mut processes = proc::processes();
            processes.retain(|process| process["name"].as_str().is_some_and(wanted));
            let count = processes.len();
            json!({"processes": processes[..count.min(MAX_PROCESSES)], "count": count})
        }
        ("software", _) => {
            let installed = software::installed()?
                .into_iter()
                .filter(|(name, _)| wanted(name));
            json!({"software": installed.map(|(name, version)| json!({"name": name, "version": version})).collect::<Vec<_>>()})
        }
        ("services", name) if openrc::is_present() => {
            let mut services = openrc::list_services()?;
            services.retain(|service| name.is_none_or(|name| service["name"] == name));
            json!({"services": services})
        }
        ("services", None) => json!({"services": systemd::list_services()?}),
        ("services", Some(name)) => {
            let unit = crate::change::existing_unit(name)?;
            let logs = if task.may_read_private() {
                journal::last_of(unit.id(), SERVICE_LOG_LINES)
            } else {
                Vec::new()
            };
            json!({"services": [Unit::describe(&unit)], "logs": logs})
        }
        ("backups", path) => {
            if let Some(path) = path {
                private::check_route(task, path.as_ref())?;
            }
            private::limit_backups(task, crate::change::backups(task, path)?)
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
