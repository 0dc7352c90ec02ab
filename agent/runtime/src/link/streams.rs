//! The streams that a node opens beside its link, for what would clog it.

use std::sync::Arc;

use bytes::BytesMut;
use drover_proto::{
    header,
    limits::{MAX_CHANGE_BYTES, MAX_FRAME_BYTES},
    v1::{Finished, Offer, OpenPipe, Piece, link_client::LinkClient},
};
use drover_streams::Caller;
use drover_transport::Connection;
use futures_util::stream;
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status, Streaming};

use super::{Break, admission::Open};
use crate::Executor;

pub(super) struct Streams {
    client: LinkClient<Connection>,
    link_key: String,
}

impl Streams {
    pub(super) fn new(link: &Open) -> Self {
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
    pub(super) async fn deliver(mut self, finished: Finished) -> Result<(), Break> {
        let request = self.request(stream::iter(Piece::split(finished.encode_to_vec().into())));
        self.client
            .deliver(request)
            .await
            .map(drop)
            .map_err(|status| Break::Lost(status.into()))
    }

    /// Gives an offer its body. `None` if the relay no longer has it open.
    /// A failure ends the link, so that the next one is offered it again.
    pub(super) async fn fetch(mut self, offer: Offer) -> Result<Option<Offer>, Break> {
        let lost = |status: Status| Break::Lost(status.into());
        let mut pieces = match self
            .client
            .fetch(self.request(offer.attempt.clone().unwrap_or_default()))
            .await
        {
            Err(status) if status.code() == tonic::Code::NotFound => return Ok(None),
            answer => answer.map_err(lost)?.into_inner(),
        };
        let mut body = BytesMut::new();
        while let Some(piece) = pieces.message().await.map_err(lost)? {
            body.extend_from_slice(&piece.bytes);
            // One that is too large is refused by the ledger.
            if piece.last || body.len() > MAX_CHANGE_BYTES {
                return Ok(Some(Offer {
                    body: body.freeze(),
                    ..offer
                }));
            }
        }
        Err(Break::lost("a job's body ended before its last piece"))
    }

    /// A failure needs no handling here: the reader opens the pipe again.
    pub(super) async fn pipe(mut self, open: OpenPipe, executor: Arc<impl Executor>) {
        let ((to_executor, from_reader), (to_reader, from_executor)) =
            (mpsc::channel(1), mpsc::channel(1));
        let mut request = self.request(ReceiverStream::new(from_executor));
        header::set(&mut request, header::PIPE, &open.pipe.to_string());
        let relaying = async move { pass_on(self.client.pipe(request).await, to_executor).await };
        tokio::join!(
            executor.pipe(open.attempt.unwrap_or_default(), from_reader, to_reader),
            relaying
        );
    }

    /// As [`Self::pipe`]. With `calls` the stream goes there, and not to the executor.
    pub(super) async fn flow(
        mut self,
        open: OpenPipe,
        executor: Arc<impl Executor>,
        calls: Option<mpsc::Sender<Caller>>,
    ) {
        let ((to_work, mut from), (to, from_work)) = (mpsc::channel(1), mpsc::channel(1));
        let mut request = self.request(ReceiverStream::new(from_work));
        header::set(&mut request, header::PIPE, &open.pipe.to_string());
        let joining = async move {
            let Some(calls) = calls else {
                return executor
                    .flow(open.attempt.unwrap_or_default(), from, to)
                    .await;
            };
            if let Some(first) = from.recv().await {
                drop(calls.send(Caller { first, from, to }).await);
            }
        };
        tokio::join!(joining, async move {
            pass_on(self.client.carry(request).await, to_work).await
        });
    }
}

async fn pass_on<T>(response: Result<Response<Streaming<T>>, Status>, to_work: mpsc::Sender<T>) {
    let Ok(mut frames) = response.map(Response::into_inner) else {
        return;
    };
    while let Ok(Some(frame)) = frames.message().await {
        // The work may have finished while its last output is still on its way.
        drop(to_work.send(frame).await);
    }
}
