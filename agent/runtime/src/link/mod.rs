//! Keeps the node linked to its relay.

mod admission;
mod backoff;
mod guest;
mod session;
mod streams;

use std::{path::PathBuf, sync::Arc};

use aws_lc_rs::signature::Ed25519KeyPair;
use drover_proto::{
    ErrorCode, ids,
    text::inert_line,
    time::unix_ms,
    v1::{Hello, Problem, Status},
};
use drover_transport::{Dialer, Preference, Transport};
pub(crate) use guest::Guest;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    Executor,
    enrolment::{Admitted, Enrolment},
    executor::LinkProofs,
    facts,
    journal::Mode,
    lan::logbook::Visitor,
    worker::{Activity, Input},
};

/// What the rest of the agent may know of the link.
#[derive(Debug, Clone, Default)]
pub(crate) struct LinkState {
    pub admitted: Option<Admitted>,
    pub transport: Option<Transport>,
    /// Why there is no link.
    pub trouble: Option<String>,
    /// The person whose sign-in the link has.
    pub account: Option<String>,
    /// It waits for its owner to sign in.
    pub signed_out: bool,
}

pub(crate) struct Link<E> {
    /// A simulated node has none.
    pub dir: Option<PathBuf>,
    pub enrolment: Enrolment,
    pub key: Ed25519KeyPair,
    pub sign_ins: drover_client::Store,
    pub preference: Preference,
    /// The parts of a `Hello` that are the same on every link.
    pub hello: Hello,
    pub executor: Arc<E>,
    pub worker: mpsc::Sender<Input>,
    pub activity: watch::Receiver<Activity>,
    pub state: watch::Sender<LinkState>,
    pub proofs: watch::Sender<LinkProofs>,
    /// Fires when the owner signs in or out at the node. A node where nobody can has none.
    pub sign_in_changes: Option<watch::Receiver<()>>,
    pub absence: watch::Receiver<Option<Problem>>,
    pub shutdown: CancellationToken,
    /// Set if the other end is a paired computer, and not the relay.
    pub visitor: Option<Arc<Visitor>>,
}

enum Break {
    /// Trying again may help.
    Lost(Problem),
    /// The relay has said no, and would again.
    Refused(Problem),
}

impl From<tonic::Status> for Break {
    fn from(status: tonic::Status) -> Self {
        let refused = status.code() == tonic::Code::PermissionDenied
            && status.metadata().contains_key(drover_proto::header::CODE);
        if refused {
            Self::Refused(status.into())
        } else {
            Self::Lost(status.into())
        }
    }
}

impl Break {
    fn lost(why: &str) -> Self {
        Self::Lost(Problem::new(ErrorCode::Unreachable, why))
    }
}

impl<E: Executor> Link<E> {
    /// Returns at shutdown, or when the relay refuses the node for good.
    pub(crate) async fn run(mut self) -> Result<(), Problem> {
        let (mut failures, mut preference) = (0, self.preference);
        let shutdown = self.shutdown.clone();
        loop {
            let Some(admitted) = shutdown
                .run_until_cancelled(self.open_when_allowed(preference, failures))
                .await
            else {
                return Ok(());
            };
            let ended = match admitted {
                Ok(link) => {
                    failures = 0;
                    let transport = link.connection.transport();
                    let ended = self.serve(link).await;
                    // UDP that carries a handshake and then nothing must not win every race.
                    let quic_failed =
                        transport == Transport::Quic && matches!(ended, Ok(session::Ended::Silent));
                    preference = if quic_failed && self.preference == Preference::Auto {
                        Preference::TcpFirst
                    } else {
                        self.preference
                    };
                    ended.and_then(session::Ended::into_result)
                }
                Err(broken) => {
                    preference = if preference == Preference::Auto && failures % 2 == 1 {
                        Preference::TcpFirst
                    } else {
                        self.preference
                    };
                    Err(broken)
                }
            };
            self.state.send_modify(|state| state.transport = None);
            match ended {
                Ok(()) => {}
                Err(Break::Refused(problem))
                    if problem.code() == ErrorCode::NotSignedIn
                        && self.sign_in_changes.is_some() =>
                {
                    shutdown.run_until_cancelled(self.await_sign_in()).await;
                }
                Err(Break::Refused(problem)) => return Err(problem),
                Err(Break::Lost(problem)) => {
                    self.note_trouble(&problem);
                    let wait = backoff::wait(failures, u32::from_be_bytes(ids::random()));
                    failures += 1;
                    shutdown.run_until_cancelled(tokio::time::sleep(wait)).await;
                }
            }
        }
    }

