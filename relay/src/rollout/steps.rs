//! The steps that a rollout gives the dispatcher. Each follows from what is stored, so none is
//! stored whole.

use drover_ops::{
    change::Change,
    operations::{Call, browser::VERIFY},
};
use drover_proto::{
    limits::REBOOT_PATIENCE,
    time::millis,
    v1::{AttemptId, Intent, NodeContext, Pace},
};
use serde_json::{Map, Value};

use super::change::Rollout;
use crate::dispatch::{Attempt, Dispatcher, LOST_AFTER, Order, State};

/// The numbers are a stored format.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Part {
    Preview = 0,
    Apply = 1,
    Verify = 2,
    Undo = 3,
}

const PARTS: [Part; 4] = [Part::Preview, Part::Apply, Part::Verify, Part::Undo];

/// The position of the node that a step is for, and which part of its change it is.
pub(super) fn locate(step: u32) -> (u32, Part) {
    ((step - 1) / 4, PARTS[(step - 1) as usize % 4])
}

impl Rollout {
    pub(super) fn step_id(&self, position: u32, part: Part) -> AttemptId {
        AttemptId {
            job: self.order.id.job.clone(),
            step: 1 + position * 4 + part as u32,
        }
    }

    pub(super) fn submit(
        &self,
        position: u32,
        part: Part,
        now_ms: u64,
        dispatcher: &mut Dispatcher,
    ) {
        let member = &self.members[position as usize].attempt;
        let nodes = match part {
            Part::Verify => self.state.devices.clone().into_iter().collect(),
            _ => vec![(member.node.clone(), member.node_name.clone())],
        };
        dispatcher.submit(self.step(position, part, now_ms), nodes);
    }

    pub(super) fn open_steps(
        &self,
        attempts: &[(u32, Attempt)],
        now_ms: u64,
    ) -> Vec<(Order, bool, Vec<Attempt>)> {
        let steps = attempts.chunk_by(|a, b| a.0 == b.0);
        let open = steps.filter(|step| {
            step.iter()
                .any(|(_, attempt)| !matches!(attempt.state, State::Closed(_)))
        });
        open.map(|step| {
            let (position, part) = locate(step[0].0);
            let cancelled = self.is_aborted() && matches!(part, Part::Preview | Part::Apply);
            (
                self.step(position, part, now_ms),
                cancelled,
                step.iter().map(|(_, attempt)| attempt.clone()).collect(),
            )
        })
        .collect()
    }

    fn step(&self, position: u32, part: Part, now_ms: u64) -> Order {
        let progress = &self.members[position as usize].progress;
        let preview_summary = progress.preview_summary.clone().unwrap_or_default();
        let order = Order {
            id: self.step_id(position, part),
            pace: Pace::default(),
            nodes: 1,
            ..self.order.clone()
        };
        // Giving up on these costs more than waiting does.
        let patient = Order {
            created_ms: now_ms,
            wait_online_ms: millis(LOST_AFTER),
            ..order.clone()
        };
        let encode = |call: Result<Call, _>| {
            call.and_then(|call| call.encode())
                .unwrap_or_default()
                .into()
        };
        let node_context = NodeContext {
            is_in_earnest: !self.consent().dry_run,
            ..progress.node_context.clone()
        };
        match part {
            Part::Preview => Order {
                node_context: Some(node_context),
                ..order
            },
            Part::Apply => {
                let node_context = NodeContext {
                    intent: Intent::Apply.into(),
                    fingerprint: preview_summary.fingerprint,
                    allow_protected: preview_summary.protected && self.consent().allow_protected,
                    ..node_context
                };
                let absence_ms = u64::from(preview_summary.protected)
                    * millis(self.settings.revert_after())
                    + u64::from(preview_summary.reboots) * millis(REBOOT_PATIENCE);
                Order {
                    node_context: Some(node_context),
                    absence_ms,
                    ..order
                }
            }
            Part::Verify => {
                let params = [
                    ("url", Some(&progress.verify_url)),
                    ("text", self.settings.verify_text.as_ref()),
                ];
                let params: Map<String, Value> = params
                    .into_iter()
                    .filter_map(|(name, text)| Some((name.to_owned(), text?.as_str().into())))
                    .collect();
                Order {
                    body: encode(Call::new(VERIFY.name, params)),
                    nodes: self.state.devices.len() as u32,
                    ..patient
                }
            }
            Part::Undo => Order {
                body: encode(Change::reverting(&self.order.id.job).to_call()),
                node_context: Some(NodeContext {
                    intent: Intent::Undo.into(),
                    ..NodeContext::default()
                }),
                ..patient
            },
        }
    }
}
