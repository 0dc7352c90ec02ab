//! Edits to a file's bytes, which need not be UTF-8.

use std::{fmt, ops::Range};

use memchr::memmem;

use super::comments::Comments;
use crate::change::inspect::passwords;

const MAX_QUOTED_CHARS: usize = 200;

#[derive(Debug, PartialEq)]
pub(crate) enum EditError {
    /// Neither the old text nor the new is there.
    Absent,
    /// The old text is not there, and the new only in a comment.
    InComment,
    /// The old text is there only in a comment, where an edit would set nothing.
    OldInComment,
    /// The old text is there only with other spaces, tabs or letter case.
    Respelt,
    /// The old text is there only as part of this longer word, which may well be something else.
    OldInWord(String),
    /// The old text is not there, and the new only as part of this longer word or line.
    InWord(String),
    /// The old text is there so many times.
    Repeated(usize),
}

/// The text follows the file's path in a message.
impl fmt::Display for EditError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("holds neither the old text nor the new; look at the file"),
            Self::InComment => f.write_str(
                "does not hold the old text, and has the new only in a comment; look at the file",
            ),
            Self::InWord(word) => write!(
                f,
                "does not hold the old text, and has the new only within {word:?}; if that is \
                 right, give all of that"
            ),
            Self::OldInComment => f.write_str(
                "holds the old text only in a comment, where it sets nothing; begin the old text \
                 with the comment's mark",
            ),
            Self::OldInWord(word) => write!(
                f,
                "holds the old text only within {word:?}; if that is what to change, give whole \
                 words"
            ),
            Self::Respelt => f.write_str(
                "holds the old text only with other spaces, tabs or letter case; give it exactly \
                 as it is there",
            ),
            Self::Repeated(times) => write!(
                f,
                "holds the old text {times} times; give more of what surrounds it"
            ),
        }
    }
}

impl EditError {
    /// What the file holds that may or may not be what the edit has left.
    pub(crate) fn evidence(&self) -> Option<&str> {
        match self {
            Self::InWord(word) | Self::OldInWord(word) => Some(word),
            Self::OldInComment => Some(""),
            _ => None,
        }
    }
}

fn count(text: &[u8], part: &[u8]) -> usize {
    memmem::find_iter(text, part).count()
}

/// Whether every line of it ends in CRLF.
fn uses_crlf(text: &[u8]) -> bool {
    text.contains(&b'\n') && count(text, b"\r\n") == count(text, b"\n")
}

/// Returns `None` for a text with no line end.
pub(crate) fn line_ends(text: &[u8]) -> Option<&'static str> {
    match (count(text, b"\n"), count(text, b"\r\n")) {
        (0, _) => None,
        (_, 0) => Some("LF"),
        (all, crlf) if all == crlf => Some("CRLF"),
        _ => Some("mixed"),
    }
}

/// Gives `text` the line ends of `file`. A file that mixes them has none to give.
fn in_style_of(file: &[u8], text: &str) -> String {
    match text.replace("\r\n", "\n") {
        plain if uses_crlf(file) => plain.replace('\n', "\r\n"),
        plain if !file.contains(&b'\r') => plain,
        _ => text.to_owned(),
    }
}

/// Finds every place of `part`, also where they overlap, since `aa` in `aaa` is unclear too.
fn places(text: &[u8], part: &[u8]) -> Vec<usize> {
    let finder = memmem::Finder::new(part);
    std::iter::successors(finder.find(text), |last| {
        Some(last + 1 + finder.find(text.get(last + 1..)?)?)
    })
    .collect()
}

/// Finds the whole words that a part of the text reaches into: `db2` may be in `db2-spare`, `db20`
/// or `/srv/db2`.
fn words_around(text: &[u8], part: Range<usize>) -> Range<usize> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let in_word = |byte: &&u8| is_letter(byte) || b"-./,".contains(byte);
    // A full stop or a slash at the very end does not make another word.
    let length = |rest: Vec<&u8>| {
        rest.into_iter()
            .rposition(is_letter)
            .map_or(0, |last| last + 1)
    };
    let before = &text[..part.start];
    let inside = &text[part.clone()];
    let after = &text[part.end..];
    let mut words = part;
    if inside.first().is_some_and(|byte| in_word(&byte)) {
        words.start -= length(
            before
                .iter()
                .rev()
                .take(MAX_QUOTED_CHARS)
                .take_while(in_word)
                .collect(),
        );
    }
    if inside.last().is_some_and(|byte| in_word(&byte)) {
        words.end += length(
            after
                .iter()
                .take(MAX_QUOTED_CHARS)
                .take_while(in_word)
                .collect(),
        );
    }
    words
}

