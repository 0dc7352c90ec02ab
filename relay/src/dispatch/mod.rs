//! The relay's side of "at most once" and "every node gets an outcome", as a state machine
//! without I/O.
//!
//! It deals in steps. Step 0 is a whole job; any other is a part of a [`crate::rollout`].
//!
//! The caller stores what [`Dispatcher::take_effects`] says to store, in one transaction, and
//! only then sends what it says to send. If storing fails, the caller discards the dispatcher
//! and restores another from the store, as after a crash.

mod doubt;
mod effect;
mod job;
mod station;
mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use bytes::Bytes;
use doubt::{IN_DOUBT, Inherited};
pub use doubt::{is_about_lost_time, went_back};
use drover_proto::{
    ErrorCode,
    limits::MAX_INLINE_BODY_BYTES,
    time::{millis, rough},
    v1::{Ask, AttemptId, Offer, Outcome, Report, StartPermit, relay_frame::Frame},
};
pub use effect::{Effect, Saved};
use job::Job;
pub use job::{Attempt, Order, State, first_sequence_after_loss};
pub use station::Presence;
use station::{ClockReading, Reach, Station};
pub use timeline::{Run, Testimony, Timeline};

/// A node starts an attempt within this long of its sending, or never.
pub const START_WINDOW: Duration = Duration::from_secs(45);
/// What a node was running is uncertain once it has been offline this long.
pub const LOST_AFTER: Duration = Duration::from_secs(60);
/// How long new work waits for a node whose link has just broken.
pub const RELINK_GRACE: Duration = Duration::from_secs(3);
/// The same, after the relay has started, or if the link came by another relay, which may be what
/// has gone.
pub const RESTART_GRACE: Duration = Duration::from_secs(15);
/// How long work waits for a busy node.
pub const QUEUE_WAIT: Duration = Duration::from_secs(600);
pub const MAX_QUEUED: usize = 256;

#[derive(Default)]
pub struct Dispatcher {
    now_ms: u64,
    restored_ms: u64,
    jobs: BTreeMap<AttemptId, Job>,
    /// By job, until each of its nodes has linked.
    inherited: BTreeMap<String, Inherited>,
    /// The nodes that were linked when the relay stopped, and have not linked since.
    witnesses: BTreeSet<String>,
    /// The nodes that wait for those.
    deferred: BTreeSet<String>,
    /// Hashed, since each heartbeat looks one up.
    stations: HashMap<String, Station>,
    effects: Vec<Effect>,
}

impl Dispatcher {
    /// Starts from what the store holds: jobs with open attempts, and whether each was
    /// cancelled. `expected` are the nodes that were linked when the relay stopped.
    pub fn restore(
        now_ms: u64,
        expected: impl IntoIterator<Item = String>,
        jobs: Vec<(Order, bool, Vec<Attempt>)>,
    ) -> Self {
        let returning = Reach::Offline {
            since_ms: now_ms,
            expected_until_ms: now_ms + millis(RESTART_GRACE),
        };
        let witnesses: BTreeSet<String> = expected.into_iter().collect();
        let stations = witnesses
            .iter()
            .map(|node| (node.clone(), Station::new(returning)))
            .collect();
        let mut dispatcher = Self {
            now_ms,
            restored_ms: now_ms,
            witnesses,
            stations,
            ..Self::default()
        };
        for (order, cancelled, attempts) in jobs {
            attempts.iter().for_each(|attempt| {
                dispatcher.index(&order.id, &attempt.node, State::Held, attempt.state)
            });
            dispatcher.jobs.insert(
                order.id.clone(),
                Job::new(order, cancelled, attempts, now_ms),
            );
        }
        dispatcher
    }

    /// Call it before every other method.
    pub fn set_time(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
    }

