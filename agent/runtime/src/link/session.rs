//! One open link, until it ends.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use drover_proto::{
    limits::{HEARTBEAT, LINK_SILENCE, MAX_INLINE_RESULT_BYTES, TICKET_RENEWAL},
    names,
    v1::{AttemptId, Farewell, LeaseProfile, NodeFrame, Offer, node_frame, relay_frame::Frame},
};
use drover_transport::{Dialer, Preference, Transport};
use futures_util::FutureExt;
use prost::Message;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval, sleep, timeout},
};

use super::{
    Break, Link,
    admission::{Open, Tickets},
    streams::Streams,
};
use crate::{
    Executor,
    enrolment::Admitted,
    executor::LinkProofs,
    journal::Mode,
    worker::{Activity, Input, Output},
};

/// After Stop, how long the link stays up to report what was cancelled.
const STOP_GRACE: Duration = Duration::from_secs(10);
const FAREWELL_WAIT: Duration = Duration::from_secs(1);
/// How often an idle node that fell back to TCP sees whether QUIC works again.
const QUIC_RETRY: Duration = Duration::from_secs(300);
const PROOF_RETRY: Duration = Duration::from_secs(1);

pub(super) enum Ended {
    /// At shutdown, for Stop, to move to QUIC, or to prove that a new link can be opened.
    OnPurpose,
    Silent,
}

impl Ended {
    pub(super) fn into_result(self) -> Result<(), Break> {
        match self {
            Self::OnPurpose => Ok(()),
            Self::Silent => Err(Break::lost("the relay has gone silent")),
        }
    }
}

/// What a link's side tasks come back with.
enum Side {
    Done,
    Delivered(AttemptId),
    Fetched(Box<Offer>),
    /// Another connection would work, and is wanted.
    Relink,
    Stopped,
}

impl<E: Executor> Link<E> {
    pub(super) async fn serve(&mut self, mut link: Open) -> Result<Ended, Break> {
        let transport = link.connection.transport();
        self.state
            .send_modify(|state| (state.transport, state.trouble) = (Some(transport), None));
        let name = self
            .enrolment
            .admitted
            .as_ref()
            .map_or("", |admitted| &admitted.name);
        match &self.visitor {
            Some(visitor) => tracing::info!(
                "{} is here from {}, over the LAN",
                visitor.name,
                visitor.address
            ),
            None => tracing::info!(
                "linked to {} as {name}, over {}",
                link.connection.url(),
                transport.name()
            ),
        }

        let mut sides = self.side_tasks(&link);
        let mut delivering = BTreeSet::new();
        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut silence = pin!(sleep(LINK_SILENCE - HEARTBEAT / 10));
        let mut mode = self.activity.borrow_and_update().mode;
        loop {
            tokio::select! {
                frame = link.incoming.message() => {
                    let frame = frame?.ok_or_else(|| Break::lost("the relay closed the link"))?;
                    // A little ahead of the transport's own timeout, so that silence is known as
                    // such.
                    silence.as_mut().reset(Instant::now() + LINK_SILENCE - HEARTBEAT / 10);
                    if !frame.mark.is_empty() {
                        self.tell_worker(Input::RelayMark(frame.mark)).await?;
                    }
                    if let Some(frame) = frame.frame {
                        self.receive(frame, &link, &mut sides).await?;
                    }
                }
                Some(output) = link.from_worker.recv() => self.forward(output, &link, &mut sides, &mut delivering),
                _ = heartbeat.tick() => send(&link.outgoing, node_frame::Frame::Status(self.status())),
                Ok(()) = self.activity.changed() => {
                    if std::mem::replace(&mut mode, self.activity.borrow().mode) != mode {
                        heartbeat.reset_immediately();
                    }
                }
                Ok(()) = self.absence.changed() => heartbeat.reset_immediately(),
                Some(Ok(side)) = sides.join_next() => match side? {
                    Side::Done => {}
                    Side::Delivered(id) => drop(delivering.remove(&id)),
                    Side::Fetched(offer) => self.tell_worker(Input::Offer(*offer)).await?,
                    Side::Relink => return Ok(Ended::OnPurpose),
                    Side::Stopped => return Ok(say_farewell(link, true).await),
                },
                () = self.shutdown.cancelled() => return Ok(say_farewell(link, false).await),
                () = &mut silence => return Ok(Ended::Silent),
            }
        }
    }

    fn side_tasks(&self, link: &Open) -> JoinSet<Result<Side, Break>> {
        let mut sides = JoinSet::new();
        sides.spawn(until_stopped(self.activity.clone()));
        if self.visitor.is_some() {
            // Only the computer can dial, and it does so as soon as this link has gone.
            let mut proofs = self.proofs.subscribe();
            sides.spawn(async move {
                Ok(proofs
                    .wait_for(|it| it.wanted > it.proved)
                    .await
                    .map_or(Side::Done, |_| Side::Relink))
            });
            return sides;
        }
        sides.spawn(until_proof_is_possible(
            self.dialer(self.preference),
            self.proofs.subscribe(),
        ));
        if let Some(mut changes) = self.sign_in_changes.clone() {
            sides.spawn(async move {
                Ok(changes
                    .changed()
                    .await
                    .map_or(Side::Done, |()| Side::Relink))
            });
        }
        if let Some(tickets) = self.tickets(&link.connection) {
            sides.spawn(renew_tickets(tickets, link.outgoing.clone()));
        }
        if link.connection.transport() == Transport::Tcp
            && self.dialer(self.preference).prefers_quic()
        {
            sides.spawn(until_quic_works(
                self.dialer(Preference::Only(Transport::Quic)),
                self.activity.clone(),
            ));
        }
        sides
    }

