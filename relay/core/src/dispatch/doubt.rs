//! What becomes of open work when the relay's record of it, or a node's, may be from a snapshot.
//!
//! Work that was open when the relay started is *inherited*. If the store has gone back, even an
//! attempt that reads as waiting may have run. So before a node is sent anything, its
//! [`MarkVerdict`] either confirms its inherited work or puts it in doubt. An attempt in doubt is
//! only ever asked about, and the node answers `uncertain` unless it has a record.
//!
//! A node that was away cannot know that its work was cancelled in the lost time. So its word is
//! *deferred*, and it is sent nothing, until the nodes that were linked have had their say.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    time::millis,
    v1::{Outcome, Report, StartPermit},
};

use super::{
    AttemptState, Dispatcher, MarkVerdict, Presence, RESTART_GRACE, node_queue::Connectivity,
    step::StepId,
};

/// No process has this number, so none starts the attempt, and none can say that it never started.
pub(super) const IN_DOUBT: StartPermit = StartPermit {
    process: 0,
    start_by_ms: 0,
};
/// The first release's agent says nothing about an attempt whose result has just been acknowledged.
const ANSWER_WAIT: Duration = Duration::from_secs(15);
/// A node's clock may seem this far behind because its hello was slow to arrive.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

pub(super) struct Inherited {
    /// Something other than the store shows that the store has not gone back.
    is_proven: bool,
    /// The job's nodes that have not linked since, each with the outcomes that wait for its word.
    unconfirmed: BTreeMap<NodeId, Vec<(StepId, Report)>>,
}

/// The outcome of work that may have happened in a stretch of time that has been lost.
pub fn went_back() -> Report {
    let why = "the relay or the node may have been put back to a snapshot in which this had not \
               ended, so it may or may not have run; check before running it again";
    Report::uncertain("unknown", ErrorCode::WentBack, why)
}

pub fn is_about_lost_time(report: &Report) -> bool {
    report
        .error
        .as_ref()
        .is_some_and(|error| error.code() == ErrorCode::WentBack)
}

impl Dispatcher {
    /// The nodes that have an open attempt, by job.
    pub fn open_work(&self) -> BTreeMap<JobId, BTreeSet<NodeId>> {
        let mut work = BTreeMap::<JobId, BTreeSet<NodeId>>::new();
        for (id, job) in &self.steps {
            work.entry(id.job.clone())
                .or_default()
                .extend(job.open.keys().cloned());
        }
        work
    }

    pub fn inherit(&mut self, job: JobId, nodes: BTreeSet<NodeId>, is_proven: bool) {
        let unconfirmed = nodes.into_iter().map(|node| (node, Vec::new())).collect();
        self.inherited.insert(
            job,
            Inherited {
                is_proven,
                unconfirmed,
            },
        );
    }

    /// Whether the job may have run on the node, for all that the relay can show so far.
    pub fn is_unconfirmed(&self, job: &JobId, node: &NodeId) -> bool {
        self.inherited
            .get(job)
            .is_some_and(|it| !it.is_proven && it.unconfirmed.contains_key(node))
    }

    /// Whether the relay has only just started, and needs the word of nodes that may be on their
    /// way.
    pub fn awaits_marks(&self) -> bool {
        self.now_ms < self.restored_ms + millis(RESTART_GRACE)
            && self.inherited.values().any(|it| !it.is_proven)
    }

    /// Call it for each new link, before [`Self::linked`]. Returns the jobs that are now in doubt,
    /// wholly or in part.
    pub fn check_mark(&mut self, node: &NodeId, verdict: MarkVerdict) -> Vec<JobId> {
        self.witnesses.remove(node);
        self.deferred.remove(node);
        let must_wait = verdict == MarkVerdict::Agrees
            && self.awaits_witnesses()
            && self.has_unproven_to_send(node);
        if must_wait {
            self.node_queue(node).answer_by_ms = None;
            self.deferred.insert(node.to_owned());
            return Vec::new();
        }
        self.take_verdict(node, verdict)
    }

