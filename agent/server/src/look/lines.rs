//! Reads the lines of a file of any size in bounded memory: back from its end, or as it grows.
//!
//! A line comes without its newline. NULs are dropped, since a crash or logrotate's `copytruncate`
//! leaves runs of them in a log.

use std::{fs::File, io, os::unix::fs::FileExt};

const BLOCK_BYTES: usize = 64 << 10;
/// Only the start of a longer line is kept. This is well past what is shown of a line, so that a
/// secret which begins in that part is still whole when it is masked.
const MAX_LINE_BYTES: usize = 64 << 10;
/// How many of the last bytes that were read are checked to be still in their place.
const CHECKED_BYTES: usize = 256;

fn without_nuls(mut bytes: Vec<u8>) -> Vec<u8> {
    if memchr::memchr(0, &bytes).is_some() {
        bytes.retain(|byte| *byte != 0);
    }
    bytes
}

/// The lines before an offset, the last one first.
pub(super) struct LinesBackwards<'a> {
    file: &'a File,
    /// How many bytes at the file's start have not been read.
    unread: u64,
    /// What has been read and not given out. It is `None` once the first line has been.
    held: Option<Vec<u8>>,
}

impl<'a> LinesBackwards<'a> {
    /// The first line that it gives is what follows the last newline, and so is usually empty.
    pub(super) fn new(file: &'a File, end: u64) -> Self {
        Self {
            file,
            unread: end,
            held: Some(Vec::new()),
        }
    }

    pub(super) fn next_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(held) = &mut self.held else {
            return Ok(None);
        };
        loop {
            if let Some(newline) = memchr::memrchr(b'\n', held) {
                let mut line = held.split_off(newline + 1);
                held.truncate(newline);
                line.truncate(MAX_LINE_BYTES);
                return Ok(Some(line));
            }
            held.truncate(MAX_LINE_BYTES);
            if self.unread == 0 {
                return Ok(self.held.take());
            }
            let mut block = vec![0; self.unread.min(BLOCK_BYTES as u64) as usize];
            self.unread -= block.len() as u64;
            self.file.read_exact_at(&mut block, self.unread)?;
            *held = [&without_nuls(block)[..], held].concat();
        }
    }
}

/// The lines that are added to a file. Each is given once its newline has been written.
pub(super) struct NewLines {
    file: File,
    offset: u64,
    /// The bytes just before `offset`. If the file no longer has them, it has been truncated, even
    /// if it has grown past `offset` again.
    last_bytes: Vec<u8>,
    unfinished: Vec<u8>,
}

impl NewLines {
    /// `unfinished` is what stands between the last newline and `offset`.
    pub(super) fn new(file: File, offset: u64, unfinished: Vec<u8>) -> io::Result<Self> {
        let mut last_bytes = vec![0; offset.min(CHECKED_BYTES as u64) as usize];
        let start = offset - last_bytes.len() as u64;
        file.read_exact_at(&mut last_bytes, start)?;
        Ok(Self {
            file,
            offset,
            last_bytes,
            unfinished,
        })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    /// Reads one more block. It gives `None` at the end of what has been written so far.
    pub(super) fn read(&mut self) -> io::Result<Option<Vec<Vec<u8>>>> {
        let known = self.last_bytes.len();
        let mut block = vec![0; known + BLOCK_BYTES];
        let count = self.file.read_at(&mut block, self.offset - known as u64)?;
        block.truncate(count);
        if !block.starts_with(&self.last_bytes) {
            self.offset = 0;
            self.last_bytes.clear();
            return Ok(Some(Vec::from_iter(self.take_unfinished())));
        }
        if count == known {
            return Ok(None);
        }
        self.offset += (count - known) as u64;
        self.last_bytes = block[count.saturating_sub(CHECKED_BYTES)..].to_vec();

        let mut lines = Vec::new();
        for piece in without_nuls(block.split_off(known)).split_inclusive(|byte| *byte == b'\n') {
            self.unfinished
                .extend(piece.strip_suffix(b"\n").unwrap_or(piece));
            self.unfinished.truncate(MAX_LINE_BYTES);
            if piece.ends_with(b"\n") {
                lines.push(std::mem::take(&mut self.unfinished));
            }
        }
        Ok(Some(lines))
    }

    /// Gives a last line that will never get its newline.
    pub(super) fn take_unfinished(&mut self) -> Option<Vec<u8>> {
        Some(std::mem::take(&mut self.unfinished)).filter(|line| !line.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn drain(new: &mut NewLines) -> Vec<Vec<u8>> {
        std::iter::from_fn(|| new.read().unwrap())
            .flatten()
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 40, ..ProptestConfig::default() })]

        #[test]
        fn both_ways_give_every_line_once_wherever_they_meet(
            runs in prop::collection::vec(
                (prop::sample::select(&b"ab\0\n"[..]), prop_oneof![4 => 1..4_usize, 1 => 60_000..70_000_usize]),
                0..14,
            ),
            share in 0.0..=1.0_f64,
        ) {
            let runs = runs.iter().map(|&(byte, count)| vec![byte; if byte == b'\n' { count % 4 } else { count }]);
            let content: Vec<u8> = runs.flatten().chain(*b"\n").collect();
            let middle = (content.len() as f64 * share) as u64;
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&content).unwrap();

            let mut backwards = LinesBackwards::new(&file, middle);
            let unfinished = backwards.next_line().unwrap().unwrap();
            let mut lines: Vec<_> = std::iter::from_fn(|| backwards.next_line().unwrap()).collect();
            lines.reverse();
            lines.extend(drain(&mut NewLines::new(file, middle, unfinished).unwrap()));

            let plain = without_nuls(content);
            let expected = plain[..plain.len() - 1].split(|byte| *byte == b'\n');
            let expected: Vec<_> = expected.map(|line| &line[..line.len().min(MAX_LINE_BYTES)]).collect();
            prop_assert!(lines == expected);
        }
    }

    #[test]
    fn a_file_that_was_truncated_is_read_from_its_start_even_if_it_is_longer_now() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "one\ncut").unwrap();
        let mut new = NewLines::new(file.reopen().unwrap(), 0, Vec::new()).unwrap();
        assert_eq!(drain(&mut new), [b"one"]);
        std::fs::write(&file, "two\nsix\nten\n").unwrap();
        assert_eq!(drain(&mut new), [b"cut", b"two", b"six", b"ten"]);
    }
}
