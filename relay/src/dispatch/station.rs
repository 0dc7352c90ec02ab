//! One node, as dispatch sees it.

use std::collections::BTreeSet;

use drover_proto::v1::AttemptId;

/// What a link has said of its node.
#[derive(Debug, Clone, Copy)]
pub struct Presence {
    pub process: u64,
    pub capacity: u32,
    /// The node's monotonic clock, as last reported.
    pub clock_ms: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Reach {
    Online {
        presence: Presence,
        heard_ms: u64,
    },
    /// New work waits for it until `expected_until_ms`, since a link that broke is usually back by then.
    Offline {
        since_ms: u64,
        expected_until_ms: u64,
    },
}

pub(super) struct Station {
    pub reach: Reach,
    /// Jobs that wait for this node, oldest first.
    pub queue: Vec<AttemptId>,
    /// Jobs that it has been sent and has not answered.
    pub sent: BTreeSet<AttemptId>,
}

impl Station {
    pub(super) fn new(reach: Reach) -> Self {
        Self { reach, queue: Vec::new(), sent: BTreeSet::new() }
    }

    pub(super) fn has_room(&self) -> bool {
        matches!(self.reach, Reach::Online { presence, .. } if self.sent.len() < presence.capacity as usize)
    }
}
