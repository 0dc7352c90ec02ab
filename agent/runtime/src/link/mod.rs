//! Keeps the node linked to its relay.
//!
//! [`Link::run`] dials in a loop. Each connection passes through `admission`, and is then served by
//! `session` until it ends. A paired computer's connection takes the same two steps, from `lan`.

mod admission;
mod backoff;
mod error;
mod lan;
mod liveness;
mod session;
mod streams;
mod tasks;
mod tickets;

use std::{path::PathBuf, sync::Arc};

use admission::OpenLink;
use aws_lc_rs::signature::Ed25519KeyPair;
use backoff::Backoff;
use drover_proto::{
    ErrorCode, ids, names,
    text::inert_line,
    time::unix_ms,
    v1::{Hello, Problem, Status},
};
use drover_transport::{Dialer, Preference};
use error::LinkError;
pub(crate) use lan::LanLink;
use session::Ending;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug};

use crate::{
    account_gate::AccountGate,
    enrolment::{Admitted, Enrolment},
    executor::Executor,
    inbox::{Input, LinkEvent, Peer, WorkerHandle},
    journal::Mode,
    machine,
    status::LinkState,
};

/// What all of a node's links have in common.
pub(crate) struct LinkContext<E> {
    /// A simulated node has no folder.
    pub dir: Option<PathBuf>,
    pub sign_ins: drover_client::sign_in::Store,
    pub preference: Preference,
    /// The parts of a `Hello` that are the same on every link.
    pub hello: Hello,
    pub executor: Arc<E>,
    pub worker: WorkerHandle,
    pub shutdown: CancellationToken,
}

// The derived one would ask for an executor that can be cloned.
impl<E> Clone for LinkContext<E> {
    fn clone(&self) -> Self {
        Self {
            dir: self.dir.clone(),
            sign_ins: self.sign_ins.clone(),
            preference: self.preference,
            hello: self.hello.clone(),
            executor: self.executor.clone(),
            worker: self.worker.clone(),
            shutdown: self.shutdown.clone(),
        }
    }
}

pub(crate) struct Link<E> {
    node: LinkContext<E>,
    peer: Peer,
    enrolment: Enrolment,
    key: Ed25519KeyPair,
    state: watch::Sender<LinkState>,
    /// This fires when the owner signs in or out at the node. A node where nobody can has none.
    sign_in_changes: Option<watch::Receiver<()>>,
    absence: watch::Receiver<Option<Problem>>,
    /// This checks the jobs of a computer that is paired by its account.
    account_gate: Option<Arc<AccountGate>>,
}

