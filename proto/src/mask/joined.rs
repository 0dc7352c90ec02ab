//! Base64 is often cut into lines, and a line may end in the middle of a secret.

/// The usual widths are 60, 64 and 76.
const MIN_LINE_CHARS: usize = 60;

/// Text without the line ends that follow a long run of base64.
pub(super) struct Joined {
    pub bytes: Vec<u8>,
    /// For each byte that was taken out, how many had been kept before it.
    gaps: Vec<usize>,
}

impl Joined {
    /// `run` is what [`run_after`] says of all that came before. `None` if there is no such line end.
    pub(super) fn of(text: &[u8], mut run: usize) -> Option<Self> {
        let mut joined = Self { bytes: Vec::with_capacity(text.len()), gaps: Vec::new() };
        for &byte in text {
            if run >= MIN_LINE_CHARS && matches!(byte, b'\r' | b'\n') {
                joined.gaps.push(joined.bytes.len());
            } else {
                joined.bytes.push(byte);
            }
            run = next_run(run, byte);
        }
        (!joined.gaps.is_empty()).then_some(joined)
    }

    /// Where a byte was in the original text.
    pub(super) fn origin(&self, index: usize) -> usize {
        index + self.gaps.partition_point(|kept| *kept <= index)
    }
}

/// How many characters of base64 the last line ends with, once `text` has followed a run of `run`.
pub(super) fn run_after(run: usize, text: &[u8]) -> usize {
    text.iter().fold(run, |run, byte| next_run(run, *byte))
}

fn next_run(run: usize, byte: u8) -> usize {
    match byte {
        b'\r' => run,
        b'+' | b'/' | b'-' | b'_' => run + 1,
        _ if byte.is_ascii_alphanumeric() => run + 1,
        _ => 0,
    }
}
