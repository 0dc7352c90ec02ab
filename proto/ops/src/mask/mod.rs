//! Replaces the values of secrets, plain or encoded. Servers, devices, the relay and the assistant
//! all use it.
//!
//! A [`Masker`] masks whole texts. A [`Stream`] masks output that comes in pieces, and an
//! [`AsteriskStream`] does so without changing its length.

mod asterisks;
mod corrections;
mod forms;
mod joined;
mod pieces;
mod stream;
#[cfg(test)]
mod tests;
mod typing;
mod urls;

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
pub use asterisks::{AsteriskStream, CUT_MARK};
use forms::Extent;
pub use forms::GUESSED_MASK;
use joined::{Context, Joined};
use pieces::Pieces;
use serde_json::Value;
pub use stream::Stream;
pub use urls::{DOTS, without_given_password, without_url_passwords};

use crate::change::placeholders;

/// Only a saved sign-in is longer, and nothing encodes one whole.
const MAX_ENCODED_VALUE_BYTES: usize = 4096;
/// Bounds the memory and the time that a masker takes to build. Past it, values are masked only as
/// they are.
const MAX_ENCODED_BYTES: usize = 2 << 20;

#[derive(Clone, Default)]
pub struct Masker {
    /// They are sorted and distinct, and each has the index of its label. They are the finder's
    /// patterns, in the same order.
    forms: Vec<(String, usize)>,
    longest_form: usize,
    /// The start of each form that has the mark of a cut in it, up to that mark.
    before_cut_marks: Vec<String>,
    labels: Vec<String>,
    pieces: Pieces,
    /// It is `None` if there is nothing to find.
    finder: Option<AhoCorasick>,
}

/// Bytes that are to be replaced by a label.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
    label: usize,
}

