//! Wall-clock time as it crosses the wire, and durations as people type them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::limits::MAX_DURATION;

pub fn unix_ms() -> u64 {
    millis(
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default(),
    )
}

/// Writes a time such as `2030-01-31T12:00:00.000Z`.
pub fn iso(unix_ms: u64) -> String {
    // The format ends with the year 9999.
    humantime::format_rfc3339_millis(
        UNIX_EPOCH + Duration::from_millis(unix_ms.min(253_402_300_799_000)),
    )
    .to_string()
}

pub const fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

/// Reads `90s`, `1h30m` or a bare number of seconds. Zero is refused: tools disagree on what it
/// means.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let bare = text
        .parse::<f64>()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    // To humantime a capital M is a month, which nobody who types `5M` here means.
    match bare.map_or_else(|| humantime::parse_duration(&text.to_lowercase()), Ok) {
        Ok(duration) if duration < Duration::from_millis(1) => {
            Err("the duration must be more than zero".into())
        }
        Ok(duration) if duration > MAX_DURATION => {
            Err(format!("the longest duration is {}", rough(MAX_DURATION)))
        }
        Ok(duration) => Ok(duration),
        Err(_) => Err("write a duration such as 30s, 5m or 1h30m".into()),
    }
}

/// A duration in its largest fitting unit, such as `20m`.
pub fn rough(duration: Duration) -> String {
    match duration.as_secs_f64().round() as u64 {
        _ if duration < Duration::from_secs(1) => format!("{}ms", duration.as_millis()),
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{}h", (seconds + 1800) / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for (text, ms) in [
            ("2", 2000),
            ("0.5", 500),
            ("1h30m", 5_400_000),
            ("5M", 300_000),
            ("250ms", 250),
        ] {
            assert_eq!(
                parse_duration(text),
                Ok(Duration::from_millis(ms)),
                "{text}"
            );
        }
        for text in ["", "0", "0s", "-1", "soon", "NaN", "1e300", "100years"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
