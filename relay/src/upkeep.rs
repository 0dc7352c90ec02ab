//! What the relay does because time has passed.

use std::time::Duration;

use drover_identity::Authority;
use drover_proto::{
    time::millis,
    v1::{Bearings, relay_frame::Frame},
};
use tokio::{sync::watch, time::sleep};

use crate::{Options, hub::Hub, store::Store};

const TICK: Duration = Duration::from_millis(250);
/// A sweep reads every node.
const TICKS_TO_A_SWEEP: u64 = 8;
const PRUNE_EVERY: Duration = Duration::from_secs(600);
/// For this long a node is told that its token expired, rather than that it is unknown.
const EXPIRED_INVITES_KEPT: Duration = Duration::from_secs(30 * 86_400);

pub(crate) async fn keep_time(hub: Hub) {
    for tick in 0u64.. {
        sleep(TICK).await;
        drop(hub.with(|state| {
            state.tick_guard();
            state.dispatcher.tick();
            state.rollouts.tick(&mut state.dispatcher);
            if tick % TICKS_TO_A_SWEEP == 0 {
                state.forget_departed();
            }
        }));
    }
}

pub(crate) async fn prune(
    hub: Hub,
    store: Store,
    authority: Authority,
    assistant: drover_assistant::Assistant,
    options: Options,
) {
    loop {
        let ago = |duration| hub.now_ms().saturating_sub(millis(duration));
        drop(hub.with(|state| {
            state.registry.forget_invites_before(state.now_ms.saturating_sub(millis(EXPIRED_INVITES_KEPT)))
        }));
        let pruned = async {
            let max_bytes = u64::from(options.keep_history_mib) << 20;
            let before_ms = ago(options.keep_history).max(store.recordings_overflow_ms(max_bytes).await?);
            store.prune_jobs(before_ms, max_bytes).await?;
            assistant.prune(ago(options.keep_history)).await?;
            store.prune_invites(ago(EXPIRED_INVITES_KEPT)).await?;
            anyhow::Ok(authority.prune().await?)
        };
        if let Err(error) = pruned.await {
            tracing::warn!("cannot let old history go: {error}");
        }
        sleep(PRUNE_EVERY.min(options.keep_history).max(TICK)).await;
    }
}

/// Tells the linked nodes of each change.
pub(crate) async fn give_bearings(hub: Hub, mut bearings: watch::Receiver<Bearings>) {
    while bearings.changed().await.is_ok() {
        let frame = Frame::Bearings(bearings.borrow_and_update().clone());
        drop(hub.with(|state| {
            let nodes: Vec<_> = state.registry.members().map(|member| member.record.id.clone()).collect();
            nodes.iter().for_each(|node| _ = state.send(node, frame.clone()));
        }));
    }
}
