//! The tabs and addresses that there are for a job. For a model's, that is its sandbox. Under a
//! lease, the lease's profile takes the place of the device's own.

use std::sync::Arc;

use drover_ops::operations::browser::ACTIVE_TAB;
use drover_proto::ErrorCode;
use url::Url;

use super::Job;
use crate::{
    browser::{StoreClaim, check_origin},
    error::{Error, Result, excerpt},
    tab::Tab,
};

impl Job {
    pub fn is_sandboxed(&self) -> bool {
        self.context.sandbox.is_some()
    }

    fn sees(&self, tab: &Tab) -> bool {
        match &self.context.sandbox {
            Some(sandbox) => tab.store.partition.as_ref() == Some(&sandbox.partition),
            None => self.context.lease.is_none() || tab.store.partition.is_some(),
        }
    }

    pub fn tabs(&self) -> Vec<Arc<Tab>> {
        self.browser
            .tabs()
            .into_iter()
            .filter(|tab| self.sees(tab))
            .collect()
    }

    /// Returns the store where a new tab goes unless the job names a partition.
    pub async fn default_store(&self) -> Result<StoreClaim> {
        match (&self.context.sandbox, &self.context.lease) {
            (Some(sandbox), _) => self.browser.sandbox(sandbox).await,
            (None, Some(lease)) => self.browser.lease_store(lease).await,
            (None, None) => self.browser.claim(None).await,
        }
    }

    pub fn active(&self) -> Option<Arc<Tab>> {
        if self.is_sandboxed() {
            return self
                .tabs()
                .into_iter()
                .max_by_key(|tab| tab.notes().chosen_at);
        }
        let Some(lease) = &self.context.lease else {
            return self.browser.active();
        };
        let own = || {
            self.tabs()
                .into_iter()
                .find(|tab| tab.store.partition == lease.partition)
        };
        let selected = self.browser.shared.tabs.borrow().selected();
        selected.filter(|tab| self.sees(tab)).or_else(own)
    }

    pub async fn active_tab(&self) -> Result<Arc<Tab>> {
        match self.active() {
            Some(tab) => Ok(tab),
            None if self.is_sandboxed() || self.context.lease.is_some() => {
                self.browser
                    .open_tab(&self.default_store().await?.store)
                    .await
            }
            None => self.browser.active_or_new().await,
        }
    }

    pub async fn tab_called(&self, name: &str) -> Result<Arc<Tab>> {
        let active = self.active_tab().await?;
        if name.eq_ignore_ascii_case(ACTIVE_TAB) {
            return Ok(active);
        }
        let named = self.browser.shared.tabs.borrow().called(name);
        if let Some(tab) = named
            && self.sees(&tab)
        {
            return Ok(tab);
        }
        let hint = match (&self.context.sandbox, &self.context.lease) {
            (Some(_), _) => ", and `signed_in` asks for the device's own",
            (None, Some(_)) => ", and only a lease with `--profile shared` has the device's own",
            (None, None) => "",
        };
        let message = format!(
            "this device has no tab {:?}; `get-tabs` lists them{hint}",
            excerpt(name)
        );
        Err(Error::declined(ErrorCode::BrowserTabNotFound, message))
    }

    /// Checks an address that the job is about to open, and gives a lease what it needs there.
    pub async fn admit(&self, address: &str) -> Result<Url> {
        match &self.context.sandbox {
            Some(sandbox) => {
                check_origin(sandbox, address)?;
                let url = self.browser.shared.guard.admit(address).await?;
                if !["http", "https", "about"].contains(&url.scheme()) {
                    let message = "a model's own tabs open only http:// and https:// addresses";
                    return Err(Error::declined(ErrorCode::BrowserAccessDenied, message));
                }
                Ok(url)
            }
            None => {
                let url = self.browser.admit(address).await?;
                if let Some(lease) = &self.context.lease {
                    self.browser.copy_local_storage(lease, &url).await?;
                }
                Ok(url)
            }
        }
    }
}
