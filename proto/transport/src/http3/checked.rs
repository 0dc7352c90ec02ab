//! A QUIC connection for h3 on which every incoming stream passes a [`FrameReader`].
//!
//! h3 has no hook for this, so these types wrap those of h3-quinn and pass everything else through.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h3::{
    error::Code,
    quic::{self, ConnectionErrorIncoming, StreamErrorIncoming, StreamId, WriteBuf},
};

use super::{Closer, FrameReader};

pub(crate) type SendStream = h3_quinn::SendStream<Bytes>;

pub(crate) struct Connection {
    inner: h3_quinn::Connection,
    closer: Closer,
    /// Unidirectional streams that have not turned out to be the control stream. h3 would accept a
    /// QPACK stream and never read it, so they are read and dropped here.
    other_streams: Vec<RecvStream>,
}

#[derive(Clone)]
pub(crate) struct OpenStreams {
    inner: h3_quinn::OpenStreams,
    closer: Closer,
}

pub(crate) struct BidiStream {
    send: SendStream,
    receive: RecvStream,
}

pub(crate) struct RecvStream {
    inner: h3_quinn::RecvStream,
    closer: Closer,
    reader: FrameReader,
    /// What the reader has not yet taken of the last chunk.
    unread: Bytes,
    /// A piece that has passed the reader, and that h3 has not yet taken.
    peeked: Option<Bytes>,
}

impl Connection {
    pub(crate) fn new(closer: Closer) -> Self {
        Self {
            inner: h3_quinn::Connection::new(closer.quic().clone()),
            closer,
            other_streams: Vec::new(),
        }
    }
}

impl BidiStream {
    fn new(inner: h3_quinn::BidiStream<Bytes>, closer: &Closer) -> Self {
        let (send, receive) = quic::BidiStream::split(inner);
        Self {
            send,
            receive: RecvStream::new(receive, FrameReader::bidirectional(), closer),
        }
    }
}

impl RecvStream {
    fn new(inner: h3_quinn::RecvStream, reader: FrameReader, closer: &Closer) -> Self {
        Self {
            inner,
            closer: closer.clone(),
            reader,
            unread: Bytes::new(),
            peeked: None,
        }
    }
}

impl quic::RecvStream for RecvStream {
    type Buf = Bytes;

    fn poll_data(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, StreamErrorIncoming>> {
        if let Some(piece) = self.peeked.take() {
            return Poll::Ready(Ok(Some(piece)));
        }
        loop {
            if let Some(piece) = self
                .reader
                .read(&mut self.unread)
                .map_err(|error| self.closer.refuse(error))?
            {
                return Poll::Ready(Ok(Some(piece)));
            }
            // An empty slice would still keep its packet in memory while the stream is idle.
            self.unread = Bytes::new();
            let Some(chunk) = ready!(self.inner.poll_data(cx))? else {
                self.reader
                    .finish()
                    .map_err(|error| self.closer.refuse(error))?;
                return Poll::Ready(Ok(None));
            };
            self.unread = chunk;
        }
    }

    fn stop_sending(&mut self, error_code: u64) {
        self.inner.stop_sending(error_code);
    }

    fn recv_id(&self) -> StreamId {
        self.inner.recv_id()
    }
}

impl quic::Connection<Bytes> for Connection {
    type RecvStream = RecvStream;
    type OpenStreams = OpenStreams;

    fn poll_accept_recv(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<RecvStream, ConnectionErrorIncoming>> {
        while let Poll::Ready(stream) =
            quic::Connection::<Bytes>::poll_accept_recv(&mut self.inner, cx)?
        {
            self.other_streams.push(RecvStream::new(
                stream,
                FrameReader::unidirectional(),
                &self.closer,
            ));
        }
        for index in (0..self.other_streams.len()).rev() {
            let Poll::Ready(read) = quic::RecvStream::poll_data(&mut self.other_streams[index], cx)
            else {
                continue;
            };
            let mut stream = self.other_streams.swap_remove(index);
            // Only a control stream yields anything. Any other has ended, or has closed the
            // connection.
            if let Ok(Some(stream_type)) = read {
                stream.peeked = Some(stream_type);
                return Poll::Ready(Ok(stream));
            }
        }
        Poll::Pending
    }

    fn poll_accept_bidi(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<BidiStream, ConnectionErrorIncoming>> {
        quic::Connection::<Bytes>::poll_accept_bidi(&mut self.inner, cx)
            .map_ok(|stream| BidiStream::new(stream, &self.closer))
    }

    fn opener(&self) -> OpenStreams {
        OpenStreams {
            inner: quic::Connection::<Bytes>::opener(&self.inner),
            closer: self.closer.clone(),
        }
    }
}

/// h3 opens streams both on a connection and on its opener.
macro_rules! opens_streams {
    ($wrapper:ty) => {
        impl quic::OpenStreams<Bytes> for $wrapper {
            type BidiStream = BidiStream;
            type SendStream = SendStream;

            fn poll_open_bidi(
                &mut self,
                cx: &mut Context<'_>,
            ) -> Poll<Result<BidiStream, StreamErrorIncoming>> {
                quic::OpenStreams::<Bytes>::poll_open_bidi(&mut self.inner, cx)
                    .map_ok(|stream| BidiStream::new(stream, &self.closer))
            }

            fn poll_open_send(
                &mut self,
                cx: &mut Context<'_>,
            ) -> Poll<Result<SendStream, StreamErrorIncoming>> {
                quic::OpenStreams::<Bytes>::poll_open_send(&mut self.inner, cx)
            }

            fn close(&mut self, code: Code, reason: &[u8]) {
                quic::OpenStreams::<Bytes>::close(&mut self.inner, code, reason);
            }
        }
    };
}

opens_streams!(Connection);
opens_streams!(OpenStreams);

impl quic::BidiStream<Bytes> for BidiStream {
    type SendStream = SendStream;
    type RecvStream = RecvStream;

    fn split(self) -> (SendStream, RecvStream) {
        (self.send, self.receive)
    }
}

impl quic::RecvStream for BidiStream {
    type Buf = Bytes;

    fn poll_data(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, StreamErrorIncoming>> {
        self.receive.poll_data(cx)
    }

    fn stop_sending(&mut self, error_code: u64) {
        self.receive.stop_sending(error_code);
    }

    fn recv_id(&self) -> StreamId {
        self.receive.recv_id()
    }
}

impl quic::SendStream<Bytes> for BidiStream {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), StreamErrorIncoming>> {
        self.send.poll_ready(cx)
    }

    fn send_data<T: Into<WriteBuf<Bytes>>>(&mut self, data: T) -> Result<(), StreamErrorIncoming> {
        self.send.send_data(data)
    }

    fn poll_finish(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), StreamErrorIncoming>> {
        self.send.poll_finish(cx)
    }

    fn reset(&mut self, reset_code: u64) {
        self.send.reset(reset_code);
    }

    fn send_id(&self) -> StreamId {
        self.send.send_id()
    }
}
