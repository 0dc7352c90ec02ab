//! What an agent and a supervisor say to each other.
//!
//! An upgraded agent meets the supervisors of the version before it, so tags are never reused.

use std::{ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path};

use drover_proto::{
    limits::{MAX_CHANGE_BYTES, MAX_FRAME_BYTES},
    v1::{Empty, Flow, NodeContext, PipeDown, PipeUp, Report},
};
use futures_util::StreamExt;
use prost::Message;
use tokio::{
    io::AsyncWriteExt,
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

#[derive(Clone, PartialEq, prost::Oneof)]
pub(crate) enum WireMessage {
    /// The supervisor sends this on its first connection. Until it is heard, nothing can have
    /// started.
    #[prost(message, tag = "1")]
    Listening(Empty),
    #[prost(message, boxed, tag = "2")]
    Start(Box<Spec>),
    /// Opens a later connection that waits for the report.
    #[prost(message, tag = "3")]
    Collect(Empty),
    #[prost(message, tag = "4")]
    Cancel(Empty),
    #[prost(message, boxed, tag = "5")]
    Report(Box<Report>),
    /// The report is safe elsewhere.
    #[prost(message, tag = "6")]
    Release(Empty),
    /// The first of these makes a connection a reader's.
    #[prost(message, tag = "7")]
    Up(PipeUp),
    #[prost(message, tag = "8")]
    Down(PipeDown),
    #[prost(string, tag = "9")]
    Phase(String),
    /// The lockout guard asks for a new link, and is answered with `Linked`.
    #[prost(message, tag = "10")]
    WantLink(Empty),
    #[prost(message, tag = "11")]
    Linked(Empty),
    /// The first of these makes a connection a stream's.
    #[prost(message, tag = "12")]
    Flow(Flow),
}

/// All that a supervisor is told of its attempt.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Spec {
    /// These are JSON.
    #[prost(string, tag = "1")]
    pub params: String,
    #[prost(string, tag = "2")]
    pub job: String,
    #[prost(string, tag = "3")]
    pub node: String,
    /// A name from the catalogue, or [`RESUME`].
    #[prost(string, tag = "4")]
    pub operation: String,
    #[prost(uint32, tag = "5")]
    pub step: u32,
    #[prost(message, optional, tag = "6")]
    pub node_context: Option<NodeContext>,
    #[prost(message, required, tag = "7")]
    pub settings: Settings,
}

/// This operation finds out, from its record, what became of a change whose supervisor is gone.
pub(crate) const RESUME: &str = "resume";

/// What a supervisor must know of its agent.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Settings {
    /// The node's own folder.
    #[prost(bytes, tag = "1")]
    pub dir: Vec<u8>,
    /// The agent's service, if it is one.
    #[prost(string, optional, tag = "2")]
    pub service: Option<String>,
    #[prost(uint64, tag = "3")]
    pub keep_backups_ms: u64,
    #[prost(uint64, tag = "4")]
    pub keep_backups_bytes: u64,
    #[prost(uint64, tag = "5")]
    pub package_lock_wait_ms: u64,
    /// The file of an agent that can be upgraded.
    #[prost(string, optional, tag = "6")]
    pub program: Option<String>,
}

impl Settings {
    pub(crate) fn dir(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.dir))
    }
}

#[derive(Clone, PartialEq, Message)]
struct Envelope {
    #[prost(oneof = "WireMessage", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12")]
    message: Option<WireMessage>,
}

pub(crate) struct WireReader(FramedRead<OwnedReadHalf, LengthDelimitedCodec>);
pub(crate) struct WireWriter(OwnedWriteHalf);

/// Abstract sockets have no permissions, so both ends check that the other is their own user.
pub(crate) fn split(stream: UnixStream) -> io::Result<(WireReader, WireWriter)> {
    if stream.peer_cred()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let codec = LengthDelimitedCodec::builder()
        .max_frame_length(MAX_CHANGE_BYTES + MAX_FRAME_BYTES)
        .new_codec();
    let (read, write) = stream.into_split();
    Ok((WireReader(FramedRead::new(read, codec)), WireWriter(write)))
}

impl WireReader {
    /// Returns `None` once the other end has gone. A message that only a newer version knows is
    /// passed over.
    pub(crate) async fn next(&mut self) -> Option<WireMessage> {
        loop {
            if let Some(message) = Envelope::decode(self.0.next().await?.ok()?).ok()?.message {
                return Some(message);
            }
        }
    }
}

impl WireWriter {
    pub(crate) async fn send(&mut self, message: WireMessage) -> io::Result<()> {
        // This is framed as the reader's codec expects, without the copy that its encoder would
        // make.
        let envelope = Envelope {
            message: Some(message),
        };
        let mut frame = Vec::with_capacity(size_of::<u32>() + envelope.encoded_len());
        frame.extend((envelope.encoded_len() as u32).to_be_bytes());
        envelope.encode(&mut frame)?;
        self.0.write_all(&frame).await
    }
}

/// Passes frames between a connection and a pair of channels, until the connection ends or nothing
/// more is to be sent.
pub(crate) async fn bridge(
    mut incoming: WireReader,
    mut outgoing: WireWriter,
    mut to_send: mpsc::Receiver<impl Into<WireMessage>>,
    received: mpsc::Sender<impl TryFrom<WireMessage>>,
) {
    let sending = async {
        while let Some(frame) = to_send.recv().await {
            // If the other end has gone, what it sent before that must still be passed on.
            let _ = outgoing.send(frame.into()).await;
        }
    };
    let receiving = async {
        while let Some(frame) = incoming
            .next()
            .await
            .and_then(|message| message.try_into().ok())
        {
            if received.send(frame).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        () = sending => {}
        () = receiving => {}
    }
}

impl From<PipeUp> for WireMessage {
    fn from(frame: PipeUp) -> Self {
        Self::Up(frame)
    }
}

impl From<Flow> for WireMessage {
    fn from(frame: Flow) -> Self {
        Self::Flow(frame)
    }
}

impl TryFrom<WireMessage> for PipeDown {
    type Error = ();

    fn try_from(message: WireMessage) -> Result<Self, ()> {
        match message {
            WireMessage::Down(frame) => Ok(frame),
            _ => Err(()),
        }
    }
}

impl TryFrom<WireMessage> for Flow {
    type Error = ();

    fn try_from(message: WireMessage) -> Result<Self, ()> {
        match message {
            WireMessage::Flow(frame) => Ok(frame),
            _ => Err(()),
        }
    }
}
