//! One end of a stream that outlasts the connections which carry it.

use std::{collections::VecDeque, time::Duration};

use drover_proto::{
    limits::{MAX_FRAME_BYTES, STREAM_WINDOW_BYTES},
    v1::{Flow, Problem, flow::Part},
};
use futures_util::{Stream, stream};
use tokio::{sync::watch, time::timeout};

use crate::out_of_turn;

/// What keeping a part costs beside its bytes, so that a window bounds small parts too.
const PART_OVERHEAD: usize = size_of::<Flow>();
/// How often in each window the other end is asked to say what it has taken.
const CONFIRMS_PER_WINDOW: usize = 4;

#[derive(Clone)]
pub struct Tether(watch::Sender<State>);

#[derive(Default)]
struct State {
    window: usize,
    /// Sent, and not known to have been taken.
    kept: Queue,
    unconfirmed_bytes: usize,
    /// Heard, and not yet taken.
    inbox: Queue,
    /// What the other end is waiting to be told has been taken.
    owed: u64,
    /// The number of the latest carrier, and whether it still carries.
    carrier: (u64, bool),
    closed: Option<Problem>,
}

#[derive(Default)]
struct Queue {
    frames: VecDeque<Flow>,
    /// The number of the first frame.
    first: u64,
    bytes: usize,
}

impl Queue {
    fn next_number(&self) -> u64 {
        self.first + self.frames.len() as u64
    }

    fn push(&mut self, frame: Flow) {
        self.bytes += cost(&frame);
        self.frames.push_back(frame);
    }

    fn pop(&mut self) -> Option<Flow> {
        let frame = self.frames.pop_front()?;
        (self.first, self.bytes) = (self.first + 1, self.bytes - cost(&frame));
        Some(frame)
    }
}

fn cost(frame: &Flow) -> usize {
    frame.part.as_ref().map_or(0, Part::encoded_len) + PART_OVERHEAD
}

impl Tether {
    /// `window` is how much may be on its way, at most [`STREAM_WINDOW_BYTES`].
    pub fn new(window: usize) -> Self {
        Self(watch::Sender::new(State {
            window,
            ..State::default()
        }))
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) -> Result<(), Problem> {
        let mut changes = self.0.subscribe();
        let state = changes
            .wait_for(|state| state.closed.is_some() || holds(state))
            .await;
        state
            .ok()
            .and_then(|state| state.closed.clone())
            .map_or(Ok(()), Err)
    }

    pub fn has_room(&self) -> bool {
        self.0.borrow().has_room()
    }

    pub async fn room(&self) -> Result<(), Problem> {
        self.until(State::has_room).await
    }

    /// Resolves once fewer than `count` parts are on their way.
    pub async fn keeps_fewer_than(&self, count: usize) -> Result<(), Problem> {
        self.until(|state| state.kept.frames.len() < count).await
    }

    pub async fn send(&self, part: Part) -> Result<(), Problem> {
        self.room().await.map(|()| self.push(part))
    }

    /// Sends without waiting for room, so the caller must have seen that there is some, or have
    /// little to say.
    pub fn push(&self, part: Part) {
        self.0.send_modify(|state| {
            let is_last = matches!(part, Part::End(_) | Part::Failure(_) | Part::Receipt(_));
            let mut frame = Flow {
                number: state.kept.next_number(),
                part: Some(part),
                ..Flow::default()
            };
            state.unconfirmed_bytes += cost(&frame);
            if is_last || state.unconfirmed_bytes >= state.window / CONFIRMS_PER_WINDOW {
                (frame.confirm, state.unconfirmed_bytes) = (true, 0);
            }
            state.kept.push(frame);
        });
    }

    /// After a part that ends a conversation: resolves once the other end has taken everything.
    pub async fn delivered(&self) -> Result<(), Problem> {
        self.until(|state| state.kept.frames.is_empty()).await
    }

    /// Loses nothing if it is dropped.
    pub async fn take(&self) -> Result<Part, Problem> {
        loop {
            self.until(|state| !state.inbox.frames.is_empty()).await?;
            if let Some(part) = self.try_take() {
                return Ok(part);
            }
        }
    }

    pub fn try_take(&self) -> Option<Part> {
        let mut part = None;
        self.0.send_if_modified(|state| {
            let Some(frame) = state.inbox.pop() else {
                return false;
            };
            part = frame.part;
            if frame.confirm {
                state.owed = state.inbox.first;
            }
            frame.confirm
        });
        part
    }

    /// Fails every wait at this end, now and later. The first reason stays.
    pub fn close(&self, why: Problem) {
        self.0
            .send_modify(|state| state.closed = state.closed.take().or(Some(why)));
    }

    pub async fn closed(&self) -> Problem {
        self.until(|_| false).await.err().unwrap_or_default()
    }

    pub fn check(&self) -> Result<(), Problem> {
        self.0.borrow().closed.clone().map_or(Ok(()), Err)
    }

    pub fn is_carried(&self) -> bool {
        self.0.borrow().carrier.1
    }

    /// Resolves once it is carried, or is not, as asked.
    pub async fn until_carried(&self, carried: bool) {
        drop(
            self.0
                .subscribe()
                .wait_for(|state| state.carrier.1 == carried)
                .await,
        );
    }

    /// Resolves once nothing has carried it for `patience`.
    pub async fn abandoned(&self, patience: Duration) {
        loop {
            self.until_carried(false).await;
            if timeout(patience, self.until_carried(true)).await.is_err() {
                return;
            }
        }
    }

