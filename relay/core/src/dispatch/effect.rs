//! What dispatch and rollouts ask their caller to store and to send.

use drover_proto::{
    ids::{JobId, NodeId},
    v1::{Report, Rollout, relay_frame::Frame},
};

use super::{Attempt, step::StepId};

#[derive(Debug)]
pub enum DispatchEffect {
    Save(Box<AttemptRow>),
    SaveFinished {
        job: JobId,
        at_ms: u64,
    },
    SaveCancelled {
        job: JobId,
    },
    SavePaused {
        job: JobId,
        paused: bool,
    },
    SaveRollout {
        job: JobId,
        rollout: Box<Rollout>,
    },
    /// A node has moved on within one of a rollout's steps.
    Phase {
        id: StepId,
        phase: String,
    },
    Send {
        node: NodeId,
        frame: Frame,
    },
}

#[derive(Debug)]
pub struct AttemptRow {
    pub id: StepId,
    pub attempt: Attempt,
    pub report: Report,
    /// It replaces an uncertain outcome.
    pub late: bool,
    /// Where the node stands in a rollout; empty otherwise.
    pub progress: Vec<u8>,
}
