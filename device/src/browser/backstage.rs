//! Tabs that Drover opens for its own ends. Each closes when it is dropped.

use std::sync::Arc;

use drover_engine::BLANK;
use tokio::time::Instant;
use url::Url;

use super::{Browser, Shared};
use crate::{
    fault::Result,
    limits::VERIFIER_KEPT_FOR,
    mutex::lock,
    tab::{Destination, Page, Rule, Setting, Store, Tab},
};

/// Such a tab is known by this address as it opens.
pub const DOOR: &str = "about:blank#backstage";

/// This stands for the process that verifies, among those of partitions. No person can name a
/// partition so.
pub const VERIFIER: &str = "ephemeral-verifier";

pub struct Backstage {
    pub tab: Arc<Tab>,
    /// This is set if the tab has a store to itself.
    owner: Option<Arc<Shared>>,
}

impl Drop for Backstage {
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
    pub async fn open_fresh_tab(&self) -> Result<Backstage> {
        *lock(&self.verified_at) = Some(Instant::now());
        self.shared.guard.forget_lookups();
        let verifier = self.claim_process(Some(VERIFIER)).await?;
        let store = self.create_memory_store(&verifier.store, None).await?;
        Ok(Backstage {
            tab: self.create_tab(&store, BLANK).await?,
            owner: Some(self.shared.clone()),
        })
    }

    /// A rollout verifies after each batch, and should not start a browser each time.
    pub(super) fn has_verified_lately(&self) -> bool {
        lock(&self.verified_at).is_some_and(|at| at.elapsed() < VERIFIER_KEPT_FOR)
    }

    /// Opens an empty page of the site's origin, which the site itself is never asked for.
    pub async fn stand_in(&self, store: &Store, site: &Url) -> Result<(Backstage, Page)> {
        let stage = Backstage {
            tab: self.create_tab(store, DOOR).await?,
            owner: None,
        };
        let mut address = site.clone();
        address.set_path("/.drover");
        address.set_query(None);
        address.set_fragment(None);
        let rule = Rule::empty_page(address.as_str());
        stage.tab.set(Setting::Rules(Arc::new([rule])));
        stage.tab.go(&Destination::Address(address)).await?;
        let page = stage.tab.page().await?;
        Ok((stage, page))
    }
}
