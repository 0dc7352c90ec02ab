//! Carries out what the ledger has decided, once its records are written.

use std::{io, panic::AssertUnwindSafe};

use drover_ops::operations::{Call, streams::LISTEN};
use drover_proto::{
    ErrorCode,
    v1::{AttemptId, Finished, Kind, NodeContext, Outcome, Progress, Report, node_frame::Frame},
};
use futures_util::FutureExt;
use tracing::{Instrument, debug};

use super::Worker;
use crate::{
    executor::{Attempt, Executor, Runtime},
    inbox::{Output, attempt_span},
    ledger::{Effect, PHASE_RUNNING},
};

impl<E: Executor> Worker<E> {
    /// `write_error` says why the records that came with the effect could not be written.
    pub(super) fn carry_out(&mut self, effect: Effect, write_error: Option<&io::Error>) {
        match effect {
            Effect::Start(id, call, node_context) => match write_error {
                Some(error) if call.mutates() => self.refuse_unjournalled(&id, error),
                _ => self.start(id, call, node_context),
            },
            Effect::Recover(id) => self.recover(id),
            Effect::Cancel(id) => {
                if let Some(running) = self.running.get(&id) {
                    debug!(parent: &attempt_span(&id), "cancelling");
                    running.cancel.cancel();
                }
            }
            Effect::SayRunning(id) => self.send_progress(id),
            Effect::SayFinished(finished) => self.send_result(*finished),
        }
    }

    fn refuse_unjournalled(&mut self, id: &AttemptId, error: &io::Error) {
        debug!(parent: &attempt_span(id), outcome = Outcome::Refused.name(), "not started");
        let why = format!(
            "the node cannot write its journal ({error}), so it started nothing; check its disk"
        );
        let refusal = Report::because(Outcome::Refused, ErrorCode::JournalFailed, why);
        self.ledger.finish(id, refusal);
    }

    fn start(&mut self, id: AttemptId, call: Call, node_context: Option<Box<NodeContext>>) {
        let _entered = attempt_span(&id).entered();
        debug!(operation = call.operation.name, "started");
        let attempt = self.track(&id, node_context);
        let work = if E::KIND == Kind::Device && call.operation.name == LISTEN.name {
            let is_bridged = self.executor.platform().is_some();
            self.listeners.start(attempt, call, is_bridged)
        } else {
            self.executor.start(attempt, call)
        };
        self.unreported.insert(id.clone());
        self.spawn(id, work.map(Some));
    }

    fn recover(&mut self, id: AttemptId) {
        let _entered = attempt_span(&id).entered();
        debug!("recovering, since an earlier process started it");
        let attempt = self.track(&id, None);
        self.spawn(id, self.executor.recover(attempt));
    }

    /// Counts the attempt as running, and gives what the executor needs for it.
    fn track(&mut self, id: &AttemptId, node_context: Option<Box<NodeContext>>) -> Attempt {
        let proofs = match self.audit.owner(id) {
            Some(_) => &self.proofs.lan,
            None => &self.proofs.relay,
        };
        Attempt {
            id: id.clone(),
            node: self.node_name.clone(),
            cancel: self.running.entry(id.clone()).or_default().cancel.clone(),
            node_context,
            runtime: Runtime {
                phases: Some(self.phase_sender.clone()),
                proofs: proofs.clone(),
            },
        }
    }

    /// Runs `work` inside the current span. A panic in it still gives the attempt an outcome.
    fn spawn(
        &mut self,
        id: AttemptId,
        work: impl Future<Output = Option<Report>> + Send + 'static,
    ) {
        let guarded = async move {
            let report = match AssertUnwindSafe(work).catch_unwind().await {
                Ok(report) => report,
                Err(_panic) => Some(Report::uncertain(
                    PHASE_RUNNING,
                    ErrorCode::AgentFault,
                    "the agent failed; its log says where",
                )),
            };
            (id, report)
        };
        self.tasks.spawn(guarded.in_current_span());
    }

    pub(super) fn send_progress(&self, id: AttemptId) {
        let phase = self.running.get(&id).and_then(|it| it.phase.as_deref());
        let progress = Progress {
            attempt: Some(id.clone()),
            phase: phase.unwrap_or(PHASE_RUNNING).to_owned(),
        };
        self.send(&id, Output::Frame(Box::new(Frame::Progress(progress))));
    }

    fn send_result(&self, finished: Finished) {
        let (Some(id), Some(report)) = (finished.attempt.clone(), &finished.report) else {
            unreachable!("the ledger gives every result its attempt and its report");
        };
        let outcome = report.outcome().name();
        // The message is left out, since it may quote a parameter.
        let code = report.error.as_ref().map(|problem| problem.code.clone());
        if self.send(&id, Output::Frame(Box::new(Frame::Finished(finished)))) {
            debug!(parent: &attempt_span(&id), outcome, code, "result sent");
        } else {
            debug!(parent: &attempt_span(&id), outcome, code, "result held until there is a link");
        }
    }
}
