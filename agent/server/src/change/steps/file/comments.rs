//! Which parts of a file are comments, in any of the usual styles of configuration files.
//!
//! Taking a setting for a comment only makes an edit ask for more text, so that is the side on
//! which this errs.

use memchr::memmem;

/// These begin a comment after a space, or at the start of a line.
const TO_LINE_END: [&[u8]; 3] = [b"#", b"//", b"-- "];
const BLOCKS: [(&[u8], &[u8]); 2] = [(b"/*", b"*/"), (b"<!--", b"-->")];

/// Answers for places that are asked about from first to last, so that a file is read only once.
pub(crate) struct Comments<'a> {
    text: &'a [u8],
    /// All before this has been read.
    read: usize,
    /// Where the last comment ended.
    end: usize,
    /// For each kind of block, whether the rest of the text may still close one.
    can_close: [bool; 2],
}

impl<'a> Comments<'a> {
    pub(crate) fn of(text: &'a [u8]) -> Self {
        Self {
            text,
            read: 0,
            end: 0,
            can_close: [true; 2],
        }
    }

    /// Whether a comment has begun before this place, and has not ended.
    pub(crate) fn cover(&mut self, place: usize) -> bool {
        while self.read < place {
            match self.length_of_comment_at(self.read) {
                Some(length) => {
                    self.end = self.read + length;
                    self.read = self.end;
                }
                None => self.read += 1,
            }
        }
        place < self.end
    }

    fn length_of_comment_at(&mut self, start: usize) -> Option<usize> {
        let (before, rest) = self.text.split_at(start);
        let before = before.strip_prefix("\u{feff}".as_bytes()).unwrap_or(before);
        let is_apart = before.last().is_none_or(u8::is_ascii_whitespace);
        if !is_apart || start == 0 && rest.starts_with(b"#!") {
            return None;
        }
        for ((open, close), can_close) in BLOCKS.iter().zip(&mut self.can_close) {
            if *can_close && rest.starts_with(open) {
                match memmem::find(rest, close) {
                    Some(at) => return Some(at + close.len()),
                    None => *can_close = false,
                }
            }
        }
        let is_comment =
            rest.starts_with(b";") || TO_LINE_END.iter().any(|mark| rest.starts_with(mark));
        is_comment.then(|| memchr::memchr(b'\n', rest).unwrap_or(rest.len()))
    }
}
