//! Both ends of a raw command's input.

use bytes::{Buf, Bytes};
use drover_proto::{
    limits::{PIECE_BYTES, PIPE_WINDOW_BYTES},
    v1::Data,
};

use crate::window::{Item, Window};

/// A sender may start one more piece while its window has any room.
const MAX_HELD_BYTES: usize = PIPE_WINDOW_BYTES + PIECE_BYTES;

impl Item for Bytes {
    fn length(&self) -> u64 {
        self.len() as u64
    }

    fn cost(&self) -> usize {
        self.len()
    }

    fn skip(&mut self, count: u64) {
        self.advance(count as usize);
    }
}

/// The operator's end. It keeps what the command has not yet taken, in case the pipe breaks.
#[derive(Default)]
pub struct InputSender {
    unacknowledged: Window<Bytes>,
}

impl InputSender {
    /// How long the input is so far.
    pub fn length(&self) -> u64 {
        self.unacknowledged.end()
    }

    /// Whether more may be sent, given how much the command has taken.
    pub fn has_room(&self, taken: u64) -> bool {
        self.length().saturating_sub(taken) < PIPE_WINDOW_BYTES as u64
    }

    pub fn acknowledge(&mut self, taken: u64) {
        // It fails if the command has taken more than this reader has sent, which then leaves
        // nothing to keep.
        let _ = self.unacknowledged.acknowledge(taken);
    }

    /// Keeps the bytes, and returns them as they are to be sent.
    pub fn push(&mut self, bytes: Bytes) -> Data {
        let offset = self.length();
        self.unacknowledged.push(bytes.clone());
        Data { offset, bytes }
    }

    /// What a new pipe must be sent first.
    pub fn to_send_again(&self) -> Vec<Data> {
        let mut offset = self.unacknowledged.start();
        let mut pieces = Vec::new();
        for bytes in self.unacknowledged.items() {
            pieces.push(Data {
                offset,
                bytes: bytes.clone(),
            });
            offset += bytes.length();
        }
        pieces
    }
}

/// The command's end.
#[derive(Default)]
pub struct Input {
    inbox: Window<Bytes>,
    /// How long the input is, once its sender has said so.
    pub end: Option<u64>,
}

impl Input {
    /// Returns false if the sender has skipped bytes or overrun its window.
    pub fn receive(&mut self, data: &Data) -> bool {
        let end = data.offset.saturating_add(data.bytes.length());
        if end.saturating_sub(self.taken()) > MAX_HELD_BYTES as u64 {
            return false;
        }
        self.inbox
            .receive(data.offset, data.bytes.clone(), MAX_HELD_BYTES)
            .is_ok()
    }

    /// The piece that the command is to be given next.
    pub fn next(&self) -> Option<&Bytes> {
        self.inbox.items().front()
    }

    /// Call it once the command has been given the [next](Self::next) piece.
    pub fn advance(&mut self) {
        self.inbox.pop();
    }

    /// How much the command has been given.
    pub fn taken(&self) -> u64 {
        self.inbox.start()
    }

    pub fn is_at_end(&self) -> bool {
        self.end == Some(self.taken())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn take_all(input: &mut Input) -> Vec<u8> {
        let mut taken = Vec::new();
        while let Some(piece) = input.next() {
            taken.extend_from_slice(piece);
            input.advance();
        }
        taken
    }

    #[test]
    fn repeated_input_counts_once_and_a_gap_is_refused() {
        let mut input = Input::default();
        let mut receive = |offset, text: &'static str| {
            input.receive(&Data {
                offset,
                bytes: text.into(),
            })
        };
        assert!(receive(0, "abc") && receive(0, "ab") && receive(1, "bcde"));
        assert!(!receive(6, "g"));
        assert_eq!(take_all(&mut input), b"abcde");
    }

    #[test]
    fn a_sender_is_refused_only_once_it_ignores_its_window() {
        let mut sender = InputSender::default();
        let mut input = Input::default();
        let piece = Bytes::from(vec![0; PIECE_BYTES - 1]);
        while sender.has_room(0) {
            assert!(input.receive(&sender.push(piece.clone())));
        }
        assert!(!input.receive(&sender.push(piece)));
    }

    #[test]
    fn one_piece_that_would_pass_the_bound_is_refused() {
        let fits = |length| {
            Input::default().receive(&Data {
                offset: 0,
                bytes: vec![0; length].into(),
            })
        };
        assert!(fits(PIPE_WINDOW_BYTES + PIECE_BYTES));
        assert!(!fits(PIPE_WINDOW_BYTES + PIECE_BYTES + 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_command_gets_each_byte_once_however_the_pipe_breaks(steps in vec((0..5, vec(any::<u8>(), 1..9)), 0..80)) {
            let mut sender = InputSender::default();
            let mut input = Input::default();
            let mut in_flight = VecDeque::new();
            let mut typed = Vec::<u8>::new();
            let mut given = Vec::new();
            for (step, bytes) in steps {
                match step {
                    0 => {
                        typed.extend(&bytes);
                        in_flight.push_back(sender.push(bytes.into()));
                    }
                    1 => prop_assert!(in_flight.pop_front().is_none_or(|data| input.receive(&data))),
                    2 => given.extend(take_all(&mut input)),
                    3 => sender.acknowledge(input.taken()),
                    _ => in_flight = sender.to_send_again().into(),
                }
            }
            for data in in_flight {
                prop_assert!(input.receive(&data));
            }
            given.extend(take_all(&mut input));
            prop_assert_eq!(given, typed);
        }
    }
}
