//! Runs the ledger: writes its records, then carries out its effects. It outlives every link.

mod effects;
mod inputs;
mod journal_writer;
mod listeners;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
    time::Duration,
};

use drover_proto::{
    limits::MAX_RESULT_BYTES,
    v1::{AttemptId, Report, node_frame::Frame},
};
use journal_writer::JournalWriter;
use listeners::Listeners;
use prost::Message;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use crate::{
    executor::Executor,
    inbox::{Input, Output, Proofs, WorkerHandle, attempt_span},
    journal::{Journal, Record},
    lan_audit::LanAuditQueue,
    ledger::{Changes, Ledger},
    machine::clock_ms,
    status::Activity,
};

/// How many inputs may wait for the worker while it syncs the journal.
const INBOX_CAPACITY: usize = 256;
/// A result that the relay has not acknowledged by then is synced, and work that is still
/// running is reported as such. Quick work on a good link thus costs neither.
const FOLLOW_UP_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Worker<E> {
    ledger: Ledger,
    journal: JournalWriter,
    executor: Arc<E>,
    node_name: String,
    inbox: mpsc::Receiver<Input>,
    activity: watch::Sender<Activity>,
    proofs: Proofs,
    /// Each link is found by the key of its paired computer. The relay's is under `None`.
    links: BTreeMap<Option<String>, mpsc::UnboundedSender<Output>>,
    audit: LanAuditQueue,
    /// The relay has been sent audit entries on its present link, and has not answered.
    is_audit_in_flight: bool,
    /// The executor's futures, one for each of `running`.
    tasks: JoinSet<(AttemptId, Option<Report>)>,
    running: BTreeMap<AttemptId, Running>,
    listeners: Listeners,
    phase_sender: mpsc::UnboundedSender<(AttemptId, String)>,
    phase_receiver: mpsc::UnboundedReceiver<(AttemptId, String)>,
    /// The attempts whose start or latest phase has not been reported.
    unreported: BTreeSet<AttemptId>,
    follow_up_at: Option<Instant>,
}

/// An attempt that the executor is working on.
#[derive(Default)]
struct Running {
    cancel: CancellationToken,
    phase: Option<String>,
}

impl<E: Executor> Worker<E> {
    /// A simulated node has no journal.
    pub(crate) fn new(
        ledger: Ledger,
        journal: Option<Journal>,
        audit: LanAuditQueue,
        executor: Arc<E>,
        node_name: String,
    ) -> (Self, WorkerHandle) {
        let (inbox_sender, inbox) = mpsc::channel(INBOX_CAPACITY);
        let (phase_sender, phase_receiver) = mpsc::unbounded_channel();
        let activity = watch::Sender::new(Activity::of(&ledger));
        let handle = WorkerHandle {
            inbox: inbox_sender,
            activity: activity.subscribe(),
            proofs: Proofs::default(),
        };
        let worker = Self {
            ledger,
            journal: JournalWriter::new(journal),
            executor,
            node_name,
            inbox,
            activity,
            proofs: handle.proofs.clone(),
            links: BTreeMap::new(),
            audit,
            is_audit_in_flight: false,
            tasks: JoinSet::new(),
            running: BTreeMap::new(),
            listeners: Listeners::default(),
            phase_sender,
            phase_receiver,
            unreported: BTreeSet::new(),
            follow_up_at: None,
        };
        (worker, handle)
    }

    /// Returns when every handle has been dropped.
    pub(crate) async fn run(mut self) {
        loop {
            if let Err(error) = self.flush().await {
                tracing::error!("cannot write the journal: {error}");
            }
            self.update_audit().await;
            let follow_up = sleep_until(self.follow_up_at.unwrap_or_else(Instant::now));
            tokio::select! {
                input = self.inbox.recv() => match input {
                    Some(input) => self.handle(input).await,
                    None => return,
                },
                Some(Ok((id, report))) = self.tasks.join_next() => self.finish(&id, report),
                Some((id, phase)) = self.phase_receiver.recv() => self.enter_phase(id, phase),
                () = follow_up, if self.follow_up_at.is_some() => self.follow_up().await,
            }
        }
    }

