//! A model's own tabs: a partition in memory, whose pages may be held to some origins.

use std::time::Duration;

use drover_proto::{narrowing::covers, v1::Sandbox};
use serde_json::{Value, json};
use url::Url;

use super::{Browser, Claim, Shared};
use crate::{
    fault::{Fault, Result, code},
    guard::DEAD_END,
    lock,
    tab::Tab,
};

/// Longer than a person takes to approve something that the model waits for.
const UNUSED_FOR: Duration = Duration::from_secs(40 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Refuses an address outside the sandbox's origins without even looking its name up, which could carry data too.
pub fn check_origin(sandbox: &Sandbox, address: &str) -> Result<()> {
    let place = |url: Url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?));
    if Url::parse(address).ok().and_then(place).is_none_or(|place| covers(&sandbox.origins, &place)) {
        return Ok(());
    }
    Err(Fault::declined(code::ACCESS_DENIED, format!("these tabs may reach only {}", sandbox.origins.join(", "))))
}

impl Shared {
    pub(super) fn sandbox_of(&self, tab: &Tab) -> Option<Sandbox> {
        lock(&self.sandboxes).get(tab.store.partition.as_ref()?).cloned()
    }
}

impl Browser {
    pub async fn sandbox(&self, sandbox: &Sandbox) -> Result<Claim> {
        lock(&self.shared.sandboxes).insert(sandbox.partition.clone(), sandbox.clone());
        self.partition(&sandbox.partition, false).await
    }

    /// Everything but the origins goes to a proxy that there is not. That also stops workers and WebSockets,
    /// whose requests cannot be held or traced to a tab.
    pub(super) fn context_options(&self, partition: Option<&String>) -> Value {
        let origins = partition.and_then(|id| Some(lock(&self.shared.sandboxes).get(id)?.origins.join(";")));
        match origins.filter(|origins| !origins.is_empty()) {
            // Unless it is told not to, Chromium reaches loopback without the proxy.
            Some(origins) => {
                json!({"proxyServer": format!("http://{DEAD_END}"), "proxyBypassList": format!("<-loopback>;{origins}")})
            }
            None => json!({}),
        }
    }

    pub async fn close_sandbox(&self, partition: &str) -> Result<()> {
        for tab in self.tabs().iter().filter(|tab| tab.store.partition.as_deref() == Some(partition)) {
            self.close_tab(tab).await?;
        }
        lock(&self.shared.sandboxes).remove(partition);
        Ok(())
    }

    pub async fn sweep_sandboxes(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let partitions: Vec<String> = lock(&self.shared.sandboxes).keys().cloned().collect();
            for partition in partitions {
                let used = self
                    .tabs()
                    .iter()
                    .filter(|tab| tab.store.partition.as_ref() == Some(&partition))
                    .filter_map(|tab| tab.notes().used_at)
                    .max();
                if used.is_some_and(|at| at.elapsed() > UNUSED_FOR) {
                    drop(self.close_sandbox(&partition).await);
                }
            }
        }
    }
}