    fn awaits_witnesses(&self) -> bool {
        !self.witnesses.is_empty() && self.awaits_marks()
    }

    fn has_unproven_to_send(&self, node: &NodeId) -> bool {
        self.inherited
            .keys()
            .filter(|job| self.is_unconfirmed(job, node))
            .any(|job| {
                match self.steps.get(&StepId::whole_job(job)) {
                    Some(whole) => whole
                        .state(node)
                        .is_some_and(|state| state.outcome() == Outcome::Waiting),
                    // A change has further steps to send.
                    None => true,
                }
            })
    }

    /// Lets work go to the nodes whose word was deferred, once nobody is left who could contradict
    /// them.
    pub(super) fn end_deferrals(&mut self) {
        if self.deferred.is_empty() || self.awaits_witnesses() {
            return;
        }
        for node in std::mem::take(&mut self.deferred) {
            self.take_verdict(&node, MarkVerdict::Agrees);
            for id in self.node_queue(&node).sent.clone() {
                self.remind(&id, &node);
            }
            self.fill(&node);
        }
    }

    fn take_verdict(&mut self, node: &NodeId, verdict: MarkVerdict) -> Vec<JobId> {
        let mut wholly = Vec::new();
        let mut in_part = Vec::new();
        let mut confirmed = Vec::new();
        for (job, inherited) in &mut self.inherited {
            match (
                verdict,
                inherited.is_proven,
                inherited.unconfirmed.remove(node),
            ) {
                (MarkVerdict::WentBack, false, _) => wholly.push(job.clone()),
                (_, _, None) => {}
                (MarkVerdict::WentBack, true, _) | (MarkVerdict::CannotTell, false, _) => {
                    in_part.push(job.clone())
                }
                (_, _, Some(outcomes)) => confirmed.extend(outcomes),
            }
        }
        self.inherited
            .retain(|_, inherited| !inherited.unconfirmed.is_empty());
        for job in &wholly {
            self.doubt_job(job);
        }
        for job in &in_part {
            self.doubt_steps(job, Some(node));
        }
        for (id, report) in confirmed {
            self.close(&id, node, report);
        }
        let answer_by_ms = self.now_ms + millis(ANSWER_WAIT);
        self.node_queue(node).answer_by_ms =
            (verdict == MarkVerdict::CannotTell).then_some(answer_by_ms);
        [wholly, in_part].concat()
    }

    /// Call it for a loss that no node has shown. Returns the jobs that are now in doubt.
    pub fn doubt_unproven(&mut self) -> Vec<JobId> {
        let jobs: Vec<JobId> = self
            .inherited
            .iter()
            .filter(|(_, it)| !it.is_proven)
            .map(|(job, _)| job.clone())
            .collect();
        for job in &jobs {
            self.doubt_job(job);
        }
        jobs
    }

    /// Puts every open attempt of the job in doubt.
    pub fn doubt_job(&mut self, job: &JobId) {
        self.inherited.remove(job);
        self.doubt_steps(job, None);
    }

    fn doubt_steps(&mut self, job: &JobId, only: Option<&NodeId>) {
        let [first, last] = [0, u32::MAX].map(|step| StepId {
            job: job.to_owned(),
            step,
        });
        let mut steps = Vec::new();
        for (id, step) in self.steps.range_mut(first..=last) {
            step.skip_lost_sequences(self.now_ms);
            let nodes: Vec<NodeId> = match only {
                Some(node) => vec![node.to_owned()],
                None => step.open.keys().cloned().collect(),
            };
            steps.push((id.clone(), nodes));
        }
        for (id, nodes) in steps {
            for node in nodes {
                self.doubt(&id, &node);
                self.remind(&id, &node);
            }
            self.advance(&id);
        }
    }

    fn doubt(&mut self, id: &StepId, node: &NodeId) {
        match self.steps.get(id).and_then(|job| job.state(node)) {
            // It may well be running still, so the node is waited for as usual.
            Some(AttemptState::Sent(_)) => self.set(
                id,
                node,
                AttemptState::Sent(IN_DOUBT),
                Report::of(Outcome::Running),
            ),
            Some(_) => self.set(id, node, AttemptState::Lost(IN_DOUBT), went_back()),
            None => {}
        }
    }

