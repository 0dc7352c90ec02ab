//! One node, as dispatch sees it.

use std::collections::BTreeSet;

use super::step::StepId;

/// What a link has said of its node.
#[derive(Debug, Clone, Copy)]
pub struct Presence {
    pub process: u64,
    pub capacity: u32,
    /// The node's monotonic clock, as last reported.
    pub clock_ms: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Connectivity {
    Online {
        presence: Presence,
        heard_ms: u64,
    },
    /// New work waits for it until `expected_until_ms`, since a link that broke is usually back by
    /// then.
    Offline {
        since_ms: u64,
        expected_until_ms: u64,
    },
}

/// What a node's monotonic clock showed, and when by the relay's.
#[derive(Debug, Clone, Copy)]
pub(super) struct ClockReading {
    pub clock_ms: u64,
    pub heard_ms: u64,
}

pub(super) struct NodeQueue {
    pub connectivity: Connectivity,
    /// Jobs that wait for this node, oldest first.
    pub queue: Vec<StepId>,
    /// Jobs that it has been sent and has not answered.
    pub sent: BTreeSet<StepId>,
    /// It outlasts the link.
    pub last_clock: Option<ClockReading>,
    /// When to give up on the attempts in doubt that it has said nothing about.
    pub answer_by_ms: Option<u64>,
}

impl NodeQueue {
    pub(super) fn new(connectivity: Connectivity) -> Self {
        Self {
            connectivity,
            queue: Vec::new(),
            sent: BTreeSet::new(),
            last_clock: None,
            answer_by_ms: None,
        }
    }

    pub(super) fn step_clock(&mut self, step_ms: i64) {
        let mut times = match &mut self.connectivity {
            Connectivity::Online { heard_ms, .. } => vec![heard_ms],
            Connectivity::Offline {
                since_ms,
                expected_until_ms: 0,
            } => vec![since_ms],
            Connectivity::Offline {
                since_ms,
                expected_until_ms,
            } => vec![since_ms, expected_until_ms],
        };
        times.extend(
            self.last_clock
                .as_mut()
                .map(|reading| &mut reading.heard_ms),
        );
        times.extend(self.answer_by_ms.as_mut());
        for time_ms in times {
            *time_ms = time_ms.saturating_add_signed(step_ms);
        }
    }

    pub(super) fn has_room(&self) -> bool {
        matches!(self.connectivity, Connectivity::Online { presence, .. } if self.sent.len() < presence.capacity as usize)
    }
}
