//! Ends every sign-in when the store is found to have gone back, since any of them may have been
//! ended in the lost time.

use std::{sync::Arc, time::Duration};

use drover_core::commands::{FinishVoiding, VoidTokensAndInvites};
use drover_identity::{Authority, Grant};
use drover_proto::v1::Problem;
use drover_store::SharedState;
use tokio::{sync::Mutex, time::sleep};

const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct SignInRevoker {
    state: SharedState,
    authority: Authority,
    /// The sign-ins that relays have been given for their own homes since this core started.
    spared: Mutex<Vec<String>>,
}

impl SignInRevoker {
    pub(crate) fn new(state: SharedState, authority: Authority) -> Self {
        Self {
            state,
            authority,
            spared: Mutex::default(),
        }
    }

    /// Whoever can read a relay's home stays signed in, and can put the rest right.
    pub(crate) async fn sign_in_owner(&self) -> Result<Grant, Problem> {
        let mut spared = self.spared.lock().await;
        let grant = self.authority.sign_in_owner().await?;
        spared.push(
            self.authority
                .authenticate(&grant.access_token)
                .await?
                .sign_in,
        );
        Ok(grant)
    }

    pub(crate) async fn watch_for_ever(self: Arc<Self>) {
        let mut batches = self.state.watch_fleet();
        batches.mark_changed();
        while batches.changed().await.is_ok() {
            while self.void_if_due().await.is_err() {
                sleep(RETRY).await;
            }
        }
    }

    /// It stays due, across restarts too, until all of it is stored.
    pub(crate) async fn void_if_due(&self) -> Result<(), Problem> {
        if !self.state.read(|core| core.continuity().must_void())? {
            return Ok(());
        }
        let ended = self
            .authority
            .end_all_after_loss(&self.spared.lock().await)
            .await?;
        // A sign-in may have made another token at its last moment.
        self.state.commit_always(VoidTokensAndInvites {}).await?;
        self.state.apply(FinishVoiding { sign_ins: ended })
    }
}
