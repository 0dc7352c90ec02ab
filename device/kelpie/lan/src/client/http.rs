//! One request to a device, on a connection of its own, so that it is plain whether it was sent.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use drover_proto::limits::MAX_RESULT_BYTES;
use http::{HeaderMap, Method, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpStream, time::timeout};
use tokio_util::task::AbortOnDropHandle;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The largest result, in base64.
const MAX_REPLY_BYTES: usize = MAX_RESULT_BYTES / 3 * 4;

pub struct Request<'a> {
    pub method: Method,
    pub path: String,
    pub token: Option<&'a str>,
    body: String,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// This is null if the body is not JSON, which callers report along with the status.
    pub body: Value,
}

pub enum Failure {
    /// Not a byte has left.
    Unsent(String),
    Unanswered(String),
}

pub fn post<'a>(path: &str, token: Option<&'a str>, body: &Value) -> Request<'a> {
    let body = if body.is_null() {
        "{}".to_owned()
    } else {
        body.to_string()
    };
    Request {
        method: Method::POST,
        path: path.to_owned(),
        token,
        body,
    }
}

pub fn bare(method: Method, path: String, token: Option<&str>) -> Request<'_> {
    Request {
        method,
        path,
        token,
        body: String::new(),
    }
}

pub async fn send(
    address: SocketAddr,
    request: Request<'_>,
    limit: Duration,
) -> Result<Reply, Failure> {
    let unsent =
        |error: &dyn std::fmt::Display| Failure::Unsent(format!("cannot call {address}: {error}"));
    let mut head = http::Request::builder()
        .method(request.method)
        .uri(format!("/v1/{}", request.path));
    // Phones refuse a chunked body.
    head = head
        .header(header::CONTENT_LENGTH, request.body.len())
        .header(header::CONTENT_TYPE, "application/json");
    if let Some(token) = request.token {
        head = head.header(header::AUTHORIZATION, format!("Bearer {token}"));
    }
    let request = head
        .header(header::HOST, address.to_string())
        .body(Full::<Bytes>::from(request.body))
        .map_err(|error| unsent(&error))?;
    let stream = timeout(CONNECT_TIMEOUT.min(limit), TcpStream::connect(address)).await;
    let stream = stream
        .map_err(|_| unsent(&"it does not answer"))?
        .map_err(|error| unsent(&error))?;
    // This fails only on a socket that is broken already, which the exchange reports.
    let _ = stream.set_nodelay(true);
    let exchange = async {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let _driver = AbortOnDropHandle::new(tokio::spawn(connection));
        let (head, body) = sender.send_request(request).await?.into_parts();
        let bytes = Limited::new(body, MAX_REPLY_BYTES)
            .collect()
            .await?
            .to_bytes();
        let body = serde_json::from_slice(&bytes).unwrap_or(Value::Null);
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
        })
    };
    match timeout(limit, exchange).await {
        Ok(answered) => answered.map_err(|error| {
            Failure::Unanswered(format!("the device's answer broke off ({error})"))
        }),
        Err(_) => Err(Failure::Unanswered(format!(
            "the device did not answer within {} s",
            limit.as_secs()
        ))),
    }
}
