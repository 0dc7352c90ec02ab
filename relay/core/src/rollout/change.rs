//! One change: whose turn it is, when it halts, and when it is over.

use std::collections::BTreeSet;

use drover_ops::{change::Change, operations::Call};
use drover_proto::{
    ErrorCode,
    ids::NodeId,
    limits::APPROVAL_LIFETIME,
    time::rough,
    v1,
    v1::{Consent, Outcome, Problem, Report, rollout::Stage},
};
use prost::Message;

use super::{Progress, SharedContext, StoredNode, Target, member::NodeStage, step_kind::StepKind};
use crate::dispatch::{Attempt, AttemptRow, AttemptState, DispatchEffect, Dispatcher, StepSpec};

/// This many verifications at once are well within what a device's queue holds.
const MAX_VERIFYING: usize = 32;

pub(super) struct ActiveRollout {
    pub spec: StepSpec,
    /// The change, less its steps.
    pub settings: Change,
    pub state: v1::Rollout,
    /// What the store has been given of `state`.
    saved: Option<v1::Rollout>,
    pub members: Vec<StoredNode>,
    /// The positions of the members, by their [`NodeStage`].
    by_stage: [BTreeSet<u32>; 8],
    /// Each member's round and its batch in that round, in order of position.
    pub batches: Vec<(u32, u32)>,
    failures: u32,
    pub sequence: u64,
}

impl ActiveRollout {
    pub(super) fn new(
        spec: StepSpec,
        state: v1::Rollout,
        members: Vec<StoredNode>,
        shared: &mut SharedContext,
    ) -> Self {
        // A body that does not decode is damaged. Its hash shows that, and none of its steps is
        // sent.
        let change: Change = Call::decode(&spec.body)
            .and_then(|call| call.parse())
            .unwrap_or_default();
        let mut by_stage: [BTreeSet<u32>; 8] = Default::default();
        for StoredNode {
            attempt, progress, ..
        } in &members
        {
            by_stage[progress.node_stage() as usize].insert(attempt.position);
            if progress.node_stage().is_busy() {
                shared
                    .holders
                    .insert(attempt.node.clone(), spec.id.job.clone());
            }
        }
        let mut rollout = Self {
            spec,
            settings: Change {
                steps: Vec::new(),
                ..change
            },
            saved: Some(state.clone()),
            state,
            by_stage,
            batches: Vec::new(),
            failures: members
                .iter()
                .filter(|member| member.progress.failed)
                .count() as u32,
            sequence: members
                .iter()
                .map(|member| member.attempt.sequence)
                .max()
                .unwrap_or(0),
            members,
        };
        rollout.form_batches();
        rollout
    }

    /// `taken` are the nodes on which it must wait for an earlier change.
    pub(super) fn start(
        spec: StepSpec,
        state: v1::Rollout,
        targets: Vec<Target>,
        taken: &BTreeSet<NodeId>,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) -> Self {
        let mut members = Vec::new();
        let mut problems = Vec::new();
        for (position, target) in (0..).zip(targets) {
            let Target {
                node,
                name,
                particulars,
            } = target;
            problems.push(particulars.as_ref().err().cloned());
            let (node_context, verify_url) = particulars.unwrap_or_default();
            let attempt = Attempt {
                node,
                node_name: name,
                position,
                sequence: 0,
                state: AttemptState::Held,
            };
            members.push(StoredNode::new(
                attempt,
                Progress {
                    node_context,
                    verify_url,
                    ..Progress::default()
                },
                Report::default(),
            ));
        }
        let mut rollout = Self {
            saved: None,
            ..Self::new(spec, state, members, shared)
        };
        for (position, problem) in (0..).zip(problems) {
            match problem {
                Some(problem) => rollout.set(
                    position,
                    NodeStage::Done,
                    Report::with_problem(Outcome::Refused, problem),
                    shared,
                ),
                None => {
                    let is_queued =
                        taken.contains(&rollout.members[position as usize].attempt.node);
                    rollout.ask_for_preview(position, is_queued, shared, dispatcher);
                }
            }
        }
        rollout.advance(shared, dispatcher);
        rollout
    }

    pub(super) fn consent(&self) -> Consent {
        self.state.consent.unwrap_or_default()
    }