    /// Takes the place of any earlier carrier.
    pub fn carrier(&self) -> Carrier {
        let mut number = 0;
        self.0.send_modify(|state| {
            number = state.carrier.0 + 1;
            state.carrier = (number, true);
        });
        Carrier {
            tether: self.clone(),
            number,
        }
    }
}

impl State {
    fn has_room(&self) -> bool {
        self.kept.bytes < self.window
    }

    fn hear(&mut self, frame: Flow) -> Result<(), Problem> {
        if let Some(refusal) = frame.refusal {
            return Err(refusal);
        }
        while self.kept.first < frame.taken {
            self.kept.pop().ok_or_else(out_of_turn)?;
        }
        if frame.part.is_none() || frame.number < self.inbox.next_number() {
            return Ok(());
        }
        if frame.number > self.inbox.next_number()
            || self.inbox.bytes > 2 * STREAM_WINDOW_BYTES + MAX_FRAME_BYTES
        {
            return Err(out_of_turn());
        }
        self.inbox.push(frame);
        Ok(())
    }
}

/// One connection's turn at carrying a tether. Dropping it ends its outgoing frames.
pub struct Carrier {
    tether: Tether,
    number: u64,
}

impl Carrier {
    /// A frame that cannot be right, or a refusal, closes the tether.
    pub fn hear(&self, frame: Flow) -> Result<(), Problem> {
        let mut heard = Ok(());
        self.tether.0.send_modify(|state| heard = state.hear(frame));
        heard.inspect_err(|problem| self.tether.close(problem.clone()))
    }

    /// A greeting that names `session`, all that is still kept, and then whatever is sent.
    pub fn frames(&self, session: u64) -> impl Stream<Item = Flow> + Send + use<> {
        let cursor = Cursor {
            carrier: self.number,
            session,
            next: 0,
            told: None,
        };
        stream::unfold(
            (self.tether.0.subscribe(), cursor),
            |(mut changes, mut cursor)| async move {
                loop {
                    let next = cursor.advance(&changes.borrow_and_update())?;
                    match next {
                        Some(frame) => return Some((frame, (changes, cursor))),
                        None => changes.changed().await.ok()?,
                    }
                }
            },
        )
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.tether
            .0
            .send_modify(|state| state.carrier.1 &= state.carrier.0 != self.number);
    }
}

/// What one carrier has sent so far.
struct Cursor {
    carrier: u64,
    session: u64,
    next: u64,
    told: Option<u64>,
}

impl Cursor {
    /// `None` once its turn is over, and `Some(None)` while there is nothing to say.
    fn advance(&mut self, state: &State) -> Option<Option<Flow>> {
        if state.carrier != (self.carrier, true) {
            return None;
        }
        self.next = self.next.max(state.kept.first);
        let frame = match (
            self.told,
            state
                .kept
                .frames
                .get((self.next - state.kept.first) as usize),
        ) {
            (None, _) => Flow {
                session: self.session,
                ..Flow::default()
            },
            (_, Some(frame)) => {
                self.next += 1;
                frame.clone()
            }
            (Some(told), None) if told < state.owed => Flow::default(),
            _ => return Some(None),
        };
        self.told = Some(state.inbox.first);
        Some(Some(Flow {
            taken: state.inbox.first,
            ..frame
        }))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt, stream::BoxStream};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    struct End {
        tether: Tether,
        carrier: Carrier,
        frames: BoxStream<'static, Flow>,
        sent: u64,
        taken: u64,
    }

    impl End {
        fn new() -> Self {
            let tether = Tether::new(5 * PART_OVERHEAD);
            let carrier = tether.carrier();
            Self {
                frames: carrier.frames(1).boxed(),
                carrier,
                tether,
                sent: 0,
                taken: 0,
            }
        }

        fn take(&mut self) {
            if let Some(part) = self.tether.try_take() {
                assert_eq!(part, Part::Begin(self.taken));
                self.taken += 1;
            }
        }

        fn next(&mut self) -> Option<Flow> {
            self.frames.next().now_or_never().flatten()
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn parts_arrive_once_and_in_order_wherever_the_stream_breaks(steps in prop::collection::vec((0..2usize, 0..10u8), 0..300)) {
            let mut ends = [End::new(), End::new()];
            for (which, step) in steps {
                match step {
                    0..3 if ends[which].tether.has_room() => {
                        ends[which].tether.push(Part::Begin(ends[which].sent));
                        ends[which].sent += 1;
                    }
                    3..7 => ends[which].next().into_iter().for_each(|frame| ends[1 - which].carrier.hear(frame).unwrap()),
                    7..9 => ends[which].take(),
                    9 => for end in &mut ends {
                        drop(end.next());
                        end.carrier = end.tether.carrier();
                        end.frames = end.carrier.frames(1).boxed();
                    },
                    _ => {}
                }
            }
            for which in [0, 1].repeat(20) {
                ends[which].next().into_iter().for_each(|frame| ends[1 - which].carrier.hear(frame).unwrap());
                ends[which].take();
            }
            prop_assert_eq!([ends[0].taken, ends[1].taken], [ends[1].sent, ends[0].sent]);
            prop_assert!(ends.iter().all(|end| end.tether.has_room()));
        }
    }

    #[test]
    fn a_gap_or_a_claim_to_have_taken_too_much_closes_it() {
        for frame in [
            Flow {
                number: 1,
                part: Some(Part::Begin(0)),
                ..Flow::default()
            },
            Flow {
                taken: 1,
                ..Flow::default()
            },
        ] {
            let end = End::new();
            assert!(end.carrier.hear(frame).is_err() && end.tether.check().is_err());
        }
    }
}
