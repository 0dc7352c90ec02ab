//! What the relay does because time has passed.

use std::{path::PathBuf, time::Duration};

use drover_identity::Authority;
use drover_proto::v1::{RelayInfo, relay_frame::Frame};
use tokio::{sync::watch, time::sleep};

use crate::{
    Options,
    home::{damage, room},
    hub::Hub,
    store::Store,
};

const TICK: Duration = Duration::from_millis(250);
/// A sweep reads every node.
const TICKS_TO_A_SWEEP: u64 = 8;
const PRUNE_EVERY: Duration = Duration::from_secs(600);
/// History is also pruned whenever this share of its cap has been written.
const PRUNES_TO_A_CAP: u64 = 16;
/// For this long a node is told that its token expired, rather than that it is unknown.
const EXPIRED_INVITES_KEPT: Duration = Duration::from_secs(30 * 86_400);

pub(crate) async fn keep_time(hub: Hub) {
    for tick in 0u64.. {
        sleep(TICK).await;
        drop(hub.with(|state| {
            state.tick_guard();
            state.dispatcher.tick();
            // A change that lapsed now would be uncertain on every node that has yet to link.
            if !state.dispatcher.awaits_testimony() {
                state.rollouts.tick(&mut state.dispatcher);
            }
            if tick % TICKS_TO_A_SWEEP == 0 {
                state.forget_departed();
            }
        }));
    }
}

/// Deletes what has grown too old, or no longer fits.
pub(crate) struct Pruner {
    pub hub: Hub,
    pub store: Store,
    pub authority: Authority,
    pub assistant: drover_assistant::Assistant,
    pub dir: PathBuf,
    pub options: Options,
}

impl Pruner {
    pub(crate) async fn run(self) {
        let (mut written, mut failures) =
            (self.hub.watch_written(), self.hub.watch_write_failure());
        loop {
            let max_bytes = room::history_cap(&self.dir, &self.options);
            let due_bytes = *written.borrow() + max_bytes / PRUNES_TO_A_CAP;
            if failures.borrow_and_update().is_some()
                && room::is_full(&self.dir)
                && room::release_reserve(&self.dir)
            {
                tracing::warn!(
                    "the disk is full, so the relay works on in the room that it had reserved; \
                     free some"
                );
            }
            let mut pruned = self.prune_jobs(max_bytes).await;
            if pruned.is_err() && room::is_full(&self.dir) && room::release_reserve(&self.dir) {
                pruned = self.prune_jobs(max_bytes).await;
            }
            if let Err(error) = pruned.and(self.prune_the_rest().await) {
                damage::note(&error);
                tracing::warn!("cannot let old history go: {error}");
            }
            if !self.options.is_cluster() {
                room::keep_reserve(&self.dir);
            }
            let interval = PRUNE_EVERY.min(self.options.keep_history).max(TICK);
            tokio::select! {
                () = sleep(interval) => {}
                _ = written.wait_for(|total| *total > due_bytes) => {}
                Ok(()) = failures.changed() => {}
            }
        }
    }

    async fn prune_jobs(&self, max_bytes: u64) -> anyhow::Result<()> {
        let too_old_ms = self.hub.clock().ago(self.options.keep_history);
        let before_ms = too_old_ms.max(self.store.recordings_overflow_ms(max_bytes).await?);
        self.store
            .prune_jobs(before_ms, max_bytes, || self.hub.watched_jobs())
            .await?;
        self.store.shrink().await?;
        room::limit_log(&self.dir, &self.store).await
    }

    async fn prune_the_rest(&self) -> anyhow::Result<()> {
        let clock = self.hub.clock();
        clock.save(&self.store).await?;
        self.assistant
            .prune(clock.ago(self.options.keep_history))
            .await?;
        let expired_ms = clock.ago(EXPIRED_INVITES_KEPT);
        self.hub
            .with(|state| state.registry.forget_invites_before(expired_ms))?;
        self.store.prune_invites(expired_ms).await?;
        // Sign-ins that only seem idle are kept for when the clock has been put right.
        if clock.warning().is_none() {
            self.authority.prune().await?;
        }
        Ok(())
    }
}

/// Tells the linked nodes of each change.
pub(crate) async fn give_relay_info(hub: Hub, mut relay_info: watch::Receiver<RelayInfo>) {
    while relay_info.changed().await.is_ok() {
        let frame = Frame::RelayInfo(relay_info.borrow_and_update().clone());
        drop(hub.with(|state| {
            let nodes: Vec<_> = state
                .registry
                .members()
                .map(|member| member.record.id.clone())
                .collect();
            nodes
                .iter()
                .for_each(|node| _ = state.send(node, frame.clone()));
        }));
    }
}
