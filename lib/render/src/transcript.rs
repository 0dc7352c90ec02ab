//! Turns a command's output, which arrives in pieces and may have gaps, into what is printed.

use std::io;

use drover_proto::{text::inert, v1::Captured};

/// One output stream, as far as it has been shown.
pub struct Transcript {
    raw: bool,
    offset: u64,
    /// The start of a character whose other bytes have not come yet.
    partial: Vec<u8>,
    after_return: bool,
    mid_line: bool,
}

impl Transcript {
    pub fn new(raw: bool) -> Self {
        Self {
            raw,
            offset: 0,
            partial: Vec::new(),
            after_return: false,
            mid_line: false,
        }
    }

    /// Gives all that history kept, as text.
    pub fn of(captured: &Captured) -> String {
        let shown = Self::new(false)
            .finish(captured)
            .expect("only raw output can fail");
        String::from_utf8_lossy(&shown).into_owned()
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// What to print for `bytes` at `offset`. A repeat is passed over, and a gap is marked;
    /// in raw output, where no mark is possible, a gap is an error.
    pub fn add(&mut self, offset: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let gap = offset.saturating_sub(self.offset);
        let fresh = bytes
            .get(self.offset.saturating_sub(offset) as usize..)
            .unwrap_or_default();
        self.offset = self.offset.max(offset.saturating_add(bytes.len() as u64));
        if self.raw && gap > 0 {
            return Err(io::Error::other(format!(
                "the command has ended, but the last {gap} or more bytes of its output could not \
                 be fetched"
            )));
        }
        if self.raw {
            return Ok(fresh.to_vec());
        }
        let mut text = String::new();
        if gap > 0 {
            text = self.flush();
            if std::mem::take(&mut self.mid_line) {
                text.push('\n');
            }
            text += &format!("[drover: {gap} bytes cut here; --raw cuts nothing]\n");
        }
        Ok((text + &self.decode(fresh)).into_bytes())
    }

    /// What remains to be printed, given the stream as history kept it.
    pub fn finish(&mut self, captured: &Captured) -> io::Result<Vec<u8>> {
        if !self.raw
            && self.offset == 0
            && captured.omitted > 0
            && captured.omitted == captured.written()
        {
            self.offset = captured.omitted;
            return Ok(format!(
                "[drover: history has kept none of these {} bytes]\n",
                captured.omitted
            )
            .into_bytes());
        }
        let head = self.add(0, &captured.head)?;
        let tail = self.add(
            captured.written() - captured.tail.len() as u64,
            &captured.tail,
        )?;
        Ok([head, tail, self.flush().into_bytes()].concat())
    }

    fn flush(&mut self) -> String {
        self.mid_line |= !self.partial.is_empty();
        std::mem::take(&mut self.partial).escape_ascii().to_string()
    }

    fn decode(&mut self, bytes: &[u8]) -> String {
        let bytes = [&std::mem::take(&mut self.partial), bytes].concat();
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text += &self.flush();
            text += &inert(&self.with_plain_line_ends(chunk.valid()));
            self.partial = chunk.invalid().to_vec();
            self.after_return &= self.partial.is_empty();
        }
        self.mid_line = text
            .chars()
            .next_back()
            .map_or(self.mid_line, |last| last != '\n');
        text
    }

    /// A carriage return could overwrite what is on its line, so it starts a new one instead.
    fn with_plain_line_ends(&mut self, text: &str) -> String {
        let rest = text
            .strip_prefix('\n')
            .filter(|_| self.after_return)
            .unwrap_or(text);
        self.after_return = text.ends_with('\r');
        rest.replace("\r\n", "\n").replace('\r', "\n")
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::text::is_active;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn whole(bytes: &[u8]) -> Captured {
        Captured {
            head: bytes.to_vec().into(),
            ..Captured::default()
        }
    }

    #[test]
    fn bytes_that_are_not_text_are_spelled_out_and_a_cut_is_measured() {
        assert_eq!(
            Transcript::of(&whole(b"\xff\xfeok\r\n\x1b[2J\xc3")),
            "\\xff\\xfeok\n\\x1b[2J\\xc3"
        );
        let cut = Captured {
            omitted: 70,
            tail: "z\n".into(),
            ..whole(b"a")
        };
        assert_eq!(
            Transcript::of(&cut),
            "a\n[drover: 70 bytes cut here; --raw cuts nothing]\nz\n"
        );
        assert_eq!(
            Transcript::of(&cut.without_bytes()),
            "[drover: history has kept none of these 73 bytes]\n"
        );
        assert!(Transcript::new(true).finish(&cut).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn pieces_and_repeats_make_no_difference_and_nothing_active_gets_through(
            bytes in prop::collection::vec(prop::sample::select(b"a\r\n\x1b\xc2\x9b\xc3\xa9\xe2\x80\xae\xff"), 0..40),
            steps in prop::collection::vec((0..3usize, 0..6usize), 0..20),
        ) {
            let (mut transcript, mut shown) = (Transcript::new(false), Vec::new());
            for (back, length) in steps {
                let from = (transcript.offset() as usize).saturating_sub(back);
                shown.extend(transcript.add(from as u64, &bytes[from..bytes.len().min(from + length)]).unwrap());
            }
            shown.extend(transcript.finish(&whole(&bytes)).unwrap());
            let shown = String::from_utf8(shown).unwrap();
            prop_assert!(!shown.contains(|c| is_active(c) && c != '\n'));
            prop_assert_eq!(shown, Transcript::of(&whole(&bytes)));
        }
    }
}
