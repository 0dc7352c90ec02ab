//! What the journal holds. The tags are a stored format: never reuse one.

use bytes::Bytes;
use drover_proto::v1::{AttemptId, Finished};
use serde::{Deserialize, Serialize};

/// Whether the node's owner lets it work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[repr(i32)]
pub enum Mode {
    Active = 0,
    /// New work is refused.
    Paused = 1,
    /// Running work is cancelled and the link is dropped.
    Stopped = 2,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Record {
    #[prost(message, tag = "1")]
    Opened(Opened),
    #[prost(enumeration = "Mode", tag = "2")]
    Mode(i32),
    /// This is written before the attempt starts.
    #[prost(message, tag = "3")]
    Accepted(Accepted),
    #[prost(message, boxed, tag = "4")]
    Finished(Box<Finished>),
    /// The relay has stored the result.
    #[prost(message, tag = "5")]
    Acknowledged(AttemptId),
    /// How far the relay's store had got when the relay last spoke. Only the relay can read it.
    #[prost(bytes, tag = "6")]
    RelayMark(Bytes),
}

/// A process of the agent that has written to this journal.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Opened {
    #[prost(fixed64, tag = "1")]
    pub process: u64,
    /// This tells the file from a copy of it.
    #[prost(fixed64, tag = "2")]
    pub place: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Accepted {
    #[prost(message, required, tag = "1")]
    pub attempt: AttemptId,
    #[prost(bool, tag = "2")]
    pub mutates: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Envelope {
    #[prost(oneof = "Record", tags = "1, 2, 3, 4, 5, 6")]
    pub record: Option<Record>,
}
