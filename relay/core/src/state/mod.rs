//! The core itself. Each file adds the commands and the queries of one subject, and [`commands`]
//! lists every way in.

mod access;
mod announcements;
mod audit;
mod authorise;
pub mod commands;
mod continuity;
mod enforcement;
mod fleet;
mod grants;
mod invites;
mod jobs;
mod lan_notes;
mod leases;
mod links;
mod models;
mod offers;
mod policies;
mod privacy;
mod reviews;
mod roles;
mod rollouts;
mod sealed_bodies;
mod secrets;
mod selection;
mod shares;
mod submit;
mod tokens;
mod transient;
mod vault;

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

pub use announcements::Announcement;
pub use continuity::Continuity;
use drover_proto::{ids::JobId, v1::relay_frame::Frame};
pub use enforcement::CallCondition;
use enforcement::Enforcement;
pub use jobs::no_such_job;
pub use leases::GrantedLease;
pub use links::{Admission, Applicant, MAX_HELD_RESULTS, SignedInOwner};
pub use tokens::ENDED_TOKENS_KEPT;
use transient::TransientSecrets;

use crate::{
    access::{Access, OpenJob},
    dispatch::{DispatchEffect, Dispatcher},
    effects::Effects,
    fleet::{Absence, Registry},
    masking::VaultMasker,
    rollout::Rollouts,
    snapshot::FleetSnapshot,
    stored::StoredState,
    vault::{Vault, VaultKey},
};

/// The relay's state in memory. Only [`Self::apply`] changes it. Its other methods are queries,
/// which answer as of the last command's time.
pub struct Core {
    now_ms: u64,
    /// Since when the relay has been running, with a clock that was not stepped.
    started_ms: u64,
    continuity: Continuity,
    registry: Registry,
    dispatcher: Dispatcher,
    rollouts: Rollouts,
    vault: Vault,
    /// It is only a cache of what the vault holds, so a query may fill it.
    vault_masker: RefCell<VaultMasker>,
    /// Snapshots share it, and it is copied if it changes while one is being read.
    access: Arc<Access>,
    enforcement: Enforcement,
    open_jobs: BTreeMap<JobId, OpenJob>,
    transient: TransientSecrets,
    /// The relay is shutting down, so no further job is taken.
    is_closing: bool,
    /// Job ids that were cancelled when the relay did not know them, and until when each is
    /// refused. The submission may still be on its way, and its sender has been told that nothing
    /// started.
    withdrawn: BTreeMap<JobId, u64>,
    /// Counts what has been audited besides jobs, such as revocations and cancels. No node may be
    /// sent anything for those, so each is given a new mark, by which it could show that they were
    /// lost: a few at once, and the rest after their next heartbeat.
    decisions: u64,
    /// How many of the decisions those few have been told of.
    witnessed_decisions: u64,
    /// What the command that is being applied has asked for so far.
    effects: Effects,
}

/// One of the [`commands`].
pub trait Command {
    type Reply;

    #[doc(hidden)]
    fn run(self, core: &mut Core, proof: ByApply) -> Self::Reply;
}

/// Only [`Core::apply`] can make one, so no command runs without the checks that follow it there.
pub struct ByApply(());

impl Core {
    /// Starts from what the store holds. The effects come from the first check of the open jobs,
    /// whose rights may have run out meanwhile.
    pub fn restore(
        now_ms: u64,
        stored: StoredState,
        continuity: Continuity,
        vault_key: Option<VaultKey>,
    ) -> (Self, Effects) {
        let mut core = Self::new(now_ms, stored, continuity);
        core.inherit_open_work();
        core.inherit_vault_key(vault_key);
        core.settle();
        let effects = std::mem::take(&mut core.effects);
        (core, effects)
    }

