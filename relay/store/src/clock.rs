//! The relay's time. It follows the machine's clock, and remembers where that jumped ahead.
//!
//! A clock that is wrongly ahead looks just like a long stop. So neither counts towards the age at
//! which anything is deleted. Expiries do follow it, since refusing a credential loses nothing.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use drover_proto::time::{iso, millis, rough, unix_ms};
use serde::{Deserialize, Serialize};

use crate::store::Store;

const FILE: &str = "clock.json";
/// A smaller difference from the machine's clock is let be, so that time does not run backwards for
/// nothing.
const SMALLEST_STEP: Duration = Duration::from_secs(1);
/// This is well above the interval at which the time is stored.
const SMALLEST_JUMP: Duration = Duration::from_secs(3600);
/// A relay on a laptop is stopped for a night without anything being wrong.
const SMALLEST_NAMED_JUMP: Duration = Duration::from_secs(20 * 3600);
const NAMED_FOR: Duration = Duration::from_secs(86_400);
const MAX_JUMPS: usize = 256;

/// Clones share one clock.
#[derive(Clone)]
pub struct Clock(Arc<Mutex<Reading>>);

struct Reading {
    /// The machine's clock showed `anchor_ms` at `anchor`.
    anchor_ms: u64,
    anchor: Instant,
    /// The sum of the steps that [`Clock::take_step`] has yet to give.
    step_ms: i64,
    jumps: Jumps,
}

/// The jumps are in order, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Jumps(Vec<Jump>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Jump {
    from_ms: u64,
    to_ms: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredClock {
    seen_ms: u64,
    jumps: Jumps,
}

impl Clock {
    pub async fn load(store: &Store) -> anyhow::Result<Self> {
        let (seen_ms, mut jumps) = match store.json_file::<StoredClock>(FILE).await? {
            Some(stored) => (Some(stored.seen_ms), stored.jumps),
            None => (store.last_audit_time().await?, Jumps::default()),
        };
        let anchor_ms = unix_ms();
        let anchor = Instant::now();
        jumps.note(seen_ms.unwrap_or(anchor_ms), anchor_ms);
        Ok(Self(Arc::new(Mutex::new(Reading {
            anchor_ms,
            anchor,
            step_ms: 0,
            jumps,
        }))))
    }

    pub async fn save(&self, store: &Store) -> anyhow::Result<()> {
        let stored = {
            let mut reading = self.lock();
            StoredClock {
                seen_ms: reading.now_ms(),
                jumps: reading.jumps.clone(),
            }
        };
        Ok(store
            .put_file(FILE, Some(serde_json::to_vec(&stored)?))
            .await?)
    }

    pub fn now_ms(&self) -> u64 {
        self.lock().now_ms()
    }

    /// The time, and by how much the clock has been stepped since the last call.
    pub fn take_step(&self) -> (u64, i64) {
        let mut reading = self.lock();
        (reading.now_ms(), std::mem::take(&mut reading.step_ms))
    }

    /// The time before which things have surely reached this age. Use it for whatever is deleted by
    /// age.
    pub fn ago(&self, age: Duration) -> u64 {
        let mut reading = self.lock();
        let now_ms = reading.now_ms();
        reading.jumps.ago(now_ms, millis(age))
    }

    /// Names a recent large jump.
    pub fn warning(&self) -> Option<String> {
        let mut reading = self.lock();
        let now_ms = reading.now_ms();
        let mut recent = reading
            .jumps
            .0
            .iter()
            .filter(|jump| now_ms < jump.to_ms + millis(NAMED_FOR));
        recent
            .rfind(|jump| jump.length() >= SMALLEST_NAMED_JUMP)
            .map(Jump::describe)
    }

    fn lock(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reading {
    fn now_ms(&mut self) -> u64 {
        let before = Instant::now();
        let wall_ms = unix_ms();
        let after = Instant::now();
        let steady_ms = self.anchor_ms + millis(after - self.anchor);
        // A process that was held up between the readings would take that for a step.
        if wall_ms.abs_diff(steady_ms) < millis(SMALLEST_STEP)
            || after - before > SMALLEST_STEP / 10
        {
            return steady_ms;
        }
        tracing::info!(
            "the clock was stepped from {} to {}",
            iso(steady_ms),
            iso(wall_ms)
        );
        self.anchor_ms = wall_ms;
        self.anchor = after;
        self.step_ms += wall_ms.wrapping_sub(steady_ms).cast_signed();
        self.jumps.note(steady_ms, wall_ms);
        wall_ms
    }
}

impl Jumps {
    /// The clock has gone from one time to the other without the relay seeing the time between.
    fn note(&mut self, from_ms: u64, to_ms: u64) {
        // A step back corrects the jumps that it takes back.
        for jump in &mut self.0 {
            jump.to_ms = jump.to_ms.min(to_ms);
        }
        let jump = Jump { from_ms, to_ms };
        if jump.length() >= SMALLEST_NAMED_JUMP {
            tracing::warn!("{}", jump.describe());
        }
        self.0.push(jump);
        self.0.retain(|jump| jump.length() >= SMALLEST_JUMP);
        self.0.drain(..self.0.len().saturating_sub(MAX_JUMPS));
    }

    fn ago(&self, now_ms: u64, age_ms: u64) -> u64 {
        let mut at_ms = now_ms;
        let mut left_ms = age_ms;
        for jump in self.0.iter().rev() {
            let seen_ms = at_ms.saturating_sub(jump.to_ms);
            if left_ms <= seen_ms {
                break;
            }
            at_ms = jump.from_ms;
            left_ms -= seen_ms;
        }
        at_ms.saturating_sub(left_ms)
    }
}

impl Jump {
    fn length(&self) -> Duration {
        Duration::from_millis(self.to_ms.saturating_sub(self.from_ms))
    }

    fn describe(&self) -> String {
        format!(
            "the relay's clock jumped {} ahead, to {}, or the relay was stopped for that long. No \
             history is deleted for that time, but tokens and sign-ins expire by it; if the time \
             is wrong, set the clock",
            rough(self.length()),
            iso(self.to_ms)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = 86_400_000;

    #[test]
    fn only_time_that_was_seen_to_pass_counts_as_age() {
        let mut jumps = Jumps::default();
        jumps.note(100 * DAY, 140 * DAY);
        assert_eq!(
            [140, 150, 171].map(|day| jumps.ago(day * DAY, 30 * DAY) / DAY),
            [70, 80, 141]
        );
        jumps.note(140 * DAY, 100 * DAY + 1);
        assert!(jumps.0.is_empty());
    }
}
