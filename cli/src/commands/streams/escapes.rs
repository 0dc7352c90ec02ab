//! The keys that are for Drover itself: a tilde at the start of a line, and one more.

pub(super) const HELP: &str =
    "\r\nAt the start of a line: ~. hangs up, ~d leaves the shell running, ~~ types a tilde\r\n";

#[derive(Debug, PartialEq)]
pub(super) enum Escape {
    HangUp,
    Detach,
    Help,
}

#[derive(Default, Clone, Copy)]
pub(super) enum Escapes {
    #[default]
    LineStart,
    Tilde,
    MidLine,
}

impl Escapes {
    /// What to pass on, and what was asked. Nothing after a request to leave is passed on.
    pub(super) fn read(&mut self, typed: &[u8]) -> (Vec<u8>, Option<Escape>) {
        let (mut passed, mut asked) = (Vec::with_capacity(typed.len()), None);
        for &key in typed {
            let after = if matches!(key, b'\r' | b'\n') { Self::LineStart } else { Self::MidLine };
            match (std::mem::replace(self, after), key) {
                (Self::LineStart, b'~') => *self = Self::Tilde,
                (Self::Tilde, b'.') => return (passed, Some(Escape::HangUp)),
                (Self::Tilde, b'd') => return (passed, Some(Escape::Detach)),
                (Self::Tilde, b'?') => (*self, asked) = (Self::LineStart, Some(Escape::Help)),
                (Self::Tilde, b'~') | (Self::LineStart | Self::MidLine, _) => passed.push(key),
                (Self::Tilde, _) => passed.extend([b'~', key]),
            }
        }
        (passed, asked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tilde_counts_only_at_the_start_of_a_line() {
        let mut escapes = Escapes::default();
        assert_eq!(escapes.read(b"~/bin a~.\r~~.\r~"), (b"~/bin a~.\r~.\r".to_vec(), None));
        assert_eq!(escapes.read(b".rest"), (Vec::new(), Some(Escape::HangUp)));
    }
}
