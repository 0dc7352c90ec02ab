//! When to renew a certificate, and when to try again after a failure. Times are in Unix
//! milliseconds.

use std::time::Duration;

use drover_proto::ids;
use instant_acme::SuggestedWindow;

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);
/// The schedule that Let's Encrypt's integration guide suggests. The last is repeated.
const RETRY_DELAYS: [Duration; 4] = [
    MINUTE,
    Duration::from_secs(600),
    Duration::from_secs(6000),
    DAY,
];
/// When the authority has not said how soon to ask for its window again.
pub(super) const DEFAULT_RECHECK: Duration = Duration::from_secs(6 * 3600);

/// `failures` counts those in a row, from 1.
pub(super) fn retry_delay(failures: usize) -> Duration {
    RETRY_DELAYS[failures.clamp(1, RETRY_DELAYS.len()) - 1]
}

/// The authority's `Retry-After`, within the bounds that RFC 9773 (4.3.2) asks a client to set.
pub(super) fn recheck_delay(asked: Duration) -> Duration {
    asked.clamp(MINUTE, DAY)
}

/// The time at which one certificate is to be renewed.
pub(super) struct Renewal {
    pub due_ms: u64,
    pub expires_ms: u64,
    /// By then it has a tenth of its life left, so that there is time to try again.
    latest_ms: u64,
    /// The place in a window, out of 256. It is drawn once, so that asking often does not favour
    /// the window's start.
    place: u8,
}

impl Renewal {
    /// It is due after two thirds of the certificate's life, until the authority suggests
    /// otherwise.
    pub(super) fn new(issued_ms: u64, expires_ms: u64) -> Self {
        let life_ms = expires_ms.saturating_sub(issued_ms);
        let [place] = ids::random::<1>();
        Self {
            due_ms: issued_ms + life_ms / 3 * 2,
            expires_ms,
            latest_ms: expires_ms - life_ms / 10,
            place,
        }
    }

    /// A window that does not end after its start is invalid (RFC 9773, 4.2), and changes nothing.
    pub(super) fn follow(&mut self, window: &SuggestedWindow) {
        let [start_ms, end_ms] = [window.start, window.end]
            .map(|time| time.unix_timestamp().max(0).unsigned_abs() * 1000);
        if end_ms > start_ms {
            self.due_ms = self
                .latest_ms
                .min(start_ms + (end_ms - start_ms) / 256 * u64::from(self.place));
        }
    }
}
