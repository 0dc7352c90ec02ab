//! Takes changes from preview through approval to their last node, as a state machine without I/O.
//!
//! Each preview, apply, verification and undo is a step that the [`Dispatcher`] sees through.
//! Its results come back here, and become the job's own at step 0. The caller takes effects from
//! [`Rollouts::take_effects`] in place of the dispatcher's, and treats them the same way.

mod change;
mod decisions;
mod doubt;
mod member;
mod queue;
mod results;
mod rounds;
mod step_kind;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use change::ActiveRollout;
use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    v1,
    v1::{Decision, Problem, Report},
};
pub use member::{Progress, StoredNode, Target};

use crate::dispatch::{Attempt, AttemptRow, DispatchEffect, Dispatcher, StepSpec, StoredStep};

/// A change as the store holds it.
pub struct StoredRollout {
    pub spec: StepSpec,
    pub state: v1::Rollout,
    /// The nodes are in order of position.
    pub nodes: Vec<StoredNode>,
    /// The attempts of its steps, in order of step.
    pub steps: Vec<(u32, Attempt)>,
}

#[derive(Default)]
pub(crate) struct Rollouts {
    by_job: BTreeMap<JobId, ActiveRollout>,
    shared: SharedContext,
}

/// What all rollouts share.
#[derive(Default)]
struct SharedContext {
    now_ms: u64,
    /// The job that is changing each node, from its apply until it is verified or undone.
    holders: BTreeMap<NodeId, JobId>,
    effects: Vec<DispatchEffect>,
}

impl Rollouts {
    /// Also gives the open steps, for [`Dispatcher::restore`].
    pub fn restore(now_ms: u64, stored: Vec<StoredRollout>) -> (Self, Vec<StoredStep>) {
        let mut rollouts = Self {
            shared: SharedContext {
                now_ms,
                ..SharedContext::default()
            },
            ..Self::default()
        };
        let mut open = Vec::new();
        for StoredRollout {
            spec,
            state,
            nodes,
            steps,
        } in stored
        {
            let job = spec.id.job.clone();
            let rollout = ActiveRollout::new(spec, state, nodes, &mut rollouts.shared);
            open.extend(rollout.open_steps(&steps, now_ms));
            rollouts.by_job.insert(job, rollout);
        }
        (rollouts, open)
    }

    /// Call it before every other method.
    pub fn set_time(&mut self, now_ms: u64) {
        self.shared.now_ms = now_ms;
    }

    /// `targets` are in the order to reach them.
    pub fn start(
        &mut self,
        spec: StepSpec,
        state: v1::Rollout,
        targets: Vec<Target>,
        dispatcher: &mut Dispatcher,
    ) {
        let job = spec.id.job.clone();
        let taken = if spec.wait_online_ms > 0 {
            self.nodes_ahead_of(&spec)
        } else {
            BTreeSet::new()
        };
        self.by_job.insert(
            job,
            ActiveRollout::start(spec, state, targets, &taken, &mut self.shared, dispatcher),
        );
    }

    /// Returns false if there is no such change under way.
    pub fn decide(
        &mut self,
        actor: &str,
        decision: &Decision,
        dispatcher: &mut Dispatcher,
    ) -> Result<bool, Problem> {
        let Some(rollout) = self.by_job.get_mut(decision.job.as_str()) else {
            return Ok(false);
        };
        // It may have lapsed a moment ago.
        rollout.advance(&mut self.shared, dispatcher);
        rollout.decide(actor, decision, &mut self.shared, dispatcher)?;
        rollout.advance(&mut self.shared, dispatcher);
        Ok(true)
    }

    /// Nodes in mid-change undo themselves, and the others stay as they are. False if there is no
    /// such change.
    pub fn abort(&mut self, job: &JobId, dispatcher: &mut Dispatcher) -> bool {
        let Some(rollout) = self
            .by_job
            .get_mut(job)
            .filter(|rollout| !rollout.is_done())
        else {
            return false;
        };
        self.shared.effects.push(DispatchEffect::SaveCancelled {
            job: job.to_owned(),
        });
        rollout.abort(&mut self.shared, dispatcher);
        rollout.advance(&mut self.shared, dispatcher);
        true
    }

    /// Sends the change to no further node.
    pub fn halt(&mut self, job: &JobId, why: Problem, dispatcher: &mut Dispatcher) {
        if let Some(rollout) = self
            .by_job
            .get_mut(job)
            .filter(|it| !it.is_done() && it.state.halted.is_none())
        {
            rollout.halt(why, &mut self.shared, dispatcher);
            rollout.advance(&mut self.shared, dispatcher);
        }
    }

    pub fn state(&self, job: &JobId) -> Option<&v1::Rollout> {
        self.by_job.get(job).map(|rollout| &rollout.state)
    }

    /// Lets approvals lapse, and lets changes have the nodes that others have finished with.
    pub fn tick(&mut self, dispatcher: &mut Dispatcher) {
        self.move_queues(dispatcher);
        for rollout in self.by_job.values_mut() {
            rollout.advance(&mut self.shared, dispatcher);
        }
        self.by_job
            .retain(|_, rollout| !rollout.is_done() || rollout.awaits_late_results());
    }

    pub fn take_effects(&mut self, dispatcher: &mut Dispatcher) -> Vec<DispatchEffect> {
        loop {
            let effects = dispatcher.take_effects();
            if effects.is_empty() {
                return std::mem::take(&mut self.shared.effects);
            }
            let mut moved = Vec::new();
            for effect in effects {
                match effect {
                    DispatchEffect::Save(saved) if saved.id.step > 0 => {
                        moved.extend(self.observe(*saved, dispatcher))
                    }
                    DispatchEffect::Phase { id, phase } => {
                        if let Some(rollout) = self.by_job.get_mut(&id.job) {
                            rollout.enter_phase(id.step, phase, &mut self.shared);
                        }
                    }
                    other => self.shared.effects.push(other),
                }
            }
            moved.dedup();
            for job in moved {
                if let Some(rollout) = self.by_job.get_mut(&job) {
                    rollout.advance(&mut self.shared, dispatcher);
                }
            }
        }
    }

    /// The step's own row keeps only its outcome; what it said goes into the node's result.
    fn observe(&mut self, saved: AttemptRow, dispatcher: &mut Dispatcher) -> Option<JobId> {
        let report = Report {
            error: saved.report.error.clone(),
            ..Report::of(saved.report.outcome())
        };
        let row = AttemptRow {
            id: saved.id.clone(),
            attempt: saved.attempt.clone(),
            report,
            late: saved.late,
            progress: Vec::new(),
        };
        self.shared
            .effects
            .push(DispatchEffect::Save(Box::new(row)));
        let job = saved.id.job.clone();
        self.by_job
            .get_mut(&job)?
            .observe(saved, &mut self.shared, dispatcher);
        Some(job)
    }
}

/// Why an approval of one round is none of another.
pub(crate) fn other_round() -> Problem {
    let why = "nodes have come late, and their preview needs an approval of its own; `drover job \
               ID` shows it";
    Problem::new(ErrorCode::OtherRound, why)
}

/// Why a change that is over takes no decision.
pub fn ended(rollout: &v1::Rollout) -> Problem {
    match &rollout.halted {
        Some(why) => Problem::new(why.code(), format!("it is too late for that: {why}")),
        None => Problem::new(
            ErrorCode::Ended,
            "the change has ended; `drover job` shows how",
        ),
    }
}

#[cfg(test)]
mod tests;
