//! The relay's dispatcher and the nodes' ledgers, joined by a network that drops, repeats and
//! reorders, while either side crashes or is put back to a snapshot. What the relay records is held
//! against what really ran.

mod node;
mod relay;
mod rights;

use std::collections::{BTreeMap, BTreeSet};

use drover_core::dispatch::{AttemptState, START_WINDOW};
use drover_proto::{
    time::millis,
    v1::{Outcome, Pace, node_frame},
};
use fastrand::Rng;
use node::Node;
use relay::{Marked, Relay, node_id};

const NODES: usize = 3;
const SEEDS: u64 = 600;
const STEPS: usize = 300;

enum Message {
    ToNode(usize, Marked),
    ToRelay(usize, Box<node_frame::Frame>),
}

struct World {
    rng: Rng,
    now_ms: u64,
    relay: Relay,
    nodes: Vec<Node>,
    linked: BTreeSet<usize>,
    network: Vec<Message>,
    /// When each attempt was first stored as sent, by job and node.
    sent_at: BTreeMap<(String, usize), u64>,
    /// Whether the relay's machine boots, and its store is put back, in this history.
    has_snapshots: bool,
}

impl World {
    fn step(&mut self) {
        let which = self.rng.usize(..NODES);
        match self.rng.u32(..100) {
            0..8 => self.submit(),
            8..10 => self.relay.cancel_some(&mut self.rng),
            10..60 => self.deliver_some(),
            60..72 => self.nodes[which].end_a_command(&mut self.rng),
            72..84 => self.link(which),
            84..87 => self.unlink(which),
            87..89 => self.nodes[which].obey_owner(&mut self.rng),
            89..91 => self.restart_relay(),
            91..93 => self.restart_node(which),
            93 if self.has_snapshots => self.relay.take_snapshot(),
            94 if self.has_snapshots => self.put_relay_back(),
            roll => self.pass([10, 1000, 20_000, 70_000][roll as usize % 4]),
        }
        // A crash may also come between deciding and storing, or between storing and acting.
        match self.rng.u32(..100) {
            0 => self.restart_relay(),
            1 => {
                self.relay.commit();
                self.restart_relay();
            }
            2 => self.restart_node(which),
            3 => {
                self.nodes[which].write();
                self.restart_node(which);
            }
            _ => {}
        }
        self.settle();
    }

    fn submit(&mut self) {
        let pace = Pace {
            concurrency: self.rng.u32(..3),
            batch_nodes: self.rng.u32(..3),
            max_failures: self.rng.bool().then(|| self.rng.u32(..2)),
            ..Pace::default()
        };
        self.relay.submit(
            self.rng.usize(1..=NODES),
            pace,
            [0, 30_000][self.rng.usize(..2)],
            self.now_ms,
        );
    }

    fn deliver_some(&mut self) {
        if self.network.is_empty() {
            return;
        }
        let message = self
            .network
            .swap_remove(self.rng.usize(..self.network.len()));
        let fate = self.rng.u32(..10);
        if fate != 0 {
            self.deliver(&message);
        }
        if fate > 7 {
            self.network.push(message);
        }
    }

    fn deliver(&mut self, message: &Message) {
        match message {
            Message::ToNode(which, frame) => self.nodes[*which].receive(frame.clone(), self.now_ms),
            Message::ToRelay(which, frame) if self.linked.contains(which) => {
                self.relay.receive(*which, (**frame).clone())
            }
            Message::ToRelay(..) => {}
        }
    }

    fn link(&mut self, which: usize) {
        let (mut presence, held, mark) = self.nodes[which].hello(self.now_ms);
        presence.clock_ms = presence.clock_ms.saturating_sub(self.rng.u64(..3000));
        self.linked.insert(which);
        self.relay.link(which, presence, held, &mark);
    }

    fn unlink(&mut self, which: usize) {
        if self.linked.remove(&which) {
            let grace = if self.rng.bool() {
                Default::default()
            } else {
                drover_core::dispatch::RELINK_GRACE
            };
            self.relay.dispatcher.unlinked(&node_id(which), grace);
        }
    }

    fn restart_relay(&mut self) {
        self.linked.clear();
        self.relay
            .restart(self.now_ms, !self.has_snapshots || self.rng.bool());
    }

