//! The core under its lock.
//!
//! A command changes the core at once, and leaves its writes and its outgoing frames in the open
//! batch, which [`commit`] makes durable.

mod calls;
mod commit;
mod trace;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use calls::OpenCalls;
pub use calls::{CallCutoff, Mailbox};
use drover_core::{
    CallCondition, Command, Continuity, Core, ENDED_TOKENS_KEPT, Effects, FleetSnapshot, LinkEvent,
    Operator, Writes,
    commands::{AwaitPrivateResults, ForgetCalls, SetTime, Tick, WatchCall},
    fleet::LinkId,
};
use drover_proto::{
    ErrorCode,
    ids::JobId,
    time::unix_ms,
    v1::{Problem, relay_frame::Frame},
};
use tokio::sync::{Notify, oneshot, watch};

use crate::{clock::Clock, metrics::StateMetrics, store::Store, witness::open_witness};

/// In a cluster, the time until which no other relay can have the lead.
pub type LeaderLease = watch::Receiver<tokio::time::Instant>;

/// Where frames go, and who is told when links open and close. Its methods may be called under the
/// core's lock, so they must neither wait nor call back.
pub trait LinkSink: Send + Sync {
    /// `mark` is that of the commit which lets the frame go.
    fn send(&self, link: &LinkId, frame: Frame, mark: Bytes);

    fn handle(&self, event: LinkEvent);

    fn close_all(&self);
}

/// The one way to the core of a running relay. Clones share it.
#[derive(Clone)]
pub struct SharedState(Arc<Shared>);

struct Shared {
    locked: Mutex<Locked>,
    /// It is false from a failed commit until the core has been read back, and changes only under
    /// the lock.
    in_step: AtomicBool,
    /// Every command empties it, under the lock, before the core changes. So whoever finds a
    /// snapshot here finds their own writes in it.
    snapshot: Mutex<Option<Arc<FleetSnapshot>>>,
    store: Store,
    clock: Clock,
    witness: Option<drover_host::witness::Witness>,
    /// What PostgreSQL said of itself when the core was loaded.
    first_server: Option<String>,
    links: Arc<dyn LinkSink>,
    lease: Option<LeaderLease>,
    metrics: Arc<StateMetrics>,
    /// When the relay was last in use.
    active_ms: AtomicU64,
    has_work: Notify,
    /// Fires after each batch, for whoever waits for a node to come free.
    changed: watch::Sender<()>,
    /// Fires after each batch that wrote something.
    stored: watch::Sender<()>,
    /// How many bytes of history have been written since the start.
    written: watch::Sender<u64>,
    write_failure: watch::Sender<Option<String>>,
    watchers: Mutex<BTreeMap<JobId, watch::Sender<()>>>,
}

struct Locked {
    core: Core,
    /// The time at which the lock was taken.
    now_ms: u64,
    batch: Batch,
    calls: OpenCalls,
}

#[derive(Default)]
struct Batch {
    writes: Writes,
    frames: Vec<(LinkId, Frame)>,
    callers: Vec<oneshot::Sender<()>>,
}

impl SharedState {
    /// Reads the core from the store. Nothing is stored or sent until [`Self::commit_for_ever`]
    /// runs. `dir` is the relay's folder.
    pub async fn load(
        store: Store,
        dir: &Path,
        links: Arc<dyn LinkSink>,
        metrics: Arc<StateMetrics>,
        lease: Option<LeaderLease>,
    ) -> anyhow::Result<Self> {
        let clock = Clock::load(&store).await?;
        let (relay_id, secret) = store.identity().await?;
        let runs = store.runs().await?;
        let server = store.server().await?;
        let witness = open_witness(dir, &relay_id);
        let witnessed = witness
            .as_ref()
            .and_then(|witness| witness.read())
            .unwrap_or_default();
        let continuity = Continuity::new(unix_ms(), &secret, runs, server.clone(), witnessed);
        let stored = store.restore().await?;
        let now_ms = clock.now_ms();
        let (core, effects) = Core::restore(now_ms, stored, continuity, None);
        let locked = Locked {
            core,
            now_ms,
            batch: Batch::default(),
            calls: OpenCalls::default(),
        };
        let state = Self(Arc::new(Shared {
            locked: Mutex::new(locked),
            in_step: AtomicBool::new(true),
            snapshot: Mutex::default(),
            store,
            clock,
            witness,
            first_server: server,
            links,
            lease,
            metrics,
            active_ms: AtomicU64::new(now_ms),
            has_work: Notify::new(),
            changed: watch::Sender::default(),
            stored: watch::Sender::default(),
            written: watch::Sender::default(),
            write_failure: watch::Sender::default(),
            watchers: Mutex::default(),
        }));
        state.take_effects(&mut state.lock(), effects);
        Ok(state)
    }

