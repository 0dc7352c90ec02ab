//! Tabs that Drover opens for its own ends. Each closes when it is dropped.

use std::sync::Arc;

use drover_engine::BLANK;
use drover_host::mutex::lock;
use tokio::time::Instant;
use url::Url;

use super::{Browser, SharedState};
use crate::{
    error::Result,
    limits::VERIFIER_KEPT_FOR,
    tab::{Destination, Page, Rule, Setting, Store, Tab},
};

/// Such a tab is known by this address as it opens.
pub const HIDDEN_TAB_URL: &str = "about:blank#backstage";

/// This stands for the process that verifies, among those of partitions. No person can name a
/// partition so.
pub const VERIFIER: &str = "ephemeral-verifier";

pub struct HiddenTab {
    pub tab: Arc<Tab>,
    /// This is set if the tab has a store to itself.
    owner: Option<Arc<SharedState>>,
}

impl Drop for HiddenTab {
    fn drop(&mut self) {
        match &self.owner {
            Some(shared) => shared.remove_store(&self.tab.store),
            None => self.tab.driver.close().detach(),
        }
    }
}

impl Browser {
    /// Opens a tab that shares nothing with any other. It needs a process in which nobody browses,
    /// because a store in memory inherits from its profile, such as the certificate warnings that
    /// someone has clicked through.
    pub async fn open_isolated_tab(&self) -> Result<HiddenTab> {
        *lock(&self.verified_at) = Some(Instant::now());
        self.shared.guard.forget_lookups();
        let verifier = self.claim_process(Some(VERIFIER)).await?;
        let store = self.create_memory_store(&verifier.store, None).await?;
        Ok(HiddenTab {
            tab: self.create_tab(&store, BLANK).await?,
            owner: Some(self.shared.clone()),
        })
    }

    /// A rollout verifies after each batch, and should not start a browser each time.
    pub(super) fn has_verified_lately(&self) -> bool {
        lock(&self.verified_at).is_some_and(|at| at.elapsed() < VERIFIER_KEPT_FOR)
    }

    /// Opens an empty page of the site's origin, which the site itself is never asked for.
    pub async fn open_empty_page(&self, store: &Store, site: &Url) -> Result<(HiddenTab, Page)> {
        let hidden = HiddenTab {
            tab: self.create_tab(store, HIDDEN_TAB_URL).await?,
            owner: None,
        };
        let mut address = site.clone();
        address.set_path("/.drover");
        address.set_query(None);
        address.set_fragment(None);
        let rule = Rule::empty_page(address.as_str());
        hidden.tab.set(Setting::Rules(Arc::new([rule])));
        hidden.tab.go(&Destination::Url(address)).await?;
        let page = hidden.tab.page().await?;
        Ok((hidden, page))
    }
}
