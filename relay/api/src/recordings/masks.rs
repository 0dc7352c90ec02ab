//! Covers the vault's secrets in a shell's output, before it is recorded and again before it is
//! replayed.

use std::collections::VecDeque;

use drover_ops::mask::{AsteriskStream, Masker};
use drover_proto::v1::{TerminalEvents, terminal_event::Event};

/// This is twice what a secret takes that is typed a key at a time.
const MAX_HELD_EVENTS: usize = 8192;
/// Output that always ends in a secret must still be recorded.
const MAX_WAITING_PARTS: usize = 256;
const MAX_WAITING_BYTES: usize = 64 << 10;

/// A stretch of a recording that is passed on whole.
pub(super) trait Part {
    fn texts(&mut self) -> impl Iterator<Item = &mut String>;
    fn event_count(&self) -> usize;
}

/// Holds back each part that ends in an unfinished line, or in what may be the start of a secret.
/// Such a part from a node is not acknowledged either, so the node sends it again after a break.
pub(super) struct Masks<P = TerminalEvents> {
    cover: AsteriskStream,
    held: VecDeque<P>,
    /// As much of the held parts' output as has been covered.
    covered: VecDeque<u8>,
    /// How many of the held parts may go on.
    ready: usize,
}

impl Part for TerminalEvents {
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.events
            .iter_mut()
            .filter_map(|event| match &mut event.event {
                Some(Event::Output(text)) => Some(text),
                _ => None,
            })
    }

    fn event_count(&self) -> usize {
        self.events.len()
    }
}

impl<P: Part> Masks<P> {
    pub(super) fn new(is_resumed: bool) -> Self {
        let cover = AsteriskStream::of_terminal(is_resumed).following_corrections();
        Self {
            cover,
            held: VecDeque::new(),
            covered: VecDeque::new(),
            ready: 0,
        }
    }

    pub(super) fn held_parts(&self) -> u64 {
        self.held.len() as u64
    }

    pub(super) fn push(&mut self, masker: &Masker, mut part: P) {
        let output: String = part.texts().map(|text| text.as_str()).collect();
        self.covered
            .extend(self.cover.push(masker, output.as_bytes()));
        self.held.push_back(part);
        // Only a node that pads a secret's start with endless resizes or empty parts gets this far.
        if self
            .held
            .iter()
            .map(|part| part.event_count().max(1))
            .sum::<usize>()
            > MAX_HELD_EVENTS
        {
            self.cut(masker);
        }
    }

    /// Lets the held parts go on, although what follows them is missing.
    pub(super) fn cut(&mut self, masker: &Masker) {
        self.covered.extend(self.cover.cut(masker));
    }

    pub(super) fn finish(&mut self, masker: &Masker) {
        self.covered.extend(self.cover.finish(masker));
    }

    /// The next part, once all of its output has been covered.
    pub(super) fn pop(&mut self) -> Option<P> {
        if self.ready == 0 {
            self.ready = self.count_ready();
        }
        self.ready = self.ready.checked_sub(1)?;
        let mut part = self.held.pop_front()?;
        for text in part.texts() {
            let covered: Vec<u8> = self.covered.drain(..text.len()).collect();
            *text = String::from_utf8_lossy(&covered).into_owned();
        }
        Some(part)
    }

    /// Covered parts do not go on if they may end within a secret. After a break the node would
    /// send the rest of it again, and that alone would not be known for one.
    fn count_ready(&mut self) -> usize {
        let mut ready = 0;
        let mut end = 0;
        let covered = &*self.covered.make_contiguous();
        for (index, part) in self.held.iter_mut().enumerate() {
            let output: String = part.texts().map(|text| text.as_str()).collect();
            end += output.len();
            if end > covered.len() {
                break;
            }
            let last_line = output.rsplit('\n').next().unwrap_or_default().as_bytes();
            let is_overdue = index >= MAX_WAITING_PARTS || end > MAX_WAITING_BYTES;
            if end == covered.len() || covered[..end].ends_with(last_line) || is_overdue {
                ready = index + 1;
            }
        }
        ready
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::TerminalEvent;

    use super::*;

    #[test]
    fn the_start_of_a_secret_is_not_taken_without_its_end() {
        let masker = Masker::new([("s3cr3t-v4lue", String::new())]);
        let mut masks = Masks::new(false);
        let mut taken_after = |text: &str| {
            let event = TerminalEvent {
                at_us: 0,
                event: Some(Event::Output(text.to_owned())),
            };
            masks.push(
                &masker,
                TerminalEvents {
                    events: vec![event],
                },
            );
            let parts = std::iter::from_fn(|| masks.pop());
            parts
                .map(|mut part| part.texts().map(|text| text.as_str()).collect::<String>())
                .collect::<String>()
        };
        assert_eq!(taken_after("$ s3cX\x08r3t"), "");
        assert_eq!(taken_after("-v4lue\r\n$ "), "");
        assert_eq!(taken_after("ok\r\n"), "$ ****\x08*********\r\n$ ok\r\n");
    }
}