    /// Applies a command, without waiting for its effects to be stored. It fails only if the core
    /// is out of use, and then nothing was done.
    pub fn apply<C: Command>(&self, command: C) -> Result<C::Reply, Problem> {
        let mut locked = self.lock_if_available()?;
        Ok(self.run(&mut locked, command))
    }

    /// Applies a command whose sender has nobody to report a failure to. A core that is out of use
    /// will be read from the store again, as after a crash, so the command is lost just as it would
    /// be then.
    pub fn tell<C: Command<Reply = ()>>(&self, command: C) {
        if self.apply(command).is_err() {
            tracing::trace!(
                command = std::any::type_name::<C>(),
                "the core is out of use"
            );
        }
    }

    /// Applies a command, and unless that is refused waits until its effects are stored.
    pub async fn commit<T, C: Command<Reply = Result<T, Problem>>>(
        &self,
        command: C,
    ) -> Result<T, Problem> {
        self.commit_if(command, Result::is_ok).await?
    }

    /// Applies a command, and waits until its effects are stored whatever its reply is.
    pub async fn commit_always<C: Command>(&self, command: C) -> Result<C::Reply, Problem> {
        self.commit_if(command, |_| true).await
    }

    /// Applies a command, and waits until its effects are stored if `must_wait` says so of its
    /// reply.
    pub async fn commit_if<C: Command>(
        &self,
        command: C,
        must_wait: impl FnOnce(&C::Reply) -> bool,
    ) -> Result<C::Reply, Problem> {
        let (reply, stored) = {
            let mut locked = self.lock_if_available()?;
            let reply = self.run(&mut locked, command);
            let stored = must_wait(&reply).then(|| self.join_batch(&mut locked));
            (reply, stored)
        };
        if let Some(stored) = stored {
            stored.await.map_err(|_| unwritable())?;
        }
        Ok(reply)
    }

    /// Waits until every change so far is stored.
    pub async fn flush(&self) -> Result<(), Problem> {
        let stored = self.join_batch(&mut *self.lock_if_available()?);
        stored.await.map_err(|_| unwritable())
    }

    /// Asks the core something, under its lock. Whoever looks through the fleet takes a
    /// [`Self::snapshot`] instead.
    pub fn read<T>(&self, query: impl FnOnce(&Core) -> T) -> Result<T, Problem> {
        Ok(query(&self.lock_if_available()?.core))
    }

    /// The fleet as it is after every command so far. Readers share one until the next command.
    pub fn snapshot(&self) -> Result<Arc<FleetSnapshot>, Problem> {
        self.check_available()?;
        if let Some(snapshot) = self.shared_snapshot().clone() {
            return Ok(snapshot);
        }
        let locked = self.lock_if_available()?;
        let mut shared = self.shared_snapshot();
        Ok(shared
            .get_or_insert_with(|| Arc::new(locked.core.snapshot()))
            .clone())
    }

    /// Fails while the core is out of use. It does not take the core's lock.
    pub fn check_available(&self) -> Result<(), Problem> {
        // A leader that wakes from a freeze must not answer from what it remembers.
        let has_lost_lead = self
            .0
            .lease
            .as_ref()
            .is_some_and(|until| *until.borrow() <= tokio::time::Instant::now());
        if has_lost_lead || !self.is_in_step() {
            return Err(unwritable());
        }
        Ok(())
    }

    /// Lets the core do what has fallen due, and forget the calls that have ended.
    pub fn tick(&self) {
        let forget_tokens_before_ms = self.0.clock.ago(ENDED_TOKENS_KEPT);
        let Ok(mut locked) = self.lock_if_available() else {
            return;
        };
        let forget: ForgetCalls = locked.calls.take_ended();
        self.run(&mut locked, forget);
        self.run(
            &mut locked,
            Tick {
                forget_tokens_before_ms,
            },
        );
    }

    /// Cuts the call off as soon as its caller is revoked, or the condition no longer holds.
    pub fn watch_call(
        &self,
        cutoff: &Arc<CallCutoff>,
        by: &Operator,
        condition: CallCondition,
    ) -> Result<(), Problem> {
        let mut locked = self.lock_if_available()?;
        let id = locked.calls.add_cutoff(cutoff);
        self.run(&mut locked, WatchCall { id, by, condition })
    }

    /// Collects the private parts of the job's results, for as long as the mailbox is kept.
    pub fn open_mailbox(&self, job: &JobId) -> Result<Mailbox, Problem> {
        let mut locked = self.lock_if_available()?;
        self.run(&mut locked, AwaitPrivateResults { job: job.clone() });
        Ok(locked.calls.add_mailbox(job))
    }

