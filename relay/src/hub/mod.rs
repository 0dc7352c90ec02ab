//! The relay's state in memory.
//!
//! A change is made at once, under a lock, and leaves its writes and its outgoing frames in the
//! open batch, which [`commit`] makes durable.

mod access;
mod audit;
mod changes;
mod commit;
mod continuity;
mod fleet;
mod guard;
mod invites;
mod leases;
mod links;
mod masking;
mod notes;
mod offers;
mod passing;
mod policies;
mod reviews;
mod secrets;
mod selection;
mod shares;
mod tokens;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

pub(crate) use continuity::{Continuity, last_mark};
use drover_database as sql;
use drover_proto::{
    ErrorCode,
    v1::{AuditEntry, Problem, Report, relay_frame::Frame},
};
pub(crate) use leases::Granted;
pub(crate) use links::{Applicant, LinkHandle, LinkId, Outbox};
pub(crate) use masking::{mask_job, mask_report};
pub(crate) use passing::Mailbox;
pub(crate) use selection::Choice;
use tokio::sync::{Notify, oneshot, watch};

use crate::{
    access::{Access, OpenJob},
    clock::Clock,
    dispatch::{Dispatcher, Effect},
    metrics::Tallies,
    registry::{Absence, Registry},
    rollout::Rollouts,
    store::{Stored, Writes},
    vault::Vault,
};

/// In a cluster: until when no other relay can have the lead.
pub(crate) type Lease = watch::Receiver<tokio::time::Instant>;

#[derive(Clone)]
pub(crate) struct Hub(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    clock: Clock,
    continuity: Continuity,
    has_work: Notify,
    /// Fires after each batch, for whoever waits for a node to come free.
    changed: watch::Sender<()>,
    /// Fires after each batch that wrote something.
    stored: watch::Sender<()>,
    /// Bytes of history since the start.
    written: watch::Sender<u64>,
    write_failure: watch::Sender<Option<String>>,
    watchers: Mutex<BTreeMap<String, watch::Sender<()>>>,
    tallies: Arc<Tallies>,
    lease: Option<Lease>,
}

/// A new mark costs every node a write, and the loss of these gives nobody back a right.
const ROUTINE_ACTIONS: &[&str] = &[
    "job",
    "job_end",
    "lan_job",
    "lan_job_end",
    "attach",
    "detach",
    "recording",
    "lease",
    "release",
    "conversation",
    "memory",
    "enrol",
    "sign_in",
    "refused",
    "refuse_sign_in",
    "refuse_clone",
];

pub(crate) struct State {
    pub now_ms: u64,
    clock: Clock,
    continuity: Continuity,
    /// Since when the relay has been running, with a clock that was not stepped.
    started_ms: u64,
    /// When an operator last called.
    pub called_ms: u64,
    pub registry: Registry,
    pub dispatcher: Dispatcher,
    pub rollouts: Rollouts,
    pub vault: Vault,
    vault_masker: masking::VaultMasker,
    pub access: Access,
    pub guard: guard::Guard,
    /// By id.
    pub open_jobs: BTreeMap<String, OpenJob>,
    pub passing: passing::Passing,
    /// Job ids that were cancelled when the relay did not know them, and until when each is
    /// refused. The submission may still be on its way, and its sender has been told that nothing
    /// started.
    pub withdrawn: BTreeMap<String, u64>,
    /// Counts what has been audited besides jobs, such as revocations and cancels. No node may be
    /// sent anything for those, so each is given a new mark, by which it could show that they were
    /// lost: a few at once, and the rest at their next heartbeat.
    decisions: u64,
    /// How many of them those few have been told of.
    witnessed_decisions: u64,
    batch: Batch,
    /// False from a failed commit until the state has been read back.
    in_step: bool,
}

#[derive(Default)]
struct Batch {
    writes: Writes,
    frames: Vec<(Outbox, Frame)>,
    callers: Vec<oneshot::Sender<()>>,
}

