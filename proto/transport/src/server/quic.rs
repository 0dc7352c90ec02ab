//! The HTTP/3 server.

use std::{io, net::UdpSocket, sync::Arc, time::Duration};

use aws_lc_rs::hmac;
use axum::{Router, body::Body};
use bytes::Bytes;
use drover_proto::ids::sha256;
use http::Response;
use quinn::crypto::rustls::QuicServerConfig;
use quinn_proto::HashedConnectionIdGenerator;
use tokio::{task::JoinSet, time::timeout};
use tower::ServiceExt;

use super::{Peer, PreAuthLimiter, Unauthenticated, allowance};
use crate::{
    BoxError, Transport,
    http3::{Closer, Half, Receiving, Sending, checked},
    tuning::{self, CONNECTION_WINDOW, HANDSHAKE_TIMEOUT, MAX_HEADER_BYTES},
};

/// Once a credential has been shown only each stream's own window applies, so that no stream holds
/// up another.
const UNLIMITED_WINDOW: quinn::VarInt = quinn::VarInt::from_u32(u32::MAX);
/// What is kept of the packets of a connection that has not been accepted yet, and of all such
/// connections.
const MAX_EARLY_BYTES: u64 = 16 << 10;
const MAX_ALL_EARLY_BYTES: u64 = 16 << 20;

type Connection = h3::server::Connection<checked::Connection, Bytes>;
type Resolver = h3::server::RequestResolver<checked::Connection, Bytes>;

pub(super) fn endpoint(
    socket: UdpSocket,
    mut tls: rustls::ServerConfig,
    secret: &[u8; 32],
) -> io::Result<quinn::Endpoint> {
    tls.alpn_protocols = vec![b"h3".to_vec()];
    let mut server = quinn::ServerConfig::with_crypto(Arc::new(
        QuicServerConfig::try_from(tls).map_err(io::Error::other)?,
    ));
    let mut transport = tuning::quic();
    transport
        .receive_window(allowance::RECEIVE_WINDOW.into())
        .send_window(allowance::SEND_WINDOW.into());
    server
        .transport_config(Arc::new(transport))
        .incoming_buffer_size(MAX_EARLY_BYTES)
        .incoming_buffer_size_total(MAX_ALL_EARLY_BYTES);

    // A stateless reset is sent only for a connection id that this key could have made.
    let id_key = sha256(secret)
        .first_chunk()
        .copied()
        .map_or(0, u64::from_le_bytes);
    let mut config =
        quinn::EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, secret)));
    config
        .cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)))
        .min_reset_interval(Duration::from_micros(50));
    quinn::Endpoint::new(config, Some(server), socket, Arc::new(quinn::TokioRuntime))
}

pub(super) async fn accept(endpoint: quinn::Endpoint, router: Router, limiter: &PreAuthLimiter) {
    let mut connections = JoinSet::new();
    loop {
        let incoming = tokio::select! {
            Some(incoming) = endpoint.accept() => Box::new(incoming),
            Some(ended) = connections.join_next() => {
                tracing::debug!(?ended, "a QUIC connection ended");
                continue;
            }
            else => return,
        };
        if limiter.is_busy() && !incoming.remote_address_validated() {
            // This fails only for an address that is proved already, which this is not.
            let _ = incoming.retry();
        } else if let Some(unauthenticated) = limiter.enter(incoming.remote_address().ip()) {
            let serving = Box::pin(serve(incoming, router.clone(), unauthenticated.clone()));
            connections.spawn(async move { unauthenticated.unless_evicted(serving).await });
        } else {
            incoming.ignore();
        }
    }
}

/// Without the boxes, what a handshake needs would stay in the task of each idle link: 18 KiB.
async fn handshake(incoming: Box<quinn::Incoming>) -> Result<(Closer, Box<Connection>), BoxError> {
    let closer = Closer::new(timeout(HANDSHAKE_TIMEOUT, incoming.accept()?).await??);
    let mut builder = h3::server::builder();
    builder
        .max_field_section_size(MAX_HEADER_BYTES.into())
        .send_grease(false);
    let connection = builder
        .build(checked::Connection::new(closer.clone()))
        .await?;
    Ok((closer, Box::new(connection)))
}

async fn serve(
    incoming: Box<quinn::Incoming>,
    router: Router,
    unauthenticated: Unauthenticated,
) -> Result<(), BoxError> {
    let (closer, mut connection) = Box::pin(handshake(incoming)).await?;
    let serving = async {
        let mut requests = JoinSet::new();
        while let Some(resolver) = connection.accept().await? {
            while requests.try_join_next().is_some() {}
            requests.spawn(respond(
                resolver,
                closer.clone(),
                unauthenticated.clone(),
                router.clone(),
            ));
        }
        Ok(())
    };
    let widening_windows = async {
        unauthenticated.allowance().until_lifted().await;
        closer.quic().set_receive_window(UNLIMITED_WINDOW);
        closer.quic().set_send_window(CONNECTION_WINDOW.into());
        std::future::pending().await
    };
    tokio::select! {
        ended = serving => ended,
        never = widening_windows => never,
    }
}

async fn respond(
    resolver: Resolver,
    closer: Closer,
    unauthenticated: Unauthenticated,
    router: Router,
) -> Result<(), BoxError> {
    let peer = Peer {
        address: closer.quic().remote_address(),
        transport: Transport::Quic,
    };
    // The turn comes first, so that the headers of a request that waits stay within the receive
    // window.
    let _turn = unauthenticated.allowance().wait_for_turn().await;
    let (request, stream) = timeout(HANDSHAKE_TIMEOUT, resolver.resolve_request()).await??;
    let (mut send, receive) = stream.split();
    let body = Body::new(Receiving::new(Half::Server(receive), closer, None));
    let mut request = request.map(|()| unauthenticated.allowance().limit(body));
    request.extensions_mut().insert(peer);
    request.extensions_mut().insert(unauthenticated);
    let (head, body) = router.oneshot(request).await?.into_parts();
    send.send_response(Response::from_parts(head, ())).await?;
    Sending::new(Half::Server(send)).send(body).await
}
