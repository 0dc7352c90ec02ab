//! The real dispatcher, over a store that is a map.

use std::collections::BTreeMap;

use drover_proto::{
    operations::command::Command,
    v1::{AttemptId, Pace, node_frame, relay_frame},
};
use drover_relay::dispatch::{Attempt, Dispatcher, Effect, Order, State};
use fastrand::Rng;

#[derive(Default)]
pub struct Relay {
    pub dispatcher: Dispatcher,
    submitted: usize,
    unstored: Vec<Order>,
    /// Each job, whether it was cancelled, and its attempts by position.
    store: BTreeMap<String, (Order, bool, BTreeMap<u32, Attempt>)>,
}

impl Relay {
    pub fn submit(&mut self, nodes: usize, pace: Pace, wait_online_ms: u64, created_ms: u64) {
        self.submitted += 1;
        let body =
            Command { argv: vec!["true".into()], ..Command::default() }.to_call().unwrap().encode().unwrap().into();
        let order = Order {
            id: AttemptId { job: format!("{:04}", self.submitted), step: 0 },
            body,
            pace,
            nodes: nodes as u32,
            created_ms,
            wait_online_ms,
            ..Order::default()
        };
        self.unstored.push(order.clone());
        self.dispatcher.submit(order, (0..nodes).map(|which| (which.to_string(), String::new())).collect());
    }

    pub fn cancel_some(&mut self, rng: &mut Rng) {
        if let Some(job) = self.store.keys().nth_back(rng.usize(..3)) {
            self.dispatcher.cancel(&AttemptId { job: job.clone(), step: 0 });
        }
    }

    pub fn receive(&mut self, which: usize, frame: node_frame::Frame) {
        let node = which.to_string();
        match frame {
            node_frame::Frame::Finished(done) => {
                self.dispatcher.finished(&node, done.attempt.unwrap(), done.report.unwrap())
            }
            node_frame::Frame::Progress(progress) => {
                self.dispatcher.progress(&node, &progress.attempt.unwrap(), progress.phase)
            }
            _ => unreachable!(),
        }
    }

    /// Stores the batch, and returns what may then be sent.
    pub fn commit(&mut self) -> Vec<(usize, relay_frame::Frame)> {
        self.store.extend(self.unstored.drain(..).map(|order| (order.id.job.clone(), (order, false, BTreeMap::new()))));
        let mut frames = Vec::new();
        for effect in self.dispatcher.take_effects() {
            match effect {
                Effect::Save(saved) => {
                    let attempts = &mut self.store.get_mut(&saved.id.job).unwrap().2;
                    assert_eq!(saved.report.outcome(), saved.attempt.state.outcome());
                    assert!(
                        attempts.values().all(|other| other.sequence < saved.attempt.sequence),
                        "a watcher would miss this"
                    );
                    let before = attempts.insert(saved.attempt.position, saved.attempt).map(|before| before.state);
                    assert!(!matches!(before, Some(State::Closed(_))), "a final outcome was replaced");
                }
                Effect::SaveFinished { job, .. } => {
                    assert!(self.store[&job].2.values().all(|attempt| attempt.state.outcome().is_settled()));
                }
                Effect::SaveCancelled { job } => self.store.get_mut(&job).unwrap().1 = true,
                Effect::SavePaused { .. } | Effect::SaveRollout { .. } | Effect::Phase { .. } => unreachable!(),
                Effect::Send { node, frame } => frames.push((node.parse().unwrap(), frame)),
            }
        }
        frames
    }

    pub fn restart(&mut self, now_ms: u64) {
        self.unstored.clear();
        let jobs = self.store.values().map(|(order, cancelled, attempts)| {
            (order.clone(), *cancelled, attempts.values().cloned().collect::<Vec<_>>())
        });
        let open =
            jobs.filter(|(.., attempts)| attempts.iter().any(|attempt| !matches!(attempt.state, State::Closed(_))));
        self.dispatcher = Dispatcher::restore(now_ms, (0..super::NODES).map(|which| which.to_string()), open.collect());
    }

    pub fn attempts(&self) -> impl Iterator<Item = (&str, usize, State)> {
        self.store.iter().flat_map(|(job, (.., attempts))| {
            attempts.values().map(|attempt| (job.as_str(), attempt.position as usize, attempt.state))
        })
    }
}
