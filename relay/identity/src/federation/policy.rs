//! When the provider is asked about a sign-in again, and when the sign-in ends without an answer.

use std::time::Duration;

use drover_proto::time::millis;

use crate::limits::MAX_OUTAGE;

const MAX_ROUND_INTERVAL: Duration = Duration::from_secs(60);

/// How long a provider's confirmation of a sign-in is relied on.
#[derive(Clone, Copy)]
pub struct RecheckPolicy {
    /// The provider is asked again this often, if it gave a refresh token.
    pub recheck_every: Duration,
    /// The sign-in lasts this long if the provider cannot be asked again.
    pub lifetime: Duration,
}

#[derive(Debug, PartialEq)]
pub(super) enum Due {
    Nothing,
    Recheck,
    Expiry,
}

impl RecheckPolicy {
    pub(super) fn round_interval(self) -> Duration {
        self.recheck_every
            .min(self.lifetime)
            .min(MAX_ROUND_INTERVAL)
    }

    pub(super) fn due(self, is_renewable: bool, confirmed_at: i64, now: i64) -> Due {
        if is_renewable && has_passed(self.recheck_every, confirmed_at, now) {
            Due::Recheck
        } else if !is_renewable && has_passed(self.lifetime, confirmed_at, now) {
            Due::Expiry
        } else {
            Due::Nothing
        }
    }

    /// However rare the checks are, the first one that goes unanswered does not end a sign-in.
    pub(super) fn is_outage_too_long(self, confirmed_at: i64, now: i64) -> bool {
        has_passed(MAX_OUTAGE.max(self.recheck_every * 2), confirmed_at, now)
    }
}

fn has_passed(duration: Duration, since: i64, now: i64) -> bool {
    since <= now - millis(duration) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_MS: i64 = 3_600_000;
    const DAY_MS: i64 = 24 * HOUR_MS;
    const POLICY: RecheckPolicy = RecheckPolicy {
        recheck_every: Duration::from_secs(3600),
        lifetime: Duration::from_secs(12 * 3600),
    };

    #[test]
    fn a_renewable_sign_in_is_rechecked_and_never_just_expires() {
        assert_eq!(POLICY.due(true, 0, HOUR_MS - 1), Due::Nothing);
        assert_eq!(POLICY.due(true, 0, HOUR_MS), Due::Recheck);
        assert_eq!(POLICY.due(true, 0, 100 * DAY_MS), Due::Recheck);
    }

    #[test]
    fn one_without_a_refresh_token_lasts_for_its_lifetime() {
        assert_eq!(POLICY.due(false, 0, 12 * HOUR_MS - 1), Due::Nothing);
        assert_eq!(POLICY.due(false, 0, 12 * HOUR_MS), Due::Expiry);
    }

    #[test]
    fn a_clock_that_was_set_back_ends_nothing() {
        assert_eq!(POLICY.due(false, 100 * DAY_MS, 0), Due::Nothing);
        assert!(!POLICY.is_outage_too_long(100 * DAY_MS, 0));
    }

    #[test]
    fn an_outage_is_borne_for_a_week_or_for_two_intervals() {
        assert!(!POLICY.is_outage_too_long(0, 7 * DAY_MS - 1));
        assert!(POLICY.is_outage_too_long(0, 7 * DAY_MS));

        let rare = RecheckPolicy {
            recheck_every: Duration::from_secs(10 * 86_400),
            ..POLICY
        };
        assert!(!rare.is_outage_too_long(0, 20 * DAY_MS - 1));
        assert!(rare.is_outage_too_long(0, 20 * DAY_MS));
    }
}
