//! HTTP bodies on HTTP/3 request streams, for both ends.
//!
//! Two things in h3 shape this file. Stopping a stream while a read is pending panics, so a
//! receiving half is only ever dropped. And a sending half that is dropped mid-frame ends
//! cleanly, which the peer treats as a fault of the whole connection, so it is reset instead.

pub(crate) mod checked;
mod closer;
pub mod frames;

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use h3::error::{Code, StreamError};
use http::HeaderMap;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use closer::Closer;
use frames::{FrameError, FrameReader};

use crate::BoxError;

/// h3 gives clients and servers separate types with the same methods.
pub(crate) enum Half<S> {
    Client(h3::client::RequestStream<S, Bytes>),
    Server(h3::server::RequestStream<S, Bytes>),
}

macro_rules! either {
    ($half:expr, $stream:ident => $call:expr) => {
        match $half {
            Half::Client($stream) => $call,
            Half::Server($stream) => $call,
        }
    };
}

pub(crate) struct Sending {
    half: Half<h3_quinn::SendStream<Bytes>>,
    finished: bool,
}

impl Sending {
    pub(crate) fn new(half: Half<h3_quinn::SendStream<Bytes>>) -> Self {
        Self {
            half,
            finished: false,
        }
    }

    pub(crate) async fn send<B>(mut self, mut body: B) -> Result<(), BoxError>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        while let Some(frame) = body.frame().await.transpose().map_err(Into::into)? {
            match frame.into_data().map_err(Frame::into_trailers) {
                Ok(data) => either!(&mut self.half, stream => stream.send_data(data).await?),
                Err(Ok(trailers)) => {
                    either!(&mut self.half, stream => stream.send_trailers(trailers).await?);
                    break;
                }
                Err(Err(_)) => {}
            }
        }
        either!(&mut self.half, stream => stream.finish().await?);
        self.finished = true;
        Ok(())
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        if !self.finished {
            either!(&mut self.half, stream => stream.stop_stream(Code::H3_REQUEST_CANCELLED));
        }
    }
}

pub(crate) struct Receiving {
    half: Half<checked::RecvStream>,
    closer: Closer,
    next: Part,
    /// A client stops sending its request when it loses interest in the response.
    _request: Option<AbortOnDropHandle<Result<(), BoxError>>>,
}

enum Part {
    Data,
    Trailers,
    Nothing,
}

impl Receiving {
    pub(crate) fn new(
        half: Half<checked::RecvStream>,
        closer: Closer,
        request: Option<AbortOnDropHandle<Result<(), BoxError>>>,
    ) -> Self {
        Self {
            half,
            closer,
            next: Part::Data,
            _request: request,
        }
    }

    fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, StreamError>> {
        fn whole(data: Option<impl Buf>) -> Option<Bytes> {
            data.map(|mut data| data.copy_to_bytes(data.remaining()))
        }
        either!(&mut self.half, stream => stream.poll_recv_data(cx).map_ok(whole))
    }

    fn poll_trailers(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<HeaderMap>, StreamError>> {
        either!(&mut self.half, stream => stream.poll_recv_trailers(cx))
    }
}

impl Body for Receiving {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        loop {
            match self.next {
                Part::Data => {
                    match ready!(self.poll_data(cx)).map_err(|error| self.closer.explain(error))? {
                        Some(data) => return Poll::Ready(Some(Ok(Frame::data(data)))),
                        None => self.next = Part::Trailers,
                    }
                }
                Part::Trailers => {
                    let trailers = ready!(self.poll_trailers(cx))
                        .map_err(|error| self.closer.explain(error))?;
                    self.next = Part::Nothing;
                    return Poll::Ready(trailers.map(|trailers| Ok(Frame::trailers(trailers))));
                }
                Part::Nothing => return Poll::Ready(None),
            }
        }
    }
}
