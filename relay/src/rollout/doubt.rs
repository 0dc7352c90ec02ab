//! What becomes of a change when the relay's record of it may be from a snapshot.

use drover_proto::{ErrorCode, v1::Problem};

use super::{Desk, Rollouts, change::Rollout, member::Standing, steps::Part};
use crate::dispatch::{Dispatcher, first_sequence_after_loss, went_back};

impl Rollouts {
    /// Halts a change that may have gone further than the store says. It is not rolled back, since
    /// nobody knows from where.
    pub fn doubt(&mut self, job: &str, dispatcher: &mut Dispatcher) {
        let Some(rollout) = self.by_job.get_mut(job) else {
            return;
        };
        if !rollout.is_done() && !rollout.consent().dry_run {
            rollout.doubt(&mut self.desk, dispatcher);
            rollout.advance(&mut self.desk, dispatcher);
        }
    }
}

impl Rollout {
    fn doubt(&mut self, desk: &mut Desk, dispatcher: &mut Dispatcher) {
        let why = "the relay may have been put back to a snapshot in which the change had not \
                   ended; submit it again, and its preview will show what remains";
        self.state
            .halted
            .get_or_insert_with(|| Problem::new(ErrorCode::WentBack, why));
        self.sequence = self.sequence.max(first_sequence_after_loss(desk.now_ms));
        dispatcher.doubt_job(&self.order.id.job);
        for position in 0..self.members.len() as u32 {
            match self.members[position as usize].progress.standing() {
                // A node that still has the step gives its true result, because the relay cannot
                // have gone past it.
                Standing::Applying | Standing::Undoing | Standing::Done => continue,
                Standing::Applied if !self.settings.rollback => continue,
                Standing::Previewing => {
                    _ = dispatcher.cancel(&self.step_id(position, Part::Preview))
                }
                Standing::Verifying => _ = dispatcher.cancel(&self.step_id(position, Part::Verify)),
                Standing::Previewed | Standing::Unverified | Standing::Applied => {}
            }
            self.set(position, Standing::Done, went_back(), desk);
        }
    }
}
