//! Either side of a terminal, read and written without a thread in between.

use std::{
    fs::File,
    io::{self, Read, Write},
};

use bytes::Bytes;
use drover_proto::limits::PIECE_BYTES;
use tokio::io::{Interest, unix::AsyncFd};

/// A terminal gives at most this much at once.
const READ_BYTES: usize = 4096;

pub struct Tty(AsyncFd<File>);

impl Tty {
    /// `file` must have been opened with `O_NONBLOCK`.
    #[allow(unsafe_code)]
    pub fn new(file: File) -> io::Result<Self> {
        // SAFETY: a `File` owns its descriptor, and this one is only ever lent immutably.
        Ok(Self(unsafe { AsyncFd::register(file) }?))
    }

    pub fn file(&self) -> &File {
        self.0.get_ref()
    }

    /// Reads all that there is, up to about a piece. Dropping the future loses nothing.
    pub async fn read(&self) -> io::Result<Bytes> {
        self.0
            .async_io(Interest::READABLE, |_| self.read_now())
            .await
    }

    /// Reads past the runtime, whose idea of readiness may be a moment old.
    pub fn read_now(&self) -> io::Result<Bytes> {
        let mut buffer = [0; READ_BYTES];
        let mut bytes = Vec::new();
        loop {
            match self.file().read(&mut buffer) {
                Ok(0) if bytes.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if bytes.is_empty() => return Err(error),
                Ok(0) | Err(_) => return Ok(bytes.into()),
                Ok(length) => bytes.extend(&buffer[..length]),
            }
            // A keystroke or its echo should not wait for another call.
            if bytes.len() < READ_BYTES / 4 || bytes.len() >= PIECE_BYTES {
                return Ok(bytes.into());
            }
        }
    }

    /// Writes some of `bytes`, and says how much.
    pub async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .async_io(Interest::WRITABLE, |mut file| file.write(bytes))
            .await
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes).await?..];
        }
        Ok(())
    }
}
