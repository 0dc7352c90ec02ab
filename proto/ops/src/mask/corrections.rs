//! Finds a secret that a line shows whole although it was not written in one piece: after a typing
//! mistake has been rubbed out, or between quotes that the prompt draws again after each key.
//!
//! Each line editor moves its cursor in its own way. All that they share is that the cursor steps
//! back, and that the secret then goes on where the text does.

use std::{collections::BTreeMap, mem::take};

use super::{
    Masker, Span,
    joined::{BACKSPACE, control_bytes},
    pieces::{MIN_PIECE_BYTES, PIECE_BYTES},
};

/// A line is held back until it ends, or until it is this long. Its older half then goes on.
const MAX_LINE_BYTES: usize = 2048;
/// How many stretches of text may come between two pieces of a secret. With more, ordinary text
/// could pass for one.
const MAX_DETOURS: usize = 6;

/// Text between two steps back, each byte with its place in the whole text.
type Stretch = Vec<(u8, usize)>;

/// Where the part of the text starts that may yet be corrected.
pub(super) fn open_from(text: &[u8]) -> usize {
    let start = text
        .iter()
        .rposition(|byte| *byte == b'\n')
        .map_or(0, |end| end + 1);
    if text.len() - start > MAX_LINE_BYTES {
        return text.len() - MAX_LINE_BYTES / 2;
    }
    start
}

#[derive(Default)]
pub(super) struct Corrections {
    /// Each reaches from a secret's first byte to its last, and so takes in what was rubbed out.
    pub spans: Vec<Span>,
    /// Where a secret starts of which the last line has a telling part.
    pub unfinished_from: Option<usize>,
}

pub(super) fn find(masker: &Masker, text: &[u8]) -> Corrections {
    let mut spans = Vec::new();
    let mut line = Vec::new();
    let mut stretch = Stretch::new();
    for (at, is_control) in control_bytes(text).enumerate() {
        match text[at] {
            b'\n' => {
                line.push(take(&mut stretch));
                spans.extend(find_in_line(masker, take(&mut line)).spans);
            }
            // These end the control sequences that move the cursor up, left, to a column or to a
            // cell.
            b'A' | b'D' | b'G' | b'H' if is_control => line.push(take(&mut stretch)),
            b'\r' | BACKSPACE => line.push(take(&mut stretch)),
            _ if is_control => {}
            byte => stretch.push((byte, at)),
        }
    }
    line.push(stretch);
    let last_line = find_in_line(masker, line);
    spans.extend(last_line.spans);
    Corrections { spans, ..last_line }
}

fn find_in_line(masker: &Masker, mut line: Vec<Stretch>) -> Corrections {
    line.retain(|stretch| !stretch.is_empty());
    let pieces: Vec<Span> = line
        .iter()
        .flat_map(|stretch| pieces_in(masker, stretch))
        .collect();
    let mut found = if line.len() < 2 {
        Corrections::default()
    } else {
        find_across_stretches(masker, &line)
    };
    found.spans.extend(pieces);
    found
}

/// Follows each start of a secret from one stretch into the later ones.
fn find_across_stretches(masker: &Masker, line: &[Stretch]) -> Corrections {
    let mut spans = Vec::new();
    // For each start of a secret that has been seen: where it began, and how many stretches have
    // come since.
    let mut begun: BTreeMap<&[u8], (usize, usize)> = BTreeMap::new();
    for stretch in line {
        let resumed: Vec<_> = begun
            .iter()
            .map(|(known, (start, _))| (*known, *start, &stretch[..]))
            .collect();
        let fresh = (0..stretch.len()).map(|from| (&[][..], stretch[from].1, &stretch[from..]));
        // A space is how some programs rub a character out.
        let age = usize::from(stretch.iter().any(|(byte, _)| *byte != b' '));
        begun.retain(|_, (_, detours)| {
            *detours += age;
            *detours <= MAX_DETOURS
        });
        for (known, start, rest) in resumed.into_iter().chain(fresh) {
            let mut seen = known.to_vec();
            for (byte, at) in rest {
                seen.push(*byte);
                let Some((form, label)) = masker.first_starting_with(&seen) else {
                    break;
                };
                if form.len() == seen.len() {
                    spans.push(Span {
                        start,
                        end: at + 1,
                        label,
                    });
                }
                begun.insert(&form[..seen.len()], (start, 0));
            }
        }
    }
    let is_finished = |start: &usize| spans.iter().any(|span| span.start == *start);
    let telling = begun
        .iter()
        .filter(|(known, _)| known.len() >= MIN_PIECE_BYTES)
        .map(|(_, (start, _))| *start);
    let unfinished_from = telling.filter(|start| !is_finished(start)).min();
    Corrections {
        unfinished_from,
        spans,
    }
}

/// Only asterisks are written for these, so their label does not matter.
fn pieces_in<'a>(masker: &'a Masker, stretch: &'a Stretch) -> impl Iterator<Item = Span> + 'a {
    let known = stretch.windows(PIECE_BYTES).filter(|piece| {
        masker
            .pieces
            .contains(&std::array::from_fn(|at| piece[at].0))
    });
    known.map(|piece| Span {
        start: piece[0].1,
        end: piece[PIECE_BYTES - 1].1 + 1,
        label: 0,
    })
}
