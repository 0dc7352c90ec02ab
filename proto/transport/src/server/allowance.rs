//! What one connection may make the server hold in memory before it has shown a credential.
//!
//! Limits on single frames and messages are not enough, because a connection has a hundred streams
//! and each stream has a large window. These limits are on the whole connection, and a credential
//! lifts them all.

use std::{
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Waker, ready},
};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tonic::Status;

/// Requests that are served at once. More wait for a turn.
const MAX_REQUESTS: usize = 8;
/// What handlers may read of all open request bodies together. A node's hello is the largest that
/// is needed.
const MAX_BODY_BYTES: usize = 64 << 10;
/// What may arrive ahead of the handlers. After that the sender waits.
pub(super) const RECEIVE_WINDOW: u32 = 128 << 10;
/// What QUIC keeps of the answers until the client has acknowledged them.
pub(super) const SEND_WINDOW: u32 = 256 << 10;

pub(super) struct Allowance {
    lifted: CancellationToken,
    turns: Arc<Semaphore>,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    open_bodies: usize,
    body_bytes: usize,
    /// What a TCP connection has delivered since it last had no open body.
    socket_bytes: usize,
    paused_reader: Option<Waker>,
}

/// One of the requests that are served at once. It is empty once the allowance has been lifted.
pub(super) struct Turn(Option<OwnedSemaphorePermit>);

/// This stands for something that the client is still sending. While it exists, what arrives counts
/// as held in memory.
pub(super) struct OpenBody {
    allowance: Arc<Allowance>,
    bytes: usize,
}

impl Allowance {
    pub(super) fn new() -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(MAX_REQUESTS));
        Arc::new(Self {
            lifted: CancellationToken::new(),
            turns,
            usage: Mutex::default(),
        })
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn lift(&self) {
        self.lifted.cancel();
        self.turns.close();
        self.usage().resume_reading();
    }

    pub(super) fn is_lifted(&self) -> bool {
        self.lifted.is_cancelled()
    }

    pub(super) async fn until_lifted(&self) {
        self.lifted.cancelled().await;
    }

    pub(super) async fn wait_for_turn(&self) -> Turn {
        Turn(self.turns.clone().acquire_owned().await.ok())
    }

    pub(super) fn open_body(self: &Arc<Self>) -> OpenBody {
        let mut usage = self.usage();
        if usage.open_bodies == 0 {
            usage.socket_bytes = 0;
        }
        usage.open_bodies += 1;
        OpenBody {
            allowance: self.clone(),
            bytes: 0,
        }
    }

    /// Makes a request's body fail once its handler has read too much of it.
    pub(super) fn limit(self: &Arc<Self>, body: Body) -> Body {
        if self.is_lifted() {
            body
        } else {
            Body::new(LimitedBody {
                body,
                open: self.open_body(),
            })
        }
    }

    /// Whether a TCP connection may be read. HTTP/2 cannot widen its windows after the handshake,
    /// so this takes the place of [`RECEIVE_WINDOW`] there.
    pub(super) fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut usage = self.usage();
        if usage.socket_bytes < RECEIVE_WINDOW as usize || self.is_lifted() {
            return Poll::Ready(());
        }
        usage.paused_reader = Some(cx.waker().clone());
        // With no open body nothing is being kept. The pause still lets the server start the
        // requests that it has read.
        if usage.open_bodies == 0 {
            usage.resume_reading();
        }
        Poll::Pending
    }

    pub(super) fn count_read(&self, bytes: usize) {
        let mut usage = self.usage();
        usage.socket_bytes = usage.socket_bytes.saturating_add(bytes);
    }
}

impl Usage {
    fn resume_reading(&mut self) {
        self.socket_bytes = 0;
        if let Some(reader) = self.paused_reader.take() {
            reader.wake();
        }
    }
}

impl Turn {
    /// The turn lasts until the whole answer has been sent.
    pub(super) fn keep_for(self, response: Response) -> Response {
        let Some(permit) = self.0 else {
            return response;
        };
        // Unlike the other adapters, `map_err` keeps the body's length.
        let keep_permit = move |error: axum::Error| {
            let _held = &permit;
            error
        };
        response.map(|body| Body::new(body.map_err(keep_permit)))
    }
}

impl OpenBody {
    fn count(&mut self, bytes: usize) -> Result<(), Status> {
        if self.allowance.is_lifted() {
            return Ok(());
        }
        let mut usage = self.allowance.usage();
        self.bytes += bytes;
        usage.body_bytes += bytes;
        if usage.body_bytes > MAX_BODY_BYTES {
            let limit = MAX_BODY_BYTES >> 10;
            return Err(Status::out_of_range(format!(
                "a caller that has no credential, or no role, may send at most {limit} KiB at once"
            )));
        }
        Ok(())
    }
}

impl Drop for OpenBody {
    fn drop(&mut self) {
        let mut usage = self.allowance.usage();
        usage.body_bytes -= self.bytes;
        usage.open_bodies -= 1;
        if usage.open_bodies == 0 {
            usage.resume_reading();
        }
    }
}

struct LimitedBody {
    body: Body,
    open: OpenBody,
}

impl http_body::Body for LimitedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(Ok(frame)) = &frame
            && let Some(data) = frame.data_ref()
            && let Err(refusal) = self.open.count(data.len())
        {
            return Poll::Ready(Some(Err(axum::Error::new(refusal))));
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
