//! The state that the events of every browser process act on.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::Context;
use drover_engine::{Browser, Engine};
use drover_host::mutex::lock;
use tokio::sync::watch;

use super::{Downloads, Leases, Tabs, UserData, local_calls::LocalCalls, start_page};
use crate::{
    error::Error,
    guard::{Guard, Proxy},
    tab::{Settings, Store, Tab},
};

pub struct SharedState {
    pub engine: Arc<dyn Engine>,
    pub guard: Arc<Guard>,
    pub tabs: watch::Sender<Tabs>,
    pub user_data: Arc<UserData>,
    pub downloads: Downloads,
    pub leases: Leases,
    pub(super) local_calls: Arc<LocalCalls>,
    /// New tabs start with these.
    pub(super) settings: Mutex<Settings>,
    /// One of these that is no partition is Drover's own.
    pub(super) memory_stores: Mutex<Vec<Store>>,
    /// This serves every store but a model's.
    pub(super) proxy: Proxy,
    /// Each store that is a model's has a proxy here, under its partition.
    pub(super) sandboxes: Mutex<HashMap<String, Arc<Proxy>>>,
}

impl SharedState {
    pub(super) async fn open(
        engine: Arc<dyn Engine>,
        guard: Guard,
        dir: &Path,
    ) -> anyhow::Result<Self> {
        let user_data = Arc::new(UserData::load(dir)?);
        let downloads = Downloads::new(dir.join("downloads"))?;
        let guard = Arc::new(guard);
        let local_calls = Arc::new(LocalCalls {
            guard: guard.clone(),
            engine: engine.clone(),
        });
        let start_page = Some(start_page::of(user_data.clone()));
        let proxy = Proxy::start(guard.clone(), local_calls.clone(), Vec::new(), start_page)
            .await
            .context("the browser's proxy cannot listen on 127.0.0.1; check that loopback is up")?;
        Ok(Self {
            engine,
            guard,
            tabs: watch::Sender::default(),
            user_data,
            downloads,
            leases: Leases::default(),
            local_calls,
            settings: Mutex::default(),
            memory_stores: Mutex::default(),
            proxy,
            sandboxes: Mutex::default(),
        })
    }

    pub(super) fn tab(&self, id: &str) -> Option<Arc<Tab>> {
        self.tabs.borrow().get(id)
    }

    pub(super) fn tab_with_frame(&self, frame: &str) -> Option<Arc<Tab>> {
        self.tabs.borrow().find(|tab| tab.has_frame(frame))
    }

    pub(super) fn memory_store(&self, fits: impl Fn(&Store) -> bool) -> Option<Store> {
        lock(&self.memory_stores)
            .iter()
            .find(|store| fits(store))
            .cloned()
    }

    /// There is none unless the partition is a model's.
    pub(super) fn sandbox_proxy(&self, partition: Option<&str>) -> Option<Arc<Proxy>> {
        lock(&self.sandboxes).get(partition?).cloned()
    }

    /// Ends a store that is only in memory, and closes its tabs.
    pub(super) fn remove_store(&self, store: &Store) {
        for ended in lock(&self.memory_stores).extract_if(.., |known| known.is(store)) {
            if let Some(id) = &ended.id {
                ended.browser.remove_store(id);
            }
        }
    }

    /// Forgets all that a browser had.
    pub(super) fn forget_browser(&self, browser: &Arc<dyn Browser>) {
        lock(&self.memory_stores).retain(|store| !store.is_in(browser));
        self.downloads.cancel_all_in(browser);
        self.tabs.send_modify(|tabs| {
            while let Some(tab) = tabs.find(|tab| tab.store.is_in(browser)) {
                tabs.remove(&tab);
                tab.lose(Error::BrowserGone);
            }
        });
    }
}
