//! Serving a router on one port number, over UDP and TCP.

mod allowance;
mod certificates;
mod descriptors;
mod pre_auth;
mod quic;
mod socket;
pub(crate) mod tcp;

use std::{io, net::SocketAddr, sync::Arc};

use axum::Router;
pub use certificates::{Certificates, Credentials};
pub use pre_auth::{PreAuthLimiter, Unauthenticated, UnauthenticatedSocket};

use crate::{
    Transport,
    cutoff::enforce_deadline,
    tuning::{self, PROVIDER},
};

/// How often to draw again when the free TCP port turns out to be taken for UDP.
const PORT_DRAWS: usize = 16;

/// Who sent a request. Every request carries one as an extension.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    pub transport: Transport,
}

/// A request that came without TLS has this among its extensions.
#[derive(Clone, Copy)]
pub struct Plain;

pub struct Listener {
    tcp: tokio::net::TcpListener,
    udp: std::net::UdpSocket,
    limiter: PreAuthLimiter,
}

impl Listener {
    /// Port 0 picks a number that is free for both protocols.
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        let mut draws = if address.port() == 0 { PORT_DRAWS } else { 1 };
        loop {
            let tcp = tcp::listen(address)?;
            draws -= 1;
            match tuning::bind_udp(tcp.local_addr()?) {
                Ok(udp) => {
                    return Ok(Self {
                        tcp,
                        udp,
                        limiter: PreAuthLimiter::default(),
                    });
                }
                Err(error) if draws == 0 => return Err(error),
                Err(_) => {}
            }
        }
    }

    pub fn limiter(&self) -> &PreAuthLimiter {
        &self.limiter
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }

    /// Returns the future that serves. Dropping it closes every connection.
    ///
    /// With the same `reset_secret` as its last process had, it can tell that one's QUIC clients at
    /// once that their connections are gone.
    pub fn serve(
        self,
        certificates: Certificates,
        reset_secret: &[u8; 32],
        router: Router,
    ) -> io::Result<impl Future<Output = ()> + use<>> {
        let builder = rustls::ServerConfig::builder_with_provider(PROVIDER.clone());
        let builder = builder
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(io::Error::other)?;
        let mut tls = builder
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(certificates));
        tls.send_tls13_tickets = 0;
        let router = router.layer(axum::middleware::from_fn(enforce_deadline));
        let endpoint = quic::endpoint(self.udp, tls.clone(), reset_secret)?;
        // HTTP/1.1 is for health checks, browsers and WebSockets.
        tls.alpn_protocols = vec![
            b"h2".to_vec(),
            b"http/1.1".to_vec(),
            certificates::ACME_PROTOCOL.to_vec(),
        ];
        Ok(async move {
            tokio::join!(
                quic::accept(endpoint, router.clone(), &self.limiter),
                tcp::accept(
                    self.tcp,
                    Some((Arc::new(tls).into(), self.limiter.clone())),
                    router
                )
            );
        })
    }
}

/// Serves HTTP without TLS, for loopback and for a proxy. Dropping the future closes every
/// connection.
pub async fn serve_plain(listener: tokio::net::TcpListener, router: Router) {
    let router = router.layer(axum::Extension(Plain));
    tcp::accept(
        listener,
        None,
        router.layer(axum::middleware::from_fn(enforce_deadline)),
    )
    .await;
}
