//! What the core gives the store, and what it starts from.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use drover_proto::{
    ids::{JobId, NodeId},
    v1::{AuditEntry, Rollout},
};
use serde::{Deserialize, Serialize};

use crate::{
    access::{Access, JobAuthorization, OpenJob},
    dispatch::{AttemptRow, Run, StepId, StepSpec, StoredStep},
    fleet::{Invite, NodeRecord},
    rollout::StoredRollout,
    vault::{SealedSecret, UnlockMethod},
};

#[derive(Default)]
pub struct StoredState {
    pub nodes: Vec<NodeRecord>,
    pub invites: Vec<Invite>,
    /// The jobs that have open attempts, oldest first.
    pub jobs: Vec<StoredStep>,
    pub rollouts: Vec<StoredRollout>,
    pub secrets: Vec<SealedSecret>,
    pub methods: Vec<UnlockMethod>,
    pub access: Access,
    pub open_jobs: BTreeMap<JobId, OpenJob>,
}

pub struct NewJob {
    pub spec: StepSpec,
    pub operator: String,
    pub selector: String,
    pub summary: String,
    pub authorization: JobAuthorization,
    /// The changes that it is to take back.
    pub undoes: Vec<JobId>,
    /// If there is one, it is stored in place of the body in `spec`.
    pub sealed_body: Option<SealedBody>,
}

/// The body of a job that types into a page, as it may be stored.
pub struct SealedBody {
    /// This is what history shows.
    pub stand_in: Bytes,
    /// The true body. It is empty if the vault was locked.
    pub sealed: Vec<u8>,
}

impl NewJob {
    pub fn stored_body(&self) -> &Bytes {
        let sealed = self.sealed_body.as_ref();
        sealed.map_or(&self.spec.body, |body| &body.stand_in)
    }
}

/// What is to be stored. Rows are keyed, so that only the last change to each is written.
#[derive(Default)]
pub struct Writes {
    /// `None` deletes the node.
    pub nodes: BTreeMap<NodeId, Option<NodeRecord>>,
    pub invites: BTreeMap<[u8; 32], Invite>,
    pub jobs: Vec<NewJob>,
    pub attempts: BTreeMap<(StepId, NodeId), Box<AttemptRow>>,
    pub rollouts: BTreeMap<JobId, Box<Rollout>>,
    pub finished: Vec<(JobId, u64)>,
    /// Finished jobs that have some of the `attempts`.
    pub revised: BTreeSet<JobId>,
    pub cancelled: Vec<JobId>,
    pub paused: Vec<(JobId, bool)>,
    pub authorizations: BTreeMap<JobId, JobAuthorization>,
    /// The store gives the entries their numbers and hashes.
    pub audit: Vec<AuditEntry>,
    /// The number up to which entries are deleted. One of `audit` records that.
    pub audit_cut: Option<u64>,
    /// The key is a record's kind and its own key. `None` deletes the record.
    pub access: BTreeMap<(&'static str, String), Option<Vec<u8>>>,
    /// The key is a value's number. `None` deletes the value.
    pub secrets: BTreeMap<u64, Option<SealedSecret>>,
    /// These replace all of the ways to open the vault.
    pub methods: Option<Vec<UnlockMethod>>,
    /// The batch is to be committed even with nothing in it, since its stamp shows whether the
    /// store has gone back.
    pub is_check: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Runs {
    pub earlier: Vec<Run>,
    /// Open jobs that have been through a start at which the store may have gone back.
    pub unproven_jobs: BTreeSet<JobId>,
    /// What the database server last said of itself, which changes if it may have been put back.
    pub server: Option<String>,
    /// No relay has run on this store since `drover restore` made it.
    pub is_restored: bool,
    /// When a relay last found that the store had gone back.
    pub went_back_ms: Option<u64>,
    /// It has found that, and has yet to end the sign-ins.
    #[serde(default)]
    pub must_void: bool,
}

/// What a commit records of itself.
pub struct CommitStamp {
    pub run: Run,
    /// The commit that it must follow, if this relay has made one since it last read the store.
    pub previous: Option<Run>,
    /// The earlier runs are written only if they have changed.
    pub runs: Option<Runs>,
}

impl Writes {
    /// Whether there is nothing to commit.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many changes wait to be committed.
    pub fn len(&self) -> usize {
        // Every field is named, so that a new one cannot be forgotten. The two that are skipped
        // only ever come with another.
        let Self {
            nodes,
            invites,
            jobs,
            attempts,
            rollouts,
            finished,
            revised: _,
            cancelled,
            paused,
            authorizations,
            audit,
            audit_cut: _,
            access,
            secrets,
            methods,
            is_check,
        } = self;
        let counts = [
            nodes.len(),
            invites.len(),
            jobs.len(),
            attempts.len(),
            rollouts.len(),
            finished.len(),
            cancelled.len(),
            paused.len(),
            authorizations.len(),
            audit.len(),
            access.len(),
            secrets.len(),
            usize::from(methods.is_some()),
            usize::from(*is_check),
        ];
        counts.iter().sum()
    }

    /// Adds the writes of a later command, which win wherever both change the same row.
    pub fn merge(&mut self, later: Self) {
        if self.is_empty() {
            *self = later;
            return;
        }
        let Self {
            nodes,
            invites,
            jobs,
            attempts,
            rollouts,
            finished,
            revised,
            cancelled,
            paused,
            authorizations,
            audit,
            audit_cut,
            access,
            secrets,
            methods,
            is_check,
        } = later;
        self.nodes.extend(nodes);
        self.invites.extend(invites);
        self.jobs.extend(jobs);
        self.attempts.extend(attempts);
        self.rollouts.extend(rollouts);
        self.finished.extend(finished);
        self.revised.extend(revised);
        self.cancelled.extend(cancelled);
        self.paused.extend(paused);
        self.authorizations.extend(authorizations);
        self.audit.extend(audit);
        self.audit_cut = self.audit_cut.max(audit_cut);
        self.access.extend(access);
        self.secrets.extend(secrets);
        self.methods = methods.or(self.methods.take());
        self.is_check |= is_check;
    }
}
