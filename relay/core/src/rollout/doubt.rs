//! What becomes of a change when the relay's record of it may be from a snapshot.

use drover_proto::{ErrorCode, ids::JobId, v1::Problem};

use super::{
    Rollouts, SharedContext, change::ActiveRollout, member::NodeStage, step_kind::StepKind,
};
use crate::dispatch::{Dispatcher, first_sequence_after_loss, went_back};

impl Rollouts {
    /// Halts a change that may have gone further than the store says. It is not rolled back, since
    /// nobody knows from where.
    pub fn doubt(&mut self, job: &JobId, dispatcher: &mut Dispatcher) {
        let Some(rollout) = self.by_job.get_mut(job) else {
            return;
        };
        if !rollout.is_done() && !rollout.consent().dry_run {
            rollout.doubt(&mut self.shared, dispatcher);
            rollout.advance(&mut self.shared, dispatcher);
        }
    }
}

impl ActiveRollout {
    fn doubt(&mut self, shared: &mut SharedContext, dispatcher: &mut Dispatcher) {
        let why = "the relay may have been put back to a snapshot in which the change had not \
                   ended; submit it again, and its preview will show what remains";
        self.state
            .halted
            .get_or_insert_with(|| Problem::new(ErrorCode::WentBack, why));
        self.sequence = self.sequence.max(first_sequence_after_loss(shared.now_ms));
        dispatcher.doubt_job(&self.spec.id.job);
        for position in 0..self.members.len() as u32 {
            match self.members[position as usize].progress.node_stage() {
                // A node that still has the step gives its true result, because the relay cannot
                // have gone past it.
                NodeStage::Applying | NodeStage::Undoing | NodeStage::Done => continue,
                NodeStage::Applied if !self.settings.rollback => continue,
                NodeStage::Previewing => {
                    _ = dispatcher.cancel(&self.step_id(position, StepKind::Preview))
                }
                NodeStage::Verifying => {
                    _ = dispatcher.cancel(&self.step_id(position, StepKind::Verify))
                }
                NodeStage::Previewed | NodeStage::Unverified | NodeStage::Applied => {}
            }
            self.set(position, NodeStage::Done, went_back(), shared);
        }
    }
}
