//! The queue of frames for one connection.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use drover_core::MAX_HELD_RESULTS;
use drover_proto::v1::{RelayFrame, relay_frame::Frame};
use tokio::sync::mpsc;
use tokio_stream::Stream;
use tokio_util::sync::CancellationToken;
use tonic::Status;

/// How many frames may wait for a node that is slow to read. One more ends its link.
const MAX_QUEUED_FRAMES: usize = 2 * MAX_HELD_RESULTS;

/// A channel holds room for 32 of these even while it is empty, so without the box each idle link
/// would cost 5 KiB more.
type Queued = Box<Result<RelayFrame, Status>>;

/// The end of an [`Outbox`] from which its connection takes the frames.
pub struct OutgoingFrames(mpsc::Receiver<Queued>);

impl Stream for OutgoingFrames {
    type Item = Result<RelayFrame, Status>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0
            .poll_recv(cx)
            .map(|queued| queued.map(|frame| *frame))
    }
}

#[derive(Clone)]
pub struct Outbox {
    frames: mpsc::Sender<Queued>,
    /// It is cancelled when the link is to end.
    pub ended: CancellationToken,
}

impl Outbox {
    pub fn new() -> (Self, OutgoingFrames) {
        let (frames, receiver) = mpsc::channel(MAX_QUEUED_FRAMES);
        let ended = CancellationToken::new();
        (Self { frames, ended }, OutgoingFrames(receiver))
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
        if self.frames.try_send(Box::new(Ok(frame))).is_err() {
            self.ended.cancel();
        }
    }

    pub(crate) fn close(&self, reason: Status) {
        // A node that is not reading loses only the reason.
        let _ = self.frames.try_send(Box::new(Err(reason)));
        self.ended.cancel();
    }
}
