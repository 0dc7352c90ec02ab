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

use crate::{Tether, out_of_turn};

/// What queueing a piece costs beside its bytes, so that the window bounds small pieces too.
const PIECE_OVERHEAD: usize = 64;
/// A peer that has stopped reading may have left an answer, such as why.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub(super) struct Shared {
    pub tether: Tether,
    /// Bytes sent into the tether, and received from it.
    pub counts: [AtomicU64; 2],
    /// Is fair, so that connections take turns when the tether is full.
    turn: Mutex<()>,
}

impl Shared {
    pub(super) fn new(tether: &Tether) -> Arc<Self> {
        Arc::new(Self {
            tether: tether.clone(),
            counts: Default::default(),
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
    /// Bounded by the window.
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
            Event::Credit(_) | Event::Connect(_) => return Err(out_of_turn()),
            Event::Bytes(bytes) => cost(bytes),
            Event::Shut(_) => PIECE_OVERHEAD,
            Event::Reset(why) => why.len().min(PIECE_BYTES) + PIECE_OVERHEAD,
        };
        if owed.fetch_add(charge, Ordering::Relaxed) > PIPE_WINDOW_BYTES + PIECE_OVERHEAD {
            return Err(out_of_turn());
        }
        drop(self.events.send(event));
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
enum Broken {
    Here(String),
    There(String),
}

impl Broken {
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

    async fn say(&self, event: Event) -> Result<(), Broken> {
        let _turn = self.shared.turn.lock().await;
        self.shared
            .tether
            .send(self.part(event))
            .await
            .map_err(|problem| Broken::There(problem.message))
    }

    pub(super) async fn reset(&self, why: String) -> Result<(), String> {
        drop(self.say(Event::Reset(why.clone())).await);
        Err(why)
    }

    /// Unless both directions end in good order the socket is reset, so that a cut never passes for
    /// an end.
    pub(super) async fn splice_socket(&self, mut socket: TcpStream) -> Result<(), String> {
        drop((
            socket.set_nodelay(true),
            SockRef::from(&socket).set_linger(Some(Duration::ZERO)),
        ));
        let (read, write) = socket.split();
        self.splice(read, write).await?;
        drop(SockRef::from(&socket).set_linger(None));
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
            Either::Right((Err(broken @ Broken::Here(_)), sending)) => {
                drop(timeout(LAST_WORDS, sending).await);
                Err(broken)
            }
            Either::Left((broken, _)) | Either::Right((broken, _)) => broken,
        };
        match ended {
            Ok(()) => Ok(()),
            Err(Broken::Here(why)) => self.reset(why).await,
            Err(Broken::There(why)) => Err(why),
        }
    }

    async fn send_from(&self, mut read: impl AsyncRead + Unpin) -> Result<(), Broken> {
        let mut buffer = BytesMut::new();
        loop {
            if buffer.capacity() < PIECE_BYTES / 4 {
                buffer = BytesMut::with_capacity(PIECE_BYTES);
            }
            if read.read_buf(&mut buffer).await.map_err(Broken::here)? == 0 {
                return self.say(Event::Shut(Empty {})).await;
            }
            let bytes = buffer.split().freeze();
            self.windows
                .credit
                .acquire_many(cost(&bytes) as u32)
                .await
                .map_err(Broken::here)?
                .forget();
            self.shared.counts[0].fetch_add(bytes.len() as u64, Ordering::Relaxed);
            self.say(Event::Bytes(bytes)).await?;
        }
    }

    async fn deliver_to(&self, mut write: impl AsyncWrite + Unpin) -> Result<(), Broken> {
        let (mut events, mut written) = (self.events.lock().await, 0);
        loop {
            let bytes = match events.recv().await {
                Some(Event::Bytes(bytes)) => bytes,
                Some(Event::Shut(_)) => return write.shutdown().await.map_err(Broken::here),
                other => return Err(reason(other)),
            };
            write.write_all(&bytes).await.map_err(Broken::here)?;
            write.flush().await.map_err(Broken::here)?;
            self.shared.counts[1].fetch_add(bytes.len() as u64, Ordering::Relaxed);
            written += cost(&bytes);
            if written >= PIPE_WINDOW_BYTES / 4 {
                self.windows.owed.fetch_sub(written, Ordering::Relaxed);
                self.say(Event::Credit(std::mem::take(&mut written) as u32))
                    .await?;
            }
        }
    }

    /// After the other end has shut its direction, a reset is all that it can still send.
    async fn later_reset(&self) -> Broken {
        reason(self.events.lock().await.recv().await)
    }
}

fn reason(event: Option<Event>) -> Broken {
    match event {
        Some(Event::Reset(why)) => Broken::There(why),
        _ => Broken::here(out_of_turn()),
    }
}
