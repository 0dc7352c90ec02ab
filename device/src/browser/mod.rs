//! The device's browser: one Chromium, one more for each persistent partition that is in use, and
//! one that verifies.

mod backstage;
mod callers;
mod clipboard;
mod downloads;
mod engine;
mod events;
mod leases;
mod partitions;
mod places;
mod sandboxes;
mod start_page;
mod tabs;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, ensure};
use backstage::VERIFIER;
use callers::Callers;
pub use downloads::Downloads;
use drover_proto::ErrorCode;
use engine::Engine;
use futures_util::future::join_all;
pub use leases::{Lease, Leases};
pub use partitions::{Claim, check_partition_id};
pub use places::{Place, Places, Saved};
pub use sandboxes::check_origin;
use serde_json::{Value, json};
pub use start_page::{START, shown_address};
pub use tabs::Tabs;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use crate::{
    chromium::Chromium,
    fault::{Fault, Result, quoted},
    guard::{BLANK, Guard, Proxy},
    limits::{BUSY_AFTER, HUNG_AFTER, MAX_TABS},
    lock,
    tab::{Setting, Settings, Store, Tab},
};

pub struct Browser {
    pub dir: PathBuf,
    pub shared: Arc<Shared>,
    chromium: Chromium,
    /// By partition.
    engines: Mutex<HashMap<Option<String>, Arc<Engine>>>,
    /// Held while an engine starts or ends. It says whether the device is shutting down.
    closed: tokio::sync::Mutex<bool>,
    /// When the latest verification began.
    verified_at: Mutex<Option<Instant>>,
}

/// What the events of every engine act on.
pub struct Shared {
    pub guard: Arc<Guard>,
    pub tabs: watch::Sender<Tabs>,
    pub places: Arc<Places>,
    pub downloads: Downloads,
    pub leases: Leases,
    callers: Arc<Callers>,
    /// What new tabs start with.
    settings: Mutex<Settings>,
    /// The stores that are only in memory. One that is no partition is Drover's own.
    contexts: Mutex<Vec<Store>>,
    /// For every store but a model's.
    proxy: Proxy,
    /// By partition, the proxy of each store that is a model's.
    sandboxes: Mutex<HashMap<String, Arc<Proxy>>>,
}

impl Browser {
    /// Starts Chromium, with the tabs that it had when the device last ran.
    pub async fn open(chromium: Chromium, guard: Guard, dir: &Path) -> anyhow::Result<Arc<Self>> {
        let (tabs, leases, settings, contexts, sandboxes) = Default::default();
        let (places, downloads) = (
            Arc::new(Places::load(dir)?),
            Downloads::new(dir.join("downloads"))?,
        );
        let guard = Arc::new(guard);
        let callers = Arc::new(Callers::new(guard.clone()));
        let proxy = Proxy::start(
            guard.clone(),
            callers.clone(),
            Vec::new(),
            Some(start_page::of(places.clone())),
        )
        .await;
        let proxy = proxy
            .context("the browser's proxy cannot listen on 127.0.0.1; check that loopback is up")?;
        let shared = Arc::new(Shared {
            guard,
            tabs,
            places,
            downloads,
            leases,
            callers,
            settings,
            contexts,
            proxy,
            sandboxes,
        });
        let (engines, closed, verified_at) = Default::default();
        let browser = Arc::new(Self {
            dir: dir.to_owned(),
            shared,
            chromium,
            engines,
            closed,
            verified_at,
        });
        browser.engine(None).await?;
        browser.restore_tabs().await;
        // A tab that was restored does not answer until its site does.
        if browser.active().is_none() {
            browser.active_or_new().await?.ping().await?;
        }
        Ok(browser)
    }

    /// Starts the engine if it is not running. Doing so only on demand means that one
    /// which keeps crashing costs nothing between jobs.
    async fn engine(&self, partition: Option<&str>) -> anyhow::Result<Arc<Engine>> {
        let key = partition.map(str::to_owned);
        let running = || {
            lock(&self.engines)
                .get(&key)
                .filter(|engine| !engine.is_gone())
                .cloned()
        };
        if let Some(engine) = running() {
            return Ok(engine);
        }
        let closed = self.closed.lock().await;
        ensure!(
            !*closed,
            "the device is shutting down; try again once it is back"
        );
        if let Some(engine) = running() {
            return Ok(engine);
        }
        let dead = lock(&self.engines).remove(&key);
        if let Some(dead) = dead {
            tracing::warn!("the browser has exited; starting it again");
            dead.kill().await;
        }
        let profile = match partition {
            None => self.dir.join("chromium"),
            Some(VERIFIER) => self.dir.join("verifier"),
            Some(id) => self.partition_dir(id),
        };
        let engine =
            Arc::new(Engine::launch(&self.chromium, &profile, key.clone(), &self.shared).await?);
        lock(&self.engines).insert(key, engine.clone());
        Ok(engine)
    }

    /// Has the main engine running.
    pub async fn ready(&self) -> Result<()> {
        self.claim(None).await.map(drop)
    }

    /// In the order they were opened.
    pub fn tabs(&self) -> Vec<Arc<Tab>> {
        self.shared.tabs.borrow().listed().cloned().collect()
    }

