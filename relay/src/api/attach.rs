//! One node's link, from its challenge to its end.

use std::time::Duration;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use bytes::Bytes;
use drover_proto::{
    ErrorCode, ids,
    limits::{ADMISSION_TIMEOUT, LINK_SILENCE, MAX_CAPACITY},
    link_transcript, names,
    v1::{
        Challenge, Empty, Facts, Hello, Kind, NodeFrame, Problem, node_frame::Frame, relay_frame,
    },
};
use drover_transport::{Peer, Stranger};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Code, Status, Streaming};

use super::Api;
use crate::{
    hub::{Applicant, LinkId, Outbox},
    registry::Absence,
};

const MAX_PHASE_CHARS: usize = 200;

struct Session {
    link: LinkId,
    public_key: Bytes,
    /// For a signed-in node: whose it is, and when its ticket runs out.
    ticket: Option<(String, Instant)>,
}

impl Api {
    pub(super) async fn serve_link(
        self,
        mut incoming: Streaming<NodeFrame>,
        outbox: Outbox,
        peer: Peer,
        stranger: Option<Stranger>,
        grace: Duration,
    ) {
        let admitted = timeout(
            ADMISSION_TIMEOUT,
            Box::pin(self.admit(&mut incoming, &outbox, peer)),
        )
        .await;
        let mut session = match admitted
            .unwrap_or_else(|_| Err(Status::deadline_exceeded("no hello came in time")))
        {
            Ok(session) => session,
            Err(status) => {
                tracing::info!(
                    "turned away a node at {}: {}",
                    peer.address.ip(),
                    drover_proto::text::inert_line(status.message())
                );
                return outbox.close(status);
            }
        };
        stranger.iter().for_each(Stranger::recognise);
        let ended = outbox
            .ended
            .run_until_cancelled(self.converse(&mut session, &mut incoming, &outbox))
            .await;
        let absence = ended
            .unwrap_or(Ok(Absence::Broken))
            .unwrap_or_else(|status| {
                outbox.close(status);
                Absence::Broken
            });
        drop(
            self.hub
                .with(|state| state.unlink(&session.link, absence, grace)),
        );
    }

    async fn admit(
        &self,
        incoming: &mut Streaming<NodeFrame>,
        outbox: &Outbox,
        peer: Peer,
    ) -> Result<Session, Status> {
        let challenge = Challenge {
            relay_id: self.inviter.face.relay_id.clone(),
            nonce: ids::random::<32>().to_vec().into(),
        };
        outbox.send(relay_frame::Frame::Challenge(challenge.clone()));
        let Some(NodeFrame {
            frame: Some(Frame::Hello(hello)),
        }) = incoming.message().await?
        else {
            return Err(refusal(Problem::invalid("a link starts with a hello")));
        };
        let hello = check_hello(hello, &challenge).map_err(refusal)?;
        let ticket = match hello.ticket.as_str() {
            "" => None,
            ticket => Some(
                self.authority
                    .check_ticket(ticket, &hello.public_key)
                    .await?,
            ),
        };
        let lease = ticket
            .as_ref()
            .map(|ticket| (ticket.person_id.clone(), Instant::now() + ticket.remaining));
        let applicant = Applicant {
            hello,
            peer,
            ticket,
            outbox: outbox.clone(),
            relay_info: self.inviter.face.relay_info.subscribe(),
        };

        // A relay that cannot write its store just now has not turned the node away.
        let turned_away = |problem: Problem| {
            if problem.code() == ErrorCode::Unreachable {
                problem.into()
            } else {
                refusal(problem)
            }
        };
        let link = self.hub.admit(&applicant).await.map_err(turned_away)?;
        let name = names::coerce(&applicant.hello.name);
        tracing::info!(
            "{name} linked from {} over {}",
            peer.address.ip(),
            peer.transport.name()
        );
        Ok(Session {
            link,
            public_key: Bytes::copy_from_slice(&applicant.hello.public_key),
            ticket: lease,
        })
    }

    async fn converse(
        &self,
        session: &mut Session,
        incoming: &mut Streaming<NodeFrame>,
        outbox: &Outbox,
    ) -> Result<Absence, Status> {
        loop {
            let silence = Instant::now() + LINK_SILENCE;
            let deadline = session
                .ticket
                .as_ref()
                .map_or(silence, |(_, expires)| silence.min(*expires));
            // A stream that is never idle would never let the timeout fire.
            let heard = timeout_at(deadline, incoming.message())
                .await
                .ok()
                .filter(|_| Instant::now() < deadline);
            let heard = heard.ok_or_else(|| {
                Status::deadline_exceeded("the node went silent, or its ticket ran out")
            })?;
            let Some(NodeFrame { frame }) = heard? else {
                return Ok(Absence::Broken);
            };
            let link = &session.link;
            match frame {
                Some(Frame::Status(status)) => {
                    outbox.send(relay_frame::Frame::Heartbeat(Empty {}));
                    self.hub.with(|state| state.heard(link, status))?;
                }
                Some(Frame::Progress(progress)) => {
                    let (attempt, phase) = (
                        progress.attempt.unwrap_or_default(),
                        progress.phase.chars().take(MAX_PHASE_CHARS).collect(),
                    );
                    self.hub
                        .with(|state| state.dispatcher.progress(&link.node, &attempt, phase))?;
                }
                Some(Frame::Finished(finished)) => self.finished(link, finished)?,
                Some(Frame::ProbeAnswer(number)) => {
                    self.hub.with(|state| state.probe_answered(link, number))?
                }
                Some(Frame::Ticket(ticket)) => Box::pin(self.renew(session, &ticket)).await?,
                Some(Frame::LanNotes(notes)) => {
                    self.hub.with(|state| state.take_notes(link, notes.notes))?
                }
                Some(Frame::Farewell(farewell)) => {
                    return Ok(if farewell.stopped {
                        Absence::Stopped
                    } else {
                        Absence::Exited
                    });
                }
                Some(Frame::Hello(_)) | None => {}
            }
        }
    }

    async fn renew(&self, session: &mut Session, ticket: &str) -> Result<(), Problem> {
        let ticket = self
            .authority
            .check_ticket(ticket, &session.public_key)
            .await?;
        let Some((_, expires)) = session
            .ticket
            .as_mut()
            .filter(|(person, _)| *person == ticket.person_id)
        else {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "the ticket is not from this node's owner",
            ));
        };
        *expires = Instant::now() + ticket.remaining;
        self.hub
            .with(|state| state.ticket_renewed(&session.link, ticket.sign_in))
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
        capacity: facts.capacity.clamp(1, MAX_CAPACITY),
        ..facts
    };
    Ok(Hello {
        facts: Some(facts),
        ..hello
    })
}
