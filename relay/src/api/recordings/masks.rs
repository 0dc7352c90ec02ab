//! Covers the vault's secrets in a shell's output, before it is recorded and again before it is replayed.

use std::collections::VecDeque;

use drover_proto::{
    mask::{Cover, Masker},
    v1::{TerminalEvents, terminal_event::Event},
};

/// Twice what a secret takes that is typed a key at a time.
const MAX_HELD_EVENTS: usize = 8192;

/// A stretch of a recording that is passed on whole.
pub(super) trait Part {
    fn texts(&mut self) -> impl Iterator<Item = &mut String>;
    fn event_count(&self) -> usize;
}

/// Holds back each part that ends in an unfinished line, or in what may be the start of a secret. Such a part from a node is not acknowledged
/// either, so the node sends it again after a break.
pub(super) struct Masks<P = TerminalEvents> {
    cover: Cover,
    held: VecDeque<P>,
    /// As much of the held parts' output as has been covered.
    covered: VecDeque<u8>,
}

impl Part for TerminalEvents {
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.events.iter_mut().filter_map(|event| match &mut event.event {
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
        let cover = Cover::of_terminal(is_resumed).following_corrections();
        Self { cover, held: VecDeque::new(), covered: VecDeque::new() }
    }

    pub(super) fn held_parts(&self) -> u64 {
        self.held.len() as u64
    }

    pub(super) fn push(&mut self, masker: &Masker, mut part: P) {
        let output: String = part.texts().map(|text| text.as_str()).collect();
        self.covered.extend(self.cover.push(masker, output.as_bytes()));
        self.held.push_back(part);
        // Only a node that pads a secret's start with endless resizes or empty parts gets this far.
        if self.held.iter().map(|part| part.event_count().max(1)).sum::<usize>() > MAX_HELD_EVENTS {
            self.covered.extend(self.cover.cut(masker));
        }
    }

    pub(super) fn finish(&mut self, masker: &Masker) {
        self.covered.extend(self.cover.finish(masker));
    }

    /// The next part, once all of its output has been covered.
    pub(super) fn pop(&mut self) -> Option<P> {
        let mut part =
            self.held.pop_front_if(|part| part.texts().map(|it| it.len()).sum::<usize>() <= self.covered.len())?;
        for text in part.texts() {
            let covered: Vec<u8> = self.covered.drain(..text.len()).collect();
            *text = String::from_utf8_lossy(&covered).into_owned();
        }
        Some(part)
    }
}
