//! What the device remembers besides the browser's profile, in `browser.json`: bookmarks, history,
//! the home page and the open tabs.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use drover_engine::BLANK;
use drover_host::{mutex::lock, private_file};
use drover_proto::{
    ErrorCode, ids,
    time::{iso, unix_ms},
};
use serde::{Deserialize, Serialize};
use tokio::{sync::Notify, time::sleep};

use super::{
    Browser, start_page,
    sync_requests::{SyncBase, SyncRequests},
};
use crate::{
    error::{Error, Result},
    limits::{MAX_HISTORY, MAX_KEPT_URL_BYTES, SAVE_DELAY},
    tab::{Point, Tab},
    task::spawn_blocking,
};

const VERSION: u64 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UserDataFile {
    pub home: Option<String>,
    pub bookmarks: Vec<SavedPage>,
    pub synced: SyncBase,
    /// The newest comes first.
    pub history: Vec<SavedPage>,
    pub tap_offset: Point,
    tabs: Vec<SavedTab>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedPage {
    pub id: String,
    pub url: String,
    pub title: String,
    pub at: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedTab {
    url: String,
    name: Option<String>,
    partition: Option<String>,
    active: bool,
}

pub struct UserData {
    pub sync: SyncRequests,
    path: PathBuf,
    saved: Mutex<UserDataFile>,
    /// This keeps an older state from overtaking a newer on its way to the disk.
    writing: tokio::sync::Mutex<()>,
    changed: Arc<Notify>,
    /// The browser is being closed, which is no reason to forget its tabs.
    holding_tabs: AtomicBool,
}

impl SavedPage {
    pub fn new(url: String, title: String) -> Self {
        Self {
            id: ids::uuid(),
            url,
            title,
            at: iso(unix_ms()),
        }
    }
}

impl UserData {
    pub fn load(dir: &Path) -> anyhow::Result<Self> {
        let path = dir.join("browser.json");
        let saved = private_file::read_json(&path, VERSION)?.unwrap_or_default();
        Ok(Self {
            sync: SyncRequests::default(),
            path,
            saved: Mutex::new(saved),
            writing: tokio::sync::Mutex::default(),
            changed: Arc::default(),
            holding_tabs: AtomicBool::new(false),
        })
    }

    pub fn read(&self) -> MutexGuard<'_, UserDataFile> {
        lock(&self.saved)
    }

    /// The change holds only if it could be written.
    pub async fn change<T>(&self, change: impl Fn(&mut UserDataFile) -> T) -> Result<T> {
        let _turn = self.writing.lock().await;
        let path = self.path.clone();
        let mut draft = self.read().clone();
        change(&mut draft);
        match spawn_blocking(move || private_file::write_json(&path, VERSION, &draft)).await {
            Ok(Ok(())) => Ok(change(&mut self.read())),
            Ok(Err(problem)) => Err(Error::failed(ErrorCode::BrowserStorageWriteFailed, problem)),
            Err(error) => Err(Error::failed(ErrorCode::BrowserStorageWriteFailed, error)),
        }
    }

    /// Has the history and the tabs written soon.
    pub fn save_soon(&self) {
        self.changed.notify_one();
    }

    /// Says whether the page belongs in the history.
    pub(super) fn visit(&self, url: &str) -> bool {
        self.holding_tabs.store(false, Ordering::Relaxed);
        self.save_soon();
        if !url.starts_with("http") || url == start_page::ADDRESS || url.len() > MAX_KEPT_URL_BYTES
        {
            return false;
        }
        let url = without_password(url);
        let history = &mut self.read().history;
        let title = history
            .extract_if(.., |place| place.url == url)
            .next()
            .map(|place| place.title);
        history.insert(0, SavedPage::new(url, title.unwrap_or_default()));
        history.truncate(MAX_HISTORY);
        true
    }

    pub fn set_title(&self, url: &str, title: String) {
        let url = without_password(url);
        if let Some(place) = self
            .read()
            .history
            .iter_mut()
            .find(|place| place.url == url)
        {
            place.title = title;
        }
    }

    pub(super) fn hold_tabs(&self) {
        self.holding_tabs.store(true, Ordering::Relaxed);
    }

    pub(super) async fn save_with(&self, open: &[Arc<Tab>], active: Option<Arc<Tab>>) {
        let lasting = open
            .iter()
            .filter(|tab| !tab.store.is_in_memory())
            .map(|tab| SavedTab {
                url: Some(without_password(&address_of(tab)))
                    .filter(|url| url.len() <= MAX_KEPT_URL_BYTES)
                    .unwrap_or_default(),
                name: tab.notes().name.clone(),
                partition: tab.store.partition.clone(),
                active: active.as_ref().is_some_and(|active| active.id == tab.id),
            });
        let tabs =
            (!self.holding_tabs.load(Ordering::Relaxed)).then(|| lasting.collect::<Vec<_>>());
        if let Err(error) = self
            .change(|saved| saved.tabs = tabs.clone().unwrap_or(saved.tabs.clone()))
            .await
        {
            tracing::warn!("{error}");
        }
    }
}

/// History, tabs and bookmarks are stored, listed and synced, so none keeps a password.
pub fn without_password(address: &str) -> String {
    if let Ok(mut url) = url::Url::parse(address)
        && url.password().is_some()
        && url.set_password(None).and(url.set_username("")).is_ok()
    {
        return url.into();
    }
    address.to_owned()
}

impl Browser {
    /// Turns `kelpie://start` into an address that a browser can open, and checks any other.
    pub async fn admit(&self, address: &str) -> Result<url::Url> {
        match url::Url::parse(start_page::ADDRESS) {
            Ok(start) if start_page::is_meant_by(address) => Ok(start),
            _ => self.shared.guard.admit(address).await,
        }
    }

    /// Opens the saved tabs, or else the home page, and keeps them saved from now on. It waits for
    /// no page to load.
    pub(super) async fn restore_tabs(self: &Arc<Self>) {
        let UserDataFile { mut tabs, home, .. } = self.shared.user_data.read().clone();
        if let Some(url) = home.filter(|_| tabs.is_empty()) {
            tabs.push(SavedTab {
                url,
                name: None,
                partition: None,
                active: true,
            });
        }
        let mut active = None;
        for saved in tabs {
            match self.reopen(&saved).await {
                Ok(tab) if saved.active => active = Some(tab),
                Ok(_) => {}
                Err(error) => tracing::warn!("cannot open a tab again: {error}"),
            }
        }
        if let Some(tab) = active
            && let Err(error) = self.select(&tab, false).await
        {
            tracing::warn!("cannot bring the active tab to the front again: {error}");
        }
        tokio::spawn(keep_saved(
            Arc::downgrade(self),
            self.shared.user_data.changed.clone(),
        ));
    }

    async fn reopen(&self, saved: &SavedTab) -> Result<Arc<Tab>> {
        if let Some(partition) = &saved.partition {
            super::check_partition_id(partition)?;
        }
        let tab = self
            .open_tab(&self.claim(saved.partition.as_deref()).await?.store)
            .await?;
        tab.notes().name.clone_from(&saved.name);
        if let Ok(url) = self.admit(&saved.url).await {
            tab.notes().reopening = Some(url.to_string());
            tab.ping().await?;
            tab.driver.navigate(url.as_str()).detach();
        }
        Ok(tab)
    }
}

/// A tab that is still on its way back to its page has not lost it.
fn address_of(tab: &Tab) -> String {
    let state = tab.state();
    let is_on_its_way = state.url == BLANK && (state.loading || state.counts.starts == 0);
    tab.notes()
        .reopening
        .clone()
        .filter(|_| is_on_its_way)
        .unwrap_or(state.url)
}

async fn keep_saved(browser: Weak<Browser>, changed: Arc<Notify>) {
    loop {
        changed.notified().await;
        sleep(SAVE_DELAY).await;
        let Some(browser) = browser.upgrade() else {
            return;
        };
        if !*browser.closed.lock().await {
            browser
                .shared
                .user_data
                .save_with(&browser.tabs(), browser.active())
                .await;
        }
    }
}
