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

use crate::limits::{
    FREE_GUESSES, FREE_STARTS, FREE_TOTP_GUESSES, GUESS_INTERVAL, MAX_GUESSERS, START_INTERVAL,
    TOTP_GUESS_INTERVAL,
};

pub(crate) struct Allowances {
    pub(crate) passwords: Guesses<IpAddr>,
    pub(crate) user_codes: Guesses<IpAddr>,
    /// Each takes memory, or a request to the provider.
    pub(crate) starts: Guesses<IpAddr>,
    /// By the person's id.
    pub(crate) totp: Guesses<String>,
}

pub(crate) struct Guesses<Source> {
    /// What there were too many of.
    what: &'static str,
    cost_ms: i64,
    allowance_ms: i64,
    /// When each source's allowance will be whole again. `None` stands for all that are unknown or
    /// did not fit.
    sources: Mutex<HashMap<Option<Source>, i64>>,
}

pub(crate) struct Guess<Source>(Option<Source>);

impl Default for Allowances {
    fn default() -> Self {
        Self {
            passwords: Guesses::new(
                "wrong passwords came from this address",
                FREE_GUESSES,
                GUESS_INTERVAL,
            ),
            user_codes: Guesses::new(
                "wrong codes came from this address",
                FREE_GUESSES,
                GUESS_INTERVAL,
            ),
            starts: Guesses::new(
                "sign-ins were started from this address",
                FREE_STARTS,
                START_INTERVAL,
            ),
            totp: Guesses::new(
                "wrong one-time codes were given",
                FREE_TOTP_GUESSES,
                TOTP_GUESS_INTERVAL,
            ),
        }
    }
}

impl<Source: Clone + Eq + Hash> Guesses<Source> {
    pub(crate) fn new(what: &'static str, free: u32, interval: Duration) -> Self {
        let cost_ms = millis(interval) as i64;
        Self {
            what,
            cost_ms,
            allowance_ms: cost_ms * i64::from(free),
            sources: Mutex::default(),
        }
    }

    pub(crate) fn take_for(
        &self,
        source: Option<Source>,
        now: i64,
    ) -> Result<Guess<Source>, Problem> {
        let mut sources = self.sources();
        if sources.len() >= MAX_GUESSERS {
            sources.retain(|_, whole_at| *whole_at > now);
        }
        let source = if sources.len() < MAX_GUESSERS || sources.contains_key(&source) {
            source
        } else {
            None
        };
        let whole_at = sources.entry(source.clone()).or_insert(now);
        // The upper bound keeps a clock that was set back from lengthening the wait.
        *whole_at = (*whole_at).clamp(now, now + self.allowance_ms);
        let wait = *whole_at + self.cost_ms - (now + self.allowance_ms);
        if wait > 0 {
            let wait = rough(Duration::from_secs(wait.unsigned_abs().div_ceil(1000)));
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                format!("too many {}; try again in {wait}", self.what),
            ));
        }
        *whole_at += self.cost_ms;
        Ok(Guess(source))
    }

    /// For a guess that was right.
    pub(crate) fn give_back(&self, guess: Guess<Source>) {
        self.sources()
            .entry(guess.0)
            .and_modify(|whole_at| *whole_at -= self.cost_ms);
    }

    fn sources(&self) -> MutexGuard<'_, HashMap<Option<Source>, i64>> {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Guesses<IpAddr> {
    pub(crate) fn take(&self, from: Option<IpAddr>, now: i64) -> Result<Guess<IpAddr>, Problem> {
        self.take_for(from.map(network_of), now)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const COST_MS: i64 = millis(GUESS_INTERVAL) as i64;
    const ALLOWANCE_MS: i64 = COST_MS * FREE_GUESSES as i64;

    fn allowed(guesses: &Guesses<IpAddr>, from: &str, now: i64) -> u32 {
        (0..100)
            .map(|_| u32::from(guesses.take(from.parse().ok(), now).is_ok()))
            .sum()
    }

    #[test]
    fn each_network_has_an_allowance_of_its_own() {
        let guesses = Allowances::default().passwords;
        for (from, expected) in [
            ("192.0.2.1", FREE_GUESSES),
            ("::ffff:192.0.2.1", 0),
            ("::ffff:192.0.2.2", FREE_GUESSES),
            ("2001:db8::1", FREE_GUESSES),
            ("2001:db8::2", 0),
            ("2001:db8:0:1::1", FREE_GUESSES),
        ] {
            assert_eq!(allowed(&guesses, from, 0), expected, "{from}");
        }
    }

    #[test]
    fn the_allowance_grows_back_even_after_the_clock_is_set_back() {
        let guesses = Allowances::default().passwords;
        assert_eq!(allowed(&guesses, "192.0.2.1", 1_000_000_000), FREE_GUESSES);
        assert_eq!(allowed(&guesses, "192.0.2.1", 0), 0);
        assert_eq!(allowed(&guesses, "192.0.2.1", COST_MS), 1);
        assert_eq!(
            allowed(&guesses, "192.0.2.1", 100 * ALLOWANCE_MS),
            FREE_GUESSES
        );
    }

    #[test]
    fn sources_beyond_the_table_share_one_allowance() {
        let guesses = Allowances::default().passwords;
        let tries = 0..MAX_GUESSERS as u32 + 50;
        let taken = tries
            .filter(|&n| guesses.take(Some(Ipv4Addr::from_bits(n).into()), 0).is_ok())
            .count();
        assert_eq!(taken, MAX_GUESSERS + FREE_GUESSES as usize);
        assert_eq!(allowed(&guesses, "192.0.2.1", COST_MS), FREE_GUESSES);
    }
}
