//! The calls that are under way, as far as the core's effects concern them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use drover_core::{CallId, PrivateResult, commands::ForgetCalls};
use drover_proto::{
    ids::{JobId, NodeId},
    v1::{NodeResult, Problem},
};
use tokio_util::sync::CancellationToken;

static NEXT_CALL: AtomicU64 = AtomicU64::new(0);

/// Ends one call when its caller loses the right to it. It lives for as long as either direction of
/// the call does.
pub struct CallCutoff {
    id: CallId,
    why: OnceLock<Problem>,
    cut: CancellationToken,
}

impl Default for CallCutoff {
    fn default() -> Self {
        Self {
            id: CallId(NEXT_CALL.fetch_add(1, Ordering::Relaxed)),
            why: OnceLock::new(),
            cut: CancellationToken::new(),
        }
    }
}

impl CallCutoff {
    /// Resolves, with the first reason that was given, once the call is to end.
    pub async fn reached(&self) -> Problem {
        self.cut.cancelled().await;
        self.why.wait().clone()
    }

    fn cut(&self, why: Problem) {
        self.why.get_or_init(|| why);
        self.cut.cancel();
    }
}

type PrivateResults = Mutex<BTreeMap<NodeId, PrivateResult>>;

/// The private parts of one job's results, until its submitter has been given them.
pub struct Mailbox(Arc<PrivateResults>);

impl Mailbox {
    /// Puts back into a stored result what was kept out of the store.
    pub fn complete(&self, result: &mut NodeResult) {
        if let Some(report) = &mut result.report
            && report.outcome().is_settled()
            && let Some(private) = lock(&self.0).remove(result.node_id.as_str())
        {
            report.private_value = private.value;
            report.stdout = private.stdout;
            report.stderr = private.stderr;
        }
    }
}

/// The references are weak, so a call that ends need not take the core's lock to say so.
#[derive(Default)]
pub(super) struct OpenCalls {
    cutoffs: BTreeMap<CallId, Weak<CallCutoff>>,
    mailboxes: BTreeMap<JobId, Weak<PrivateResults>>,
}

impl OpenCalls {
    pub(super) fn add_cutoff(&mut self, cutoff: &Arc<CallCutoff>) -> CallId {
        self.cutoffs.insert(cutoff.id, Arc::downgrade(cutoff));
        cutoff.id
    }

    pub(super) fn add_mailbox(&mut self, job: &JobId) -> Mailbox {
        let results = Arc::default();
        self.mailboxes.insert(job.clone(), Arc::downgrade(&results));
        Mailbox(results)
    }

    pub(super) fn cut(&self, call: CallId, why: Problem) {
        if let Some(cutoff) = self.cutoffs.get(&call).and_then(Weak::upgrade) {
            cutoff.cut(why);
        }
    }

    pub(super) fn cut_all(self, why: &Problem) {
        for cutoff in self.cutoffs.values().filter_map(Weak::upgrade) {
            cutoff.cut(why.clone());
        }
    }

    pub(super) fn deliver(&self, result: PrivateResult) {
        if let Some(results) = self.mailboxes.get(&result.job).and_then(Weak::upgrade) {
            lock(&results).insert(result.node.clone(), result);
        }
    }

    /// Forgets the calls that have ended, and returns the command by which the core does too.
    pub(super) fn take_ended(&mut self) -> ForgetCalls {
        let calls = self
            .cutoffs
            .extract_if(.., |_, cutoff| cutoff.strong_count() == 0);
        let jobs = self
            .mailboxes
            .extract_if(.., |_, results| results.strong_count() == 0);
        ForgetCalls {
            calls: calls.map(|(id, _)| id).collect(),
            private_results: jobs.map(|(job, _)| job).collect(),
        }
    }
}

fn lock(results: &PrivateResults) -> MutexGuard<'_, BTreeMap<NodeId, PrivateResult>> {
    results.lock().unwrap_or_else(PoisonError::into_inner)
}
