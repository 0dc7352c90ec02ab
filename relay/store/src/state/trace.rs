//! The debug log of what each commit has made true. It names ids and outcomes, and never a body, a
//! value or any output.

use drover_core::{Writes, dispatch::attempt_span, fleet::LinkId};
use drover_proto::{ids::Id, v1::relay_frame::Frame};
use tracing::{Level, debug};

pub(super) fn log_stored_results(writes: &Writes) {
    if !tracing::enabled!(Level::DEBUG) {
        return;
    }
    for row in writes.attempts.values() {
        let outcome = row.report.outcome();
        if outcome.is_settled() {
            attempt_span(&row.id.job, row.id.step, &row.attempt.node)
                .in_scope(|| debug!(outcome = outcome.name(), late = row.late, "result stored"));
        }
    }
}

pub(super) fn log_frame(link: &LinkId, frame: &Frame) {
    if !tracing::enabled!(Level::DEBUG) {
        return;
    }
    let (attempt, what) = match frame {
        Frame::Offer(offer) => (offer.attempt.as_ref(), "sent"),
        Frame::Ask(ask) if ask.cancel => (ask.attempt.as_ref(), "asked to cancel"),
        Frame::Ask(ask) => (ask.attempt.as_ref(), "asked about"),
        Frame::Ack(attempt) => (Some(attempt), "acknowledged"),
        _ => return,
    };
    // An acknowledgement repeats what the node wrote, which may be any text.
    if let Some(attempt) = attempt
        && Id::Job.fits(&attempt.job)
    {
        attempt_span(&attempt.job, attempt.step, &link.node).in_scope(|| debug!("{what}"));
    }
}

pub(super) fn log_finished_jobs(writes: &Writes) {
    for (job, _) in &writes.finished {
        debug!(%job, "finished");
    }
}
