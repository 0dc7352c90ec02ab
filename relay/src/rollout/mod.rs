//! Takes changes from preview through approval to their last node, as a state machine without I/O.
//!
//! Each preview, apply, verification and undo is a step that the [`Dispatcher`] sees through.
//! Its results come back here, and become the job's own at step 0. The caller takes effects from
//! [`Rollouts::take_effects`] in place of the dispatcher's, and treats them the same way.

mod change;
mod doubt;
mod member;
mod queue;
mod results;
mod rounds;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use change::Rollout;
use drover_proto::{
    ErrorCode,
    v1::{self, Decision, Problem, Report},
};
pub use member::{Progress, StoredNode, Target};

use crate::dispatch::{Attempt, Dispatcher, Effect, Order, Saved};

/// A change as the store holds it.
pub struct Stored {
    pub order: Order,
    pub state: v1::Rollout,
    /// In order of position.
    pub nodes: Vec<StoredNode>,
    /// The attempts of its steps, in order of step.
    pub steps: Vec<(u32, Attempt)>,
}

#[derive(Default)]
pub struct Rollouts {
    by_job: BTreeMap<String, Rollout>,
    desk: Desk,
}

/// What all rollouts share.
#[derive(Default)]
struct Desk {
    now_ms: u64,
    /// The job that is changing each node, from its apply until it is verified or undone.
    holders: BTreeMap<String, String>,
    effects: Vec<Effect>,
}

impl Rollouts {
    /// Also gives the open steps, for [`Dispatcher::restore`].
    pub fn restore(now_ms: u64, stored: Vec<Stored>) -> (Self, Vec<(Order, bool, Vec<Attempt>)>) {
        let (mut rollouts, mut open) = (
            Self {
                desk: Desk {
                    now_ms,
                    ..Desk::default()
                },
                ..Self::default()
            },
            Vec::new(),
        );
        for Stored {
            order,
            state,
            nodes,
            steps,
        } in stored
        {
            let job = order.id.job.clone();
            let rollout = Rollout::new(order, state, nodes, &mut rollouts.desk);
            open.extend(rollout.open_steps(&steps, now_ms));
            rollouts.by_job.insert(job, rollout);
        }
        (rollouts, open)
    }

    /// Call it before every other method.
    pub fn set_time(&mut self, now_ms: u64) {
        self.desk.now_ms = now_ms;
    }

    /// `targets` are in the order to reach them.
    pub fn start(
        &mut self,
        order: Order,
        state: v1::Rollout,
        targets: Vec<Target>,
        dispatcher: &mut Dispatcher,
    ) {
        let job = order.id.job.clone();
        let taken = if order.wait_online_ms > 0 {
            self.nodes_ahead_of(&order)
        } else {
            BTreeSet::new()
        };
        self.by_job.insert(
            job,
            Rollout::start(order, state, targets, &taken, &mut self.desk, dispatcher),
        );
    }

    /// False if there is no such change under way.
    pub fn decide(
        &mut self,
        actor: &str,
        decision: &Decision,
        dispatcher: &mut Dispatcher,
    ) -> Result<bool, Problem> {
        let Some(rollout) = self.by_job.get_mut(&decision.job) else {
            return Ok(false);
        };
        // It may have lapsed a moment ago.
        rollout.advance(&mut self.desk, dispatcher);
        rollout.decide(actor, decision, &mut self.desk, dispatcher)?;
        rollout.advance(&mut self.desk, dispatcher);
        Ok(true)
    }

    /// Nodes in mid-change undo themselves, and the others stay as they are. False if there is no
    /// such change.
    pub fn abort(&mut self, job: &str, dispatcher: &mut Dispatcher) -> bool {
        let Some(rollout) = self
            .by_job
            .get_mut(job)
            .filter(|rollout| !rollout.is_done())
        else {
            return false;
        };
        self.desk.effects.push(Effect::SaveCancelled {
            job: job.to_owned(),
        });
        rollout.abort(&mut self.desk, dispatcher);
        rollout.advance(&mut self.desk, dispatcher);
        true
    }

    /// Sends the change to no further node.
    pub fn halt(&mut self, job: &str, why: Problem, dispatcher: &mut Dispatcher) {
        if let Some(rollout) = self
            .by_job
            .get_mut(job)
            .filter(|it| !it.is_done() && it.state.halted.is_none())
        {
            rollout.halt(why, &mut self.desk, dispatcher);
            rollout.advance(&mut self.desk, dispatcher);
        }
    }

    pub fn state(&self, job: &str) -> Option<&v1::Rollout> {
        self.by_job.get(job).map(|rollout| &rollout.state)
    }

    /// Lets approvals lapse, and lets changes have the nodes that others have finished with.
    pub fn tick(&mut self, dispatcher: &mut Dispatcher) {
        self.move_queues(dispatcher);
        self.by_job
            .values_mut()
            .for_each(|rollout| rollout.advance(&mut self.desk, dispatcher));
        self.by_job
            .retain(|_, rollout| !rollout.is_done() || rollout.awaits_late_results());
    }

    pub fn take_effects(&mut self, dispatcher: &mut Dispatcher) -> Vec<Effect> {
        loop {
            let effects = dispatcher.take_effects();
            if effects.is_empty() {
                return std::mem::take(&mut self.desk.effects);
            }
            let mut moved = Vec::new();
            for effect in effects {
                match effect {
                    Effect::Save(saved) if saved.id.step > 0 => {
                        moved.extend(self.observe(*saved, dispatcher))
                    }
                    Effect::Phase { id, phase } => {
                        if let Some(rollout) = self.by_job.get_mut(&id.job) {
                            rollout.enter_phase(id.step, phase, &mut self.desk);
                        }
                    }
                    other => self.desk.effects.push(other),
                }
            }
            moved.dedup();
            for job in moved {
                self.by_job
                    .get_mut(&job)
                    .into_iter()
                    .for_each(|rollout| rollout.advance(&mut self.desk, dispatcher));
            }
        }
    }

    /// The step's own row keeps only its outcome; what it said goes into the node's result.
    fn observe(&mut self, saved: Saved, dispatcher: &mut Dispatcher) -> Option<String> {
        let report = Report {
            error: saved.report.error.clone(),
            ..Report::of(saved.report.outcome())
        };
        let row = Saved {
            id: saved.id.clone(),
            attempt: saved.attempt.clone(),
            report,
            late: saved.late,
            progress: Vec::new(),
        };
        self.desk.effects.push(Effect::Save(Box::new(row)));
        let job = saved.id.job.clone();
        self.by_job
            .get_mut(&job)?
            .observe(saved, &mut self.desk, dispatcher);
        Some(job)
    }
}

/// Why an approval of one round is none of another.
pub fn other_round() -> Problem {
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
