//! Gathers a shell's output and resizes for the relay's recording, with secrets masked.

use std::{io, path::Path, time::Duration};

use bytes::Bytes;
use drover_ops::mask::AsteriskStream;
use drover_proto::{
    limits::PIECE_BYTES,
    v1::{
        Empty, Problem, TerminalEvent, TerminalEvents, Window, flow::Part, terminal_event::Event,
    },
};
use drover_streams::ResumableStream;
use tokio::time::Instant;

use crate::masks::LatestMasks;

/// This is long enough to keep the recording out of a keystroke's way, and short enough to lose
/// little to a power cut.
const BATCH: Duration = Duration::from_millis(200);
/// What an event costs beside its text.
const EVENT_BYTES: usize = 16;

pub(super) struct Recorder {
    stream: ResumableStream,
    started: Instant,
    masks: LatestMasks,
    cover: AsteriskStream,
    /// The start of a character whose other bytes have not come yet.
    partial: Vec<u8>,
    events: Vec<TerminalEvent>,
    bytes: usize,
    /// When to flush, if there is anything.
    pub due: Option<Instant>,
}

impl Recorder {
    pub(super) fn new(stream: ResumableStream, dir: &Path, window: Window) -> io::Result<Self> {
        let mut recorder = Self {
            stream,
            started: Instant::now(),
            masks: LatestMasks::load(dir)?,
            cover: AsteriskStream::of_terminal(false),
            partial: Vec::new(),
            events: Vec::new(),
            bytes: 0,
            due: None,
        };
        recorder.resize(window);
        Ok(recorder)
    }

    pub(super) fn room(&self) -> impl Future<Output = Result<(), Problem>> + use<> {
        let stream = self.stream.clone();
        async move { stream.room().await }
    }

    pub(super) fn resize(&mut self, window: Window) {
        self.add(Event::Window(window));
    }

    pub(super) fn output(&mut self, output: Bytes) {
        let masked = self.cover.push(self.masks.get(), &output);
        for piece in masked.chunks(PIECE_BYTES) {
            self.add_text(piece);
        }
    }

    fn add_text(&mut self, bytes: &[u8]) {
        let mut whole = [&self.partial, bytes].concat();
        let last = whole
            .utf8_chunks()
            .last()
            .map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        self.partial = whole.split_off(whole.len() - if is_unfinished { last.len() } else { 0 });
        if !whole.is_empty() {
            self.add(Event::Output(String::from_utf8_lossy(&whole).into_owned()));
        }
    }

    fn add(&mut self, event: Event) {
        self.bytes += event.encoded_len() + EVENT_BYTES;
        self.events.push(TerminalEvent {
            at_us: self.started.elapsed().as_micros() as u64,
            event: Some(event),
        });
        self.due.get_or_insert_with(|| Instant::now() + BATCH);
        if self.bytes >= PIECE_BYTES {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        self.stream.push(Part::Events(TerminalEvents {
            events: std::mem::take(&mut self.events),
        }));
        self.bytes = 0;
        self.due = None;
    }

    pub(super) fn finish(mut self) {
        let held_back = self.cover.finish(self.masks.get());
        self.add_text(&held_back);
        self.flush();
        self.stream.push(Part::End(Empty {}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_comes_in_pieces_is_recorded_whole() {
        let mut recorder = Recorder::new(
            ResumableStream::new(1),
            Path::new("/nonexistent"),
            Window::default(),
        )
        .unwrap();
        for byte in b"a\xe2\x82\xac\xffb" {
            recorder.output(vec![*byte].into());
        }
        let texts = recorder
            .events
            .iter()
            .filter_map(|event| match &event.event {
                Some(Event::Output(text)) => Some(text.as_str()),
                _ => None,
            });
        assert_eq!(texts.collect::<Vec<_>>(), ["a", "€", "\u{fffd}", "b"]);
    }
}
