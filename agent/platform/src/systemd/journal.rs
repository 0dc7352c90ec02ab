//! The journal, through `journalctl`.

use std::{
    io,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    process::{Child, Stdio},
    time::{Duration, UNIX_EPOCH},
};

use drover_proto::{ErrorCode, v1::Problem};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Group, Pid, geteuid, getgroups},
};
use serde_json::Value;

use super::systemctl::require_booted;
use crate::{
    log::{LogEntry, LogQuery, SystemLog},
    program::Program,
    wait::poll,
};

const PRIORITIES: [&str; 8] = [
    "emergency",
    "alert",
    "critical",
    "error",
    "warning",
    "notice",
    "info",
    "debug",
];

const FIXED_FLAGS: [&str; 5] = [
    "--no-pager",
    "--quiet",
    "--all",
    "--output=json",
    "--output-fields=MESSAGE,PRIORITY,SYSLOG_IDENTIFIER,_COMM",
];
/// The members of these may read every entry.
const READER_GROUPS: [&str; 3] = ["systemd-journal", "adm", "wheel"];

pub(crate) struct Journal;

impl SystemLog for Journal {
    fn reader_name(&self) -> &'static str {
        "journalctl"
    }

    fn is_readable(&self) -> bool {
        let own = getgroups().unwrap_or_default();
        let is_member = |name: &str| match Group::from_name(name) {
            Ok(Some(group)) => own.contains(&group.gid),
            _ => false,
        };
        geteuid().is_root() || READER_GROUPS.into_iter().any(is_member)
    }

    fn backwards(
        &self,
        query: &LogQuery<'_>,
        stop: &(dyn Fn() -> bool + Sync),
        each: &mut dyn FnMut(LogEntry) -> bool,
    ) -> Result<(), Problem> {
        let mut flags = vec!["--reverse".to_owned()];
        if let Some(since) = query.since {
            flags.push(format!("--since=-{}ms", since.as_millis()));
        }
        read(query, flags, stop, each)
    }

    fn follow(
        &self,
        query: &LogQuery<'_>,
        cursor: Option<&str>,
        stop: &(dyn Fn() -> bool + Sync),
        each: &mut dyn FnMut(LogEntry) -> bool,
    ) -> Result<(), Problem> {
        let mut flags = vec!["--follow".to_owned()];
        match cursor {
            Some(cursor) => {
                flags.extend([format!("--after-cursor={cursor}"), "--no-tail".to_owned()])
            }
            None => flags.push("--lines=0".to_owned()),
        }
        read(query, flags, stop, each)
    }
}

fn read(
    query: &LogQuery<'_>,
    flags: Vec<String>,
    stop: &(dyn Fn() -> bool + Sync),
    each: &mut dyn FnMut(LogEntry) -> bool,
) -> Result<(), Problem> {
    require_booted()?;
    let mut child = Program::new("journalctl", FIXED_FLAGS)
        .command
        .args(flags)
        .args(query.service.map(|service| format!("--unit={service}")))
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(cannot_run)?;
    pass_entries_on(&mut child, stop, each);
    let output = child.wait_with_output().map_err(cannot_run)?;
    // Having no journal that it may open is a failure to journalctl, but not here.
    if matches!(output.status.code(), Some(1..)) && Journal.is_readable() {
        let why = format!(
            "journalctl: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        return Err(Problem::new(ErrorCode::ProgramFailed, why));
    }
    Ok(())
}

/// Kills journalctl unless all of its output has been read.
fn pass_entries_on(
    child: &mut Child,
    stop: &(dyn Fn() -> bool + Sync),
    each: &mut dyn FnMut(LogEntry) -> bool,
) {
    let pid = Pid::from_raw(child.id() as i32);
    let stdout = child.stdout.take().map(BufReader::new);
    let read_all = std::sync::OnceLock::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            poll(Duration::MAX, || {
                (read_all.get().is_some() || stop()).then_some(())
            });
            if read_all.get() != Some(&true) {
                // It has not been waited for, so the id is still its own, and this cannot fail.
                let _ = kill(pid, Signal::SIGKILL);
            }
        });
        let lines = stdout
            .into_iter()
            .flat_map(BufRead::lines)
            .map_while(Result::ok);
        read_all.get_or_init(|| lines.filter_map(|line| parse_entry(&line)).all(each));
    });
}

fn cannot_run(error: io::Error) -> Problem {
    Problem::new(
        ErrorCode::ProgramFailed,
        format!("cannot run journalctl: {error}"),
    )
}

fn parse_entry(line: &str) -> Option<LogEntry> {
    let fields: Value = line.parse().ok()?;
    // A field that is not UTF-8 comes as a list of bytes.
    let text = |name: &str| match &fields[name] {
        Value::Array(bytes) => Some(
            String::from_utf8_lossy(
                &bytes
                    .iter()
                    .filter_map(Value::as_u64)
                    .map(|byte| byte as u8)
                    .collect::<Vec<_>>(),
            )
            .into_owned(),
        ),
        other => other.as_str().map(str::to_owned),
    };
    let written = UNIX_EPOCH + Duration::from_micros(text("__REALTIME_TIMESTAMP")?.parse().ok()?);
    Some(LogEntry {
        time: humantime::format_rfc3339_micros(written).to_string(),
        source: text("SYSLOG_IDENTIFIER")
            .or_else(|| text("_COMM"))
            .unwrap_or_default(),
        priority: text("PRIORITY")
            .and_then(|number| PRIORITIES.get(number.parse::<usize>().ok()?))
            .unwrap_or(&"info"),
        message: text("MESSAGE").unwrap_or_default(),
        cursor: text("__CURSOR")?,
    })
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_message_that_is_not_text_is_still_shown() {
        let line = r#"{"__REALTIME_TIMESTAMP":"1500000","__CURSOR":"c","_COMM":"app","PRIORITY":"3",
                       "MESSAGE":[104,105,255]}"#;
        let entry = parse_entry(line).unwrap();
        assert_eq!(entry.time, "1970-01-01T00:00:01.500000Z");
        assert_eq!(entry.source, "app");
        assert_eq!(entry.priority, "error");
        assert_eq!(entry.message, "hi\u{fffd}");
    }
}
