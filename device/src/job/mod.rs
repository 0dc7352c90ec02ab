//! What a method works with: its tab, its document, and the record of what it has changed.

mod actions;
mod progress;
mod run;

use std::sync::{Arc, Mutex};

use crate::{
    browser::Browser,
    fault::{Fault, Result, code, quoted},
    guard::Guard,
    lock,
    tab::{Counts, Page, Tab},
};
pub use actions::{Entry, Target};
pub use progress::{Change, Progress};
pub use run::{Ending, Reply, Work, run};

/// Where a job is to act.
#[derive(Debug, Clone)]
pub struct Address {
    pub tab_id: Option<String>,
    pub document: Option<String>,
}

pub struct Job {
    pub browser: Arc<Browser>,
    pub guard: Arc<Guard>,
    address: Address,
    record: Mutex<Record>,
}

#[derive(Clone)]
struct Record {
    progress: Progress,
    tab: Option<Arc<Tab>>,
    /// The document that the job worked in, and the tab's counts when it began to.
    page: Option<(String, Counts)>,
}

impl Job {
    fn new(browser: Arc<Browser>, guard: Arc<Guard>, address: Address) -> Self {
        let record = Record { progress: Progress::Untouched, tab: None, page: None };
        Self { browser, guard, address, record: Mutex::new(record) }
    }

    /// The tab that the job names, or that holds its pinned document, or else the active one.
    pub async fn tab(&self) -> Result<Arc<Tab>> {
        let named = |tab: &Tab| self.address.tab_id.as_ref().is_none_or(|id| *id == tab.id);
        let tab = match (self.pinned_tab()?, &self.address.tab_id) {
            (Some(tab), _) if named(&tab) => tab,
            (Some(_), _) => return Err(stale_document()),
            (None, Some(id)) => self.browser.tab(id).ok_or_else(|| no_such_tab(id))?,
            (None, None) => match self.browser.active() {
                Some(tab) => tab,
                None => self.browser.open_tab().await?,
            },
        };
        self.adopt(&tab);
        tab.revive().await?;
        Ok(tab)
    }

    /// Makes this the tab that is tidied up if the job is cut short.
    pub fn adopt(&self, tab: &Arc<Tab>) {
        lock(&self.record).tab = Some(tab.clone());
    }

    /// The document to work in.
    pub async fn page(&self) -> Result<Page> {
        let page = self.tab().await?.page().await?;
        if self.address.document.as_ref().is_some_and(|pinned| *pinned != page.document) {
            return Err(stale_document());
        }
        if !self.guard.may_show(&page.url) {
            let message = "the tab shows a page whose scheme this device does not open; navigate elsewhere";
            return Err(Fault::declined(code::ACCESS_DENIED, message));
        }
        lock(&self.record).page = Some((page.document.clone(), page.counts));
        Ok(page)
    }

    /// Every change goes through here, so that a job which loses sight of one ends as uncertain.
    pub async fn change<T>(&self, change: Change, making: impl Future<Output = Result<T>>) -> Result<T> {
        self.advance(Progress::InFlight(change));
        let made = making.await;
        if matches!(made, Ok(_) | Err(Fault::Failed(_))) {
            self.advance(Progress::Touched);
        }
        made
    }

    fn pinned_tab(&self) -> Result<Option<Arc<Tab>>> {
        let Some(pinned) = &self.address.document else { return Ok(None) };
        let holder = self.browser.tabs().into_iter().find(|tab| tab.state().document == *pinned);
        holder.map(Some).ok_or_else(stale_document)
    }

    fn advance(&self, progress: Progress) {
        lock(&self.record).progress = progress;
    }

    fn record(&self) -> Record {
        lock(&self.record).clone()
    }
}

fn stale_document() -> Fault {
    let message = "the document that this job is pinned to is gone; look at the page again and use the new `document`";
    Fault::declined(code::STALE_DOCUMENT, message)
}

fn no_such_tab(id: &str) -> Fault {
    let message = format!("this device has no tab {:?}; list its tabs with the control method `tabs.list`", quoted(id));
    Fault::declined(code::TAB_NOT_FOUND, message)
}
