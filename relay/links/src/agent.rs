//! One agent's link, from its challenge to its end.

use std::time::Duration;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use bytes::Bytes;
use drover_core::{
    SignedInOwner,
    commands::{RecordLanNotes, RecordMachine, RecordProgress, RenewTicket},
    fleet::Absence,
};
use drover_identity::Authority;
use drover_proto::{
    ErrorCode, facts, ids,
    limits::{ADMISSION_TIMEOUT, HEARTBEAT, LINK_SILENCE, MAX_CAPACITY},
    link_transcript, names,
    text::inert_line,
    v1::{
        Challenge, Empty, Facts, Hello, Kind, NodeFrame, Problem, RelayInfo, node_frame::Frame,
        relay_frame,
    },
};
use drover_transport::{Peer, Unauthenticated};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use tonic::{Code, Status, Streaming};
use tracing::Span;

use crate::{
    link::{Arrival, Link, Links},
    outbox::Outbox,
};

const MAX_PHASE_CHARS: usize = 200;
/// These bound what a node may say that it serves. The rest is ignored.
const MAX_OPERATIONS: usize = 512;
const MAX_OPERATION_NAME_BYTES: usize = 64;

/// Serves the links of Drover's own agents.
#[derive(Clone)]
pub struct AgentService {
    pub links: Links,
    pub authority: Authority,
    pub relay_id: String,
    pub relay_info: watch::Receiver<RelayInfo>,
    pub heartbeat_lag: HeartbeatLag,
}

/// By how many seconds each heartbeat was handled later than it was due. Clones share it.
#[derive(Clone)]
pub struct HeartbeatLag(pub Histogram);

impl Default for HeartbeatLag {
    fn default() -> Self {
        Self(Histogram::new(exponential_buckets(0.01, 2.0, 11)))
    }
}

struct Session {
    link: Link,
    public_key: Bytes,
    /// Whose a signed-in node is, and when its ticket runs out.
    ticket: Option<(String, Instant)>,
    last_heartbeat: Instant,
}

impl AgentService {
    /// Serves one link to its end. `grace` is how long new work then waits, if the link broke.
    pub async fn serve(
        &self,
        mut incoming: Box<Streaming<NodeFrame>>,
        outbox: Outbox,
        peer: Peer,
        client: Option<Unauthenticated>,
        grace: Duration,
    ) {
        let admitted = timeout(
            ADMISSION_TIMEOUT,
            Box::pin(self.admit(&mut incoming, &outbox, peer)),
        )
        .await
        .unwrap_or_else(|_| Err(Status::deadline_exceeded("no hello came in time")));
        let mut session = match admitted {
            Ok(session) => session,
            Err(status) => {
                tracing::info!(
                    "turned away a node at {}: {}",
                    peer.address.ip(),
                    inert_line(status.message())
                );
                return outbox.close(status);
            }
        };
        if let Some(client) = &client {
            client.mark_authenticated();
        }
        let ended = tokio::select! {
            biased;
            () = outbox.ended.cancelled() => Ok(Absence::Broken),
            ended = self.read_frames(&mut session, &mut incoming, &outbox) => ended,
        };
        let absence = ended.unwrap_or_else(|status| {
            tracing::debug!(why = ?status.message(), "the link has failed");
            outbox.close(status);
            Absence::Broken
        });
        session.link.end(absence, grace);
    }

    async fn admit(
        &self,
        incoming: &mut Streaming<NodeFrame>,
        outbox: &Outbox,
        peer: Peer,
    ) -> Result<Session, Status> {
        let hello = self.challenge(incoming, outbox).await?;
        let ticket = match hello.ticket.as_str() {
            "" => None,
            ticket => Some(
                self.authority
                    .check_ticket(ticket, &hello.public_key)
                    .await?,
            ),
        };
        let expiry = ticket
            .as_ref()
            .map(|ticket| (ticket.person_id.clone(), Instant::now() + ticket.remaining));
        let name = names::coerce(&hello.name);
        // The copy lets go of the buffer that the whole hello came in.
        let public_key = Bytes::copy_from_slice(&hello.public_key);
        let owner = ticket.map(|ticket| SignedInOwner {
            person_id: ticket.person_id,
            name: ticket.name,
            sign_in: Some(ticket.sign_in),
        });
        let arrival = Arrival {
            hello,
            peer,
            owner,
            outbox: outbox.clone(),
            relay_info: self.relay_info.clone(),
        };
        let link = match self.links.admit(arrival).await {
            Ok(link) => link,
            // A relay that cannot write its store just now has not turned the node away.
            Err(problem) if problem.code() == ErrorCode::Unreachable => return Err(problem.into()),
            Err(problem) => return Err(refusal(problem)),
        };
        Span::current().record("node", tracing::field::display(&link.id().node));
        tracing::info!(
            "{name} linked from {} over {}",
            peer.address.ip(),
            peer.transport.name()
        );
        Ok(Session {
            link,
            public_key,
            ticket: expiry,
            last_heartbeat: Instant::now(),
        })
    }

    /// Returns the node's hello, once that has proved its key.
    async fn challenge(
        &self,
        incoming: &mut Streaming<NodeFrame>,
        outbox: &Outbox,
    ) -> Result<Hello, Status> {
        let challenge = Challenge {
            relay_id: self.relay_id.clone(),
            nonce: ids::random::<32>().to_vec().into(),
        };
        outbox.send(relay_frame::Frame::Challenge(challenge.clone()));
        match incoming.message().await?.and_then(|first| first.frame) {
            Some(Frame::Hello(hello)) => check_hello(hello, &challenge).map_err(refusal),
            _ => Err(refusal(Problem::invalid("a link starts with a hello"))),
        }
    }

