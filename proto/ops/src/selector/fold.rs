//! Writes many names as one short selector.

use std::collections::BTreeMap;

use super::pattern::MAX_DIGITS;

/// A number, and its digits as written.
type Number<'a> = (u64, &'a str);

/// Folds names on their last number: `web-01`, `web-02` and `db` become `db,web-[01-02]`.
/// The result is a selector for exactly those names.
pub fn fold_names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut families: BTreeMap<(&str, Option<&str>), Vec<Number<'_>>> = BTreeMap::new();
    for name in names {
        match last_number(name) {
            Some((before, number, after)) => families
                .entry((before, Some(after)))
                .or_default()
                .push(number),
            None => {
                families.insert((name, None), Vec::new());
            }
        }
    }
    let folded = families.into_iter().map(|((before, after), mut numbers)| {
        numbers.sort_unstable();
        let after = after.unwrap_or_default();
        match numbers.as_slice() {
            [] => before.to_owned(),
            [(_, digits)] => format!("{before}{digits}{after}"),
            _ => format!("{before}[{}]{after}", ranges(&numbers)),
        }
    });
    folded.collect::<Vec<_>>().join(",")
}

fn last_number(name: &str) -> Option<(&str, Number<'_>, &str)> {
    let (upto, after) = name.split_at(name.rfind(|c: char| c.is_ascii_digit())? + 1);
    let (before, digits) = upto.split_at(upto.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let number = digits.parse().ok().filter(|_| digits.len() <= MAX_DIGITS)?;
    Some((before, (number, digits), after))
}

/// Writes each run of consecutive numbers as its first and last, as in `01-03,07`.
fn ranges(sorted: &[Number<'_>]) -> String {
    let mut runs: Vec<Run<'_>> = Vec::new();
    for &(number, digits) in sorted {
        match runs.last_mut() {
            Some(run) if run.next_digits() == digits => run.last = (number, digits),
            _ => runs.push(Run {
                first: digits,
                last: (number, digits),
            }),
        }
    }
    runs.iter().map(Run::text).collect::<Vec<_>>().join(",")
}

struct Run<'a> {
    first: &'a str,
    last: Number<'a>,
}

impl Run<'_> {
    /// A range pads its numbers to the width of its first.
    fn next_digits(&self) -> String {
        let (last, _) = self.last;
        format!("{:0width$}", last + 1, width = self.first.len())
    }

    fn text(&self) -> String {
        let (_, last) = self.last;
        if self.first == last {
            last.to_owned()
        } else {
            format!("{}-{last}", self.first)
        }
    }
}
