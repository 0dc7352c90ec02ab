//! Joins what programs break up, perhaps in the middle of a secret. Base64 is cut into lines,
//! `grep` colours a match, and a shell or a pager wraps a line at the terminal's edge.

/// The usual widths are 60, 64 and 76.
const MIN_LINE_CHARS: usize = 60;
/// Room for a few changes of colour. Without a bound, a stream could have to hold back any amount.
const MAX_GAP_BYTES: usize = 64;
const ESCAPE: u8 = 0x1b;
pub(super) const BACKSPACE: u8 = 0x08;

/// What a stream knows of the text that it is given.
#[derive(Clone, Copy, Default)]
pub(super) struct Context {
    /// What [`run_after`] says of all that came before.
    pub base64_run: usize,
    /// It was written to a terminal, so any line end may be a wrap.
    pub is_terminal: bool,
}

/// Text without a terminal's control sequences, and without the line ends that may be wraps.
pub(super) struct Joined {
    pub bytes: Vec<u8>,
    /// For each byte that was taken out, how many had been kept before it.
    gaps: Vec<usize>,
}

impl Joined {
    /// Gives `None` if there is nothing to take out.
    pub(super) fn of(text: &[u8], context: Context) -> Option<Self> {
        let mut joined = Self {
            bytes: Vec::with_capacity(text.len()),
            gaps: Vec::new(),
        };
        let mut gap = 0;
        let mut run = context.base64_run;
        for (at, (&byte, is_control)) in text.iter().zip(control_bytes(text)).enumerate() {
            let breaks_up = is_control
                || context.is_terminal && may_be_wrap(&text[at..])
                || run >= MIN_LINE_CHARS && matches!(byte, b'\r' | b'\n');
            gap = if breaks_up { gap + 1 } else { 0 };
            if (1..=MAX_GAP_BYTES).contains(&gap) {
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

/// To make the cursor wrap, readline prints a space and a carriage return, and `less` a space and a
/// backspace.
fn may_be_wrap(text: &[u8]) -> bool {
    !text.starts_with(b" \r\n")
        && matches!(
            text,
            [b'\r' | b'\n' | BACKSPACE, ..] | [b' ', b'\r' | BACKSPACE, ..] | [b' ']
        )
}

/// For each byte, whether it is part of a control sequence as ECMA-48 has them: `ESC [`,
/// parameters, and a final byte. One that the end of the text cuts short counts too.
pub(super) fn control_bytes(text: &[u8]) -> impl Iterator<Item = bool> {
    let mut end = 0;
    (0..text.len()).map(move |at| {
        if at >= end && text[at] == ESCAPE {
            end = at + sequence_length(&text[at..]);
        }
        at < end
    })
}

fn sequence_length(text: &[u8]) -> usize {
    let [ESCAPE, b'[', rest @ ..] = text else {
        return usize::from(text.len() == 1);
    };
    let parameters = rest
        .iter()
        .take_while(|byte| (0x20..0x40).contains(*byte))
        .count();
    match rest.get(parameters) {
        None => text.len(),
        Some(0x40..0x7f) => parameters + 3,
        Some(_) => 0,
    }
}

/// They must stay when a label takes the place of a secret, so that each colour still ends.
pub(super) fn controls_in(secret: &[u8]) -> impl Iterator<Item = u8> {
    secret
        .iter()
        .zip(control_bytes(secret))
        .filter_map(|(&byte, is_control)| is_control.then_some(byte))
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

/// Line ends stay, so that what reads the output by lines still can. So do colours, so that each of
/// them still ends.
pub(super) fn asterisks(secret: &[u8]) -> impl Iterator<Item = u8> {
    let bytes = secret.iter().zip(control_bytes(secret));
    bytes.map(|(&byte, is_control)| {
        if is_control || matches!(byte, b'\r' | b'\n' | BACKSPACE) {
            byte
        } else {
            b'*'
        }
    })
}
