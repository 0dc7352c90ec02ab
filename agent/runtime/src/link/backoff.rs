//! How long to wait before linking again.

use std::time::Duration;

const FIRST_CEILING: Duration = Duration::from_secs(1);
const LAST_CEILING: Duration = Duration::from_secs(10);

/// Full jitter: every wait, the first too, is drawn evenly from zero up to a ceiling that
/// doubles. A fleet that lost its relay at one moment thus returns spread out.
pub(super) fn wait(failures: u32, random: u32) -> Duration {
    let ceiling = FIRST_CEILING
        .saturating_mul(1 << failures.min(16))
        .min(LAST_CEILING);
    ceiling.mul_f64(f64::from(random) / f64::from(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_span_from_zero_to_a_ceiling_that_doubles_and_stops() {
        for (failures, ceiling) in [(0, 1), (1, 2), (3, 8), (4, 10), (u32::MAX, 10)] {
            assert_eq!(wait(failures, 0), Duration::ZERO);
            assert_eq!(wait(failures, u32::MAX), Duration::from_secs(ceiling));
        }
        assert_eq!(wait(0, u32::MAX / 2 + 1).as_millis(), 500);
    }
}
