//! What the result of a step means for its node.

use drover_ops::change::{Account, Sighting};
use drover_proto::{
    ErrorCode,
    v1::{Attachment, Outcome, Problem, Report},
};

use super::{
    Desk,
    change::Rollout,
    member::Standing,
    steps::{Part, locate},
};
use crate::dispatch::{Dispatcher, Saved, State, is_about_lost_time, went_back};

impl Rollout {
    pub(super) fn observe(&mut self, saved: Saved, desk: &mut Desk, dispatcher: &mut Dispatcher) {
        let (
            (position, part),
            Saved {
                attempt, report, ..
            },
        ) = (locate(saved.id.step), saved);
        let progress = &mut self.members[position as usize].progress;
        let standing = progress.standing();
        if !report.outcome().is_settled() {
            if (part, standing, report.outcome())
                == (Part::Apply, Standing::Applying, Outcome::Running)
            {
                self.state.lapses_unix_ms = 0;
                self.set(position, standing, report, desk);
            }
            return;
        }
        let is_late = matches!(part, Part::Apply | Part::Undo)
            && std::mem::replace(&mut progress.lost, matches!(attempt.state, State::Lost(_)));
        match (part, standing) {
            (Part::Preview, Standing::Previewing) => self.previewed(position, report, desk),
            (Part::Preview, Standing::Done) => {
                self.previewed_late(position, attempt.state, report, desk)
            }
            (Part::Apply, Standing::Applying) => self.applied(position, report, desk, dispatcher),
            (Part::Apply, _) if is_late => self.applied_late(position, report, desk),
            (Part::Verify, Standing::Verifying) => {
                self.sighted(position, attempt.node_name, report, desk, dispatcher)
            }
            (Part::Undo, _) => self.undone(position, report, desk),
            _ => {}
        }
    }

    pub(super) fn enter_phase(&mut self, step: u32, phase: String, desk: &mut Desk) {
        let (position, part) = locate(step);
        let member = &self.members[position as usize];
        let (standing, report) = match (part, member.progress.standing()) {
            (Part::Preview, standing @ Standing::Previewing) => {
                (standing, Report::of(Outcome::Waiting))
            }
            (Part::Apply, standing @ Standing::Applying)
            | (Part::Undo, standing @ Standing::Undoing) => (standing, member.report.clone()),
            _ => return,
        };
        self.set(position, standing, Report { phase, ..report }, desk);
    }

    fn previewed(&mut self, position: u32, mut report: Report, desk: &mut Desk) {
        match (report.outcome(), report.preview_summary.take()) {
            (Outcome::Succeeded, Some(preview_summary)) => {
                self.members[position as usize].progress.preview_summary = Some(preview_summary);
                if !self.consent().dry_run {
                    report.set_outcome(Outcome::Waiting);
                    return self.add_preview(position, report, desk);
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
        self.set(position, Standing::Done, report, desk);
    }

    /// A change that halted before its node had vouched for the store is uncertain there, until the
    /// node does.
    fn previewed_late(&mut self, position: u32, preview: State, report: Report, desk: &mut Desk) {
        let member = &mut self.members[position as usize];
        if member.attempt.state != State::Closed(Outcome::Uncertain) {
            return;
        }
        member.progress.lost = matches!(preview, State::Lost(_));
        let was_never_sent = matches!(report.outcome(), Outcome::Undelivered | Outcome::Skipped);
        let report = match self.state.halted.clone() {
            Some(why) if was_never_sent && why.code() != ErrorCode::WentBack => {
                Report::with_problem(Outcome::Skipped, why)
            }
            _ if is_about_lost_time(&report) => report,
            _ => went_back(),
        };
        self.set(position, Standing::Done, report, desk);
    }

    fn applied(
        &mut self,
        position: u32,
        report: Report,
        desk: &mut Desk,
        dispatcher: &mut Dispatcher,
    ) {
        match report.outcome() {
            Outcome::Succeeded if self.state.devices.is_empty() => {
                self.set(position, Standing::Applied, report, desk)
            }
            Outcome::Succeeded => {
                // Only devices say what was seen.
                let value = Account {
                    verified: Vec::new(),
                    ..Account::read(&report.value)
                }
                .to_json();
                let report = Report {
                    outcome: Outcome::Running.into(),
                    value,
                    attachment: None,
                    ..report
                };
                self.set(position, Standing::Unverified, report, desk);
            }
            Outcome::Unchanged | Outcome::Skipped => {
                self.set(position, Standing::Done, report, desk)
            }
            _ => {
                self.fail(position, desk, dispatcher);
                self.set(position, Standing::Done, report, desk);
            }
        }
    }

    fn applied_late(&mut self, position: u32, mut report: Report, desk: &mut Desk) {
        if report.outcome() == Outcome::Succeeded
            && (self.settings.rollback || !self.state.devices.is_empty())
        {
            let why = "it answered after the rollout had given it up, so it was neither verified \
                       nor rolled back";
            report.error = Some(Problem::new(ErrorCode::Unverified, why));
        }
        self.set(position, Standing::Done, report, desk);
    }

    fn sighted(
        &mut self,
        position: u32,
        device: String,
        seen: Report,
        desk: &mut Desk,
        dispatcher: &mut Dispatcher,
    ) {
        let member = &mut self.members[position as usize];
        let (mut report, url) = (
            std::mem::take(&mut member.report),
            member.progress.verify_url.clone(),
        );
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
            self.fail(position, desk, dispatcher);
        }
        let mut account = Account::read(&report.value);
        account.verified.push(Sighting {
            device,
            url,
            passed,
            error,
        });
        report.value = account.to_json();
        let member = &mut self.members[position as usize];
        if account.verified.len() < self.state.devices.len() {
            self.set(position, Standing::Verifying, report, desk);
        } else if member.progress.cause.is_some() {
            member.report = report;
            self.begin(position, Standing::Undoing, Part::Undo, desk, dispatcher);
        } else {
            let report = Report {
                outcome: Outcome::Succeeded.into(),
                phase: String::new(),
                ..report
            };
            self.set(position, Standing::Applied, report, desk);
        }
    }

    fn undone(&mut self, position: u32, undo: Report, desk: &mut Desk) {
        let member = &mut self.members[position as usize];
        let (applied, cause) = (
            std::mem::take(&mut member.report),
            member.progress.cause.clone().unwrap_or_default(),
        );
        let trouble = undo.error.as_ref().map_or("", |error| &error.message);
        let (outcome, message) = match undo.outcome() {
            Outcome::RolledBack => (Outcome::RolledBack, cause.message.clone()),
            Outcome::Failed if !undo.value.is_empty() => {
                (Outcome::Failed, format!("{cause}; {trouble}"))
            }
            Outcome::Uncertain => (
                Outcome::Uncertain,
                format!("{cause}; it was being undone, but {trouble}"),
            ),
            _ => (
                Outcome::Failed,
                format!(
                    "{cause}; the whole change remains, since it could not be undone: {trouble}"
                ),
            ),
        };
        let account = Account::read(if undo.value.is_empty() {
            &applied.value
        } else {
            &undo.value
        });
        let report = Report {
            value: Account {
                verified: Account::read(&applied.value).verified,
                ..account
            }
            .to_json(),
            attachment: applied.attachment,
            phase: undo.phase,
            duration_ms: applied.duration_ms.saturating_add(undo.duration_ms),
            ..Report::because(outcome, cause.code(), message)
        };
        self.set(position, Standing::Done, report, desk);
    }
}
