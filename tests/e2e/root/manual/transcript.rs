//! Compares what a terminal shows with what a page says that it does.
//!
//! They must be equal line by line, but for these:
//! - `…` stands for any text, and alone on its line for any number of lines.
//! - Times, durations, sizes, hashes and the widths of a table's columns may differ.
//! - The page's ids stand for the real ones, and each for the same one wherever it comes. So does a
//!   word or a line with `…` in it, once it has been shown and is typed again.

use std::collections::BTreeMap;

use regex_lite::Regex;

const ID: &str = r"\b[a-z]_[0-9a-z]{12}\b";
const VARYING: [(&str, &str); 5] = [
    (r"\b[0-9a-f]{12,}\b", "HASH"),
    (r"\d{4}-\d\d-\d\d[T ][\d:.]+Z?", "TIME"),
    (r"\b\d+(\.\d+)? ?(ms|s|m|h|d)\b", "DURATION"),
    (r"\b\d+(\.\d+)? ?(G|[KMG]iB)\b", "SIZE"),
    (r"(\S) {2,}", "$1  "),
];

#[derive(Default)]
pub struct Transcript {
    /// A real text, and what the page has for it.
    aliases: Vec<(String, String)>,
    /// What each of the page's ids and shortened words has turned out to be.
    known: BTreeMap<String, String>,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

fn steady(text: &str) -> String {
    let replace =
        |text: String, (pattern, name)| regex(pattern).replace_all(&text, name).into_owned();
    VARYING.into_iter().fold(text.to_owned(), replace)
}

fn shortened(text: &str) -> String {
    text.split('…')
        .map(regex_lite::escape)
        .collect::<Vec<_>>()
        .join(".*")
}

impl Transcript {
    pub fn alias(&mut self, real: &str, shown: &str) {
        self.aliases.push((real.to_owned(), shown.to_owned()));
    }

    /// What to type or to save for a text of the page.
    pub fn real(&self, text: &str) -> String {
        let mut known: Vec<_> = self.known.iter().collect();
        known.sort_by_key(|(shown, _)| std::cmp::Reverse(shown.len()));
        let text = known
            .into_iter()
            .fold(text.to_owned(), |text, (shown, real)| {
                text.replace(shown, real)
            });
        self.aliases
            .iter()
            .fold(text, |text, (real, shown)| text.replace(shown, real))
    }

    /// A screen's text in the page's terms.
    pub fn shown(&self, screen: &str) -> String {
        let text = self
            .aliases
            .iter()
            .fold(screen.to_owned(), |text, (real, shown)| {
                text.replace(real, shown)
            });
        let ids = self.known.iter().filter(|(shown, _)| !shown.contains('…'));
        ids.fold(text, |text, (shown, real)| text.replace(real, shown))
    }

    /// Takes note of the ids and the shortened words that are new in `expected`.
    pub fn learn(&mut self, expected: &[String], screen: &str) {
        let text = self.shown(screen);
        let new_ids = |text: &str| {
            let mut ids: Vec<String> = Vec::new();
            for id in regex(ID).find_iter(text).map(|id| id.as_str().to_owned()) {
                if !self.known.contains_key(&id) && !ids.contains(&id) {
                    ids.push(id);
                }
            }
            ids
        };
        let pairs: Vec<_> = new_ids(&expected.join("\n"))
            .into_iter()
            .zip(new_ids(&text))
            .collect();
        self.known.extend(pairs);
        for line in expected.iter().filter(|line| line.trim() != "…") {
            for part in line
                .split(' ')
                .chain([line.as_str()])
                .filter(|part| part.contains('…') && *part != "…")
            {
                let whole = regex(&format!("^{}$", shortened(part)));
                let mut found = text.lines().flat_map(|line| line.split(' ').chain([line]));
                if let Some(real) = found.find(|real| whole.is_match(real)) {
                    self.known.insert(part.to_owned(), real.to_owned());
                }
            }
        }
    }

    pub fn agrees(&self, expected: &[String], screen: &str) -> bool {
        let line = |line: &String| match line.trim() {
            "…" => r"(.*\n)*".to_owned(),
            _ => shortened(&steady(line)) + r"\n",
        };
        let pattern: String = expected.iter().map(line).collect();
        let lines: String = self
            .shown(screen)
            .lines()
            .map(|line| steady(line.trim_end()) + "\n")
            .collect();
        regex(&format!("^{pattern}$")).is_match(&lines)
    }
}

#[test]
fn only_what_varies_may_differ() {
    let expected = ["NAME  LINK", "web   3s ago", "…", "t_… (j_4x9k2m7qv1tb)"].map(String::from);
    let screen = "NAME     LINK\nweb      12m ago\na\nb\nt_secret (j_000000000000)";
    let mut transcript = Transcript::default();
    transcript.learn(&expected, screen);
    assert!(transcript.agrees(&expected, screen));
    assert_eq!(
        transcript.real("use t_… j_4x9k2m7qv1tb"),
        "use t_secret j_000000000000"
    );
    for (right, wrong) in [
        ("web ", "db "),
        ("j_0", "j_1"),
        ("NAME", " NAME"),
        (")", ")\nmore"),
    ] {
        assert!(
            !transcript.agrees(&expected, &screen.replace(right, wrong)),
            "{wrong}"
        );
    }
}
