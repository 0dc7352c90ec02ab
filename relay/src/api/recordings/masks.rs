//! Covers the vault's secrets in a shell's output before it is recorded.

use std::collections::VecDeque;

use drover_proto::{
    mask::{Cover, Masker},
    v1::{TerminalEvent, TerminalEvents, terminal_event::Event},
};

/// Twice what a secret takes that is typed a key at a time.
const MAX_HELD_EVENTS: usize = 8192;

/// Holds back each part that ends in what may be the start of a secret. Such a part is not acknowledged either, so the
/// node sends it again after a break.
pub(super) struct Masks {
    cover: Cover,
    held: VecDeque<TerminalEvents>,
    /// As much of the held parts' output as has been covered.
    covered: VecDeque<u8>,
}

fn texts(part: &mut TerminalEvents) -> impl Iterator<Item = &mut String> {
    part.events.iter_mut().filter_map(|event| match &mut event.event {
        Some(Event::Output(text)) => Some(text),
        _ => None,
    })
}

impl Masks {
    pub(super) fn new(is_resumed: bool) -> Self {
        Self { cover: Cover::new(is_resumed), held: VecDeque::new(), covered: VecDeque::new() }
    }

    pub(super) fn held_parts(&self) -> u64 {
        self.held.len() as u64
    }

    pub(super) fn push(&mut self, masker: &Masker, mut part: TerminalEvents) {
        let output: String = texts(&mut part).map(|text| text.as_str()).collect();
        self.covered.extend(self.cover.push(masker, output.as_bytes()));
        self.held.push_back(part);
        // Only a node that pads a secret's start with endless resizes or empty parts gets this far.
        if self.held.iter().map(|part| part.events.len().max(1)).sum::<usize>() > MAX_HELD_EVENTS {
            self.covered.extend(self.cover.cut(masker));
        }
    }

    pub(super) fn finish(&mut self, masker: &Masker) {
        self.covered.extend(self.cover.finish(masker));
    }

    /// The events of the next part, once all of its output has been covered.
    pub(super) fn pop(&mut self) -> Option<Vec<TerminalEvent>> {
        let mut part =
            self.held.pop_front_if(|part| texts(part).map(|it| it.len()).sum::<usize>() <= self.covered.len())?;
        for text in texts(&mut part) {
            let covered: Vec<u8> = self.covered.drain(..text.len()).collect();
            *text = String::from_utf8_lossy(&covered).into_owned();
        }
        Some(part.events)
    }
}
