//! Finds out whether the store has gone back, and keeps what the next start needs to find that out.
//!
//! Two things outside the store can tell. A witness on the relay's machine can at once, unless the
//! machine has booted. Each node can when it links, by its mark. [`crate::dispatch`] decides what
//! follows for open work.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use drover_host::witness::Witness;
use drover_proto::time::{iso, millis, unix_ms};
use tokio::time::sleep;

use super::{Hub, State};
use crate::{
    dispatch::{Run, Testimony, Timeline},
    store::{Runs, Stamp, Store, Writes},
};

const WENT_BACK: &str = "the relay's database was put back to an earlier state. When that was \
                         noticed, its sign-ins, tokens and invites became void, and its open work \
                         uncertain; `drover audit` shows what was done before. Whatever else was \
                         revoked or changed in the lost time must be done again";

const SERVER_POLL: Duration = Duration::from_secs(1);
const NAMED_FOR: Duration = Duration::from_secs(7 * 86_400);

/// Clones share one. Lock it only after the state.
#[derive(Clone)]
pub(crate) struct Continuity(Arc<Mutex<Knowledge>>);

struct Knowledge {
    timeline: Timeline,
    witness: Option<Witness>,
    start: Start,
    /// As the store has them, or will after the next commit.
    runs: Runs,
    is_saved: bool,
    last_commit: Option<Run>,
    /// The jobs that were open when this run began.
    inherited_jobs: Option<BTreeSet<String>>,
    /// What this machine's memory held at the start.
    witnessed: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Proven,
    Unproven,
    WentBack,
}

impl Continuity {
    pub(crate) async fn load(store: &Store, dir: &Path) -> anyhow::Result<Self> {
        let (relay_id, secret) = store.identity().await?;
        let (runs, server) = (store.runs().await?, store.server().await?);
        let mut timeline = Timeline::resume(&secret, runs.earlier.clone());
        let witness = open_witness(dir, &relay_id);
        let witnessed = witness.as_ref().and_then(Witness::read).unwrap_or_default();
        if runs.is_restored {
            // `drover restore` has voided all that there was to void.
            timeline.begin_era(&witnessed, unix_ms());
        }
        let start = match timeline.judge(&witnessed) {
            // In a cluster another relay may have written later, so a machine's memory can show
            // only a loss.
            Testimony::Agrees if server.is_none() => Start::Proven,
            Testimony::WentBack if timeline.is_of_this_era(&witnessed) => Start::WentBack,
            // The first release kept no runs, and its upgrade must not cost its open work.
            _ if runs.earlier.is_empty() => Start::Proven,
            _ if server.is_some() && server == runs.server => Start::Proven,
            _ => Start::Unproven,
        };
        Ok(Self(Arc::new(Mutex::new(Knowledge {
            timeline,
            witness,
            start,
            runs: Runs {
                server,
                is_restored: false,
                ..runs
            },
            is_saved: false,
            last_commit: None,
            inherited_jobs: None,
            witnessed,
        }))))
    }

    /// Adds the count of commits to a batch, and returns the mark that it earns once it is stored.
    pub(super) fn prepare(&self, writes: &mut Writes) -> Bytes {
        let mut known = self.lock();
        let (run, mark) = known.timeline.count_commit();
        let is_saved = std::mem::replace(&mut known.is_saved, true);
        let runs = (!is_saved).then(|| Runs {
            earlier: known.timeline.earlier().to_vec(),
            ..known.runs.clone()
        });
        writes.stamp = Some(Stamp {
            run,
            previous: known.last_commit.replace(run),
            runs,
        });
        mark
    }

    /// Call it before anything that the commit lets go has left.
    pub(super) fn committed(&self, mark: &[u8]) {
        let mut known = self.lock();
        if known.start == Start::WentBack {
            known.start = Start::Unproven;
        }
        if let Some(Err(error)) = known.witness.as_ref().map(|witness| witness.write(mark)) {
            tracing::warn!("cannot note how far the database is written: {error}");
        }
    }

    pub(crate) fn warning(&self, now_ms: u64) -> Option<String> {
        let noticed_ms = self
            .lock()
            .runs
            .went_back_ms
            .filter(|at_ms| now_ms < at_ms + millis(NAMED_FOR));
        noticed_ms.map(|at_ms| format!("{WENT_BACK} (noticed at {})", iso(at_ms)))
    }

    pub(crate) fn must_void(&self) -> bool {
        self.lock().runs.must_void
    }

