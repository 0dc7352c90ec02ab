//! Sends our stdin to a raw command, keeping what it has not yet taken in case the pipe breaks.

use std::{collections::VecDeque, io};

use bytes::BytesMut;
use drover_proto::{
    limits::{PIECE_BYTES, PIPE_WINDOW_BYTES},
    v1::{Data, PipeUp, pipe_up::Frame},
};
use tokio::{
    io::{AsyncReadExt, Stdin},
    sync::{mpsc, watch},
};

use super::pipe;

pub(super) struct StdinForwarder {
    stdin: Stdin,
    unacknowledged: VecDeque<Data>,
    read: u64,
    ended: bool,
}

impl StdinForwarder {
    pub(super) fn new() -> Self {
        Self {
            stdin: tokio::io::stdin(),
            unacknowledged: VecDeque::new(),
            read: 0,
            ended: false,
        }
    }

    /// Feeds one pipe. Returns only if stdin cannot be read, which must not pass for its end.
    pub(super) async fn feed(
        &mut self,
        up: &mpsc::UnboundedSender<PipeUp>,
        mut taken: watch::Receiver<u64>,
    ) -> io::Error {
        for data in &self.unacknowledged {
            pipe::send(up, Frame::Stdin(data.clone()));
        }
        while !self.ended {
            let has_room = taken
                .wait_for(|&taken| self.read.saturating_sub(taken) < PIPE_WINDOW_BYTES as u64)
                .await;
            let taken = has_room.map_or(0, |taken| *taken);
            while self
                .unacknowledged
                .pop_front_if(|data| data.offset + data.bytes.len() as u64 <= taken)
                .is_some()
            {}
            let mut buffer = BytesMut::with_capacity(PIECE_BYTES);
            match self.stdin.read_buf(&mut buffer).await {
                Ok(0) => self.ended = true,
                Ok(length) => {
                    let data = Data {
                        offset: self.read,
                        bytes: buffer.to_vec().into(),
                    };
                    self.read += length as u64;
                    self.unacknowledged.push_back(data.clone());
                    pipe::send(up, Frame::Stdin(data));
                }
                Err(error) => return io::Error::other(format!("cannot read stdin: {error}")),
            }
        }
        pipe::send(up, Frame::StdinEnd(self.read));
        std::future::pending().await
    }
}
