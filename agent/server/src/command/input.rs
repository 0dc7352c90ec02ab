//! A raw command's input, which may arrive twice when its reader reconnects.

use std::collections::VecDeque;

use bytes::Bytes;
use drover_proto::{
    limits::{PIECE_BYTES, PIPE_WINDOW_BYTES},
    v1::Data,
};

#[derive(Default)]
pub(crate) struct Input {
    queue: VecDeque<Bytes>,
    received: u64,
    /// How much the command has been given.
    pub taken: u64,
    /// How long the input is, once its reader has said so.
    pub end: Option<u64>,
}

impl Input {
    /// Returns false if the reader has skipped bytes or overrun its window.
    pub(crate) fn receive(&mut self, data: &Data) -> bool {
        let Some(repeated) = self.received.checked_sub(data.offset) else {
            return false;
        };
        let fresh = data
            .bytes
            .slice(repeated.min(data.bytes.len() as u64) as usize..);
        if self.received + fresh.len() as u64 - self.taken
            > (PIPE_WINDOW_BYTES + PIECE_BYTES) as u64
        {
            return false;
        }
        self.received += fresh.len() as u64;
        if !fresh.is_empty() {
            self.queue.push_back(fresh);
        }
        true
    }

    /// The piece that the command is to be given next.
    pub(crate) fn next(&self) -> Option<&Bytes> {
        self.queue.front()
    }

    /// Call it once the command has been given the [next](Self::next) piece.
    pub(crate) fn advance(&mut self) {
        if let Some(piece) = self.queue.pop_front() {
            self.taken += piece.len() as u64;
        }
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.end == Some(self.taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        assert_eq!(input.queue.make_contiguous().concat(), b"abcde");
    }
}
