//! A log that keeps only its newest entries.

use std::collections::VecDeque;

use serde_json::Value;

use crate::limits::{MAX_LOG_BYTES, MAX_LOG_ENTRIES};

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
    pub(super) fn push(&mut self, entry: T, bytes: usize) {
        self.entries.push_back((entry, bytes));
        self.bytes += bytes;
        while (self.entries.len() > MAX_LOG_ENTRIES || self.bytes > MAX_LOG_BYTES)
            && let Some((_, freed)) = self.entries.pop_front()
        {
            self.first += 1;
            self.bytes -= freed;
        }
    }

    /// Lists the entries oldest first, with their numbers.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.entries
            .iter()
            .enumerate()
            .map(|(index, (entry, _))| (self.first + index as u64, entry))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().map(|(entry, _)| entry)
    }

    /// Returns the newest that fits, whose size is about to grow by `bytes`.
    pub(super) fn find(
        &mut self,
        bytes: usize,
        fits: impl Fn(&T) -> bool,
    ) -> Option<(u64, &mut T)> {
        let (index, (entry, size)) = self
            .entries
            .iter_mut()
            .enumerate()
            .rfind(|(_, (entry, _))| fits(entry))?;
        *size += bytes;
        self.bytes += bytes;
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

    /// Lists the entries newest first, with their numbers.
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