    /// The relay can say that it never sent an attempt only if it knows its own past. Otherwise the
    /// attempt is uncertain until its node confirms the outcome. True if that is so here.
    pub(super) fn withhold(&mut self, id: &StepId, node: &NodeId, report: &Report) -> bool {
        let state = self.steps.get(id).and_then(|job| job.state(node));
        if !self.is_unconfirmed(&id.job, node)
            || state.is_none_or(|state| state.outcome() != Outcome::Waiting)
        {
            return false;
        }
        if let Some(outcomes) = self
            .inherited
            .get_mut(&id.job)
            .and_then(|it| it.unconfirmed.get_mut(node))
        {
            outcomes.push((id.clone(), report.clone()));
        }
        let cause = report
            .error
            .as_ref()
            .map_or("it will not be sent", |error| &error.message);
        let why = format!(
            "{cause}. The relay cannot rule out that it was put back to a snapshot, and sent this \
             before; the node will settle that when it links"
        );
        self.set(
            id,
            node,
            AttemptState::Lost(IN_DOUBT),
            Report::uncertain("unknown", ErrorCode::WentBack, why),
        );
        true
    }

    /// A machine that resumes from a snapshot of its memory has its old process, and cannot know
    /// what it has lost. But its clock is behind by that time, so what it was sent is put in doubt,
    /// and not offered again.
    pub(super) fn doubt_if_node_went_back(&mut self, node: &NodeId, presence: Presence) {
        // The gateway's apps have no such clock.
        if presence.clock_ms == 0 {
            return;
        }
        let now_ms = self.now_ms;
        let clock_ms = presence.clock_ms.saturating_add(millis(CLOCK_SLACK));
        let node_queue = self.node_queue(node);
        let is_behind = node_queue.last_clock.is_some_and(|last| {
            let elapsed_ms = now_ms.saturating_sub(last.heard_ms);
            // Two sound clocks differ by far less than one part in a thousand.
            clock_ms < last.clock_ms.saturating_add(elapsed_ms - elapsed_ms / 1000)
        });
        for id in node_queue.sent.clone() {
            let (Some(start_permit), Some(job)) =
                (self.start_permit(&id, node), self.steps.get(&id))
            else {
                continue;
            };
            // This test needs only the store, so it outlasts a restart of the relay.
            let is_before_sending = clock_ms
                < start_permit
                    .start_by_ms
                    .saturating_sub(job.start_window_ms());
            if start_permit != IN_DOUBT && (is_behind || is_before_sending) {
                self.doubt(&id, node);
            }
        }
    }

    /// This is for an agent that cannot tell a damaged journal from a whole one, and so could deny
    /// what an earlier process ran. Call it before [`Self::linked`]. The node still gives its true
    /// result for whatever it has a record of.
    pub fn doubt_earlier_processes(&mut self, node: &NodeId, process: u64) {
        for id in self.node_queue(node).sent.clone() {
            if self.start_permit(&id, node).is_some_and(|start_permit| {
                start_permit != IN_DOUBT && start_permit.process != process
            }) {
                self.doubt(&id, node);
            }
        }
    }

    /// Ends the attempts in doubt that a linked node has said nothing about.
    pub(super) fn close_unanswered(&mut self, node: &NodeId) {
        let now_ms = self.now_ms;
        let node_queue = self.node_queue(node);
        let is_due = node_queue
            .answer_by_ms
            .take_if(|by_ms| *by_ms <= now_ms)
            .is_some();
        if !is_due || matches!(node_queue.connectivity, Connectivity::Offline { .. }) {
            return;
        }
        for id in node_queue.sent.clone() {
            let is_running = self
                .steps
                .get(&id)
                .is_some_and(|job| job.phases.contains_key(node));
            if self.start_permit(&id, node) == Some(IN_DOUBT) && !is_running {
                self.close(&id, node, went_back());
                self.advance(&id);
            }
        }
        self.fill(node);
    }
}