fn word_at(text: &[u8], part: Range<usize>) -> String {
    String::from_utf8_lossy(&text[words_around(text, part)]).into_owned()
}

/// Whether a part of the text begins or ends within a number or a name: `80` is not in `8080`, nor
/// `no` in `none`.
fn cuts_a_word(text: &[u8], part: Range<usize>) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_';
    [part.start, part.end].into_iter().any(|at| {
        let pair = text[..at].last().zip(text.get(at));
        pair.is_some_and(|(a, b)| {
            a.is_ascii_digit() && b.is_ascii_digit() || is_letter(a) && is_letter(b)
        })
    })
}

/// Finds where `part` is, other than in a comment that began before it.
fn places_in_force<'a>(text: &'a [u8], part: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut comments = Comments::of(text);
    memmem::find_iter(text, part)
        .filter(move |at| !comments.cover(*at))
        .map(|at| at..at + part.len())
}

/// Finds the first place where `part` is in force as whole words.
fn place_of(text: &[u8], part: &[u8]) -> Option<usize> {
    places_in_force(text, part)
        .find(|place| words_around(text, place.clone()) == *place)
        .map(|place| place.start)
}

/// Puts a text in lower case, with one space for each run of spaces and tabs, and none around `=`,
/// `:` or `,`.
fn loosely(text: &[u8]) -> Vec<u8> {
    let mut loose: Vec<u8> = Vec::with_capacity(text.len());
    for byte in text.iter().map(|byte| {
        if *byte == b'\t' {
            b' '
        } else {
            byte.to_ascii_lowercase()
        }
    }) {
        match (loose.last_mut(), byte) {
            (Some(b' ' | b'=' | b':' | b','), b' ') => {}
            (Some(last @ b' '), b'=' | b':' | b',') => *last = byte,
            _ => loose.push(byte),
        }
    }
    loose
}

/// Whether a file in which there is nothing to replace shows that the edit has been made.
fn check_done(file: &[u8], old: &[u8], new: &[u8]) -> Result<(), EditError> {
    let loose_old = loosely(old);
    let loose_new = loosely(new);
    let keeps_old = memmem::find(&loose_new, &loose_old).is_some();
    if !keeps_old && place_of(&loosely(file), &loose_old).is_some() {
        return Err(EditError::Respelt);
    }
    if let Some(at) = place_of(file, new) {
        return check_shortened(file, at..at + new.len(), old);
    }
    Err(match places_in_force(file, new).next() {
        Some(place) => EditError::InWord(word_at(file, place)),
        None if memmem::find(file, new).is_some() => EditError::InComment,
        None => EditError::Absent,
    })
}

/// An edit that only cuts its old text short finds its `new` text whether it has been made or not.
/// That shows it to be done only if the line has no word where something was to be cut.
fn check_shortened(file: &[u8], new: Range<usize>, old: &[u8]) -> Result<(), EditError> {
    let Some(offset) = memmem::find(old, &file[new.clone()]).filter(|_| !new.is_empty()) else {
        return Ok(());
    };
    let line = line_at(file, new.clone());
    let sides = [
        (&old[..offset], &file[line.start..new.start]),
        (&old[offset + new.len()..], &file[new.end..line.end]),
    ];
    if sides
        .iter()
        .all(|(cut, present)| cut.is_empty() || !present.iter().any(u8::is_ascii_alphanumeric))
    {
        return Ok(());
    }
    Err(EditError::InWord(quoted(&file[line])))
}

/// Finds the whole lines that a part of the text reaches into.
fn line_at(text: &[u8], part: Range<usize>) -> Range<usize> {
    let start = memchr::memrchr(b'\n', &text[..part.start]).map_or(0, |end| end + 1);
    let last = part.end.saturating_sub(1).max(part.start);
    start..memchr::memchr(b'\n', &text[last..]).map_or(text.len(), |end| last + end + 1)
}

