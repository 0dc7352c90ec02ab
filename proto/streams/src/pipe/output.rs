//! What is kept of a command's output: the start of each stream, and a window on its end.

use std::collections::VecDeque;

use drover_proto::{
    limits::{KEPT_OUTPUT_BYTES, LIVE_OUTPUT_BYTES, PIECE_BYTES},
    v1::{Captured, Data},
};

const HEAD_BYTES: usize = KEPT_OUTPUT_BYTES / 2;

#[derive(Default)]
pub struct Output {
    head: Vec<u8>,
    window: VecDeque<u8>,
    written: u64,
}

impl Output {
    pub fn written(&self) -> u64 {
        self.written
    }

    /// `bytes` may be at most one piece.
    pub fn push(&mut self, bytes: &[u8]) {
        self.head
            .extend(&bytes[..bytes.len().min(HEAD_BYTES - self.head.len())]);
        self.window
            .drain(..(self.window.len() + bytes.len()).saturating_sub(LIVE_OUTPUT_BYTES));
        self.window.reserve_exact(
            (self.window.len() + bytes.len()).next_power_of_two() - self.window.len(),
        );
        self.window.extend(bytes);
        self.written += bytes.len() as u64;
    }

    /// Gives the next piece for a reader at `offset`. One that has fallen out of the window
    /// rejoins near the end, where it has the most time before it falls out again.
    pub fn piece(&self, offset: u64) -> Option<Data> {
        let window_start = self.written - self.window.len() as u64;
        if offset < window_start && offset < self.head.len() as u64 {
            let bytes = self.head[offset as usize..].chunks(PIECE_BYTES).next()?;
            return Some(Data {
                offset,
                bytes: bytes.to_vec().into(),
            });
        }
        let offset = if offset < window_start {
            self.written - HEAD_BYTES as u64
        } else {
            offset
        };
        let bytes = self.copy((offset - window_start) as usize, PIECE_BYTES);
        (!bytes.is_empty()).then(|| Data {
            offset,
            bytes: bytes.into(),
        })
    }

    fn copy(&self, from: usize, at_most: usize) -> Vec<u8> {
        let (front, back) = self.window.as_slices();
        let within = |part: &[u8], skipped: usize| {
            let clamp = |at: usize| at.saturating_sub(skipped).min(part.len());
            clamp(from)..clamp(from.saturating_add(at_most))
        };
        [&front[within(front, 0)], &back[within(back, front.len())]].concat()
    }

    fn keep(&self, budget: usize) -> Captured {
        if self.written <= budget as u64 {
            return Captured {
                head: self.copy(0, budget).into(),
                ..Captured::default()
            };
        }
        let head = budget / 2;
        let tail = budget - head;
        Captured {
            head: self.head[..head].to_vec().into(),
            omitted: self.written - budget as u64,
            tail: self.copy(self.window.len() - tail, tail).into(),
        }
    }
}

/// Gives what history keeps. Each stream has half the budget, and whatever the other does not need.
pub fn for_history(streams: &[Output; 2]) -> [Captured; 2] {
    let needs = |stream: &Output| stream.written.min(KEPT_OUTPUT_BYTES as u64 / 2) as usize;
    [0, 1].map(|which| streams[which].keep(KEPT_OUTPUT_BYTES - needs(&streams[1 - which])))
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
        (0..=250)
            .collect::<Vec<u8>>()
            .repeat(LIVE_OUTPUT_BYTES * 2 / 251)
    });

    fn output(length: usize, step: usize) -> Output {
        let mut output = Output::default();
        for chunk in TEXT[..length].chunks(step) {
            output.push(chunk);
        }
        output
    }

    fn length() -> impl Strategy<Value = usize> {
        prop_oneof![
            0..3usize,
            131_070..131_075usize,
            262_142..262_147usize,
            0..400_000usize,
            0..TEXT.len()
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn history_is_the_true_head_and_tail_and_fills_its_budget(lengths in [length(), length()], step in 5000..PIECE_BYTES) {
            let kept = for_history(&lengths.map(|length| output(length, step)));
            for (stream, length) in kept.iter().zip(lengths) {
                prop_assert_eq!(stream.written(), length as u64);
                prop_assert!(TEXT.starts_with(&stream.head) && TEXT[..length].ends_with(&stream.tail));
            }
            let size: usize = kept.iter().map(|stream| stream.head.len() + stream.tail.len()).sum();
            prop_assert_eq!(size, KEPT_OUTPUT_BYTES.min(lengths[0] + lengths[1]));
        }

        #[test]
        fn a_reader_gets_true_bytes_to_the_end_and_misses_none_within_the_window(length in length(), step in 5000..PIECE_BYTES) {
            let output = output(length, step);
            prop_assert!(output.window.capacity() <= LIVE_OUTPUT_BYTES);
            let (mut offset, mut missed) = (0, 0);
            while let Some(piece) = output.piece(offset) {
                prop_assert!(TEXT[piece.offset as usize..].starts_with(&piece.bytes));
                missed += piece.offset - offset;
                offset = piece.offset + piece.bytes.len() as u64;
            }
            prop_assert_eq!(offset, length as u64);
            prop_assert_eq!(missed > 0, length > LIVE_OUTPUT_BYTES + HEAD_BYTES);
        }
    }
}