    /// The clock was stepped, and no time has passed. Every wait keeps its length.
    pub fn step_clock(&mut self, step_ms: i64) {
        self.restored_ms = self.restored_ms.saturating_add_signed(step_ms);
        for station in self.stations.values_mut() {
            station.step_clock(step_ms);
        }
        for job in self.jobs.values_mut() {
            job.step_clock(step_ms);
        }
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// A node's station, if it can be sent another attempt now.
    fn free_station(&self, node: &str) -> Option<&Station> {
        self.stations
            .get(node)
            .filter(|station| station.has_room() && !self.deferred.contains(node))
    }

    /// How many attempts a node is running, if it has room for another.
    pub fn load_if_free(&self, node: &str) -> Option<usize> {
        self.free_station(node).map(|station| station.sent.len())
    }

    /// `nodes` are ids and names, in the order to reach them.
    pub fn submit(&mut self, order: Order, nodes: Vec<(String, String)>) {
        self.submit_except(order, nodes, Vec::new());
    }

    /// As [`Self::submit`], with the outcomes of those of the nodes that are to be sent nothing.
    pub fn submit_except(
        &mut self,
        order: Order,
        nodes: Vec<(String, String)>,
        settled: Vec<(String, Report)>,
    ) {
        let held = |(position, (node, node_name))| Attempt {
            node,
            node_name,
            position,
            sequence: u64::from(position) + 1,
            state: State::Held,
        };
        let attempts: Vec<Attempt> = (0..).zip(nodes).map(held).collect();
        let id = order.id.clone();
        let save = |attempt| Saved {
            id: id.clone(),
            attempt,
            report: Report::of(Outcome::Waiting),
            late: false,
            progress: Vec::new(),
        };
        self.effects.extend(
            attempts
                .iter()
                .cloned()
                .map(|attempt| Effect::Save(Box::new(save(attempt)))),
        );
        self.jobs
            .insert(id.clone(), Job::new(order, false, attempts, self.now_ms));
        settled
            .into_iter()
            .for_each(|(node, report)| self.close(&id, &node, report));
        self.advance(&id);
    }

    /// False if nothing of the job is open.
    pub fn cancel(&mut self, id: &AttemptId) -> bool {
        let Some(job) = self.jobs.get_mut(id) else {
            return false;
        };
        job.cancelled = true;
        let nodes: Vec<String> = job.open.keys().cloned().collect();
        let unsent = job.unsent();
        self.effects
            .extend((id.step == 0).then(|| Effect::SaveCancelled {
                job: id.job.clone(),
            }));
        for (node, state) in unsent {
            let outcome = if state == State::Held {
                Outcome::Skipped
            } else {
                Outcome::Undelivered
            };
            self.close(
                id,
                &node,
                Report::because(
                    outcome,
                    ErrorCode::Cancelled,
                    "the job was cancelled before it was sent",
                ),
            );
        }
        nodes.iter().for_each(|node| self.remind(id, node));
        true
    }

    /// False if the job has finished, or there is none.
    pub fn set_paused(&mut self, id: &AttemptId, paused: bool) -> bool {
        let Some(job) = self.jobs.get_mut(id).filter(|job| !job.is_finished()) else {
            return false;
        };
        job.order.paused = paused;
        self.effects.push(Effect::SavePaused {
            job: id.job.clone(),
            paused,
        });
        self.advance(id);
        true
    }

    /// Takes back whatever of a step has not been sent.
    pub fn withdraw(&mut self, id: &AttemptId, why: &Report) {
        for (node, _) in self.jobs.get(id).map(Job::unsent).unwrap_or_default() {
            self.close(id, &node, why.clone());
        }
    }

    /// Takes a step back from some of its nodes, where it has not been sent.
    pub fn withdraw_from(
        &mut self,
        id: &AttemptId,
        nodes: impl IntoIterator<Item = (String, Report)>,
    ) {
        for (node, why) in nodes {
            if self
                .jobs
                .get(id)
                .and_then(|job| job.state(&node))
                .is_some_and(|it| it.outcome() == Outcome::Waiting)
            {
                self.close(id, &node, why);
            }
        }
        self.advance(id);
    }

    /// Whether anything more is expected of the step, a late result included.
    pub fn is_open(&self, id: &AttemptId) -> bool {
        self.jobs.contains_key(id)
    }

    /// The body of an attempt that this node has been sent.
    pub fn body(&self, node: &str, id: &AttemptId) -> Option<Bytes> {
        self.start_permit(id, node)
            .and(self.jobs.get(id))
            .map(|job| job.order.body.clone())
    }

    /// `held` are the results that the node still keeps.
    pub fn linked(&mut self, node: &str, presence: Presence, held: Vec<AttemptId>) {
        self.doubt_if_node_went_back(node, presence);
        self.station(node).reach = Reach::Online {
            presence,
            heard_ms: self.now_ms,
        };
        self.heard(node, presence.clock_ms);
        for attempt in held {
            if self.start_permit(&attempt, node).is_none() {
                self.send(node, Frame::Ack(attempt));
            }
        }
        for job in self.station(node).sent.clone() {
            self.remind(&job, node);
        }
        self.expire(node);
        self.fill(node);
    }

    pub fn heard(&mut self, node: &str, clock_ms: u64) {
        let now_ms = self.now_ms;
        if let Some(Station {
            reach: Reach::Online { presence, heard_ms },
            last_clock,
            ..
        }) = self.stations.get_mut(node)
        {
            (presence.clock_ms, *heard_ms) = (clock_ms, now_ms);
            *last_clock = Some(ClockReading {
                clock_ms,
                heard_ms: now_ms,
            });
        }
    }

    /// New work waits for the node as long as `grace`.
    pub fn unlinked(&mut self, node: &str, grace: Duration) {
        self.station(node).reach = Reach::Offline {
            since_ms: self.now_ms,
            expected_until_ms: self.now_ms + millis(grace),
        };
    }

    pub fn progress(&mut self, node: &str, attempt: &AttemptId, phase: String) {
        if self.start_permit(attempt, node).is_some()
            && let Some(job) = self.jobs.get_mut(attempt)
            && job.phases.insert(node.to_owned(), phase.clone()).as_ref() != Some(&phase)
            && attempt.step > 0
        {
            self.effects.push(Effect::Phase {
                id: attempt.clone(),
                phase,
            });
        }
    }

    /// A result counts only for an attempt that this very node was sent. Any other is
    /// acknowledged all the same, since it is most likely a repeat.
    pub fn finished(&mut self, node: &str, attempt: AttemptId, report: Report) {
        if let Some(start_permit) = self.start_permit(&attempt, node) {
            let has_no_record = report
                .error
                .as_ref()
                .is_some_and(|error| error.code() == ErrorCode::JournalReplaced);
            let phase = self.jobs.get(&attempt).and_then(|job| job.phases.get(node));
            let report = match (report.outcome(), phase) {
                // The node can only blame its own journal.
                (Outcome::Uncertain, _) if start_permit == IN_DOUBT && has_no_record => went_back(),
                (Outcome::Undelivered, Some(phase)) => Report::uncertain(
                    phase,
                    ErrorCode::JournalReplaced,
                    "the node had begun it, and now knows nothing of it; check before running it \
                     again",
                ),
                (
                    Outcome::Unspecified | Outcome::Waiting | Outcome::Running | Outcome::Skipped,
                    _,
                ) => Report {
                    outcome: Outcome::Uncertain.into(),
                    phase: "finished".into(),
                    ..report
                },
                _ => report,
            };
            self.close(&attempt, node, report);
            self.advance(&attempt);
        }
        self.send(node, Frame::Ack(attempt));
        self.fill(node);
    }

    /// The node has left the fleet, so nothing more will be heard from it.
    pub fn removed(&mut self, node: &str) {
        self.testify(node, Testimony::CannotTell);
        let open: Vec<(AttemptId, State)> = self
            .jobs
            .iter()
            .filter_map(|(id, job)| Some((id.clone(), job.state(node)?)))
            .collect();
        for (job, state) in open {
            let report = match state {
                State::Sent(_) | State::Lost(_) => Report::uncertain(
                    self.phase(&job, node),
                    ErrorCode::NodeRemoved,
                    "the node left the fleet before it answered",
                ),
                _ => Report::because(
                    Outcome::Undelivered,
                    ErrorCode::NodeRemoved,
                    "the node left the fleet before this was sent",
                ),
            };
            self.close(&job, node, report);
            self.advance(&job);
        }
        self.stations.remove(node);
    }

    /// Gives up on what has waited too long.
    pub fn tick(&mut self) {
        self.end_deferrals();
        if self.jobs.is_empty() {
            return;
        }
        let waiting = |station: &Station| {
            let is_silent =
                matches!(station.reach, Reach::Offline { .. }) || station.answer_by_ms.is_some();
            !station.queue.is_empty() || !station.sent.is_empty() && is_silent
        };
        let mut nodes: Vec<String> = self
            .stations
            .iter()
            .filter(|(_, station)| waiting(station))
            .map(|(node, _)| node.clone())
            .collect();
        nodes.sort();
        nodes.iter().for_each(|node| self.expire(node));
    }

    /// Whether the node has no link, and is not expected back at any moment.
    pub fn is_offline(&self, node: &str) -> bool {
        self.stations
            .get(node)
            .is_none_or(|station| match station.reach {
                Reach::Online { .. } => false,
                Reach::Offline {
                    expected_until_ms, ..
                } => expected_until_ms <= self.now_ms,
            })
    }

    fn expire(&mut self, node: &str) {
        self.close_unanswered(node);
        let now_ms = self.now_ms;
        let is_deferred = self.deferred.contains(node);
        let station = self.station(node);
        let away_ms = match station.reach {
            Reach::Offline { since_ms, .. } => Some(now_ms.saturating_sub(since_ms)),
            Reach::Online { .. } => None,
        };
        let busy = away_ms.is_none() && !station.has_room() && !is_deferred;
        for id in station
            .queue
            .iter()
            .chain(&station.sent)
            .cloned()
            .collect::<Vec<_>>()
        {
            let Some(job) = self.jobs.get(&id) else {
                continue;
            };
            let lost = away_ms
                .is_some_and(|away| away >= millis(LOST_AFTER) + job.order.absence_ms)
                && (now_ms >= job.wait_online_until()
                    || job.state(node) == Some(State::Sent(IN_DOUBT)));
            match job.state(node) {
                Some(State::Queued { until_ms }) if lost || now_ms >= until_ms => {
                    let report = if busy {
                        too_busy()
                    } else {
                        offline(job.order.wait_online_ms)
                    };
                    self.close(&id, node, report);
                }
                Some(State::Sent(start_permit)) if lost => {
                    let why = "the node went offline and has not come back; if it does, its \
                               result will replace this";
                    let report = Report::uncertain(self.phase(&id, node), ErrorCode::NodeLost, why);
                    self.set(&id, node, State::Lost(start_permit), report);
                }
                _ => continue,
            }
            self.advance(&id);
        }
    }

    /// Lets through whatever the job's pace allows, or halts it.
    fn advance(&mut self, id: &AttemptId) {
        while let Some(job) = self.jobs.get_mut(id) {
            if job.is_halted() {
                for (node, _) in job.unsent() {
                    let why = "the job had halted, with more failures than --max-failures allows";
                    self.close(
                        id,
                        &node,
                        Report::because(Outcome::Skipped, ErrorCode::Halted, why),
                    );
                }
                return;
            }
            let released = job.release();
            if released.is_empty() {
                return;
            }
            released.iter().for_each(|node| self.enqueue(id, node));
        }
    }

    fn enqueue(&mut self, id: &AttemptId, node: &str) {
        let Some(job) = self.jobs.get(id) else { return };
        let (now_ms, wait_online_ms, wait_until_ms) = (
            self.now_ms,
            job.order.wait_online_ms,
            job.wait_online_until(),
        );
        let is_free = self.free_station(node).is_some();
        let station = self.station(node);
        let until_ms = wait_until_ms.max(match station.reach {
            Reach::Online { .. } => now_ms + millis(QUEUE_WAIT),
            Reach::Offline {
                expected_until_ms, ..
            } => expected_until_ms,
        });
        if is_free && station.queue.is_empty() {
            self.offer(id, node);
        } else if until_ms <= now_ms {
            self.close(id, node, offline(wait_online_ms));
        } else if station.queue.len() >= MAX_QUEUED {
            let why = format!(
                "{MAX_QUEUED} jobs are already waiting for this node; try again when they have run"
            );
            self.close(
                id,
                node,
                Report::because(Outcome::Undelivered, ErrorCode::QueueFull, why),
            );
        } else {
            self.set(
                id,
                node,
                State::Queued { until_ms },
                Report::of(Outcome::Waiting),
            );
        }
    }

    /// Gives a node as much of its queue as it has room for.
    fn fill(&mut self, node: &str) {
        while let Some(id) = self
            .free_station(node)
            .and_then(|station| station.queue.first())
        {
            self.offer(&id.clone(), node);
        }
    }

    fn offer(&mut self, id: &AttemptId, node: &str) {
        let Reach::Online { presence, heard_ms } = self.station(node).reach else {
            return;
        };
        // The node's clock is at least this far on, so the deadline is never later than meant.
        let clock_ms = presence
            .clock_ms
            .saturating_add(self.now_ms.saturating_sub(heard_ms));
        let window_ms = self.jobs.get(id).map_or(0, Job::start_window_ms);
        let start_permit = StartPermit {
            process: presence.process,
            start_by_ms: clock_ms.saturating_add(window_ms),
        };
        self.set(
            id,
            node,
            State::Sent(start_permit),
            Report::of(Outcome::Running),
        );
        self.remind(id, node);
    }

    /// Only the process that an attempt was meant for is offered it, and only while the job wants
    /// it started.
    fn remind(&mut self, id: &AttemptId, node: &str) {
        let (
            Some(job),
            Some(Station {
                reach: Reach::Online { presence, .. },
                ..
            }),
        ) = (self.jobs.get(id), self.stations.get(node))
        else {
            return;
        };
        let attempt = Some(id.clone());
        let frame = match job.state(node) {
            // The node would answer `uncertain`, though its word may soon settle this.
            Some(State::Lost(_))
                if self.deferred.contains(node) && self.is_unconfirmed(&id.job, node) =>
            {
                return;
            }
            Some(State::Sent(start_permit))
                if start_permit != IN_DOUBT
                    && start_permit.process == presence.process
                    && !job.cancelled
                    && !job.is_halted() =>
            {
                let Order {
                    body, node_context, ..
                } = &job.order;
                let body_follows = body.len() > MAX_INLINE_BODY_BYTES;
                let body = if body_follows {
                    Bytes::new()
                } else {
                    body.clone()
                };
                Frame::Offer(Offer {
                    attempt,
                    start_permit: Some(start_permit),
                    body,
                    body_follows,
                    node_context: node_context.clone().map(Box::new),
                })
            }
            Some(State::Sent(start_permit) | State::Lost(start_permit)) => Frame::Ask(Ask {
                attempt,
                start_permit: Some(start_permit),
                cancel: job.cancelled,
            }),
            _ => return,
        };
        self.send(node, frame);
    }

    fn close(&mut self, id: &AttemptId, node: &str, report: Report) {
        if !self.withhold(id, node, &report) {
            self.set(id, node, State::Closed(report.outcome()), report);
        }
    }

    /// The one place where an attempt changes state.
    fn set(&mut self, id: &AttemptId, node: &str, state: State, report: Report) {
        let Some(job) = self.jobs.get_mut(id) else {
            return;
        };
        let was_finished = job.is_finished();
        let Some((attempt, before)) = job.set(node, state) else {
            return;
        };
        let late = matches!(before, State::Lost(_)) && state.outcome() != Outcome::Uncertain;
        self.effects.push(Effect::Save(Box::new(Saved {
            id: id.clone(),
            attempt,
            report,
            late,
            progress: Vec::new(),
        })));
        if job.is_finished() && !was_finished && id.step == 0 {
            self.effects.push(Effect::SaveFinished {
                job: id.job.clone(),
                at_ms: self.now_ms,
            });
        }
        if job.open.is_empty() {
            self.jobs.remove(id);
        }
        self.index(id, node, before, state);
    }

    /// Keeps a node's queue and its set of sent jobs in step with their attempts.
    fn index(&mut self, id: &AttemptId, node: &str, before: State, after: State) {
        match before {
            State::Queued { .. } => self.station(node).queue.retain(|queued| queued != id),
            State::Sent(_) | State::Lost(_) => drop(self.station(node).sent.remove(id)),
            State::Held | State::Closed(_) => {}
        }
        match after {
            State::Queued { .. } => self.station(node).queue.push(id.clone()),
            State::Sent(_) | State::Lost(_) => drop(self.station(node).sent.insert(id.clone())),
            State::Held | State::Closed(_) => {}
        }
    }

    fn station(&mut self, node: &str) -> &mut Station {
        let away = Reach::Offline {
            since_ms: self.now_ms,
            expected_until_ms: 0,
        };
        self.stations
            .entry(node.to_owned())
            .or_insert_with(|| Station::new(away))
    }

    fn start_permit(&self, attempt: &AttemptId, node: &str) -> Option<StartPermit> {
        match self.jobs.get(attempt)?.state(node)? {
            State::Sent(start_permit) | State::Lost(start_permit) => Some(start_permit),
            _ => None,
        }
    }

    fn phase(&self, id: &AttemptId, node: &str) -> &str {
        self.jobs
            .get(id)
            .and_then(|job| job.phases.get(node))
            .map_or("sent", String::as_str)
    }

    fn send(&mut self, node: &str, frame: Frame) {
        self.effects.push(Effect::Send {
            node: node.to_owned(),
            frame,
        });
    }
}

fn offline(waited_ms: u64) -> Report {
    let why = match waited_ms {
        0 => "the node is offline; --wait-online queues a job for it".to_owned(),
        _ => format!(
            "the node did not come online within {}",
            rough(Duration::from_millis(waited_ms))
        ),
    };
    Report::because(Outcome::Undelivered, ErrorCode::Offline, why)
}

fn too_busy() -> Report {
    Report::because(
        Outcome::Undelivered,
        ErrorCode::Busy,
        "the node stayed busy with other jobs; `drover jobs` shows them",
    )
}

#[cfg(test)]
mod tests;
