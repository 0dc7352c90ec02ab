//! What the core knows of a node's link. The connection itself belongs to the link table.

use std::time::Duration;

use drover_proto::{ErrorCode, ids::NodeId, names, time::rough, v1, v1::Problem};

use crate::dispatch::StepId;

/// A clock that is further out than this is worth an admin's attention.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);
const MAX_REASON_CHARS: usize = 200;

/// The link table numbers its connections, and never gives a number out twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// One link of one node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LinkId {
    pub node: NodeId,
    pub connection: ConnectionId,
}

/// The part of a node's status that seldom changes, and that the core must know of at once.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeCondition {
    pub paused: bool,
    pub disk_full: bool,
    /// Why the machine that the node stands for cannot be reached.
    pub away: Option<Problem>,
}

/// The part of a node's status that is new in every heartbeat.
#[derive(Debug, Clone, Copy, Default)]
pub struct NodeClocks {
    /// The node's monotonic clock, in which start deadlines are given.
    pub monotonic_ms: u64,
    /// How far the node's wall clock is ahead of the relay's.
    pub ahead_ms: i64,
}

/// A heartbeat that the link table has answered, and that changed nothing but the clocks.
#[derive(Debug)]
pub struct Heartbeat {
    pub link: LinkId,
    pub clocks: NodeClocks,
    /// How long ago it came.
    pub age_ms: u64,
}

#[derive(Clone)]
pub struct LinkState {
    pub(crate) connection: ConnectionId,
    pub(crate) process: u64,
    /// The sign-in that its ticket came from.
    pub(crate) sign_in: Option<String>,
    /// The name of the transport that carries it.
    pub transport: &'static str,
    pub(crate) condition: NodeCondition,
    pub(crate) clock_ahead_ms: i64,
    /// Whether the dispatcher takes the node to be online. It is unset until the first status.
    pub(crate) present: Option<bool>,
    /// The results that the node had when it linked, until the dispatcher has been told.
    pub(crate) held: Vec<StepId>,
    /// How many of the relay's decisions its last mark covers.
    pub(crate) marked_decisions: u64,
}

impl NodeCondition {
    /// Fits what the node says of itself to what the relay will show.
    pub fn of(status: &v1::Status) -> Self {
        let away = status.away.as_ref().map(|why| {
            let code = ErrorCode::from_wire(&names::coerce(&why.code));
            Problem::new(code, format!("{:.MAX_REASON_CHARS$}", why.message))
        });
        Self {
            paused: status.paused,
            disk_full: status.disk_full,
            away,
        }
    }
}

impl NodeClocks {
    /// `relay_unix_ms` is the relay's wall clock when the status came.
    pub fn of(status: &v1::Status, relay_unix_ms: u64) -> Self {
        Self {
            monotonic_ms: status.clock_ms,
            ahead_ms: status.unix_ms.wrapping_sub(relay_unix_ms).cast_signed(),
        }
    }
}

impl LinkState {
    pub(super) fn add_notes(&self, notes: &mut Vec<Problem>) {
        notes.extend(self.condition.away.clone());
        if self.condition.disk_full {
            notes.push(Problem::new(ErrorCode::DiskFull, "its disk is full"));
        }
        let gap = Duration::from_millis(self.clock_ahead_ms.unsigned_abs());
        if gap > CLOCK_TOLERANCE {
            let side = if self.clock_ahead_ms > 0 {
                "ahead of"
            } else {
                "behind"
            };
            let why = format!("its clock is {} {side} the relay's", rough(gap));
            notes.push(Problem::new(ErrorCode::Clock, why));
        }
    }
}
