//! The messages between the worker and the rest of the node.

use std::{io, sync::Arc};

use bytes::Bytes;
use drover_proto::v1::{Ask, AttemptId, Offer, OpenPipe, Problem, node_frame::Frame};
use drover_streams::IncomingStream;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::Span;

use crate::{
    journal::Mode,
    lan_audit::{AuditAction, LanClient},
    status::Activity,
};

/// How the rest of the node reaches the worker.
#[derive(Clone)]
pub(crate) struct WorkerHandle {
    pub inbox: mpsc::Sender<Input>,
    pub activity: watch::Receiver<Activity>,
    pub proofs: Proofs,
}

/// Who is at the other end of a link.
#[derive(Clone)]
pub(crate) enum Peer {
    Relay,
    Lan(Arc<LanClient>),
}

impl Peer {
    pub(crate) fn is_relay(&self) -> bool {
        matches!(self, Self::Relay)
    }

    /// The key of a paired computer. The relay has none.
    pub(crate) fn lan_key(&self) -> Option<&str> {
        match self {
            Self::Relay => None,
            Self::Lan(client) => Some(&client.key),
        }
    }
}

pub(crate) enum Input {
    FromLink(Peer, Box<LinkEvent>),
    /// The owner has paused, resumed or stopped the node. The reply says whether the journal has
    /// that.
    SetMode(Mode, oneshot::Sender<io::Result<()>>),
    /// A pairing has begun or ended, which the relay's audit log must be told.
    Audit(AuditAction, LanClient),
}

pub(crate) enum LinkEvent {
    /// A link is opening, and takes the place of this peer's earlier one.
    Opening(mpsc::UnboundedSender<Output>, oneshot::Sender<ResumeState>),
    Offer(Offer),
    /// A paired computer's offer, which is to be refused unless it has been started already.
    Barred(Offer, Problem),
    Ask(Ask),
    Ack(AttemptId),
    /// This passes through the worker so that it follows the start of its attempt.
    OpenPipe(OpenPipe),
    RelayMark(Bytes),
    /// The relay knows the node by this name.
    Named(String),
    /// The relay's audit log has the LAN's entries up to this number.
    AuditStored(u64),
}

/// What the node tells a new link of the past.
pub(crate) struct ResumeState {
    /// The results that await acknowledgement.
    pub held: Vec<AttemptId>,
    pub relay_mark: Bytes,
}

/// What the worker hands to a link. There is at most one for each frame received or attempt
/// started, which bounds the queue.
pub(crate) enum Output {
    Frame(Box<Frame>),
    /// The sender is given if the runtime serves the attempt's streams itself, and not the
    /// executor.
    OpenPipe(OpenPipe, Option<mpsc::Sender<IncomingStream>>),
}

/// The relay and the LAN are counted apart, since a connection from the LAN does not prove that the
/// relay can be reached.
#[derive(Clone, Default)]
pub(crate) struct Proofs {
    pub relay: watch::Sender<LinkProofs>,
    pub lan: watch::Sender<LinkProofs>,
}

/// Counts the requests to prove that a new link can be opened. Each takes the next number.
#[derive(Clone, Copy, Default)]
pub(crate) struct LinkProofs {
    pub wanted: u64,
    /// The last request made before the dialling of a link that was then admitted.
    pub proved: u64,
}

impl LinkProofs {
    pub(crate) fn is_outstanding(&self) -> bool {
        self.wanted > self.proved
    }
}

/// The span of everything that is done for one attempt. Nothing that is logged in it may hold the
/// attempt's parameters, secrets or output.
pub(crate) fn attempt_span(id: &AttemptId) -> Span {
    tracing::info_span!("attempt", job = id.job.as_str(), step = id.step)
}
