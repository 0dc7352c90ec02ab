//! The keys that are for Drover itself: a tilde at the start of a line, and what follows it.

use std::time::Duration;

pub(super) const HELP: &str = "\r\nAt the start of a line: ~. hangs up, ~d and Enter leaves the \
                               shell running, ~~ types a tilde\r\n";

/// A terminal puts these around pasted text if the program in the shell has asked for that.
const PASTE_START: &[u8; 6] = b"\x1b[200~";
const PASTE_END: &[u8; 6] = b"\x1b[201~";
/// Without those marks, a paste shows only in that its bytes come together. Keys can come together
/// too, over a slow link or from a script, so a piece of one of these still counts as typed.
const TYPED_TOGETHER: [&[u8]; 4] = [b"\r~.", b"\r~d\r", b"\r~?", b"\r~~"];
/// What comes this soon after a paste is more of it.
const PASTE_GAP: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq)]
pub(super) enum Escape {
    HangUp,
    Detach,
    Help,
}

#[derive(Default, Clone, Copy)]
enum Position {
    #[default]
    LineStart,
    /// `~` has been held back.
    Tilde,
    /// `~d` has been held back. It needs Enter, because it is also the start of `~deploy/`.
    TildeD,
    MidLine,
}

#[derive(Default)]
pub(super) struct Escapes {
    position: Position,
    /// The latest bytes, since a mark can be split over two reads.
    latest: [u8; PASTE_START.len()],
    is_between_marks: bool,
    was_paste: bool,
}

impl Escapes {
    /// Takes one read from the terminal, and how long it was waited for. Gives what to pass on, and
    /// what was asked.
    pub(super) fn read(&mut self, input: &[u8], waited: Duration) -> (Vec<u8>, Option<Escape>) {
        let continues_paste = self.is_between_marks || self.was_paste && waited < PASTE_GAP;
        self.was_paste = continues_paste || !could_be_typed(input);
        let mut passed = Vec::with_capacity(input.len());
        let mut asked = None;
        for &key in input {
            self.watch_for_marks(key);
            if self.was_paste {
                self.pass(key, &mut passed);
                continue;
            }
            match (self.position, key) {
                (Position::LineStart, b'~') => self.position = Position::Tilde,
                (Position::Tilde, b'd') => self.position = Position::TildeD,
                (Position::Tilde, b'.') => return (passed, Some(Escape::HangUp)),
                (Position::TildeD, b'\r' | b'\n') => return (passed, Some(Escape::Detach)),
                (Position::Tilde, b'?') => {
                    (self.position, asked) = (Position::LineStart, Some(Escape::Help))
                }
                (Position::Tilde, b'~') => {
                    passed.push(b'~');
                    self.position = Position::MidLine;
                }
                _ => self.pass(key, &mut passed),
            }
        }
        (passed, asked)
    }

    /// Passes on what was held back, and then `key`.
    fn pass(&mut self, key: u8, passed: &mut Vec<u8>) {
        match self.position {
            Position::Tilde => passed.push(b'~'),
            Position::TildeD => passed.extend(b"~d"),
            Position::LineStart | Position::MidLine => {}
        }
        passed.push(key);
        self.position = if matches!(key, b'\r' | b'\n') {
            Position::LineStart
        } else {
            Position::MidLine
        };
    }

    fn watch_for_marks(&mut self, key: u8) {
        self.latest.rotate_left(1);
        self.latest[PASTE_START.len() - 1] = key;
        if self.latest == *PASTE_START {
            self.is_between_marks = true;
        } else if self.latest == *PASTE_END {
            self.is_between_marks = false;
        }
    }
}

fn could_be_typed(input: &[u8]) -> bool {
    input.len() <= 1
        || TYPED_TOGETHER
            .iter()
            .any(|keys| keys.windows(input.len()).any(|piece| piece == input))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAUSE: Duration = Duration::from_secs(1);

    /// What is passed on of these reads, and the first thing that they ask for.
    fn feed<'a>(
        reads: impl IntoIterator<Item = &'a [u8]>,
        waited: Duration,
    ) -> (Vec<u8>, Option<Escape>) {
        let mut escapes = Escapes::default();
        let mut all = Vec::new();
        for input in reads {
            let (passed, asked) = escapes.read(input, waited);
            all.extend(passed);
            if asked.is_some() {
                return (all, asked);
            }
        }
        (all, None)
    }

    #[test]
    fn a_typed_tilde_counts_only_at_the_start_of_a_line() {
        let typed = |keys: &[u8]| feed(keys.chunks(1), PAUSE);
        assert_eq!(
            typed(b"~/bin a~.\r~~.\r~."),
            (b"~/bin a~.\r~.\r".to_vec(), Some(Escape::HangUp))
        );
        assert_eq!(
            typed(b"~deploy/run\r~d\r"),
            (b"~deploy/run\r".to_vec(), Some(Escape::Detach))
        );
    }

    #[test]
    fn a_paste_passes_whole_wherever_it_is_split() {
        let text = b"cat <<E\r~.\r~d\r~~\r~?\rE\r~.";
        for cut in 2..text.len() {
            assert_eq!(
                feed([&text[..cut], &text[cut..]], Duration::ZERO),
                (text.to_vec(), None)
            );
        }
        let marked = [&PASTE_START[..], text, PASTE_END].concat();
        for size in 1..marked.len() {
            assert_eq!(feed(marked.chunks(size), PAUSE), (marked.clone(), None));
            let then_typed = marked.chunks(size).chain([&b"\r~."[..]]);
            assert_eq!(feed(then_typed, PAUSE).1, Some(Escape::HangUp));
        }
    }
}
