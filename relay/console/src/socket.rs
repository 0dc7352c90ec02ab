//! One gRPC call on a WebSocket. A browser's `fetch` cannot stream both ways, and over HTTP/1.1 six
//! calls that last would block every tab.
//!
//! The browser sends its headers as a JSON object, then the call's bytes as gRPC frames them, and
//! an empty message if it has no more to say. It gets the answer's bytes, `{}` as a heartbeat, and
//! last `{"code", "message"}`, where an empty code is success.

use std::{collections::BTreeMap, convert::Infallible, pin::pin};

use axum::{
    Extension, Router,
    body::{Body, Bytes},
    extract::{
        Path, Request, State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::{HeaderMap, HeaderValue},
    response::Response,
};
use drover_proto::{
    ErrorCode, header,
    limits::{ADMISSION_TIMEOUT, HEARTBEAT, MAX_FRAME_BYTES},
    v1::Problem,
};
use drover_transport::Stranger;
use futures_util::{SinkExt, StreamExt, stream::SplitStream};
use http_body_util::BodyExt;
use serde_json::json;
use tokio::{sync::mpsc, time::timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};
use tower::ServiceExt;

const PASSED_HEADERS: [&str; 3] = ["authorization", header::JOB, header::NODE];
/// The first message, which comes before any credential.
const MAX_HEADERS_BYTES: usize = 16 << 10;
/// The library would otherwise clear 128 KiB for each socket.
const READ_BUFFER_BYTES: usize = 16 << 10;

pub(crate) async fn open(
    State(api): State<Router>,
    Path((service, method)): Path<(String, String)>,
    stranger: Option<Extension<Stranger>>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let upgrade = upgrade
        .max_message_size(MAX_FRAME_BYTES)
        .max_frame_size(MAX_FRAME_BYTES);
    let stranger = stranger.map(|Extension(stranger)| stranger);
    let unproven = stranger.as_ref().map(Stranger::unproven_socket);
    let listener = headers.get(header::LISTENER).cloned();
    upgrade
        .read_buffer_size(READ_BUFFER_BYTES)
        .on_upgrade(async move |socket| {
            carry(
                socket,
                api,
                &format!("/{service}/{method}"),
                stranger,
                listener,
            )
            .await;
            drop(unproven);
        })
}

async fn carry(
    socket: WebSocket,
    api: Router,
    path: &str,
    stranger: Option<Stranger>,
    listener: Option<HeaderValue>,
) -> Option<()> {
    let (mut sink, mut source) = socket.split();
    let first = timeout(ADMISSION_TIMEOUT, source.next())
        .await
        .ok()??
        .ok()?
        .into_data();
    if first.len() > MAX_HEADERS_BYTES {
        return None;
    }
    let headers: BTreeMap<String, String> = serde_json::from_slice(&first).ok()?;
    let passed = headers
        .iter()
        .filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
    let request = passed.fold(Request::post(path), |request, (name, value)| {
        request.header(name, value)
    });
    let ((up, body), (down, mut answers)) = (mpsc::channel(1), mpsc::channel(1));
    let body = Body::from_stream(ReceiverStream::new(body).map(Ok::<_, Infallible>));
    let mut request = request
        .header("content-type", "application/grpc")
        .body(body)
        .ok()?;
    if let Some(listener) = listener {
        request.headers_mut().insert(header::LISTENER, listener);
    }
    if let Some(stranger) = stranger {
        // The gate recognises the socket by this, which lifts the limits on strangers.
        request.extensions_mut().insert(stranger);
    }

    let calling = async move {
        let Problem { code, message } = call(api, request, &down).await.err().unwrap_or_default();
        drop(
            down.send(Message::text(
                json!({"code": code, "message": message}).to_string(),
            ))
            .await,
        );
        drop(down);
        std::future::pending().await
    };
    let telling = async {
        while let Some(message) = timeout(HEARTBEAT, answers.recv())
            .await
            .unwrap_or(Some(Message::text("{}")))
        {
            sink.send(message).await.ok()?;
        }
        sink.close().await.ok()
    };
    let mut hearing = pin!(hear(source, up));
    tokio::select! {
        ended = calling => return ended,
        () = &mut hearing => return None,
        ended = telling => ended?,
    }
    // To hang up with bytes unread would reset the connection, and the browser could lose the last
    // message.
    timeout(HEARTBEAT, hearing).await.ok()
}

async fn hear(mut source: SplitStream<WebSocket>, up: mpsc::Sender<Bytes>) {
    let mut up = Some(up);
    while let Some(Ok(message)) = source.next().await {
        match (message, &up) {
            (Message::Binary(bytes), _) if bytes.is_empty() => up = None,
            (Message::Binary(bytes), Some(up)) => drop(up.send(bytes).await),
            _ => {}
        }
    }
}

async fn call(api: Router, request: Request, down: &mpsc::Sender<Message>) -> Result<(), Problem> {
    let Ok(response) = api.oneshot(request).await;
    let (head, mut body) = response.into_parts();
    let mut status = Status::from_header_map(&head.headers);
    while let Some(Ok(frame)) = body.frame().await {
        match frame.into_data() {
            Ok(bytes) => drop(down.send(Message::Binary(bytes)).await),
            Err(frame) => status = frame.trailers_ref().and_then(Status::from_header_map),
        }
    }
    match status {
        Some(status) if status.code() == Code::Ok => Ok(()),
        Some(status) => Err(status.into()),
        None if head.status.is_success() => Err(Problem::new(
            ErrorCode::Unreachable,
            "the call was cut off; try again",
        )),
        None => Err(Problem::new(
            ErrorCode::Unsupported,
            "the relay has no such call; reload the page",
        )),
    }
}
