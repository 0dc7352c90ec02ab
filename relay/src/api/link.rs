//! The service that nodes call.

use std::sync::Arc;

use bytes::BytesMut;
use drover_proto::{
    ErrorCode, header,
    ids::Id,
    limits::{MAX_RESULT_BYTES, PIECE_BYTES},
    v1::{
        AttemptId, CheckRequest, Empty, Finished, Flow, NodeFrame, Piece, PipeDown, PipeUp,
        Problem, RelayFrame, link_server::Link,
    },
};
use drover_transport::{Peer, Stranger};
use prost::Message;
use tokio::sync::Semaphore;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};

use super::Api;
use crate::{
    dispatch::{RELINK_GRACE, RESTART_GRACE},
    front::Entrance,
    hub::{LinkId, Outbox},
};

#[tonic::async_trait]
impl Link for Api {
    type AttachStream = ReceiverStream<Result<RelayFrame, Status>>;
    type PipeStream = BoxStream<PipeUp>;
    type CarryStream = BoxStream<Flow>;
    type FetchStream = BoxStream<Piece>;

    async fn attach(
        &self,
        request: Request<Streaming<NodeFrame>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let peer = *request
            .extensions()
            .get::<Peer>()
            .ok_or_else(|| Status::internal("the request has no peer"))?;
        let (stranger, (outbox, frames)) = (
            request.extensions().get::<Stranger>().cloned(),
            Outbox::new(),
        );
        let grace = if request.extensions().get::<Entrance>().is_some() {
            RESTART_GRACE
        } else {
            RELINK_GRACE
        };
        // The task ends with its stream, and must then record that, so it is not aborted with it.
        tokio::spawn(
            self.clone()
                .serve_link(request.into_inner(), outbox, peer, stranger, grace),
        );
        Ok(Response::new(ReceiverStream::new(frames)))
    }

    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<Empty>, Status> {
        let CheckRequest {
            relay_id,
            join_secret,
            public_key,
        } = request.into_inner();
        if !relay_id.is_empty() && relay_id != self.inviter.face.relay_id {
            return Err(Problem::new(
                ErrorCode::WrongRelay,
                "another relay answers at this address; check the address",
            )
            .into());
        }
        self.hub.with(|state| {
            state
                .registry
                .check(&public_key, &join_secret, state.now_ms)
        })??;
        Ok(Response::new(Empty {}))
    }

    async fn deliver(&self, request: Request<Streaming<Piece>>) -> Result<Response<Empty>, Status> {
        let (link, deliveries) = self.linked(&request)?;
        let _turn = deliveries.acquire().await;
        let (mut pieces, mut bytes) = (request.into_inner(), BytesMut::new());
        while let Some(piece) = pieces.message().await? {
            bytes.extend_from_slice(&piece.bytes);
            if bytes.len() > MAX_RESULT_BYTES + PIECE_BYTES {
                return Err(Problem::invalid(format!(
                    "a result may have at most {} MiB",
                    MAX_RESULT_BYTES >> 20
                ))
                .into());
            }
            if piece.last {
                self.finished(
                    &link,
                    Finished::decode(bytes.freeze()).map_err(Problem::invalid)?,
                )?;
                return Ok(Response::new(Empty {}));
            }
        }
        Err(Problem::invalid("the result ended before its last piece").into())
    }

    async fn fetch(
        &self,
        request: Request<AttemptId>,
    ) -> Result<Response<Self::FetchStream>, Status> {
        let (link, _) = self.linked(&request)?;
        let body = self
            .hub
            .with(|state| state.dispatcher.body(&link.node, request.get_ref()))?;
        let body = body.ok_or_else(|| {
            Problem::new(ErrorCode::NoMatch, "this node has no such attempt open")
        })?;
        Ok(Response::new(Box::pin(futures_util::stream::iter(
            Piece::split(body).map(Ok),
        ))))
    }

    async fn pipe(
        &self,
        request: Request<Streaming<PipeDown>>,
    ) -> Result<Response<Self::PipeStream>, Status> {
        let (link, _) = self.linked(&request)?;
        let number = header::get(&request, header::PIPE)
            .parse()
            .map_err(Problem::invalid)?;
        Ok(Response::new(self.pipes.answer(
            &link.node,
            number,
            request.into_inner(),
        )?))
    }

    async fn carry(
        &self,
        request: Request<Streaming<Flow>>,
    ) -> Result<Response<Self::CarryStream>, Status> {
        let (link, _) = self.linked(&request)?;
        let number = header::get(&request, header::PIPE)
            .parse()
            .map_err(Problem::invalid)?;
        Ok(Response::new(self.flows.answer(
            &link.node,
            number,
            request.into_inner(),
        )?))
    }
}

impl Api {
    /// The live link that a node's extra stream belongs to.
    fn linked<T>(&self, request: &Request<T>) -> Result<(LinkId, Arc<Semaphore>), Problem> {
        let link = LinkId::parse(header::get(request, header::LINK));
        let deliveries = self
            .hub
            .with(|state| state.link(&link).map(|handle| handle.deliveries.clone()))?;
        Ok((
            link,
            deliveries.ok_or_else(|| {
                Problem::new(
                    ErrorCode::NotSignedIn,
                    "this stream belongs to no live link",
                )
            })?,
        ))
    }

    pub(super) fn finished(&self, link: &LinkId, finished: Finished) -> Result<(), Problem> {
        let attempt = finished
            .attempt
            .filter(|attempt| Id::Job.fits(&attempt.job));
        let attempt = attempt.ok_or_else(|| Problem::invalid("the result names no attempt"))?;
        self.hub.with(|state| {
            if state.link(link).is_some() {
                state
                    .dispatcher
                    .finished(&link.node, attempt, finished.report.unwrap_or_default());
            }
        })
    }
}
