//! A running node, as its owner sees and steers it.

use drover_client::{Account, Console, Login, Scope, Store};
use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode,
    v1::{Problem, Report},
};
use drover_transport::{Fingerprint, Preference, RelayUrl};
use tokio::sync::{mpsc, oneshot, watch};

use super::NodeStatus;
use crate::{
    enrolment::Profile,
    journal::Mode,
    ledger::Ceiling,
    link::LinkState,
    worker::{Activity, Input},
};

#[derive(Clone)]
pub struct Desk {
    pub(crate) ceiling: Ceiling,
    pub(crate) profile: Profile,
    pub(crate) worker: mpsc::Sender<Input>,
    pub(crate) activity: watch::Receiver<Activity>,
    pub(crate) link: watch::Receiver<LinkState>,
    pub(crate) sign_ins: Store,
    pub(crate) preference: Preference,
    pub(crate) fingerprint: Option<Fingerprint>,
    pub(crate) sign_in_changes: watch::Sender<()>,
}

impl Desk {
    pub fn status(&self) -> NodeStatus {
        NodeStatus::new(
            self.ceiling.kind,
            &self.profile,
            *self.activity.borrow(),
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
            Ok(()) = self.activity.changed() => {}
            Ok(()) = self.link.changed() => {}
            else => std::future::pending().await,
        }
    }

    pub async fn order(&self, mode: Mode) -> Result<(), Problem> {
        let (done, written) = oneshot::channel();
        drop(self.worker.send(Input::Order(mode, done)).await);
        written
            .await
            .map_err(std::io::Error::other)
            .flatten()
            .map_err(|error| {
                let why = "the order holds for now, but will not survive a restart, because the \
                           journal cannot be written";
                Problem::new(ErrorCode::Failed, format!("{why}: {error}"))
            })
    }

    /// Holds a call that did not come from the relay to Pause and to the owner's ceiling.
    pub fn admit(&self, call: &Call) -> Result<(), Box<Report>> {
        self.activity.borrow().mode.admit()?;
        self.ceiling.admit(call)
    }

    /// Resolves once the owner has pressed Stop.
    pub async fn stopped(&self) {
        drop(
            self.activity
                .clone()
                .wait_for(|activity| activity.mode == Mode::Stopped)
                .await,
        );
    }

    pub async fn sign_in(&self, console: &impl Console) -> Result<(), Problem> {
        let how = Login {
            fingerprint: self.fingerprint,
            ..Login::default()
        };
        drover_client::login_on(
            console,
            &self.sign_ins,
            self.own_relay()?,
            self.preference,
            Scope::Node,
            &how,
        )
        .await?;
        self.sign_in_changes.send_replace(());
        Ok(())
    }

    pub async fn sign_out(&self) -> Result<(), Problem> {
        let Some(sign_in) = self.sign_ins.get(&self.own_relay()?)? else {
            return Ok(());
        };
        let ended = drover_client::end(&self.sign_ins, sign_in).await;
        self.sign_in_changes.send_replace(());
        ended.map(drop)
    }

    /// `None` unless the node links by a person's sign-in.
    pub fn account(&self) -> Option<Account> {
        Some(Account::new(
            self.sign_ins.clone(),
            self.own_relay().ok()?,
            self.preference,
        ))
    }

    fn own_relay(&self) -> Result<RelayUrl, Problem> {
        let personal = self
            .profile
            .enrolment
            .as_ref()
            .filter(|enrolment| enrolment.signed_in);
        let why = "this node does not link by a sign-in; start it with `--sign-in URL`";
        personal
            .map(|enrolment| enrolment.relay.clone())
            .ok_or_else(|| Problem::invalid(why))
    }
}
