//! Edits to a file's bytes, which need not be UTF-8, and diffs of them.

use std::time::Duration;

use memchr::memmem;
use similar::TextDiff;

use crate::{files, task::Task};

const MAX_QUOTED_CHARS: usize = 200;
const MAX_DIFF_BYTES: usize = 64 << 10;
/// After that the diff is still right, only longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq)]
pub(super) enum Unclear {
    Absent,
    Repeated(usize),
}

fn count(text: &[u8], part: &[u8]) -> usize {
    memmem::find_iter(text, part).count()
}

/// Whether every line of it ends in CRLF.
pub(super) fn uses_crlf(text: &[u8]) -> bool {
    text.contains(&b'\n') && count(text, b"\r\n") == count(text, b"\n")
}

/// `text` with the line ends of `file`. A file that mixes them has none to give.
pub(super) fn in_style_of(file: &[u8], text: &str) -> String {
    match text.replace("\r\n", "\n") {
        plain if uses_crlf(file) => plain.replace('\n', "\r\n"),
        plain if !file.contains(&b'\r') => plain,
        _ => text.to_owned(),
    }
}

/// Also where they overlap, since `aa` in `aaa` is unclear too.
fn places(text: &[u8], part: &[u8]) -> Vec<usize> {
    let finder = memmem::Finder::new(part);
    std::iter::successors(finder.find(text), |last| Some(last + 1 + finder.find(text.get(last + 1..)?)?)).collect()
}

/// Where `part` is, other than in the middle of a number: `1` is not in `10`.
fn place_of(text: &[u8], part: &[u8]) -> Option<usize> {
    let joins =
        |a: Option<&u8>, b: Option<&u8>| a.zip(b).is_some_and(|(a, b)| a.is_ascii_digit() && b.is_ascii_digit());
    memmem::find_iter(text, part)
        .find(|at| !joins(text[..*at].last(), part.first()) && !joins(part.last(), text.get(at + part.len())))
}

/// The line that an edit's new text is in, if there is more to it than that.
pub(super) fn line_around(file: &[u8], new: &str) -> Option<String> {
    let at = place_of(file, new.as_bytes()).filter(|_| !new.is_empty() && !new.contains('\n'))?;
    let start = memchr::memrchr(b'\n', &file[..at]).map_or(0, |end| end + 1);
    let line = String::from_utf8_lossy(file[start..].split(|byte| *byte == b'\n').next()?);
    (line.trim() != new.trim()).then(|| line.trim().chars().take(MAX_QUOTED_CHARS).collect())
}

/// An edit that is already in place gives the file as it is.
pub(super) fn edit(file: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Unclear> {
    let [old, new] = [old, new].map(|text| in_style_of(file, text).into_bytes());
    let (found, within_new) = (places(file, &old), places(&new, &old));
    let is_part_of_new = |at: &usize| {
        within_new.iter().any(|offset| at.checked_sub(*offset).is_some_and(|start| file[start..].starts_with(&new)))
    };
    match found[..] {
        [] if place_of(file, &new).is_none() => Err(Unclear::Absent),
        _ if found.iter().all(is_part_of_new) => Ok(file.to_vec()),
        [at] => Ok([&file[..at], &new, &file[at + old.len()..]].concat()),
        _ => Err(Unclear::Repeated(found.len())),
    }
}

pub(super) fn append(file: &[u8], line: &str) -> Vec<u8> {
    let (line, end) = (in_style_of(file, line.trim_end_matches(['\r', '\n'])), in_style_of(file, "\n"));
    let body = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let is_whole_line = |at: &usize| {
        let after = &body[at + line.len()..];
        body[..*at].last().is_none_or(|before| *before == b'\n')
            && (after.is_empty() || after.starts_with(b"\n") || after.starts_with(b"\r\n"))
    };
    if places(body, line.as_bytes()).iter().any(is_whole_line) {
        return file.to_vec();
    }
    let gap = if body.is_empty() || body.ends_with(b"\n") { "" } else { &end };
    [file, gap.as_bytes(), line.as_bytes(), end.as_bytes()].concat()
}

/// Unified, without file names. Secrets are masked first, since one may span lines.
pub(crate) fn diff(task: &Task, old: &[u8], new: &[u8]) -> String {
    if !files::is_text(old) || !files::is_text(new) {
        let describe = |sign: char, content: &[u8]| match content {
            [] => String::new(),
            _ => format!("{sign}{} bytes with SHA-256 {}\n", content.len(), files::digest(content)),
        };
        return describe('-', old) + &describe('+', new);
    }
    let [old, new] = [old, new].map(|content| task.masks.text(content));
    let mut diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, &new).unified_diff().to_string();
    if diff.len() > MAX_DIFF_BYTES {
        let kept = diff.floor_char_boundary(MAX_DIFF_BYTES);
        // Two diffs that differ only in what is cut must not look alike.
        let rest = format!(
            "\n… and {} more bytes of diff, with SHA-256 {}\n",
            diff.len() - kept,
            files::digest(&diff.as_bytes()[kept..])
        );
        diff.replace_range(kept.., &rest);
    }
    diff
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_edit_is_done_once_or_is_unclear() {
        let edited =
            |file: &str, old, new| edit(file.as_bytes(), old, new).map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(edited("a=1\r\nb=2\r\n", "1\nb", "3\nc\nb").unwrap(), "a=3\r\nc\r\nb=2\r\n");
        assert_eq!(edited("port 8080\n", "port 80", "port 8080").unwrap(), "port 8080\n");
        assert_eq!(edited("port 8080\n", "port 8080", "port 80").unwrap(), "port 80\n");
        assert_eq!(edited("on\n", "off", "on").unwrap(), "on\n");
        assert_eq!(edited("a\n", "b", "c"), Err(Unclear::Absent));
        assert_eq!(edited("workers 10", "workers 5", "workers 1"), Err(Unclear::Absent));
        assert_eq!(edited("aaa", "aa", "b"), Err(Unclear::Repeated(2)));
    }

    #[test]
    fn a_line_is_appended_as_a_line() {
        assert_eq!(append(b"a=1", "b=2"), b"a=1\nb=2\n");
        assert_eq!(append(b"a=1\r\n#b=2\r\n", "b=2\n"), b"a=1\r\n#b=2\r\nb=2\r\n");
        assert_eq!(append("\u{feff}b=2".as_bytes(), "b=2"), "\u{feff}b=2".as_bytes());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn appending_keeps_what_was_there_and_twice_is_once(file in "([ab]{0,3}(\n|\r\n)){0,4}[ab]{0,2}", line in "[ab]{1,3}") {
            let once = append(file.as_bytes(), &line);
            prop_assert!(once.starts_with(file.as_bytes()));
            prop_assert!(String::from_utf8(once.clone()).unwrap().lines().any(|present| present == line));
            prop_assert_eq!(append(&once, &line), once);
        }

        #[test]
        fn editing_twice_is_editing_once(before in "[ab\n]{0,8}", after in "[ab\n]{0,8}", new in "[ab]{0,3}(X[ab]{0,3})?") {
            let once = edit(format!("{before}X{after}").as_bytes(), "X", &new).unwrap();
            prop_assert!(once.starts_with(before.as_bytes()) && once.ends_with(after.as_bytes()));
            prop_assert_eq!(edit(&once, "X", &new), Ok(once));
        }
    }
}
