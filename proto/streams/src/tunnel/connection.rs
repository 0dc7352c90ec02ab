//! One forwarded connection, at one of its ends.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use drover_proto::{
    limits::{PIECE_BYTES, PIPE_WINDOW_BYTES},
    v1::{Empty, Problem, Traffic, flow::Part, traffic::Event},
};
use futures_util::future::{Either, select};
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{Mutex, Semaphore, mpsc},
    time::timeout,
};

use crate::{errors::protocol_error, resumable::ResumableStream};

/// What queueing a piece costs beside its bytes, so that the window bounds small pieces too.
const PIECE_OVERHEAD: usize = 64;
/// A peer that has stopped reading may have left an answer, such as why.
const LAST_ANSWER_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Shared {
    pub stream: ResumableStream,
    pub sent_bytes: AtomicU64,
    pub received_bytes: AtomicU64,
    /// The lock is fair, so connections take turns when the stream is full.
    turn: Mutex<()>,
}

impl Shared {
    pub(super) fn new(stream: &ResumableStream) -> Arc<Self> {
        Arc::new(Self {
            stream: stream.clone(),
            sent_bytes: AtomicU64::new(0),
            received_bytes: AtomicU64::new(0),
            turn: Mutex::default(),
        })
    }
}

struct Windows {
    /// What this end may still send.
    credit: Semaphore,
    /// What the other end has sent and has not been given back as credit.
    owed: AtomicUsize,
}

pub(super) struct Handle {
    /// The window bounds this queue.
    events: mpsc::UnboundedSender<Event>,
    windows: Arc<Windows>,
}

impl Handle {
    pub(super) fn pass_on(&self, event: Event) -> Result<(), Problem> {
        let Windows { credit, owed } = &*self.windows;
        let charge = match &event {
            Event::Credit(more)
                if credit.available_permits() + *more as usize <= PIPE_WINDOW_BYTES =>
            {
                credit.add_permits(*more as usize);
                return Ok(());
            }
            Event::Credit(_) | Event::Connect(_) => return Err(protocol_error()),
            Event::Bytes(bytes) => cost(bytes),
            Event::Shut(_) => PIECE_OVERHEAD,
            Event::Reset(why) => why.len().min(PIECE_BYTES) + PIECE_OVERHEAD,
        };
        if owed.fetch_add(charge, Ordering::Relaxed) > PIPE_WINDOW_BYTES + PIECE_OVERHEAD {
            return Err(protocol_error());
        }
        // A connection that has just ended needs no more events.
        let _ = self.events.send(event);
        Ok(())
    }
}

fn cost(bytes: &Bytes) -> usize {
    bytes.len() + PIECE_OVERHEAD
}

pub(super) struct Connection {
    pub id: u64,
    shared: Arc<Shared>,
    windows: Arc<Windows>,
    events: Mutex<mpsc::UnboundedReceiver<Event>>,
}

/// Where a connection broke, and why.
enum ConnectionError {
    Here(String),
    There(String),
}

impl ConnectionError {
    fn here(error: impl ToString) -> Self {
        Self::Here(error.to_string())
    }
}

impl Connection {
    pub(super) fn new(id: u64, shared: Arc<Shared>) -> (Self, Handle) {
        let windows = Arc::new(Windows {
            credit: Semaphore::new(PIPE_WINDOW_BYTES),
            owed: AtomicUsize::new(0),
        });
        let (sender, events) = mpsc::unbounded_channel();
        (
            Self {
                id,
                shared,
                windows: windows.clone(),
                events: events.into(),
            },
            Handle {
                events: sender,
                windows,
            },
        )
    }

    pub(super) fn part(&self, event: Event) -> Part {
        Part::Traffic(Traffic {
            connection: self.id,
            event: Some(event),
        })
    }

    async fn send_event(&self, event: Event) -> Result<(), ConnectionError> {
        let _turn = self.shared.turn.lock().await;
        self.shared
            .stream
            .send(self.part(event))
            .await
            .map_err(|problem| ConnectionError::There(problem.message))
    }

