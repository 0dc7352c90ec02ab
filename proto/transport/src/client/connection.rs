//! An open connection to a relay, over either transport.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full, Limited};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;
use tower::Service;

use crate::{
    BoxError, RelayUrl, Transport,
    http3::{Closer, Half, Receiving, Sending, checked},
};

/// This bounds the reply to a plain HTTP request.
const MAX_FETCH_BYTES: usize = 1 << 20;

/// Clones share the connection, which closes with the last of them. It does not reconnect.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    url: RelayUrl,
    origin: Uri,
    sender: Sender,
    driver: AbortOnDropHandle<()>,
}

pub(super) enum Sender {
    Quic(QuicRequests, Closer),
    Tcp(hyper::client::conn::http2::SendRequest<Body>),
}

impl Connection {
    pub(super) fn new(url: &RelayUrl, sender: Sender, driver: JoinHandle<()>) -> Self {
        Self(Arc::new(Shared {
            url: url.clone(),
            origin: url.uri(),
            sender,
            driver: AbortOnDropHandle::new(driver),
        }))
    }

    pub fn transport(&self) -> Transport {
        match self.0.sender {
            Sender::Quic(..) => Transport::Quic,
            Sender::Tcp(_) => Transport::Tcp,
        }
    }

    pub fn url(&self) -> &RelayUrl {
        &self.0.url
    }

    pub(super) fn clones(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// Leaves the request's URI as it is.
    pub(super) async fn send(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        match &self.0.sender {
            Sender::Quic(requests, closer) => {
                request_over_quic(requests.clone(), closer, request).await
            }
            Sender::Tcp(requests) => {
                Ok(requests.clone().send_request(request).await?.map(Body::new))
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.0.driver.is_finished()
    }

    /// Tells the relay that this end is going. A process that exits without this leaves
    /// a QUIC connection to time out, since no kernel closes it.
    pub async fn close(&self) {
        self.0.close();
        tokio::task::yield_now().await;
    }

    /// Makes one plain HTTP exchange. Only the request's path and query are used of its URI.
    pub async fn fetch(&self, request: Request<Vec<u8>>) -> std::io::Result<Response<Vec<u8>>> {
        self.fetch_up_to(request, MAX_FETCH_BYTES).await
    }

    /// Any answer but success is an error.
    pub async fn get(&self, path: &str, max_bytes: usize) -> std::io::Result<Vec<u8>> {
        let request = Request::get(path)
            .body(Vec::new())
            .map_err(std::io::Error::other)?;
        let response = self
            .fetch_up_to(request, max_bytes.max(MAX_FETCH_BYTES))
            .await?;
        match response.status() {
            status if status.is_success() => Ok(response.into_body()),
            status => Err(std::io::Error::other(format!(
                "{status}: {:.200}",
                String::from_utf8_lossy(response.body()).trim()
            ))),
        }
    }

    async fn fetch_up_to(
        &self,
        request: Request<Vec<u8>>,
        max_bytes: usize,
    ) -> std::io::Result<Response<Vec<u8>>> {
        let exchange = async {
            let request = request.map(|body| Body::new(Full::new(Bytes::from(body))));
            let (head, body) = self.clone().call(request).await?.into_parts();
            let body = Limited::new(body, max_bytes).collect().await?.to_bytes();
            Ok::<_, BoxError>(Response::from_parts(head, body.into()))
        };
        exchange.await.map_err(std::io::Error::other)
    }
}

impl Shared {
    fn close(&self) {
        if let Sender::Quic(_, closer) = &self.sender {
            closer.quic().close(
                quinn::VarInt::from_u32(h3::error::Code::H3_NO_ERROR.value() as u32),
                b"",
            );
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
    }
}

impl Service<Request<Body>> for Connection {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let connection = self.clone();
        Box::pin(async move {
            let mut uri = connection.0.origin.clone().into_parts();
            uri.path_and_query = request.uri().path_and_query().cloned();
            *request.uri_mut() = Uri::from_parts(uri)?;
            connection.send(request).await
        })
    }
}

pub(super) type QuicRequests = h3::client::SendRequest<checked::OpenStreams, Bytes>;

async fn request_over_quic(
    mut requests: QuicRequests,
    closer: &Closer,
    request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let (head, body) = request.into_parts();
    let stream = requests.send_request(Request::from_parts(head, ())).await;
    let (send, mut receive) = stream.map_err(|error| closer.explain(error))?.split();
    let sending = AbortOnDropHandle::new(tokio::spawn(Sending::new(Half::Client(send)).send(body)));
    let response = receive
        .recv_response()
        .await
        .map_err(|error| closer.explain(error))?;
    Ok(response.map(|()| {
        Body::new(Receiving::new(
            Half::Client(receive),
            closer.clone(),
            Some(sending),
        ))
    }))
}
