//! Sends our stdin to a raw command, keeping what it has not yet taken in case the pipe breaks.

use std::io;

use bytes::BytesMut;
use drover_proto::{
    limits::PIECE_BYTES,
    v1::{PipeUp, pipe_up::Frame},
};
use drover_streams::pipe::InputSender;
use tokio::{
    io::{AsyncReadExt, Stdin},
    sync::{mpsc, watch},
};

use super::pipe;

pub(super) struct StdinForwarder {
    stdin: Stdin,
    sender: InputSender,
    ended: bool,
}

impl StdinForwarder {
    pub(super) fn new() -> Self {
        Self {
            stdin: tokio::io::stdin(),
            sender: InputSender::default(),
            ended: false,
        }
    }

    /// Feeds one pipe. Returns only if stdin cannot be read, which must not pass for its end.
    pub(super) async fn feed(
        &mut self,
        up: &mpsc::UnboundedSender<PipeUp>,
        mut taken: watch::Receiver<u64>,
    ) -> io::Error {
        for data in self.sender.to_send_again() {
            pipe::send(up, Frame::Stdin(data));
        }
        while !self.ended {
            let has_room = taken.wait_for(|&taken| self.sender.has_room(taken)).await;
            let taken = has_room.map_or(0, |taken| *taken);
            self.sender.acknowledge(taken);
            let mut buffer = BytesMut::with_capacity(PIECE_BYTES);
            match self.stdin.read_buf(&mut buffer).await {
                Ok(0) => self.ended = true,
                Ok(_) => {
                    let data = self.sender.push(buffer.to_vec().into());
                    pipe::send(up, Frame::Stdin(data));
                }
                Err(error) => return io::Error::other(format!("cannot read stdin: {error}")),
            }
        }
        pipe::send(up, Frame::StdinEnd(self.sender.length()));
        std::future::pending().await
    }
}
