//! Name patterns: literal text with `*`, `?` and numeric ranges such as `[01-20,23]`.

use drover_proto::{limits::MAX_NAME_CHARS, names::is_name_char};

/// More digits than this are text, not a number.
pub(super) const MAX_DIGITS: usize = 18;

#[derive(Debug)]
pub(super) struct Pattern(Vec<Piece>);

#[derive(Debug)]
enum Piece {
    Char(u8),
    AnyChar,
    AnyText,
    Number(Vec<Range>),
}

#[derive(Debug)]
struct Range {
    low: u64,
    high: u64,
    /// Numbers are padded with zeros to the width of the lower bound as written.
    width: usize,
}

impl Pattern {
    /// `text` must be in lower case.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            pieces.push(match c {
                '*' => Piece::AnyText,
                '?' => Piece::AnyChar,
                '[' => {
                    let (inside, rest) = chars
                        .as_str()
                        .split_once(']')
                        .ok_or("the range has no closing `]`")?;
                    chars = rest.chars();
                    Piece::Number(
                        inside
                            .split(',')
                            .map(Range::parse)
                            .collect::<Result<_, _>>()?,
                    )
                }
                _ if is_name_char(c) => Piece::Char(c as u8),
                _ => {
                    return Err(format!(
                        "no name contains {c:?}; separate parts with commas"
                    ));
                }
            });
        }
        Ok(Self(pieces))
    }

    pub(super) fn is_literal(&self) -> bool {
        self.0.iter().all(|piece| matches!(piece, Piece::Char(_)))
    }

    /// Tracks every position that the pieces so far can reach, one bit each, so no pattern
    /// can make it backtrack.
    pub(super) fn matches(&self, name: &str) -> bool {
        let name = name.as_bytes();
        if name.len() > MAX_NAME_CHARS {
            return false;
        }
        let mut reached: u64 = 1;
        for piece in &self.0 {
            let starts = (reached.trailing_zeros() as usize..=name.len())
                .filter(|at| reached >> at & 1 == 1);
            reached = starts.fold(0, |next, at| next | piece.lengths(&name[at..]) << at);
            if reached == 0 {
                return false;
            }
        }
        reached >> name.len() & 1 == 1
    }
}

impl Piece {
    /// The lengths of the prefixes of `rest` that this piece matches, one bit each.
    fn lengths(&self, rest: &[u8]) -> u64 {
        match self {
            Self::AnyText => u64::MAX >> (63 - rest.len()),
            Self::AnyChar => u64::from(!rest.is_empty()) << 1,
            Self::Char(c) => {
                let matches = rest
                    .first()
                    .is_some_and(|first| first.eq_ignore_ascii_case(c));
                u64::from(matches) << 1
            }
            Self::Number(ranges) => {
                let digits = rest.iter().take_while(|c| c.is_ascii_digit());
                let mut lengths = 0;
                let mut number = 0;
                for (length, digit) in (1..=MAX_DIGITS).zip(digits) {
                    number = number * 10 + u64::from(digit - b'0');
                    if ranges.iter().any(|range| range.holds(number, length)) {
                        lengths |= 1 << length;
                    }
                }
                lengths
            }
        }
    }
}

impl Range {
    fn parse(text: &str) -> Result<Self, String> {
        let (low, high) = text.split_once('-').unwrap_or((text, text));
        let range = Self {
            low: parse_bound(low.trim())?,
            high: parse_bound(high.trim())?,
            width: low.trim().len(),
        };
        if range.low > range.high {
            return Err("the range runs backwards; put the smaller number first".into());
        }
        Ok(range)
    }

    fn holds(&self, number: u64, written_width: usize) -> bool {
        let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
        (self.low..=self.high).contains(&number) && written_width == digits.max(self.width)
    }
}

fn parse_bound(digits: &str) -> Result<u64, &'static str> {
    // The library would also take a leading `+`.
    let is_plain = digits.len() <= MAX_DIGITS && digits.bytes().all(|c| c.is_ascii_digit());
    match digits.parse() {
        Ok(number) if is_plain => Ok(number),
        _ => Err("a range holds numbers, as in `web-[01-20]`"),
    }
}
