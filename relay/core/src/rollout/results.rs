//! What the result of a step means for its node.

use drover_ops::change::{ChangeReport, Verification};
use drover_proto::{
    ErrorCode,
    v1::{Attachment, Outcome, Problem, Report},
};

use super::{
    SharedContext,
    change::ActiveRollout,
    member::NodeStage,
    step_kind::{StepKind, locate},
};
use crate::dispatch::{AttemptRow, AttemptState, Dispatcher, is_about_lost_time, went_back};

impl ActiveRollout {
    pub(super) fn observe(
        &mut self,
        saved: AttemptRow,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) {
        let (position, kind) = locate(saved.id.step);
        let AttemptRow {
            attempt, report, ..
        } = saved;
        let progress = &mut self.members[position as usize].progress;
        let node_stage = progress.node_stage();
        if !report.outcome().is_settled() {
            if (kind, node_stage, report.outcome())
                == (StepKind::Apply, NodeStage::Applying, Outcome::Running)
            {
                self.state.lapses_unix_ms = 0;
                self.set(position, node_stage, report, shared);
            }
            return;
        }
        let is_late = matches!(kind, StepKind::Apply | StepKind::Undo)
            && std::mem::replace(
                &mut progress.lost,
                matches!(attempt.state, AttemptState::Lost(_)),
            );
        match (kind, node_stage) {
            (StepKind::Preview, NodeStage::Previewing) => self.previewed(position, report, shared),
            (StepKind::Preview, NodeStage::Done) => {
                self.previewed_late(position, attempt.state, report, shared)
            }
            (StepKind::Apply, NodeStage::Applying) => {
                self.applied(position, report, shared, dispatcher)
            }
            (StepKind::Apply, _) if is_late => self.applied_late(position, report, shared),
            (StepKind::Verify, NodeStage::Verifying) => {
                self.verified(position, attempt.node_name, report, shared, dispatcher)
            }
            (StepKind::Undo, _) => self.undone(position, report, shared),
            _ => {}
        }
    }

    pub(super) fn enter_phase(&mut self, step: u32, phase: String, shared: &mut SharedContext) {
        let (position, kind) = locate(step);
        let member = &self.members[position as usize];
        let (node_stage, report) = match (kind, member.progress.node_stage()) {
            (StepKind::Preview, node_stage @ NodeStage::Previewing) => {
                (node_stage, Report::of(Outcome::Waiting))
            }
            (StepKind::Apply, node_stage @ NodeStage::Applying)
            | (StepKind::Undo, node_stage @ NodeStage::Undoing) => {
                (node_stage, member.report.clone())
            }
            _ => return,
        };
        self.set(position, node_stage, Report { phase, ..report }, shared);
    }

    fn previewed(&mut self, position: u32, mut report: Report, shared: &mut SharedContext) {
        match (report.outcome(), report.preview_summary.take()) {
            (Outcome::Succeeded, Some(preview_summary)) => {
                self.members[position as usize].progress.preview_summary = Some(preview_summary);
                if !self.consent().dry_run {
                    report.set_outcome(Outcome::Waiting);
                    return self.add_preview(position, report, shared);
                }
            }
            // In the time that was lost, the change may have gone past its preview.
            (Outcome::Uncertain, _) if is_about_lost_time(&report) && !self.consent().dry_run => {}
            (Outcome::Succeeded | Outcome::Uncertain, _) => {
                let why = "the node did not finish its preview, so it was not sent the change";
                report = Report::because(Outcome::Undelivered, ErrorCode::NoPreview, why);
            }
            _ => {}
        }
        self.set(position, NodeStage::Done, report, shared);
    }

    /// A change that halted before its node had vouched for the store is uncertain there, until the
    /// node does.
    fn previewed_late(
        &mut self,
        position: u32,
        preview: AttemptState,
        report: Report,
        shared: &mut SharedContext,
    ) {
        let member = &mut self.members[position as usize];
        if member.attempt.state != AttemptState::Closed(Outcome::Uncertain) {
            return;
        }
        member.progress.lost = matches!(preview, AttemptState::Lost(_));
        let was_never_sent = matches!(report.outcome(), Outcome::Undelivered | Outcome::Skipped);
        let report = match self.state.halted.clone() {
            Some(why) if was_never_sent && why.code() != ErrorCode::WentBack => {
                Report::with_problem(Outcome::Skipped, why)
            }
            _ if is_about_lost_time(&report) => report,
            _ => went_back(),
        };
        self.set(position, NodeStage::Done, report, shared);
    }

