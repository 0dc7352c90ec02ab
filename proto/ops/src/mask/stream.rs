//! Masks output that comes in pieces.

use std::borrow::Cow;

use super::{
    Masker, corrections,
    joined::{self, Context, Joined, asterisks},
    typing::Typing,
};

/// Masks bytes that come in pieces, holding back an ending that may yet turn out to be the start of
/// a secret.
#[derive(Default)]
pub struct Stream {
    pub(super) held: Vec<u8>,
    /// How many of the held bytes a label that has been released already stands for.
    pub(super) covered: usize,
    /// It describes the text before the held bytes.
    pub(super) context: Context,
    pub(super) has_masked: bool,
    /// It writes asterisks in place of labels, for an [`super::AsteriskStream`].
    pub(super) keeps_length: bool,
    /// Only a terminal's stream has one.
    pub(super) typing: Option<Typing>,
    pub(super) follows_corrections: bool,
}

impl Stream {
    pub fn has_masked(&self) -> bool {
        self.has_masked
    }

    pub fn push<'a>(&mut self, masker: &Masker, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if masker.is_empty() && self.held.is_empty() {
            return bytes.into();
        }
        self.held.extend(bytes);
        let limit = if self.follows_corrections {
            corrections::open_from(&self.held)
        } else {
            self.held.len()
        };
        self.release_settled(masker, limit).into()
    }

    /// Gives up what cannot go on as a secret, but no more than `limit` bytes.
    pub(super) fn release_settled(&mut self, masker: &Masker, limit: usize) -> Vec<u8> {
        let joined = Joined::of(&self.held, self.context);
        let open_if_joined = joined
            .as_ref()
            .and_then(|joined| Some(joined.origin(masker.open_ending(&joined.bytes)?)));
        let open = masker
            .open_ending(&self.held)
            .into_iter()
            .chain(open_if_joined)
            .min();
        self.release(
            masker,
            joined.as_ref(),
            open.map_or(limit, |open| open.min(limit)),
        )
    }

    pub fn finish(&mut self, masker: &Masker) -> Vec<u8> {
        let joined = Joined::of(&self.held, self.context);
        self.release(masker, joined.as_ref(), self.held.len())
    }

    /// Gives up the first `count` of the held bytes, masked.
    fn release(&mut self, masker: &Masker, joined: Option<&Joined>, count: usize) -> Vec<u8> {
        let mut shown = Vec::with_capacity(count);
        let mut done = self.covered;
        let mut spans = masker.find(&self.held, joined);
        if let Some(typing) = &mut self.typing {
            spans.extend(typing.find(masker, &self.held, count));
            if self.follows_corrections && count > 0 {
                spans.extend(corrections::find(masker, &self.held).spans);
            }
            spans.sort_by_key(|span| span.start);
        }
        for span in spans.into_iter().take_while(|span| span.start < count) {
            if span.start >= done {
                shown.extend(&self.held[done..span.start]);
                if !self.keeps_length {
                    shown.extend(masker.labels[span.label].bytes());
                }
                self.has_masked = true;
            }
            let secret = self
                .held
                .get(done.max(span.start)..span.end)
                .unwrap_or_default();
            if self.keeps_length {
                shown.extend(asterisks(secret));
            } else {
                shown.extend(joined::controls_in(secret));
            }
            done = done.max(span.end);
        }
        shown.extend(&self.held[done.min(count)..count]);
        self.covered = done.saturating_sub(count);
        self.context.base64_run = joined::run_after(self.context.base64_run, &self.held[..count]);
        self.held.drain(..count);
        shown
    }
}
