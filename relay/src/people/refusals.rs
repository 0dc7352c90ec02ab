//! Keeps strangers from filling the disk with refused sign-ins.

use std::sync::{Mutex, PoisonError};

const PERIOD_MS: u64 = 3_600_000;
const MAX_IN_PERIOD: u32 = 100;

#[derive(Default)]
pub(super) struct Refusals(Mutex<RefusalCounts>);

#[derive(Default)]
struct RefusalCounts {
    period: u64,
    recorded: u32,
    left_out: u64,
}

impl Refusals {
    /// Returns `None` if this one is to be left out, and otherwise what its entry must say of those
    /// that are.
    pub(super) fn admit(&self, now_ms: u64) -> Option<String> {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if counts.period != now_ms / PERIOD_MS {
            counts.period = now_ms / PERIOD_MS;
            counts.recorded = 0;
        }
        if counts.recorded == MAX_IN_PERIOD {
            counts.left_out += 1;
            return None;
        }
        counts.recorded += 1;
        Some(match std::mem::take(&mut counts.left_out) {
            0 if counts.recorded == MAX_IN_PERIOD => {
                "; further refusals in this hour are only counted".to_owned()
            }
            0 => String::new(),
            count => format!("; {count} before it were only counted"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_off_and_then_counted() {
        let refusals = Refusals::default();
        let recorded: Vec<String> = (0..250)
            .filter_map(|now_ms| refusals.admit(now_ms))
            .collect();
        assert!(
            recorded.len() == 100
                && recorded[98].is_empty()
                && recorded[99].contains("only counted")
        );
        assert_eq!(
            refusals.admit(PERIOD_MS).unwrap(),
            "; 150 before it were only counted"
        );
    }
}
