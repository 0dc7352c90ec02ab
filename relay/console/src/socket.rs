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
use drover_transport::Unauthenticated;
use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use http_body_util::BodyExt;
use serde_json::json;
use tokio::{sync::mpsc, time::timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};
use tower::ServiceExt;

const PASSED_HEADERS: [&str; 3] = ["authorization", header::JOB, header::NODE];
/// This bounds the first message, which comes before any credential.
const MAX_HEADERS_BYTES: usize = 16 << 10;
/// The library would otherwise clear 128 KiB for each socket.
const READ_BUFFER_BYTES: usize = 16 << 10;

/// The call that a socket is for, as its upgrade request gave it.
struct CallTarget {
    path: String,
    /// The relay finds the connection by this, and lifts its limits once the call is authenticated.
    unauthenticated: Option<Unauthenticated>,
    listener: Option<HeaderValue>,
}

pub(crate) async fn open(
    State(api): State<Router>,
    Path((service, method)): Path<(String, String)>,
    unauthenticated: Option<Extension<Unauthenticated>>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let upgrade = upgrade
        .max_message_size(MAX_FRAME_BYTES)
        .max_frame_size(MAX_FRAME_BYTES);
    let unauthenticated = unauthenticated.map(|Extension(connection)| connection);
    let socket_permit = unauthenticated.as_ref().map(Unauthenticated::socket);
    let target = CallTarget {
        path: format!("/{service}/{method}"),
        unauthenticated,
        listener: headers.get(header::LISTENER).cloned(),
    };
    upgrade
        .read_buffer_size(READ_BUFFER_BYTES)
        .on_upgrade(async move |socket| {
            serve(socket, api, target).await;
            drop(socket_permit);
        })
}

async fn serve(socket: WebSocket, api: Router, target: CallTarget) {
    let (mut sink, mut source) = socket.split();
    let Some(headers) = read_headers(&mut source).await else {
        tracing::debug!("closing a console's socket that sent no readable headers");
        return;
    };
    let (to_api, request_body) = mpsc::channel(1);
    let (to_browser, mut replies) = mpsc::channel(1);
    let Ok(request) = target.into_request(&headers, request_body) else {
        tracing::debug!("closing a console's socket whose headers are not valid in HTTP");
        return;
    };

    let calling = async move {
        let outcome = call(api, request, &to_browser).await;
        // If the browser has gone, nobody is left to tell.
        let _ = to_browser.send(last_message(outcome)).await;
        drop(to_browser);
        // The socket stays open until the replies have been written.
        std::future::pending::<Infallible>().await
    };
    let mut receiving = pin!(receive_request(source, to_api));
    tokio::select! {
        never = calling => match never {},
        () = &mut receiving => return,
        sent = send_replies(&mut sink, &mut replies) => {
            if sent.is_err() {
                return;
            }
        }
    }
    // To hang up with bytes unread would reset the connection, and the browser could lose the last
    // message. A browser that does not close its end in time is hung up on all the same.
    let _ = timeout(HEARTBEAT, receiving).await;
}

/// Returns `None` if the first message is late, too long, or no JSON object of strings.
async fn read_headers(source: &mut SplitStream<WebSocket>) -> Option<BTreeMap<String, String>> {
    let Ok(Some(Ok(first))) = timeout(ADMISSION_TIMEOUT, source.next()).await else {
        return None;
    };
    let first = first.into_data();
    if first.len() > MAX_HEADERS_BYTES {
        return None;
    }
    serde_json::from_slice(&first).ok()
}

impl CallTarget {
    fn into_request(
        self,
        headers: &BTreeMap<String, String>,
        body: mpsc::Receiver<Bytes>,
    ) -> Result<Request, axum::http::Error> {
        let mut builder = Request::post(self.path);
        for (name, value) in headers {
            if PASSED_HEADERS.contains(&name.as_str()) {
                builder = builder.header(name, value);
            }
        }
        let body = Body::from_stream(ReceiverStream::new(body).map(Ok::<_, Infallible>));
        let mut request = builder
            .header("content-type", "application/grpc")
            .body(body)?;
        if let Some(listener) = self.listener {
            request.headers_mut().insert(header::LISTENER, listener);
        }
        if let Some(connection) = self.unauthenticated {
            request.extensions_mut().insert(connection);
        }
        Ok(request)
    }
}

/// Passes the browser's bytes to the call, until the socket closes.
async fn receive_request(mut source: SplitStream<WebSocket>, to_api: mpsc::Sender<Bytes>) {
    let mut to_api = Some(to_api);
    while let Some(Ok(message)) = source.next().await {
        let Message::Binary(bytes) = message else {
            continue;
        };
        if bytes.is_empty() {
            to_api = None;
        } else if let Some(to_api) = &to_api {
            // A call may end without reading its whole request, and its status then says why.
            let _ = to_api.send(bytes).await;
        }
    }
}

/// Writes each reply, and a heartbeat in each silence, and closes the socket after the last.
async fn send_replies(
    sink: &mut SplitSink<WebSocket, Message>,
    replies: &mut mpsc::Receiver<Message>,
) -> Result<(), axum::Error> {
    loop {
        match timeout(HEARTBEAT, replies.recv()).await {
            Ok(Some(reply)) => sink.send(reply).await?,
            Ok(None) => return sink.close().await,
            Err(_) => sink.send(Message::text("{}")).await?,
        }
    }
}

fn last_message(outcome: Result<(), Problem>) -> Message {
    let Problem { code, message } = match outcome {
        Ok(()) => Problem::default(),
        Err(problem) => problem,
    };
    Message::text(json!({"code": code, "message": message}).to_string())
}

async fn call(
    api: Router,
    request: Request,
    to_browser: &mpsc::Sender<Message>,
) -> Result<(), Problem> {
    let Ok(response) = api.oneshot(request).await;
    let (head, mut body) = response.into_parts();
    let mut status = Status::from_header_map(&head.headers);
    while let Some(Ok(frame)) = body.frame().await {
        match frame.into_data() {
            Ok(bytes) => {
                // If the browser has gone, `serve` drops this call.
                let _ = to_browser.send(Message::Binary(bytes)).await;
            }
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
