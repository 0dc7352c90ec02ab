//! One open link, until it ends.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use drover_platform::machine::is_reboot_required;
use drover_proto::{
    limits::MAX_INLINE_RESULT_BYTES,
    names,
    v1::{
        AttemptId, Farewell, Finished, LeaseProfile, LeaseTerms, Offer, OpenPipe, RelayFrame,
        node_frame, relay_frame::Frame,
    },
};
use drover_streams::IncomingStream;
use drover_transport::{Preference, Transport};
use prost::Message;
use tokio::{sync::mpsc, time::timeout};
use tracing::{Instrument, debug};

use super::{
    Link,
    admission::OpenLink,
    error::LinkError,
    liveness::{Liveness, Timer},
    streams::SideStreams,
    tasks::{self, TaskEvent, Tasks},
};
use crate::{
    account_gate::AccountGate,
    executor::Executor,
    inbox::{LinkEvent, Output, Peer, attempt_span},
    pairings::AccountGrant,
};

const FAREWELL_WAIT: Duration = Duration::from_secs(1);

/// How a link has ended, if not by an error.
pub(super) enum Ending {
    /// The node ended it: at shutdown, for Stop, to move to QUIC, or to prove that a new link can
    /// be opened.
    OnPurpose,
    Silent,
}

impl<E: Executor> Link<E> {
    pub(super) async fn serve(&mut self, mut link: OpenLink) -> Result<Ending, LinkError> {
        self.publish_linked(&link);
        let mut tasks = self.start_tasks(&link);
        let mut delivering = BTreeSet::new();
        let mut liveness = Liveness::new();
        let mut mode = self.node.worker.activity.borrow_and_update().mode;
        loop {
            tokio::select! {
                frame = link.incoming.message() => {
                    let Some(frame) = frame? else {
                        return Err(LinkError::lost("the relay closed the link"));
                    };
                    liveness.frame_received();
                    self.receive(frame, &link, &mut tasks).await?;
                }
                Some(output) = link.from_worker.recv() => {
                    self.report_reboot_first(&output, &mut link);
                    self.forward(output, &link, &mut tasks, &mut delivering);
                }
                timer = liveness.next() => match timer {
                    Timer::Heartbeat => {
                        link.outgoing.send(node_frame::Frame::Status(self.status()));
                        self.report_machine(&mut link);
                    }
                    Timer::Silence => return Ok(Ending::Silent),
                },
                Ok(()) = self.node.worker.activity.changed() => {
                    let now = self.node.worker.activity.borrow().mode;
                    if now != mode {
                        mode = now;
                        liveness.status_changed();
                    }
                }
                Ok(()) = self.absence.changed() => liveness.status_changed(),
                Some(event) = tasks.next() => match event? {
                    TaskEvent::Done => {}
                    TaskEvent::Delivered(id) => {
                        delivering.remove(&id);
                    }
                    TaskEvent::Allowed(offer) => self.take_offer(*offer, &link, &mut tasks).await?,
                    TaskEvent::Barred(offer, why) => self.tell_worker(LinkEvent::Barred(*offer, why)).await?,
                    TaskEvent::Fetched(offer) => self.tell_worker(LinkEvent::Offer(*offer)).await?,
                    TaskEvent::Relink(reason) => {
                        debug!("linking again, since {reason}");
                        return Ok(Ending::OnPurpose);
                    }
                    TaskEvent::Stopped => return Ok(close(link, Farewell { stopped: true }).await),
                },
                () = self.node.shutdown.cancelled() => {
                    return Ok(close(link, Farewell { stopped: false }).await);
                }
            }
        }
    }

    /// Tells the relay of the machine, if that has changed.
    fn report_machine(&self, link: &mut OpenLink) {
        if let Some(machine) = self.node.executor.machine()
            && link.machine.as_ref() != Some(&machine)
        {
            link.machine = Some(machine.clone());
            link.outgoing.send(node_frame::Frame::Machine(machine));
        }
    }

    /// Whoever has upgraded packages asks at once which nodes need a reboot, so that cannot wait
    /// for the next heartbeat. The other facts cost too much to read after every job.
    fn report_reboot_first(&self, output: &Output, link: &mut OpenLink) {
        if let Output::Frame(frame) = output
            && let node_frame::Frame::Finished(_) = **frame
            && let Some(told) = &link.machine
            && told.reboot_required != is_reboot_required()
        {
            self.report_machine(link);
        }
    }

