//! What the worker does with each message in its inbox.

use bytes::Bytes;
use drover_proto::v1::{Ask, AttemptId, Offer, OpenPipe, Outcome, Problem, Report};
use tokio::sync::mpsc;
use tracing::debug;

use super::Worker;
use crate::{
    executor::Executor,
    inbox::{Input, LinkEvent, Output, Peer, ResumeState, attempt_span},
    machine::clock_ms,
};

impl<E: Executor> Worker<E> {
    pub(super) async fn handle(&mut self, input: Input) {
        match input {
            Input::FromLink(peer, event) => self.handle_link_event(&peer, *event).await,
            Input::Audit(action, client) => self.audit.push(action, &client, "", String::new()),
            Input::SetMode(mode, done) => {
                debug!(?mode, "the owner has set the mode");
                self.ledger.set_mode(mode);
                let written = self.flush().await;
                // The mode holds whether or not the owner is still waiting to hear so.
                let _ = done.send(written);
            }
        }
    }

    async fn handle_link_event(&mut self, peer: &Peer, event: LinkEvent) {
        match event {
            LinkEvent::Opening(link, reply) => {
                // A link that has given up meanwhile needs no answer.
                let _ = reply.send(self.resume_state(peer));
                self.add_link(peer, link);
            }
            LinkEvent::Offer(offer) => self.handle_offer(peer, offer).await,
            LinkEvent::Barred(offer, why) => self.refuse_offer(peer, offer, why).await,
            LinkEvent::Ask(ask) => self.handle_ask(peer, ask).await,
            LinkEvent::Ack(id) => self.handle_ack(peer, &id),
            LinkEvent::OpenPipe(request) => self.handle_open_pipe(peer, request),
            LinkEvent::Named(name) => self.node_name = name,
            LinkEvent::RelayMark(mark) if peer.is_relay() => self.ledger.set_relay_mark(&mark),
            LinkEvent::AuditStored(number) if peer.is_relay() => {
                self.audit.acknowledge(number);
                self.is_audit_in_flight = false;
            }
            // A paired computer has no say in either.
            LinkEvent::RelayMark(_) | LinkEvent::AuditStored(_) => {}
        }
    }

    fn resume_state(&self, peer: &Peer) -> ResumeState {
        let held = self
            .ledger
            .held()
            .filter(|id| self.audit.owner(id) == peer.lan_key());
        ResumeState {
            held: held.cloned().collect(),
            // The journal keeps the mark of the node's own relay, and none for a paired computer.
            relay_mark: if peer.is_relay() {
                self.ledger.relay_mark()
            } else {
                Bytes::new()
            },
        }
    }

    fn add_link(&mut self, peer: &Peer, link: mpsc::UnboundedSender<Output>) {
        if peer.is_relay() {
            self.is_audit_in_flight = false;
        }
        self.links.retain(|_, link| !link.is_closed());
        self.links.insert(peer.lan_key().map(str::to_owned), link);
    }

    async fn handle_offer(&mut self, peer: &Peer, mut offer: Offer) {
        let Some(id) = offer.attempt.clone() else {
            return;
        };
        let was_known = self.ledger.knows(&id);
        debug!(parent: &attempt_span(&id), again = was_known, lan = !peer.is_relay(), "offered");
        match peer {
            Peer::Lan(client) if self.is_new(&id) => {
                // The node's owner knows a computer only by the name under which it was paired.
                if let Some(context) = &mut offer.node_context {
                    context.operator = client.name.clone();
                }
                match self.audit.claim(client, &id, Some(&offer)).await {
                    Ok(()) => self.ledger.offer(offer, clock_ms()),
                    Err(problem) => {
                        let refusal = Report::with_problem(Outcome::Refused, problem);
                        self.ledger.decline(offer, refusal);
                    }
                }
            }
            _ if self.belongs_to(peer, &id) => self.ledger.offer(offer, clock_ms()),
            _ => return,
        }
        if !was_known
            && let Some(outcome) = self.ledger.outcome(&id)
            && outcome.is_settled()
        {
            debug!(parent: &attempt_span(&id), outcome = outcome.name(), "not started");
        }
    }

    async fn refuse_offer(&mut self, peer: &Peer, offer: Offer, why: Problem) {
        let Some(id) = &offer.attempt else { return };
        debug!(parent: &attempt_span(id), "barred: {why}");
        if self.may_be_answered(peer, id).await {
            let refusal = Report::with_problem(Outcome::Refused, why);
            self.ledger.decline(offer, refusal);
        }
    }

    async fn handle_ask(&mut self, peer: &Peer, ask: Ask) {
        let Some(id) = &ask.attempt else { return };
        debug!(parent: &attempt_span(id), known = self.ledger.knows(id), cancel = ask.cancel, "asked about");
        if self.may_be_answered(peer, id).await {
            self.ledger.ask(ask);
        }
    }

    /// This is for frames that start nothing, so they are answered even if the claim fails.
    async fn may_be_answered(&mut self, peer: &Peer, id: &AttemptId) -> bool {
        match peer {
            Peer::Lan(client) if self.is_new(id) => {
                if let Err(problem) = self.audit.claim(client, id, None).await {
                    debug!(parent: &attempt_span(id), "its sender was not stored: {problem}");
                }
                true
            }
            _ => self.belongs_to(peer, id),
        }
    }

    fn handle_ack(&mut self, peer: &Peer, id: &AttemptId) {
        if !self.belongs_to(peer, id) {
            return;
        }
        debug!(parent: &attempt_span(id), "acknowledged");
        self.ledger.acknowledge(id);
        if !self.running.contains_key(id) {
            self.executor.release(id);
        }
    }

    fn handle_open_pipe(&self, peer: &Peer, request: OpenPipe) {
        let Some(id) = request.attempt.clone() else {
            return;
        };
        if self.belongs_to(peer, &id) {
            // If the link has gone, the reader asks again on the next.
            self.send(&id, Output::OpenPipe(request, self.listeners.find(&id)));
        }
    }

    /// Whether nobody has sent the attempt before, so that a paired computer may claim it.
    fn is_new(&self, id: &AttemptId) -> bool {
        self.audit.owner(id).is_none() && !self.ledger.knows(id)
    }

    /// Each peer may speak only of its own attempts. All that no paired computer has claimed are
    /// the relay's.
    fn belongs_to(&self, peer: &Peer, id: &AttemptId) -> bool {
        let belongs = self.audit.owner(id) == peer.lan_key();
        if !belongs {
            debug!(parent: &attempt_span(id), "ignored a frame from a peer that did not send it");
        }
        belongs
    }
}
