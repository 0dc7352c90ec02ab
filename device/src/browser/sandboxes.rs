//! A model's own tabs: a partition in memory, whose pages may be held to some origins.

use std::{sync::Arc, time::Duration};

use drover_proto::{ErrorCode, model_limits::covers, v1::Sandbox};
use url::Url;

use super::{Browser, Claim, Shared};
use crate::{
    fault::{Fault, Result},
    guard::Proxy,
    lock,
};

/// Longer than a person takes to approve something that the model waits for.
const UNUSED_FOR: Duration = Duration::from_secs(40 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Refuses an address outside the sandbox's origins without even looking its name up, which could
/// carry data too.
pub fn check_origin(sandbox: &Sandbox, address: &str) -> Result<()> {
    let place = |url: Url| {
        Some(format!(
            "{}:{}",
            url.host_str()?,
            url.port_or_known_default()?
        ))
    };
    if Url::parse(address)
        .ok()
        .and_then(place)
        .is_none_or(|place| covers(&sandbox.origins, &place))
    {
        return Ok(());
    }
    Err(Fault::declined(
        ErrorCode::BrowserAccessDenied,
        format!("these tabs may reach only {}", sandbox.origins.join(", ")),
    ))
}

impl Shared {
    /// `None` unless the partition is a model's.
    pub(super) fn sandbox_proxy(&self, partition: Option<&str>) -> Option<Arc<Proxy>> {
        lock(&self.sandboxes).get(partition?).cloned()
    }

    /// Empty unless the store in memory with this id is held to some origins.
    pub(super) fn origins_of(&self, context: Option<&str>) -> Vec<String> {
        let store = lock(&self.contexts)
            .iter()
            .find(|store| store.context.as_deref() == context)
            .cloned();
        let proxy = store.and_then(|store| self.sandbox_proxy(store.partition.as_deref()));
        proxy
            .map(|proxy| proxy.origins().to_vec())
            .unwrap_or_default()
    }
}

impl Browser {
    /// Its proxy holds it to its origins. That one does not serve the start page, which shows
    /// people's history.
    pub async fn sandbox(&self, sandbox: &Sandbox) -> Result<Claim> {
        let proxy = match self.shared.sandbox_proxy(Some(&sandbox.partition)) {
            Some(proxy) => proxy,
            None => {
                let proxy = Proxy::start(
                    self.shared.guard.clone(),
                    self.shared.callers.clone(),
                    sandbox.origins.clone(),
                    None,
                )
                .await;
                Arc::new(proxy.map_err(|error| {
                    let message = format!(
                        "cannot start a proxy for these tabs ({error}); close some, and try again"
                    );
                    Fault::failed(ErrorCode::BrowserUnavailable, message)
                })?)
            }
        };
        // While this is held, the sandbox is not forgotten, and so its store cannot be made without
        // its proxy.
        let _in_use = lock(&self.shared.sandboxes)
            .entry(sandbox.partition.clone())
            .or_insert(proxy)
            .clone();
        self.partition(&sandbox.partition, false).await
    }

    pub async fn close_sandbox(&self, partition: &str) -> Result<()> {
        for tab in self
            .tabs()
            .iter()
            .filter(|tab| tab.store.partition.as_deref() == Some(partition))
        {
            self.close_tab(tab).await?;
        }
        self.stop_unused_proxies();
        Ok(())
    }

    fn stop_unused_proxies(&self) {
        let mut sandboxes = lock(&self.shared.sandboxes);
        let contexts = lock(&self.shared.contexts);
        sandboxes.retain(|partition, proxy| {
            Arc::strong_count(proxy) > 1
                || contexts
                    .iter()
                    .any(|store| store.partition.as_ref() == Some(partition))
        });
    }

    /// Ends the sandboxes, service workers and engines that have been left unused.
    pub async fn sweep(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let partitions: Vec<String> = lock(&self.shared.sandboxes).keys().cloned().collect();
            for partition in partitions {
                let used = self
                    .tabs()
                    .iter()
                    .filter(|tab| tab.store.partition.as_ref() == Some(&partition))
                    .filter_map(|tab| {
                        let notes = tab.notes();
                        notes.used_at.max(notes.chosen_at)
                    })
                    .max();
                if used.is_some_and(|at| at.elapsed() > UNUSED_FOR) {
                    drop(self.close_sandbox(&partition).await);
                }
            }
            self.stop_unused_proxies();
            self.shared.callers.stop_unused_workers();
            self.retire_idle().await;
        }
    }
}
