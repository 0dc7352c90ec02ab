//! What a tab's pages have logged, asked for and sent. There is no I/O here.

mod console;
mod network;
mod sockets;

use std::collections::VecDeque;

use serde_json::Value;

use crate::{
    cdp::{Event, Session},
    limits::{MAX_LOG_BYTES, MAX_LOG_ENTRIES},
};
pub use network::Exchange;

#[derive(Default)]
pub struct Logs {
    pub console: Ring<Line>,
    pub errors: Ring<Line>,
    pub requests: Ring<Exchange>,
    /// The request that the inspector has picked.
    pub picked: Option<u64>,
    pub intercepted: Ring<Line>,
    pub sockets: Ring<sockets::Socket>,
    pub socket_messages: Ring<Line>,
}

/// An entry that never changes, kept as JSON text since that takes a tenth of the room.
pub struct Line {
    pub at_ms: u64,
    json: Box<str>,
}

/// The newest entries, within a count and a size. Each keeps its number while older ones go.
pub struct Ring<T> {
    entries: VecDeque<(T, usize)>,
    first: u64,
    bytes: usize,
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            first: 0,
            bytes: 0,
        }
    }
}

impl<T> Ring<T> {
    fn push(&mut self, entry: T, bytes: usize) {
        self.entries.push_back((entry, bytes));
        self.bytes += bytes;
        while (self.entries.len() > MAX_LOG_ENTRIES || self.bytes > MAX_LOG_BYTES)
            && let Some((_, freed)) = self.entries.pop_front()
        {
            (self.first, self.bytes) = (self.first + 1, self.bytes - freed);
        }
    }

    /// Oldest first, with their numbers.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.entries
            .iter()
            .enumerate()
            .map(|(index, (entry, _))| (self.first + index as u64, entry))
    }

    /// The newest that fits, whose size is about to grow by `bytes`.
    fn find(&mut self, bytes: usize, fits: impl Fn(&T) -> bool) -> Option<(u64, &mut T)> {
        let (index, (entry, size)) = self
            .entries
            .iter_mut()
            .enumerate()
            .rfind(|(_, (entry, _))| fits(entry))?;
        (*size, self.bytes) = (*size + bytes, self.bytes + bytes);
        Some((self.first + index as u64, entry))
    }

    /// Returns how many there were.
    pub fn clear(&mut self) -> usize {
        std::mem::take(self).entries.len()
    }

    /// Whether older entries have made way for newer.
    pub fn has_dropped(&self) -> bool {
        self.first > 0
    }
}

impl Ring<Line> {
    pub fn add(&mut self, mut entry: Value) {
        let at_ms = drover_proto::time::unix_ms();
        entry["timestamp"] = drover_proto::time::iso(at_ms).into();
        let json: Box<str> = entry.to_string().into();
        let bytes = json.len();
        self.push(Line { at_ms, json }, bytes);
    }

    /// Newest first, with their numbers.
    pub fn newest(&self) -> impl Iterator<Item = (u64, Value)> {
        self.iter()
            .rev()
            .filter_map(|(number, line)| Some((number, line.json.parse().ok()?)))
    }

    pub fn since(&self, from_ms: u64) -> impl Iterator<Item = Value> {
        self.iter()
            .filter(move |(_, line)| line.at_ms >= from_ms)
            .filter_map(|(_, line)| line.json.parse().ok())
    }
}

impl Logs {
    /// Says whether the event was one for the logs.
    pub(super) fn record(&mut self, event: &Event, from: &Session) -> bool {
        let params = event.raw();
        match event.method.as_str() {
            "Runtime.consoleAPICalled" => self.console.add(console::message(params)),
            "Runtime.exceptionThrown" => {
                let error = console::error(&params["exceptionDetails"]);
                self.console.add(console::as_message(&error));
                self.errors.add(error);
            }
            method if method.starts_with("Network.webSocket") => {
                sockets::record(self, method, params)
            }
            method if method.starts_with("Network.") => {
                network::record(&mut self.requests, method, params, from)
            }
            _ => return false,
        }
        true
    }

    /// Chromium does not report the end of a socket that goes with its page.
    pub(super) fn leave_page(&mut self) {
        self.sockets
            .entries
            .iter_mut()
            .for_each(|(socket, _)| socket.ready_state = sockets::CLOSED);
    }
}

fn text(value: &Value) -> String {
    crate::fault::quoted(value.as_str().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_ring_stays_within_its_size_and_entries_keep_their_numbers(
            sizes in prop::collection::vec(0..MAX_LOG_BYTES / 3, 1..40),
        ) {
            let mut ring = Ring::default();
            for (number, size) in (0..).zip(&sizes) {
                ring.push(number, *size);
            }
            prop_assert!(ring.iter().all(|(number, entry)| number == *entry));
            prop_assert!(ring.iter().map(|(number, _)| sizes[number as usize]).sum::<usize>() <= MAX_LOG_BYTES);
            prop_assert_eq!(ring.iter().last().unwrap().0 as usize, sizes.len() - 1);
        }
    }
}
