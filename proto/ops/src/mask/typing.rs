//! Finds a secret that is being typed at a prompt which draws its whole line again for each key, as
//! redis-cli's does. Each drawing shows one more character, and only the last holds the whole
//! value.

use std::collections::BTreeMap;

use super::{
    Masker, Span,
    joined::{BACKSPACE, control_bytes},
    pieces::MIN_PIECE_BYTES,
};

/// This much of a secret's start stays in sight.
const SHOWN_BYTES: usize = MIN_PIECE_BYTES - 1;
/// By how much one drawing can differ from the last: a character of any script, or a few quick
/// keys.
const MAX_STEP_BYTES: usize = 4;

/// The latest drawing of each secret's start, by its first bytes.
#[derive(Default)]
pub(super) struct Typing(BTreeMap<[u8; SHOWN_BYTES], Drawing>);

struct Drawing {
    length: usize,
    /// What followed it, such as a closing quote. Typing leaves that as it is.
    rest: Vec<u8>,
    is_typed: bool,
}

impl Typing {
    /// The parts of a secret that start before `end`, and that have grown or shrunk since they were
    /// last drawn. An ordinary word with which a secret starts stays in sight, since it does
    /// neither.
    pub(super) fn find(&mut self, masker: &Masker, text: &[u8], end: usize) -> Vec<Span> {
        let mut spans = Vec::new();
        let mut plain_from = 0;
        for (at, is_control) in control_bytes(text).enumerate() {
            // A prompt ends a line that has reached the terminal's edge with a line feed and then a
            // carriage return.
            let moves_cursor = match text[at..] {
                [b'\r', b'\n', b'\r', ..] | [b'\n', b'\r', ..] => true,
                [b'\r', b'\n', ..] => false,
                [b'\r' | BACKSPACE, ..] => true,
                _ => is_control,
            };
            if moves_cursor {
                for span in masker.starts_of_secrets(&text[..at], plain_from) {
                    if span.start < end
                        && self.is_typed(&text[span.start..span.end], &text[span.end..at])
                    {
                        spans.push(span);
                    }
                }
            }
            if moves_cursor || text[at] == b'\n' {
                plain_from = at + 1;
            }
        }
        spans
    }

    fn is_typed(&mut self, drawn: &[u8], rest: &[u8]) -> bool {
        let Some(start) = drawn.first_chunk() else {
            return false;
        };
        let is_typed = self.0.get(start).is_some_and(|last| {
            let step = last.length.abs_diff(drawn.len());
            // Once typing has begun, a mistake may change the rest.
            step <= MAX_STEP_BYTES && (last.is_typed || step > 0 && last.rest == rest)
        });
        self.0.insert(
            *start,
            Drawing {
                length: drawn.len(),
                rest: rest.to_vec(),
                is_typed,
            },
        );
        is_typed && drawn.len() > SHOWN_BYTES
    }
}

impl Masker {
    /// Each part of the text, from `start` on, that is a secret or the start of one.
    fn starts_of_secrets(&self, text: &[u8], mut start: usize) -> Vec<Span> {
        let mut spans = Vec::new();
        while start < text.len() {
            let span_to = |end| {
                self.first_starting_with(&text[start..end])
                    .map(|(_, label)| Span { start, end, label })
            };
            let longest = (start + SHOWN_BYTES..=text.len()).map_while(span_to).last();
            start = longest.map_or(start + 1, |span| span.end);
            spans.extend(longest);
        }
        spans
    }
}
