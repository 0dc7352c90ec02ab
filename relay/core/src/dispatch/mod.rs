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
mod node_queue;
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
    limits::MAX_INLINE_BODY_BYTES,
    time::{millis, rough},
    v1::{Ask, Offer, Outcome, Report, StartPermit, relay_frame::Frame},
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
/// The same, after the relay has started, or if the link came by another relay, which may be what
/// has gone.
pub const RESTART_GRACE: Duration = Duration::from_secs(15);
/// How long work waits for a busy node.
pub const QUEUE_WAIT: Duration = Duration::from_secs(600);
pub const MAX_QUEUED: usize = 256;

#[derive(Default)]
pub struct Dispatcher {
    now_ms: u64,
    restored_ms: u64,
    jobs: BTreeMap<StepId, OpenStep>,
    /// By job, until each of its nodes has linked.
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
        jobs: Vec<StoredStep>,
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
        } in jobs
        {
            for attempt in &attempts {
                dispatcher.index(&spec.id, &attempt.node, AttemptState::Held, attempt.state);
            }
            dispatcher.jobs.insert(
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
        for job in self.jobs.values_mut() {
            job.step_clock(step_ms);
        }
    }

    pub fn take_effects(&mut self) -> Vec<DispatchEffect> {
        std::mem::take(&mut self.effects)
    }

    /// A node's station, if it can be sent another attempt now.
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

    /// As [`Self::submit`], with the outcomes of those of the nodes that are to be sent nothing.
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
        let save = |attempt| AttemptRow {
            id: id.clone(),
            attempt,
            report: Report::of(Outcome::Waiting),
            late: false,
            progress: Vec::new(),
        };
        self.effects.extend(
            attempts
                .iter()
                .cloned()
                .map(|attempt| DispatchEffect::Save(Box::new(save(attempt)))),
        );
        self.jobs.insert(
            id.clone(),
            OpenStep::new(spec, false, attempts, self.now_ms),
        );
        settled
            .into_iter()
            .for_each(|(node, report)| self.close(&id, &node, report));
        self.advance(&id);
    }

    /// False if nothing of the job is open.
    pub fn cancel(&mut self, id: &StepId) -> bool {
        let Some(job) = self.jobs.get_mut(id) else {
            return false;
        };
        job.cancelled = true;
        let nodes: Vec<NodeId> = job.open.keys().cloned().collect();
        let unsent = job.unsent();
        self.effects
            .extend((id.step == 0).then(|| DispatchEffect::SaveCancelled {
                job: id.job.clone(),
            }));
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
        nodes.iter().for_each(|node| self.remind(id, node));
        true
    }

    /// False if the job has finished, or there is none.
    pub fn set_paused(&mut self, id: &StepId, paused: bool) -> bool {
        let Some(job) = self.jobs.get_mut(id).filter(|job| !job.is_finished()) else {
            return false;
        };
        job.spec.paused = paused;
        self.effects.push(DispatchEffect::SavePaused {
            job: id.job.clone(),
            paused,
        });
        self.advance(id);
        true
    }

    /// Takes back whatever of a step has not been sent.
    pub fn withdraw(&mut self, id: &StepId, why: &Report) {
        for (node, _) in self.jobs.get(id).map(OpenStep::unsent).unwrap_or_default() {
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
                .jobs
                .get(id)
                .and_then(|job| job.state(&node))
                .is_some_and(|it| it.outcome() == Outcome::Waiting)
            {
                self.close(id, &node, why);
            }
        }
        self.advance(id);
    }

    /// Whether anything more is expected of the step, a late result included.
    pub fn is_open(&self, id: &StepId) -> bool {
        self.jobs.contains_key(id)
    }

    /// The body of an attempt that this node has been sent.
    pub fn body(&self, node: &NodeId, id: &StepId) -> Option<Bytes> {
        self.start_permit(id, node)
            .and(self.jobs.get(id))
            .map(|job| job.spec.body.clone())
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
        for job in self.node_queue(node).sent.clone() {
            self.remind(&job, node);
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
        let Some(step) = self.jobs.get_mut(id) else {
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
            let phase = self.jobs.get(&attempt).and_then(|job| job.phases.get(node));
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
        self.testify(node, MarkVerdict::CannotTell);
        let open: Vec<(StepId, AttemptState)> = self
            .jobs
            .iter()
            .filter_map(|(id, job)| Some((id.clone(), job.state(node)?)))
            .collect();
        for (job, state) in open {
            let report = match state {
                AttemptState::Sent(_) | AttemptState::Lost(_) => Report::uncertain(
                    self.phase(&job, node),
                    ErrorCode::NodeRemoved,
                    "the node left the fleet before it answered",
                ),
                _ => Report::because(
                    Outcome::Undelivered,
                    ErrorCode::NodeRemoved,
                    "the node left the fleet before this was sent",
                ),
            };
            self.close(&job, node, report);
            self.advance(&job);
        }
        self.node_queues.remove(node);
    }

    /// Gives up on what has waited too long.
    pub fn tick(&mut self) {
        self.end_deferrals();
        if self.jobs.is_empty() {
            return;
        }
        let waiting = |node_queue: &NodeQueue| {
            let is_silent = matches!(node_queue.connectivity, Connectivity::Offline { .. })
                || node_queue.answer_by_ms.is_some();
            !node_queue.queue.is_empty() || !node_queue.sent.is_empty() && is_silent
        };
        let mut nodes: Vec<NodeId> = self
            .node_queues
            .iter()
            .filter(|(_, node_queue)| waiting(node_queue))
            .map(|(node, _)| node.clone())
            .collect();
        nodes.sort();
        nodes.iter().for_each(|node| self.expire(node));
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

    fn expire(&mut self, node: &NodeId) {
        self.close_unanswered(node);
        let now_ms = self.now_ms;
        let is_deferred = self.deferred.contains(node);
        let node_queue = self.node_queue(node);
        let away_ms = match node_queue.connectivity {
            Connectivity::Offline { since_ms, .. } => Some(now_ms.saturating_sub(since_ms)),
            Connectivity::Online { .. } => None,
        };
        let busy = away_ms.is_none() && !node_queue.has_room() && !is_deferred;
        for id in node_queue
            .queue
            .iter()
            .chain(&node_queue.sent)
            .cloned()
            .collect::<Vec<_>>()
        {
            let Some(job) = self.jobs.get(&id) else {
                continue;
            };
            let lost = away_ms.is_some_and(|away| away >= millis(LOST_AFTER) + job.spec.absence_ms)
                && (now_ms >= job.wait_online_until()
                    || job.state(node) == Some(AttemptState::Sent(IN_DOUBT)));
            match job.state(node) {
                Some(AttemptState::Queued { until_ms }) if lost || now_ms >= until_ms => {
                    let report = if busy {
                        too_busy()
                    } else {
                        offline(job.spec.wait_online_ms)
                    };
                    self.close(&id, node, report);
                }
                Some(AttemptState::Sent(start_permit)) if lost => {
                    let why = "the node went offline and has not come back; if it does, its \
                               result will replace this";
                    let report = Report::uncertain(self.phase(&id, node), ErrorCode::NodeLost, why);
                    self.set(&id, node, AttemptState::Lost(start_permit), report);
                }
                _ => continue,
            }
            self.advance(&id);
        }
    }

    /// Lets through whatever the job's pace allows, or halts it.
    fn advance(&mut self, id: &StepId) {
        while let Some(job) = self.jobs.get_mut(id) {
            if job.is_halted() {
                for (node, _) in job.unsent() {
                    let why = "the job had halted, with more failures than --max-failures allows";
                    self.close(
                        id,
                        &node,
                        Report::because(Outcome::Skipped, ErrorCode::Halted, why),
                    );
                }
                return;
            }
            let released = job.release();
            if released.is_empty() {
                return;
            }
            released.iter().for_each(|node| self.enqueue(id, node));
        }
    }

    fn enqueue(&mut self, id: &StepId, node: &NodeId) {
        let Some(job) = self.jobs.get(id) else { return };
        let (now_ms, wait_online_ms, wait_until_ms) = (
            self.now_ms,
            job.spec.wait_online_ms,
            job.wait_online_until(),
        );
        let is_free = self.free_queue(node).is_some();
        let node_queue = self.node_queue(node);
        let until_ms = wait_until_ms.max(match node_queue.connectivity {
            Connectivity::Online { .. } => now_ms + millis(QUEUE_WAIT),
            Connectivity::Offline {
                expected_until_ms, ..
            } => expected_until_ms,
        });
        if is_free && node_queue.queue.is_empty() {
            self.offer(id, node);
        } else if until_ms <= now_ms {
            self.close(id, node, offline(wait_online_ms));
        } else if node_queue.queue.len() >= MAX_QUEUED {
            let why = format!(
                "{MAX_QUEUED} jobs are already waiting for this node; try again when they have run"
            );
            self.close(
                id,
                node,
                Report::because(Outcome::Undelivered, ErrorCode::QueueFull, why),
            );
        } else {
            self.set(
                id,
                node,
                AttemptState::Queued { until_ms },
                Report::of(Outcome::Waiting),
            );
        }
    }

    /// Gives a node as much of its queue as it has room for.
    fn fill(&mut self, node: &NodeId) {
        while let Some(id) = self
            .free_queue(node)
            .and_then(|node_queue| node_queue.queue.first())
        {
            self.offer(&id.clone(), node);
        }
    }

    fn offer(&mut self, id: &StepId, node: &NodeId) {
        let Connectivity::Online { presence, heard_ms } = self.node_queue(node).connectivity else {
            return;
        };
        // The node's clock is at least this far on, so the deadline is never later than meant.
        let clock_ms = presence
            .clock_ms
            .saturating_add(self.now_ms.saturating_sub(heard_ms));
        let window_ms = self.jobs.get(id).map_or(0, OpenStep::start_window_ms);
        let start_permit = StartPermit {
            process: presence.process,
            start_by_ms: clock_ms.saturating_add(window_ms),
        };
        self.set(
            id,
            node,
            AttemptState::Sent(start_permit),
            Report::of(Outcome::Running),
        );
        self.remind(id, node);
    }

    /// Only the process that an attempt was meant for is offered it, and only while the job wants
    /// it started.
    fn remind(&mut self, id: &StepId, node: &NodeId) {
        let (
            Some(job),
            Some(NodeQueue {
                connectivity: Connectivity::Online { presence, .. },
                ..
            }),
        ) = (self.jobs.get(id), self.node_queues.get(node))
        else {
            return;
        };
        let attempt = Some(id.to_wire());
        let frame = match job.state(node) {
            // The node would answer `uncertain`, though its word may soon settle this.
            Some(AttemptState::Lost(_))
                if self.deferred.contains(node) && self.is_unconfirmed(&id.job, node) =>
            {
                return;
            }
            Some(AttemptState::Sent(start_permit))
                if start_permit != IN_DOUBT
                    && start_permit.process == presence.process
                    && !job.cancelled
                    && !job.is_halted() =>
            {
                let StepSpec {
                    body, node_context, ..
                } = &job.spec;
                let body_follows = body.len() > MAX_INLINE_BODY_BYTES;
                let body = if body_follows {
                    Bytes::new()
                } else {
                    body.clone()
                };
                Frame::Offer(Offer {
                    attempt,
                    start_permit: Some(start_permit),
                    body,
                    body_follows,
                    node_context: node_context.clone().map(Box::new),
                })
            }
            Some(AttemptState::Sent(start_permit) | AttemptState::Lost(start_permit)) => {
                Frame::Ask(Ask {
                    attempt,
                    start_permit: Some(start_permit),
                    cancel: job.cancelled,
                })
            }
            _ => return,
        };
        self.send(node, frame);
    }

    fn close(&mut self, id: &StepId, node: &NodeId, report: Report) {
        if !self.withhold(id, node, &report) {
            self.set(id, node, AttemptState::Closed(report.outcome()), report);
        }
    }

    /// The one place where an attempt changes state.
    fn set(&mut self, id: &StepId, node: &NodeId, state: AttemptState, report: Report) {
        let Some(job) = self.jobs.get_mut(id) else {
            return;
        };
        let was_finished = job.is_finished();
        let Some((attempt, before)) = job.set(node, state) else {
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
        if job.is_finished() && !was_finished && id.step == 0 {
            self.effects.push(DispatchEffect::SaveFinished {
                job: id.job.clone(),
                at_ms: self.now_ms,
            });
        }
        if job.open.is_empty() {
            self.jobs.remove(id);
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
        match self.jobs.get(attempt)?.state(node)? {
            AttemptState::Sent(start_permit) | AttemptState::Lost(start_permit) => {
                Some(start_permit)
            }
            _ => None,
        }
    }

    fn phase(&self, id: &StepId, node: &NodeId) -> &str {
        self.jobs
            .get(id)
            .and_then(|job| job.phases.get(node))
            .map_or("sent", String::as_str)
    }

    fn send(&mut self, node: &NodeId, frame: Frame) {
        self.effects.push(DispatchEffect::Send {
            node: node.to_owned(),
            frame,
        });
    }
}

fn offline(waited_ms: u64) -> Report {
    let why = match waited_ms {
        0 => "the node is offline; --wait-online queues a job for it".to_owned(),
        _ => format!(
            "the node did not come online within {}",
            rough(Duration::from_millis(waited_ms))
        ),
    };
    Report::because(Outcome::Undelivered, ErrorCode::Offline, why)
}

fn too_busy() -> Report {
    Report::because(
        Outcome::Undelivered,
        ErrorCode::Busy,
        "the node stayed busy with other jobs; `drover jobs` shows them",
    )
}

#[cfg(test)]
mod tests;
