//! A raw command's input, which may arrive twice when its reader reconnects.

use std::collections::VecDeque;

use bytes::Bytes;
use drover_proto::{
    limits::{PIECE_BYTES, PIPE_WINDOW_BYTES},
    v1::Data,
};
use tokio::{io::AsyncWriteExt, net::unix::pipe};

use super::Shared;

#[derive(Default)]
pub(super) struct Input {
    queue: VecDeque<Bytes>,
    received: u64,
    /// How much the command has been given.
    pub taken: u64,
    pub end: Option<u64>,
}

impl Input {
    /// False if the reader has skipped bytes or overrun its window.
    pub(super) fn receive(&mut self, data: &Data) -> bool {
        let Some(repeated) = self.received.checked_sub(data.offset) else {
            return false;
        };
        let fresh = data
            .bytes
            .slice(repeated.min(data.bytes.len() as u64) as usize..);
        if self.received + fresh.len() as u64 - self.taken
            > (PIPE_WINDOW_BYTES + PIECE_BYTES) as u64
        {
            return false;
        }
        self.received += fresh.len() as u64;
        self.queue.extend((!fresh.is_empty()).then_some(fresh));
        true
    }
}

/// Closes the command's input only at the end that the reader has declared.
pub(super) async fn feed(mut stdin: pipe::Sender, shared: Shared) -> Option<()> {
    let mut changes = shared.subscribe();
    loop {
        let has_news = |input: &Input| !input.queue.is_empty() || input.end == Some(input.taken);
        let next = changes
            .wait_for(|state| has_news(&state.input))
            .await
            .ok()?
            .input
            .queue
            .front()?
            .clone();
        stdin.write_all(&next).await.ok()?;
        shared.send_modify(|state| {
            state.input.queue.pop_front();
            state.input.taken += next.len() as u64;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_input_counts_once_and_a_gap_is_refused() {
        let mut input = Input::default();
        let mut receive = |offset, text: &'static str| {
            input.receive(&Data {
                offset,
                bytes: text.into(),
            })
        };
        assert!(receive(0, "abc") && receive(0, "ab") && receive(1, "bcde"));
        assert!(!receive(6, "g"));
        assert_eq!(input.queue.make_contiguous().concat(), b"abcde");
    }
}