    pub(super) fn is_done(&self) -> bool {
        self.state.stage() == Stage::Done
    }

    pub(super) fn is_aborted(&self) -> bool {
        self.state
            .halted
            .as_ref()
            .is_some_and(|why| why.code() == ErrorCode::Cancelled)
    }

    pub(super) fn awaits_late_results(&self) -> bool {
        self.members.iter().any(|member| member.progress.lost)
    }

    pub(super) fn at(&self, node_stage: NodeStage) -> &BTreeSet<u32> {
        &self.by_stage[node_stage as usize]
    }

    fn busy(&self) -> [&BTreeSet<u32>; 4] {
        [
            NodeStage::Applying,
            NodeStage::Unverified,
            NodeStage::Verifying,
            NodeStage::Undoing,
        ]
        .map(|node_stage| self.at(node_stage))
    }

    /// Counts the node towards the failure limit. The caller must save it next.
    pub(super) fn fail(
        &mut self,
        position: u32,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) {
        let member = &mut self.members[position as usize];
        self.failures += u32::from(!std::mem::replace(&mut member.progress.failed, true));
        let tolerated = self.state.pace.and_then(|pace| pace.max_failures);
        // A change that was only withdrawn from its other nodes is still to be rolled back if it
        // fails.
        let is_withdrawn =
            |why: &Problem| [ErrorCode::NotAllowed, ErrorCode::NeedsApproval].contains(&why.code());
        if self.state.halted.as_ref().is_none_or(is_withdrawn)
            && tolerated.is_some_and(|tolerated| self.failures > tolerated)
        {
            let why = format!(
                "the rollout halted when {} failed",
                member.attempt.node_name
            );
            self.halt(Problem::new(ErrorCode::Halted, why), shared, dispatcher);
        }
    }

    /// Starts whatever may start.
    pub(super) fn advance(&mut self, shared: &mut SharedContext, dispatcher: &mut Dispatcher) {
        if self.is_done() {
            return;
        }

        if self.state.stage() == Stage::Rolling
            && self.at(NodeStage::Previewed).is_empty()
            && self.is_quiet()
        {
            self.open_next_round(shared);
        }
        if self.state.stage() == Stage::Previewing && self.has_all_previews(dispatcher) {
            self.close_preview(shared.now_ms);
        }
        if self.state.halted.is_none() && (1..=shared.now_ms).contains(&self.state.lapses_unix_ms) {
            let why = format!(
                "the change did not start within {} of its preview; submit it again",
                rough(APPROVAL_LIFETIME)
            );
            self.halt(Problem::new(ErrorCode::Lapsed, why), shared, dispatcher);
        }
        if self.state.stage() == Stage::Rolling {
            self.apply_next(shared, dispatcher);
        }
        while self.at(NodeStage::Verifying).len() < MAX_VERIFYING
            && let Some(&position) = self.at(NodeStage::Unverified).first()
        {
            self.begin(
                position,
                NodeStage::Verifying,
                StepKind::Verify,
                shared,
                dispatcher,
            );
        }
        if self.is_quiet() {
            self.roll_back_or_finish(shared, dispatcher);
        }
        if self.saved.as_ref() != Some(&self.state) {
            self.saved = Some(self.state.clone());
            shared.effects.push(DispatchEffect::SaveRollout {
                job: self.spec.id.job.clone(),
                rollout: Box::new(self.state.clone()),
            });
        }
    }

    /// Whether no node is in mid-change.
    fn is_quiet(&self) -> bool {
        self.busy().iter().all(|set| set.is_empty())
    }

    fn roll_back_or_finish(&mut self, shared: &mut SharedContext, dispatcher: &mut Dispatcher) {
        let has_failed = self
            .state
            .halted
            .as_ref()
            .is_some_and(|why| why.code() == ErrorCode::Halted);
        if self.settings.rollback && has_failed && !self.at(NodeStage::Applied).is_empty() {
            self.undo_last_batch(shared, dispatcher);
        } else if self.at(NodeStage::Previewing).is_empty()
            && self.at(NodeStage::Previewed).is_empty()
        {
            self.state.lapses_unix_ms = 0;
            self.state.set_stage(Stage::Done);
            shared.effects.push(DispatchEffect::SaveFinished {
                job: self.spec.id.job.clone(),
                at_ms: shared.now_ms,
            });
        }
    }

