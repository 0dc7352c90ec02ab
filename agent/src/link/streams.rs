//! The streams that a node opens beside its link, for what would clog it.

use std::sync::Arc;

use bytes::Bytes;
use drover_proto::{
    header,
    limits::{MAX_FRAME_BYTES, PIECE_BYTES},
    v1::{Finished, OpenPipe, Piece, link_client::LinkClient},
};
use drover_transport::Connection;
use futures_util::stream;
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{Break, admission::Open};
use crate::Executor;

pub(super) struct Streams {
    client: LinkClient<Connection>,
    link_key: String,
}

impl Streams {
    pub(super) fn new(link: &Open) -> Self {
        let client = LinkClient::new(link.connection.clone()).max_decoding_message_size(MAX_FRAME_BYTES);
        Self { client, link_key: link.key.clone() }
    }

    fn request<T>(&self, body: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(body);
        header::set(&mut request, header::LINK, &self.link_key);
        request
    }

    /// A failure ends the link, so that the next one asks for the result again.
    pub(super) async fn deliver(mut self, finished: Finished) -> Result<(), Break> {
        let mut rest = Bytes::from(finished.encode_to_vec());
        let pieces = std::iter::from_fn(move || {
            let bytes = rest.split_to(rest.len().min(PIECE_BYTES));
            (!bytes.is_empty()).then(|| Piece { bytes, last: rest.is_empty() })
        });
        let request = self.request(stream::iter(pieces));
        self.client.deliver(request).await.map(drop).map_err(|status| Break::Lost(status.into()))
    }

    /// A failure needs no handling here: the reader opens the pipe again.
    pub(super) async fn pipe(mut self, open: OpenPipe, executor: Arc<impl Executor>) {
        let ((to_executor, from_reader), (to_reader, from_executor)) = (mpsc::channel(1), mpsc::channel(1));
        let mut request = self.request(ReceiverStream::new(from_executor));
        header::set(&mut request, header::PIPE, &open.pipe.to_string());
        let relaying = async move {
            let Ok(response) = self.client.pipe(request).await else { return };
            let mut frames = response.into_inner();
            while let Ok(Some(frame)) = frames.message().await {
                // The executor may have finished while its last output is still on its way.
                drop(to_executor.send(frame).await);
            }
        };
        tokio::join!(executor.pipe(open.attempt.unwrap_or_default(), from_reader, to_reader), relaying);
    }
}