    /// Writes what the ledger has recorded and then carries out its effects, until it has no more.
    async fn flush(&mut self) -> io::Result<()> {
        let mut outcome = Ok(());
        loop {
            let Changes {
                records,
                durable,
                effects,
            } = self.ledger.take_changes();
            if records.is_empty() && effects.is_empty() {
                self.publish_activity();
                return outcome;
            }
            let written = self.journal.write(&self.ledger, &records, durable).await;
            if written.is_ok() {
                log_journalled(&records, durable);
            }
            for effect in effects {
                self.carry_out(effect, written.as_ref().err());
            }
            self.schedule_follow_up();
            outcome = outcome.and(written);
        }
    }

    fn publish_activity(&self) {
        let now = Activity::of(&self.ledger);
        self.activity
            .send_if_modified(|published| std::mem::replace(published, now) != now);
    }

    /// Keeps the audit queue up to date, and hands the relay its entries, one frame at a time.
    async fn update_audit(&mut self) {
        self.audit.follow(&self.ledger);
        if let Err(problem) = self.audit.save().await {
            tracing::warn!("{problem}");
        }
        if !self.is_audit_in_flight
            && let Some(relay) = self.links.get(&None)
            && !relay.is_closed()
            && let Some(entries) = self.audit.next_batch()
        {
            let frame = Box::new(Frame::LanNotes(entries));
            self.is_audit_in_flight = relay.send(Output::Frame(frame)).is_ok();
        }
    }

    /// Only an attempt that could not be recovered has no report.
    fn finish(&mut self, id: &AttemptId, report: Option<Report>) {
        match &report {
            Some(report) => {
                debug!(parent: &attempt_span(id), outcome = report.outcome().name(), "finished");
            }
            None => debug!(parent: &attempt_span(id), "nothing is known of how it ended"),
        }
        self.running.remove(id);
        self.ledger.recovered(id, report.map(within_limit));
    }

    fn enter_phase(&mut self, id: AttemptId, phase: String) {
        let Some(running) = self.running.get_mut(&id) else {
            return;
        };
        // The first word says what is being done. The rest may quote a command or a path.
        debug!(parent: &attempt_span(&id), phase = phase.split(' ').next(), "entered a phase");
        running.phase = Some(phase);
        self.unreported.insert(id);
        self.schedule_follow_up();
    }

    fn schedule_follow_up(&mut self) {
        self.follow_up_at
            .get_or_insert_with(|| Instant::now() + FOLLOW_UP_DELAY);
    }

    /// Does what was put off for [`FOLLOW_UP_DELAY`].
    async fn follow_up(&mut self) {
        self.follow_up_at = None;
        self.ledger.expire(clock_ms());
        for id in std::mem::take(&mut self.unreported) {
            if self.running.contains_key(&id) {
                self.send_progress(id);
            }
        }
        if self.ledger.held().next().is_none() {
            return;
        }
        match self.journal.write(&self.ledger, &[], true).await {
            Ok(()) => {
                for id in self.ledger.held() {
                    self.executor.release(id);
                }
            }
            Err(error) => debug!("the executor keeps its results, as the sync failed: {error}"),
        }
    }

    /// Hands `output` to the link of whoever sent the attempt. Returns false if there is none, in
    /// which case the next link asks.
    fn send(&self, about: &AttemptId, output: Output) -> bool {
        let owner = self.audit.owner(about).map(str::to_owned);
        match self.links.get(&owner) {
            Some(link) => link.send(output).is_ok(),
            None => false,
        }
    }
}

fn log_journalled(records: &[Record], durable: bool) {
    for record in records {
        if let Record::Accepted(accepted) = record {
            debug!(parent: &attempt_span(&accepted.attempt), durable, "journalled");
        }
    }
}

/// The relay would refuse a larger result for ever, and the outcome with it.
fn within_limit(report: Report) -> Report {
    if report.encoded_len() <= MAX_RESULT_BYTES {
        report
    } else {
        report.without_bulk()
    }
}
