//! What a command asks of the world outside the core.

use drover_proto::{
    ids::{JobId, NodeId},
    v1::{Captured, Problem, relay_frame::Frame},
};

use crate::{fleet::LinkId, stored::Writes};

#[derive(Default)]
#[must_use]
pub struct Effects {
    /// These are stored in one transaction, together with any that are still waiting.
    pub writes: Writes,
    /// These may leave only once `writes`, and all writes before them, are stored.
    pub frames: Vec<(LinkId, Frame)>,
    /// These take effect at once, since they reveal nothing and start nothing.
    pub link_events: Vec<LinkEvent>,
    /// These calls have lost the right to go on, and are cut off at once.
    pub ended_calls: Vec<(CallId, Problem)>,
    pub private_results: Vec<PrivateResult>,
}

#[derive(Debug)]
pub enum LinkEvent {
    /// The connection now speaks for the node.
    Opened(LinkId),
    Closed(LinkId, CloseReason),
}

#[derive(Debug)]
pub enum CloseReason {
    /// The node has another link now, or this one has ended by itself. Nothing more is said.
    Superseded,
    Revoked,
    /// The person whose sign-in the node links by has no role any more.
    OwnerRefused(Problem),
    SignInEnded,
}

/// Names a call that the core holds to its caller's rights for as long as it lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(pub u64);

/// The parts of a result that only its submitter is given, and that are never stored.
pub struct PrivateResult {
    pub job: JobId,
    pub node: NodeId,
    pub value: String,
    /// The output is as the node reported it, without masks.
    pub stdout: Option<Captured>,
    pub stderr: Option<Captured>,
}
