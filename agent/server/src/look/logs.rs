//! The newest log entries, and then perhaps each new one.

use std::time::Instant;

use drover_ops::{
    mask::CUT_MARK,
    operations::look::{DEFAULT_LOG_ENTRIES, Look},
};
use drover_proto::{ErrorCode, time::parse_duration, v1::Problem};
use regex_lite::RegexBuilder;
use serde_json::{Value, json};

use crate::{
    change::existing_unit,
    masks::LatestMasks,
    system::{
        journal::{self, Entry, Query},
        program::DEFAULT_TIMEOUT,
    },
    task::Task,
};

const MAX_MESSAGE_BYTES: usize = 8 << 10;

pub(super) fn read(task: &Task, look: &Look) -> Result<Value, Problem> {
    // As with journalctl, a pattern in lower case matches either case.
    let build = |pattern: &str| {
        RegexBuilder::new(pattern)
            .case_insensitive(pattern == pattern.to_lowercase())
            .build()
    };
    let grep = look
        .grep
        .as_deref()
        .map(build)
        .transpose()
        .map_err(|error| Problem::invalid(format!("--grep: {error}")))?;
    // Masked first, or a pattern could spell a secret out letter by letter.
    let mut masks = LatestMasks::load(task.dir())
        .map_err(|error| Problem::new(ErrorCode::CannotStart, error))?;
    let mut wanted = |entry: Entry| {
        let mut message = masks.get().text(&entry.message);
        let matches = grep.as_ref().is_none_or(|grep| grep.is_match(&message));
        if message.len() > MAX_MESSAGE_BYTES {
            message = format!(
                "{}{CUT_MARK}",
                &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]
            );
        }
        matches.then_some(Entry { message, ..entry })
    };
    // The journal knows a unit only by its main name, and still knows one that has been removed.
    let unit = look.argument.as_deref().map(existing_unit);
    let query = Query {
        service: match &unit {
            Some(Ok(unit)) => Some(unit.id()),
            _ => look.argument.as_deref(),
        },
        since: look
            .since
            .as_deref()
            .and_then(|text| parse_duration(text).ok()),
    };
    let (mut entries, mut newest, started) = (Vec::new(), None, Instant::now());
    let cancelled = || task.check_cancel().is_err();
    query.backwards(
        &|| started.elapsed() > DEFAULT_TIMEOUT || cancelled(),
        |entry| {
            newest.get_or_insert_with(|| entry.cursor.clone());
            entries.extend(wanted(entry));
            entries.len() < look.lines.unwrap_or(DEFAULT_LOG_ENTRIES) as usize
        },
    )?;
    task.check_cancel()?;
    entries.reverse();
    if let (Some(Err(unknown)), None) = (&unit, &newest) {
        return Err(unknown.clone());
    }
    if !look.follow {
        // The search ran out of time before it reached the log's start.
        return Ok(
            json!({"logs": entries, "incomplete": started.elapsed() > DEFAULT_TIMEOUT, "own_entries_only": !journal::is_readable()}),
        );
    }
    let print = |entry: Entry| task.agent.print(format!("{}\n", json!(entry)).as_bytes());
    entries.into_iter().for_each(print);
    query.follow(newest.as_deref(), &cancelled, |entry| {
        wanted(entry).into_iter().for_each(print);
        true
    })?;
    task.check_cancel().and(Err(Problem::new(
        ErrorCode::ProgramFailed,
        "journalctl ended by itself; look again",
    )))
}
