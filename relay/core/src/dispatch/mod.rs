//! The relay's side of "at most once" and "every node gets an outcome", as a state machine
//! without I/O.
//!
//! It deals in steps. Step 0 is a whole job; any other is a part of a [`crate::rollout`].
//!
//! The caller stores what [`Dispatcher::take_effects`] says to store, in one transaction, and
//! only then sends what it says to send. If storing fails, the caller discards the dispatcher
//! and restores another from the store, as after a crash.

mod doubt;
mod effect;
mod expiry;
mod node_queue;
mod sending;
mod step;
mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use bytes::Bytes;
use doubt::{IN_DOUBT, Inherited};
pub use doubt::{is_about_lost_time, went_back};
use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    time::millis,
    v1::{Outcome, Report, StartPermit, relay_frame::Frame},
};
pub use effect::{AttemptRow, DispatchEffect};
pub use node_queue::Presence;
use node_queue::{ClockReading, Connectivity, NodeQueue};
use step::OpenStep;
pub use step::{
    Attempt, AttemptState, StepId, StepSpec, StoredStep, attempt_span, first_sequence_after_loss,
};
pub use timeline::{MarkVerdict, Run, Timeline};

/// A node starts an attempt within this long of its sending, or never.
pub const START_WINDOW: Duration = Duration::from_secs(45);
/// What a node was running is uncertain once it has been offline this long.
pub const LOST_AFTER: Duration = Duration::from_secs(60);
/// How long new work waits for a node whose link has just broken.
pub const RELINK_GRACE: Duration = Duration::from_secs(3);
/// How long it waits after the relay has started, or if the link came by another relay, which may
/// be what has gone.
pub const RESTART_GRACE: Duration = Duration::from_secs(15);
/// How long work waits for a busy node.
pub const QUEUE_WAIT: Duration = Duration::from_secs(600);
pub const MAX_QUEUED: usize = 256;

#[derive(Default)]
pub struct Dispatcher {
    now_ms: u64,
    restored_ms: u64,
    steps: BTreeMap<StepId, OpenStep>,
    /// A job stays here until each of its nodes has linked.
    inherited: BTreeMap<JobId, Inherited>,
    /// The nodes that were linked when the relay stopped, and have not linked since.
    witnesses: BTreeSet<NodeId>,
    /// The nodes that wait for those.
    deferred: BTreeSet<NodeId>,
    /// Hashed, since each heartbeat looks one up.
    node_queues: HashMap<NodeId, NodeQueue>,
    effects: Vec<DispatchEffect>,
}

impl Dispatcher {
    /// Starts from what the store holds: jobs with open attempts, and whether each was
    /// cancelled. `expected` are the nodes that were linked when the relay stopped.
    pub fn restore(
        now_ms: u64,
        expected: impl IntoIterator<Item = NodeId>,
        steps: Vec<StoredStep>,
    ) -> Self {
        let returning = Connectivity::Offline {
            since_ms: now_ms,
            expected_until_ms: now_ms + millis(RESTART_GRACE),
        };
        let witnesses: BTreeSet<NodeId> = expected.into_iter().collect();
        let node_queues = witnesses
            .iter()
            .map(|node| (node.clone(), NodeQueue::new(returning)))
            .collect();
        let mut dispatcher = Self {
            now_ms,
            restored_ms: now_ms,
            witnesses,
            node_queues,
            ..Self::default()
        };
        for StoredStep {
            spec,
            cancelled,
            attempts,
        } in steps
        {
            for attempt in &attempts {
                dispatcher.index(&spec.id, &attempt.node, AttemptState::Held, attempt.state);
            }
            dispatcher.steps.insert(
                spec.id.clone(),
                OpenStep::new(spec, cancelled, attempts, now_ms),
            );
        }
        dispatcher
    }

    /// Call it before every other method.
    pub fn set_time(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
    }

    /// The clock was stepped, and no time has passed. Every wait keeps its length.
    pub fn step_clock(&mut self, step_ms: i64) {
        self.restored_ms = self.restored_ms.saturating_add_signed(step_ms);
        for node_queue in self.node_queues.values_mut() {
            node_queue.step_clock(step_ms);
        }
        for step in self.steps.values_mut() {
            step.step_clock(step_ms);
        }
    }