    async fn read_frames(
        &self,
        session: &mut Session,
        incoming: &mut Streaming<NodeFrame>,
        outbox: &Outbox,
    ) -> Result<Absence, Status> {
        let state = self.links.state();
        while let Some(NodeFrame { frame }) = next_frame(incoming, session.deadline()).await? {
            let link = session.link.id();
            match frame {
                Some(Frame::Status(status)) => {
                    outbox.send(relay_frame::Frame::Heartbeat(Empty {}));
                    self.heartbeat_lag
                        .0
                        .observe(session.take_heartbeat_lag().as_secs_f64());
                    session.link.heartbeat(&status)?;
                }
                Some(Frame::Progress(progress)) => {
                    if let Some(attempt) = &progress.attempt {
                        let phase = progress.phase.chars().take(MAX_PHASE_CHARS).collect();
                        state.apply(RecordProgress {
                            link,
                            step: &attempt.into(),
                            phase,
                        })?;
                    }
                }
                Some(Frame::Machine(machine)) => state.apply(RecordMachine {
                    link,
                    machine: facts::tidy(machine),
                })?,
                Some(Frame::Finished(finished)) => self.links.record_result(link, finished)?,
                Some(Frame::ProbeAnswer(number)) => session.link.probe_answered(number),
                Some(Frame::Ticket(ticket)) => Box::pin(self.renew(session, &ticket)).await?,
                Some(Frame::LanNotes(notes)) => state.apply(RecordLanNotes {
                    link,
                    notes: notes.notes,
                })?,
                Some(Frame::Farewell(farewell)) if farewell.stopped => return Ok(Absence::Stopped),
                Some(Frame::Farewell(_)) => return Ok(Absence::Exited),
                Some(Frame::Hello(_)) | None => {}
            }
        }
        Ok(Absence::Broken)
    }

    async fn renew(&self, session: &mut Session, ticket: &str) -> Result<(), Problem> {
        let ticket = self
            .authority
            .check_ticket(ticket, &session.public_key)
            .await?;
        match &mut session.ticket {
            Some((person, expires)) if *person == ticket.person_id => {
                *expires = Instant::now() + ticket.remaining
            }
            _ => {
                return Err(Problem::new(
                    ErrorCode::NotAllowed,
                    "the ticket is not from this node's owner",
                ));
            }
        }
        self.links.state().apply(RenewTicket {
            link: session.link.id(),
            sign_in: ticket.sign_in,
        })
    }
}

impl Session {
    /// When the link ends unless another frame has come.
    fn deadline(&self) -> Instant {
        let silence = Instant::now() + LINK_SILENCE;
        self.ticket
            .as_ref()
            .map_or(silence, |(_, expires)| silence.min(*expires))
    }

    fn take_heartbeat_lag(&mut self) -> Duration {
        let due = self.last_heartbeat + HEARTBEAT;
        self.last_heartbeat = Instant::now();
        self.last_heartbeat.saturating_duration_since(due)
    }
}

async fn next_frame(
    incoming: &mut Streaming<NodeFrame>,
    deadline: Instant,
) -> Result<Option<NodeFrame>, Status> {
    match timeout_at(deadline, incoming.message()).await {
        // A stream that is never idle would never let the timeout fire, so the time is checked too.
        Ok(frame) if Instant::now() < deadline => frame,
        _ => Err(Status::deadline_exceeded(
            "the node went silent, or its ticket ran out",
        )),
    }
}

/// Tells the node not to try again.
fn refusal(problem: Problem) -> Status {
    problem.into_status(Code::PermissionDenied)
}

/// Checks the signature, and fits what the node says of itself to what the relay will show.
fn check_hello(hello: Hello, challenge: &Challenge) -> Result<Hello, Problem> {
    // The library would also take the same key in DER, which would make it two nodes.
    let key = Some(&hello.public_key)
        .filter(|key| key.len() == 32)
        .map(|key| UnparsedPublicKey::new(&ED25519, key));
    if key.is_none_or(|key| {
        key.verify(&link_transcript(challenge, &hello.host), &hello.signature)
            .is_err()
    }) {
        return Err(Problem::new(
            ErrorCode::NotAllowed,
            "the node's signature does not fit its key and this link's challenge",
        ));
    }
    if hello.kind() == Kind::Unspecified {
        return Err(Problem::new(
            ErrorCode::Unsupported,
            "the relay does not know this kind of node; upgrade the relay",
        ));
    }
    let facts = hello.facts.unwrap_or_default();
    let facts = Facts {
        labels: names::check_labels(facts.labels)?,
        platform: names::coerce(&facts.platform),
        os: names::coerce(&facts.os),
        version: names::coerce(&facts.version),
        machine: facts.machine.clone().map(facts::tidy),
        capacity: facts.capacity.clamp(1, MAX_CAPACITY),
        operations: facts
            .operations
            .iter()
            .filter(|name| name.len() <= MAX_OPERATION_NAME_BYTES)
            .take(MAX_OPERATIONS)
            .cloned()
            .collect(),
        ..facts
    };
    Ok(Hello {
        facts: Some(facts),
        ..hello
    })
}
