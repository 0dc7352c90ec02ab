//! Ends a gRPC call before its time: at its `grpc-timeout`, or for a caller's own reason.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::{body::Body, extract::Request, middleware::Next, response::Response};
use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::HeaderMap;
use http_body::Frame;
use tokio::time::sleep;
use tonic::Status;

/// Passes the body on until `end` resolves, and then ends it with that status.
pub fn end_early(body: Body, end: impl Future<Output = Status> + Send + 'static) -> Body {
    Body::new(CutOff {
        body: Some(body),
        end: Box::pin(end),
    })
}

pub(crate) async fn enforce_deadline(request: Request, next: Next) -> Response {
    let Some(limit) = timeout_of(request.headers()) else {
        return next.run(request).await;
    };
    let mut timer = Box::pin(sleep(limit));
    tokio::select! {
        response = next.run(request) => response.map(|body| end_early(body, timer.map(|()| expired()))),
        () = &mut timer => expired().into_http(),
    }
}

fn expired() -> Status {
    Status::deadline_exceeded("the call's deadline passed")
}

/// gRPC writes a timeout as at most eight digits and a unit.
fn timeout_of(headers: &HeaderMap) -> Option<Duration> {
    let text = headers
        .get("grpc-timeout")?
        .to_str()
        .ok()
        .filter(|text| text.len() <= 9)?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

struct CutOff {
    /// This is dropped when the call is cut off.
    body: Option<Body>,
    end: BoxFuture<'static, Status>,
}

impl http_body::Body for CutOff {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if self.body.is_some()
            && let Poll::Ready(status) = self.end.as_mut().poll(cx)
        {
            self.body = None;
            let mut trailers = HeaderMap::new();
            let written = status.add_header(&mut trailers).map_err(axum::Error::new);
            return Poll::Ready(Some(written.map(|()| Frame::trailers(trailers))));
        }
        self.body
            .as_mut()
            .map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(cx))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
