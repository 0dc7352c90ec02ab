//! A running node, as its owner sees and steers it.

use std::sync::Arc;

use drover_client::sign_in::{Account, Console, LoginOptions, Scope, Store};
use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode,
    v1::{Problem, Report},
};
use drover_transport::{Fingerprint, Preference, RelayUrl};
use tokio::{
    net::TcpStream,
    sync::{mpsc, oneshot, watch},
};

use crate::{
    enrolment::Profile,
    inbox::{Input, WorkerHandle},
    journal::Mode,
    lan_audit::{AuditAction, LanClient},
    ledger::NodePolicy,
    pairings::Pairings,
    status::{LinkState, NodeStatus},
};

/// Clones are cheap, and all steer the same node.
#[derive(Clone)]
pub struct NodeHandle {
    pub(crate) policy: NodePolicy,
    pub(crate) profile: Profile,
    pub(crate) worker: WorkerHandle,
    pub(crate) link: watch::Receiver<LinkState>,
    pub(crate) sign_ins: Store,
    pub(crate) preference: Preference,
    pub(crate) fingerprint: Option<Fingerprint>,
    pub(crate) sign_in_changes: watch::Sender<()>,
    /// This is set if the node serves paired computers.
    pub(crate) lan: Option<LanHandle>,
}

#[derive(Clone)]
pub(crate) struct LanHandle {
    pub pairings: Arc<Pairings>,
    pub connections: mpsc::Sender<TcpStream>,
}

impl NodeHandle {
    pub fn status(&self) -> NodeStatus {
        NodeStatus::new(
            self.policy.kind,
            &self.profile,
            *self.worker.activity.borrow(),
            Some(self.link.borrow().clone()),
        )
    }

    /// The name that its relay knows it by, or else the one that it gives itself.
    pub fn name(&self) -> String {
        self.status()
            .name
            .or(self.profile.name.clone())
            .unwrap_or_default()
    }

    /// Resolves when the status may have changed.
    pub async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.worker.activity.changed() => {}
            Ok(()) = self.link.changed() => {}
            else => std::future::pending().await,
        }
    }

    /// The receiver fires when the paired computers, or those that ask to be, change.
    pub fn subscribe_to_pairings(&self) -> Option<watch::Receiver<()>> {
        Some(self.lan.as_ref()?.pairings.changes.subscribe())
    }

    /// Serves a connection from a computer, of which nothing has been read yet.
    pub async fn accept_from_lan(&self, connection: TcpStream) {
        if let Some(lan) = &self.lan {
            // This fails only when the node is ending, which is to close the connection.
            let _ = lan.connections.send(connection).await;
        }
    }

    /// Pauses, resumes or stops the node, and waits until the journal has that.
    pub async fn set_mode(&self, mode: Mode) -> Result<(), Problem> {
        let (done, written) = oneshot::channel();
        // If the worker has gone, `done` is dropped with the input, and the wait below fails.
        let _ = self.worker.inbox.send(Input::SetMode(mode, done)).await;
        let written = written.await.map_err(std::io::Error::other).flatten();
        written.map_err(|error| {
            let why = "the order holds for now, but will not survive a restart, because the \
                       journal cannot be written";
            Problem::new(ErrorCode::Failed, format!("{why}: {error}"))
        })
    }

    /// Queues the start or the end of a pairing for the relay's audit log.
    pub(crate) async fn audit(&self, action: AuditAction, client: LanClient) {
        let input = Input::Audit(action, client);
        if self.worker.inbox.send(input).await.is_err() {
            tracing::warn!("the agent is ending, so the audit log will not have this pairing");
        }
    }

    /// Checks a call that did not come from the relay against Pause and the node's policy.
    pub fn admit(&self, call: &Call) -> Result<(), Box<Report>> {
        self.worker.activity.borrow().mode.admit()?;
        self.policy.admit(call)
    }

    /// Resolves once the owner has pressed Stop.
    pub async fn stopped(&self) {
        let mut activity = self.worker.activity.clone();
        // The wait fails only when the worker has gone, which is as good as a stop.
        let _ = activity.wait_for(|now| now.mode == Mode::Stopped).await;
    }

    pub async fn sign_in(&self, console: &impl Console) -> Result<(), Problem> {
        let login = LoginOptions {
            fingerprint: self.fingerprint,
            ..LoginOptions::default()
        };
        drover_client::sign_in::login_on(
            console,
            &self.sign_ins,
            self.own_relay()?,
            self.preference,
            Scope::Node,
            &login,
        )
        .await?;
        self.sign_in_changes.send_replace(());
        Ok(())
    }

    pub async fn sign_out(&self) -> Result<(), Problem> {
        let Some(sign_in) = self.sign_ins.get(&self.own_relay()?)? else {
            return Ok(());
        };
        let ended = drover_client::sign_in::logout_from(&self.sign_ins, sign_in).await;
        self.sign_in_changes.send_replace(());
        ended.map(drop)
    }

    /// Returns `None` unless the node links by a person's sign-in.
    pub fn account(&self) -> Option<Account> {
        Some(Account::new(
            self.sign_ins.clone(),
            self.own_relay().ok()?,
            self.preference,
        ))
    }

    fn own_relay(&self) -> Result<RelayUrl, Problem> {
        match &self.profile.enrolment {
            Some(enrolment) if enrolment.signed_in => Ok(enrolment.relay.clone()),
            _ => Err(Problem::invalid(
                "this node does not link by a sign-in; start it with `--sign-in URL`",
            )),
        }
    }
}
