//! The system's log.

use std::time::Duration;

use drover_proto::v1::Problem;
use serde::Serialize;

use crate::program::DEFAULT_TIMEOUT;

#[derive(Serialize)]
pub struct LogEntry {
    /// This is RFC 3339 in UTC, with microseconds, so that it sorts as text.
    pub time: String,
    pub source: String,
    pub priority: &'static str,
    pub message: String,
    /// Where it is in the log, for [`SystemLog::follow`] to go on from.
    #[serde(skip)]
    pub cursor: String,
}

#[derive(Default)]
pub struct LogQuery<'a> {
    pub service: Option<&'a str>,
    pub since: Option<Duration>,
}

/// Each way to read ends early once `stop` returns true, which another thread may ask, or once
/// `each` returns false.
pub trait SystemLog: Sync {
    /// What messages call the program that reads it.
    fn reader_name(&self) -> &'static str;

    /// Whether this process may read more than what its own user has logged.
    fn is_readable(&self) -> bool;

    /// Gives `each` the entries from the newest back.
    fn backwards(
        &self,
        query: &LogQuery<'_>,
        stop: &(dyn Fn() -> bool + Sync),
        each: &mut dyn FnMut(LogEntry) -> bool,
    ) -> Result<(), Problem>;

    /// Gives `each` the entries after `cursor`, or from now on, as they are written.
    fn follow(
        &self,
        query: &LogQuery<'_>,
        cursor: Option<&str>,
        stop: &(dyn Fn() -> bool + Sync),
        each: &mut dyn FnMut(LogEntry) -> bool,
    ) -> Result<(), Problem>;

    /// Returns a service's newest entries, oldest first.
    fn last_of(&self, service: &str, count: usize) -> Vec<LogEntry> {
        let query = LogQuery {
            service: Some(service),
            since: None,
        };
        let started = std::time::Instant::now();
        let mut entries = Vec::new();
        // These entries only add to another answer, so what cannot be read is left out.
        let _ = self.backwards(
            &query,
            &|| started.elapsed() > DEFAULT_TIMEOUT,
            &mut |entry| {
                entries.push(entry);
                entries.len() < count
            },
        );
        entries.reverse();
        entries
    }
}