    fn new(now_ms: u64, stored: StoredState, continuity: Continuity) -> Self {
        let were_linked = stored
            .nodes
            .iter()
            .filter(|node| node.absence == Absence::None && !node.revoked)
            .map(|node| node.id.clone());
        let (rollouts, rollout_steps) = Rollouts::restore(now_ms, stored.rollouts);
        let steps = stored.jobs.into_iter().chain(rollout_steps).collect();
        Self {
            now_ms,
            started_ms: now_ms,
            continuity,
            dispatcher: Dispatcher::restore(now_ms, were_linked, steps),
            registry: Registry::new(stored.nodes, stored.invites),
            rollouts,
            vault: Vault::new(stored.methods, stored.secrets),
            vault_masker: RefCell::default(),
            access: Arc::new(stored.access.with_built_in_roles()),
            enforcement: Enforcement::new(),
            open_jobs: stored.open_jobs,
            transient: TransientSecrets::default(),
            is_closing: false,
            withdrawn: BTreeMap::new(),
            decisions: 0,
            witnessed_decisions: 0,
            effects: Effects::default(),
        }
    }

    /// Runs a command at the time `now_ms`. A command that is refused can have effects too.
    pub fn apply<C: Command>(&mut self, now_ms: u64, command: C) -> (C::Reply, Effects) {
        self.now_ms = now_ms;
        self.dispatcher.set_time(now_ms);
        self.rollouts.set_time(now_ms);
        self.enforce_token_expiry();
        let reply = command.run(self, ByApply(()));
        self.settle();
        (reply, std::mem::take(&mut self.effects))
    }

    pub fn snapshot(&self) -> FleetSnapshot {
        let nodes = self
            .registry
            .shared_members()
            .map(|member| (member.clone(), self.view(member).state));
        FleetSnapshot::new(
            self.now_ms,
            self.access.clone(),
            nodes,
            self.open_jobs.len(),
        )
    }

    /// Follows a command to its end. If it may have narrowed a right, all that is under way is
    /// checked again before any other command can run.
    fn settle(&mut self) {
        if std::mem::take(&mut self.enforcement.is_due) {
            self.settle();
            self.enforce();
        }
        while self.take_dispatch_effects() {}
        if self.witnessed_decisions < self.decisions {
            self.witnessed_decisions = self.decisions;
            self.mark_first_witnesses();
        }
    }

    /// Returns true if an offer was refused in place of being sent, since that has effects of its
    /// own.
    fn take_dispatch_effects(&mut self) -> bool {
        let mut has_refused = false;
        for effect in self.rollouts.take_effects(&mut self.dispatcher) {
            match effect {
                DispatchEffect::Save(saved) => self.save_attempt(saved),
                DispatchEffect::SaveFinished { job, at_ms } => {
                    self.transient.by_job.remove(&job);
                    self.job_finished(&job);
                    self.effects.writes.finished.push((job, at_ms));
                }
                DispatchEffect::SaveCancelled { job } => self.effects.writes.cancelled.push(job),
                DispatchEffect::SavePaused { job, paused } => {
                    self.effects.writes.paused.push((job, paused))
                }
                DispatchEffect::SaveRollout { job, rollout } => {
                    self.reopen_review(&job, &rollout);
                    self.effects.writes.rollouts.insert(job, rollout);
                }
                DispatchEffect::Phase { .. } => {}
                DispatchEffect::Send {
                    node,
                    frame: Frame::Offer(offer),
                } => has_refused |= !self.send_offer(&node, offer),
                DispatchEffect::Send { node, frame } => {
                    self.send(&node, frame);
                }
            }
        }
        has_refused
    }

    fn step_clock(&mut self, step_ms: i64) {
        if step_ms != 0 {
            self.started_ms = self.now_ms;
            self.dispatcher.step_clock(step_ms);
        }
    }

    fn tick(&mut self, forget_tokens_before_ms: u64) {
        self.tick_enforcement(forget_tokens_before_ms);
        self.dispatcher.tick();
        // A change that lapsed now would be uncertain on every node that has yet to link.
        if !self.dispatcher.awaits_marks() {
            self.rollouts.tick(&mut self.dispatcher);
        }
    }

    fn discard(&mut self) -> Option<VaultKey> {
        let key = self.vault.key.take();
        *self = Self::new(self.now_ms, StoredState::default(), self.continuity.clone());
        key
    }
}