fn quoted(line: &[u8]) -> String {
    // A password that begins within the quotation may end after it.
    let start = String::from_utf8_lossy(&line[..line.len().min(MAX_QUOTED_CHARS * 20)]);
    passwords::hide(&start)
        .trim()
        .replace('\t', " ")
        .chars()
        .take(MAX_QUOTED_CHARS)
        .collect()
}

/// Quotes the line that an edit's new text is in, if there is more to it than that.
pub(crate) fn line_around(file: &[u8], new: &str) -> Option<String> {
    let at = place_of(file, new.as_bytes()).filter(|_| !new.is_empty() && !new.contains('\n'))?;
    let line = &file[line_at(file, at..at + new.len())];
    (line.trim_ascii() != new.trim().as_bytes()).then(|| quoted(line))
}

/// An edit that is already in place gives the file as it is.
pub(crate) fn edit(file: &[u8], old: &str, new: &str) -> Result<Vec<u8>, EditError> {
    let [old, new] = [old, new].map(|text| in_style_of(file, text).into_bytes());
    let span = |at: usize| at..at + old.len();
    let (cutting, whole): (Vec<usize>, Vec<usize>) = places(file, &old)
        .into_iter()
        .partition(|at| cuts_a_word(file, span(*at)));
    let mut comments = Comments::of(file);
    let is_one_line = !old.contains(&b'\n');
    let (commented, found): (Vec<usize>, Vec<usize>) = whole
        .into_iter()
        .partition(|at| is_one_line && comments.cover(*at));
    let within_new = places(&new, &old);
    let is_part_of_new = |at: &usize| {
        within_new.iter().any(|offset| {
            at.checked_sub(*offset)
                .is_some_and(|start| file[start..].starts_with(&new))
        })
    };
    if found.iter().all(is_part_of_new) {
        let done = check_done(file, &old, &new);
        // An empty text is in every file, so it shows nothing.
        let is_unproven = new.is_empty() || done == Err(EditError::Absent);
        return match cutting.first() {
            _ if is_unproven && !commented.is_empty() => Err(EditError::OldInComment),
            Some(at) if is_unproven => Err(EditError::OldInWord(word_at(file, span(*at)))),
            _ => done.map(|()| file.to_vec()),
        };
    }
    match found[..] {
        // `db1` may have become `db2` before `db1-spare` was added.
        [at] if words_around(file, span(at)) != span(at)
            && !new.is_empty()
            && place_of(file, &new).is_some() =>
        {
            Err(EditError::OldInWord(word_at(file, span(at))))
        }
        [at] => Ok([&file[..at], &new, &file[at + old.len()..]].concat()),
        _ => Err(EditError::Repeated(found.len())),
    }
}

