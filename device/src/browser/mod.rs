//! The device's browser: one process, one more for each persistent partition that is in use, and
//! one that verifies.

mod clipboard;
mod downloads;
mod events;
mod hidden_tab;
mod leases;
mod local_calls;
mod partitions;
mod process;
mod sandboxes;
mod shared;
mod start_page;
mod sync_requests;
mod tabs;
mod user_data;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::ensure;
pub use downloads::{DownloadStatus, Downloads};
use drover_engine::{BLANK, Engine, FrontTab};
use drover_host::mutex::lock;
use drover_proto::ErrorCode;
use futures_util::future::join_all;
use hidden_tab::VERIFIER;
pub use leases::{Lease, Leases};
pub use partitions::{StoreClaim, check_partition_id};
use process::BrowserProcess;
pub use sandboxes::check_origin;
pub use shared::SharedState;
pub use start_page::{START, shown_address};
pub use sync_requests::SyncBase;
pub use tabs::Tabs;
use tokio::time::{Instant, timeout};
pub use user_data::{SavedPage, UserData, UserDataFile, without_password};

use crate::{
    error::{Error, Result, excerpt},
    guard::Guard,
    limits::{BUSY_AFTER, HUNG_AFTER, MAX_TABS},
    tab::{Setting, Store, Tab},
};

pub struct Browser {
    pub dir: PathBuf,
    pub shared: Arc<SharedState>,
    /// These are kept by partition. The default one has none.
    processes: Mutex<HashMap<Option<String>, Arc<BrowserProcess>>>,
    /// This is held while a process starts or ends. It says whether the device is shutting down.
    closed: tokio::sync::Mutex<bool>,
    /// The latest verification began at this time.
    verified_at: Mutex<Option<Instant>>,
}

impl Browser {
    /// Starts the browser, with the tabs that it had when the device last ran.
    pub async fn open(
        engine: Arc<dyn Engine>,
        guard: Guard,
        dir: &Path,
    ) -> anyhow::Result<Arc<Self>> {
        let browser = Arc::new(Self {
            dir: dir.to_owned(),
            shared: Arc::new(SharedState::open(engine, guard, dir).await?),
            processes: Mutex::default(),
            closed: tokio::sync::Mutex::default(),
            verified_at: Mutex::default(),
        });
        browser.process(None).await?;
        browser.restore_tabs().await;
        // A tab that was restored does not answer until its site does.
        if browser.active().is_none() {
            browser.active_or_new().await?.ping().await?;
        }
        Ok(browser)
    }

    /// Starts the partition's process if it is not running. Doing so only on demand means that one
    /// which keeps crashing costs nothing between jobs.
    async fn process(&self, partition: Option<&str>) -> anyhow::Result<Arc<BrowserProcess>> {
        let key = partition.map(str::to_owned);
        let running = || {
            lock(&self.processes)
                .get(&key)
                .filter(|known| !known.has_exited())
                .cloned()
        };
        if let Some(process) = running() {
            return Ok(process);
        }
        let closed = self.closed.lock().await;
        ensure!(
            !*closed,
            "the device is shutting down; try again once it is back"
        );
        if let Some(process) = running() {
            return Ok(process);
        }
        let dead = lock(&self.processes).remove(&key);
        if let Some(dead) = dead {
            tracing::warn!("the browser has exited; starting it again");
            dead.kill().await;
        }
        let profile = match partition {
            None => self.dir.join(self.shared.engine.name()),
            Some(VERIFIER) => self.dir.join("verifier"),
            Some(id) => self.partition_dir(id),
        };
        let process = Arc::new(BrowserProcess::launch(&profile, key.clone(), &self.shared).await?);
        lock(&self.processes).insert(key, process.clone());
        Ok(process)
    }

    /// Starts the main process if it is not running.
    pub async fn ready(&self) -> Result<()> {
        self.claim(None).await.map(drop)
    }

    /// Lists the tabs in the order they were opened.
    pub fn tabs(&self) -> Vec<Arc<Tab>> {
        self.shared.tabs.borrow().listed().cloned().collect()
    }

    /// Returns the tab that jobs act on unless they name one. A page cannot take this role by
    /// opening a pop-up.
    pub fn active(&self) -> Option<Arc<Tab>> {
        self.shared.tabs.borrow().active()
    }

    pub async fn active_or_new(&self) -> Result<Arc<Tab>> {
        let replacing = self.shared.tabs.borrow().replacing.clone();
        let _alone = replacing.lock().await;
        match self.active() {
            Some(tab) => Ok(tab),
            None => self.open_tab(&self.claim(None).await?.store).await,
        }
    }

    /// Opens a blank tab, and makes it the active one.
    pub async fn open_tab(&self, store: &Store) -> Result<Arc<Tab>> {
        if self.tabs().len() >= MAX_TABS {
            return Err(Error::declined(
                ErrorCode::BrowserBusy,
                format!("the device has {MAX_TABS} tabs open; close some"),
            ));
        }
        let tab = self.create_tab(store, BLANK).await?;
        let is_models = self
            .shared
            .sandbox_proxy(store.partition.as_deref())
            .is_some();
        self.choose(&tab, is_models);
        Ok(tab)
    }

