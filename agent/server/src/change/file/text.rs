//! Edits to a file's bytes, which need not be UTF-8.

use memchr::memmem;

use super::comments::Comments;

const MAX_QUOTED_CHARS: usize = 200;

#[derive(Debug, PartialEq)]
pub(super) enum Unclear {
    Absent,
    /// The old text is not there, and the new only in a comment.
    InComment,
    /// The old text is there only with other spaces or tabs.
    Respaced,
    Repeated(usize),
}

fn count(text: &[u8], part: &[u8]) -> usize {
    memmem::find_iter(text, part).count()
}

/// Whether every line of it ends in CRLF.
fn uses_crlf(text: &[u8]) -> bool {
    text.contains(&b'\n') && count(text, b"\r\n") == count(text, b"\n")
}

/// `None` for a text with no line end.
pub(super) fn line_ends(text: &[u8]) -> Option<&'static str> {
    match (count(text, b"\n"), count(text, b"\r\n")) {
        (0, _) => None,
        (_, 0) => Some("LF"),
        (all, crlf) if all == crlf => Some("CRLF"),
        _ => Some("mixed"),
    }
}

/// `text` with the line ends of `file`. A file that mixes them has none to give.
fn in_style_of(file: &[u8], text: &str) -> String {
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

/// Where `part` is, other than inside a number or a word: `1` is not in `10`, nor `no` in `none`.
fn whole_places<'a>(text: &'a [u8], part: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_';
    let joins = move |a: Option<&u8>, b: Option<&u8>| {
        a.zip(b).is_some_and(|(a, b)| a.is_ascii_digit() && b.is_ascii_digit() || is_letter(a) && is_letter(b))
    };
    memmem::find_iter(text, part)
        .filter(move |at| !joins(text[..*at].last(), part.first()) && !joins(part.last(), text.get(at + part.len())))
}

/// The first place where `part` is in force: whole, and not in a comment that began before it.
fn place_of(text: &[u8], part: &[u8]) -> Option<usize> {
    let mut comments = Comments::of(text);
    whole_places(text, part).find(|at| !comments.cover(*at))
}

/// Each run of spaces and tabs becomes one space.
fn squeezed(text: &[u8]) -> Vec<u8> {
    let mut text: Vec<u8> = text.iter().map(|byte| if *byte == b'\t' { b' ' } else { *byte }).collect();
    text.dedup_by(|a, b| *a == b' ' && *b == b' ');
    text
}

/// Whether a file in which there is nothing to replace shows that the edit has been made.
fn check_done(file: &[u8], old: &[u8], new: &[u8]) -> Result<(), Unclear> {
    let (loose_old, loose_new) = (squeezed(old), squeezed(new));
    let keeps_old = memmem::find(&loose_new, &loose_old).is_some();
    if !keeps_old && place_of(&squeezed(file), &loose_old).is_some() {
        return Err(Unclear::Respaced);
    }
    match place_of(file, new) {
        Some(_) => Ok(()),
        None if whole_places(file, new).next().is_some() => Err(Unclear::InComment),
        None => Err(Unclear::Absent),
    }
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
        _ if found.iter().all(is_part_of_new) => check_done(file, &old, &new).map(|()| file.to_vec()),
        [at] => Ok([&file[..at], &new, &file[at + old.len()..]].concat()),
        _ => Err(Unclear::Repeated(found.len())),
    }
}

pub(super) fn stays_in_comment(file: &[u8], old: &str, new: &str) -> bool {
    edit(file, old, new).is_ok_and(|edited| edit(&edited, old, new) == Err(Unclear::InComment))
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
    fn only_text_that_is_in_force_shows_that_an_edit_is_done() {
        let done = |file: &str| edit(file.as_bytes(), "Guests yes", "Guests no").map(drop);
        for comment in ["#Guests no", "a\n ; Guests no", "a = 1 # Guests no", "/*\nGuests no\n*/", "<!-- Guests no -->"]
        {
            assert_eq!(done(comment), Err(Unclear::InComment), "{comment}");
            assert_eq!(done(&format!("{comment}\nGuests no")), Ok(()), "{comment}");
        }
        assert_eq!(done("Guests no\nMatch a\n  Guests\tyes"), Err(Unclear::Respaced));
        assert_eq!([done("Guests none"), done("NoGuests no")], [Err(Unclear::Absent), Err(Unclear::Absent)]);
        assert_eq!(edit(b"#Guests yes", "Guests yes", "#Guests yes").unwrap(), b"#Guests yes");
        assert_eq!(edit(b"#!/bin/bash", "/bin/sh", "/bin/bash").unwrap(), b"#!/bin/bash");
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
        fn editing_twice_is_editing_once(before in "([ab\n]{0,8}[ \n])?", after in "([ \n][ab\n]{0,8})?", new in "[ab]{0,3}(X[ab]{0,3})?") {
            let once = edit(format!("{before}X{after}").as_bytes(), "X", &new).unwrap();
            prop_assert!(once.starts_with(before.as_bytes()) && once.ends_with(after.as_bytes()));
            prop_assert_eq!(edit(&once, "X", &new), Ok(once));
        }
    }
}
