//! Takes an attempt from its turn in the job's pace, through its node's queue, to an offer.

use bytes::Bytes;
use drover_proto::{
    ErrorCode,
    ids::NodeId,
    limits::MAX_INLINE_BODY_BYTES,
    time::millis,
    v1::{Ask, Offer, Outcome, Report, StartPermit, relay_frame::Frame},
};

use super::{
    Dispatcher, MAX_QUEUED, QUEUE_WAIT,
    doubt::IN_DOUBT,
    expiry::offline,
    node_queue::{Connectivity, NodeQueue},
    step::{AttemptState, OpenStep, StepId, StepSpec},
};

impl Dispatcher {
    /// Lets through whatever the job's pace allows, or halts it.
    pub(super) fn advance(&mut self, id: &StepId) {
        while let Some(step) = self.steps.get_mut(id) {
            if step.is_halted() {
                for (node, _) in step.unsent() {
                    let why = "the job had halted, with more failures than --max-failures allows";
                    self.close(
                        id,
                        &node,
                        Report::because(Outcome::Skipped, ErrorCode::Halted, why),
                    );
                }
                return;
            }
            let released = step.release();
            if released.is_empty() {
                return;
            }
            for node in &released {
                self.enqueue(id, node);
            }
        }
    }

    fn enqueue(&mut self, id: &StepId, node: &NodeId) {
        let Some(step) = self.steps.get(id) else {
            return;
        };
        let now_ms = self.now_ms;
        let wait_online_ms = step.spec.wait_online_ms;
        let wait_until_ms = step.wait_online_until();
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
    pub(super) fn fill(&mut self, node: &NodeId) {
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
        let window_ms = self.steps.get(id).map_or(0, OpenStep::start_window_ms);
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
    pub(super) fn remind(&mut self, id: &StepId, node: &NodeId) {
        let (
            Some(step),
            Some(NodeQueue {
                connectivity: Connectivity::Online { presence, .. },
                ..
            }),
        ) = (self.steps.get(id), self.node_queues.get(node))
        else {
            return;
        };
        let attempt = Some(id.to_wire());
        let frame = match step.state(node) {
            // The node would answer `uncertain`, though its word may soon settle this.
            Some(AttemptState::Lost(_))
                if self.deferred.contains(node) && self.is_unconfirmed(&id.job, node) =>
            {
                return;
            }
            Some(AttemptState::Sent(start_permit))
                if start_permit != IN_DOUBT
                    && start_permit.process == presence.process
                    && !step.cancelled
                    && !step.is_halted() =>
            {
                let StepSpec {
                    body, node_context, ..
                } = &step.spec;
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
                    cancel: step.cancelled,
                })
            }
            _ => return,
        };
        self.send(node, frame);
    }
}
