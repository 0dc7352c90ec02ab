//! All that decides and records. A lone relay leads for its whole life, and one of a cluster for
//! its term.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use drover_api::{Api, Backends, InProcessClient, Inviter, VaultKeeper};
use drover_assistant::Assistant;
use drover_core::commands::CheckFollowerMark;
use drover_identity::{Authority, Recovery};
use drover_links::{AgentService, LinkTable, Links};
use drover_proto::{ErrorCode, v1::Problem};
use drover_store::{LeaderLease, SharedState, Store};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::timeout};

use crate::{context::RelayContext, maintenance, people, routes, webhook};

/// How long work that is under way may go on when the relay stops.
pub(crate) const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
const LAST_COMMIT: Duration = Duration::from_secs(2);

pub(crate) struct Leader {
    pub state: SharedState,
    pub authority: Authority,
    pub assistant: Assistant,
    pub inviter: Inviter,
    pub router: axum::Router,
    keeper: VaultKeeper,
    revoker: Arc<people::SignInRevoker>,
}

/// What any relay may ask of the leader, for whoever can read that relay's home.
#[derive(Serialize, Deserialize)]
pub(crate) enum LeaderRequest {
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

impl Leader {
    /// The leader works for as long as the tasks do, and one that ends leaves it useless.
    pub(crate) async fn start(
        context: &RelayContext,
        store: Store,
        lease: Option<LeaderLease>,
    ) -> anyhow::Result<(Arc<Self>, JoinSet<()>)> {
        let RelayContext {
            dir, options, tls, ..
        } = context;
        let table = Arc::new(LinkTable::default());
        let state = SharedState::load(
            store.clone(),
            dir,
            table.clone(),
            context.state_metrics.clone(),
            lease,
        )
        .await?;
        let links = Links::new(table, state.clone());
        let authority = open_authority(context, &store, &state).await?;
        let client = InProcessClient::new(state.clone());
        let assistant = Assistant::open(
            client.clone(),
            store.database().clone(),
            state.store_signal(),
            dir.join("memory"),
        );
        let inviter = Inviter {
            state: state.clone(),
            tls: tls.clone(),
        };
        let keeper = VaultKeeper {
            state: state.clone(),
            key_file: options.vault_key_file(dir),
        };
        let agents = AgentService {
            links: links.clone(),
            authority: authority.clone(),
            relay_id: tls.relay_id.clone(),
            relay_info: tls.relay_info.subscribe(),
            heartbeat_lag: context.heartbeat_lag.clone(),
        };
        let api = Api::new(Backends {
            state: state.clone(),
            store: store.clone(),
            agents,
            authority: authority.clone(),
            assistant: assistant.clone(),
            inviter: inviter.clone(),
            keeper: keeper.clone(),
            releases: context.releases.clone(),
            consoles: context.console.urls.clone(),
        });
        let leader = Self {
            router: routes::leader_routes(context, &api, client)?,
            revoker: Arc::new(people::SignInRevoker::new(state.clone(), authority.clone())),
            state,
            authority,
            assistant,
            inviter,
            keeper,
        };
        let tasks = leader.start_tasks(context, store, links).await?;
        Ok((Arc::new(leader), tasks))
    }

    async fn start_tasks(
        &self,
        context: &RelayContext,
        store: Store,
        links: Links,
    ) -> anyhow::Result<JoinSet<()>> {
        let state = &self.state;
        let mut tasks = JoinSet::new();
        tasks.spawn(state.clone().commit_for_ever());
        if store.database().is_postgres() {
            tasks.spawn(state.clone().watch_server_for_ever());
        }
        // If the store cannot be written just now, the task tries again.
        let _ = self.revoker.void_if_due().await;
        tasks.spawn(self.revoker.clone().watch_for_ever());
        let inherited = context.vault_keys().key.clone();
        self.keeper
            .open_at_start(inherited)
            .await
            .context("cannot make the vault")?;
        self.assistant.recover().await?;
        tasks.spawn(maintenance::keep_time(links));
        tasks.spawn(maintenance::give_relay_info(
            state.clone(),
            context.tls.relay_info.subscribe(),
        ));
        tasks.spawn(webhook::announce_for_ever(state.clone()));
        let pruner = maintenance::Pruner {
            state: state.clone(),
            store,
            authority: self.authority.clone(),
            assistant: self.assistant.clone(),
            dir: context.dir.clone(),
            settings: context.options.store_settings(&context.dir),
            keep_history: context.options.keep_history,
        };
        tasks.spawn(pruner.run());
        tasks.spawn(people::run_provider_checks(self.authority.clone()));
        Ok(tasks)
    }

    pub(crate) async fn run(&self, leader_request: &LeaderRequest) -> Result<Value, Problem> {
        Ok(match leader_request {
            LeaderRequest::SignInOwner => json!(self.revoker.sign_in_owner().await?),
            LeaderRequest::RecoverOwner(recovery) => {
                json!(self.authority.recover_owner(recovery).await?)
            }
            LeaderRequest::Testify(mark) => json!(self.state.apply(CheckFollowerMark { mark })?),
            LeaderRequest::BeReady => {
                if self.state.read(|core| core.is_closing())? {
                    return Err(Problem::new(
                        ErrorCode::Unreachable,
                        "the relay is shutting down",
                    ));
                }
                Value::Null
            }
            LeaderRequest::CheckClock => json!(self.state.clock().warning()),
            LeaderRequest::ListWarnings => json!(self.warnings()?),
            LeaderRequest::ShareVault => json!(self.keeper.share()?),
            LeaderRequest::ShareSignInKeys => json!(self.authority.sealing_keys()),
        })
    }

    fn warnings(&self) -> Result<Vec<String>, Problem> {
        let warnings = [
            self.state.clock().warning(),
            self.state
                .read(|core| core.continuity().warning(self.state.now_ms()))?,
            self.state.read(|core| core.vault_warning())?,
            self.authority.provider_warning(),
        ];
        Ok(warnings.into_iter().flatten().collect())
    }

    /// Lets answers end, and stores what is pending.
    pub(crate) async fn finish(&self) {
        self.assistant.close(SHUTDOWN_GRACE).await;
        // Whatever is not stored has not been acknowledged either, so it is as safe as in a crash.
        let _ = timeout(LAST_COMMIT, self.state.flush()).await;
    }
}

async fn open_authority(
    context: &RelayContext,
    store: &Store,
    state: &SharedState,
) -> anyhow::Result<Authority> {
    let RelayContext {
        dir, options, tls, ..
    } = context;
    let authority = people::open(dir, &tls.relay_id, store, state.clone()).await?;
    let clock = state.clock().clone();
    let origins = context.console.origins.clone();
    let mcp_callbacks = options
        .mcp_redirect
        .iter()
        .map(ToString::to_string)
        .collect();
    Ok(
        people::with_provider(authority, store, &options.provider, &tls.url)?
            .with_clock_check(move || clock.warning().is_none())
            .with_console(move |uri| origins.is_callback(uri))
            .with_mcp_callbacks(mcp_callbacks),
    )
}
