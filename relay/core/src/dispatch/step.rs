//! One job: which of its nodes may go next, and when it halts.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use drover_proto::{
    ids::{JobId, NodeId},
    limits::MAX_INLINE_BODY_BYTES,
    time::millis,
    v1::{AttemptId, NodeContext, Outcome, Pace, StartPermit},
};
use tracing::{Span, debug_span};

use super::{QUEUE_WAIT, START_WINDOW};

/// A body that must be fetched adds the time that it takes at this rate.
const SLOW_BYTES_PER_MS: u64 = 32;

/// One step of a job. Step 0 is the whole job, and any other is a part of a rollout.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId {
    pub job: JobId,
    pub step: u32,
}

impl StepId {
    pub fn whole_job(job: &JobId) -> Self {
        Self {
            job: job.clone(),
            step: 0,
        }
    }

    /// On the wire it names an attempt, since the link already says which node is meant.
    pub fn to_wire(&self) -> AttemptId {
        AttemptId {
            job: self.job.to_string(),
            step: self.step,
        }
    }
}

impl From<&AttemptId> for StepId {
    fn from(attempt: &AttemptId) -> Self {
        Self {
            job: attempt.job.as_str().into(),
            step: attempt.step,
        }
    }
}

/// The span of one attempt. An attempt outlives any call or link, so each event enters it anew.
pub fn attempt_span(job: &str, step: u32, node: &NodeId) -> Span {
    debug_span!("attempt", job = %job, step, node = %node)
}

/// A step that has open attempts, as the store holds it.
pub struct StoredStep {
    pub spec: StepSpec,
    pub cancelled: bool,
    /// The attempts are in order of position.
    pub attempts: Vec<Attempt>,
}

/// What a step is to do, and at what pace.
#[derive(Debug, Clone)]
pub struct StepSpec {
    pub id: StepId,
    pub body: Bytes,
    pub node_context: Option<NodeContext>,
    pub pace: Pace,
    pub nodes: u32,
    pub created_ms: u64,
    pub wait_online_ms: u64,
    /// How long the work itself may keep its node away, as a reboot does.
    pub absence_ms: u64,
    /// The nodes that the pace holds back stay held. Only this changes while the job runs.
    pub paused: bool,
}