    async fn receive(
        &mut self,
        frame: Frame,
        link: &Open,
        sides: &mut JoinSet<Result<Side, Break>>,
    ) -> Result<(), Break> {
        match frame {
            Frame::Offer(offer) if offer.body_follows => {
                let fetching = Streams::new(link).fetch(offer);
                sides.spawn(fetching.map(|fetched| {
                    Ok(fetched?.map_or(Side::Done, |offer| Side::Fetched(Box::new(offer))))
                }));
            }
            Frame::Offer(offer) => self.tell_worker(Input::Offer(offer)).await?,
            Frame::Ask(ask) => self.tell_worker(Input::Ask(ask)).await?,
            Frame::Ack(id) => self.tell_worker(Input::Ack(id)).await?,
            Frame::OpenPipe(request) => self.tell_worker(Input::OpenPipe(request)).await?,
            Frame::Noted(number) => self.tell_worker(Input::Noted(number)).await?,
            Frame::Probe(number) => send(&link.outgoing, node_frame::Frame::ProbeAnswer(number)),
            Frame::Renamed(name) => {
                if let Some(admitted) = self.enrolment.admitted.clone() {
                    self.admit_as(Admitted {
                        name: names::coerce(&name),
                        ..admitted
                    })
                    .await?;
                }
            }
            Frame::RelayInfo(relay_info) => {
                self.enrolment.follow(&relay_info);
                self.save();
            }
            Frame::Lease(mut terms) => {
                // A profile of its own would open tabs, and the owner has allowed no change.
                if self
                    .hello
                    .facts
                    .as_ref()
                    .is_some_and(|facts| facts.read_only)
                {
                    terms.set_profile(LeaseProfile::Shared);
                }
                self.executor.set_lease(terms);
            }
            Frame::Heartbeat(_) | Frame::Challenge(_) | Frame::Welcome(_) => {}
        }
        Ok(())
    }

    fn forward(
        &self,
        output: Output,
        link: &Open,
        sides: &mut JoinSet<Result<Side, Break>>,
        delivering: &mut BTreeSet<AttemptId>,
    ) {
        let streams = || Streams::new(link);
        match output {
            Output::Frame(frame) => match *frame {
                node_frame::Frame::Finished(finished)
                    if finished.encoded_len() > MAX_INLINE_RESULT_BYTES =>
                {
                    let (id, streams) = (finished.attempt.clone().unwrap_or_default(), streams());
                    if delivering.insert(id.clone()) {
                        sides.spawn(async move {
                            streams
                                .deliver(finished)
                                .await
                                .map(|()| Side::Delivered(id))
                        });
                    }
                }
                frame => send(&link.outgoing, frame),
            },
            Output::OpenPipe(request, calls) if request.flow => {
                sides.spawn(
                    streams()
                        .flow(request, self.executor.clone(), calls)
                        .map(|()| Ok(Side::Done)),
                );
            }
            Output::OpenPipe(request, _) => {
                sides.spawn(
                    streams()
                        .pipe(request, self.executor.clone())
                        .map(|()| Ok(Side::Done)),
                );
            }
        }
    }
}

fn send(outgoing: &mpsc::UnboundedSender<NodeFrame>, frame: node_frame::Frame) {
    drop(outgoing.send(NodeFrame { frame: Some(frame) }));
}

async fn say_farewell(mut link: Open, stopped: bool) -> Ended {
    send(
        &link.outgoing,
        node_frame::Frame::Farewell(Farewell { stopped }),
    );
    drop(
        timeout(FAREWELL_WAIT, async {
            while let Ok(Some(_)) = link.incoming.message().await {}
        })
        .await,
    );
    link.connection.close().await;
    Ended::OnPurpose
}

async fn until_stopped(mut activity: watch::Receiver<Activity>) -> Result<Side, Break> {
    while activity
        .wait_for(|now| now.mode == Mode::Stopped)
        .await
        .is_ok()
    {
        drop(
            timeout(
                STOP_GRACE,
                activity.wait_for(|now| now.mode != Mode::Stopped || now.running + now.held == 0),
            )
            .await,
        );
        if activity.borrow().mode == Mode::Stopped {
            return Ok(Side::Stopped);
        }
    }
    Ok(Side::Done)
}

async fn renew_tickets(
    tickets: Tickets,
    outgoing: mpsc::UnboundedSender<NodeFrame>,
) -> Result<Side, Break> {
    let mut wait = TICKET_RENEWAL;
    loop {
        sleep(wait).await;
        wait = match tickets.fetch().await {
            Ok(ticket) => {
                send(&outgoing, node_frame::Frame::Ticket(ticket));
                TICKET_RENEWAL
            }
            Err(Break::Lost(_)) => HEARTBEAT,
            Err(refused) => return Err(refused),
        };
    }
}

async fn until_quic_works(
    dialer: Dialer,
    activity: watch::Receiver<Activity>,
) -> Result<Side, Break> {
    loop {
        sleep(QUIC_RETRY).await;
        if dialer.connect().await.is_ok() && activity.borrow().running == 0 {
            return Ok(Side::Relink);
        }
    }
}

/// The old link is kept until a new connection works, since it may be the only way to report an
/// undo.
async fn until_proof_is_possible(
    dialer: Dialer,
    mut proofs: watch::Receiver<LinkProofs>,
) -> Result<Side, Break> {
    drop(
        proofs
            .wait_for(|proofs| proofs.wanted > proofs.proved)
            .await,
    );
    loop {
        if let Ok(connection) = dialer.connect().await {
            connection.close().await;
            return Ok(Side::Relink);
        }
        sleep(PROOF_RETRY).await;
    }
}