    pub fn now_ms(&self) -> u64 {
        self.0.clock.now_ms()
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// Notes that the relay is in use just now.
    pub fn note_activity(&self) {
        self.0.active_ms.store(self.now_ms(), Ordering::Relaxed);
    }

    /// How long ago the relay was last in use.
    pub fn idle_for(&self) -> Duration {
        Duration::from_millis(
            self.now_ms()
                .saturating_sub(self.0.active_ms.load(Ordering::Relaxed)),
        )
    }

    /// Fires after each batch.
    pub fn watch_fleet(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    /// Fires whenever something has been stored.
    pub fn watch_store(&self) -> watch::Receiver<()> {
        self.0.stored.subscribe()
    }

    /// Whatever else writes to the store fires this, so that open pages hear of it.
    pub fn store_signal(&self) -> watch::Sender<()> {
        self.0.stored.clone()
    }

    /// Fires when a change to the job has been stored.
    pub fn watch_job(&self, job: &JobId) -> watch::Receiver<()> {
        let mut watchers = self.watchers();
        watchers.retain(|_, sender| !sender.is_closed());
        watchers.entry(job.clone()).or_default().subscribe()
    }

    fn is_in_step(&self) -> bool {
        self.0.in_step.load(Ordering::SeqCst)
    }

    fn set_in_step(&self, _: &mut Locked, in_step: bool) {
        self.0.in_step.store(in_step, Ordering::SeqCst);
    }

    /// Takes the lock, and brings the core's time up to date.
    fn lock(&self) -> MutexGuard<'_, Locked> {
        let asked = Instant::now();
        let mut locked = self.0.locked.lock().unwrap_or_else(|poisoned| {
            // A change was left half made, so memory can no longer be believed.
            self.0.locked.clear_poison();
            let mut locked = poisoned.into_inner();
            self.set_in_step(&mut locked, false);
            self.0.has_work.notify_one();
            locked
        });
        self.0
            .metrics
            .lock_wait_seconds
            .observe(asked.elapsed().as_secs_f64());
        let (now_ms, step_ms) = self.0.clock.take_step();
        locked.now_ms = now_ms;
        if step_ms != 0 {
            self.0.active_ms.store(now_ms, Ordering::Relaxed);
        }
        if self.is_in_step() {
            // Only the time changes, so there are no effects and the snapshot still holds.
            let ((), _none) = locked.core.apply(now_ms, SetTime { step_ms });
        }
        locked
    }

    fn lock_if_available(&self) -> Result<MutexGuard<'_, Locked>, Problem> {
        let locked = self.lock();
        self.check_available()?;
        Ok(locked)
    }

    fn run<C: Command>(&self, locked: &mut Locked, command: C) -> C::Reply {
        *self.shared_snapshot() = None;
        let (reply, effects) = locked.core.apply(locked.now_ms, command);
        self.take_effects(locked, effects);
        reply
    }

    /// Carries out the effects that need not wait, and adds the others to the open batch.
    fn take_effects(&self, locked: &mut Locked, effects: Effects) {
        let Effects {
            writes,
            frames,
            link_events,
            ended_calls,
            private_results,
        } = effects;
        for event in link_events {
            self.0.links.handle(event);
        }
        for (call, why) in ended_calls {
            locked.calls.cut(call, why);
        }
        for result in private_results {
            locked.calls.deliver(result);
        }
        if !writes.is_empty() || !frames.is_empty() {
            locked.batch.writes.merge(writes);
            locked.batch.frames.extend(frames);
            self.wake_committer(&locked.batch);
        }
    }

    /// The receiver is answered when the open batch is stored, and dropped if that fails.
    fn join_batch(&self, locked: &mut Locked) -> oneshot::Receiver<()> {
        let (caller, stored) = oneshot::channel();
        locked.batch.callers.push(caller);
        self.wake_committer(&locked.batch);
        stored
    }

    fn wake_committer(&self, batch: &Batch) {
        let depth = batch.writes.len() + batch.frames.len() + batch.callers.len();
        self.0.metrics.commit_queue_depth.set(depth as i64);
        self.0.has_work.notify_one();
    }

    fn shared_snapshot(&self) -> MutexGuard<'_, Option<Arc<FleetSnapshot>>> {
        self.0
            .snapshot
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn watchers(&self) -> MutexGuard<'_, BTreeMap<JobId, watch::Sender<()>>> {
        self.0
            .watchers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn unwritable() -> Problem {
    Problem::new(
        ErrorCode::Unreachable,
        "the relay cannot write its database just now; check its disk and its log, then try again",
    )
}