    /// Only the nodes can tell, since the machine boots from the snapshot.
    fn put_relay_back(&mut self) {
        self.linked.clear();
        self.network.clear();
        self.relay.put_back(self.now_ms);
        self.sent_at
            .retain(|(job, which), _| self.nodes[*which].runs.contains_key(job));
    }

    fn restart_node(&mut self, which: usize) {
        self.nodes[which].restart(&mut self.rng, self.now_ms);
        if self.rng.bool() {
            self.unlink(which);
        }
    }

    fn pass(&mut self, ms: u64) {
        self.now_ms += ms;
        self.relay.dispatcher.set_time(self.now_ms);
        self.relay.dispatcher.tick();
        self.nodes
            .iter_mut()
            .for_each(|node| node.expire(self.now_ms));
    }

    /// Each side stores, then acts.
    fn settle(&mut self) {
        self.network.extend(
            self.relay
                .commit()
                .into_iter()
                .map(|(which, frame)| Message::ToNode(which, frame)),
        );
        for (which, node) in self.nodes.iter_mut().enumerate() {
            self.network.extend(
                node.act(self.now_ms)
                    .into_iter()
                    .map(|frame| Message::ToRelay(which, Box::new(frame))),
            );
        }
        self.check();
    }

    fn check(&mut self) {
        for (job, which, state) in self.relay.attempts() {
            let run = self.nodes[which].runs.get(job);
            if let AttemptState::Sent(_) = state {
                self.sent_at
                    .entry((job.to_owned(), which))
                    .or_insert(self.now_ms);
            }
            if let Some(run) = run {
                let sent_at = self
                    .sent_at
                    .get(&(job.to_owned(), which))
                    .expect("it ran without being stored as sent");
                assert!(
                    run.started_ms <= sent_at + millis(START_WINDOW),
                    "{job} started late"
                );
            }
            match state.outcome() {
                Outcome::Waiting
                    if self
                        .relay
                        .dispatcher
                        .is_unconfirmed(&job.into(), &node_id(which)) => {}
                Outcome::Waiting | Outcome::Refused | Outcome::Undelivered | Outcome::Skipped => {
                    assert!(run.is_none(), "{job} ran on {which}, yet is {state:?}");
                }
                Outcome::Running => {}
                Outcome::Uncertain => {
                    let excused = matches!(state, AttemptState::Lost(_))
                        || self.nodes[which].has_lost_track
                        || self.has_snapshots;
                    assert!(excused, "{job} is uncertain on a node that lost nothing");
                }
                outcome => assert_eq!(
                    run.and_then(|run| run.ended),
                    Some(outcome),
                    "{job} on {which}"
                ),
            }
        }
    }

    /// Once the faults stop, every attempt gets its final outcome and the nodes let go of it.
    fn heal(&mut self) {
        for _ in 0..STEPS {
            if self
                .relay
                .attempts()
                .all(|(.., state)| matches!(state, AttemptState::Closed(_)))
                && self.nodes.iter().all(Node::is_idle)
            {
                return;
            }
            for which in 0..NODES {
                self.nodes[which].end_a_command(&mut self.rng);
                self.link(which);
                self.settle();
            }
            while let Some(message) = self.network.pop() {
                self.deliver(&message);
                self.settle();
            }
        }
        panic!("some attempt never got an outcome");
    }
}

#[test]
fn nothing_runs_twice_or_late_and_no_outcome_is_wrong() {
    let mut seen = BTreeSet::new();
    for seed in 0..SEEDS {
        let nodes = (0..NODES).map(|which| Node::new(which == 0)).collect();
        let (relay, linked, network, sent_at) = Default::default();
        let (rng, has_snapshots) = (Rng::with_seed(seed), seed % 2 == 1);
        let mut world = World {
            rng,
            now_ms: 0,
            relay,
            nodes,
            linked,
            network,
            sent_at,
            has_snapshots,
        };
        let history = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            (0..STEPS).for_each(|_| world.step());
            world.heal();
        }));
        assert!(history.is_ok(), "with seed {seed}");
        seen.extend(
            world
                .relay
                .attempts()
                .map(|(.., state)| state.outcome().name()),
        );
    }
    let expected = [
        "cancelled",
        "failed",
        "refused",
        "skipped",
        "succeeded",
        "uncertain",
        "undelivered",
    ];
    assert_eq!(
        Vec::from_iter(seen),
        expected,
        "the histories must reach every outcome"
    );
}
