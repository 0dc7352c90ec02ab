//! Opens, selects, closes and describes the tabs that there are for a job.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use url::Url;

use super::{Change, Job};
use crate::{
    browser::{StoreClaim, shown_address},
    error::Result,
    tab::{Destination, Tab},
};

/// Kelpie's apps can have several windows. A device says that all of its tabs are in this one.
pub const WINDOW_ID: &str = "main";

impl Job {
    pub async fn describe_tab(&self, tab: &Arc<Tab>) -> Result<Value> {
        let title = self.browser.title(tab).await?;
        let state = tab.state();
        let active = self.active().is_some_and(|active| active.id == tab.id);
        let mut value = json!({
            "id": tab.id, "windowId": WINDOW_ID, "url": shown_address(state.url), "title": title,
            "active": active, "isLoading": state.loading, "document": state.document,
        });
        if let Some(name) = &tab.notes().name {
            value["name"] = name.as_str().into();
        }
        if let Some(partition) = &tab.store.partition {
            value["partition"] = partition.as_str().into();
            value["persistent"] = (!tab.store.is_in_memory()).into();
        }
        Ok(value)
    }

    pub async fn describe_tabs(&self) -> Result<Vec<Value>> {
        self.active_tab().await?.store.confirm_browser().await?;
        let described = join_all(self.tabs().iter().map(|tab| self.describe_tab(tab))).await;
        // A tab without even a label has closed in the meantime.
        Ok(described.into_iter().flatten().collect())
    }

    /// Returns the new tab's description.
    pub async fn open_tab(
        &self,
        claim: StoreClaim,
        url: Option<Url>,
        name: Option<&str>,
    ) -> Result<Value> {
        claim.store.confirm_browser().await?;
        let tab = self
            .change(Change::Tabs, self.browser.open_tab(&claim.store))
            .await?;
        tab.notes().name = name.map(str::to_owned);
        self.browser.shared.user_data.save_soon();
        self.take_turn(&tab).await?;
        tab.ping().await?;
        if let Some(url) = url {
            self.go(&tab, &Destination::Url(url)).await?;
        }
        self.describe_tab(&tab).await
    }

    pub async fn select_tab(&self) -> Result<Arc<Tab>> {
        let tab = self.shared_tab().await?;
        self.browser.shared.user_data.save_soon();
        self.change(Change::Tabs, self.browser.select(&tab, self.is_sandboxed()))
            .await?;
        Ok(tab)
    }

    /// It does not wait its turn, so that a tab can be closed under a job that hangs in it.
    pub async fn close_tab(&self) -> Result<Arc<Tab>> {
        let tab = self.shared_tab().await?;
        self.change(Change::Tabs, self.browser.close_tab(&tab))
            .await?;
        Ok(tab)
    }
}