    /// The tab that jobs act on unless they name one. A page cannot take this role by opening a
    /// pop-up.
    pub fn active(&self) -> Option<Arc<Tab>> {
        self.shared.tabs.borrow().active()
    }

    pub async fn active_or_new(&self) -> Result<Arc<Tab>> {
        let _alone = self.shared.tabs.borrow().replacing.clone();
        let _alone = _alone.lock().await;
        match self.active() {
            Some(tab) => Ok(tab),
            None => self.open_tab(&self.claim(None).await?.store).await,
        }
    }

    /// Opens a blank tab, and makes it the active one.
    pub async fn open_tab(&self, store: &Store) -> Result<Arc<Tab>> {
        if self.tabs().len() >= MAX_TABS {
            return Err(Fault::declined(
                ErrorCode::BrowserBusy,
                format!("the device has {MAX_TABS} tabs open; close some"),
            ));
        }
        let tab = self.create_tab(store, BLANK).await?;
        self.choose(
            &tab,
            self.shared
                .sandbox_proxy(store.partition.as_deref())
                .is_some(),
        );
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
        let made: Value = store
            .call("Target.createTarget", json!({"url": url}))
            .await?;
        let id = made["targetId"].as_str().unwrap_or_default();
        self.until(store, |tabs| tabs.get(id)).await
    }

    pub async fn select(&self, tab: &Tab, by_model: bool) -> Result<()> {
        self.choose(tab, by_model);
        tab.tell_browser("Target.activateTarget").await.map(drop)
    }

    pub async fn close_tab(&self, tab: &Tab) -> Result<()> {
        if self.tabs().len() == 1 {
            self.open_tab(&self.claim(None).await?.store).await?;
        }
        self.expect_closing(tab);
        tab.tell_browser("Target.closeTarget").await?;
        self.await_closed(tab).await
    }

    /// False if the page has a warning against leaving it, which is then an open dialog.
    pub async fn close_tab_if_page_agrees(&self, tab: &Tab) -> Result<bool> {
        self.expect_closing(tab);
        tab.send("Page.close", json!({}));
        match timeout(HUNG_AFTER, tab.until_true(|state| state.dialog.is_some())).await {
            Ok(Ok(())) => Ok(false),
            Ok(Err(Fault::TabClosed)) => self.await_closed(tab).await.map(|()| true),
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

    /// The tab that a live view shows. There always is one, and under a lease it is the lease's.
    pub async fn viewed_tab(&self) -> Result<Arc<Tab>> {
        self.keep_lease_in_front().await?;
        self.active_or_new().await
    }

    /// The tabs among which a live view may choose.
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

    /// For every tab, and for those to come.
    pub fn set(&self, setting: &Setting) {
        lock(&self.shared.settings).take(setting.clone());
        self.tabs().iter().for_each(|tab| tab.set(setting.clone()));
    }

    /// The page's own title if it answers at once, since the label can lag behind.
    pub async fn title(&self, tab: &Arc<Tab>) -> Result<String> {
        match timeout(BUSY_AFTER, async { tab.page().await?.title().await }).await {
            Ok(Ok(title)) => Ok(title),
            // The browser knows the tab's label even when the page does not answer.
            _ => Ok(quoted(
                tab.tell_browser("Target.getTargetInfo").await?["targetInfo"]["title"]
                    .as_str()
                    .unwrap_or(""),
            )),
        }
    }

    fn engines(&self) -> Vec<Arc<Engine>> {
        lock(&self.engines).values().cloned().collect()
    }

    /// The id and address of the tab in front of each window, where Chromium tells.
    pub async fn fronts(&self) -> Vec<(String, String)> {
        let mut fronts = join_all(self.engines().iter().map(|engine| engine.fronts()))
            .await
            .concat();
        fronts.sort();
        fronts
    }

    /// Kills each engine that no longer answers, so that the next job gets a new one.
    pub async fn kill_if_hung(&self) {
        join_all(self.engines().iter().map(|engine| engine.kill_if_hung())).await;
    }

    /// Lets each engine save its profile first. Unless it is `for_good`, the next job starts one
    /// again.
    pub async fn close(&self, for_good: bool) {
        let mut closed = self.closed.lock().await;
        if !*closed {
            self.shared
                .places
                .save_with(&self.tabs(), self.active())
                .await;
        }
        *closed |= for_good;
        self.shared.places.hold_tabs();
        self.tabs()
            .iter()
            .for_each(|tab| tab.notes().closed_by_job = true);
        let engines = std::mem::take(&mut *lock(&self.engines));
        join_all(engines.values().map(|engine| engine.close())).await;
    }

    async fn until<T>(&self, store: &Store, find: impl Fn(&Tabs) -> Option<T>) -> Result<T> {
        let mut tabs = self.shared.tabs.subscribe();
        let found = tabs
            .wait_for(|tabs| find(tabs).is_some() || store.engine.is_closed())
            .await;
        found
            .ok()
            .and_then(|tabs| find(&tabs))
            .ok_or(Fault::BrowserGone)
    }
}