impl Masker {
    /// Takes pairs of a value and the text to show in its place.
    pub fn new(secrets: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> Self {
        Self::build(secrets, Extent::EachLine)
    }

    /// This suits what people have typed, where a line such as `host=localhost` is theirs though a
    /// secret has it too.
    pub fn of_whole_values(secrets: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> Self {
        Self::build(secrets, Extent::Whole)
    }

    fn build(secrets: impl IntoIterator<Item = (impl AsRef<str>, String)>, extent: Extent) -> Self {
        let mut forms = BTreeMap::new();
        let mut labels = Vec::new();
        let mut pieces = Pieces::default();
        let mut encoded_bytes = 0;
        for (value, label) in secrets {
            let value = value.as_ref();
            if value.len() <= MAX_ENCODED_VALUE_BYTES && encoded_bytes < MAX_ENCODED_BYTES {
                for form in forms::encoded(value, extent) {
                    encoded_bytes += form.len();
                    forms.insert(form, labels.len());
                }
            }
            forms.extend(
                forms::plain(value, extent)
                    .into_iter()
                    .map(|form| (form, labels.len())),
            );
            labels.push(label);
            pieces.add(value);
        }
        let finder = (!forms.is_empty()).then(|| {
            // Left to choose, the library builds a DFA for a few patterns, which is huge if they
            // are long.
            let built = AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(forms.keys());
            built.expect("secrets are far smaller than the gigabytes that an automaton can hold")
        });
        let longest_form = forms.keys().map(String::len).max().unwrap_or(0);
        let starts = forms.keys().flat_map(|form| {
            form.match_indices(CUT_MARK)
                .map(|(at, _)| form[..at].to_owned())
        });
        let before_cut_marks = starts.filter(|start| !start.is_empty()).collect();
        Self {
            forms: forms.into_iter().collect(),
            longest_form,
            before_cut_marks,
            labels,
            pieces,
            finder,
        }
    }

    /// Shows each value as `{{secret:NAME}}`. The names are keyed by value.
    pub fn of_names(names: &BTreeMap<String, String>) -> Self {
        Self::new(
            names
                .iter()
                .map(|(value, name)| (value, placeholders::of_secret(name))),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.finder.is_none()
    }

    pub fn occurs_in(&self, bytes: &[u8]) -> bool {
        let Some(finder) = &self.finder else {
            return false;
        };
        finder.is_match(bytes)
            || Joined::of(bytes, Context::default())
                .is_some_and(|joined| finder.is_match(&joined.bytes))
    }

    /// Each label that would be shown, with the bytes that it would stand for. They are sorted by
    /// label.
    pub fn found_in<'a>(&self, bytes: &'a [u8]) -> Vec<(&str, &'a [u8])> {
        let mut found = Vec::new();
        let mut masked_to = 0;
        for span in self.find(bytes, Joined::of(bytes, Context::default()).as_ref()) {
            if span.start >= masked_to {
                found.push((
                    self.labels[span.label].as_str(),
                    &bytes[span.start..span.end],
                ));
            }
            masked_to = masked_to.max(span.end);
        }
        found.sort_by_key(|(label, _)| *label);
        found
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.occurs_in(bytes) {
            return bytes.into();
        }
        let mut stream = Stream::default();
        stream.held.extend(bytes);
        stream.finish(self).into()
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// Masks every string in the value, but not the keys of its objects.
    pub fn strings_in(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.occurs_in(text.as_bytes()) => *text = self.text(text),
            Value::Array(items) => {
                for item in items {
                    self.strings_in(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.strings_in(field);
                }
            }
            _ => {}
        }
    }

    /// Masks the keys too, for a value whose shape a page or a model has chosen.
    pub fn all_in(&self, value: &mut Value) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.all_in(item);
                }
            }
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    self.all_in(&mut field);
                    fields.insert(self.text(&key), field);
                }
            }
            other => self.strings_in(other),
        }
    }

    /// The spans are sorted by where they start, the longest first. They may overlap.
    fn find(&self, bytes: &[u8], joined: Option<&Joined>) -> Vec<Span> {
        let mut spans = self.find_exactly(bytes);
        if let Some(joined) = joined {
            for span in self.find_exactly(&joined.bytes) {
                spans.push(Span {
                    start: joined.origin(span.start),
                    end: joined.origin(span.end - 1) + 1,
                    ..span
                });
            }
            spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        }
        spans
    }

    /// Matches that overlap become one span, so that no part of either is left.
    fn find_exactly(&self, bytes: &[u8]) -> Vec<Span> {
        let Some(finder) = &self.finder else {
            return Vec::new();
        };
        let mut spans: Vec<Span> = Vec::new();
        // They come in the order of their ends.
        for found in finder.find_overlapping_iter(bytes) {
            let mut span = Span {
                start: found.start(),
                end: found.end(),
                label: self.forms[found.pattern().as_usize()].1,
            };
            while let Some(earlier) = spans.pop_if(|earlier| earlier.end > span.start) {
                if earlier.start < span.start {
                    span = Span {
                        end: span.end,
                        ..earlier
                    };
                }
            }
            spans.push(span);
        }
        spans
    }

    /// The shortest form that starts so, with the index of its label.
    fn first_starting_with(&self, start: &[u8]) -> Option<(&[u8], usize)> {
        let (form, label) = self.forms.get(
            self.forms
                .partition_point(|(form, _)| form.as_bytes() < start),
        )?;
        form.as_bytes()
            .starts_with(start)
            .then_some((form.as_bytes(), *label))
    }

    /// Where the longest ending starts that more bytes could turn into a secret.
    fn open_ending(&self, bytes: &[u8]) -> Option<usize> {
        (bytes.len().saturating_sub(self.longest_form)..bytes.len()).find(|start| {
            let ending = &bytes[*start..];
            // Whatever continues the ending sorts right after it.
            let next = self
                .forms
                .partition_point(|(form, _)| form.as_bytes() <= ending);
            self.forms
                .get(next)
                .is_some_and(|(form, _)| form.as_bytes().starts_with(ending))
        })
    }
}
