//! A lease's own profile: a partition in memory, which starts empty or with a copy of the device's
//! sign-ins.

use std::collections::HashSet;

use drover_engine::StoreId;
use drover_proto::v1::LeaseProfile;
use tokio::time::timeout;
use url::Url;

use super::Lease;
use crate::{
    browser::{Browser, StoreClaim, Tabs, start_page},
    error::Result,
    limits::{FOLLOW_NAVIGATION, MAX_COPIED_ORIGINS},
    tab::{Destination, Store},
};

/// What a lease's store has been given of the device's own.
#[derive(Default)]
pub struct Copied {
    /// A browser that crashes takes the store with it, and the next one is given it all again.
    store: Option<StoreId>,
    /// It has the local storage of these.
    origins: HashSet<String>,
}

impl Browser {
    /// Returns the store in which the lease's tabs open.
    pub async fn lease_store(&self, lease: &Lease) -> Result<StoreClaim> {
        let Some(partition) = &lease.partition else {
            return self.claim(None).await;
        };
        let mut copied = lease.copied.lock().await;
        let claim = self.partition(partition, false).await?;
        if lease.profile == LeaseProfile::Copy && copied.store != claim.store.id {
            copy_cookies(&self.claim(None).await?.store, &claim.store).await?;
            *copied = Copied {
                store: claim.store.id.clone(),
                origins: HashSet::new(),
            };
        }
        Ok(claim)
    }

    /// A browser cannot list the sites that have local storage, so each one's is copied when a job
    /// first opens it.
    pub async fn copy_local_storage(&self, lease: &Lease, site: &Url) -> Result<()> {
        let is_site =
            ["http", "https"].contains(&site.scheme()) && !start_page::is_meant_by(site.as_str());
        if lease.profile != LeaseProfile::Copy || !is_site {
            return Ok(());
        }
        let claim = self.lease_store(lease).await?;
        let origin = site.origin().ascii_serialization();
        let mut copied = lease.copied.lock().await;
        if copied.origins.contains(&origin) || copied.origins.len() >= MAX_COPIED_ORIGINS {
            return Ok(());
        }
        let (_hidden, page) = self
            .open_empty_page(&self.claim(None).await?.store, site)
            .await?;
        let mut items = page.local_storage().await?;
        if !items.is_empty() {
            let (_hidden, page) = self.open_empty_page(&claim.store, site).await?;
            // What the holder has stored there meanwhile is newer.
            let newer = page.local_storage().await?;
            items.retain(|key, _| !newer.contains_key(key));
            page.fill_local_storage(&items).await?;
        }
        copied.origins.insert(origin);
        Ok(())
    }

    /// In a copy, it opens the page that the device was showing.
    pub(super) async fn open_first_tab(&self, lease: &Lease) -> Result<()> {
        let tab = self.open_tab(&self.lease_store(lease).await?.store).await?;
        let shown = lease
            .before
            .active
            .as_ref()
            .filter(|tab| tab.store.partition.is_none());
        if let Some(shown) = shown.filter(|_| lease.profile == LeaseProfile::Copy)
            && let Ok(url) = self.admit(&shown.state().url).await
            && url.has_host()
        {
            self.copy_local_storage(lease, &url).await?;
            // A page that is slow or broken is no reason to hold the holder's jobs up.
            let _ = timeout(FOLLOW_NAVIGATION, tab.go(&Destination::Url(url))).await;
            tab.notes().known_navigations = tab.state().counts.navigations();
        }
        Ok(())
    }

    /// When the active tab closes, the live view must not fall back to the device's own profile
    /// under the holder's hands.
    pub(in crate::browser) async fn keep_lease_in_front(&self) -> Result<()> {
        let Some(lease) = self
            .shared
            .leases
            .current()
            .filter(|lease| lease.partition.is_some())
        else {
            return Ok(());
        };
        let claim = self.lease_store(&lease).await?;
        // A view's pictures and its gestures may both come here at once.
        let alone = self.shared.tabs.borrow().replacing.clone();
        let _alone = alone.lock().await;
        if self.shared.tabs.borrow().selected().is_some() {
            return Ok(());
        }
        match self
            .tabs()
            .iter()
            .find(|tab| tab.store.partition == lease.partition)
        {
            Some(tab) => self.select(tab, false).await,
            None => self.open_tab(&claim.store).await.map(drop),
        }
    }

    /// Ends the partition, with its tabs and its downloads.
    pub(super) async fn discard(&self, partition: &str) -> Result<()> {
        self.shared.downloads.forget(partition);
        let Some(store) = self
            .shared
            .memory_store(|store| store.is_partition(partition))
        else {
            return Ok(());
        };
        for tab in self.tabs().iter().filter(|tab| tab.store.is(&store)) {
            tab.notes().closed_by_job = true;
        }
        self.shared.tabs.send_modify(Tabs::note_move);
        self.shared.remove_store(&store);
        self.until(&store, |tabs| {
            tabs.find(|tab| tab.store.is(&store))
                .is_none()
                .then_some(())
        })
        .await
    }
}

async fn copy_cookies(from: &Store, to: &Store) -> Result<()> {
    let jar = from.browser.export_cookies(from.id.as_ref()).await?;
    Ok(to.browser.import_cookies(to.id.as_ref(), jar).await?)
}
