//! What an approval, a denial, a pause or a cancel does to a change.

use drover_proto::{
    ErrorCode,
    v1::{Consent, Decision, Outcome, Problem, Report, decision::Verdict, rollout::Stage},
};

use super::{
    SharedContext, change::ActiveRollout, ended, member::NodeStage, other_round,
    step_kind::StepKind,
};
use crate::dispatch::{Dispatcher, went_back};

impl ActiveRollout {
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
}