    pub fn take_effects(&mut self) -> Vec<DispatchEffect> {
        std::mem::take(&mut self.effects)
    }

    /// A node's queue, if it can be sent another attempt now.
    fn free_queue(&self, node: &NodeId) -> Option<&NodeQueue> {
        self.node_queues
            .get(node)
            .filter(|node_queue| node_queue.has_room() && !self.deferred.contains(node))
    }

    /// How many attempts a node is running, if it has room for another.
    pub fn load_if_free(&self, node: &NodeId) -> Option<usize> {
        self.free_queue(node)
            .map(|node_queue| node_queue.sent.len())
    }

    /// `nodes` are ids and names, in the order to reach them.
    pub fn submit(&mut self, spec: StepSpec, nodes: Vec<(NodeId, String)>) {
        self.submit_except(spec, nodes, Vec::new());
    }

    /// This is [`Self::submit`], with the outcomes of those of the nodes that are to be sent
    /// nothing.
    pub fn submit_except(
        &mut self,
        spec: StepSpec,
        nodes: Vec<(NodeId, String)>,
        settled: Vec<(NodeId, Report)>,
    ) {
        let held = |(position, (node, node_name))| Attempt {
            node,
            node_name,
            position,
            sequence: u64::from(position) + 1,
            state: AttemptState::Held,
        };
        let attempts: Vec<Attempt> = (0..).zip(nodes).map(held).collect();
        let id = spec.id.clone();
        for attempt in &attempts {
            let row = AttemptRow {
                id: id.clone(),
                attempt: attempt.clone(),
                report: Report::of(Outcome::Waiting),
                late: false,
                progress: Vec::new(),
            };
            self.effects.push(DispatchEffect::Save(Box::new(row)));
        }
        self.steps.insert(
            id.clone(),
            OpenStep::new(spec, false, attempts, self.now_ms),
        );
        for (node, report) in settled {
            self.close(&id, &node, report);
        }
        self.advance(&id);
    }

    /// Returns false if nothing of the job is open.
    pub fn cancel(&mut self, id: &StepId) -> bool {
        let Some(step) = self.steps.get_mut(id) else {
            return false;
        };
        step.cancelled = true;
        let nodes: Vec<NodeId> = step.open.keys().cloned().collect();
        let unsent = step.unsent();
        if id.step == 0 {
            self.effects.push(DispatchEffect::SaveCancelled {
                job: id.job.clone(),
            });
        }
        for (node, state) in unsent {
            let outcome = if state == AttemptState::Held {
                Outcome::Skipped
            } else {
                Outcome::Undelivered
            };
            self.close(
                id,
                &node,
                Report::because(
                    outcome,
                    ErrorCode::Cancelled,
                    "the job was cancelled before it was sent",
                ),
            );
        }
        for node in &nodes {
            self.remind(id, node);
        }
        true
    }

    /// Returns false if the job has finished, or there is none.
    pub fn set_paused(&mut self, id: &StepId, paused: bool) -> bool {
        let Some(step) = self.steps.get_mut(id).filter(|step| !step.is_finished()) else {
            return false;
        };
        step.spec.paused = paused;
        self.effects.push(DispatchEffect::SavePaused {
            job: id.job.clone(),
            paused,
        });
        self.advance(id);
        true
    }

    /// Takes back whatever of a step has not been sent.
    pub fn withdraw(&mut self, id: &StepId, why: &Report) {
        for (node, _) in self.steps.get(id).map(OpenStep::unsent).unwrap_or_default() {
            self.close(id, &node, why.clone());
        }
    }

    /// Takes a step back from some of its nodes, where it has not been sent.
    pub fn withdraw_from(
        &mut self,
        id: &StepId,
        nodes: impl IntoIterator<Item = (NodeId, Report)>,
    ) {
        for (node, why) in nodes {
            if self
                .steps
                .get(id)
                .and_then(|step| step.state(&node))
                .is_some_and(|it| it.outcome() == Outcome::Waiting)
            {
                self.close(id, &node, why);
            }
        }
        self.advance(id);
    }

    /// Whether anything more is expected of the step, a late result included.
    pub fn is_open(&self, id: &StepId) -> bool {
        self.steps.contains_key(id)
    }

