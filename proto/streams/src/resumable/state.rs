//! The rules of a resumable stream, as a state machine without I/O: numbering, acknowledgement,
//! the window, and what a new connection must be sent again.

use drover_proto::{
    limits::{MAX_FRAME_BYTES, STREAM_WINDOW_BYTES},
    v1::{Flow, Problem, flow::Part},
};

use crate::{
    errors::protocol_error,
    window::{Item, OutOfStep, Window},
};

/// What keeping a part costs beside its bytes, so that a window bounds small parts too.
pub(super) const PART_OVERHEAD: usize = size_of::<Flow>();
/// How often in each window the other end is asked to say what it has taken.
const CONFIRMS_PER_WINDOW: usize = 4;
/// A peer that keeps to the largest window never gets this far ahead of the reader.
const MAX_INBOX_BYTES: usize = 2 * STREAM_WINDOW_BYTES + MAX_FRAME_BYTES;

#[derive(Default)]
pub(super) struct State {
    window: usize,
    /// These have been sent, and are not known to have been taken.
    unacknowledged: Window<Flow>,
    /// How much has been sent since the other end was last asked to confirm.
    unconfirmed_bytes: usize,
    /// These have arrived, and have not been taken.
    inbox: Window<Flow>,
    /// The other end is waiting to be told that this many parts have been taken.
    confirmation_owed: u64,
    /// The number of the latest carrier.
    carrier: u64,
    pub is_carried: bool,
    pub closed: Option<Problem>,
}

impl Item for Flow {
    fn length(&self) -> u64 {
        1
    }

    fn cost(&self) -> usize {
        self.part.as_ref().map_or(0, Part::encoded_len) + PART_OVERHEAD
    }

    /// A part is either wholly new or wholly repeated.
    fn skip(&mut self, _: u64) {}
}

/// What one carrier has sent so far.
pub(super) struct Cursor {
    carrier: u64,
    session: u64,
    next: u64,
    /// How many parts it has reported as taken. This is `None` until its greeting has been sent.
    reported: Option<u64>,
}

impl Cursor {
    pub(super) fn new(carrier: u64, session: u64) -> Self {
        Self {
            carrier,
            session,
            next: 0,
            reported: None,
        }
    }
}

impl State {
    pub(super) fn new(window: usize) -> Self {
        Self {
            window,
            ..Self::default()
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.unacknowledged.bytes() < self.window
    }

    pub(super) fn parts_in_flight(&self) -> usize {
        self.unacknowledged.items().len()
    }

    pub(super) fn has_arrivals(&self) -> bool {
        !self.inbox.items().is_empty()
    }

    pub(super) fn push(&mut self, part: Part) {
        let is_last = matches!(part, Part::End(_) | Part::Failure(_) | Part::Receipt(_));
        let mut frame = Flow {
            number: self.unacknowledged.end(),
            part: Some(part),
            ..Flow::default()
        };
        self.unconfirmed_bytes += frame.cost();
        if is_last || self.unconfirmed_bytes >= self.window / CONFIRMS_PER_WINDOW {
            frame.confirm = true;
            self.unconfirmed_bytes = 0;
        }
        self.unacknowledged.push(frame);
    }

    /// Takes the oldest frame that has arrived.
    pub(super) fn take(&mut self) -> Option<Flow> {
        let frame = self.inbox.pop()?;
        if frame.confirm {
            self.confirmation_owed = self.inbox.start();
        }
        Some(frame)
    }

    pub(super) fn receive(&mut self, frame: Flow) -> Result<(), Problem> {
        if let Some(refusal) = frame.refusal {
            return Err(refusal);
        }
        self.unacknowledged
            .acknowledge(frame.taken)
            .map_err(|OutOfStep| protocol_error())?;
        if frame.part.is_none() {
            return Ok(());
        }
        self.inbox
            .receive(frame.number, frame, MAX_INBOX_BYTES)
            .map_err(|OutOfStep| protocol_error())
    }

    /// Returns the number of a new carrier, which takes the place of any earlier one.
    pub(super) fn attach(&mut self) -> u64 {
        self.carrier += 1;
        self.is_carried = true;
        self.carrier
    }

    pub(super) fn detach(&mut self, carrier: u64) {
        if self.carrier == carrier {
            self.is_carried = false;
        }
    }

    /// Whether the cursor's carrier still carries the stream.
    pub(super) fn is_current(&self, cursor: &Cursor) -> bool {
        self.is_carried && self.carrier == cursor.carrier
    }

    /// The next frame for a carrier to send, or `None` while there is nothing to say.
    pub(super) fn next_frame(&self, cursor: &mut Cursor) -> Option<Flow> {
        let sent = &self.unacknowledged;
        cursor.next = cursor.next.max(sent.start());
        let unsent = sent.items().get((cursor.next - sent.start()) as usize);
        let mut frame = match (cursor.reported, unsent) {
            (None, _) => Flow {
                session: cursor.session,
                ..Flow::default()
            },
            (_, Some(frame)) => {
                cursor.next += 1;
                frame.clone()
            }
            (Some(reported), None) if reported < self.confirmation_owed => Flow::default(),
            _ => return None,
        };
        frame.taken = self.inbox.start();
        cursor.reported = Some(frame.taken);
        Some(frame)
    }
}
