//! Runs the ledger: writes its records, then carries out its effects. It outlives every link.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use drover_ops::operations::streams::LISTEN;
use drover_proto::{
    ErrorCode,
    limits::MAX_RESULT_BYTES,
    v1::{Ask, AttemptId, Kind, Offer, OpenPipe, Outcome, Progress, Report, node_frame::Frame},
};
use drover_streams::Caller;
use futures_util::FutureExt;
use prost::Message;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Attempt, Executor,
    executor::{LinkProofs, Runtime},
    facts::clock_ms,
    journal::{Journal, Mode, Record},
    lan::logbook::{Logbook, Note, Visitor},
    ledger::{Changes, Effect, Ledger, PHASE_RUNNING},
    listens::Listens,
};

/// A result that the relay has not acknowledged by then is synced, and work that is still
/// running is reported as such. Quick work on a good link thus costs neither.
const SETTLE_DELAY: Duration = Duration::from_millis(100);

pub(crate) enum Input {
    Offer(Offer),
    Ask(Ask),
    Ack(AttemptId),
    /// Passes through here so that it follows the start of its attempt.
    OpenPipe(OpenPipe),
    /// A link is opening.
    Link(mpsc::UnboundedSender<Output>, oneshot::Sender<Recollection>),
    RelayMark(Bytes),
    Named(String),
    Order(Mode, oneshot::Sender<io::Result<()>>),
    /// What a link says comes in this, with the paired computer whose link it is, if it is not the
    /// relay's.
    From(Option<Arc<Visitor>>, Box<Input>),
    Note(Note, Visitor),
    Noted(u64),
}

/// What the node tells a new link of the past.
pub(crate) struct Recollection {
    /// The results that await acknowledgement.
    pub held: Vec<AttemptId>,
    pub relay_mark: Bytes,
}

