//! The replies that list a log's entries.

use serde_json::{Value, json};

use super::time::parse_time;
use crate::{error::Result, tab::logs::Ring};

/// Reads a `since`, and returns it in Unix milliseconds.
pub fn since_ms(since: Option<&str>) -> Result<u64> {
    match since {
        Some(time) => Ok(parse_time(time)?.max(0) as u64),
        None => Ok(0),
    }
}

/// Lists the last of the entries under `key`. They come from `log`, oldest first.
pub fn newest<T>(
    key: &str,
    log: &Ring<T>,
    entries: impl Iterator<Item = Value>,
    limit: u64,
) -> Value {
    let mut entries: Vec<Value> = entries.collect();
    let left_out = (entries.len() as u64).saturating_sub(limit) as usize;
    entries.drain(..left_out);
    json!({
        "count": entries.len(), key: entries, "hasMore": left_out > 0,
        "dropped": log.has_dropped(),
    })
}