    /// The body of an attempt that this node has been sent.
    pub fn body(&self, node: &NodeId, id: &StepId) -> Option<Bytes> {
        self.start_permit(id, node).and(self.body_of_step(id))
    }

    pub fn body_of_step(&self, id: &StepId) -> Option<Bytes> {
        self.steps.get(id).map(|step| step.spec.body.clone())
    }

    pub fn replace_body(&mut self, id: &StepId, body: Bytes) {
        if let Some(step) = self.steps.get_mut(id) {
            step.spec.body = body;
        }
    }

    /// `held` are the results that the node still keeps.
    pub fn linked(&mut self, node: &NodeId, presence: Presence, held: Vec<StepId>) {
        self.doubt_if_node_went_back(node, presence);
        self.node_queue(node).connectivity = Connectivity::Online {
            presence,
            heard_ms: self.now_ms,
        };
        self.heard(node, presence.clock_ms, self.now_ms);
        for attempt in held {
            if self.start_permit(&attempt, node).is_none() {
                self.send(node, Frame::Ack(attempt.to_wire()));
            }
        }
        for step in self.node_queue(node).sent.clone() {
            self.remind(&step, node);
        }
        self.expire(node);
        self.fill(node);
    }

    /// The node's monotonic clock showed `clock_ms` when the relay's time was `at_ms`.
    pub fn heard(&mut self, node: &NodeId, clock_ms: u64, at_ms: u64) {
        if let Some(queue) = self.node_queues.get_mut(node)
            && let Connectivity::Online { presence, heard_ms } = &mut queue.connectivity
        {
            presence.clock_ms = clock_ms;
            *heard_ms = at_ms;
            queue.last_clock = Some(ClockReading {
                clock_ms,
                heard_ms: at_ms,
            });
        }
    }

    /// New work waits for the node as long as `grace`.
    pub fn unlinked(&mut self, node: &NodeId, grace: Duration) {
        self.node_queue(node).connectivity = Connectivity::Offline {
            since_ms: self.now_ms,
            expected_until_ms: self.now_ms + millis(grace),
        };
    }

    pub fn progress(&mut self, node: &NodeId, id: &StepId, phase: String) {
        if self.start_permit(id, node).is_none() {
            return;
        }
        let Some(step) = self.steps.get_mut(id) else {
            return;
        };
        if step.phases.insert(node.clone(), phase.clone()).as_ref() == Some(&phase) {
            return;
        }
        attempt_span(&id.job, id.step, node).in_scope(|| tracing::debug!(?phase, "progress"));
        if id.step > 0 {
            self.effects.push(DispatchEffect::Phase {
                id: id.clone(),
                phase,
            });
        }
    }

    /// A result counts only for an attempt that this very node was sent. Any other is
    /// acknowledged all the same, since it is most likely a repeat.
    pub fn finished(&mut self, node: &NodeId, attempt: StepId, report: Report) {
        if let Some(start_permit) = self.start_permit(&attempt, node) {
            let has_no_record = report
                .error
                .as_ref()
                .is_some_and(|error| error.code() == ErrorCode::JournalReplaced);
            let phase = self
                .steps
                .get(&attempt)
                .and_then(|step| step.phases.get(node));
            let report = match (report.outcome(), phase) {
                // The node can only blame its own journal.
                (Outcome::Uncertain, _) if start_permit == IN_DOUBT && has_no_record => went_back(),
                (Outcome::Undelivered, Some(phase)) => Report::uncertain(
                    phase,
                    ErrorCode::JournalReplaced,
                    "the node had begun it, and now knows nothing of it; check before running it \
                     again",
                ),
                (
                    Outcome::Unspecified | Outcome::Waiting | Outcome::Running | Outcome::Skipped,
                    _,
                ) => Report {
                    outcome: Outcome::Uncertain.into(),
                    phase: "finished".into(),
                    ..report
                },
                _ => report,
            };
            self.close(&attempt, node, report);
            self.advance(&attempt);
        }
        self.send(node, Frame::Ack(attempt.to_wire()));
        self.fill(node);
    }

