//! Gives up on attempts that have waited too long, for their node or for its answer.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    ids::NodeId,
    time::{millis, rough},
    v1::{Outcome, Report},
};

use super::{
    Dispatcher, LOST_AFTER,
    doubt::IN_DOUBT,
    node_queue::{Connectivity, NodeQueue},
    step::AttemptState,
};

impl Dispatcher {
    /// Gives up on what has waited too long.
    pub fn tick(&mut self) {
        self.end_deferrals();
        if self.steps.is_empty() {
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
        for node in &nodes {
            self.expire(node);
        }
    }

    pub(super) fn expire(&mut self, node: &NodeId) {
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
            let Some(step) = self.steps.get(&id) else {
                continue;
            };
            let lost = away_ms
                .is_some_and(|away| away >= millis(LOST_AFTER) + step.spec.absence_ms)
                && (now_ms >= step.wait_online_until()
                    || step.state(node) == Some(AttemptState::Sent(IN_DOUBT)));
            match step.state(node) {
                Some(AttemptState::Queued { until_ms }) if lost || now_ms >= until_ms => {
                    let report = if busy {
                        too_busy()
                    } else {
                        offline(step.spec.wait_online_ms)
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
}

pub(super) fn offline(waited_ms: u64) -> Report {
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
