//! Finds a secret that a line shows whole although it was not written in one piece: after a typing mistake has been
//! rubbed out, or between quotes that the prompt draws again after each key.

use super::{
    Masker, Span,
    joined::{BACKSPACE, control_bytes},
};

/// A line is held back until it ends, or until it is this long. Its older half then goes on.
const MAX_LINE_BYTES: usize = 2048;

/// Where the part of the text starts that may yet be corrected.
pub(super) fn open_from(text: &[u8]) -> usize {
    match text.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1) {
        start if text.len() - start > MAX_LINE_BYTES => text.len() - MAX_LINE_BYTES / 2,
        start => start,
    }
}

/// Each span reaches from a secret's first byte to its last, and so takes in what was rubbed out.
pub(super) fn find(masker: &Masker, text: &[u8]) -> Vec<Span> {
    let (mut spans, mut line) = (Vec::new(), Line::default());
    for (at, is_control) in control_bytes(text).enumerate() {
        match text[at..] {
            [b'\n', ..] => spans.extend(std::mem::take(&mut line).secrets(masker)),
            // Neither part of readline's way to make the cursor wrap is text.
            [b'\r', ..] | [b' ', b'\r', ..] => {}
            [BACKSPACE, ..] => spans.extend(line.step_back(masker, 1)),
            _ if is_control => spans.extend(line.step_back(masker, columns_left(&text[at..]))),
            _ => line.push(text[at], at),
        }
    }
    spans.extend(line.secrets(masker));
    spans
}

/// How far the control sequence with which the text starts moves the cursor to the left.
fn columns_left(text: &[u8]) -> usize {
    let Some(rest) = text.strip_prefix(b"\x1b[") else { return 0 };
    let (number, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    if rest.starts_with(b"D") { String::from_utf8_lossy(number).parse().unwrap_or(1) } else { 0 }
}

/// What stands to the left of the cursor.
#[derive(Default)]
struct Line {
    bytes: Vec<u8>,
    /// Where each of them is in the text.
    origins: Vec<usize>,
    has_stepped_back: bool,
    /// How many of them have been searched, or need not be.
    searched: usize,
}

impl Line {
    fn push(&mut self, byte: u8, origin: usize) {
        self.bytes.push(byte);
        self.origins.push(origin);
    }

    /// Returns the secrets that the line held before.
    fn step_back(&mut self, masker: &Masker, columns: usize) -> Vec<Span> {
        if columns == 0 {
            return Vec::new();
        }
        let spans = self.secrets(masker);
        let starts_character = |at: &usize| !(0x80..0xc0).contains(&self.bytes[*at]);
        let length = (0..self.bytes.len()).rev().filter(starts_character).nth(columns - 1).unwrap_or(0);
        self.bytes.truncate(length);
        self.origins.truncate(length);
        (self.has_stepped_back, self.searched) = (true, length);
        spans
    }

    /// Those that have been completed since the cursor last stepped back.
    fn secrets(&self, masker: &Masker) -> Vec<Span> {
        if !self.has_stepped_back || self.searched == self.bytes.len() {
            return Vec::new();
        }
        let from =
            self.searched.saturating_sub(masker.longest_form).max(self.bytes.len().saturating_sub(MAX_LINE_BYTES));
        let in_text = |span: Span| Span {
            start: self.origins[from + span.start],
            end: self.origins[from + span.end - 1] + 1,
            ..span
        };
        masker.find_exactly(&self.bytes[from..]).into_iter().map(in_text).collect()
    }
}
