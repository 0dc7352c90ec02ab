//! The steps that a rollout gives the dispatcher. Each follows from what is stored, so none is
//! stored whole.

use drover_ops::{
    change::Change,
    operations::{Call, browser::VERIFY},
};
use drover_proto::{
    limits::REBOOT_TIMEOUT,
    time::millis,
    v1::{Intent, NodeContext, Pace},
};
use serde_json::{Map, Value};

use super::{
    change::ActiveRollout,
    step_kind::{StepKind, locate},
};
use crate::dispatch::{
    Attempt, AttemptState, Dispatcher, LOST_AFTER, StepId, StepSpec, StoredStep,
};

impl ActiveRollout {
    pub(super) fn step_id(&self, position: u32, kind: StepKind) -> StepId {
        StepId {
            job: self.spec.id.job.clone(),
            step: 1 + position * 4 + kind as u32,
        }
    }

    pub(super) fn submit(
        &self,
        position: u32,
        kind: StepKind,
        now_ms: u64,
        dispatcher: &mut Dispatcher,
    ) {
        let member = &self.members[position as usize].attempt;
        let nodes = match kind {
            StepKind::Verify => self
                .state
                .devices
                .iter()
                .map(|(id, name)| (id.as_str().into(), name.clone()))
                .collect(),
            _ => vec![(member.node.clone(), member.node_name.clone())],
        };
        dispatcher.submit(self.step(position, kind, now_ms), nodes);
    }

    pub(super) fn open_steps(&self, attempts: &[(u32, Attempt)], now_ms: u64) -> Vec<StoredStep> {
        let mut open = Vec::new();
        for rows in attempts.chunk_by(|a, b| a.0 == b.0) {
            if rows
                .iter()
                .all(|(_, attempt)| matches!(attempt.state, AttemptState::Closed(_)))
            {
                continue;
            }
            let (position, kind) = locate(rows[0].0);
            open.push(StoredStep {
                spec: self.step(position, kind, now_ms),
                cancelled: self.is_aborted() && matches!(kind, StepKind::Preview | StepKind::Apply),
                attempts: rows.iter().map(|(_, attempt)| attempt.clone()).collect(),
            });
        }
        open
    }

    fn verify_params(&self, url: &str) -> Map<String, Value> {
        let mut params = Map::from_iter([("url".to_owned(), url.into())]);
        if let Some(text) = &self.settings.verify_text {
            params.insert("text".to_owned(), text.as_str().into());
        }
        params
    }

    fn step(&self, position: u32, kind: StepKind, now_ms: u64) -> StepSpec {
        let progress = &self.members[position as usize].progress;
        let preview_summary = progress.preview_summary.clone().unwrap_or_default();
        let spec = StepSpec {
            id: self.step_id(position, kind),
            pace: Pace::default(),
            nodes: 1,
            ..self.spec.clone()
        };
        // Giving up on these costs more than waiting does.
        let patient = StepSpec {
            created_ms: now_ms,
            wait_online_ms: millis(LOST_AFTER),
            ..spec.clone()
        };
        // A call that cannot be made leaves an empty body, which its node refuses, so the step
        // fails.
        let encode = |call: Result<Call, _>| {
            call.and_then(|call| call.encode())
                .unwrap_or_default()
                .into()
        };
        let node_context = NodeContext {
            is_in_earnest: !self.consent().dry_run,
            ..progress.node_context.clone()
        };
        match kind {
            StepKind::Preview => StepSpec {
                node_context: Some(node_context),
                ..spec
            },
            StepKind::Apply => {
                let node_context = NodeContext {
                    intent: Intent::Apply.into(),
                    fingerprint: preview_summary.fingerprint,
                    allow_protected: preview_summary.protected && self.consent().allow_protected,
                    ..node_context
                };
                let absence_ms = u64::from(preview_summary.protected)
                    * millis(self.settings.revert_after())
                    + u64::from(preview_summary.reboots) * millis(REBOOT_TIMEOUT);
                StepSpec {
                    node_context: Some(node_context),
                    absence_ms,
                    ..spec
                }
            }
            StepKind::Verify => {
                let params = self.verify_params(&progress.verify_url);
                StepSpec {
                    body: encode(Call::new(VERIFY.name, params)),
                    nodes: self.state.devices.len() as u32,
                    ..patient
                }
            }
            StepKind::Undo => StepSpec {
                body: encode(Change::reverting(&self.spec.id.job).to_call()),
                node_context: Some(NodeContext {
                    intent: Intent::Undo.into(),
                    ..NodeContext::default()
                }),
                ..patient
            },
        }
    }
}