    fn lock(&self) -> MutexGuard<'_, Knowledge> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The mark of the last commit that the relay in `dir` has made since its machine booted. Empty if
/// there is none.
pub(crate) fn last_mark(dir: &Path, relay_id: &str) -> Vec<u8> {
    Witness::in_memory(dir, relay_id)
        .ok()
        .and_then(|witness| witness.read())
        .unwrap_or_default()
}

fn open_witness(dir: &Path, relay_id: &str) -> Option<Witness> {
    Witness::in_memory(dir, relay_id)
        .inspect_err(|error| {
            tracing::warn!(
                "only nodes can tell this relay if it is put back to a snapshot: {error}"
            )
        })
        .ok()
}

impl Hub {
    /// PostgreSQL can be put back under a relay that has nothing to write, which would then honour
    /// old sign-ins.
    pub(crate) async fn watch_server_for_ever(self, store: Store) {
        let mut last = self.0.continuity.lock().runs.server.clone();
        loop {
            sleep(SERVER_POLL).await;
            if let Ok(server) = store.server().await
                && server != last
                && self
                    .with(|state| state.batch.writes.is_check = true)
                    .is_ok()
            {
                last = server;
            }
        }
    }
}

impl State {
    /// Call it whenever the state has been read from the store.
    pub(super) fn inherit_open_work(&mut self) {
        let mut work = self.dispatcher.open_work();
        for (id, job) in &self.open_jobs {
            work.entry(id.clone())
                .or_default()
                .extend(job.nodes.keys().cloned());
        }
        let continuity = self.continuity.clone();
        let mut known = continuity.lock();
        let start = known.start;
        let inherited = known
            .inherited_jobs
            .get_or_insert_with(|| work.keys().cloned().collect());
        work.retain(|job, _| inherited.contains(job));
        // A sound restart proves nothing about a job that an earlier start could not vouch for.
        let unproven = work
            .keys()
            .filter(|job| start != Start::Proven || known.runs.unproven_jobs.contains(*job));
        known.runs.unproven_jobs = unproven.cloned().collect();
        (known.is_saved, known.last_commit) = (false, None);
        for (job, nodes) in work {
            if start == Start::WentBack {
                self.rollouts.doubt(&job, &mut self.dispatcher);
                self.dispatcher.doubt_job(&job);
            } else {
                let is_proven = !known.runs.unproven_jobs.contains(&job);
                self.dispatcher.inherit(job, nodes, is_proven);
            }
        }
        let witnessed = known.witnessed.clone();
        drop(known);
        if start == Start::WentBack {
            self.notice_going_back("this machine", &witnessed);
        }
    }

    /// Call it for each new link, before the node is sent any work.
    pub(super) fn hear_testimony(&mut self, node: &str, mark: &[u8]) {
        let continuity = self.continuity.clone();
        let mut known = continuity.lock();
        let (testimony, has_lost_own_commits) = (
            known.timeline.judge(mark),
            known.timeline.has_lost_own_commits(mark),
        );
        if has_lost_own_commits {
            known.timeline.begin_run();
            (known.start, known.inherited_jobs) = (Start::Unproven, None);
        }
        drop(known);
        if has_lost_own_commits {
            self.inherit_open_work();
        }
        let name = self
            .record(node)
            .map_or(node, |record| &record.name)
            .to_owned();
        if testimony == Testimony::WentBack {
            self.notice_going_back(&name, mark);
        }
        for job in self.dispatcher.testify(node, testimony) {
            if testimony == Testimony::CannotTell {
                tracing::warn!(
                    "{name} cannot confirm that this relay has not been put back to a snapshot, \
                     so it is not sent {job}; if its agent is an older one, run `drover upgrade`"
                );
            }
            self.rollouts.doubt(&job, &mut self.dispatcher);
        }
    }

    /// A follower that once led may remember a commit that the store has lost.
    pub(crate) fn hear_follower(&mut self, mark: &[u8]) {
        let known = self.continuity.lock();
        let shows_loss = known.timeline.judge(mark) == Testimony::WentBack
            && known.timeline.is_of_this_era(mark);
        drop(known);
        if shows_loss {
            self.notice_going_back("another relay", mark);
            for job in self.dispatcher.doubt_unproven() {
                self.rollouts.doubt(&job, &mut self.dispatcher);
            }
        }
    }

    fn notice_going_back(&mut self, source: &str, mark: &[u8]) {
        let mut known = self.continuity.lock();
        if !known.timeline.is_of_this_era(mark) {
            return;
        }
        known.timeline.begin_era(mark, self.now_ms);
        (
            known.runs.went_back_ms,
            known.runs.must_void,
            known.is_saved,
        ) = (Some(self.now_ms), true, false);
        drop(known);
        tracing::error!("{source} shows that {WENT_BACK}");
        self.audit(
            "relay",
            "went_back",
            "relay",
            format!("{source} knows of later entries than this database has"),
        );
        self.void_tokens_and_invites();
    }

    /// Any of them may have been revoked in the time that was lost, or been made with one that was.
    pub(crate) fn void_tokens_and_invites(&mut self) {
        self.revoke_all_tokens();
        self.revoke_all_invites(", before the relay's database was found to be put back");
    }

    pub(crate) fn finish_voiding(&mut self, sign_ins: usize) {
        let mut known = self.continuity.lock();
        (known.runs.must_void, known.is_saved) = (false, false);
        drop(known);
        self.audit(
            "relay",
            "went_back",
            "relay",
            format!("ended {sign_ins} sign-ins, and every token and invite"),
        );
    }
}
