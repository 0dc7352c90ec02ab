//! The HTTP/3 server.

use std::{io, net::UdpSocket, sync::Arc, time::Duration};

use aws_lc_rs::hmac;
use axum::Router;
use bytes::Bytes;
use drover_proto::ids::sha256;
use http::Response;
use quinn::crypto::rustls::QuicServerConfig;
use quinn_proto::HashedConnectionIdGenerator;
use tokio::{task::JoinSet, time::timeout};
use tower::ServiceExt;

use super::{Lobby, Peer, Stranger};
use crate::{
    BoxError, Transport,
    http3::{Half, Receiving, Sending},
    tuning::{self, HANDSHAKE_TIMEOUT, MAX_HEADER_BYTES},
};

type Connection = h3::server::Connection<h3_quinn::Connection, Bytes>;
type Resolver = h3::server::RequestResolver<h3_quinn::Connection, Bytes>;

pub(super) fn endpoint(
    socket: UdpSocket,
    mut tls: rustls::ServerConfig,
    secret: &[u8; 32],
) -> io::Result<quinn::Endpoint> {
    tls.alpn_protocols = vec![b"h3".to_vec()];
    let mut server =
        quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).map_err(io::Error::other)?));
    server.transport_config(Arc::new(tuning::quic()));

    // A stateless reset is sent only for a connection id that this key could have made.
    let id_key = sha256(secret).first_chunk().copied().map_or(0, u64::from_le_bytes);
    let mut config = quinn::EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, secret)));
    config
        .cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)))
        .min_reset_interval(Duration::from_micros(50));
    quinn::Endpoint::new(config, Some(server), socket, Arc::new(quinn::TokioRuntime))
}

pub(super) async fn accept(endpoint: quinn::Endpoint, router: Router, lobby: &Lobby) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(incoming) = endpoint.accept() => {
                if lobby.is_busy() && !incoming.remote_address_validated() {
                    drop(incoming.retry());
                } else if let Some(stranger) = lobby.enter(incoming.remote_address().ip()) {
                    let (incoming, router) = (Box::new(incoming), router.clone());
                    connections.spawn(async move {
                        stranger.unless_evicted(Box::pin(serve(incoming, router, stranger.clone()))).await
                    });
                } else {
                    incoming.ignore();
                }
            }
            Some(ended) = connections.join_next() => tracing::debug!(?ended, "a QUIC connection ended"),
            else => return,
        }
    }
}

/// Without the boxes, what a handshake needs would stay in the task of each idle link: 18 KiB.
async fn handshake(incoming: Box<quinn::Incoming>) -> Result<(quinn::Connection, Box<Connection>), BoxError> {
    let quic = timeout(HANDSHAKE_TIMEOUT, incoming.accept()?).await??;
    let mut builder = h3::server::builder();
    builder.max_field_section_size(MAX_HEADER_BYTES.into()).send_grease(false);
    Ok((quic.clone(), Box::new(builder.build(h3_quinn::Connection::new(quic)).await?)))
}

async fn serve(incoming: Box<quinn::Incoming>, router: Router, stranger: Stranger) -> Result<(), BoxError> {
    let (quic, mut connection) = Box::pin(handshake(incoming)).await?;
    let mut requests = JoinSet::new();
    while let Some(resolver) = connection.accept().await? {
        while requests.try_join_next().is_some() {}
        let peer = Peer { address: quic.remote_address(), transport: Transport::Quic };
        requests.spawn(respond(resolver, (peer, stranger.clone()), router.clone()));
    }
    Ok(())
}

async fn respond(resolver: Resolver, (peer, stranger): (Peer, Stranger), router: Router) -> Result<(), BoxError> {
    let (request, stream) = timeout(HANDSHAKE_TIMEOUT, resolver.resolve_request()).await??;
    let (mut send, receive) = stream.split();
    let mut request = request.map(|()| Receiving::new(Half::Server(receive), None));
    request.extensions_mut().insert(peer);
    request.extensions_mut().insert(stranger);
    let (head, body) = router.oneshot(request).await?.into_parts();
    send.send_response(Response::from_parts(head, ())).await?;
    Sending::new(Half::Server(send)).send(body).await
}
