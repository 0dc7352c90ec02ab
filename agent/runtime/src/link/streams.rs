//! The streams that a node opens beside its link, for what would clog it.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use drover_proto::{
    header,
    limits::{MAX_CHANGE_BYTES, MAX_FRAME_BYTES},
    v1::{AttemptId, Finished, Piece, link_client::LinkClient},
};
use drover_streams::IncomingStream;
use drover_transport::Connection;
use futures_util::stream;
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status, Streaming};

use super::{admission::OpenLink, error::LinkError};
use crate::executor::Executor;

pub(super) struct SideStreams {
    client: LinkClient<Connection>,
    link_key: String,
}

impl SideStreams {
    pub(super) fn new(link: &OpenLink) -> Self {
        let client =
            LinkClient::new(link.connection.clone()).max_decoding_message_size(MAX_FRAME_BYTES);
        Self {
            client,
            link_key: link.key.clone(),
        }
    }

    fn request<T>(&self, body: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(body);
        header::set(&mut request, header::LINK, &self.link_key);
        request
    }

    /// A failure ends the link, so that the next one asks for the result again.
    pub(super) async fn deliver(mut self, finished: Finished) -> Result<(), LinkError> {
        let request = self.request(stream::iter(Piece::split(finished.encode_to_vec().into())));
        self.client.deliver(request).await.map_err(lost)?;
        Ok(())
    }

    /// Returns an offer's body, or `None` if the relay no longer has the offer open.
    /// A failure ends the link, so that the next one is offered it again.
    pub(super) async fn fetch(mut self, attempt: AttemptId) -> Result<Option<Bytes>, LinkError> {
        let request = self.request(attempt);
        let mut pieces = match self.client.fetch(request).await {
            Ok(response) => response.into_inner(),
            Err(status) if status.code() == tonic::Code::NotFound => return Ok(None),
            Err(status) => return Err(lost(status)),
        };
        let mut body = BytesMut::new();
        while let Some(piece) = pieces.message().await.map_err(lost)? {
            body.extend_from_slice(&piece.bytes);
            // A body that is too large is refused by the ledger.
            if piece.last || body.len() > MAX_CHANGE_BYTES {
                return Ok(Some(body.freeze()));
            }
        }
        Err(LinkError::lost("a job's body ended before its last piece"))
    }

    /// Carries a command's live input and output. A failure needs no handling here, since the
    /// reader opens the pipe again.
    pub(super) async fn pipe(
        mut self,
        attempt: AttemptId,
        pipe: u64,
        executor: Arc<impl Executor>,
    ) {
        let (to_executor, from_reader) = mpsc::channel(1);
        let (to_reader, from_executor) = mpsc::channel(1);
        let mut request = self.request(ReceiverStream::new(from_executor));
        header::set(&mut request, header::PIPE, &pipe.to_string());
        let receiving = async move { pass_on(self.client.pipe(request).await, to_executor).await };
        tokio::join!(executor.pipe(attempt, from_reader, to_reader), receiving);
    }

    /// Carries a shell, a copy or a forward, as [`Self::pipe`] does a command. With a `listener`
    /// the stream goes there, and not to the executor.
    pub(super) async fn flow(
        mut self,
        attempt: AttemptId,
        pipe: u64,
        executor: Arc<impl Executor>,
        listener: Option<mpsc::Sender<IncomingStream>>,
    ) {
        let (to_work, mut from) = mpsc::channel(1);
        let (to, from_work) = mpsc::channel(1);
        let mut request = self.request(ReceiverStream::new(from_work));
        header::set(&mut request, header::PIPE, &pipe.to_string());
        let joining = async move {
            let Some(listener) = listener else {
                return executor.flow(attempt, from, to).await;
            };
            if let Some(first) = from.recv().await {
                // If the listener has ended, dropping the stream tells the operator so.
                let _ = listener.send(IncomingStream { first, from, to }).await;
            }
        };
        let receiving = async move { pass_on(self.client.carry(request).await, to_work).await };
        tokio::join!(joining, receiving);
    }
}

/// Even a refusal on a side stream ends only this link, and not the node.
fn lost(status: Status) -> LinkError {
    LinkError::Lost(status.into())
}

async fn pass_on<T>(response: Result<Response<Streaming<T>>, Status>, to_work: mpsc::Sender<T>) {
    let mut frames = match response {
        Ok(response) => response.into_inner(),
        Err(status) => return tracing::debug!(code = ?status.code(), "the stream did not open"),
    };
    while let Ok(Some(frame)) = frames.message().await {
        // The work may have finished while its last output is still on its way.
        let _ = to_work.send(frame).await;
    }
}
