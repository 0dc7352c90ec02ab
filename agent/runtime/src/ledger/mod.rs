//! The node's side of "at most once", as a state machine without I/O.
//!
//! The caller feeds it frames and results, then calls [`Ledger::take_changes`], writes the
//! records to the journal, and only then carries out the effects.

mod policy;

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode,
    v1::{Ask, AttemptId, Finished, NodeContext, Offer, Outcome, Report, StartPermit},
};
pub use policy::NodePolicy;
use policy::refusal;

use crate::journal::{Accepted, Mode, Opened, Record};

/// How many of its own past processes a journal can vouch for.
const MAX_LINEAGE: usize = 64;
/// How many acknowledged attempts are remembered for good, in case a relay that has lost its own
/// record sends one again.
const MAX_ACKNOWLEDGED: usize = 256;
/// A relay's mark is far shorter.
const MAX_MARK_BYTES: usize = 128;
/// An attempt's phase from the moment it is journalled.
pub const PHASE_RUNNING: &str = "running";

#[derive(Debug)]
pub enum Effect {
    /// If the call mutates and the records could not be made durable, call
    /// [`Ledger::finish`] with a refusal instead.
    Start(AttemptId, Call, Option<Box<NodeContext>>),
    /// An earlier process started this. Answer with [`Ledger::recovered`].
    Recover(AttemptId),
    Cancel(AttemptId),
    SayRunning(AttemptId),
    SayFinished(Box<Finished>),
}

#[derive(Default)]
pub struct Changes {
    pub records: Vec<Record>,
    /// The records must survive a power cut before the effects begin.
    pub durable: bool,
    pub effects: Vec<Effect>,
}

struct Entry {
    state: State,
    /// Until then an offer could still arrive, so the id must be remembered.
    start_by_ms: u64,
}

enum State {
    Running { mutates: bool },
    Finished { report: Box<Report>, mutates: bool },
    Acknowledged,
}

pub struct Ledger {
    me: Opened,
    policy: NodePolicy,
    mode: Mode,
    lineage: VecDeque<Opened>,
    entries: BTreeMap<AttemptId, Entry>,
    /// The oldest comes first.
    acknowledged: VecDeque<AttemptId>,
    relay_mark: Bytes,
    changes: Changes,
}

impl Ledger {
    /// Replays a journal for a new process.
    pub fn open(me: Opened, policy: NodePolicy, journal: impl IntoIterator<Item = Record>) -> Self {
        let mut ledger = Self {
            me,
            policy,
            mode: Mode::Active,
            lineage: VecDeque::new(),
            entries: BTreeMap::new(),
            acknowledged: VecDeque::new(),
            relay_mark: Bytes::new(),
            changes: Changes::default(),
        };
        for record in journal {
            ledger.replay(record);
        }
        ledger.replay(Record::Opened(me));
        ledger.changes = Changes {
            records: vec![Record::Opened(me)],
            durable: true,
            effects: ledger.running().cloned().map(Effect::Recover).collect(),
        };
        ledger.cancel_if_stopped();
        ledger
    }

    fn replay(&mut self, record: Record) {
        match record {
            Record::Accepted(Accepted { attempt, mutates }) => {
                self.restore(attempt, State::Running { mutates });
            }
            Record::Finished(finished) => {
                // A record without a report reads as `uncertain`.
                let state = State::Finished {
                    report: Box::new(finished.report.unwrap_or_default()),
                    mutates: true,
                };
                self.restore(finished.attempt.unwrap_or_default(), state);
            }
            Record::Acknowledged(attempt) => {
                self.entries.remove(&attempt);
                self.remember(attempt);
            }
            Record::RelayMark(mark) => self.relay_mark = mark,
            Record::Mode(mode) => self.mode = Mode::try_from(mode).unwrap_or(Mode::Stopped),
            Record::Opened(opened) => {
                self.lineage.push_front(opened);
                self.lineage.truncate(MAX_LINEAGE);
            }
        }
    }

    fn restore(&mut self, id: AttemptId, state: State) {
        // Offers are bound to a process, so those of an earlier one have all lapsed.
        let start_by_ms = 0;
        self.entries.insert(id, Entry { state, start_by_ms });
    }

    /// Records that rebuild the present state.
    pub fn snapshot(&self) -> Vec<Record> {
        let attempts = self
            .entries
            .iter()
            .filter_map(|(id, entry)| entry.state.record(id));
        let lineage = self.lineage.iter().rev().copied().map(Record::Opened);
        let acknowledged = self.acknowledged.iter().cloned().map(Record::Acknowledged);
        let settings = [
            Record::Mode(self.mode.into()),
            Record::RelayMark(self.relay_mark.clone()),
        ];
        lineage
            .chain(settings)
            .chain(acknowledged)
            .chain(attempts)
            .collect()
    }