    fn apply_next(&mut self, shared: &mut SharedContext, dispatcher: &mut Dispatcher) {
        let firsts = self
            .busy()
            .into_iter()
            .chain([self.at(NodeStage::Previewed)])
            .filter_map(BTreeSet::first);
        let Some(batch) = firsts
            .min()
            .map(|position| self.batches[*position as usize])
        else {
            return;
        };
        let room = match self.state.pace.map_or(0, |pace| pace.concurrency as usize) {
            0 => usize::MAX,
            limit => limit.saturating_sub(self.busy().iter().map(|set| set.len()).sum()),
        };
        let in_batch = self
            .at(NodeStage::Previewed)
            .iter()
            .take_while(|it| self.batches[**it as usize] == batch);
        for position in self.free(in_batch, shared).into_iter().take(room) {
            self.begin(
                position,
                NodeStage::Applying,
                StepKind::Apply,
                shared,
                dispatcher,
            );
        }
    }

    fn undo_last_batch(&mut self, shared: &mut SharedContext, dispatcher: &mut Dispatcher) {
        self.state.set_stage(Stage::RollingBack);
        let batch_of = |position: &u32| self.batches[*position as usize];
        let last = self.at(NodeStage::Applied).iter().map(batch_of).max();
        let in_batch = self
            .at(NodeStage::Applied)
            .iter()
            .rev()
            .filter(|position| Some(batch_of(position)) == last);
        for position in self.free(in_batch, shared) {
            self.members[position as usize].progress.cause = self.state.halted.clone();
            self.begin(
                position,
                NodeStage::Undoing,
                StepKind::Undo,
                shared,
                dispatcher,
            );
        }
    }

    /// These positions, less the nodes that another change holds.
    fn free<'a>(
        &self,
        positions: impl Iterator<Item = &'a u32>,
        shared: &SharedContext,
    ) -> Vec<u32> {
        let is_free = |position: &u32| {
            !shared
                .holders
                .contains_key(&self.members[*position as usize].attempt.node)
        };
        positions.copied().filter(is_free).collect()
    }

    pub(super) fn begin(
        &mut self,
        position: u32,
        node_stage: NodeStage,
        kind: StepKind,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) {
        let so_far = std::mem::take(&mut self.members[position as usize].report);
        let (outcome, phase) = match kind {
            StepKind::Preview | StepKind::Apply => (Outcome::Waiting, ""),
            StepKind::Verify => (Outcome::Running, "verifying"),
            StepKind::Undo => (Outcome::Running, "undoing"),
        };
        self.set(
            position,
            node_stage,
            Report {
                outcome: outcome.into(),
                phase: phase.to_owned(),
                ..so_far
            },
            shared,
        );
        self.submit(position, kind, shared.now_ms, dispatcher);
    }

    /// The one place where a node's standing and result change.
    pub(super) fn set(
        &mut self,
        position: u32,
        node_stage: NodeStage,
        report: Report,
        shared: &mut SharedContext,
    ) {
        let member = &mut self.members[position as usize];
        let before = member.progress.node_stage();
        self.by_stage[before as usize].remove(&position);
        self.by_stage[node_stage as usize].insert(position);
        member.progress.set_node_stage(node_stage);
        if node_stage.is_busy() {
            shared
                .holders
                .insert(member.attempt.node.clone(), self.spec.id.job.clone());
        } else if before.is_busy() {
            shared.holders.remove(&member.attempt.node);
        }
        self.sequence += 1;
        member.attempt.sequence = self.sequence;
        let is_closed = node_stage == NodeStage::Done || node_stage == NodeStage::Applied;
        member.attempt.state = if is_closed {
            AttemptState::Closed(report.outcome())
        } else {
            AttemptState::Held
        };
        member.report = if node_stage.is_busy() {
            report.clone()
        } else {
            Report::default()
        };
        shared
            .effects
            .push(DispatchEffect::Save(Box::new(AttemptRow {
                id: self.spec.id.clone(),
                attempt: member.attempt.clone(),
                late: before == NodeStage::Done && report.outcome() != Outcome::Uncertain,
                report,
                progress: member.progress.encode_to_vec(),
            })));
    }
}
