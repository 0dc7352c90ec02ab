//! Masks with one asterisk for each byte, for output whose readers find their place in it by
//! offset.

use super::{
    Masker, Stream, corrections,
    joined::{Context, asterisks, control_bytes},
    pieces::MIN_PIECE_BYTES,
    typing::Typing,
};

/// What a node puts where it has cut a long text, such as a log's entry, perhaps in the middle of a
/// secret.
pub const CUT_MARK: &str = "…";

/// Masks the secrets in one unbroken stretch of output that comes in pieces.
pub struct AsteriskStream {
    stream: Stream,
    /// Nothing has come yet, and the output before this stretch is missing.
    is_after_cut: bool,
}

impl AsteriskStream {
    /// A stretch that starts after a cut may start in the middle of a secret.
    pub fn new(is_after_cut: bool) -> Self {
        Self {
            stream: Stream {
                keeps_length: true,
                ..Stream::default()
            },
            is_after_cut,
        }
    }

    /// It also finds a secret that is wrapped at any column, and so may hold back the end of a
    /// whole line. A label would not do on a terminal: it moves the cursor, and what is drawn next
    /// would overwrite something else.
    pub fn of_terminal(is_after_cut: bool) -> Self {
        let context = Context {
            is_terminal: true,
            ..Context::default()
        };
        let stream = Stream {
            keeps_length: true,
            context,
            typing: Some(Typing::default()),
            ..Stream::default()
        };
        Self {
            stream,
            is_after_cut,
        }
    }

    /// It also finds a secret that was corrected as it was typed, and so holds back each line until
    /// its end. That suits only a caller which keeps each piece's own time.
    pub fn following_corrections(mut self) -> Self {
        self.stream.follows_corrections = true;
        self
    }

    /// It holds back an ending that may yet turn out to be the start of a secret.
    pub fn push(&mut self, masker: &Masker, bytes: &[u8]) -> Vec<u8> {
        if masker.is_empty() {
            self.is_after_cut &= bytes.is_empty();
            return self.stream.push(masker, bytes).into_owned();
        }
        let mut shown = Vec::new();
        if !bytes.is_empty() && std::mem::take(&mut self.is_after_cut) {
            let length = masker.ending_that_starts(bytes);
            shown.extend(asterisks(&bytes[..length]));
            self.stream.covered = length;
        }
        let mut start = 0;
        for cut in (0..bytes.len()).filter(|at| bytes[*at..].starts_with(CUT_MARK.as_bytes())) {
            shown.extend_from_slice(&self.stream.push(masker, &bytes[start..cut]));
            shown.extend(self.cut_unless_continued(masker));
            start = cut;
        }
        shown.extend_from_slice(&self.stream.push(masker, &bytes[start..]));
        shown
    }

    /// A secret may have the mark of a cut in it.
    fn cut_unless_continued(&mut self, masker: &Masker) -> Vec<u8> {
        let may_go_on = masker
            .before_cut_marks
            .iter()
            .any(|start| self.stream.held.ends_with(start.as_bytes()));
        if may_go_on {
            Vec::new()
        } else {
            self.cut(masker)
        }
    }

    /// Gives what was held back, at the true end of the output.
    pub fn finish(&mut self, masker: &Masker) -> Vec<u8> {
        self.stream.finish(masker)
    }

    /// Gives what was held back, where the output goes on and is missing.
    pub fn cut(&mut self, masker: &Masker) -> Vec<u8> {
        let held = &self.stream.held;
        let mut limit = held.len();
        if self.stream.follows_corrections
            && let Some(start) = corrections::find(masker, held).unfinished_from
        {
            limit = start;
        }
        let mut shown = self.stream.release_settled(masker, limit);
        let visible = control_bytes(&self.stream.held)
            .filter(|is_control| !is_control)
            .count();
        let rest = self.finish(masker);
        if visible >= MIN_PIECE_BYTES {
            shown.extend(asterisks(&rest));
        } else {
            shown.extend(rest);
        }
        shown
    }
}

impl Masker {
    /// Does what [`Self::text`] does, for a text whose start or end may have been cut off.
    pub fn cut_text(&self, text: &str) -> String {
        let text = self.text(text);
        if !text.contains(CUT_MARK) {
            return text;
        }
        let rest = text.strip_prefix(CUT_MARK).unwrap_or(&text);
        let mark = &text[..text.len() - rest.len()];
        let mut stream = AsteriskStream::new(!mark.is_empty());
        let mut shown = mark.as_bytes().to_vec();
        shown.extend(stream.push(self, rest.as_bytes()));
        shown.extend(stream.finish(self));
        String::from_utf8_lossy(&shown).into_owned()
    }

    /// The length of the longest ending of a secret with which the bytes start.
    fn ending_that_starts(&self, bytes: &[u8]) -> usize {
        let mut longest = 0;
        for (form, _) in &self.forms {
            let endings = (0..form.len()).map(|start| &form.as_bytes()[start..]);
            let found = endings
                .take_while(|ending| ending.len() >= MIN_PIECE_BYTES)
                .find(|ending| bytes.starts_with(ending));
            longest = longest.max(found.map_or(0, <[u8]>::len));
        }
        longest
    }
}