    pub(super) async fn reset(&self, why: String) -> Result<(), String> {
        // If the stream has closed, the other end resets all of its connections anyway.
        let _ = self.send_event(Event::Reset(why.clone())).await;
        Err(why)
    }

    /// Unless both directions end in good order the socket is reset, so that a cut never passes for
    /// an end.
    pub(super) async fn splice_socket(&self, mut socket: TcpStream) -> Result<(), String> {
        // These options fail only on a socket that is broken already, which the first read reports.
        let _ = socket.set_nodelay(true);
        let _ = SockRef::from(&socket).set_linger(Some(Duration::ZERO));
        let (read, write) = socket.split();
        self.splice(read, write).await?;
        // As above, this fails only on a broken socket.
        let _ = SockRef::from(&socket).set_linger(None);
        Ok(())
    }

    pub(super) async fn splice(
        &self,
        read: impl AsyncRead + Unpin,
        write: impl AsyncWrite + Unpin,
    ) -> Result<(), String> {
        let ended = match select(pin!(self.send_from(read)), pin!(self.deliver_to(write))).await {
            Either::Left((Ok(()), delivering)) => delivering.await,
            Either::Right((Ok(()), sending)) => tokio::select! {
                ended = sending => ended,
                broken = self.later_reset() => Err(broken),
            },
            Either::Right((Err(broken @ ConnectionError::Here(_)), sending)) => {
                // The first failure is the one to report, however the other direction ends.
                let _ = timeout(LAST_ANSWER_WAIT, sending).await;
                Err(broken)
            }
            Either::Left((broken, _)) | Either::Right((broken, _)) => broken,
        };
        match ended {
            Ok(()) => Ok(()),
            Err(ConnectionError::Here(why)) => self.reset(why).await,
            Err(ConnectionError::There(why)) => Err(why),
        }
    }

    async fn send_from(&self, mut read: impl AsyncRead + Unpin) -> Result<(), ConnectionError> {
        let mut buffer = BytesMut::new();
        loop {
            if buffer.capacity() < PIECE_BYTES / 4 {
                buffer = BytesMut::with_capacity(PIECE_BYTES);
            }
            if read
                .read_buf(&mut buffer)
                .await
                .map_err(ConnectionError::here)?
                == 0
            {
                return self.send_event(Event::Shut(Empty {})).await;
            }
            let bytes = buffer.split().freeze();
            self.windows
                .credit
                .acquire_many(cost(&bytes) as u32)
                .await
                .map_err(ConnectionError::here)?
                .forget();
            self.shared
                .sent_bytes
                .fetch_add(bytes.len() as u64, Ordering::Relaxed);
            self.send_event(Event::Bytes(bytes)).await?;
        }
    }

    async fn deliver_to(&self, mut write: impl AsyncWrite + Unpin) -> Result<(), ConnectionError> {
        let mut events = self.events.lock().await;
        let mut written = 0;
        loop {
            let bytes = match events.recv().await {
                Some(Event::Bytes(bytes)) => bytes,
                Some(Event::Shut(_)) => {
                    return write.shutdown().await.map_err(ConnectionError::here);
                }
                other => return Err(reason(other)),
            };
            write
                .write_all(&bytes)
                .await
                .map_err(ConnectionError::here)?;
            write.flush().await.map_err(ConnectionError::here)?;
            self.shared
                .received_bytes
                .fetch_add(bytes.len() as u64, Ordering::Relaxed);
            written += cost(&bytes);
            if written >= PIPE_WINDOW_BYTES / 4 {
                self.windows.owed.fetch_sub(written, Ordering::Relaxed);
                self.send_event(Event::Credit(std::mem::take(&mut written) as u32))
                    .await?;
            }
        }
    }

    /// After the other end has shut its direction, a reset is all that it can still send.
    async fn later_reset(&self) -> ConnectionError {
        reason(self.events.lock().await.recv().await)
    }
}

fn reason(event: Option<Event>) -> ConnectionError {
    match event {
        Some(Event::Reset(why)) => ConnectionError::There(why),
        _ => ConnectionError::here(protocol_error()),
    }
}
