//! Times in parameters.

use crate::error::{Error, Result, excerpt};

/// Reads a time in ISO 8601 or in Unix milliseconds, and returns it in the latter.
pub fn parse_time(text: &str) -> Result<i64> {
    if let Ok(ms) = text.parse() {
        return Ok(ms);
    }
    match text.parse::<jiff::Timestamp>() {
        Ok(time) => Ok(time.as_millisecond()),
        Err(_) => Err(Error::invalid(format!(
            "{:?} is no time; write it like 2030-01-31T12:00:00Z",
            excerpt(text)
        ))),
    }
}
