//! The HTTP/2 and HTTP/1.1 server.

use std::{io, net::SocketAddr, time::Duration};

use axum::Router;
use drover_proto::limits::LINK_SILENCE;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, TlsStream};
use tower::ServiceExt;

use super::{Lobby, Peer, Stranger};
use crate::{
    BoxError, Transport,
    tuning::{self, CONNECTION_WINDOW, HANDSHAKE_TIMEOUT, KEEP_ALIVE, MAX_HEADER_BYTES, MAX_STREAMS, STREAM_WINDOW},
};

/// Accepting fails while the process is out of file descriptors; this keeps it from spinning.
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

/// A fleet that returns all at once overflows the usual queue. The kernel may grant less.
const BACKLOG: u32 = 4096;

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Without TLS everybody comes from one address, such as a proxy's, and so there is no lobby.
pub(super) async fn accept(listener: TcpListener, tls: Option<(TlsAcceptor, Lobby)>, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, address)) => drop(connections.spawn(serve(stream, address, tls.clone(), router.clone()))),
                Err(error) => {
                    tracing::warn!("cannot accept a TCP connection: {error}");
                    sleep(ACCEPT_RETRY).await;
                }
            },
            Some(ended) = connections.join_next() => tracing::debug!(?ended, "a TCP connection ended"),
        }
    }
}

async fn serve(
    stream: TcpStream,
    address: SocketAddr,
    tls: Option<(TlsAcceptor, Lobby)>,
    router: Router,
) -> Result<(), BoxError> {
    tuning::prepare_tcp(&stream)?;
    match tls {
        Some((tls, lobby)) => {
            let stranger = lobby.enter(address.ip()).ok_or("there is no room for it")?;
            let serving = async {
                let stream = TlsStream::from(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??);
                answer(stream, (address, Some(stranger.clone())), router).await
            };
            stranger.unless_evicted(Box::pin(serving)).await.unwrap_or(Ok(()))
        }
        None => {
            timeout(HANDSHAKE_TIMEOUT, stream.readable()).await??;
            answer(stream, (address, None), router).await
        }
    }
}

pub(crate) async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    (address, stranger): (SocketAddr, Option<Stranger>),
    router: Router,
) -> Result<(), BoxError> {
    let service = hyper::service::service_fn(move |mut request: http::Request<_>| {
        request.extensions_mut().insert(Peer { address, transport: Transport::Tcp });
        stranger.clone().map(|stranger| request.extensions_mut().insert(stranger));
        router.clone().oneshot(request)
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HANDSHAKE_TIMEOUT);
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEADER_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(LINK_SILENCE - KEEP_ALIVE);
    builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await
}