/// For the link. There is at most one for each frame received or attempt started.
pub(crate) enum Output {
    Frame(Box<Frame>),
    /// With the way to its attempt, if the runtime serves that itself.
    OpenPipe(OpenPipe, Option<mpsc::Sender<Caller>>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Activity {
    pub mode: Mode,
    pub running: usize,
    pub held: usize,
}

impl Activity {
    pub(crate) fn of(ledger: &Ledger) -> Self {
        Self {
            mode: ledger.mode(),
            running: ledger.running().count(),
            held: ledger.held().count(),
        }
    }
}

pub(crate) struct Worker<E> {
    ledger: Ledger,
    /// Away only while a blocking thread writes to it.
    journal: Option<Journal>,
    /// It never had a journal, and its records go nowhere.
    is_simulated: bool,
    executor: Arc<E>,
    name: String,
    activity: watch::Sender<Activity>,
    /// By the key of a paired computer; the relay's has none.
    links: BTreeMap<Option<String>, mpsc::UnboundedSender<Output>>,
    logbook: Logbook,
    lan_proofs: watch::Sender<LinkProofs>,
    /// The relay has been sent notes on its present link, and has not answered.
    is_reporting: bool,
    tasks: JoinSet<(AttemptId, Option<Report>)>,
    cancels: BTreeMap<AttemptId, CancellationToken>,
    listens: Listens,
    runtime: Runtime,
    entered: mpsc::UnboundedReceiver<(AttemptId, String)>,
    phases: BTreeMap<AttemptId, String>,
    unannounced: BTreeSet<AttemptId>,
    settle_at: Option<Instant>,
}

impl<E: Executor> Worker<E> {
    pub(crate) fn new(
        ledger: Ledger,
        journal: Option<Journal>,
        executor: Arc<E>,
        name: String,
        activity: watch::Sender<Activity>,
        logbook: Logbook,
        [links, lan_proofs]: [watch::Sender<LinkProofs>; 2],
    ) -> Self {
        let (phases, entered) = mpsc::unbounded_channel();
        Self {
            ledger,
            is_simulated: journal.is_none(),
            journal,
            executor,
            name,
            activity,
            links: BTreeMap::new(),
            logbook,
            lan_proofs,
            is_reporting: false,
            tasks: JoinSet::new(),
            cancels: BTreeMap::new(),
            listens: Listens::default(),
            runtime: Runtime {
                phases: Some(phases),
                links,
            },
            entered,
            phases: BTreeMap::new(),
            unannounced: BTreeSet::new(),
            settle_at: None,
        }
    }

    pub(crate) async fn run(mut self, mut inputs: mpsc::Receiver<Input>) {
        loop {
            if let Err(error) = self.flush().await {
                tracing::error!("cannot write the journal: {error}");
            }
            self.report().await;
            tokio::select! {
                input = inputs.recv() => match input {
                    Some(input) => self.handle(input).await,
                    None => return,
                },
                Some(Ok((id, report))) = self.tasks.join_next() => {
                    self.cancels.remove(&id);
                    self.phases.remove(&id);
                    self.ledger.recovered(&id, report.map(within_limit));
                }
                Some((id, phase)) = self.entered.recv() => {
                    if self.cancels.contains_key(&id) {
                        self.phases.insert(id.clone(), phase);
                        self.unannounced.insert(id);
                        self.settle_at.get_or_insert_with(|| Instant::now() + SETTLE_DELAY);
                    }
                }
                () = sleep_until(self.settle_at.unwrap_or_else(Instant::now)), if self.settle_at.is_some() => self.settle().await,
            }
        }
    }

    async fn handle(&mut self, input: Input) {
        let (visitor, input) = match input {
            Input::From(visitor, input) => (visitor, *input),
            input => (None, input),
        };
        let Some(input) = self.screen(visitor.as_deref(), input).await else {
            return;
        };
        let sender = visitor.map(|visitor| visitor.key.clone());
        match input {
            Input::Offer(offer) => self.ledger.offer(offer, clock_ms()),
            Input::Ask(ask) => self.ledger.ask(ask),
            Input::Ack(id) => {
                self.ledger.acknowledge(&id);
                if !self.cancels.contains_key(&id) {
                    self.executor.release(&id);
                }
            }
            Input::OpenPipe(request) => {
                let calls = self.listens.find(request.attempt.as_ref());
                self.send(
                    &request.attempt.clone().unwrap_or_default(),
                    Output::OpenPipe(request, calls),
                );
            }
            Input::Link(link, reply) => {
                let own = self
                    .ledger
                    .held()
                    .filter(|id| self.logbook.owner(id) == sender.as_deref());
                // The journal keeps the mark of the node's own relay, and none for a paired
                // computer.
                let relay_mark = if sender.is_none() {
                    self.ledger.relay_mark()
                } else {
                    Bytes::new()
                };
                drop(reply.send(Recollection {
                    held: own.cloned().collect(),
                    relay_mark,
                }));
                self.is_reporting &= sender.is_some();
                self.links.retain(|_, link| !link.is_closed());
                self.links.insert(sender, link);
            }
            Input::Note(note, by) => self.logbook.note(note, &by, "", String::new()),
            Input::Noted(number) if sender.is_none() => {
                self.logbook.noted(number);
                self.is_reporting = false;
            }
            Input::RelayMark(mark) if sender.is_none() => self.ledger.set_relay_mark(&mark),
            Input::Noted(_) | Input::RelayMark(_) | Input::From(..) => {}
            Input::Named(name) => self.name = name,
            Input::Order(mode, done) => {
                self.ledger.set_mode(mode);
                drop(done.send(self.flush().await));
            }
        }
    }

    /// Lets through only what concerns the sender's own attempts. A new one from the LAN is first
    /// written down as theirs.
    async fn screen(&mut self, visitor: Option<&Visitor>, input: Input) -> Option<Input> {
        let (id, offer, may_be_new) = match &input {
            Input::Offer(offer) => (offer.attempt.as_ref()?, Some(offer), true),
            Input::Ask(ask) => (ask.attempt.as_ref()?, None, true),
            Input::OpenPipe(request) => (request.attempt.as_ref()?, None, false),
            Input::Ack(id) => (id, None, false),
            _ => return Some(input),
        };
        let visitor = match (self.logbook.owner(id), visitor) {
            (None, Some(visitor)) if may_be_new && !self.ledger.knows(id) => visitor,
            (owner, visitor) => {
                return (owner == visitor.map(|visitor| visitor.key.as_str())).then_some(input);
            }
        };
        match (self.logbook.claim(visitor, id, offer).await, input) {
            (Err(why), Input::Offer(offer)) => self
                .ledger
                .decline(offer, Report::with_problem(Outcome::Refused, why)),
            (_, input) => return Some(input),
        }
        None
    }

    /// Keeps the logbook up to date, and hands the relay its notes, one frame at a time.
    async fn report(&mut self) {
        self.logbook.follow(&self.ledger);
        if let Err(problem) = self.logbook.save().await {
            tracing::warn!("{problem}");
        }
        if let Some(link) = self
            .links
            .get(&None)
            .filter(|link| !self.is_reporting && !link.is_closed())
            && let Some(notes) = self.logbook.unreported()
        {
            self.is_reporting = link
                .send(Output::Frame(Box::new(Frame::LanNotes(notes))))
                .is_ok();
        }
    }

    async fn flush(&mut self) -> io::Result<()> {
        let mut outcome = Ok(());
        loop {
            let Changes {
                records,
                durable,
                effects,
            } = self.ledger.take_changes();
            if records.is_empty() && effects.is_empty() {
                self.activity.send_if_modified(|old| {
                    std::mem::replace(old, Activity::of(&self.ledger)) != *old
                });
                return outcome;
            }
            let written = self.write(&records, durable).await;
            for effect in effects {
                self.carry_out(effect, written.as_ref().err());
            }
            self.settle_at
                .get_or_insert_with(|| Instant::now() + SETTLE_DELAY);
            outcome = outcome.and(written);
        }
    }

    async fn write(&mut self, records: &[Record], durable: bool) -> io::Result<()> {
        let is_for_both_files = records
            .iter()
            .any(|record| matches!(record, Record::Opened(_) | Record::Mode(_)));
        let appended = !is_for_both_files
            && self
                .journal
                .as_mut()
                .is_some_and(|journal| journal.append(records));
        if self.is_simulated
            || appended && (!durable || self.with_journal(Journal::sync).await.is_ok())
        {
            return Ok(());
        }
        let snapshot = self.ledger.snapshot();
        let write = if is_for_both_files {
            Journal::write_snapshot_twice
        } else {
            Journal::write_snapshot
        };
        self.with_journal(move |journal| {
            // On a full disk the outcomes still fit in the reserve, if their output does not.
            write(journal, &snapshot).or_else(|_| write(journal, &without_bulk(snapshot)))
        })
        .await
    }

    /// A slow disk must not stop the link's heartbeat, so syncing has a thread of its own.
    async fn with_journal(
        &mut self,
        work: impl FnOnce(&mut Journal) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let mut journal = self
            .journal
            .take()
            .ok_or_else(|| io::Error::other("the journal was lost to a crash"))?;
        let (outcome, journal) =
            tokio::task::spawn_blocking(move || (work(&mut journal), journal)).await?;
        self.journal = Some(journal);
        outcome
    }

    fn carry_out(&mut self, effect: Effect, unwritten: Option<&io::Error>) {
        match effect {
            Effect::Start(id, call, node_context) => match unwritten {
                Some(error) if call.mutates() => {
                    let why = format!(
                        "the node cannot write its journal ({error}), so it started nothing; \
                         check its disk"
                    );
                    self.ledger.finish(
                        &id,
                        Report::because(Outcome::Refused, ErrorCode::JournalFailed, why),
                    );
                }
                _ => {
                    tracing::debug!(attempt = %id, operation = call.operation.name, "starting");
                    let attempt = Attempt {
                        node_context,
                        ..self.track(&id)
                    };
                    let work = if E::KIND == Kind::Device && call.operation.name == LISTEN.name {
                        self.listens
                            .start(attempt, call, self.executor.platform().is_none())
                    } else {
                        self.executor.start(attempt, call)
                    };
                    self.unannounced.insert(id.clone());
                    self.spawn(id, work.map(Some));
                }
            },
            Effect::Recover(id) => {
                let attempt = self.track(&id);
                self.spawn(id, self.executor.recover(attempt));
            }
            Effect::Cancel(id) => self
                .cancels
                .get(&id)
                .into_iter()
                .for_each(CancellationToken::cancel),
            Effect::SayRunning(id) => self.say_running(id),
            Effect::SayFinished(finished) => {
                self.send(
                    &finished.attempt.clone().unwrap_or_default(),
                    Output::Frame(Box::new(Frame::Finished(*finished))),
                );
            }
        }
    }

    fn track(&mut self, id: &AttemptId) -> Attempt {
        let cancel = self.cancels.entry(id.clone()).or_default().clone();
        let links = self
            .logbook
            .owner(id)
            .map_or(&self.runtime.links, |_| &self.lan_proofs)
            .clone();
        let runtime = Runtime {
            links,
            ..self.runtime.clone()
        };
        Attempt {
            id: id.clone(),
            node: self.name.clone(),
            cancel,
            node_context: None,
            runtime,
        }
    }

    fn spawn(
        &mut self,
        id: AttemptId,
        work: impl Future<Output = Option<Report>> + Send + 'static,
    ) {
        self.tasks.spawn(async move {
            let crashed = |_| {
                Some(Report::uncertain(
                    PHASE_RUNNING,
                    ErrorCode::AgentFault,
                    "the agent failed; its log says where",
                ))
            };
            (
                id,
                AssertUnwindSafe(work)
                    .catch_unwind()
                    .await
                    .unwrap_or_else(crashed),
            )
        });
    }

    async fn settle(&mut self) {
        self.settle_at = None;
        self.ledger.expire(clock_ms());
        for id in std::mem::take(&mut self.unannounced) {
            if self.cancels.contains_key(&id) {
                self.say_running(id);
            }
        }
        if self.ledger.held().next().is_some() && self.write(&[], true).await.is_ok() {
            self.ledger.held().for_each(|id| self.executor.release(id));
        }
    }

    fn say_running(&self, id: AttemptId) {
        let phase = self
            .phases
            .get(&id)
            .map_or(PHASE_RUNNING, String::as_str)
            .to_owned();
        let progress = Progress {
            attempt: Some(id.clone()),
            phase,
        };
        self.send(&id, Output::Frame(Box::new(Frame::Progress(progress))));
    }

    /// Without a link there is nobody to tell; the next link asks.
    fn send(&self, about: &AttemptId, output: Output) {
        if let Some(link) = self
            .links
            .get(&self.logbook.owner(about).map(str::to_owned))
        {
            drop(link.send(output));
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

fn without_bulk(mut records: Vec<Record>) -> Vec<Record> {
    for record in &mut records {
        if let Record::Finished(finished) = record {
            finished.report = finished.report.as_ref().map(Report::without_bulk);
        }
    }
    records
}
