//! What a method works with: its tab, its document, and the record of what it has changed.

mod interact;
mod progress;
mod run;
mod runner;
mod scope;
mod tabs;

use std::sync::{Arc, Mutex};

use drover_host::mutex::lock;
use drover_proto::{ErrorCode, v1::Sandbox};
use drover_runtime::Attempt;
pub use interact::{Choice, ElementState, FieldContent, TextEntry, retry_until_usable};
pub use progress::{Change, Progress};
pub use run::{FinalTab, JobResult, Reply, Work, run};
pub use runner::StepRunner;
use serde::Serialize;
pub use tabs::WINDOW_ID;
use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{
    browser::{Browser, Lease},
    error::{Error, Result},
    limits::MAX_QUEUED_ON_TAB,
    tab::{Counts, Page, Tab},
};

/// Where a job is to act.
#[derive(Debug, Clone, Default)]
pub struct JobTarget {
    pub tab_id: Option<String>,
    pub document: Option<String>,
}

/// What the steps of a script share. Any other job has one to itself.
#[derive(Clone)]
pub struct JobContext {
    pub browser: Arc<Browser>,
    /// Without this, clicks are not shown.
    pub marker: Option<ClickMarker>,
    /// The job was given secrets, which it may be entering.
    has_secrets: bool,
    device_name: String,
    /// The job is a model's, for which there are no other tabs than these.
    sandbox: Option<Sandbox>,
    /// The job is the holder's, and the lease has a profile of its own, which stands in for the
    /// device's.
    lease: Option<Arc<Lease>>,
    turns: Arc<Mutex<Vec<Turn>>>,
}

/// A hold on a tab, in which no other job works meanwhile.
struct Turn {
    tab: Arc<Tab>,
    _held: OwnedMutexGuard<()>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClickMarker {
    pub color: String,
    pub radius: f64,
    pub duration_ms: f64,
    pub glide_ms: f64,
}

pub struct Job {
    pub browser: Arc<Browser>,
    pub begun: Instant,
    context: JobContext,
    target: JobTarget,
    record: Mutex<Record>,
}

/// What a job has done so far, which decides how it is tidied up and reported.
#[derive(Clone)]
struct Record {
    progress: Progress,
    tab: Option<Arc<Tab>>,
    /// This is the document that the job worked in, and the tab's counts when it began to.
    page: Option<(String, Counts)>,
    /// It is waiting for another job to finish with the tab.
    queued: bool,
    /// It is waiting for an element to reach this state.
    awaited: Option<String>,
}

/// Only a model's job has a sandbox.
pub fn sandbox_of(attempt: &Attempt) -> Option<&Sandbox> {
    attempt.node_context.as_ref()?.sandbox.as_ref()
}

/// Returns the id of the lease under which the job was submitted, which is empty for none.
pub fn lease_of(attempt: &Attempt) -> &str {
    attempt
        .node_context
        .as_ref()
        .map_or("", |context| &context.lease)
}

impl ClickMarker {
    pub fn of(color: &str) -> Self {
        Self {
            color: color.to_owned(),
            radius: 20.0,
            duration_ms: 700.0,
            glide_ms: 0.0,
        }
    }
}

impl JobContext {
    pub fn new(browser: Arc<Browser>, marker: Option<ClickMarker>, attempt: &Attempt) -> Self {
        let node_context = attempt.node_context.as_ref();
        let is_leased = !lease_of(attempt).is_empty();
        let lease = browser.shared.leases.current();
        Self {
            browser,
            marker,
            has_secrets: node_context.is_some_and(|context| !context.secrets.is_empty()),
            device_name: attempt.node.clone(),
            sandbox: sandbox_of(attempt).cloned(),
            lease: lease.filter(|lease| is_leased && lease.partition.is_some()),
            turns: Arc::default(),
        }
    }

    fn has_turn(&self, tab: &Tab) -> bool {
        lock(&self.turns).iter().any(|turn| turn.tab.id == tab.id)
    }

    /// Has other jobs on its tabs refused, since they would wait for longer than they may.
    pub fn refuse_other_jobs(&self) {
        for turn in lock(&self.turns).iter() {
            turn.tab.notes().playing_script = true;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut notes = self.tab.notes();
        notes.asks_before_leaving = false;
        notes.navigating = false;
        notes.playing_script = false;
        notes.used_at = Some(Instant::now());
    }
}

impl Job {
    fn new(context: JobContext, target: JobTarget) -> Self {
        let record = Mutex::new(Record {
            progress: Progress::Untouched,
            tab: None,
            page: None,
            queued: false,
            awaited: None,
        });
        Self {
            browser: context.browser.clone(),
            begun: Instant::now(),
            context,
            target,
            record,
        }
    }