    /// What to give back to the relay at the next link, so that it can tell if its store has gone
    /// back since.
    pub fn relay_mark(&self) -> Bytes {
        self.relay_mark.clone()
    }

    /// Call it before passing on the frame that brought the mark, so that the journal has the mark
    /// first.
    pub fn set_relay_mark(&mut self, mark: &[u8]) {
        if self.relay_mark != mark && mark.len() <= MAX_MARK_BYTES {
            self.relay_mark = Bytes::copy_from_slice(mark);
            self.changes
                .records
                .push(Record::RelayMark(self.relay_mark()));
        }
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn running(&self) -> impl Iterator<Item = &AttemptId> {
        self.entries
            .iter()
            .filter(|(_, entry)| matches!(entry.state, State::Running { .. }))
            .map(|(id, _)| id)
    }

    /// Attempts with a result that the relay has not acknowledged.
    pub fn held(&self) -> impl Iterator<Item = &AttemptId> {
        self.entries
            .iter()
            .filter(|(_, entry)| matches!(entry.state, State::Finished { .. }))
            .map(|(id, _)| id)
    }

    /// Returns `None` once the attempt's result has been acknowledged, or if it is not known.
    pub fn outcome(&self, id: &AttemptId) -> Option<Outcome> {
        match &self.entries.get(id)?.state {
            State::Running { .. } => Some(Outcome::Running),
            State::Finished { report, .. } => Some(report.outcome()),
            State::Acknowledged => None,
        }
    }

    pub fn knows(&self, id: &AttemptId) -> bool {
        self.entries.contains_key(id)
    }

    /// Unlike [`Self::knows`], it also counts the acknowledged attempts of which only the id is
    /// kept.
    fn has_had(&self, id: &AttemptId) -> bool {
        self.knows(id) || self.acknowledged.contains(id)
    }

    /// Refuses an attempt that it does not know yet, for a reason of the caller's.
    pub fn decline(&mut self, offer: Offer, refusal: Report) {
        let (Some(id), Some(start_permit)) = (offer.attempt, offer.start_permit) else {
            return;
        };
        if self.has_had(&id) {
            return self.repeat(&id);
        }
        let report = if start_permit.process == self.me.process {
            refusal
        } else {
            self.unknown(start_permit)
        };
        self.close_unstarted(id, start_permit, report);
    }

    pub fn set_mode(&mut self, mode: Mode) {
        self.mode = mode;
        self.changes.records.push(Record::Mode(mode.into()));
        self.changes.durable = true;
        self.cancel_if_stopped();
    }

    fn cancel_if_stopped(&mut self) {
        if self.mode == Mode::Stopped {
            let cancels: Vec<Effect> = self.running().cloned().map(Effect::Cancel).collect();
            self.changes.effects.extend(cancels);
        }
    }

    pub fn offer(&mut self, offer: Offer, clock_ms: u64) {
        let (Some(id), Some(start_permit)) = (offer.attempt, offer.start_permit) else {
            return;
        };
        if self.has_had(&id) {
            return self.repeat(&id);
        }
        if start_permit.process != self.me.process || clock_ms > start_permit.start_by_ms {
            return self.close_unstarted(id, start_permit, self.unknown(start_permit));
        }
        match self.admit(&offer.body) {
            Err(refusal) => self.close_unstarted(id, start_permit, *refusal),
            Ok(call) => {
                let state = State::Running {
                    mutates: call.mutates(),
                };
                self.changes.durable |= call.mutates();
                self.changes.records.extend(state.record(&id));
                self.entries.insert(
                    id.clone(),
                    Entry {
                        state,
                        start_by_ms: start_permit.start_by_ms,
                    },
                );
                self.changes
                    .effects
                    .push(Effect::Start(id, call, offer.node_context));
            }
        }
    }

    fn admit(&self, body: &[u8]) -> Result<Call, Box<Report>> {
        self.mode.admit()?;
        let call = Call::decode_with(body, self.policy.lookup)
            .map_err(|problem| refusal(problem.code(), &problem.message))?;
        self.policy.admit(&call)?;
        if self.running().count() >= self.policy.capacity as usize {
            return Err(refusal(
                ErrorCode::Busy,
                "the node is running as much as it may; try again when some of that has ended",
            ));
        }
        Ok(call)
    }

    pub fn ask(&mut self, ask: Ask) {
        let (Some(id), Some(start_permit)) = (ask.attempt, ask.start_permit) else {
            return;
        };
        if !self.has_had(&id) {
            return self.close_unstarted(id, start_permit, self.unknown(start_permit));
        }
        if ask.cancel && self.outcome(&id) == Some(Outcome::Running) {
            self.changes.effects.push(Effect::Cancel(id.clone()));
        }
        self.repeat(&id);
    }

    /// What it means that an attempt is not in the journal. It proves that the attempt never
    /// started only if the process that it was sent to wrote to this very journal, and the
    /// journal has lost nothing since. One that may have comes without its lineage.
    fn unknown(&self, start_permit: StartPermit) -> Report {
        if self.lineage.contains(&Opened {
            process: start_permit.process,
            place: self.me.place,
        }) {
            Report::because(
                Outcome::Undelivered,
                ErrorCode::NeverStarted,
                "it did not reach the node in time and never will start; it is safe to run again",
            )
        } else {
            Report::uncertain(
                "sent",
                ErrorCode::JournalReplaced,
                "the node has no record of it, but has booted since or lost part of its journal, \
                 so it may have run; check before running it again",
            )
        }
    }

    fn close_unstarted(&mut self, id: AttemptId, start_permit: StartPermit, report: Report) {
        let start_by_ms = if start_permit.process == self.me.process {
            start_permit.start_by_ms
        } else {
            0
        };
        self.entries.insert(
            id.clone(),
            Entry {
                state: State::Running { mutates: true },
                start_by_ms,
            },
        );
        self.finish(&id, report);
    }

    /// Says again what became of an attempt that the node has had.
    fn repeat(&mut self, id: &AttemptId) {
        let effect = match self.entries.get(id).map(|entry| &entry.state) {
            Some(State::Running { .. }) => Effect::SayRunning(id.clone()),
            Some(State::Finished { report, .. }) => {
                Effect::SayFinished(finished(id, (**report).clone()))
            }
            // A relay that still has the result ignores this. One that has lost it must not wait
            // for ever.
            Some(State::Acknowledged) | None => {
                let why = "the node has reported this before, and the relay has lost that result; \
                           check before running it again";
                Effect::SayFinished(finished(
                    id,
                    Report::uncertain("finished", ErrorCode::WentBack, why),
                ))
            }
        };
        self.changes.effects.push(effect);
    }

    pub fn finish(&mut self, id: &AttemptId, report: Report) {
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        let State::Running { mutates } = entry.state else {
            return;
        };
        entry.state = State::Finished {
            report: Box::new(report),
            mutates,
        };
        self.changes.records.extend(entry.state.record(id));
        self.repeat(id);
    }

    /// Finishes an attempt of an earlier process with what the executor could find out.
    pub fn recovered(&mut self, id: &AttemptId, report: Option<Report>) {
        let report =
            report.unwrap_or_else(|| match self.entries.get(id).map(|entry| &entry.state) {
                Some(State::Running { mutates: false }) => Report::because(
                    Outcome::Failed,
                    ErrorCode::AgentRestarted,
                    "the agent restarted before it could answer; nothing was changed, so try again",
                ),
                _ => Report::uncertain(
                    PHASE_RUNNING,
                    ErrorCode::AgentRestarted,
                    "the node or its agent restarted, and how this ended is not known; check \
                     before running it again",
                ),
            });
        self.finish(id, report);
    }

    pub fn acknowledge(&mut self, id: &AttemptId) {
        if let Some(entry) = self.entries.get_mut(id)
            && matches!(entry.state, State::Finished { .. })
        {
            entry.state = State::Acknowledged;
            self.changes.records.push(Record::Acknowledged(id.clone()));
            self.remember(id.clone());
        }
    }

    fn remember(&mut self, acknowledged: AttemptId) {
        if self.acknowledged.len() == MAX_ACKNOWLEDGED {
            self.acknowledged.pop_front();
        }
        self.acknowledged.push_back(acknowledged);
    }

    /// Forgets acknowledged attempts that can no longer be offered.
    pub fn expire(&mut self, clock_ms: u64) {
        self.entries.retain(|_, entry| {
            !matches!(entry.state, State::Acknowledged) || clock_ms <= entry.start_by_ms
        });
    }
}

impl State {
    /// The result of a mere read, often a large image, is not worth a write: after a crash it is
    /// read again. The private part of a result is never written.
    fn record(&self, id: &AttemptId) -> Option<Record> {
        match *self {
            Self::Finished {
                ref report,
                mutates: true,
            } => {
                let stored = Report {
                    private_value: String::new(),
                    ..(**report).clone()
                };
                Some(Record::Finished(finished(id, stored)))
            }
            Self::Running { mutates } | Self::Finished { mutates, .. } => {
                Some(Record::Accepted(Accepted {
                    attempt: id.clone(),
                    mutates,
                }))
            }
            Self::Acknowledged => None,
        }
    }
}

fn finished(id: &AttemptId, report: Report) -> Box<Finished> {
    Box::new(Finished {
        attempt: Some(id.clone()),
        report: Some(report),
    })
}
