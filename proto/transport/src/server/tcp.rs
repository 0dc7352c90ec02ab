//! The HTTP/2 and HTTP/1.1 server.

use std::{
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use axum::{Router, body::Body};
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

use super::{Peer, PreAuthLimiter, Unauthenticated, descriptors::Descriptor, socket::Socket};
use crate::{
    BoxError, NoRoom, Transport,
    tuning::{
        self, CONNECTION_WINDOW, HANDSHAKE_TIMEOUT, KEEP_ALIVE, MAX_HEADER_BYTES, MAX_STREAMS,
        STREAM_WINDOW,
    },
};

/// Accepting fails while the process is out of file descriptors; this keeps it from spinning.
const ACCEPT_RETRY: Duration = Duration::from_millis(200);
/// A fleet that is turned away keeps trying, so the log says why only this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// The request line and headers of HTTP/1.1. A browser adds the cookies of every other service on
/// its host.
const MAX_HTTP1_HEAD_BYTES: usize = 64 << 10;
const PLAIN_REFUSAL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n\
    The relay has reached its limit of open files.\n";

/// A fleet that returns all at once overflows the usual queue. The kernel may grant less.
const BACKLOG: u32 = 4096;

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Without TLS everybody comes from one address, such as a proxy's, and so there is no limiter.
pub(super) async fn accept(
    listener: TcpListener,
    tls: Option<(TlsAcceptor, PreAuthLimiter)>,
    router: Router,
) {
    let mut connections = JoinSet::new();
    let mut last_warning: Option<Instant> = None;
    let mut warn = |what: String| {
        if last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            last_warning = Some(Instant::now());
            tracing::warn!("{what}");
        }
    };
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(ended) = connections.join_next() => {
                tracing::debug!(?ended, "a TCP connection ended");
                continue;
            }
        };
        let (stream, address) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                warn(format!("cannot accept a TCP connection: {error}"));
                sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        match Descriptor::take(tls.is_none()) {
            Ok(descriptor) => {
                connections.spawn(serve(
                    stream,
                    descriptor,
                    address,
                    tls.clone(),
                    router.clone(),
                ));
            }
            Err(full) => {
                warn(format!("turning new connections away: {full}"));
                if let Some((_, limiter)) = &tls {
                    limiter.turn_away();
                    refuse(stream, &NoRoom::OutOfFiles.to_alert());
                } else {
                    refuse(stream, PLAIN_REFUSAL);
                }
            }
        }
    }
}

/// Says why and closes at once. A new socket has room for these few bytes, so nothing is waited
/// for.
fn refuse(stream: TcpStream, why: &[u8]) {
    if let Err(error) =
        socket2::SockRef::from(&stream).send_with_flags(why, nix::libc::MSG_NOSIGNAL)
    {
        tracing::debug!("a client left before it was turned away: {error}");
    }
}

async fn serve(
    stream: TcpStream,
    descriptor: Descriptor,
    address: SocketAddr,
    tls: Option<(TlsAcceptor, PreAuthLimiter)>,
    router: Router,
) -> Result<(), BoxError> {
    tuning::prepare_tcp(&stream)?;
    let Some((tls, limiter)) = tls else {
        timeout(HANDSHAKE_TIMEOUT, stream.readable()).await??;
        let socket = Socket::new(stream, None, descriptor);
        return serve_http(socket, address, None, router).await;
    };
    let Some(unauthenticated) = limiter.enter(address.ip()) else {
        refuse(stream, &NoRoom::Crowded.to_alert());
        return Err(NoRoom::Crowded.into());
    };
    let serving = async {
        let stream = TlsStream::from(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??);
        let socket = Socket::new(
            stream,
            Some(unauthenticated.allowance().clone()),
            descriptor,
        );
        serve_http(socket, address, Some(unauthenticated.clone()), router).await
    };
    unauthenticated
        .unless_evicted(Box::pin(serving))
        .await
        .unwrap_or(Ok(()))
}

/// Serves one connection until it ends. Only one that is `unauthenticated` is held to an allowance.
pub(crate) async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    address: SocketAddr,
    unauthenticated: Option<Unauthenticated>,
    router: Router,
) -> Result<(), BoxError> {
    let service = hyper::service::service_fn(move |request| {
        respond(request, address, unauthenticated.as_ref(), router.clone())
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(HANDSHAKE_TIMEOUT)
        .max_buf_size(MAX_HTTP1_HEAD_BYTES);
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEADER_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(LINK_SILENCE - KEEP_ALIVE);
    builder
        .serve_connection_with_upgrades(TokioIo::new(stream), service)
        .await
}

fn respond(
    request: http::Request<hyper::body::Incoming>,
    address: SocketAddr,
    unauthenticated: Option<&Unauthenticated>,
    router: Router,
) -> impl Future<Output = Result<axum::response::Response, std::convert::Infallible>> + use<> {
    let mut request = request.map(Body::new);
    request.extensions_mut().insert(Peer {
        address,
        transport: Transport::Tcp,
    });
    let mut allowance = None;
    if let Some(unauthenticated) = unauthenticated {
        request.extensions_mut().insert(unauthenticated.clone());
        // This happens before the future is first polled, so that the socket is read no further
        // meanwhile.
        request = request.map(|body| unauthenticated.allowance().limit(body));
        allowance = Some(unauthenticated.allowance().clone());
    }
    async move {
        let Some(allowance) = allowance else {
            return router.oneshot(request).await;
        };
        let turn = allowance.wait_for_turn().await;
        Ok(turn.keep_for(router.oneshot(request).await?))
    }
}
