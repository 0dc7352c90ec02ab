//! The newest entries of the system's log, and then perhaps each new one.

use std::time::Instant;

use drover_ops::operations::look::{DEFAULT_LOG_ENTRIES, Look};
use drover_platform::{
    current,
    log::{LogEntry, LogQuery},
    program::DEFAULT_TIMEOUT,
};
use drover_proto::{ErrorCode, time::parse_duration, v1::Problem};
use serde_json::{Value, json};

use super::log_filter::LogFilter;
use crate::task::Task;

pub(super) fn read(task: &Task, look: &Look) -> Result<Value, Problem> {
    let mut filter = LogFilter::new(task, look.grep.as_deref())?;
    // The log knows a service only by its main name, and still knows one that has been removed.
    let service = look
        .argument
        .as_deref()
        .map(|name| task.services.existing(name));
    let query = LogQuery {
        service: match &service {
            Some(Ok(service)) => Some(&service.name),
            _ => look.argument.as_deref(),
        },
        since: look
            .since
            .as_deref()
            .map(parse_duration)
            .transpose()
            .map_err(Problem::invalid)?,
    };
    let log = current::system_log();
    let wanted = look.lines.unwrap_or(DEFAULT_LOG_ENTRIES) as usize;
    let started = Instant::now();
    let is_late = || started.elapsed() > DEFAULT_TIMEOUT;
    let is_cancelled = || task.check_cancel().is_err();
    let mut entries = Vec::new();
    let mut newest = None;
    log.backwards(&query, &|| is_late() || is_cancelled(), &mut |entry| {
        newest.get_or_insert_with(|| entry.cursor.clone());
        entries.extend(passed(&mut filter, entry));
        entries.len() < wanted
    })?;
    task.check_cancel()?;
    entries.reverse();
    if newest.is_none()
        && let Some(Err(unknown)) = &service
    {
        let mut problem = unknown.clone();
        if problem.code() == ErrorCode::NoSuchService {
            problem.message += ", and a file needs its absolute path";
        }
        return Err(problem);
    }
    if !look.follow {
        return Ok(json!({
            "logs": entries,
            // The search ran out of time before it reached the log's start.
            "incomplete": is_late(),
            "own_entries_only": !log.is_readable(),
        }));
    }
    for entry in entries {
        print_entry(task, &entry);
    }
    log.follow(&query, newest.as_deref(), &is_cancelled, &mut |entry| {
        if let Some(entry) = passed(&mut filter, entry) {
            print_entry(task, &entry);
        }
        true
    })?;
    task.check_cancel()?;
    let why = format!("{} ended by itself; look again", log.reader_name());
    Err(Problem::new(ErrorCode::ProgramFailed, why))
}

fn print_entry(task: &Task, entry: &LogEntry) {
    task.agent.print(format!("{}\n", json!(entry)).as_bytes());
}

fn passed(filter: &mut LogFilter, entry: LogEntry) -> Option<LogEntry> {
    let message = filter.pass(&entry.message)?;
    Some(LogEntry { message, ..entry })
}
