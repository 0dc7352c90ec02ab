//! Finds a secret that is being typed at a prompt which draws its whole line again for each key, as redis-cli's does.
//! Each drawing shows one more character, and only the last holds the whole value.

use std::collections::BTreeMap;

use super::{
    Masker, Span,
    cover::MIN_PIECE_BYTES,
    joined::{BACKSPACE, control_bytes},
};

/// This much of a secret's start stays in sight.
const SHOWN_BYTES: usize = MIN_PIECE_BYTES - 1;
/// By how much one drawing can differ from the last: a character of any script, or a few quick keys.
const MAX_STEP_BYTES: usize = 4;

/// The latest drawing of each secret's start, by its first bytes.
#[derive(Default)]
pub(super) struct Typing(BTreeMap<[u8; SHOWN_BYTES], Drawing>);

struct Drawing {
    length: usize,
    is_typed: bool,
}

impl Typing {
    /// The parts of a secret that start before `end`, and that have grown or shrunk since they were last drawn. An
    /// ordinary word with which a secret starts stays in sight, since it does neither.
    pub(super) fn find(&mut self, masker: &Masker, text: &[u8], end: usize) -> Vec<Span> {
        let (mut spans, mut plain_from) = (Vec::new(), 0);
        for (at, is_control) in control_bytes(text).enumerate() {
            // A prompt ends a line that has reached the terminal's edge with a line feed and then a carriage return.
            let moves_cursor = match text[at..] {
                [b'\r', b'\n', b'\r', ..] | [b'\n', b'\r', ..] => true,
                [b'\r', b'\n', ..] => false,
                [b'\r' | BACKSPACE, ..] => true,
                _ => is_control,
            };
            if moves_cursor {
                let drawn = masker.start_of_secret(&text[..at], plain_from).filter(|span| span.start < end);
                spans.extend(drawn.filter(|span| self.is_typed(&text[span.start..span.end])));
            }
            if moves_cursor || text[at] == b'\n' {
                plain_from = at + 1;
            }
        }
        spans
    }

    fn is_typed(&mut self, drawn: &[u8]) -> bool {
        let Some(start) = drawn.first_chunk() else { return false };
        let is_typed = self.0.get(start).is_some_and(|last| match last.length.abs_diff(drawn.len()) {
            0 => last.is_typed,
            step => step <= MAX_STEP_BYTES,
        });
        self.0.insert(*start, Drawing { length: drawn.len(), is_typed });
        is_typed && drawn.len() > SHOWN_BYTES
    }
}

impl Masker {
    /// The longest ending of the text, from `earliest` on, that is a secret or the start of one.
    fn start_of_secret(&self, text: &[u8], earliest: usize) -> Option<Span> {
        (earliest.max(text.len().saturating_sub(self.longest_form))..text.len()).find_map(|start| {
            let ending = &text[start..];
            let (form, label) = self.forms.get(self.forms.partition_point(|(form, _)| form.as_bytes() < ending))?;
            form.as_bytes().starts_with(ending).then_some(Span { start, end: text.len(), label: *label })
        })
    }
}
