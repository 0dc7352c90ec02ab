//! A limit on how many tokens the YAML scanner reads.
//!
//! Counting the parser's events is not enough. A `[…]` or `{…}` could turn out to be a key, so the
//! scanner keeps all of its tokens, at over a hundred bytes each, before the parser gives the first
//! event for it.

use std::cell::Cell;

use saphyr_parser::{Input, StrInput};

/// Far more than the longest plan needs. A file's content is one token, whatever its size.
pub(super) const MAX_TOKENS: usize = 100_000;

#[derive(Default)]
pub(super) struct TokenCount(Cell<usize>);

impl TokenCount {
    pub(super) fn is_over_limit(&self) -> bool {
        self.0.get() > MAX_TOKENS
    }
}

/// A text that seems to end once the scanner has taken too many tokens from it.
pub(super) struct CountedInput<'a> {
    text: StrInput<'a>,
    tokens: &'a TokenCount,
}

impl<'a> CountedInput<'a> {
    pub(super) fn new(text: &'a str, tokens: &'a TokenCount) -> Self {
        Self {
            text: StrInput::new(text),
            tokens,
        }
    }
}

impl Input for CountedInput<'_> {
    /// The scanner has no hook for tokens, but it asks for a byte order mark once before each, and
    /// nowhere else. A test fails if a new version stops doing that.
    fn next_char_is(&self, wanted: char) -> bool {
        if wanted == '\u{feff}' {
            self.tokens.0.set(self.tokens.0.get() + 1);
        }
        self.text.next_char_is(wanted)
    }

    fn next_is_z(&self) -> bool {
        self.tokens.is_over_limit() || self.text.next_is_z()
    }

    fn lookahead(&mut self, count: usize) {
        self.text.lookahead(count);
    }

    fn buflen(&self) -> usize {
        self.text.buflen()
    }

    fn bufmaxlen(&self) -> usize {
        self.text.bufmaxlen()
    }

    fn raw_read_ch(&mut self) -> char {
        self.text.raw_read_ch()
    }

    fn raw_read_non_breakz_ch(&mut self) -> Option<char> {
        self.text.raw_read_non_breakz_ch()
    }

    fn skip(&mut self) {
        self.text.skip();
    }

    fn skip_n(&mut self, count: usize) {
        self.text.skip_n(count);
    }

    fn peek(&self) -> char {
        self.text.peek()
    }

    fn peek_nth(&self, n: usize) -> char {
        self.text.peek_nth(n)
    }

    fn peek_opt(&self) -> Option<char> {
        self.text.peek_opt()
    }
}
