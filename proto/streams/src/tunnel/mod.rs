//! TCP connections over one resumable stream. Each has a window of its own, so a slow one delays no
//! other, and all of them last through a broken link as the stream does.

mod connection;

use std::{collections::BTreeMap, io, sync::atomic::Ordering, time::Duration};

use connection::{Connection, Handle, Shared};
use drover_ops::operations::streams::split_address;
use drover_proto::{
    ErrorCode,
    limits::{MAX_FORWARDED, STREAM_GRACE},
    v1::{Empty, Outcome, Problem, Report, Traffic, flow::Part, traffic::Event},
};
use futures_util::future::OptionFuture;
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    errors::{cut_short, protocol_error},
    resumable::ResumableStream,
};

/// The reason for a reset starts with this if the connection was never made.
const CANNOT_CONNECT: &str = "cannot connect to";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Accepting fails while the process is out of file descriptors; this keeps it from spinning.
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

/// What this end does for a new connection.
pub enum Role {
    /// Takes it from here, and tells the other end.
    Accept(TcpListener),
    /// Learns of it from the other end, and connects to this `HOST:PORT`. The other end has no say
    /// in that.
    Dial(String),
}

pub async fn bind(address: &str) -> Result<TcpListener, Problem> {
    TcpListener::bind(split_address(address)?)
        .await
        .map_err(|error| {
            Problem::new(
                ErrorCode::CannotListen,
                format!("cannot listen on {address}: {error}; choose another address or port"),
            )
        })
}

/// Runs the node's end, until the operator ends it.
pub async fn serve(stream: &ResumableStream, role: Role) -> Report {
    let address = match &role {
        Role::Accept(listener) => listener.local_addr().ok(),
        Role::Dial(_) => None,
    };
    stream.push(Part::Ready(
        address
            .map(|address| address.to_string())
            .unwrap_or_default(),
    ));
    let mut multiplexer = Multiplexer::new(stream);
    let ended = multiplexer.run(&role, &|_| {}).await;
    let sent = multiplexer.shared.sent_bytes.load(Ordering::Relaxed);
    let received = multiplexer.shared.received_bytes.load(Ordering::Relaxed);
    let value =
        json!({"connections": multiplexer.opened, "sent_bytes": sent, "received_bytes": received})
            .to_string();
    Report {
        value,
        ..ended.map_or_else(cut_short, |()| Report::of(Outcome::Succeeded))
    }
}

/// Waits at the operator's end for the node, and gives the address at which that listens, if it
/// does.
pub async fn ready(stream: &ResumableStream) -> Result<String, Problem> {
    match stream.take().await? {
        Part::Ready(address) => Ok(address),
        _ => Err(protocol_error()),
    }
}

/// Runs the operator's end, once the node is ready. `notice` is told of each connection that could
/// not be served.
pub async fn operate(
    stream: &ResumableStream,
    role: &Role,
    notice: &(dyn Fn(&str) + Sync),
) -> Result<(), Problem> {
    Multiplexer::new(stream).run(role, notice).await
}

/// Runs the operator's end of a forward with only this one connection, until both of its directions
/// have ended. It need not wait for the node to be ready.
pub async fn single(
    stream: &ResumableStream,
    read: impl AsyncRead + Unpin + Send + 'static,
    write: impl AsyncWrite + Unpin + Send + 'static,
) -> Result<(), Problem> {
    let mut multiplexer = Multiplexer::new(stream);
    let connection = multiplexer.announce();
    multiplexer
        .tasks
        .spawn(async move { (connection.id, connection.splice(read, write).await) });
    loop {
        tokio::select! {
            part = stream.take() => match part? {
                Part::Traffic(traffic) => multiplexer.pass_on(traffic)?,
                Part::Ready(_) => {}
                _ => return Err(protocol_error()),
            },
            Some(Ok((_, ended))) = multiplexer.tasks.join_next() => {
                return ended.map_err(|why| Problem::new(ErrorCode::ConnectionFailed, why));
            }
        }
    }
}