    fn publish_linked(&self, link: &OpenLink) {
        let transport = link.connection.transport();
        self.state.send_modify(|state| {
            state.transport = Some(transport);
            state.error = None;
        });
        match &self.peer {
            Peer::Lan(client) => {
                tracing::info!(
                    "{} is here from {}, over the LAN",
                    client.name,
                    client.address
                );
            }
            Peer::Relay => {
                let admitted = self.enrolment.admitted.as_ref();
                let name = admitted.map_or("", |admitted| &admitted.name);
                tracing::info!(
                    "linked to {} as {name}, over {}",
                    link.connection.url(),
                    transport.name()
                );
            }
        }
    }

    fn start_tasks(&self, link: &OpenLink) -> Tasks {
        let worker = &self.node.worker;
        let mut tasks = Tasks::default();
        tasks.spawn(tasks::until_stopped(worker.activity.clone()));
        if !self.peer.is_relay() {
            // Only the computer can dial, and it does so as soon as this link has gone.
            tasks.spawn(tasks::until_proof_is_wanted(worker.proofs.lan.subscribe()));
            return tasks;
        }
        let dialer = self.dialer(self.node.preference);
        if link.connection.transport() == Transport::Tcp && dialer.prefers_quic() {
            let quic = self.dialer(Preference::Only(Transport::Quic));
            let quic_works = move || {
                let quic = quic.clone();
                async move { quic.connect().await.is_ok() }
            };
            tasks.spawn(tasks::until_quic_works(quic_works, worker.activity.clone()));
        }
        tasks.spawn(tasks::until_proof_is_possible(
            dialer,
            worker.proofs.relay.subscribe(),
        ));
        if let Some(changes) = &self.sign_in_changes {
            tasks.spawn(tasks::until_sign_in_changes(changes.clone()));
        }
        if let Some(tickets) = self.tickets(&link.connection) {
            tasks.spawn(tasks::renew_tickets(tickets, link.outgoing.clone()));
        }
        tasks
    }

    async fn receive(
        &mut self,
        frame: RelayFrame,
        link: &OpenLink,
        tasks: &mut Tasks,
    ) -> Result<(), LinkError> {
        if !frame.mark.is_empty() {
            self.tell_worker(LinkEvent::RelayMark(frame.mark)).await?;
        }
        // A newer relay may send a frame that this agent does not know.
        let Some(frame) = frame.frame else {
            return Ok(());
        };
        match frame {
            Frame::Offer(offer) => match self.account_to_check() {
                Some((gate, grant)) => tasks.spawn(check_account(gate, grant, offer)),
                None => self.take_offer(offer, link, tasks).await?,
            },
            Frame::Ask(ask) => self.tell_worker(LinkEvent::Ask(ask)).await?,
            Frame::Ack(id) => self.tell_worker(LinkEvent::Ack(id)).await?,
            Frame::OpenPipe(request) => self.tell_worker(LinkEvent::OpenPipe(request)).await?,
            Frame::Noted(number) => self.tell_worker(LinkEvent::AuditStored(number)).await?,
            Frame::Probe(number) => link.outgoing.send(node_frame::Frame::ProbeAnswer(number)),
            Frame::Renamed(name) => {
                if let Some(mut admitted) = self.enrolment.admitted.clone() {
                    admitted.name = names::coerce(&name);
                    self.admit_as(admitted).await?;
                }
            }
            Frame::RelayInfo(relay_info) => {
                self.enrolment.follow(&relay_info);
                self.save_enrolment();
            }
            // A paired computer's relay knows of no lease, and must not end the fleet's.
            Frame::Lease(terms) if self.peer.is_relay() => self.set_lease(terms),
            Frame::Lease(_) | Frame::Heartbeat(_) | Frame::Challenge(_) | Frame::Welcome(_) => {}
        }
        Ok(())
    }

    fn account_to_check(&self) -> Option<(Arc<AccountGate>, AccountGrant)> {
        let (Peer::Lan(client), Some(gate)) = (&self.peer, &self.account_gate) else {
            return None;
        };
        Some((gate.clone(), gate.grant_of(client)?))
    }

