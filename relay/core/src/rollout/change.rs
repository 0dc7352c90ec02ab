//! One change: whose turn it is, when it halts, and when it is over.

use std::collections::BTreeSet;

use drover_ops::{change::Change, operations::Call};
use drover_proto::{
    ErrorCode,
    ids::NodeId,
    limits::APPROVAL_LIFETIME,
    time::rough,
    v1,
    v1::{Consent, Decision, Outcome, Problem, Report, decision::Verdict, rollout::Stage},
};
use prost::Message;

use super::{
    Progress, SharedContext, StoredNode, Target, ended, member::NodeStage, other_round,
    steps::StepKind,
};
use crate::dispatch::{
    Attempt, AttemptRow, AttemptState, DispatchEffect, Dispatcher, StepSpec, went_back,
};

/// Well within what a device's queue holds.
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
    /// By position: each member's round, and its batch in that round.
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
        let change: Change = Call::decode(&spec.body)
            .and_then(|call| call.parse())
            .unwrap_or_default();
        let mut by_stage: [BTreeSet<u32>; 8] = Default::default();
        for StoredNode {
            attempt, progress, ..
        } in &members
        {
            by_stage[progress.node_stage() as usize].insert(attempt.position);
            shared.holders.extend(
                progress
                    .node_stage()
                    .is_busy()
                    .then(|| (attempt.node.clone(), spec.id.job.clone())),
            );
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
        let (mut members, mut problems) = (Vec::new(), Vec::new());
        for (
            position,
            Target {
                node,
                name,
                particulars,
            },
        ) in (0..).zip(targets)
        {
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

    pub(super) fn decide(
        &mut self,
        actor: &str,
        decision: &Decision,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) -> Result<(), Problem> {
        match (decision.verdict(), self.state.stage()) {
            (Verdict::Unspecified, _) => {
                return Err(Problem::invalid("the decision has no verdict"));
            }
            _ if self.is_done() || self.state.halted.is_some() => return Err(ended(&self.state)),
            (Verdict::Approve, Stage::Pending) if decision.round != self.state.round => {
                return Err(other_round());
            }
            (Verdict::Approve, Stage::Pending)
                if self.state.protected && !decision.allow_protected =>
            {
                let why = "the change is protected: it could cut a node off; add \
                           --allow-protected to approve it";
                return Err(Problem::new(ErrorCode::ApprovalRequired, why));
            }
            (Verdict::Approve, Stage::Pending) => {
                self.state.consent = Some(Consent {
                    allow_protected: decision.allow_protected,
                    ..self.consent()
                });
                self.state.approver = actor.to_owned();
                self.state.set_stage(Stage::Rolling);
            }
            (Verdict::Deny, Stage::Previewing | Stage::Pending) => {
                self.halt(
                    Problem::new(ErrorCode::Denied, format!("{actor} denied the change")),
                    shared,
                    dispatcher,
                );
            }
            (Verdict::Pause, Stage::Rolling | Stage::Paused) => self.state.set_stage(Stage::Paused),
            (Verdict::Resume, Stage::Rolling | Stage::Paused) => {
                self.state.set_stage(Stage::Rolling)
            }
            // Its sender may not have heard the first answer.
            (Verdict::Approve, Stage::Rolling | Stage::Paused) => {}
            (_, Stage::Previewing) => {
                return Err(Problem::new(
                    ErrorCode::Previewing,
                    "its preview is not complete yet; try again then",
                ));
            }
            (_, Stage::Pending) => {
                return Err(Problem::new(
                    ErrorCode::Pending,
                    "it awaits `drover approve` or `drover deny`",
                ));
            }
            _ => {
                return Err(Problem::new(
                    ErrorCode::Approved,
                    "it has been approved already; `drover job ID --cancel` aborts it",
                ));
            }
        }
        Ok(())
    }

    pub(super) fn abort(&mut self, shared: &mut SharedContext, dispatcher: &mut Dispatcher) {
        let why = match &self.state.halted {
            Some(halted) if self.settings.rollback && halted.code() == ErrorCode::Halted => {
                format!(
                    "{halted}, and its rollback was cancelled; `drover job {} --undo` takes back what \
                 remains",
                    self.spec.id.job
                )
            }
            Some(halted) => halted.message.clone(),
            None => "the change was cancelled".to_owned(),
        };
        self.halt(Problem::new(ErrorCode::Cancelled, why), shared, dispatcher);
        for position in self.at(NodeStage::Applying) {
            dispatcher.cancel(&self.step_id(*position, StepKind::Apply));
        }
    }

    pub(super) fn halt(
        &mut self,
        why: Problem,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) {
        let skipped = Report::with_problem(Outcome::Skipped, why.clone());
        self.state.halted = Some(why);
        for position in self.at(NodeStage::Previewing) {
            dispatcher.cancel(&self.step_id(*position, StepKind::Preview));
        }
        for position in self.at(NodeStage::Applying) {
            dispatcher.withdraw(&self.step_id(*position, StepKind::Apply), &skipped);
        }
        for position in self.at(NodeStage::Previewing) | self.at(NodeStage::Previewed) {
            let node = &self.members[position as usize].attempt.node;
            let may_have_run =
                !self.consent().dry_run && dispatcher.is_unconfirmed(&self.spec.id.job, node);
            self.set(
                position,
                NodeStage::Done,
                if may_have_run {
                    went_back()
                } else {
                    skipped.clone()
                },
                shared,
            );
        }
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
        let is_quiet = |rollout: &Self| rollout.busy().iter().all(|set| set.is_empty());
        if self.state.stage() == Stage::Rolling
            && self.at(NodeStage::Previewed).is_empty()
            && is_quiet(self)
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
        let rolls_back = self.settings.rollback
            && self
                .state
                .halted
                .as_ref()
                .is_some_and(|why| why.code() == ErrorCode::Halted);
        if rolls_back && is_quiet(self) && !self.at(NodeStage::Applied).is_empty() {
            self.undo_last_batch(shared, dispatcher);
        } else if is_quiet(self)
            && self.at(NodeStage::Previewing).is_empty()
            && self.at(NodeStage::Previewed).is_empty()
        {
            self.state.lapses_unix_ms = 0;
            self.state.set_stage(Stage::Done);
            shared.effects.push(DispatchEffect::SaveFinished {
                job: self.spec.id.job.clone(),
                at_ms: shared.now_ms,
            });
        }
        if self.saved.as_ref() != Some(&self.state) {
            self.saved = Some(self.state.clone());
            shared.effects.push(DispatchEffect::SaveRollout {
                job: self.spec.id.job.clone(),
                rollout: Box::new(self.state.clone()),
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