    /// A model has an active tab of its own, or else people's next jobs would land in its page.
    fn choose(&self, tab: &Tab, by_model: bool) {
        if by_model {
            tab.notes().chosen_at = Some(Instant::now());
        }
        self.shared.tabs.send_modify(|tabs| {
            if by_model {
                tabs.note_move()
            } else {
                tabs.select(tab)
            }
        });
    }

    async fn create_tab(&self, store: &Store, url: &str) -> Result<Arc<Tab>> {
        self.shared.tabs.send_modify(Tabs::note_move);
        let id = store.browser.open_tab(store.id.as_ref(), url).await?;
        self.until(store, |tabs| tabs.get(&id)).await
    }

    pub async fn select(&self, tab: &Tab, by_model: bool) -> Result<()> {
        self.choose(tab, by_model);
        Ok(tab.driver.activate().await?)
    }

    pub async fn close_tab(&self, tab: &Tab) -> Result<()> {
        if self.tabs().len() == 1 {
            self.open_tab(&self.claim(None).await?.store).await?;
        }
        self.expect_closing(tab);
        tab.driver.close().await?;
        self.await_closed(tab).await
    }

    /// Returns false if the page has a warning against leaving it, which is then an open dialog.
    pub async fn close_tab_if_page_agrees(&self, tab: &Tab) -> Result<bool> {
        self.expect_closing(tab);
        tab.driver.request_close();
        match timeout(HUNG_AFTER, tab.until_true(|state| state.dialog.is_some())).await {
            Ok(Ok(())) => Ok(false),
            Ok(Err(Error::TabClosed)) => self.await_closed(tab).await.map(|()| true),
            // A page that has crashed, or hangs, has no say.
            _ => self.close_tab(tab).await.map(|()| true),
        }
    }

    fn expect_closing(&self, tab: &Tab) {
        tab.notes().closed_by_job = true;
        self.shared.tabs.send_modify(Tabs::note_move);
    }

    async fn await_closed(&self, tab: &Tab) -> Result<()> {
        self.until(&tab.store, |tabs| tabs.get(&tab.id).is_none().then_some(()))
            .await?;
        self.viewed_tab().await.map(drop)
    }

    /// Returns the tab that a live view shows. There always is one, and under a lease it is the
    /// lease's.
    pub async fn viewed_tab(&self) -> Result<Arc<Tab>> {
        self.keep_lease_in_front().await?;
        self.active_or_new().await
    }

    /// Lists the tabs among which a live view may choose.
    pub fn viewed_tabs(&self) -> Vec<Arc<Tab>> {
        let has_own_profile = self
            .shared
            .leases
            .current()
            .is_some_and(|lease| lease.partition.is_some());
        self.tabs()
            .into_iter()
            .filter(|tab| !has_own_profile || tab.store.partition.is_some())
            .collect()
    }

    /// Changes a setting of every tab, and of those to come.
    pub fn set(&self, setting: &Setting) {
        lock(&self.shared.settings).apply(setting.clone());
        for tab in self.tabs() {
            tab.set(setting.clone());
        }
    }

    /// Returns the page's own title if it answers at once, since the label can lag behind.
    pub async fn title(&self, tab: &Arc<Tab>) -> Result<String> {
        match timeout(BUSY_AFTER, async { tab.page().await?.title().await }).await {
            Ok(Ok(title)) => Ok(title),
            // The browser knows the tab's label even when the page does not answer.
            _ => Ok(excerpt(&tab.driver.label().await?)),
        }
    }

    fn processes(&self) -> Vec<Arc<BrowserProcess>> {
        lock(&self.processes).values().cloned().collect()
    }

    /// Lists the tab in front of each window, where the engine tells.
    pub async fn front_tabs(&self) -> Vec<FrontTab> {
        let processes = self.processes();
        let mut fronts = join_all(processes.iter().map(|process| process.front_tabs()))
            .await
            .concat();
        fronts.sort();
        fronts
    }

    /// Kills each process that no longer answers, so that the next job gets a new one.
    pub async fn kill_if_hung(&self) {
        join_all(
            self.processes()
                .iter()
                .map(|process| process.kill_if_hung()),
        )
        .await;
    }

    /// Lets each process save its profile first. Unless it is `for_good`, the next job starts one
    /// again.
    pub async fn close(&self, for_good: bool) {
        let mut closed = self.closed.lock().await;
        if !*closed {
            self.shared
                .user_data
                .save_with(&self.tabs(), self.active())
                .await;
        }
        *closed |= for_good;
        self.shared.user_data.hold_tabs();
        for tab in self.tabs() {
            tab.notes().closed_by_job = true;
        }
        let running = std::mem::take(&mut *lock(&self.processes));
        join_all(running.values().map(|process| process.close())).await;
    }

    /// Waits for something among the tabs, unless the store's browser exits first.
    async fn until<T>(&self, store: &Store, find: impl Fn(&Tabs) -> Option<T>) -> Result<T> {
        let mut tabs = self.shared.tabs.subscribe();
        let found = tabs
            .wait_for(|tabs| find(tabs).is_some() || store.browser.is_closed())
            .await;
        found
            .ok()
            .and_then(|tabs| find(&tabs))
            .ok_or(Error::BrowserGone)
    }
}