impl StepSpec {
    /// A step that has no body, no nodes and no limits yet.
    pub fn new(id: StepId) -> Self {
        Self {
            id,
            body: Bytes::new(),
            node_context: None,
            pace: Pace::default(),
            nodes: 0,
            created_ms: 0,
            wait_online_ms: 0,
            absence_ms: 0,
            paused: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Attempt {
    pub node: NodeId,
    pub node_name: String,
    /// Its place in the job's order.
    pub position: u32,
    pub sequence: u64,
    pub state: AttemptState,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AttemptState {
    /// The job's pace holds it back.
    Held,
    /// Waits for its node to be online and free.
    Queued {
        until_ms: u64,
    },
    Sent(StartPermit),
    /// Its node stayed away, so it was declared uncertain. It is asked about if the node returns.
    Lost(StartPermit),
    Closed(Outcome),
}

impl AttemptState {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Held | Self::Queued { .. } => Outcome::Waiting,
            Self::Sent(_) => Outcome::Running,
            Self::Lost(_) => Outcome::Uncertain,
            Self::Closed(outcome) => outcome,
        }
    }

    fn is_in_flight(self) -> bool {
        matches!(self, Self::Queued { .. } | Self::Sent(_))
    }
}

pub(super) struct OpenStep {
    pub spec: StepSpec,
    pub cancelled: bool,
    /// An attempt leaves this map when it is closed.
    pub open: BTreeMap<NodeId, Attempt>,
    /// The phase that each node has last reported. Not stored: after a restart it is asked for.
    pub phases: BTreeMap<NodeId, String>,
    held: VecDeque<NodeId>,
    in_flight: u32,
    unsettled: u32,
    failures: u32,
    sequence: u64,
}

impl OpenStep {
    /// `attempts` must be in order of position.
    pub(super) fn new(
        mut spec: StepSpec,
        cancelled: bool,
        mut attempts: Vec<Attempt>,
        now_ms: u64,
    ) -> Self {
        // A clock that has been set back since these times were stored must not make a wait longer
        // than it can be.
        spec.created_ms = spec.created_ms.min(now_ms);
        for attempt in &mut attempts {
            if let AttemptState::Queued { until_ms } = &mut attempt.state {
                *until_ms = (*until_ms).min(now_ms + spec.wait_online_ms.max(millis(QUEUE_WAIT)));
            }
        }
        let count = |test: fn(AttemptState) -> bool| {
            attempts
                .iter()
                .filter(|attempt| test(attempt.state))
                .count() as u32
        };
        Self {
            spec,
            cancelled,
            phases: BTreeMap::new(),
            held: attempts
                .iter()
                .filter(|attempt| attempt.state == AttemptState::Held)
                .map(|attempt| attempt.node.clone())
                .collect(),
            in_flight: count(AttemptState::is_in_flight),
            unsettled: count(|state| !state.outcome().is_settled()),
            failures: count(|state| is_failure(state.outcome())),
            sequence: attempts
                .iter()
                .map(|attempt| attempt.sequence)
                .max()
                .unwrap_or(0),
            open: attempts
                .into_iter()
                .filter(|attempt| !matches!(attempt.state, AttemptState::Closed(_)))
                .map(|attempt| (attempt.node.clone(), attempt))
                .collect(),
        }
    }

    pub(super) fn state(&self, node: &NodeId) -> Option<AttemptState> {
        self.open.get(node).map(|attempt| attempt.state)
    }

    /// Moves an open attempt on. Returns it as it now is, and the state that it left.
    pub(super) fn set(
        &mut self,
        node: &NodeId,
        state: AttemptState,
    ) -> Option<(Attempt, AttemptState)> {
        let attempt = self.open.get_mut(node)?;
        let before = std::mem::replace(&mut attempt.state, state);
        self.sequence += 1;
        attempt.sequence = self.sequence;
        self.in_flight =
            self.in_flight + u32::from(state.is_in_flight()) - u32::from(before.is_in_flight());
        if state.outcome().is_settled() && !before.outcome().is_settled() {
            self.unsettled -= 1;
            self.failures += u32::from(is_failure(state.outcome()));
        }
        let attempt = if let AttemptState::Closed(_) = state {
            self.open.remove(node)?
        } else {
            attempt.clone()
        };
        Some((attempt, before))
    }

    /// Every node has an outcome, though a late result may yet replace one.
    pub(super) fn is_finished(&self) -> bool {
        self.unsettled == 0
    }

    pub(super) fn is_halted(&self) -> bool {
        self.spec
            .pace
            .max_failures
            .is_some_and(|tolerated| self.failures > tolerated)
    }

    pub(super) fn wait_online_until(&self) -> u64 {
        self.spec.created_ms + self.spec.wait_online_ms
    }

    /// How long after its sending an attempt may start.
    pub(super) fn start_window_ms(&self) -> u64 {
        let fetched = self.spec.body.len().saturating_sub(MAX_INLINE_BODY_BYTES);
        millis(START_WINDOW) + fetched as u64 / SLOW_BYTES_PER_MS
    }

    pub(super) fn step_clock(&mut self, step_ms: i64) {
        self.spec.created_ms = self.spec.created_ms.saturating_add_signed(step_ms);
        for attempt in self.open.values_mut() {
            if let AttemptState::Queued { until_ms } = &mut attempt.state {
                *until_ms = until_ms.saturating_add_signed(step_ms);
            }
        }
    }

    pub(super) fn skip_lost_sequences(&mut self, now_ms: u64) {
        self.sequence = self.sequence.max(first_sequence_after_loss(now_ms));
    }

    /// The nodes whose turn has come. The caller must move each of them on.
    pub(super) fn release(&mut self) -> Vec<NodeId> {
        let mut released = Vec::new();
        while let Some(node) = self.held.front().filter(|_| !self.spec.paused) {
            let Some(attempt) = self
                .open
                .get(node)
                .filter(|attempt| attempt.state == AttemptState::Held)
            else {
                self.held.pop_front();
                continue;
            };
            let in_flight = self.in_flight + released.len() as u32;
            let at_limit = (1..=in_flight).contains(&self.spec.pace.concurrency);
            if at_limit || in_flight > 0 && self.starts_batch(attempt.position) {
                break;
            }
            released.extend(self.held.pop_front());
        }
        released
    }

    fn starts_batch(&self, position: u32) -> bool {
        let batch_of = |position| self.spec.pace.batch_of(position, self.spec.nodes);
        position
            .checked_sub(1)
            .is_none_or(|before| batch_of(before) != batch_of(position))
    }

    /// The nodes that have been sent nothing.
    pub(super) fn unsent(&self) -> Vec<(NodeId, AttemptState)> {
        let unsent = self
            .open
            .values()
            .filter(|attempt| attempt.state.outcome() == Outcome::Waiting);
        unsent
            .map(|attempt| (attempt.node.clone(), attempt.state))
            .collect()
    }
}

/// A watcher resumes after the last number that it saw, which a store that has gone back no longer
/// has. This one is higher than any that was given out before now.
pub fn first_sequence_after_loss(now_ms: u64) -> u64 {
    now_ms * 1000
}

fn is_failure(outcome: Outcome) -> bool {
    outcome.is_settled() && !outcome.is_success()
}