    fn applied(
        &mut self,
        position: u32,
        report: Report,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) {
        match report.outcome() {
            Outcome::Succeeded if self.state.devices.is_empty() => {
                self.set(position, NodeStage::Applied, report, shared)
            }
            Outcome::Succeeded => {
                // Only devices say what was seen.
                let value = ChangeReport {
                    verified: Vec::new(),
                    ..ChangeReport::read(&report.value)
                }
                .to_json();
                let report = Report {
                    outcome: Outcome::Running.into(),
                    value,
                    attachment: None,
                    ..report
                };
                self.set(position, NodeStage::Unverified, report, shared);
            }
            Outcome::Unchanged | Outcome::Skipped => {
                self.set(position, NodeStage::Done, report, shared)
            }
            _ => {
                self.fail(position, shared, dispatcher);
                self.set(position, NodeStage::Done, report, shared);
            }
        }
    }

    fn applied_late(&mut self, position: u32, mut report: Report, shared: &mut SharedContext) {
        if report.outcome() == Outcome::Succeeded
            && (self.settings.rollback || !self.state.devices.is_empty())
        {
            let why = "it answered after the rollout had given it up, so it was neither verified \
                       nor rolled back";
            report.error = Some(Problem::new(ErrorCode::Unverified, why));
        }
        self.set(position, NodeStage::Done, report, shared);
    }

    fn verified(
        &mut self,
        position: u32,
        device: String,
        seen: Report,
        shared: &mut SharedContext,
        dispatcher: &mut Dispatcher,
    ) {
        let member = &mut self.members[position as usize];
        let mut report = std::mem::take(&mut member.report);
        let url = member.progress.verify_url.clone();
        let passed = seen.outcome() == Outcome::Succeeded;
        let error = (!passed).then(|| {
            seen.error
                .as_ref()
                .map_or(seen.outcome().name(), |error| &error.message)
                .to_owned()
        });
        if let Some(error) = &error {
            member.progress.cause.get_or_insert_with(|| {
                Problem::new(
                    ErrorCode::VerifyFailed,
                    format!("{device} could not verify {url}: {error}"),
                )
            });
            let screenshot = seen.attachment.map(|image| Attachment {
                pointer: "/screenshot".to_owned(),
                ..image
            });
            report.attachment = report.attachment.or(screenshot);
            self.fail(position, shared, dispatcher);
        }
        let mut account = ChangeReport::read(&report.value);
        account.verified.push(Verification {
            device,
            url,
            passed,
            error,
        });
        report.value = account.to_json();
        let member = &mut self.members[position as usize];
        if account.verified.len() < self.state.devices.len() {
            self.set(position, NodeStage::Verifying, report, shared);
        } else if member.progress.cause.is_some() {
            member.report = report;
            self.begin(
                position,
                NodeStage::Undoing,
                StepKind::Undo,
                shared,
                dispatcher,
            );
        } else {
            let report = Report {
                outcome: Outcome::Succeeded.into(),
                phase: String::new(),
                ..report
            };
            self.set(position, NodeStage::Applied, report, shared);
        }
    }

    fn undone(&mut self, position: u32, undo: Report, shared: &mut SharedContext) {
        let member = &mut self.members[position as usize];
        let applied = std::mem::take(&mut member.report);
        let cause = member.progress.cause.clone().unwrap_or_default();
        let failure = undo.error.as_ref().map_or("", |error| &error.message);
        let (outcome, message) = match undo.outcome() {
            Outcome::RolledBack => (Outcome::RolledBack, cause.message.clone()),
            Outcome::Failed if !undo.value.is_empty() => {
                (Outcome::Failed, format!("{cause}; {failure}"))
            }
            Outcome::Uncertain => (
                Outcome::Uncertain,
                format!("{cause}; it was being undone, but {failure}"),
            ),
            _ => (
                Outcome::Failed,
                format!(
                    "{cause}; the whole change remains, since it could not be undone: {failure}"
                ),
            ),
        };
        let account = ChangeReport::read(if undo.value.is_empty() {
            &applied.value
        } else {
            &undo.value
        });
        let report = Report {
            value: ChangeReport {
                verified: ChangeReport::read(&applied.value).verified,
                ..account
            }
            .to_json(),
            attachment: applied.attachment,
            phase: undo.phase,
            duration_ms: applied.duration_ms.saturating_add(undo.duration_ms),
            ..Report::because(outcome, cause.code(), message)
        };
        self.set(position, NodeStage::Done, report, shared);
    }
}
