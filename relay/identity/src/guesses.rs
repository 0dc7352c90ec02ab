//! Slows the guessing of passwords.
//!
//! Guesses are counted by where they come from, not by the name they try, so a stranger cannot
//! lock the owner out. The allowance grows back by itself.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use drover_proto::{
    code,
    time::{millis, rough},
    v1::Problem,
};

use crate::limits::{FREE_GUESSES, GUESS_INTERVAL, MAX_GUESSERS};

const COST_MS: i64 = millis(GUESS_INTERVAL) as i64;
const ALLOWANCE_MS: i64 = COST_MS * FREE_GUESSES as i64;

/// `None` stands for all whose address is unknown or did not fit.
type Source = Option<IpAddr>;

/// For each source, when its allowance will be whole again.
#[derive(Default)]
pub(crate) struct Guesses(Mutex<HashMap<Source, i64>>);

pub(crate) struct Guess(Source);

impl Guesses {
    pub(crate) fn take(&self, from: Option<IpAddr>, now: i64) -> Result<Guess, Problem> {
        let mut sources = self.sources();
        if sources.len() >= MAX_GUESSERS {
            sources.retain(|_, whole_at| *whole_at > now);
        }
        let source = from.map(network).filter(|&ip| sources.len() < MAX_GUESSERS || sources.contains_key(&Some(ip)));
        let whole_at = sources.entry(source).or_insert(now);
        // The upper bound keeps a clock that was set back from lengthening the wait.
        *whole_at = (*whole_at).clamp(now, now + ALLOWANCE_MS);
        let wait = *whole_at + COST_MS - (now + ALLOWANCE_MS);
        if wait > 0 {
            let wait = rough(Duration::from_secs(wait.unsigned_abs().div_ceil(1000)));
            let message = format!("too many wrong passwords came from this address; try again in {wait}");
            return Err(Problem::new(code::NOT_ALLOWED, message));
        }
        *whole_at += COST_MS;
        Ok(Guess(source))
    }

    /// For a guess that was right.
    pub(crate) fn give_back(&self, guess: Guess) {
        self.sources().entry(guess.0).and_modify(|whole_at| *whole_at -= COST_MS);
    }

    fn sources(&self) -> MutexGuard<'_, HashMap<Source, i64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One IPv6 host can pick any address in its /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() & (u128::MAX << 64)).into(),
        v4 => v4,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn allowed(guesses: &Guesses, from: &str, now: i64) -> u32 {
        (0..100).map(|_| u32::from(guesses.take(from.parse().ok(), now).is_ok())).sum()
    }

    #[test]
    fn each_network_has_an_allowance_of_its_own() {
        let guesses = Guesses::default();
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
        let guesses = Guesses::default();
        assert_eq!(allowed(&guesses, "192.0.2.1", 1_000_000_000), FREE_GUESSES);
        assert_eq!(allowed(&guesses, "192.0.2.1", 0), 0);
        assert_eq!(allowed(&guesses, "192.0.2.1", COST_MS), 1);
        assert_eq!(allowed(&guesses, "192.0.2.1", 100 * ALLOWANCE_MS), FREE_GUESSES);
    }

    #[test]
    fn sources_beyond_the_table_share_one_allowance() {
        let guesses = Guesses::default();
        let tries = 0..MAX_GUESSERS as u32 + 50;
        let taken = tries.filter(|&n| guesses.take(Some(Ipv4Addr::from_bits(n).into()), 0).is_ok()).count();
        assert_eq!(taken, MAX_GUESSERS + FREE_GUESSES as usize);
        assert_eq!(allowed(&guesses, "192.0.2.1", COST_MS), FREE_GUESSES);
    }
}
