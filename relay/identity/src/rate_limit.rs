//! Slows the guessing of passwords and codes.
//!
//! Passwords are counted by where they come from, not by the name they try, so a stranger cannot
//! lock the owner out. An allowance grows back by itself.

use std::{
    collections::HashMap,
    hash::Hash,
    net::IpAddr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use drover_proto::{
    ErrorCode,
    time::{millis, rough},
    v1::Problem,
};
use drover_transport::network_of;

use crate::limits::MAX_LIMITED_SOURCES;

/// A token bucket for each source.
pub(crate) struct RateLimiter<Source> {
    /// This completes the sentence "too many ...".
    what: &'static str,
    cost_ms: i64,
    allowance_ms: i64,
    /// This holds the time at which each source's allowance will be whole again. `None` stands for
    /// all sources that are unknown or did not fit.
    sources: Mutex<HashMap<Option<Source>, i64>>,
}

/// One try that has been counted, and can be refunded.
pub(crate) struct Charge<Source>(Option<Source>);

impl<Source: Clone + Eq + Hash> RateLimiter<Source> {
    /// Allows `free` tries at once, and after those one in each `interval`.
    pub(crate) fn new(what: &'static str, free: u32, interval: Duration) -> Self {
        let cost_ms = millis(interval) as i64;
        Self {
            what,
            cost_ms,
            allowance_ms: cost_ms * i64::from(free),
            sources: Mutex::default(),
        }
    }

    /// Counts one try, or says how long to wait for it.
    pub(crate) fn charge(
        &self,
        source: Option<Source>,
        now: i64,
    ) -> Result<Charge<Source>, Problem> {
        let mut sources = self.sources();
        if sources.len() >= MAX_LIMITED_SOURCES {
            sources.retain(|_, refilled_at| *refilled_at > now);
        }
        let source = if sources.len() < MAX_LIMITED_SOURCES || sources.contains_key(&source) {
            source
        } else {
            None
        };
        let refilled_at = sources.entry(source.clone()).or_insert(now);
        // The upper bound keeps a clock that was set back from lengthening the wait.
        *refilled_at = (*refilled_at).clamp(now, now + self.allowance_ms);
        let wait = *refilled_at + self.cost_ms - (now + self.allowance_ms);
        if wait > 0 {
            let wait = rough(Duration::from_secs(wait.unsigned_abs().div_ceil(1000)));
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                format!("too many {}; try again in {wait}", self.what),
            ));
        }
        *refilled_at += self.cost_ms;
        Ok(Charge(source))
    }

    /// Takes back the count of a guess that was right.
    pub(crate) fn refund(&self, charge: Charge<Source>) {
        self.sources()
            .entry(charge.0)
            .and_modify(|refilled_at| *refilled_at -= self.cost_ms);
    }

    fn sources(&self) -> MutexGuard<'_, HashMap<Option<Source>, i64>> {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RateLimiter<IpAddr> {
    /// Counts one try against the address's network, since one host may have many IPv6 addresses.
    pub(crate) fn charge_address(
        &self,
        from: Option<IpAddr>,
        now: i64,
    ) -> Result<Charge<IpAddr>, Problem> {
        self.charge(from.map(network_of), now)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;
    use crate::limits::{FREE_GUESSES, GUESS_INTERVAL};

    const COST_MS: i64 = millis(GUESS_INTERVAL) as i64;
    const ALLOWANCE_MS: i64 = COST_MS * FREE_GUESSES as i64;

    fn password_limiter() -> RateLimiter<IpAddr> {
        RateLimiter::new("wrong passwords", FREE_GUESSES, GUESS_INTERVAL)
    }

    fn allowed(limiter: &RateLimiter<IpAddr>, from: &str, now: i64) -> u32 {
        (0..100)
            .map(|_| u32::from(limiter.charge_address(from.parse().ok(), now).is_ok()))
            .sum()
    }

    #[test]
    fn each_network_has_an_allowance_of_its_own() {
        let limiter = password_limiter();
        for (from, expected) in [
            ("192.0.2.1", FREE_GUESSES),
            ("::ffff:192.0.2.1", 0),
            ("::ffff:192.0.2.2", FREE_GUESSES),
            ("2001:db8::1", FREE_GUESSES),
            ("2001:db8::2", 0),
            ("2001:db8:0:1::1", FREE_GUESSES),
        ] {
            assert_eq!(allowed(&limiter, from, 0), expected, "{from}");
        }
    }

    #[test]
    fn the_allowance_grows_back_even_after_the_clock_is_set_back() {
        let limiter = password_limiter();
        assert_eq!(allowed(&limiter, "192.0.2.1", 1_000_000_000), FREE_GUESSES);
        assert_eq!(allowed(&limiter, "192.0.2.1", 0), 0);
        assert_eq!(allowed(&limiter, "192.0.2.1", COST_MS), 1);
        assert_eq!(
            allowed(&limiter, "192.0.2.1", 100 * ALLOWANCE_MS),
            FREE_GUESSES
        );
    }

    #[test]
    fn a_lock_out_ends_on_the_millisecond_and_trying_does_not_lengthen_it() {
        let limiter = password_limiter();
        assert_eq!(allowed(&limiter, "192.0.2.1", 0), FREE_GUESSES);
        assert_eq!(allowed(&limiter, "192.0.2.1", COST_MS - 1), 0);
        assert_eq!(allowed(&limiter, "192.0.2.1", COST_MS), 1);
    }

    #[test]
    fn right_guesses_use_up_nothing() {
        let limiter = password_limiter();
        for _ in 0..10 * FREE_GUESSES {
            limiter.refund(limiter.charge_address("192.0.2.1".parse().ok(), 0).unwrap());
        }
        assert_eq!(allowed(&limiter, "192.0.2.1", 0), FREE_GUESSES);
    }

    #[test]
    fn sources_beyond_the_table_share_one_allowance() {
        let limiter = password_limiter();
        let tries = 0..MAX_LIMITED_SOURCES as u32 + 50;
        let taken = tries
            .filter(|&n| {
                limiter
                    .charge_address(Some(Ipv4Addr::from_bits(n).into()), 0)
                    .is_ok()
            })
            .count();
        assert_eq!(taken, MAX_LIMITED_SOURCES + FREE_GUESSES as usize);
        assert_eq!(allowed(&limiter, "192.0.2.1", COST_MS), FREE_GUESSES);
    }
}