pub(crate) fn append(file: &[u8], line: &str) -> Vec<u8> {
    let line = in_style_of(file, line.trim_end_matches(['\r', '\n']));
    let end = in_style_of(file, "\n");
    let body = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let is_whole_line = |at: &usize| {
        let after = &body[at + line.len()..];
        body[..*at].last().is_none_or(|before| *before == b'\n')
            && (after.is_empty() || after.starts_with(b"\n") || after.starts_with(b"\r\n"))
    };
    if places(body, line.as_bytes()).iter().any(is_whole_line) {
        return file.to_vec();
    }
    let gap = if body.is_empty() || body.ends_with(b"\n") {
        ""
    } else {
        &end
    };
    [file, gap.as_bytes(), line.as_bytes(), end.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_edit_is_done_once_or_is_unclear() {
        let edited = |file: &str, old, new| {
            edit(file.as_bytes(), old, new).map(|bytes| String::from_utf8(bytes).unwrap())
        };
        assert_eq!(
            edited("a=1\r\nb=2\r\n", "1\nb", "3\nc\nb").unwrap(),
            "a=3\r\nc\r\nb=2\r\n"
        );
        assert_eq!(
            edited("port 8080\n", "port 80", "port 8080").unwrap(),
            "port 8080\n"
        );
        assert_eq!(
            edited("port 8080\n", "port 8080", "port 80").unwrap(),
            "port 80\n"
        );
        assert_eq!(edited("on\n", "off", "on").unwrap(), "on\n");
        assert_eq!(edited("a\n", "b", "c"), Err(EditError::Absent));
        assert_eq!(edited("a a a", "a a", "b"), Err(EditError::Repeated(2)));
    }

    #[test]
    fn the_old_text_is_not_found_within_a_number_or_a_name() {
        let edited = |file: &str, old, new| {
            edit(file.as_bytes(), old, new).map(|bytes| String::from_utf8(bytes).unwrap())
        };
        let in_word = |word: &str| Err(EditError::OldInWord(word.to_owned()));
        for file in ["listen 80; listen 8080;", "listen 443; listen 8080;"] {
            assert_eq!(
                edited(file, "listen 80", "listen 443").unwrap(),
                "listen 443; listen 8080;"
            );
        }
        assert_eq!(
            edited("port 8000", "port 80", "port 8080"),
            in_word("port 8000")
        );
        assert_eq!(
            edited("read_timeout 5", "timeout 5", "timeout 9"),
            in_word("read_timeout 5")
        );
        assert_eq!(edited("db10", "db1", ""), in_word("db10"));
        assert_eq!(edited("db2 db1-spare", "db1", "db2"), in_word("db1-spare"));
        assert_eq!(
            edited("php8.1-fpm 128M", "8.1", "8.2").unwrap(),
            "php8.2-fpm 128M"
        );
        assert_eq!(
            edited("php8.1-fpm 128M", "128", "256").unwrap(),
            "php8.1-fpm 256M"
        );
        assert_eq!(
            edited("tls v1 v2 v3;\n", "v1.0 v2 v3", "v2 v3"),
            Err(EditError::InWord("tls v1 v2 v3;".to_owned()))
        );
        assert_eq!(
            edited("on = yes # why\n", "#on = yes", "on = yes").unwrap(),
            "on = yes # why\n"
        );
        assert_eq!(
            edited("#Port 22", "Port 22", "Port 2222"),
            Err(EditError::OldInComment)
        );
        for file in ["# Port 22\nPort 22", "# Port 22\nPort 2222"] {
            assert_eq!(
                edited(file, "Port 22", "Port 2222").unwrap(),
                "# Port 22\nPort 2222"
            );
        }
        assert_eq!(
            edited("run -- --debug", "--debug", ""),
            Err(EditError::OldInComment)
        );
        assert_eq!(edited("# a\r\nb\r\n", "\nb", "").unwrap(), "# a\r\n");
        assert_eq!(edited("DEBUG = 1", "DEBUG=1", ""), Err(EditError::Respelt));
        assert_eq!(
            edited("on = False\non = true", "on = false", "on = true"),
            Err(EditError::Respelt)
        );
    }

    #[test]
    fn only_text_that_is_in_force_shows_that_an_edit_is_done() {
        let done = |file: &str| edit(file.as_bytes(), "Guests yes", "Guests no").map(drop);
        for comment in [
            "#Guests no",
            "a\n ; Guests no",
            "a = 1 # Guests no",
            "/*\nGuests no\n*/",
            "<!-- Guests no -->",
        ] {
            assert_eq!(done(comment), Err(EditError::InComment), "{comment}");
            assert_eq!(done(&format!("{comment}\nGuests no")), Ok(()), "{comment}");
        }
        assert_eq!(
            done("Guests no\nMatch a\n  Guests\tyes"),
            Err(EditError::Respelt)
        );
        for word in
            ["none", "no-one", "no.x", "no/x", "no2", "noé"].map(|end| format!("Guests {end}"))
        {
            assert_eq!(
                done(&format!("a {word}.")),
                Err(EditError::InWord(word.clone()))
            );
            assert_eq!(done(&format!("{word}\nGuests no.")), Ok(()), "{word}");
        }
        assert_eq!(
            done("all-Guests no;"),
            Err(EditError::InWord("all-Guests no".into()))
        );
        assert_eq!(
            edit(b"#Guests yes", "Guests yes", "#Guests yes").unwrap(),
            b"#Guests yes"
        );
        assert_eq!(
            edit(b"#!/bin/bash", "/bin/sh", "/bin/bash").unwrap(),
            b"#!/bin/bash"
        );
    }

    #[test]
    fn a_line_is_appended_as_a_line() {
        assert_eq!(append(b"a=1", "b=2"), b"a=1\nb=2\n");
        assert_eq!(
            append(b"a=1\r\n#b=2\r\n", "b=2\n"),
            b"a=1\r\n#b=2\r\nb=2\r\n"
        );
        assert_eq!(
            append("\u{feff}b=2".as_bytes(), "b=2"),
            "\u{feff}b=2".as_bytes()
        );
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