    async fn take_offer(
        &mut self,
        offer: Offer,
        link: &OpenLink,
        tasks: &mut Tasks,
    ) -> Result<(), LinkError> {
        if offer.body_follows {
            fetch_body(offer, link, tasks);
            return Ok(());
        }
        self.tell_worker(LinkEvent::Offer(offer)).await
    }

    fn set_lease(&self, mut terms: LeaseTerms) {
        // A profile of its own would open tabs, and the owner has allowed no change.
        if self
            .node
            .hello
            .facts
            .as_ref()
            .is_some_and(|facts| facts.read_only)
        {
            terms.set_profile(LeaseProfile::Shared);
        }
        self.node.executor.set_lease(terms);
    }

    /// `delivering` holds the attempts whose large results are already on their way.
    fn forward(
        &self,
        output: Output,
        link: &OpenLink,
        tasks: &mut Tasks,
        delivering: &mut BTreeSet<AttemptId>,
    ) {
        match output {
            Output::Frame(frame) => match *frame {
                node_frame::Frame::Finished(finished)
                    if finished.encoded_len() > MAX_INLINE_RESULT_BYTES =>
                {
                    if let Some(id) = finished.attempt.clone()
                        && delivering.insert(id.clone())
                    {
                        deliver_result(id, finished, link, tasks);
                    }
                }
                frame => link.outgoing.send(frame),
            },
            Output::OpenPipe(request, listener) => self.open_pipe(request, listener, link, tasks),
        }
    }

    fn open_pipe(
        &self,
        request: OpenPipe,
        listener: Option<mpsc::Sender<IncomingStream>>,
        link: &OpenLink,
        tasks: &mut Tasks,
    ) {
        let Some(id) = request.attempt else { return };
        let span = attempt_span(&id);
        let streams = SideStreams::new(link);
        let executor = self.node.executor.clone();
        let carrying = async move {
            debug!(pipe = request.pipe, "a reader has joined");
            if request.flow {
                streams.flow(id, request.pipe, executor, listener).await;
            } else {
                streams.pipe(id, request.pipe, executor).await;
            }
            debug!(pipe = request.pipe, "the reader's stream has ended");
            Ok(TaskEvent::Done)
        };
        tasks.spawn(carrying.instrument(span));
    }
}

async fn check_account(
    gate: Arc<AccountGate>,
    grant: AccountGrant,
    offer: Offer,
) -> Result<TaskEvent, LinkError> {
    Ok(match gate.check(grant).await {
        Ok(()) => TaskEvent::Allowed(Box::new(offer)),
        Err(why) => TaskEvent::Barred(Box::new(offer), why),
    })
}

fn fetch_body(mut offer: Offer, link: &OpenLink, tasks: &mut Tasks) {
    let Some(id) = offer.attempt.clone() else {
        return;
    };
    let span = attempt_span(&id);
    let streams = SideStreams::new(link);
    let fetching = async move {
        debug!("fetching its body");
        let Some(body) = streams.fetch(id).await? else {
            debug!("the relay no longer offers it");
            return Ok(TaskEvent::Done);
        };
        offer.body = body;
        Ok(TaskEvent::Fetched(Box::new(offer)))
    };
    tasks.spawn(fetching.instrument(span));
}

fn deliver_result(id: AttemptId, finished: Finished, link: &OpenLink, tasks: &mut Tasks) {
    let span = attempt_span(&id);
    let streams = SideStreams::new(link);
    let delivering = async move {
        streams.deliver(finished).await?;
        debug!("its large result has been delivered");
        Ok(TaskEvent::Delivered(id))
    };
    tasks.spawn(delivering.instrument(span));
}

async fn close(mut link: OpenLink, farewell: Farewell) -> Ending {
    debug!(stopped = farewell.stopped, "closing");
    link.outgoing.send(node_frame::Frame::Farewell(farewell));
    let closed_by_relay = async { while let Ok(Some(_)) = link.incoming.message().await {} };
    // A relay that does not answer must not hold up a stop or a shutdown.
    let _ = timeout(FAREWELL_WAIT, closed_by_relay).await;
    link.connection.close().await;
    Ending::OnPurpose
}
