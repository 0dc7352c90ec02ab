//! Where a tab's cookies and storage live.

use std::sync::Arc;

use drover_engine::{Browser, Cookie, StoreId};

use crate::error::Result;

#[derive(Clone)]
pub struct Store {
    /// This is the running browser that has the store.
    pub browser: Arc<dyn Browser>,
    /// Only a store in memory has an id. The other kind is its browser's profile on disk.
    pub id: Option<StoreId>,
    pub partition: Option<String>,
}

impl Store {
    pub fn is(&self, other: &Self) -> bool {
        self.is_in(&other.browser) && self.id == other.id
    }

    pub fn is_in(&self, browser: &Arc<dyn Browser>) -> bool {
        Arc::ptr_eq(&self.browser, browser)
    }

    pub fn is_in_memory(&self) -> bool {
        self.id.is_some()
    }

    pub fn is_partition(&self, partition: &str) -> bool {
        self.partition.as_deref() == Some(partition)
    }

    /// Proves that the store's browser is still there, before a change is sent to it.
    pub async fn confirm_browser(&self) -> Result<()> {
        self.browser.version().await?;
        Ok(())
    }

    pub async fn cookies(&self) -> Result<Vec<Cookie>> {
        Ok(self.browser.cookies(self.id.as_ref()).await?)
    }
}
