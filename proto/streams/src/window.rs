//! What makes any stream resumable: its sender keeps items until they are acknowledged, and its
//! receiver takes each position once and in order.
//!
//! A shell, a copy and a forward count positions in parts. A command's input counts them in bytes.

use std::collections::VecDeque;

pub(crate) trait Item {
    /// How many positions of the stream it covers.
    fn length(&self) -> u64;

    /// How much memory it holds.
    fn cost(&self) -> usize;

    /// Drops its first positions, which are fewer than its length.
    fn skip(&mut self, count: u64);
}

/// The other end has left a gap, overrun its window, or acknowledged what was never sent.
#[derive(Debug, PartialEq)]
pub(crate) struct OutOfStep;

/// An unbroken stretch of a stream.
#[derive(Default)]
pub(crate) struct Window<T> {
    items: VecDeque<T>,
    start: u64,
    end: u64,
    bytes: usize,
}

impl<T: Item> Window<T> {
    /// Everything before this position has left the window.
    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    /// The position of the next item to enter.
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn items(&self) -> &VecDeque<T> {
        &self.items
    }

    pub(crate) fn push(&mut self, item: T) {
        self.end += item.length();
        self.bytes += item.cost();
        self.items.push_back(item);
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.items.pop_front()?;
        self.start += item.length();
        self.bytes -= item.cost();
        Some(item)
    }

    /// The sender forgets the items that lie wholly before `position`.
    pub(crate) fn acknowledge(&mut self, position: u64) -> Result<(), OutOfStep> {
        while let Some(item) = self.items.front()
            && self.start + item.length() <= position
        {
            self.pop();
        }
        if position > self.end {
            return Err(OutOfStep);
        }
        Ok(())
    }

    /// The receiver adds whatever of the item is new, since a sender repeats itself after a break.
    /// It takes nothing new while it holds more than `max_bytes`.
    pub(crate) fn receive(
        &mut self,
        position: u64,
        mut item: T,
        max_bytes: usize,
    ) -> Result<(), OutOfStep> {
        let repeated = self.end.checked_sub(position).ok_or(OutOfStep)?;
        if repeated >= item.length() {
            return Ok(());
        }
        if self.bytes > max_bytes {
            return Err(OutOfStep);
        }
        item.skip(repeated);
        self.push(item);
        Ok(())
    }
}
