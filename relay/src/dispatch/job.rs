//! One job: which of its nodes may go next, and when it halts.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use drover_proto::{
    limits::MAX_INLINE_BODY_BYTES,
    time::millis,
    v1::{AttemptId, NodeContext, Outcome, Pace, StartPermit},
};

use super::{QUEUE_WAIT, START_WINDOW};

/// A body that must be fetched adds the time that it takes at this rate.
const SLOW_BYTES_PER_MS: u64 = 32;

/// What was asked for.
#[derive(Debug, Clone, Default)]
pub struct Order {
    pub id: AttemptId,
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

#[derive(Debug, Clone, PartialEq)]
pub struct Attempt {
    pub node: String,
    pub node_name: String,
    /// Its place in the job's order.
    pub position: u32,
    pub sequence: u64,
    pub state: State,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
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

impl State {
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

pub(super) struct Job {
    pub order: Order,
    pub cancelled: bool,
    /// By node. Closed ones are gone.
    pub open: BTreeMap<String, Attempt>,
    /// The phase that each node has last reported. Not stored: after a restart it is asked for.
    pub phases: BTreeMap<String, String>,
    held: VecDeque<String>,
    in_flight: u32,
    unsettled: u32,
    failures: u32,
    sequence: u64,
}

impl Job {
    /// `attempts` must be in order of position.
    pub(super) fn new(
        mut order: Order,
        cancelled: bool,
        mut attempts: Vec<Attempt>,
        now_ms: u64,
    ) -> Self {
        // A clock that has been set back since these times were stored must not make a wait longer
        // than it can be.
        order.created_ms = order.created_ms.min(now_ms);
        for attempt in &mut attempts {
            if let State::Queued { until_ms } = &mut attempt.state {
                *until_ms = (*until_ms).min(now_ms + order.wait_online_ms.max(millis(QUEUE_WAIT)));
            }
        }
        let count = |test: fn(State) -> bool| {
            attempts
                .iter()
                .filter(|attempt| test(attempt.state))
                .count() as u32
        };
        Self {
            order,
            cancelled,
            phases: BTreeMap::new(),
            held: attempts
                .iter()
                .filter(|attempt| attempt.state == State::Held)
                .map(|attempt| attempt.node.clone())
                .collect(),
            in_flight: count(State::is_in_flight),
            unsettled: count(|state| !state.outcome().is_settled()),
            failures: count(|state| is_failure(state.outcome())),
            sequence: attempts
                .iter()
                .map(|attempt| attempt.sequence)
                .max()
                .unwrap_or(0),
            open: attempts
                .into_iter()
                .filter(|attempt| !matches!(attempt.state, State::Closed(_)))
                .map(|attempt| (attempt.node.clone(), attempt))
                .collect(),
        }
    }

    pub(super) fn state(&self, node: &str) -> Option<State> {
        self.open.get(node).map(|attempt| attempt.state)
    }

    /// Moves an open attempt on. Returns it as it now is, and the state that it left.
    pub(super) fn set(&mut self, node: &str, state: State) -> Option<(Attempt, State)> {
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
        let attempt = if let State::Closed(_) = state {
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
        self.order
            .pace
            .max_failures
            .is_some_and(|tolerated| self.failures > tolerated)
    }

    pub(super) fn wait_online_until(&self) -> u64 {
        self.order.created_ms + self.order.wait_online_ms
    }

    /// How long after its sending an attempt may start.
    pub(super) fn start_window_ms(&self) -> u64 {
        let fetched = self.order.body.len().saturating_sub(MAX_INLINE_BODY_BYTES);
        millis(START_WINDOW) + fetched as u64 / SLOW_BYTES_PER_MS
    }

    pub(super) fn step_clock(&mut self, step_ms: i64) {
        self.order.created_ms = self.order.created_ms.saturating_add_signed(step_ms);
        for attempt in self.open.values_mut() {
            if let State::Queued { until_ms } = &mut attempt.state {
                *until_ms = until_ms.saturating_add_signed(step_ms);
            }
        }
    }

    pub(super) fn skip_lost_sequences(&mut self, now_ms: u64) {
        self.sequence = self.sequence.max(first_sequence_after_loss(now_ms));
    }

    /// The nodes whose turn has come. The caller must move each of them on.
    pub(super) fn release(&mut self) -> Vec<String> {
        let mut released = Vec::new();
        while let Some(node) = self.held.front().filter(|_| !self.order.paused) {
            let Some(attempt) = self
                .open
                .get(node)
                .filter(|attempt| attempt.state == State::Held)
            else {
                self.held.pop_front();
                continue;
            };
            let in_flight = self.in_flight + released.len() as u32;
            let at_limit = (1..=in_flight).contains(&self.order.pace.concurrency);
            if at_limit || in_flight > 0 && self.starts_batch(attempt.position) {
                break;
            }
            released.extend(self.held.pop_front());
        }
        released
    }

    fn starts_batch(&self, position: u32) -> bool {
        let batch_of = |position| self.order.pace.batch_of(position, self.order.nodes);
        position
            .checked_sub(1)
            .is_none_or(|before| batch_of(before) != batch_of(position))
    }

    /// The nodes that have been sent nothing.
    pub(super) fn unsent(&self) -> Vec<(String, State)> {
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