/// Hands each event to its connection. It never waits for anything but the next event, or one
/// connection could hold up the rest.
struct Multiplexer {
    shared: std::sync::Arc<Shared>,
    handles: BTreeMap<u64, Handle>,
    tasks: JoinSet<(u64, Result<(), String>)>,
    opened: u64,
}

impl Multiplexer {
    fn new(stream: &ResumableStream) -> Self {
        Self {
            shared: Shared::new(stream),
            handles: BTreeMap::new(),
            tasks: JoinSet::new(),
            opened: 0,
        }
    }

    async fn run(&mut self, role: &Role, notice: &(dyn Fn(&str) + Sync)) -> Result<(), Problem> {
        let stream = self.shared.stream.clone();
        loop {
            let accepting = match role {
                Role::Accept(listener) if self.tasks.len() < MAX_FORWARDED => {
                    Some(accept(listener))
                }
                _ => None,
            };
            tokio::select! {
                part = stream.take() => match (part?, role) {
                    (Part::Traffic(Traffic { connection, event: Some(Event::Connect(_)) }), Role::Dial(address)) => {
                        self.dial(connection, address.clone())?;
                    }
                    (Part::Traffic(traffic), _) => self.pass_on(traffic)?,
                    (Part::End(_), _) => return self.drain().await,
                    _ => return Err(protocol_error()),
                },
                Some(socket) = OptionFuture::from(accepting) => {
                    let connection = self.announce();
                    self.tasks.spawn(async move { (connection.id, connection.splice_socket(socket).await) });
                    if self.tasks.len() == MAX_FORWARDED {
                        notice(&format!("{MAX_FORWARDED} connections are open; more wait until one closes"));
                    }
                }
                Some(Ok((id, ended))) = self.tasks.join_next() => {
                    self.handles.remove(&id);
                    if let Err(why) = ended && why.starts_with(CANNOT_CONNECT) {
                        notice(&why);
                    }
                }
            }
        }
    }

    /// What has reached this end is still delivered. Connections that had more to come are reset.
    async fn drain(&mut self) -> Result<(), Problem> {
        self.handles.clear();
        let draining = async { while self.tasks.join_next().await.is_some() {} };
        tokio::select! {
            drained = timeout(STREAM_GRACE, draining) => {
                drained.map_err(|_| Problem::new(ErrorCode::Undrained, "a connection never took the last of what was sent to it"))
            }
            problem = self.shared.stream.closed() => Err(problem),
        }
    }

    fn open(&mut self, id: u64) -> Connection {
        let (connection, handle) = Connection::new(id, self.shared.clone());
        self.handles.insert(id, handle);
        self.opened += 1;
        connection
    }

    fn announce(&mut self) -> Connection {
        let connection = self.open(self.opened);
        self.shared
            .stream
            .push(connection.part(Event::Connect(Empty {})));
        connection
    }

    fn dial(&mut self, id: u64, address: String) -> Result<(), Problem> {
        // The other end keeps to the limit, but may be done with a connection that is still
        // draining here.
        if id != self.opened || self.tasks.len() >= 2 * MAX_FORWARDED {
            return Err(Problem::new(
                ErrorCode::TooManyConnections,
                "the other end opened more connections than it may",
            ));
        }
        let connection = self.open(id);
        self.tasks.spawn(async move {
            match connect(&address).await {
                Ok(socket) => (id, connection.splice_socket(socket).await),
                Err(error) => (
                    id,
                    connection
                        .reset(format!("{CANNOT_CONNECT} {address}: {error}"))
                        .await,
                ),
            }
        });
        Ok(())
    }

    /// What was on its way to a connection that has since ended is let go.
    fn pass_on(&mut self, traffic: Traffic) -> Result<(), Problem> {
        match (self.handles.get(&traffic.connection), traffic.event) {
            (Some(handle), Some(event)) => handle.pass_on(event),
            _ => Ok(()),
        }
    }
}

async fn connect(address: &str) -> io::Result<TcpStream> {
    timeout(
        CONNECT_TIMEOUT,
        TcpStream::connect(split_address(address).map_err(io::Error::other)?),
    )
    .await?
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
}
