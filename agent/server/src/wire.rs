//! What an agent and a supervisor say to each other.
//!
//! An upgraded agent meets the supervisors of the version before it, so tags are never reused.

use std::io;

use drover_proto::{
    limits::MAX_FRAME_BYTES,
    v1::{Empty, PipeDown, PipeUp, Report},
};
use futures_util::{SinkExt, StreamExt};
use prost::Message;
use tokio::net::{
    UnixStream,
    unix::{OwnedReadHalf, OwnedWriteHalf},
};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

#[derive(Clone, PartialEq, prost::Oneof)]
pub(crate) enum Say {
    /// From the supervisor, on its first connection. Until it is heard, nothing can have started.
    #[prost(message, tag = "1")]
    Listening(Empty),
    #[prost(message, tag = "2")]
    Start(Spec),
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
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Spec {
    /// The `run` operation's parameters, as JSON.
    #[prost(string, tag = "1")]
    pub command: String,
    #[prost(string, tag = "2")]
    pub job: String,
    #[prost(string, tag = "3")]
    pub node: String,
}

#[derive(Clone, PartialEq, Message)]
struct Envelope {
    #[prost(oneof = "Say", tags = "1, 2, 3, 4, 5, 6, 7, 8")]
    say: Option<Say>,
}

pub(crate) struct Hearer(FramedRead<OwnedReadHalf, LengthDelimitedCodec>);
pub(crate) struct Speaker(FramedWrite<OwnedWriteHalf, LengthDelimitedCodec>);

/// Abstract sockets have no permissions, so both ends check that the other is their own user.
pub(crate) fn split(stream: UnixStream) -> io::Result<(Hearer, Speaker)> {
    if stream.peer_cred()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let codec = || LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec();
    let (read, write) = stream.into_split();
    Ok((Hearer(FramedRead::new(read, codec())), Speaker(FramedWrite::new(write, codec()))))
}

impl Hearer {
    /// `None` once the other end has gone.
    pub(crate) async fn next(&mut self) -> Option<Say> {
        loop {
            if let Some(say) = Envelope::decode(self.0.next().await?.ok()?).ok()?.say {
                return Some(say);
            }
        }
    }
}

impl Speaker {
    pub(crate) async fn say(&mut self, say: Say) -> io::Result<()> {
        self.0.send(bytes::Bytes::from(Envelope { say: Some(say) }.encode_to_vec())).await
    }
}
