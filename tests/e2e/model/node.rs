//! The real ledger, over a journal that is a list and commands that are entries in a map.

use std::collections::{BTreeMap, BTreeSet};

use drover_core::dispatch::Presence;
use drover_proto::v1::{AttemptId, Kind, Outcome, Progress, Report, node_frame, relay_frame};
use drover_runtime::{
    journal::{Mode, Opened, Record},
    ledger::{Effect, Ledger, NodePolicy},
};
use fastrand::Rng;

use super::relay::Marked;

const POLICY: NodePolicy = NodePolicy {
    lookup: drover_ops::operations::lookup_on_server,
    kind: Kind::Server,
    read_only: false,
    capacity: 2,
};

/// The truth about one command.
pub struct Run {
    pub started_ms: u64,
    pub ended: Option<Outcome>,
    cancelled: bool,
    /// Its supervisor died with the machine.
    lost: bool,
}

pub struct Node {
    ledger: Ledger,
    me: Opened,
    booted_ms: u64,
    /// The place of the latest mark among all that were given. A real link keeps them in order.
    marks_seen: u64,
    journal: Vec<Record>,
    /// How many records would survive a power cut.
    synced: usize,
    effects: Vec<Effect>,
    /// Commands whose end the present process is waiting for.
    awaited: BTreeSet<String>,
    /// Only its agent is ever killed, between steps, so it has no excuse for `uncertain`.
    sheltered: bool,
    pub has_lost_track: bool,
    pub runs: BTreeMap<String, Run>,
}

impl Node {
    pub fn new(sheltered: bool) -> Self {
        let me = Opened {
            process: 1,
            place: 1,
        };
        let (journal, effects, awaited, runs) = Default::default();
        let ledger = Ledger::open(me, POLICY, []);
        let mut node = Self {
            ledger,
            me,
            booted_ms: 0,
            marks_seen: 0,
            journal,
            synced: 0,
            effects,
            awaited,
            sheltered,
            has_lost_track: false,
            runs,
        };
        node.write();
        node
    }

    fn clock_ms(&self, now_ms: u64) -> u64 {
        now_ms - self.booted_ms
    }

    pub fn hello(&self, now_ms: u64) -> (Presence, Vec<AttemptId>, Vec<u8>) {
        let presence = Presence {
            process: self.me.process,
            capacity: POLICY.capacity,
            clock_ms: self.clock_ms(now_ms),
        };
        (
            presence,
            self.ledger.held().cloned().collect(),
            self.ledger.relay_mark().into(),
        )
    }

    pub fn is_idle(&self) -> bool {
        self.ledger
            .held()
            .chain(self.ledger.running())
            .next()
            .is_none()
    }

    pub fn receive(&mut self, Marked { frame, mark, place }: Marked, now_ms: u64) {
        if place >= self.marks_seen {
            self.marks_seen = place;
            self.ledger.set_relay_mark(&mark);
        }
        match frame {
            relay_frame::Frame::Welcome(_) => {}
            relay_frame::Frame::Offer(offer) => self.ledger.offer(offer, self.clock_ms(now_ms)),
            relay_frame::Frame::Ask(ask) => self.ledger.ask(ask),
            relay_frame::Frame::Ack(id) => self.ledger.acknowledge(&id),
            _ => unreachable!(),
        }
    }

    pub fn expire(&mut self, now_ms: u64) {
        self.ledger.expire(self.clock_ms(now_ms));
    }

    pub fn obey_owner(&mut self, rng: &mut Rng) {
        self.ledger
            .set_mode([Mode::Active, Mode::Active, Mode::Paused, Mode::Stopped][rng.usize(..4)]);
    }

    pub fn end_a_command(&mut self, rng: &mut Rng) {
        let Some(job) = rng.choice(&self.awaited).cloned() else {
            return;
        };
        self.awaited.remove(&job);
        let own_end = if rng.u8(..4) == 0 {
            Outcome::Failed
        } else {
            Outcome::Succeeded
        };
        let run = self.runs.get_mut(&job).filter(|run| !run.lost);
        let outcome = run.map(|run| {
            *run.ended.get_or_insert(if run.cancelled {
                Outcome::Cancelled
            } else {
                own_end
            })
        });
        self.ledger
            .recovered(&AttemptId { job, step: 0 }, outcome.map(Report::of));
    }

    pub fn write(&mut self) {
        let changes = self.ledger.take_changes();
        self.journal.extend(changes.records);
        if self.journal.len() > 120 {
            self.journal = self.ledger.snapshot();
            self.synced = self.journal.len();
        } else if changes.durable {
            self.synced = self.journal.len();
        }
        self.effects.extend(changes.effects);
    }

    pub fn act(&mut self, now_ms: u64) -> Vec<node_frame::Frame> {
        self.write();
        let mut frames = Vec::new();
        for effect in std::mem::take(&mut self.effects) {
            match effect {
                Effect::Start(id, ..) => {
                    let run = Run {
                        started_ms: now_ms,
                        ended: None,
                        cancelled: false,
                        lost: false,
                    };
                    assert!(
                        self.runs.insert(id.job.clone(), run).is_none(),
                        "{id} ran twice"
                    );
                    self.awaited.insert(id.job);
                }
                Effect::Recover(id) => drop(self.awaited.insert(id.job)),
                Effect::Cancel(id) => self
                    .runs
                    .get_mut(&id.job)
                    .into_iter()
                    .for_each(|run| run.cancelled = true),
                Effect::SayRunning(id) => frames.push(node_frame::Frame::Progress(Progress {
                    attempt: Some(id),
                    phase: "running".into(),
                })),
                Effect::SayFinished(finished) => {
                    frames.push(node_frame::Frame::Finished(*finished))
                }
            }
        }
        frames
    }

    pub fn restart(&mut self, rng: &mut Rng, now_ms: u64) {
        if self.sheltered {
            self.act(now_ms);
        } else {
            self.has_lost_track = true;
            self.suffer(rng, now_ms);
        }
        self.effects.clear();
        self.awaited.clear();
        self.me.process += 1;
        self.ledger = Ledger::open(self.me, POLICY, self.journal.clone());
        self.write();
    }

    fn suffer(&mut self, rng: &mut Rng, now_ms: u64) {
        match rng.u8(..8) {
            // A power cut loses some of what was not synced.
            0..3 => self
                .journal
                .truncate(rng.usize(self.synced..=self.journal.len())),
            // The home is put back from an older copy.
            3 => {
                self.journal.truncate(rng.usize(..=self.journal.len()));
                self.journal
                    .retain(|record| !matches!(record, Record::RelayMark(_)));
                self.me.place += 1;
            }
            _ => return,
        }
        self.booted_ms = now_ms;
        self.runs.values_mut().for_each(|run| run.lost = true);
    }
}
