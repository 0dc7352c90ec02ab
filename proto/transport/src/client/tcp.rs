//! The HTTP/2 client, direct or through an HTTP proxy.

use std::sync::Arc;

use drover_proto::limits::LINK_SILENCE;
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::Intercept,
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, TlsStream};
use tower::ServiceExt;

use super::{
    connection::{Connection, Sender},
    error::with_causes,
};
use crate::{
    BoxError, RelayUrl,
    tuning::{self, CONNECTION_WINDOW, HANDSHAKE_TIMEOUT, KEEP_ALIVE, STREAM_WINDOW},
};

/// Connects, and makes the TLS handshake.
pub(super) async fn secure(
    url: &RelayUrl,
    proxy: Option<Intercept>,
    tls: rustls::ClientConfig,
) -> Result<TlsStream<TcpStream>, BoxError> {
    let host = ServerName::try_from(url.host().to_owned())?;
    let stream = open(url, proxy).await?;
    tuning::prepare_tcp(&stream)?;
    Ok(TlsConnector::from(Arc::new(tls))
        .connect(host, stream)
        .await?
        .into())
}

pub(crate) async fn start_http2(
    stream: TlsStream<TcpStream>,
    url: &RelayUrl,
) -> Result<Connection, BoxError> {
    let (requests, driver) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(LINK_SILENCE - KEEP_ALIVE)
        .handshake(TokioIo::new(stream))
        .await?;
    let driver = tokio::spawn(async move {
        if let Err(error) = driver.await {
            tracing::debug!("an HTTP/2 connection broke: {error}");
        }
    });
    Ok(Connection::new(url, Sender::Tcp(requests), driver))
}

fn has_timed_out(error: &dyn std::error::Error) -> bool {
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<std::io::Error>());
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::TimedOut)
}

async fn open(url: &RelayUrl, proxy: Option<Intercept>) -> Result<TcpStream, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    // Shared among the name's addresses, so that a dead one leaves time for the next.
    connector.set_connect_timeout(Some(HANDSHAKE_TIMEOUT));
    let Some(proxy) = proxy else {
        return match connector.oneshot(url.uri()).await {
            Ok(stream) => Ok(stream.into_inner()),
            Err(error) if has_timed_out(&error) => Err("no answer".into()),
            Err(error) => Err(error.into()),
        };
    };
    if proxy.uri().scheme_str() != Some("http") {
        return Err(format!(
            "the proxy {} is not supported; set HTTPS_PROXY to an http:// one",
            proxy.uri()
        )
        .into());
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let tunnelled = tunnel.oneshot(url.uri()).await;
    Ok(tunnelled
        .map_err(|error| format!("the proxy {}: {}", proxy.uri(), with_causes(&error.into())))?
        .into_inner())
}
