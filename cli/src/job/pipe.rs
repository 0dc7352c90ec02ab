//! Opens a pipe to one node's live output.

use drover_proto::{
    header,
    v1::{Offsets, PipeDown, PipeUp, pipe_up},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use crate::client::Client;

pub(super) type Pipe = (mpsc::UnboundedSender<PipeUp>, Streaming<PipeDown>);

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
    Some((up.take()?, down))
}

pub(super) fn acknowledge(up: &mpsc::UnboundedSender<PipeUp>, have: Offsets) {
    drop(up.send(PipeUp {
        frame: Some(pipe_up::Frame::Have(have)),
    }));
}