    /// The node has left the fleet, so nothing more will be heard from it.
    pub fn removed(&mut self, node: &NodeId) {
        self.check_mark(node, MarkVerdict::CannotTell);
        let open: Vec<(StepId, AttemptState)> = self
            .steps
            .iter()
            .filter_map(|(id, step)| Some((id.clone(), step.state(node)?)))
            .collect();
        for (step, state) in open {
            let report = match state {
                AttemptState::Sent(_) | AttemptState::Lost(_) => Report::uncertain(
                    self.phase(&step, node),
                    ErrorCode::NodeRemoved,
                    "the node left the fleet before it answered",
                ),
                _ => Report::because(
                    Outcome::Undelivered,
                    ErrorCode::NodeRemoved,
                    "the node left the fleet before this was sent",
                ),
            };
            self.close(&step, node, report);
            self.advance(&step);
        }
        self.node_queues.remove(node);
    }

    /// Whether the node has no link, and is not expected back at any moment.
    pub fn is_offline(&self, node: &NodeId) -> bool {
        self.node_queues
            .get(node)
            .is_none_or(|node_queue| match node_queue.connectivity {
                Connectivity::Online { .. } => false,
                Connectivity::Offline {
                    expected_until_ms, ..
                } => expected_until_ms <= self.now_ms,
            })
    }

    fn close(&mut self, id: &StepId, node: &NodeId, report: Report) {
        if !self.withhold(id, node, &report) {
            self.set(id, node, AttemptState::Closed(report.outcome()), report);
        }
    }

    /// The one place where an attempt changes state.
    fn set(&mut self, id: &StepId, node: &NodeId, state: AttemptState, report: Report) {
        let Some(step) = self.steps.get_mut(id) else {
            return;
        };
        let was_finished = step.is_finished();
        let Some((attempt, before)) = step.set(node, state) else {
            return;
        };
        let late = matches!(before, AttemptState::Lost(_)) && state.outcome() != Outcome::Uncertain;
        self.effects.push(DispatchEffect::Save(Box::new(AttemptRow {
            id: id.clone(),
            attempt,
            report,
            late,
            progress: Vec::new(),
        })));
        if step.is_finished() && !was_finished && id.step == 0 {
            self.effects.push(DispatchEffect::SaveFinished {
                job: id.job.clone(),
                at_ms: self.now_ms,
            });
        }
        if step.open.is_empty() {
            self.steps.remove(id);
        }
        self.index(id, node, before, state);
    }

    /// Keeps a node's queue and its set of sent jobs in step with their attempts.
    fn index(&mut self, id: &StepId, node: &NodeId, before: AttemptState, after: AttemptState) {
        match before {
            AttemptState::Queued { .. } => {
                self.node_queue(node).queue.retain(|queued| queued != id)
            }
            AttemptState::Sent(_) | AttemptState::Lost(_) => {
                self.node_queue(node).sent.remove(id);
            }
            AttemptState::Held | AttemptState::Closed(_) => {}
        }
        match after {
            AttemptState::Queued { .. } => self.node_queue(node).queue.push(id.clone()),
            AttemptState::Sent(_) | AttemptState::Lost(_) => {
                self.node_queue(node).sent.insert(id.clone());
            }
            AttemptState::Held | AttemptState::Closed(_) => {}
        }
    }

    fn node_queue(&mut self, node: &NodeId) -> &mut NodeQueue {
        let away = Connectivity::Offline {
            since_ms: self.now_ms,
            expected_until_ms: 0,
        };
        self.node_queues
            .entry(node.to_owned())
            .or_insert_with(|| NodeQueue::new(away))
    }

    fn start_permit(&self, attempt: &StepId, node: &NodeId) -> Option<StartPermit> {
        match self.steps.get(attempt)?.state(node)? {
            AttemptState::Sent(start_permit) | AttemptState::Lost(start_permit) => {
                Some(start_permit)
            }
            _ => None,
        }
    }

    fn phase(&self, id: &StepId, node: &NodeId) -> &str {
        self.steps
            .get(id)
            .and_then(|step| step.phases.get(node))
            .map_or("sent", String::as_str)
    }

    fn send(&mut self, node: &NodeId, frame: Frame) {
        self.effects.push(DispatchEffect::Send {
            node: node.to_owned(),
            frame,
        });
    }
}

#[cfg(test)]
mod tests;
