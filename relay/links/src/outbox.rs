//! The queue of frames for one connection.

use bytes::Bytes;
use drover_core::MAX_HELD_RESULTS;
use drover_proto::v1::{RelayFrame, relay_frame::Frame};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Status;

/// How many frames may wait for a node that is slow to read. One more ends its link.
const MAX_QUEUED_FRAMES: usize = 2 * MAX_HELD_RESULTS;

pub type OutgoingFrames = mpsc::Receiver<Result<RelayFrame, Status>>;

#[derive(Clone)]
pub struct Outbox {
    frames: mpsc::Sender<Result<RelayFrame, Status>>,
    /// It is cancelled when the link is to end.
    pub ended: CancellationToken,
}

impl Outbox {
    pub fn new() -> (Self, OutgoingFrames) {
        let (frames, receiver) = mpsc::channel(MAX_QUEUED_FRAMES);
        let ended = CancellationToken::new();
        (Self { frames, ended }, receiver)
    }

    /// Sends a frame that rests on nothing stored.
    pub(crate) fn send(&self, frame: Frame) {
        self.send_marked(frame, Bytes::new());
    }

    /// `mark` is that of the commit which lets the frame go.
    pub(crate) fn send_marked(&self, frame: Frame, mark: Bytes) {
        let frame = RelayFrame {
            frame: Some(frame),
            mark,
        };
        if self.frames.try_send(Ok(frame)).is_err() {
            self.ended.cancel();
        }
    }

    pub(crate) fn close(&self, reason: Status) {
        // A node that is not reading loses only the reason.
        let _ = self.frames.try_send(Err(reason));
        self.ended.cancel();
    }
}