impl Hub {
    pub(crate) fn new(
        stored: Stored,
        clock: Clock,
        continuity: Continuity,
        tallies: Arc<Tallies>,
        lease: Option<Lease>,
    ) -> Self {
        let mut state = State::new(&clock, &continuity, stored);
        state.inherit_open_work();
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            clock,
            continuity,
            has_work: Notify::new(),
            changed: watch::Sender::default(),
            stored: watch::Sender::default(),
            written: watch::Sender::default(),
            write_failure: watch::Sender::default(),
            watchers: Mutex::default(),
            tallies,
            lease,
        }))
    }

    pub(crate) fn now_ms(&self) -> u64 {
        self.0.clock.now_ms()
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub(crate) fn continuity(&self) -> &Continuity {
        &self.0.continuity
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock().unwrap_or_else(|poisoned| {
            // A change was left half made, so memory can no longer be believed.
            self.0.state.clear_poison();
            let mut state = poisoned.into_inner();
            state.in_step = false;
            self.0.has_work.notify_one();
            state
        });
        let (now_ms, step_ms) = self.0.clock.take_step();
        state.now_ms = now_ms;
        if step_ms != 0 {
            (state.started_ms, state.called_ms) = (now_ms, now_ms);
            state.dispatcher.step_clock(step_ms);
        }
        state.dispatcher.set_time(now_ms);
        state.rollouts.set_time(now_ms);
        state
    }

    /// Reads or changes the state, without waiting for the change to be stored.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> Result<T, Problem> {
        let mut state = self.lock();
        // A leader that wakes from a freeze must not answer from what it remembers.
        if !state.in_step
            || self
                .0
                .lease
                .as_ref()
                .is_some_and(|until| *until.borrow() <= tokio::time::Instant::now())
        {
            return Err(store_trouble());
        }
        let value = work(&mut state);
        state.collect_effects();
        if !state.batch.is_empty() {
            self.0.has_work.notify_one();
        }
        Ok(value)
    }

    /// Changes the state and waits until that is stored.
    pub(crate) async fn change<T>(
        &self,
        work: impl FnOnce(&mut State) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let (value, stored) =
            self.with(|state| work(state).map(|value| (value, state.once_stored())))??;
        stored.await.map(|()| value)
    }

    pub(crate) fn watch_fleet(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    pub(crate) fn watch_store(&self) -> watch::Receiver<()> {
        self.0.stored.subscribe()
    }

    /// For whatever else writes to the store.
    pub(crate) fn store_signal(&self) -> watch::Sender<()> {
        self.0.stored.clone()
    }

    /// Fires when a change to the job has been stored.
    pub(crate) fn watch_job(&self, job: &str) -> watch::Receiver<()> {
        let mut watchers = self.watchers();
        watchers.retain(|_, sender| !sender.is_closed());
        watchers.entry(job.to_owned()).or_default().subscribe()
    }

    fn watchers(&self) -> MutexGuard<'_, BTreeMap<String, watch::Sender<()>>> {
        self.0
            .watchers
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl State {
    fn new(clock: &Clock, continuity: &Continuity, stored: Stored) -> Self {
        let now_ms = clock.now_ms();
        let expected = stored
            .nodes
            .iter()
            .filter(|node| node.absence == Absence::None && !node.revoked);
        let (rollouts, steps) = Rollouts::restore(now_ms, stored.rollouts);
        let jobs = stored.jobs.into_iter().chain(steps).collect();
        Self {
            now_ms,
            clock: clock.clone(),
            continuity: continuity.clone(),
            rollouts,
            vault: Vault::new(stored.methods, stored.secrets),
            access: stored.access.with_built_in_roles(),
            guard: guard::Guard::new(),
            vault_masker: masking::VaultMasker::default(),
            open_jobs: stored.open_jobs,
            passing: passing::Passing::default(),
            started_ms: now_ms,
            called_ms: now_ms,
            dispatcher: Dispatcher::restore(now_ms, expected.map(|node| node.id.clone()), jobs),
            registry: Registry::new(stored.nodes, stored.invites),
            withdrawn: BTreeMap::new(),
            decisions: 0,
            witnessed_decisions: 0,
            batch: Batch::default(),
            in_step: true,
        }
    }

    fn collect_effects(&mut self) {
        if self.guard.is_due {
            self.guard.is_due = false;
            self.collect_effects();
            self.enforce();
        }
        while self.apply_effects() {}
        if std::mem::replace(&mut self.witnessed_decisions, self.decisions) < self.decisions {
            self.mark_first_witnesses();
        }
    }

    /// True if an offer was refused in place of being sent, since that has effects of its own.
    fn apply_effects(&mut self) -> bool {
        let mut has_refused = false;
        for effect in self.rollouts.take_effects(&mut self.dispatcher) {
            match effect {
                Effect::Save(mut saved) => {
                    self.passing.divert(&mut saved);
                    self.mask_result(&mut saved);
                    let job = self
                        .open_jobs
                        .get_mut(&saved.id.job)
                        .filter(|_| saved.id.step == 0);
                    if saved.id.step == 0 && (saved.late || job.is_none()) {
                        self.batch.writes.revised.insert(saved.id.job.clone());
                    }
                    if let Some((_, outcome)) =
                        job.and_then(|job| job.nodes.get_mut(&saved.attempt.node))
                    {
                        *outcome = saved.report.outcome();
                    }
                    if saved.late && saved.id.step == 0 {
                        self.audit(
                            &saved.attempt.node,
                            "late_result",
                            &saved.id.job,
                            format!("uncertain became {}", saved.report.outcome().name()),
                        );
                    }
                    self.batch
                        .writes
                        .attempts
                        .insert((saved.id.clone(), saved.attempt.node.clone()), saved);
                }
                Effect::SaveFinished { job, at_ms } => {
                    self.passing.secrets.remove(&job);
                    self.job_finished(&job);
                    self.batch.writes.finished.push((job, at_ms));
                }
                Effect::SaveCancelled { job } => self.batch.writes.cancelled.push(job),
                Effect::SavePaused { job, paused } => self.batch.writes.paused.push((job, paused)),
                Effect::SaveRollout { job, rollout } => {
                    self.reopen_review(&job, &rollout);
                    self.batch.writes.rollouts.insert(job, rollout);
                }
                Effect::Phase { .. } => {}
                Effect::Send {
                    node,
                    frame: Frame::Offer(offer),
                } => has_refused |= !self.send_offer(&node, offer),
                Effect::Send { node, frame } => {
                    self.send(&node, frame);
                }
            }
        }
        has_refused
    }

    /// Resolves when every change so far is stored.
    pub(crate) fn once_stored(&mut self) -> impl Future<Output = Result<(), Problem>> + use<> {
        let (caller, stored) = oneshot::channel();
        self.batch.callers.push(caller);
        async { stored.await.map_err(|_| store_trouble()) }
    }

    /// Sends a frame once all that came before it is stored. False if the node is offline.
    pub(crate) fn send(&mut self, node: &str, frame: Frame) -> bool {
        let link = self
            .registry
            .get(node)
            .and_then(|member| member.link.as_ref());
        self.batch
            .frames
            .extend(link.map(|link| (link.outbox.clone(), frame)));
        link.is_some()
    }

    /// If the subject is a node or an open job, the entry also names those nodes.
    pub(crate) fn audit(
        &mut self,
        actor: &str,
        action: &'static str,
        subject: &str,
        detail: String,
    ) {
        let node = self
            .registry
            .last_record(subject)
            .map(|node| node.name.clone());
        let nodes = node
            .or_else(|| self.open_jobs.get(subject).map(OpenJob::names))
            .unwrap_or_default();
        self.audit_on(actor, action, subject, nodes, detail);
    }

    pub(crate) fn audit_on(
        &mut self,
        actor: &str,
        action: &'static str,
        subject: &str,
        nodes: String,
        detail: String,
    ) {
        if !ROUTINE_ACTIONS.contains(&action) {
            self.decisions += 1;
        }
        self.batch.writes.audit.push(AuditEntry {
            at_unix_ms: self.now_ms,
            actor: actor.to_owned(),
            action: action.to_owned(),
            subject: subject.to_owned(),
            nodes,
            detail,
            ..AuditEntry::default()
        });
    }

    /// Only [`crate::gate`] can make the argument.
    pub(crate) fn start_job(
        &mut self,
        authorised: crate::gate::AuthorisedJob,
        refusals: Vec<(String, Report)>,
    ) {
        let (job, nodes) = authorised.audit(self);
        self.dispatcher
            .submit_except(job.order.clone(), nodes, refusals);
        self.batch.writes.jobs.push(job);
    }

    fn save_node(&mut self, id: &str) {
        self.batch.writes.nodes.extend(
            self.registry
                .get(id)
                .map(|member| (id.to_owned(), Some(member.record.clone()))),
        );
    }
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.frames.is_empty() && self.callers.is_empty()
    }
}

fn store_trouble() -> Problem {
    Problem::new(
        ErrorCode::Unreachable,
        "the relay cannot write its database just now; check its disk and its log, then try again",
    )
}

/// Tells the log what failed, and the caller only what to do.
pub(crate) fn unreadable(error: sql::Error) -> Problem {
    tracing::error!("cannot read the database: {error}");
    if crate::home::damage::note(&error) {
        return Problem::new(ErrorCode::BadHome, crate::home::damage::ADVICE);
    }
    Problem::new(
        ErrorCode::Unreachable,
        "the relay cannot read its database just now; check its log, then try again",
    )
}
