//! When a link owes a heartbeat, and when its peer has been silent for too long.

use std::{pin::Pin, time::Duration};

use drover_proto::limits::{HEARTBEAT, LINK_SILENCE};
use tokio::time::{Instant, Interval, MissedTickBehavior, Sleep, interval, sleep};

/// This is a little ahead of the transport's own timeout, so that silence is known as such.
const SILENCE_TIMEOUT: Duration =
    LINK_SILENCE.saturating_sub(Duration::from_millis(HEARTBEAT.as_millis() as u64 / 10));

pub(super) struct Liveness {
    heartbeat: Interval,
    silence: Pin<Box<Sleep>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Timer {
    Heartbeat,
    Silence,
}

impl Liveness {
    /// The first heartbeat is due at once.
    pub(super) fn new() -> Self {
        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            heartbeat,
            silence: Box::pin(sleep(SILENCE_TIMEOUT)),
        }
    }

    pub(super) fn frame_received(&mut self) {
        self.silence
            .as_mut()
            .reset(Instant::now() + SILENCE_TIMEOUT);
    }

    /// A heartbeat carries the node's status, so a change to that makes one due at once.
    pub(super) fn status_changed(&mut self) {
        self.heartbeat.reset_immediately();
    }

    /// Waits for whichever is due first. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Timer {
        tokio::select! {
            _ = self.heartbeat.tick() => Timer::Heartbeat,
            () = &mut self.silence => Timer::Silence,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn silence_is_noticed_after_three_heartbeats_and_before_the_transport_gives_up() {
        let opened = Instant::now();
        let mut liveness = Liveness::new();
        let mut beats = Vec::new();
        while liveness.next().await == Timer::Heartbeat {
            beats.push(opened.elapsed());
        }
        assert_eq!(beats, [Duration::ZERO, HEARTBEAT, 2 * HEARTBEAT]);
        assert!(opened.elapsed() < LINK_SILENCE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_link_survives_every_other_answer_being_lost() {
        let mut liveness = Liveness::new();
        for beat in 0..100 {
            assert_eq!(liveness.next().await, Timer::Heartbeat);
            if beat % 2 == 0 {
                liveness.frame_received();
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_is_sent_at_once_and_a_stall_brings_no_burst() {
        let opened = Instant::now();
        let mut liveness = Liveness::new();
        liveness.next().await;
        liveness.status_changed();
        assert_eq!(liveness.next().await, Timer::Heartbeat);
        assert_eq!(opened.elapsed(), Duration::ZERO);

        sleep(10 * HEARTBEAT).await;
        liveness.frame_received();
        liveness.next().await;
        liveness.next().await;
        assert_eq!(opened.elapsed(), 11 * HEARTBEAT);
    }
}
