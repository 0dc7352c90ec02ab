//! Changes that wait for a node reach it in the order in which they were submitted.
//!
//! Otherwise all would be previewed as the node arrives. A later one would be called unchanged, and
//! an earlier one would then alter what it had asked for.

use std::collections::BTreeSet;

use drover_proto::{
    ids::NodeId,
    v1::{Outcome, Report, rollout::Stage},
};

use super::{
    Rollouts, SharedContext, change::ActiveRollout, member::NodeStage, step_kind::StepKind,
};
use crate::dispatch::{Dispatcher, StepSpec};

impl Rollouts {
    /// The nodes that earlier changes will go on to alter without a further word from anybody.
    pub(super) fn nodes_ahead_of(&self, spec: &StepSpec) -> BTreeSet<NodeId> {
        let place = |spec: &StepSpec| (spec.created_ms, spec.id.job.clone());
        let earlier = self
            .by_job
            .values()
            .filter(|other| place(&other.spec) < place(spec) && other.goes_ahead());
        let open = earlier.flat_map(|other| &other.members);
        let open = open.filter(|member| {
            !matches!(
                member.progress.node_stage(),
                NodeStage::Done | NodeStage::Applied
            )
        });
        open.map(|member| member.attempt.node.clone()).collect()
    }

    /// Submits each preview whose turn has come.
    pub(super) fn move_queues(&mut self, dispatcher: &mut Dispatcher) {
        let queuing = self
            .by_job
            .iter()
            .filter(|(_, rollout)| rollout.queued().next().is_some());
        let queuing: Vec<_> = queuing
            .map(|(job, it)| (job.clone(), self.nodes_ahead_of(&it.spec)))
            .collect();
        for (job, taken) in queuing {
            if let Some(rollout) = self.by_job.get_mut(&job) {
                rollout.leave_queue(&taken, &mut self.shared, dispatcher);
            }
        }
    }
}

impl ActiveRollout {
    fn goes_ahead(&self) -> bool {
        let is_approved = match self.state.stage() {
            Stage::Previewing => self.consent().approve,
            stage => stage == Stage::Rolling,
        };
        is_approved && !self.consent().dry_run
    }

    fn queued(&self) -> impl Iterator<Item = u32> {
        self.at(NodeStage::Previewing)
            .iter()
            .copied()
            .filter(|it| self.members[*it as usize].progress.is_queued)
    }

    /// Submits the node's preview, unless `is_queued` says that it must wait for an earlier change.
    pub(super) fn ask_for_preview(
        &mut self,
        position: u32,
        is_queued: bool,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) {
        self.members[position as usize].progress.is_queued = is_queued;
        let phase = if is_queued {
            "behind an earlier change"
        } else {
            ""
        }
        .to_owned();
        self.set(
            position,
            NodeStage::Previewing,
            Report {
                phase,
                ..Report::of(Outcome::Waiting)
            },
            shared,
        );
        if !is_queued {
            self.submit(position, StepKind::Preview, shared.now_ms, dispatcher);
        }
    }

    fn leave_queue(
        &mut self,
        taken: &BTreeSet<NodeId>,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) {
        let has_waited_enough = shared.now_ms >= self.spec.created_ms + self.spec.wait_online_ms;
        for position in self.queued().collect::<Vec<_>>() {
            let node = &self.members[position as usize].attempt.node;
            // For a node that is still offline by then, the dispatcher ends the preview as
            // undelivered.
            if !taken.contains(node) || has_waited_enough && dispatcher.is_offline(node) {
                self.ask_for_preview(position, false, shared, dispatcher);
            }
        }
    }
}