    async fn open_when_allowed(
        &mut self,
        preference: Preference,
        failures: u32,
    ) -> Result<admission::Open, Break> {
        if self.activity.borrow().mode == Mode::Stopped {
            tracing::info!("stopped by its owner; `drover resume` links it again");
            drop(
                self.activity
                    .wait_for(|activity| activity.mode != Mode::Stopped)
                    .await,
            );
        }
        if let Some(changes) = self
            .sign_in_changes
            .as_mut()
            .filter(|_| self.enrolment.signed_in)
        {
            changes.mark_unchanged();
            let sign_in = self
                .sign_ins
                .get(&self.enrolment.relay)
                .map_err(Break::Lost)?;
            let sign_in = sign_in.ok_or_else(|| {
                Break::Refused(Problem::new(ErrorCode::NotSignedIn, "signed out"))
            })?;
            if self.enrolment.admitted.is_none() || self.state.borrow().signed_out {
                self.enrolment.trust = sign_in.trust;
            }
            self.state.send_modify(|state| state.signed_out = false);
        }
        let wanted = self.proofs.borrow().wanted;
        let link = self.open(preference, failures).await?;
        self.proofs.send_modify(|proofs| proofs.proved = wanted);
        Ok(link)
    }

    async fn await_sign_in(&mut self) {
        tracing::info!("signed out; sign in again in the device's window");
        self.state.send_modify(|state| {
            (state.signed_out, state.account, state.trouble) = (true, None, None)
        });
        if let Some(changes) = &mut self.sign_in_changes {
            drop(changes.changed().await);
        }
    }

    /// Says each new trouble once, however often the link is tried.
    fn note_trouble(&self, problem: &Problem) {
        let trouble = Some(inert_line(&problem.message));
        if self.state.borrow().trouble != trouble {
            tracing::warn!(
                "no link, and trying again: {}",
                trouble.as_deref().unwrap_or_default()
            );
            self.state.send_modify(|state| state.trouble = trouble);
        }
    }

    fn dialer(&self, preference: Preference) -> Dialer {
        self.enrolment.dialer().preferring(preference)
    }

    fn status(&self) -> Status {
        Status {
            clock_ms: facts::clock_ms(),
            paused: self.activity.borrow().mode != Mode::Active,
            disk_full: self.dir.as_deref().is_some_and(facts::disk_is_full),
            unix_ms: unix_ms(),
            away: self.absence.borrow().clone(),
        }
    }

    async fn tell_worker(&self, input: Input) -> Result<(), Break> {
        let failed = |_| {
            Break::Refused(Problem::new(
                ErrorCode::AgentFault,
                "the agent failed; its log says where",
            ))
        };
        self.worker
            .send(Input::From(self.visitor.clone(), Box::new(input)))
            .await
            .map_err(failed)
    }

    /// Remembers the name that the relay knows this node by.
    async fn admit_as(&mut self, admitted: Admitted) -> Result<(), Break> {
        if self.visitor.is_some() {
            return Ok(());
        }
        let is_new = self
            .enrolment
            .admitted
            .as_ref()
            .is_none_or(|known| known.id != admitted.id);
        if is_new && drover_proto::names::without_suffix(&admitted.name, &admitted.id).is_some() {
            tracing::warn!(
                "{}",
                drover_proto::names::explain_suffix(&admitted.name, &self.hello.name)
            );
        }
        self.tell_worker(Input::Named(admitted.name.clone()))
            .await?;
        self.enrolment.admitted = Some(admitted.clone());
        self.save();
        self.state
            .send_modify(|state| state.admitted = Some(admitted));
        Ok(())
    }

    fn save(&self) {
        if let Some(Err(error)) = self
            .dir
            .as_ref()
            .filter(|_| self.visitor.is_none())
            .map(|dir| self.enrolment.save(dir))
        {
            tracing::warn!("{error:#}");
        }
    }
}
