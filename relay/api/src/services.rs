//! What all the services share. Each of the other modules implements one service, or a part of one,
//! on [`Api`].

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use drover_assistant::Assistant;
use drover_identity::Authority;
use drover_links::{AgentService, Pipes};
use drover_proto::{
    ids::JobId,
    v1::{Flow, PipeUp},
};
use drover_store::{SharedState, Store};
use tonic::Status;

use crate::{entry::ConsoleUrls, invites::Inviter, releases::Releases, vault::VaultKeeper};

pub(crate) type Reply<T> = Result<tonic::Response<T>, Status>;

/// The parts of a leading relay that the services call on.
pub struct Backends {
    pub state: SharedState,
    pub store: Store,
    pub agents: AgentService,
    pub authority: Authority,
    pub assistant: Assistant,
    pub inviter: Inviter,
    pub keeper: VaultKeeper,
    pub releases: Arc<Releases>,
    pub consoles: ConsoleUrls,
}

/// Clones share one.
#[derive(Clone)]
pub struct Api {
    backends: Arc<Backends>,
    pub(crate) active: Arc<Active>,
}

/// What is under way just now.
#[derive(Default)]
pub(crate) struct Active {
    pub pipes: Pipes<PipeUp>,
    pub flows: Pipes<Flow>,
    /// The jobs that have a task recording them.
    pub recording: JobSet,
    /// The jobs that are being submitted, so that two submissions of one id do not both find it
    /// unused.
    pub submitting: JobSet,
}

/// The jobs that some task has claimed.
#[derive(Default)]
pub(crate) struct JobSet(Arc<Mutex<BTreeSet<JobId>>>);

/// Gives its job up when it is dropped.
pub(crate) struct Claim {
    jobs: Arc<Mutex<BTreeSet<JobId>>>,
    job: JobId,
}

impl Api {
    pub fn new(backends: Backends) -> Self {
        Self {
            backends: Arc::new(backends),
            active: Arc::default(),
        }
    }
}

impl std::ops::Deref for Api {
    type Target = Backends;

    fn deref(&self) -> &Backends {
        &self.backends
    }
}

impl JobSet {
    /// Returns `None` if another task has claimed the job.
    pub(crate) fn claim(&self, job: &JobId) -> Option<Claim> {
        let is_new = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(job.clone());
        is_new.then(|| Claim {
            jobs: self.0.clone(),
            job: job.clone(),
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.jobs
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&self.job);
    }
}