impl<E: Executor> Link<E> {
    /// Makes the link to the node's own relay, which publishes its progress in `state`.
    pub(crate) fn new(
        node: LinkContext<E>,
        enrolment: Enrolment,
        state: watch::Sender<LinkState>,
        sign_in_changes: Option<watch::Receiver<()>>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            key: enrolment.key()?,
            absence: node.executor.absence(),
            node,
            peer: Peer::Relay,
            enrolment,
            state,
            sign_in_changes,
            account_gate: None,
        })
    }

    /// Returns at shutdown, or when the relay refuses the node for good.
    pub(crate) async fn run(mut self) -> Result<(), Problem> {
        let shutdown = self.node.shutdown.clone();
        let mut backoff = Backoff::new(self.node.preference);
        let mut number = 0_u64;
        while !shutdown.is_cancelled() {
            number += 1;
            let span = tracing::debug_span!("link", number);
            match self.link_once(&mut backoff).instrument(span).await {
                Ok(()) => {}
                Err(LinkError::Refused(problem))
                    if problem.code() == ErrorCode::NotSignedIn
                        && self.sign_in_changes.is_some() =>
                {
                    shutdown.run_until_cancelled(self.await_sign_in()).await;
                }
                Err(LinkError::Refused(problem)) => return Err(problem),
                Err(LinkError::Lost(problem)) => {
                    self.publish_error(&problem);
                    let wait = backoff.next_wait(u32::from_be_bytes(ids::random()));
                    debug!(?wait, "waiting to dial again");
                    shutdown.run_until_cancelled(tokio::time::sleep(wait)).await;
                }
            }
        }
        Ok(())
    }

    /// Opens one link and serves it until it ends. `Ok` means that the node ended it on purpose.
    async fn link_once(&mut self, backoff: &mut Backoff) -> Result<(), LinkError> {
        let shutdown = self.node.shutdown.clone();
        let opening = self.open_when_allowed(backoff);
        let ended = match shutdown.run_until_cancelled(opening).await {
            None => return Ok(()),
            Some(Ok(link)) => {
                let transport = link.connection.transport();
                let ended = self.serve(link).await;
                backoff.link_ended(transport, matches!(ended, Ok(Ending::Silent)));
                ended
            }
            Some(Err(error)) => {
                backoff.open_failed();
                Err(error)
            }
        };
        self.state.send_modify(|state| state.transport = None);
        match ended {
            Ok(Ending::OnPurpose) => Ok(()),
            Ok(Ending::Silent) => Err(LinkError::lost("the relay has gone silent")),
            Err(error) => {
                debug!("ended: {}", inert_line(&error.problem().message));
                Err(error)
            }
        }
    }

    async fn open_when_allowed(&mut self, backoff: &Backoff) -> Result<OpenLink, LinkError> {
        let activity = &mut self.node.worker.activity;
        if activity.borrow().mode == Mode::Stopped {
            tracing::info!("stopped by its owner; `drover resume` links it again");
            // The wait fails only if the worker has gone, which admission then reports.
            let _ = activity.wait_for(|now| now.mode != Mode::Stopped).await;
        }
        self.load_sign_in()?;
        let wanted = self.node.worker.proofs.relay.borrow().wanted;
        let link = self.open(backoff).await?;
        let proofs = &self.node.worker.proofs.relay;
        proofs.send_modify(|proofs| proofs.proved = wanted);
        Ok(link)
    }

    /// Takes up the owner's present sign-in, on a node where that can change while it runs.
    fn load_sign_in(&mut self) -> Result<(), LinkError> {
        let changes = match &mut self.sign_in_changes {
            Some(changes) if self.enrolment.signed_in => changes,
            _ => return Ok(()),
        };
        changes.mark_unchanged();
        let stored = self.node.sign_ins.get(&self.enrolment.relay);
        let Some(sign_in) = stored.map_err(LinkError::Lost)? else {
            let problem = Problem::new(ErrorCode::NotSignedIn, "signed out");
            return Err(LinkError::Refused(problem));
        };
        if self.enrolment.admitted.is_none() || self.state.borrow().signed_out {
            self.enrolment.trust = sign_in.trust;
        }
        self.state.send_modify(|state| state.signed_out = false);
        Ok(())
    }

    async fn await_sign_in(&mut self) {
        tracing::info!("signed out; sign in again in the device's window");
        self.state.send_modify(|state| {
            state.signed_out = true;
            state.account = None;
            state.error = None;
        });
        if let Some(changes) = &mut self.sign_in_changes {
            // The sender goes only with the node itself.
            let _ = changes.changed().await;
        }
    }

    /// Logs each new error once, however often the link is tried.
    fn publish_error(&self, problem: &Problem) {
        let error = inert_line(&problem.message);
        if self.state.borrow().error.as_ref() != Some(&error) {
            tracing::warn!("no link, and trying again: {error}");
            self.state.send_modify(|state| state.error = Some(error));
        }
    }

    fn dialer(&self, preference: Preference) -> Dialer {
        self.enrolment.dialer().preferring(preference)
    }

    fn status(&self) -> Status {
        Status {
            clock_ms: machine::clock_ms(),
            paused: self.node.worker.activity.borrow().mode != Mode::Active,
            disk_full: self.node.dir.as_deref().is_some_and(machine::disk_is_full),
            unix_ms: unix_ms(),
            away: self.absence.borrow().clone(),
        }
    }

    async fn tell_worker(&self, event: LinkEvent) -> Result<(), LinkError> {
        let input = Input::FromLink(self.peer.clone(), Box::new(event));
        if self.node.worker.inbox.send(input).await.is_err() {
            return Err(LinkError::Refused(Problem::new(
                ErrorCode::AgentFault,
                "the agent failed; its log says where",
            )));
        }
        Ok(())
    }

    /// Remembers the name that the relay knows this node by.
    async fn admit_as(&mut self, admitted: Admitted) -> Result<(), LinkError> {
        if !self.peer.is_relay() {
            return Ok(());
        }
        let known = self.enrolment.admitted.as_ref();
        let is_new = known.is_none_or(|known| known.id != admitted.id);
        if is_new && names::without_suffix(&admitted.name, &admitted.id).is_some() {
            let explanation = names::explain_suffix(&admitted.name, &self.node.hello.name);
            tracing::warn!("{explanation}");
        }
        self.tell_worker(LinkEvent::Named(admitted.name.clone()))
            .await?;
        self.enrolment.admitted = Some(admitted.clone());
        self.save_enrolment();
        self.state
            .send_modify(|state| state.admitted = Some(admitted));
        Ok(())
    }

    /// Nothing that a paired computer says is stored.
    fn save_enrolment(&self) {
        if self.peer.is_relay()
            && let Some(dir) = &self.node.dir
            && let Err(error) = self.enrolment.save(dir)
        {
            tracing::warn!("{error:#}");
        }
    }
}