    pub fn has_secrets(&self) -> bool {
        self.context.has_secrets
    }

    pub fn device_name(&self) -> &str {
        &self.context.device_name
    }

    pub fn names_tab(&self) -> bool {
        self.target.tab_id.is_some()
    }

    /// Returns the tab that the job names, or that holds its pinned document, or else the active
    /// one. Other jobs may be working in it.
    pub async fn shared_tab(&self) -> Result<Arc<Tab>> {
        let pinned = self.pinned_tab()?;
        let tab = match (self.record().tab, &self.target.tab_id) {
            (Some(tab), _) => tab,
            (None, Some(name)) => self.tab_called(name).await?,
            (None, None) if let Some(tab) = &pinned => tab.clone(),
            (None, None) => self.active_tab().await?,
        };
        if pinned.is_some_and(|pinned| pinned.id != tab.id) {
            return Err(stale_document());
        }
        lock(&self.record).tab = Some(tab.clone());
        Ok(tab)
    }

    /// Returns the same tab, once the jobs that came before have finished with it.
    pub async fn tab(&self) -> Result<Arc<Tab>> {
        let tab = self.shared_tab().await?;
        self.take_turn(&tab).await?;
        self.pinned_tab()?;
        tab.revive().await?;
        Ok(tab)
    }

    /// Takes the tab's turn, and makes it the one that is tidied up if the job is cut short.
    pub async fn take_turn(&self, tab: &Arc<Tab>) -> Result<()> {
        lock(&self.record).tab = Some(tab.clone());
        if self.context.has_turn(tab) {
            return Ok(());
        }
        if tab.notes().playing_script {
            let message =
                "a script is playing in this tab; wait for it, or end it with `abort-script`";
            return Err(Error::declined(
                ErrorCode::BrowserRecordingInProgress,
                message,
            ));
        }
        // One holds the turn and one belongs to the tab; the others wait.
        if Arc::strong_count(&tab.turn) >= MAX_QUEUED_ON_TAB + 2 {
            return Err(busy_tab());
        }
        lock(&self.record).queued = true;
        let held = tab.turn.clone().lock_owned().await;
        lock(&self.record).queued = false;
        lock(&self.context.turns).push(Turn {
            tab: tab.clone(),
            _held: held,
        });
        tab.notes().used_at = Some(Instant::now());
        Ok(())
    }

    /// Returns the tab's top document.
    pub async fn page(&self) -> Result<Page> {
        self.page_of(self.tab().await?).await
    }

    /// Returns the document of the frame that the tab was last switched to.
    pub async fn frame(&self) -> Result<Page> {
        self.page().await?.current_frame().await
    }

    pub async fn page_of(&self, tab: Arc<Tab>) -> Result<Page> {
        let page = tab.page().await?;
        if self
            .target
            .document
            .as_ref()
            .is_some_and(|pinned| *pinned != page.document)
        {
            return Err(stale_document());
        }
        if !self.browser.shared.guard.may_show(&page.url) {
            let message =
                "the tab shows a page whose scheme this device does not open; navigate elsewhere";
            return Err(Error::declined(ErrorCode::BrowserAccessDenied, message));
        }
        lock(&self.record).page = Some((page.document.clone(), page.counts));
        Ok(page)
    }

    /// Every change goes through here, so that a job which loses sight of one ends as uncertain.
    pub async fn change<T>(
        &self,
        change: Change,
        making: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let before = self.record().progress;
        self.advance(Progress::InFlight(change));
        let made = making.await;
        match made {
            Ok(_) | Err(Error::Failed(_)) => self.advance(Progress::Touched),
            Err(Error::Declined(_)) => self.advance(before),
            Err(_) => {}
        }
        made
    }

    fn pinned_tab(&self) -> Result<Option<Arc<Tab>>> {
        let Some(pinned) = &self.target.document else {
            return Ok(None);
        };
        let holder = self
            .tabs()
            .into_iter()
            .find(|tab| tab.state().document == *pinned);
        holder.map(Some).ok_or_else(stale_document)
    }

    fn advance(&self, progress: Progress) {
        lock(&self.record).progress = progress;
    }

    fn record(&self) -> Record {
        lock(&self.record).clone()
    }
}

fn stale_document() -> Error {
    let message = "the document that this job is pinned to is gone; look at the page again and \
                   use the new `document`";
    Error::declined(ErrorCode::BrowserStaleDocument, message)
}

fn busy_tab() -> Error {
    Error::declined(
        ErrorCode::BrowserBusy,
        "other jobs are keeping this tab busy; try again after them, or use another tab",
    )
}
