//! Tabs that Drover opens for its own ends. Each closes when it is dropped.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;
use url::Url;

use super::{Browser, Shared};
use crate::{
    fault::Result,
    guard::BLANK,
    limits::VERIFIER_KEPT_FOR,
    lock,
    tab::{Destination, Page, Rule, Setting, Store, Tab},
};

/// The address by which such a tab is known as it opens.
pub const DOOR: &str = "about:blank#backstage";

/// Stands for the engine that verifies, among those of partitions. No person can name a partition
/// so.
pub const VERIFIER: &str = "ephemeral-verifier";

pub struct Backstage {
    pub tab: Arc<Tab>,
    /// Set if the tab has a store to itself.
    owner: Option<Arc<Shared>>,
}

impl Drop for Backstage {
    fn drop(&mut self) {
        match &self.owner {
            Some(shared) => shared.dispose(&self.tab.store),
            None => self
                .tab
                .store
                .engine
                .send("Target.closeTarget", json!({"targetId": self.tab.id})),
        }
    }
}

impl Browser {
    /// A tab that shares nothing with any other. It needs an engine in which nobody browses,
    /// because a store in memory inherits from its profile, such as the certificate warnings that
    /// someone has clicked through.
    pub async fn open_fresh_tab(&self) -> Result<Backstage> {
        *lock(&self.verified_at) = Some(Instant::now());
        self.shared.guard.forget_lookups();
        let store = self
            .new_context(&self.claim_engine(Some(VERIFIER)).await?.store, None)
            .await?;
        Ok(Backstage {
            tab: self.create_tab(&store, BLANK).await?,
            owner: Some(self.shared.clone()),
        })
    }

    /// A rollout verifies after each batch, and should not start a browser each time.
    pub(super) fn has_verified_lately(&self) -> bool {
        lock(&self.verified_at).is_some_and(|at| at.elapsed() < VERIFIER_KEPT_FOR)
    }

    /// An empty page of the site's origin, which the site itself is never asked for.
    pub async fn stand_in(&self, store: &Store, site: &Url) -> Result<(Backstage, Page)> {
        let stage = Backstage {
            tab: self.create_tab(store, DOOR).await?,
            owner: None,
        };
        let mut address = site.clone();
        address.set_path("/.drover");
        address.set_query(None);
        address.set_fragment(None);
        stage.tab.set(Setting::Rules(Arc::new([Rule::serving(
            address.as_str(),
            String::new(),
        )])));
        stage.tab.go(&Destination::Address(address)).await?;
        let page = stage.tab.page().await?;
        Ok((stage, page))
    }
}
