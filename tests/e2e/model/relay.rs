//! The real dispatcher, over a store that is a map.

use std::collections::{BTreeMap, BTreeSet};

use drover_core::dispatch::{
    Attempt, AttemptState, DispatchEffect, Dispatcher, Presence, Run, StepId, StepSpec, StoredStep,
    Timeline,
};
use drover_ops::operations::command::Command;
use drover_proto::{
    ids::{JobId, NodeId},
    v1::{AttemptId, Pace, node_frame, relay_frame},
};
use fastrand::Rng;

#[derive(Clone)]
pub struct Marked {
    pub frame: relay_frame::Frame,
    pub mark: Vec<u8>,
    /// Counts commits, lost ones included.
    pub place: u64,
}

/// Each job, whether it was cancelled, and its attempts by position.
type Jobs = BTreeMap<JobId, (StepSpec, bool, BTreeMap<u32, Attempt>)>;

/// What the store holds about the relay's own starts.
#[derive(Clone, Default)]
struct Past {
    runs: Vec<Run>,
    unproven_jobs: BTreeSet<JobId>,
}

pub struct Relay {
    pub dispatcher: Dispatcher,
    submitted: usize,
    unstored: Vec<StepSpec>,
    store: Jobs,
    past: Past,
    snapshot: (Jobs, Past),
    timeline: Timeline,
    commits: u64,
    welcomed: Vec<usize>,
}

impl Default for Relay {
    fn default() -> Self {
        let (dispatcher, unstored, store, past, snapshot, welcomed) = Default::default();
        let timeline = Timeline::resume(b"", Vec::new());
        Self {
            dispatcher,
            submitted: 0,
            unstored,
            store,
            past,
            snapshot,
            timeline,
            commits: 0,
            welcomed,
        }
    }
}

impl Relay {
    pub fn link(&mut self, which: usize, presence: Presence, held: Vec<AttemptId>, mark: &[u8]) {
        self.welcomed.push(which);
        self.dispatcher
            .check_mark(&node_id(which), self.timeline.judge(mark));
        self.dispatcher.linked(
            &node_id(which),
            presence,
            held.iter().map(StepId::from).collect(),
        );
    }

    pub fn take_snapshot(&mut self) {
        self.snapshot = (self.store.clone(), self.past.clone());
    }

    pub fn put_back(&mut self, now_ms: u64) {
        (self.store, self.past) = self.snapshot.clone();
        self.restart(now_ms, false);
    }

    pub fn submit(&mut self, nodes: usize, pace: Pace, wait_online_ms: u64, created_ms: u64) {
        self.submitted += 1;
        let body = Command {
            argv: vec!["true".into()],
            ..Command::default()
        }
        .to_call()
        .unwrap()
        .encode()
        .unwrap()
        .into();
        let spec = StepSpec {
            body,
            pace,
            nodes: nodes as u32,
            created_ms,
            wait_online_ms,
            ..StepSpec::new(StepId::whole_job(&format!("{:04}", self.submitted).into()))
        };
        self.unstored.push(spec.clone());
        self.dispatcher.submit(
            spec,
            (0..nodes)
                .map(|which| (node_id(which), String::new()))
                .collect(),
        );
    }

    pub fn cancel_some(&mut self, rng: &mut Rng) {
        if let Some(job) = self.store.keys().nth_back(rng.usize(..3)) {
            self.dispatcher.cancel(&StepId::whole_job(job));
        }
    }

    pub fn receive(&mut self, which: usize, frame: node_frame::Frame) {
        let node = node_id(which);
        match frame {
            node_frame::Frame::Finished(done) => self.dispatcher.finished(
                &node,
                StepId::from(&done.attempt.unwrap()),
                done.report.unwrap(),
            ),
            node_frame::Frame::Progress(progress) => self.dispatcher.progress(
                &node,
                &StepId::from(&progress.attempt.unwrap()),
                progress.phase,
            ),
            _ => unreachable!(),
        }
    }

    /// Stores the batch, and returns what may then be sent.
    pub fn commit(&mut self) -> Vec<(usize, Marked)> {
        self.store.extend(
            self.unstored
                .drain(..)
                .map(|spec| (spec.id.job.clone(), (spec, false, BTreeMap::new()))),
        );
        let (run, mark) = self.timeline.count_commit();
        self.past.runs = [self.timeline.earlier(), &[run]].concat();
        self.commits += 1;
        let welcome = |which| (which, relay_frame::Frame::Welcome(Default::default()));
        let mut frames: Vec<_> = self.welcomed.drain(..).map(welcome).collect();
        for effect in self.dispatcher.take_effects() {
            match effect {
                DispatchEffect::Save(saved) => {
                    let attempts = &mut self.store.get_mut(&saved.id.job).unwrap().2;
                    assert_eq!(saved.report.outcome(), saved.attempt.state.outcome());
                    assert!(
                        attempts
                            .values()
                            .all(|other| other.sequence < saved.attempt.sequence),
                        "a watcher would miss this"
                    );
                    let before = attempts
                        .insert(saved.attempt.position, saved.attempt)
                        .map(|before| before.state);
                    assert!(
                        !matches!(before, Some(AttemptState::Closed(_))),
                        "a final outcome was replaced"
                    );
                }
                DispatchEffect::SaveFinished { job, .. } => {
                    assert!(
                        self.store[&job]
                            .2
                            .values()
                            .all(|attempt| attempt.state.outcome().is_settled())
                    );
                }
                DispatchEffect::SaveCancelled { job } => self.store.get_mut(&job).unwrap().1 = true,
                DispatchEffect::SavePaused { .. }
                | DispatchEffect::SaveRollout { .. }
                | DispatchEffect::Phase { .. } => {
                    unreachable!()
                }
                DispatchEffect::Send { node, frame } => frames.push((node.parse().unwrap(), frame)),
            }
        }
        let marked = |frame| Marked {
            frame,
            mark: mark.to_vec(),
            place: self.commits,
        };
        frames
            .into_iter()
            .map(|(which, frame)| (which, marked(frame)))
            .collect()
    }

    /// `is_proven` says that the machine's memory shows the store to be the latest.
    pub fn restart(&mut self, now_ms: u64, is_proven: bool) {
        self.welcomed.clear();
        self.timeline = Timeline::resume(b"", self.past.runs.clone());
        self.unstored.clear();
        let jobs = self
            .store
            .values()
            .map(|(spec, cancelled, attempts)| StoredStep {
                spec: spec.clone(),
                cancelled: *cancelled,
                attempts: attempts.values().cloned().collect(),
            });
        let open = jobs.filter(|step| {
            step.attempts
                .iter()
                .any(|attempt| !matches!(attempt.state, AttemptState::Closed(_)))
        });
        self.dispatcher =
            Dispatcher::restore(now_ms, (0..super::NODES).map(node_id), open.collect());
        for (job, nodes) in self.dispatcher.open_work() {
            if !is_proven {
                self.past.unproven_jobs.insert(job.clone());
            }
            let is_proven = !self.past.unproven_jobs.contains(&job);
            self.dispatcher.inherit(job, nodes, is_proven);
        }
    }

    pub fn attempts(&self) -> impl Iterator<Item = (&str, usize, AttemptState)> {
        self.store.iter().flat_map(|(job, (.., attempts))| {
            attempts
                .values()
                .map(|attempt| (job.as_str(), attempt.position as usize, attempt.state))
        })
    }
}

pub fn node_id(which: usize) -> NodeId {
    which.to_string().into()
}
