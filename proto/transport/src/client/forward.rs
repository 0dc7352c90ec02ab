//! Passes requests on to another relay, as they came.

use std::{io, sync::Arc};

use axum::{body::Body, extract::Request, response::Response};
use http::{StatusCode, Uri, Version, header};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, sync::Mutex, time::timeout};
use tokio_rustls::TlsStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{Connection, tcp, tls_config};
use crate::{
    BoxError, RelayUrl, Trust, end_early,
    trust::Verifier,
    tuning::{HANDSHAKE_TIMEOUT, MAX_STREAMS},
};

/// A stream that has just ended here may still count at the other end.
const STREAMS_TO_A_CONNECTION: usize = MAX_STREAMS as usize * 9 / 10;

pub struct Forwarder {
    url: RelayUrl,
    connections: Mutex<Vec<Connection>>,
    ended: CancellationToken,
}

/// Room for one request. Until it is used, nothing has been sent.
pub struct Passage(Way, CancellationToken);

enum Way {
    Shared(Connection),
    /// A WebSocket needs HTTP/1.1, and a connection to itself.
    Own(Box<TlsStream<TcpStream>>),
}

impl Forwarder {
    pub fn new(url: RelayUrl) -> Arc<Self> {
        Arc::new(Self {
            url,
            connections: Mutex::default(),
            ended: CancellationToken::new(),
        })
    }

    /// Cuts off all that is passing, since a relay that is frozen would keep it open.
    pub fn end(&self) {
        self.ended.cancel();
    }

    pub async fn open(&self, trust: Trust, is_upgrade: bool) -> io::Result<Passage> {
        let opening = async {
            let tls = |protocol| tls_config(&Verifier::new(trust), protocol);
            if is_upgrade {
                return Ok(Way::Own(Box::new(
                    tcp::secure(&self.url, None, tls(b"http/1.1")?).await?,
                )));
            }
            let mut connections = self.connections.lock().await;
            connections.retain(|connection| !connection.is_closed());
            if let Some(free) = connections
                .iter()
                .find(|connection| connection.clones() <= STREAMS_TO_A_CONNECTION)
            {
                return Ok(Way::Shared(free.clone()));
            }
            let connection =
                tcp::over(tcp::secure(&self.url, None, tls(b"h2")?).await?, &self.url).await?;
            connections.push(connection.clone());
            Ok::<_, BoxError>(Way::Shared(connection))
        };
        let opened = self
            .ended
            .run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, Box::pin(opening)))
            .await;
        let way = opened
            .ok_or(io::ErrorKind::ConnectionAborted)??
            .map_err(io::Error::other)?;
        Ok(Passage(way, self.ended.clone()))
    }
}

impl Passage {
    pub async fn send(self, request: Request) -> io::Result<Response> {
        let Self(way, ended) = self;
        let sending = async {
            match way {
                Way::Shared(connection) => call(connection, request, ended.clone()).await,
                Way::Own(stream) => Box::pin(upgrade(*stream, request, ended.clone())).await,
            }
        };
        ended
            .run_until_cancelled(sending)
            .await
            .ok_or(io::ErrorKind::ConnectionAborted)?
            .map_err(io::Error::other)
    }
}

async fn call(
    connection: Connection,
    request: Request,
    ended: CancellationToken,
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
    (head.version, head.extensions) = (Version::HTTP_2, Default::default());
    let mut response = connection
        .send(http::Request::from_parts(
            head,
            tonic::body::Body::new(body),
        ))
        .await?;
    *response.version_mut() = Version::default();
    let cut = async move {
        let _counted = connection;
        ended.cancelled().await;
        Status::unavailable("another relay has taken the lead")
    };
    Ok(response.map(|body| end_early(Body::new(body), cut)))
}

async fn upgrade(
    stream: TlsStream<TcpStream>,
    mut request: Request,
    ended: CancellationToken,
) -> Result<Response, BoxError> {
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(
        ended
            .clone()
            .run_until_cancelled_owned(driver.with_upgrades()),
    );
    let near = hyper::upgrade::on(&mut request);
    let mut response = sender.send_request(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let far = hyper::upgrade::on(&mut response);
        tokio::spawn(ended.run_until_cancelled_owned(async {
            let (near, far) = tokio::try_join!(near, far).ok()?;
            tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far))
                .await
                .ok()
        }));
    }
    Ok(response.map(Body::new))
}
