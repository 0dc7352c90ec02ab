//! Passes requests on to another relay, as they came.

use std::{io, sync::Arc};

use axum::{body::Body, extract::Request, response::Response};
use http::{StatusCode, Uri, Version, header};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, sync::Mutex, time::timeout};
use tokio_rustls::TlsStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{connection::Connection, tcp, verifier::Verifier};
use crate::{
    BoxError, RelayUrl, Trust, end_early,
    tuning::{HANDSHAKE_TIMEOUT, MAX_STREAMS},
};

/// A stream that has just ended here may still count at the other end.
const STREAMS_TO_A_CONNECTION: usize = MAX_STREAMS as usize * 9 / 10;

pub struct Forwarder {
    url: RelayUrl,
    connections: Mutex<Vec<Connection>>,
    closed: CancellationToken,
}

/// Room for one request. Until it is used, nothing has been sent.
pub struct LeaderConnection {
    route: Route,
    closed: CancellationToken,
}

enum Route {
    Shared(Connection),
    /// A WebSocket needs HTTP/1.1, and a connection to itself.
    Own(Box<TlsStream<TcpStream>>),
}

impl Forwarder {
    pub fn new(url: RelayUrl) -> Arc<Self> {
        Arc::new(Self {
            url,
            connections: Mutex::default(),
            closed: CancellationToken::new(),
        })
    }

    /// Cuts off all that is passing, since a relay that is frozen would keep it open.
    pub fn close(&self) {
        self.closed.cancel();
    }

    pub async fn open(&self, trust: Trust, is_upgrade: bool) -> io::Result<LeaderConnection> {
        let opening = timeout(HANDSHAKE_TIMEOUT, Box::pin(self.route(trust, is_upgrade)));
        let Some(opened) = self.closed.run_until_cancelled(opening).await else {
            return Err(io::ErrorKind::ConnectionAborted.into());
        };
        Ok(LeaderConnection {
            route: opened?.map_err(io::Error::other)?,
            closed: self.closed.clone(),
        })
    }

    async fn route(&self, trust: Trust, is_upgrade: bool) -> Result<Route, BoxError> {
        if is_upgrade {
            let tls = Verifier::new(trust).tls_config(b"http/1.1")?;
            let stream = tcp::secure(&self.url, None, tls).await?;
            return Ok(Route::Own(Box::new(stream)));
        }
        let mut connections = self.connections.lock().await;
        connections.retain(|connection| !connection.is_closed());
        if let Some(free) = connections
            .iter()
            .find(|it| it.clones() <= STREAMS_TO_A_CONNECTION)
        {
            return Ok(Route::Shared(free.clone()));
        }
        let tls = Verifier::new(trust).tls_config(b"h2")?;
        let stream = tcp::secure(&self.url, None, tls).await?;
        let connection = tcp::start_http2(stream, &self.url).await?;
        connections.push(connection.clone());
        Ok(Route::Shared(connection))
    }
}

impl LeaderConnection {
    pub async fn send(self, request: Request) -> io::Result<Response> {
        let Self { route, closed } = self;
        let sending = async {
            match route {
                Route::Shared(connection) => call(connection, request, closed.clone()).await,
                Route::Own(stream) => Box::pin(upgrade(*stream, request, closed.clone())).await,
            }
        };
        closed
            .run_until_cancelled(sending)
            .await
            .ok_or(io::ErrorKind::ConnectionAborted)?
            .map_err(io::Error::other)
    }
}

async fn call(
    connection: Connection,
    request: Request,
    closed: CancellationToken,
) -> Result<Response, BoxError> {
    let (mut head, body) = request.into_parts();
    if head.uri.authority().is_none() {
        let host = head
            .headers
            .get(header::HOST)
            .ok_or("the request names no host")?;
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        head.uri = Uri::builder()
            .scheme("https")
            .authority(host.as_bytes())
            .path_and_query(path)
            .build()?;
    }
    head.version = Version::HTTP_2;
    head.extensions.clear();
    let mut response = connection
        .send(http::Request::from_parts(
            head,
            tonic::body::Body::new(body),
        ))
        .await?;
    *response.version_mut() = Version::default();
    let cut = async move {
        let _counted = connection;
        closed.cancelled().await;
        Status::unavailable("another relay has taken the lead")
    };
    Ok(response.map(|body| end_early(Body::new(body), cut)))
}

async fn upgrade(
    stream: TlsStream<TcpStream>,
    mut request: Request,
    closed: CancellationToken,
) -> Result<Response, BoxError> {
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // A WebSocket outlives its request, so both of these tasks belong to the forwarder, which ends
    // them by its token.
    tokio::spawn(
        closed
            .clone()
            .run_until_cancelled_owned(driver.with_upgrades()),
    );
    let near = hyper::upgrade::on(&mut request);
    let mut response = sender.send_request(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let far = hyper::upgrade::on(&mut response);
        tokio::spawn(closed.run_until_cancelled_owned(async {
            if let Err(error) = splice(near, far).await {
                tracing::debug!("a forwarded WebSocket broke: {error}");
            }
        }));
    }
    Ok(response.map(Body::new))
}

async fn splice(
    near: hyper::upgrade::OnUpgrade,
    far: hyper::upgrade::OnUpgrade,
) -> Result<(), BoxError> {
    let (near, far) = tokio::try_join!(near, far)?;
    tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far)).await?;
    Ok(())
}
