//! The system's log.

use std::{
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    process::Stdio,
    time::{Duration, UNIX_EPOCH},
};

use drover_proto::{ErrorCode, v1::Problem};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Group, Pid, geteuid, getgroups},
};
use serde::Serialize;
use serde_json::Value;

use super::{program::Program, systemd};
use crate::task::poll;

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

#[derive(Serialize)]
pub(crate) struct Entry {
    /// RFC 3339 in UTC, with microseconds, so that it sorts as text.
    pub time: String,
    pub source: String,
    pub priority: &'static str,
    pub message: String,
    #[serde(skip)]
    pub cursor: String,
}

#[derive(Default)]
pub(crate) struct Query<'a> {
    pub service: Option<&'a str>,
    pub since: Option<Duration>,
}

impl Query<'_> {
    /// Gives `each` the entries from the newest back, for as long as it returns true.
    pub(crate) fn backwards(
        &self,
        stop: &(dyn Fn() -> bool + Sync),
        each: impl FnMut(Entry) -> bool,
    ) -> Result<(), Problem> {
        let since = self
            .since
            .map(|since| format!("--since=-{}ms", since.as_millis()));
        self.read(
            ["--reverse".to_owned()].into_iter().chain(since),
            stop,
            each,
        )
    }

    /// Gives `each` the entries after `cursor`, or from now on, as they are written.
    pub(crate) fn follow(
        &self,
        cursor: Option<&str>,
        stop: &(dyn Fn() -> bool + Sync),
        each: impl FnMut(Entry) -> bool,
    ) -> Result<(), Problem> {
        let start = cursor.map_or(vec!["--lines=0".to_owned()], |cursor| {
            vec![format!("--after-cursor={cursor}"), "--no-tail".to_owned()]
        });
        self.read(["--follow".to_owned()].into_iter().chain(start), stop, each)
    }

    fn read(
        &self,
        flags: impl Iterator<Item = String>,
        stop: &(dyn Fn() -> bool + Sync),
        mut each: impl FnMut(Entry) -> bool,
    ) -> Result<(), Problem> {
        systemd::require()?;
        let failed = |error: std::io::Error| {
            Problem::new(
                ErrorCode::ProgramFailed,
                format!("cannot run journalctl: {error}"),
            )
        };
        let fixed = [
            "--no-pager",
            "--quiet",
            "--all",
            "--output=json",
            "--output-fields=MESSAGE,PRIORITY,SYSLOG_IDENTIFIER,_COMM",
        ];
        let mut command = Program::new("journalctl", fixed).command;
        command
            .args(flags)
            .args(self.service.map(|service| format!("--unit={service}")));
        let mut child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(failed)?;
        let (pid, lines) = (
            Pid::from_raw(child.id() as i32),
            child.stdout.take().map(BufReader::new),
        );
        let finished = std::sync::OnceLock::new();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                poll(Duration::MAX, || {
                    (finished.get().is_some() || stop()).then_some(())
                });
                // Not yet waited for, so the id is still its own.
                if finished.get() != Some(&true) {
                    let _ = kill(pid, Signal::SIGKILL);
                }
            });
            let mut entries = lines
                .into_iter()
                .flat_map(BufRead::lines)
                .map_while(Result::ok)
                .filter_map(|line| entry(&line));
            finished.get_or_init(|| entries.all(&mut each));
        });
        let output = child.wait_with_output().map_err(failed)?;
        match output.status.code() {
            // Having no journal that it may open is a failure to journalctl.
            Some(1..) if is_readable() => Err(Problem::new(
                ErrorCode::ProgramFailed,
                format!(
                    "journalctl: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                ),
            )),
            _ => Ok(()),
        }
    }
}

fn entry(line: &str) -> Option<Entry> {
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
    Some(Entry {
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

/// A service's newest entries, oldest first. What cannot be read is left out.
pub(crate) fn last_of(service: &str, count: usize) -> Vec<Entry> {
    let (mut entries, started) = (Vec::new(), std::time::Instant::now());
    drop(
        Query {
            service: Some(service),
            since: None,
        }
        .backwards(
            &|| started.elapsed() > super::program::DEFAULT_TIMEOUT,
            |entry| {
                entries.push(entry);
                entries.len() < count
            },
        ),
    );
    entries.reverse();
    entries
}

/// Others see only what they have logged themselves.
pub(crate) fn is_readable() -> bool {
    let own = getgroups().unwrap_or_default();
    let is_member = |name: &str| {
        Group::from_name(name)
            .ok()
            .flatten()
            .is_some_and(|group| own.contains(&group.gid))
    };
    geteuid().is_root()
        || ["systemd-journal", "adm", "wheel"]
            .into_iter()
            .any(is_member)
}
