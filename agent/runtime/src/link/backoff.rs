//! When and how to dial again, as a state machine without I/O.

use std::time::Duration;

use drover_transport::{Preference, Transport};

const FIRST_CEILING: Duration = Duration::from_secs(1);
const LAST_CEILING: Duration = Duration::from_secs(10);

pub(super) struct Backoff {
    /// What `--transport` asks for.
    configured: Preference,
    next: Preference,
    /// How many waits there have been since the relay last admitted the node.
    failures: u32,
}

impl Backoff {
    pub(super) fn new(configured: Preference) -> Self {
        Self {
            configured,
            next: configured,
            failures: 0,
        }
    }

    /// Which transport the next dial should favour.
    pub(super) fn preference(&self) -> Preference {
        self.next
    }

    /// A relay can answer and yet be cut off from the rest of its cluster, so every other try
    /// begins at another.
    pub(super) fn begins_at_another_relay(&self) -> bool {
        self.failures % 2 == 1
    }

    /// A link was admitted, and has now ended.
    pub(super) fn link_ended(&mut self, transport: Transport, went_silent: bool) {
        self.failures = 0;
        // UDP that carries a handshake and then nothing must not win every race.
        self.favour_tcp_if(transport == Transport::Quic && went_silent);
    }

    /// The relay was not reached, or did not admit the node.
    pub(super) fn open_failed(&mut self) {
        self.favour_tcp_if(self.next == Preference::Auto && self.failures % 2 == 1);
    }

    fn favour_tcp_if(&mut self, suspects_quic: bool) {
        self.next = if suspects_quic && self.configured == Preference::Auto {
            Preference::TcpFirst
        } else {
            self.configured
        };
    }

    /// Full jitter: every wait, the first too, is drawn evenly from zero up to a ceiling that
    /// doubles. A fleet that lost its relay at one moment thus returns spread out.
    pub(super) fn next_wait(&mut self, random: u32) -> Duration {
        let ceiling = FIRST_CEILING
            .saturating_mul(1 << self.failures.min(16))
            .min(LAST_CEILING);
        self.failures = self.failures.wrapping_add(1);
        ceiling.mul_f64(f64::from(random) / f64::from(u32::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceiling_doubles_stops_and_starts_again_after_a_link() {
        let mut backoff = Backoff::new(Preference::Auto);
        let longest: Vec<u64> = (0..40)
            .map(|_| backoff.next_wait(u32::MAX).as_secs())
            .collect();
        assert_eq!(longest[..4], [1, 2, 4, 8]);
        assert_eq!(longest[4..], [10; 36]);
        assert_eq!(backoff.next_wait(0), Duration::ZERO);
        backoff.link_ended(Transport::Tcp, false);
        assert_eq!(backoff.next_wait(u32::MAX / 2 + 1).as_millis(), 500);
    }

    #[test]
    fn tcp_goes_first_only_after_quic_has_gone_silent() {
        for (transport, went_silent, expected) in [
            (Transport::Quic, true, Preference::TcpFirst),
            (Transport::Quic, false, Preference::Auto),
            (Transport::Tcp, true, Preference::Auto),
        ] {
            let mut backoff = Backoff::new(Preference::Auto);
            backoff.link_ended(transport, went_silent);
            assert_eq!(backoff.preference(), expected);
        }
    }

    #[test]
    fn failed_tries_take_turns_at_transports_and_at_relays() {
        let mut backoff = Backoff::new(Preference::Auto);
        let mut tcp_first = Vec::new();
        let mut elsewhere = Vec::new();
        for _ in 0..5 {
            tcp_first.push(backoff.preference() == Preference::TcpFirst);
            elsewhere.push(backoff.begins_at_another_relay());
            backoff.open_failed();
            backoff.next_wait(0);
        }
        assert_eq!(tcp_first, [false, false, true, false, true]);
        assert_eq!(elsewhere, [false, true, false, true, false]);
    }

    #[test]
    fn a_transport_that_the_owner_chose_is_never_left() {
        let only_quic = Preference::Only(Transport::Quic);
        let mut backoff = Backoff::new(only_quic);
        backoff.link_ended(Transport::Quic, true);
        for _ in 0..4 {
            assert_eq!(backoff.preference(), only_quic);
            backoff.next_wait(0);
            backoff.open_failed();
        }
    }
}
