//! The tabs and addresses that there are for a job. For a model's, that is its sandbox.

use std::sync::Arc;

use drover_proto::operations::browser::ACTIVE_TAB;
use url::Url;

use super::Job;
use crate::{
    browser::{Claim, check_origin},
    fault::{Fault, Result, code, quoted},
    tab::Tab,
};

impl Job {
    pub fn is_sandboxed(&self) -> bool {
        self.seat.sandbox.is_some()
    }

    fn sees(&self, tab: &Tab) -> bool {
        self.seat.sandbox.as_ref().is_none_or(|sandbox| tab.store.partition.as_ref() == Some(&sandbox.partition))
    }

    pub fn tabs(&self) -> Vec<Arc<Tab>> {
        self.browser.tabs().into_iter().filter(|tab| self.sees(tab)).collect()
    }

    /// Where a new tab goes unless the job names a partition.
    pub async fn usual_store(&self) -> Result<Claim> {
        match &self.seat.sandbox {
            Some(sandbox) => self.browser.sandbox(sandbox).await,
            None => self.browser.claim(None).await,
        }
    }

    pub fn active(&self) -> Option<Arc<Tab>> {
        if self.is_sandboxed() {
            return self.tabs().into_iter().max_by_key(|tab| tab.notes().chosen_at);
        }
        self.browser.active()
    }

    pub async fn active_tab(&self) -> Result<Arc<Tab>> {
        match self.active() {
            Some(tab) => Ok(tab),
            None if self.is_sandboxed() => self.browser.open_tab(&self.usual_store().await?.store).await,
            None => self.browser.active_or_new().await,
        }
    }

    pub async fn tab_called(&self, name: &str) -> Result<Arc<Tab>> {
        let active = self.active_tab().await?;
        let named = self.browser.shared.tabs.borrow().called(name).filter(|tab| self.sees(tab));
        let hint = if self.is_sandboxed() { ", and `signed_in` asks for the device's own" } else { "" };
        let why = || format!("this device has no tab {:?}; `get-tabs` lists them{hint}", quoted(name));
        if name.eq_ignore_ascii_case(ACTIVE_TAB) {
            Ok(active)
        } else {
            named.ok_or_else(|| Fault::declined(code::TAB_NOT_FOUND, why()))
        }
    }

    pub async fn admit(&self, address: &str) -> Result<Url> {
        match &self.seat.sandbox {
            Some(sandbox) => {
                check_origin(sandbox, address)?;
                let url = self.browser.shared.guard.admit(address).await?;
                let why = "a model's own tabs open only http:// and https:// addresses";
                let is_web = ["http", "https", "about"].contains(&url.scheme());
                is_web.then_some(url).ok_or_else(|| Fault::declined(code::ACCESS_DENIED, why))
            }
            None => self.browser.admit(address).await,
        }
    }
}
