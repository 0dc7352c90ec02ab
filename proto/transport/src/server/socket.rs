//! An accepted TCP connection, with what must last as long as it does, also after it has become a
//! WebSocket.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{allowance::Allowance, descriptors::Descriptor};

pub(super) struct Socket<S> {
    stream: S,
    /// A listener without TLS has none.
    allowance: Option<Arc<Allowance>>,
    _descriptor: Descriptor,
}

impl<S> Socket<S> {
    pub(super) fn new(
        stream: S,
        allowance: Option<Arc<Allowance>>,
        descriptor: Descriptor,
    ) -> Self {
        Self {
            stream,
            allowance,
            _descriptor: descriptor,
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self {
            stream, allowance, ..
        } = self.get_mut();
        allowance.take_if(|allowance| allowance.is_lifted());
        let Some(allowance) = allowance else {
            return Pin::new(stream).poll_read(cx, buffer);
        };
        ready!(allowance.poll_readable(cx));
        let before = buffer.filled().len();
        ready!(Pin::new(stream).poll_read(cx, buffer))?;
        allowance.count_read(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
