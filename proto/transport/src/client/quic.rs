//! The HTTP/3 client.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures_util::future::select_ok;
use quinn::crypto::rustls::QuicClientConfig;

use super::connection::{Connection, Sender};
use crate::{
    BoxError, RelayUrl,
    http3::{Closer, checked},
    tuning::{self, KEEP_ALIVE, MAX_HEADER_BYTES},
};

/// The wait between tries of a name's several addresses.
const STAGGER: Duration = Duration::from_millis(100);

pub(super) async fn connect(
    url: &RelayUrl,
    tls: rustls::ClientConfig,
) -> Result<Connection, BoxError> {
    let mut transport = tuning::quic();
    transport
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_concurrent_bidi_streams(0u8.into());
    let mut config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
    config.transport_config(Arc::new(transport));

    let addresses: Vec<SocketAddr> = match url.host().parse() {
        Ok(ip) => vec![SocketAddr::new(ip, url.port())],
        Err(_) => tokio::net::lookup_host((url.host(), url.port()))
            .await?
            .collect(),
    };
    if addresses.is_empty() {
        return Err("the name has no address".into());
    }
    let tries = (0..)
        .zip(addresses)
        .map(|(turn, address)| Box::pin(handshake(turn, address, url.host(), config.clone())));
    let (quic, _) = select_ok(tries).await?;
    let closer = Closer::new(quic);

    let (mut driver, requests) = h3::client::builder()
        .max_field_section_size(MAX_HEADER_BYTES.into())
        .send_grease(false)
        .build(checked::Connection::new(closer.clone()))
        .await
        .map_err(|_| "the connection ended just after its handshake")?;
    let driver = tokio::spawn(async move {
        // Each open request is told why the connection has ended, by `Closer::explain`.
        let _ = driver.wait_idle().await;
    });
    Ok(Connection::new(url, Sender::Quic(requests, closer), driver))
}

/// The socket is bound to no address in particular, so the connection follows the machine
/// to a new one. It has no server configuration and so accepts no connection.
async fn handshake(
    turn: u32,
    address: SocketAddr,
    host: &str,
    config: quinn::ClientConfig,
) -> Result<quinn::Connection, BoxError> {
    if turn > 0 {
        tokio::time::sleep(STAGGER * turn).await;
    }
    let any = if address.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = tuning::bind_udp(SocketAddr::new(any, 0))?;
    let endpoint = quinn::Endpoint::new(
        quinn::EndpointConfig::default(),
        None,
        socket,
        Arc::new(quinn::TokioRuntime),
    )?;
    Ok(endpoint.connect_with(config, address, host)?.await?)
}
