//! One node in a rollout.

use drover_proto::{
    ids::NodeId,
    v1::{NodeContext, PreviewSummary, Problem, Report},
};

use crate::dispatch::Attempt;

/// A node that a change is for.
pub struct Target {
    pub node: NodeId,
    pub name: String,
    /// What to send beside the body and the address to verify, or why the change cannot suit the
    /// node.
    pub particulars: Result<(NodeContext, String), Problem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum NodeStage {
    Previewing = 0,
    /// It has something to change, and waits for approval or for its turn.
    Previewed = 1,
    Applying = 2,
    /// It has been changed, and waits for devices to be free.
    Unverified = 3,
    Verifying = 4,
    /// It has been changed and found good. Only a rollback moves it on.
    Applied = 5,
    Undoing = 6,
    Done = 7,
}

/// Where a node stands, as it is stored with the node's result. The tags are a stored format: never
/// reuse one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Progress {
    #[prost(enumeration = "NodeStage", tag = "1")]
    pub(super) node_stage: i32,
    #[prost(message, required, tag = "2")]
    pub(super) node_context: NodeContext,
    #[prost(string, tag = "3")]
    pub(super) verify_url: String,
    /// There is one only if its preview found something to change.
    #[prost(message, optional, tag = "4")]
    pub(super) preview_summary: Option<PreviewSummary>,
    /// It counts towards the failure limit.
    #[prost(bool, tag = "5")]
    pub(super) failed: bool,
    /// Why it is to be undone.
    #[prost(message, optional, tag = "6")]
    pub(super) cause: Option<Problem>,
    /// Its apply or undo was declared uncertain, and may yet be answered.
    #[prost(bool, tag = "7")]
    pub(super) lost: bool,
    /// The round in which it is approved and changed.
    #[prost(uint32, tag = "8")]
    pub(super) round: u32,
    /// A preview that came after its round had closed. Nobody is shown it until the next round
    /// opens.
    #[prost(message, optional, tag = "9")]
    pub(super) late_preview: Option<Report>,
    /// Its preview has not been submitted, because an earlier change is still to reach the node.
    #[prost(bool, tag = "10")]
    pub(super) is_queued: bool,
}

pub struct StoredNode {
    pub(super) attempt: Attempt,
    pub(super) progress: Progress,
    /// Its result so far, kept only while it is in mid-change.
    pub(super) report: Report,
}

impl StoredNode {
    pub fn new(attempt: Attempt, progress: Progress, report: Report) -> Self {
        Self {
            attempt,
            report: if progress.node_stage().is_busy() {
                report
            } else {
                Report::default()
            },
            progress,
        }
    }
}

impl NodeStage {
    /// Whether the node is in mid-change, so that no other change may touch it.
    pub(super) fn is_busy(self) -> bool {
        matches!(
            self,
            Self::Applying | Self::Unverified | Self::Verifying | Self::Undoing
        )
    }
}
