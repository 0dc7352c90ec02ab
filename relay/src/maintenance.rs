//! What the relay does because time has passed.

use std::{path::PathBuf, time::Duration};

use drover_core::commands::{BroadcastRelayInfo, ForgetDepartedNodes, ForgetInvites};
use drover_identity::Authority;
use drover_links::Links;
use drover_proto::v1::RelayInfo;
use drover_store::{
    SharedState, Store, damage,
    folder::{StoreSettings, disk_space},
};
use tokio::{sync::watch, time::sleep};

const TICK: Duration = Duration::from_millis(250);
/// A sweep reads every node.
const TICKS_TO_A_SWEEP: u64 = 8;
const PRUNE_EVERY: Duration = Duration::from_secs(600);
/// History is also pruned whenever this share of its cap has been written.
const PRUNES_TO_A_CAP: u64 = 16;
/// For this long a node is told that its token expired, rather than that it is unknown.
const EXPIRED_INVITES_KEPT: Duration = Duration::from_secs(30 * 86_400);

pub(crate) async fn keep_time(links: Links) {
    let state = links.state();
    for tick in 0u64.. {
        sleep(TICK).await;
        links.flush_heartbeats();
        state.tick();
        if tick % TICKS_TO_A_SWEEP == 0 {
            state.tell(ForgetDepartedNodes {});
        }
    }
}

/// Deletes what has grown too old, or no longer fits.
pub(crate) struct Pruner {
    pub state: SharedState,
    pub store: Store,
    pub authority: Authority,
    pub assistant: drover_assistant::Assistant,
    pub dir: PathBuf,
    pub settings: StoreSettings,
    pub keep_history: Duration,
}

impl Pruner {
    pub(crate) async fn run(self) {
        let mut written = self.state.watch_written();
        let mut failures = self.state.watch_write_failure();
        loop {
            let max_bytes = disk_space::history_cap(&self.dir, &self.settings);
            let due_bytes = *written.borrow() + max_bytes / PRUNES_TO_A_CAP;
            if failures.borrow_and_update().is_some()
                && disk_space::is_full(&self.dir)
                && disk_space::release_reserve(&self.dir)
            {
                tracing::warn!(
                    "the disk is full, so the relay works on in the room that it had reserved; \
                     free some"
                );
            }
            let mut pruned = self.prune_jobs(max_bytes).await;
            if pruned.is_err()
                && disk_space::is_full(&self.dir)
                && disk_space::release_reserve(&self.dir)
            {
                pruned = self.prune_jobs(max_bytes).await;
            }
            if let Err(error) = pruned.and(self.prune_the_rest().await) {
                damage::note(&error);
                tracing::warn!("cannot let old history go: {error}");
            }
            if self.settings.postgres.is_none() {
                disk_space::keep_reserve(&self.dir);
            }
            let interval = PRUNE_EVERY.min(self.keep_history).max(TICK);
            tokio::select! {
                () = sleep(interval) => {}
                _ = written.wait_for(|total| *total > due_bytes) => {}
                Ok(()) = failures.changed() => {}
            }
        }
    }

    async fn prune_jobs(&self, max_bytes: u64) -> anyhow::Result<()> {
        let too_old_ms = self.state.clock().ago(self.keep_history);
        let before_ms = too_old_ms.max(self.store.recordings_overflow_ms(max_bytes).await?);
        self.store
            .prune_jobs(before_ms, max_bytes, || self.state.watched_jobs())
            .await?;
        self.store.shrink().await?;
        disk_space::limit_log(&self.dir, &self.store).await
    }

    async fn prune_the_rest(&self) -> anyhow::Result<()> {
        let clock = self.state.clock();
        clock.save(&self.store).await?;
        self.assistant.prune(clock.ago(self.keep_history)).await?;
        let expired_ms = clock.ago(EXPIRED_INVITES_KEPT);
        self.state.apply(ForgetInvites { expired_ms })?;
        self.store.prune_invites(expired_ms).await?;
        // Sign-ins that only seem idle are kept for when the clock has been put right.
        if clock.warning().is_none() {
            self.authority.prune().await?;
        }
        Ok(())
    }
}

/// Tells the linked nodes of each change.
pub(crate) async fn give_relay_info(
    state: SharedState,
    mut relay_info: watch::Receiver<RelayInfo>,
) {
    while relay_info.changed().await.is_ok() {
        let info = relay_info.borrow_and_update().clone();
        state.tell(BroadcastRelayInfo { info });
    }
}
