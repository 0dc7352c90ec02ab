//! A model's own tabs: a partition in memory, whose pages may be held to some origins.

use std::{sync::Arc, time::Duration};

use drover_host::mutex::lock;
use drover_proto::{ErrorCode, model_limits::covers, v1::Sandbox};
use url::Url;

use super::{Browser, StoreClaim};
use crate::{
    error::{Error, Result},
    guard::{Proxy, Target},
};

/// This is longer than a person takes to approve something that the model waits for.
const UNUSED_FOR: Duration = Duration::from_secs(40 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Refuses an address outside the sandbox's origins without even looking its name up, which could
/// carry data too.
pub fn check_origin(sandbox: &Sandbox, address: &str) -> Result<()> {
    // What has no host and port reaches no network, and is left to the guard.
    let target = Url::parse(address).ok().as_ref().and_then(Target::of);
    if target.is_none_or(|target| covers(&sandbox.origins, &target.to_string())) {
        return Ok(());
    }
    Err(Error::declined(
        ErrorCode::BrowserAccessDenied,
        format!("these tabs may reach only {}", sandbox.origins.join(", ")),
    ))
}

impl Browser {
    /// Returns the sandbox's store, which is made if need be.
    pub async fn sandbox(&self, sandbox: &Sandbox) -> Result<StoreClaim> {
        let proxy = match self.shared.sandbox_proxy(Some(&sandbox.partition)) {
            Some(proxy) => proxy,
            None => Arc::new(self.start_proxy(sandbox).await?),
        };
        // While this is held, the sandbox is not forgotten, and so its store cannot be made without
        // its proxy.
        let _in_use = lock(&self.shared.sandboxes)
            .entry(sandbox.partition.clone())
            .or_insert(proxy)
            .clone();
        self.partition(&sandbox.partition, false).await
    }

    /// The proxy holds the sandbox to its origins. It does not serve the start page, which shows
    /// people's history.
    async fn start_proxy(&self, sandbox: &Sandbox) -> Result<Proxy> {
        let guard = self.shared.guard.clone();
        let pages = self.shared.local_calls.clone();
        let proxy = Proxy::start(guard, pages, sandbox.origins.clone(), None).await;
        proxy.map_err(|error| {
            Error::failed(
                ErrorCode::BrowserUnavailable,
                format!("cannot start a proxy for these tabs ({error}); close some, and try again"),
            )
        })
    }

    pub async fn close_sandbox(&self, partition: &str) -> Result<()> {
        for tab in self
            .tabs()
            .iter()
            .filter(|tab| tab.store.is_partition(partition))
        {
            self.close_tab(tab).await?;
        }
        self.stop_unused_proxies();
        Ok(())
    }

    fn stop_unused_proxies(&self) {
        let mut sandboxes = lock(&self.shared.sandboxes);
        let stores = lock(&self.shared.memory_stores);
        sandboxes.retain(|partition, proxy| {
            Arc::strong_count(proxy) > 1 || stores.iter().any(|store| store.is_partition(partition))
        });
    }

    fn last_use(&self, partition: &str) -> Option<tokio::time::Instant> {
        let tabs = self.tabs();
        tabs.iter()
            .filter(|tab| tab.store.is_partition(partition))
            .filter_map(|tab| {
                let notes = tab.notes();
                notes.used_at.max(notes.chosen_at)
            })
            .max()
    }

    /// Ends the sandboxes, service workers and browser processes that have been left unused.
    pub async fn sweep(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let partitions: Vec<String> = lock(&self.shared.sandboxes).keys().cloned().collect();
            for partition in partitions {
                let is_unused = self
                    .last_use(&partition)
                    .is_some_and(|at| at.elapsed() > UNUSED_FOR);
                if is_unused && let Err(error) = self.close_sandbox(&partition).await {
                    tracing::warn!(%error, "cannot close a model's unused tabs");
                }
            }
            self.stop_unused_proxies();
            self.shared.engine.stop_unused_workers();
            self.retire_idle().await;
        }
    }
}
