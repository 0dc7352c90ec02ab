//! Opens a pipe to one node's live output.

use drover_proto::{
    header,
    v1::{Offsets, PipeDown, PipeUp, pipe_up},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use crate::client::Client;

pub(super) struct Pipe {
    pub up: mpsc::UnboundedSender<PipeUp>,
    pub down: Streaming<PipeDown>,
}

/// Opens it from the offsets in `have`. Callers try again for as long as the job runs, and its
/// outcome says what went wrong, so any failure is `None`.
pub(super) async fn open(client: &Client, job: &str, node: &str, have: Offsets) -> Option<Pipe> {
    let up = std::cell::Cell::new(None);
    let opened = client.call(async |rpc| {
        let (sender, frames) = mpsc::unbounded_channel();
        acknowledge(&sender, have);
        up.set(Some(sender));
        let mut request = tonic::Request::new(UnboundedReceiverStream::new(frames));
        header::set(&mut request, header::JOB, job);
        header::set(&mut request, header::NODE, node);
        rpc.pipe(request).await
    });
    let down = opened.await.ok()?;
    Some(Pipe {
        up: up.take()?,
        down,
    })
}

pub(super) fn acknowledge(up: &mpsc::UnboundedSender<PipeUp>, have: Offsets) {
    send(up, pipe_up::Frame::Have(have));
}

pub(super) fn send(up: &mpsc::UnboundedSender<PipeUp>, frame: pipe_up::Frame) {
    // The reader of the other direction notices a broken pipe, and opens another.
    let _ = up.send(PipeUp { frame: Some(frame) });
}
