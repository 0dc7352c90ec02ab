//! The service that nodes call.

use bytes::BytesMut;
use drover_core::dispatch::{RELINK_GRACE, RESTART_GRACE};
use drover_links::{Outbox, OutgoingFrames};
use drover_proto::{
    ErrorCode, header,
    limits::{MAX_RESULT_BYTES, PIECE_BYTES},
    v1::{
        AttemptId, CheckRequest, Empty, Finished, Flow, NodeFrame, Piece, PipeDown, PipeUp,
        Problem, link_server::Link,
    },
};
use drover_transport::{Peer, Unauthenticated};
use prost::Message;
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};
use tracing::{Instrument, debug_span};

use crate::{entry::EntryRelay, services::Api};

#[tonic::async_trait]
impl Link for Api {
    type AttachStream = OutgoingFrames;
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
        let client = request.extensions().get::<Unauthenticated>().cloned();
        let (outbox, frames) = Outbox::new();
        let grace = if request.extensions().get::<EntryRelay>().is_some() {
            RESTART_GRACE
        } else {
            RELINK_GRACE
        };
        // The task ends with its stream, and must then record that, so it is not aborted with it.
        let api = self.clone();
        // Each future that it is handed on to would otherwise keep room for all of it.
        let incoming = Box::new(request.into_inner());
        let serving = async move {
            api.agents
                .serve(incoming, outbox, peer, client, grace)
                .await
        };
        let span = debug_span!("link", from = %peer.address, node = tracing::field::Empty);
        tokio::spawn(serving.instrument(span));
        Ok(Response::new(frames))
    }

    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<Empty>, Status> {
        let CheckRequest {
            relay_id,
            join_secret,
            public_key,
        } = request.into_inner();
        if !relay_id.is_empty() && relay_id != self.inviter.tls.relay_id {
            return Err(Problem::new(
                ErrorCode::WrongRelay,
                "another relay answers at this address; check the address",
            )
            .into());
        }
        self.state
            .read(|core| core.check_admission(&public_key, &join_secret))??;
        Ok(Response::new(Empty {}))
    }

    async fn deliver(&self, request: Request<Streaming<Piece>>) -> Result<Response<Empty>, Status> {
        let (link, deliveries) = self
            .agents
            .links
            .find_by_key(header::get(&request, header::LINK))?;
        let _turn = deliveries.acquire().await;
        let mut pieces = request.into_inner();
        let mut bytes = BytesMut::new();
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
                self.agents.links.record_result(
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
        let (link, _) = self
            .agents
            .links
            .find_by_key(header::get(&request, header::LINK))?;
        let body = self
            .state
            .read(|core| core.sent_body(&link.node, &request.get_ref().into()))?;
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
        let (link, _) = self
            .agents
            .links
            .find_by_key(header::get(&request, header::LINK))?;
        let number = header::get(&request, header::PIPE)
            .parse()
            .map_err(Problem::invalid)?;
        Ok(Response::new(self.active.pipes.answer(
            &link.node,
            number,
            request.into_inner(),
        )?))
    }

    async fn carry(
        &self,
        request: Request<Streaming<Flow>>,
    ) -> Result<Response<Self::CarryStream>, Status> {
        let (link, _) = self
            .agents
            .links
            .find_by_key(header::get(&request, header::LINK))?;
        let number = header::get(&request, header::PIPE)
            .parse()
            .map_err(Problem::invalid)?;
        Ok(Response::new(self.active.flows.answer(
            &link.node,
            number,
            request.into_inner(),
        )?))
    }
}
