//! Finds out whether the store has gone back, and keeps what the next start needs to find that out.
//!
//! Two things outside the store can tell. A witness on the relay's machine can at once, unless the
//! machine has booted. Each node can when it links, by its mark. [`crate::dispatch`] decides what
//! follows for open work.

use std::{collections::BTreeSet, time::Duration};

use bytes::Bytes;
use drover_proto::{
    ids::{JobId, NodeId},
    time::{iso, millis},
};

use super::Core;
use crate::{
    dispatch::{MarkVerdict, Run, Timeline},
    stored::{CommitStamp, Runs},
};

const WENT_BACK: &str = "the relay's database was put back to an earlier state. When that was \
                         noticed, its sign-ins, tokens and invites became void, and its open work \
                         uncertain; `drover audit` shows what was done before. Whatever else was \
                         revoked or changed in the lost time must be done again";

const NAMED_FOR: Duration = Duration::from_secs(7 * 86_400);

/// What the relay knows of its store's past. It outlasts a core that is discarded.
#[derive(Clone)]
pub struct Continuity {
    timeline: Timeline,
    start: Start,
    /// The runs as the store has them, or will after the next commit.
    runs: Runs,
    is_saved: bool,
    last_commit: Option<Run>,
    /// The jobs that were open when this run began.
    inherited_jobs: Option<BTreeSet<JobId>>,
    /// The mark that this machine's memory held at the start.
    witnessed: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Proven,
    Unproven,
    WentBack,
}

impl Continuity {
    /// Judges the store at a start of the relay. `secret` signs the marks, `server` is what
    /// PostgreSQL says of itself now, and `witnessed` is the mark in this machine's memory.
    pub fn new(
        now_ms: u64,
        secret: &[u8],
        runs: Runs,
        server: Option<String>,
        witnessed: Vec<u8>,
    ) -> Self {
        let mut timeline = Timeline::resume(secret, runs.earlier.clone());
        if runs.is_restored {
            // `drover restore` has voided all that there was to void.
            timeline.begin_era(&witnessed, now_ms);
        }
        let start = match timeline.judge(&witnessed) {
            // In a cluster another relay may have written later, so a machine's memory can show
            // only a loss.
            MarkVerdict::Agrees if server.is_none() => Start::Proven,
            MarkVerdict::WentBack if timeline.is_of_this_era(&witnessed) => Start::WentBack,
            // The first release kept no runs, and its upgrade must not cost its open work.
            _ if runs.earlier.is_empty() => Start::Proven,
            _ if server.is_some() && server == runs.server => Start::Proven,
            _ => Start::Unproven,
        };
        Self {
            timeline,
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
        }
    }

    /// Says for some days that the store was found to have gone back.
    pub fn warning(&self, now_ms: u64) -> Option<String> {
        let noticed_ms = self
            .runs
            .went_back_ms
            .filter(|at_ms| now_ms < at_ms + millis(NAMED_FOR))?;
        Some(format!("{WENT_BACK} (noticed at {})", iso(noticed_ms)))
    }

    /// Whether the store has gone back, and the sign-ins from before that have yet to be ended.
    pub fn must_void(&self) -> bool {
        self.runs.must_void
    }
}

impl Core {
    pub fn continuity(&self) -> &Continuity {
        &self.continuity
    }

    pub(super) fn begin_commit(&mut self) -> (CommitStamp, Bytes) {
        let known = &mut self.continuity;
        let (run, mark) = known.timeline.count_commit();
        let runs = (!known.is_saved).then(|| Runs {
            earlier: known.timeline.earlier().to_vec(),
            ..known.runs.clone()
        });
        known.is_saved = true;
        let previous = known.last_commit.replace(run);
        (
            CommitStamp {
                run,
                previous,
                runs,
            },
            mark,
        )
    }

    pub(super) fn end_commit(&mut self) {
        if self.continuity.start == Start::WentBack {
            self.continuity.start = Start::Unproven;
        }
    }

    pub(super) fn check_store(&mut self) {
        self.effects.writes.is_check = true;
    }

    /// Call it whenever the state has been read from the store.
    pub(super) fn inherit_open_work(&mut self) {
        let mut work = self.dispatcher.open_work();
        for (id, job) in &self.open_jobs {
            work.entry(id.clone())
                .or_default()
                .extend(job.nodes.keys().cloned());
        }
        let known = &mut self.continuity;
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
        known.is_saved = false;
        known.last_commit = None;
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

        if start == Start::WentBack {
            self.notice_going_back("this machine", &witnessed);
        }
    }

    /// Call it for each new link, before the node is sent any work.
    pub(super) fn check_node_mark(&mut self, node: &NodeId, mark: &[u8]) {
        let known = &mut self.continuity;
        let verdict = known.timeline.judge(mark);
        let has_lost_own_commits = known.timeline.has_lost_own_commits(mark);
        if has_lost_own_commits {
            known.timeline.begin_run();
            known.start = Start::Unproven;
            known.inherited_jobs = None;
        }

        if has_lost_own_commits {
            self.inherit_open_work();
        }
        let name = self.name_of(node);
        if verdict == MarkVerdict::WentBack {
            self.notice_going_back(&name, mark);
        }
        for job in self.dispatcher.check_mark(node, verdict) {
            if verdict == MarkVerdict::CannotTell {
                tracing::warn!(
                    "{name} cannot confirm that this relay has not been put back to a snapshot, \
                     so it is not sent {job}; if its agent is an older one, run `drover upgrade`"
                );
            }
            self.rollouts.doubt(&job, &mut self.dispatcher);
        }
    }

    /// A follower that once led may remember a commit that the store has lost.
    pub(super) fn check_follower_mark(&mut self, mark: &[u8]) {
        let known = &self.continuity;
        let shows_loss = known.timeline.judge(mark) == MarkVerdict::WentBack
            && known.timeline.is_of_this_era(mark);

        if shows_loss {
            self.notice_going_back("another relay", mark);
            for job in self.dispatcher.doubt_unproven() {
                self.rollouts.doubt(&job, &mut self.dispatcher);
            }
        }
    }

    fn notice_going_back(&mut self, source: &str, mark: &[u8]) {
        let known = &mut self.continuity;
        if !known.timeline.is_of_this_era(mark) {
            return;
        }
        known.timeline.begin_era(mark, self.now_ms);
        known.runs.went_back_ms = Some(self.now_ms);
        known.runs.must_void = true;
        known.is_saved = false;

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
    pub(super) fn void_tokens_and_invites(&mut self) {
        self.revoke_all_tokens();
        self.revoke_all_invites(", before the relay's database was found to be put back");
    }

    pub(super) fn finish_voiding(&mut self, sign_ins: usize) {
        let known = &mut self.continuity;
        known.runs.must_void = false;
        known.is_saved = false;

        self.audit(
            "relay",
            "went_back",
            "relay",
            format!("ended {sign_ins} sign-ins, and every token and invite"),
        );
    }
}
