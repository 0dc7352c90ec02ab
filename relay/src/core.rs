//! All that decides and records. A lone relay has one for its whole life; in a cluster the leader
//! has, for its term.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Context;
use drover_assistant::Assistant;
use drover_identity::{Authority, Recovery};
use drover_proto::{ErrorCode, v1::Problem};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::timeout};

use crate::{
    Options, api,
    clock::Clock,
    cluster::Peers,
    console,
    face::Face,
    gateway,
    hub::{Continuity, Hub, Lease},
    invites::Inviter,
    inward::Inward,
    metrics::Tallies,
    people,
    releases::Releases,
    store::Store,
    upkeep,
    vault::{Heritage, Keeper},
    webhook,
};

/// For work that is under way when the relay stops.
pub(crate) const PARTING: Duration = Duration::from_secs(10);
const LAST_COMMIT: Duration = Duration::from_secs(2);

/// What a relay has whether or not it leads.
pub(crate) struct Common {
    pub dir: PathBuf,
    pub options: Options,
    pub face: Arc<Face>,
    pub peers: Peers,
    pub console: console::Addresses,
    pub releases: Arc<Releases>,
    pub tallies: Arc<Tallies>,
    pub heritage: Mutex<Heritage>,
}

impl Common {
    pub(crate) fn heritage(&self) -> MutexGuard<'_, Heritage> {
        self.heritage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Core {
    pub hub: Hub,
    pub authority: Authority,
    pub assistant: Assistant,
    pub inviter: Inviter,
    pub router: axum::Router,
    keeper: Keeper,
    voider: Arc<people::Voider>,
}

/// What any relay may ask of the core, for whoever can read that relay's home.
#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    SignInOwner,
    RecoverOwner(Recovery),
    ShareVault,
    ShareSignInKeys,
    /// The mark in the memory of a follower's machine.
    Testify(Vec<u8>),
    BeReady,
    /// What `/ready` and `doctor` should say of the relay's clock.
    CheckClock,
    /// What `status` should say, which only the relay's owner may read.
    ListWarnings,
}

impl Core {
    /// The core works for as long as the tasks do, and one that ends leaves it useless.
    pub(crate) async fn start(
        common: &Common,
        store: Store,
        lease: Option<Lease>,
    ) -> anyhow::Result<(Arc<Self>, JoinSet<()>)> {
        let Common {
            dir, options, face, ..
        } = common;
        let (clock, continuity) = (
            Clock::load(&store).await?,
            Continuity::load(&store, dir).await?,
        );
        let hub = Hub::new(
            store.restore().await?,
            clock,
            continuity,
            common.tallies.clone(),
            lease,
        );
        let authority = people::open(dir, &face.relay_id, &store, hub.clone()).await?;
        let authority = people::with_provider(authority, &store, &options.provider, &face.url)?;
        let clock = hub.clock().clone();
        let authority = authority.with_clock_check(move || clock.warning().is_none());
        let origins = common.console.origins.clone();
        let authority = authority.with_console(move |uri| origins.is_callback(uri));
        let authority = authority.with_mcp_callbacks(
            options
                .mcp_redirect
                .iter()
                .map(ToString::to_string)
                .collect(),
        );
        let inward = Inward::new(hub.clone());
        let assistant = Assistant::new(
            inward.clone(),
            (store.database().clone(), hub.store_signal()),
            dir.join("memory"),
        );
        let inviter = Inviter {
            hub: hub.clone(),
            face: face.clone(),
        };
        let keeper = Keeper {
            hub: hub.clone(),
            key_file: options.vault_key_file(dir),
        };
        let router = api::router(
            common,
            store.clone(),
            authority.clone(),
            inviter.clone(),
            keeper.clone(),
            (assistant.clone(), inward),
        );
        let router = router.merge(gateway::router(
            hub.clone(),
            authority.clone(),
            options,
            &face.url,
        )?);

        let mut tasks = JoinSet::new();
        tasks.spawn(hub.clone().commit_for_ever(store.clone()));
        if store.database().is_postgres() {
            tasks.spawn(hub.clone().watch_server_for_ever(store.clone()));
        }
        let voider = Arc::new(people::Voider::new(hub.clone(), authority.clone()));
        // If the store cannot be written just now, the task tries again.
        drop(voider.void_if_due().await);
        tasks.spawn(voider.clone().watch_for_ever());
        let inherited = common.heritage().key.clone();
        keeper
            .open_at_start(inherited)
            .await
            .context("cannot make the vault")?;
        assistant.recover().await?;
        tasks.spawn(upkeep::keep_time(hub.clone()));
        tasks.spawn(upkeep::give_relay_info(
            hub.clone(),
            face.relay_info.subscribe(),
        ));
        tasks.spawn(webhook::announce_for_ever(hub.clone()));
        let pruner = upkeep::Pruner {
            hub: hub.clone(),
            store,
            authority: authority.clone(),
            assistant: assistant.clone(),
            dir: dir.clone(),
            options: options.clone(),
        };
        tasks.spawn(pruner.run());
        tasks.spawn(people::attend_provider(authority.clone()));
        Ok((
            Arc::new(Self {
                hub,
                authority,
                assistant,
                inviter,
                router,
                keeper,
                voider,
            }),
            tasks,
        ))
    }

    pub(crate) async fn run(&self, errand: &Errand) -> Result<Value, Problem> {
        Ok(match errand {
            Errand::SignInOwner => json!(self.voider.sign_in_owner().await?),
            Errand::RecoverOwner(recovery) => json!(self.authority.recover_owner(recovery).await?),
            Errand::Testify(mark) => json!(self.hub.with(|state| state.hear_follower(mark))?),
            Errand::BeReady => match self.hub.with(|state| state.guard.is_closing)? {
                true => {
                    return Err(Problem::new(
                        ErrorCode::Unreachable,
                        "the relay is shutting down",
                    ));
                }
                false => Value::Null,
            },
            Errand::CheckClock => json!(self.hub.clock().warning()),
            Errand::ListWarnings => json!(self.warnings()?),
            Errand::ShareVault => json!(self.keeper.share()?),
            Errand::ShareSignInKeys => json!(self.authority.sealing_keys()),
        })
    }

    fn warnings(&self) -> Result<Vec<String>, Problem> {
        let warnings = [
            self.hub.clock().warning(),
            self.hub.continuity().warning(self.hub.now_ms()),
            self.hub.with(|state| state.vault.warning())?,
            self.authority.provider_trouble(),
        ];
        Ok(warnings.into_iter().flatten().collect())
    }

    /// Lets answers end, and stores what is pending.
    pub(crate) async fn finish(&self) {
        self.assistant.close(PARTING).await;
        drop(timeout(LAST_COMMIT, self.hub.change(|_| Ok(()))).await);
    }
}
