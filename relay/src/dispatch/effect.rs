//! What dispatch and rollouts ask their caller to store and to send.

use drover_proto::v1::{AttemptId, Report, Rollout, relay_frame::Frame};

use super::Attempt;

#[derive(Debug)]
pub enum Effect {
    Save(Box<Saved>),
    SaveFinished {
        job: String,
        at_ms: u64,
    },
    SaveCancelled {
        job: String,
    },
    SavePaused {
        job: String,
        paused: bool,
    },
    SaveRollout {
        job: String,
        rollout: Box<Rollout>,
    },
    /// A node has moved on within one of a rollout's steps.
    Phase {
        id: AttemptId,
        phase: String,
    },
    Send {
        node: String,
        frame: Frame,
    },
}

#[derive(Debug)]
pub struct Saved {
    pub id: AttemptId,
    pub attempt: Attempt,
    pub report: Report,
    /// It replaces an uncertain outcome.
    pub late: bool,
    /// Where the node stands in a rollout; empty otherwise.
    pub progress: Vec<u8>,
}
