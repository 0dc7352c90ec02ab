//! One run of Chromium, from its start to its exit.

mod events;
mod keeper;
mod tabs;

use std::sync::Arc;

use anyhow::anyhow;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::{Mutex, watch},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    cdp::{self, Session},
    chromium::{Chromium, Process},
    fault::{Fault, Result, quoted},
    guard::{BLANK, Guard},
    limits::{BUSY_AFTER, HUNG_AFTER, LAUNCH_TIMEOUT},
    tab::Tab,
};
use events::Events;
pub use keeper::Keeper;
use tabs::Tabs;

pub struct Browser {
    session: Session,
    /// Its sender goes when the browser does, which ends every wait on it.
    tabs: watch::Receiver<Tabs>,
    /// The tab last selected or opened by a job.
    selected: std::sync::Mutex<String>,
    process: Mutex<Option<Process>>,
    pump: AbortOnDropHandle<()>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    target_id: String,
}

/// Dropping it closes its tabs.
pub struct FreshProfile {
    session: Session,
    id: serde_json::Value,
}

impl Drop for FreshProfile {
    fn drop(&mut self) {
        self.session.send("Target.disposeBrowserContext", json!({"browserContextId": self.id}));
    }
}

impl Browser {
    async fn launch(chromium: &Chromium, guard: &Arc<Guard>) -> anyhow::Result<Self> {
        let (process, pipes) = chromium.start(&guard.host_rules().await).await?;
        let (session, pump) = cdp::connection();
        let (mut events, tabs) = Events::new(session.clone(), guard.clone());
        let pumping = pump.run(pipes.from_browser, pipes.to_browser, move |event| events.handle(&event));
        let pump = AbortOnDropHandle::new(tokio::spawn(pumping.instrument(tracing::info_span!("browser"))));
        let browser = Self { session, tabs, selected: Default::default(), process: Mutex::new(Some(process)), pump };
        let why = match timeout(LAUNCH_TIMEOUT, browser.prepare()).await {
            Ok(Ok(())) => return Ok(browser),
            Ok(Err(Fault::BrowserGone)) => "it exited".to_owned(),
            Ok(Err(fault)) => fault.to_string(),
            Err(_) => format!("it did not answer within {} s", LAUNCH_TIMEOUT.as_secs()),
        };
        let log = browser.kill().await;
        Err(anyhow!(format!("Chromium did not start ({why}); {}\n{log}", chromium.advice()).trim_end().to_owned()))
    }

    async fn prepare(&self) -> Result<()> {
        // On the browser's own session this holds the requests of all tabs, frames and workers.
        self.session.run("Fetch.enable", json!({"patterns": [{"urlPattern": "*"}]})).await?;
        self.session.run("Browser.setDownloadBehavior", json!({"behavior": "deny"})).await?;
        let attach =
            json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": "page"}]});
        self.session.run("Target.setAutoAttach", attach).await?;
        self.until(Tabs::first).await?.ping().await
    }

    /// In the order they were opened.
    pub fn tabs(&self) -> Vec<Arc<Tab>> {
        self.tabs.borrow().all().to_vec()
    }

    pub fn tab(&self, id: &str) -> Option<Arc<Tab>> {
        self.tabs.borrow().get(id)
    }

    /// The tab that jobs act on unless they name one. A page cannot take this role by opening a pop-up.
    pub fn active(&self) -> Option<Arc<Tab>> {
        self.tab(&crate::lock(&self.selected)).or_else(|| self.tabs.borrow().first())
    }

    pub async fn open_tab(&self) -> Result<Arc<Tab>> {
        let Target { target_id } = self.session.call("Target.createTarget", json!({"url": BLANK})).await?;
        let tab = self.until(|tabs| tabs.get(&target_id)).await?;
        *crate::lock(&self.selected) = target_id;
        Ok(tab)
    }

    /// A tab that shares no cache, cookie or connection with any other, for as long as the profile is held.
    pub async fn open_fresh_tab(&self) -> Result<(Arc<Tab>, FreshProfile)> {
        let context: serde_json::Value = self.session.call("Target.createBrowserContext", json!({})).await?;
        let (id, session) = (context["browserContextId"].clone(), self.session.clone());
        let profile = FreshProfile { session, id: id.clone() };
        self.session.run("Browser.setDownloadBehavior", json!({"behavior": "deny", "browserContextId": id})).await?;
        let Target { target_id } =
            self.session.call("Target.createTarget", json!({"url": BLANK, "browserContextId": id})).await?;
        Ok((self.until(|tabs| tabs.get(&target_id)).await?, profile))
    }

    pub async fn select(&self, tab: &Tab) -> Result<()> {
        self.session.run("Target.activateTarget", json!({"targetId": tab.id})).await?;
        crate::lock(&self.selected).clone_from(&tab.id);
        Ok(())
    }

    /// The last tab is replaced by a blank one, since a windowed browser would exit with it.
    pub async fn close_tab(&self, tab: &Tab) -> Result<()> {
        if self.tabs().len() == 1 {
            self.open_tab().await?;
        }
        self.session.run("Target.closeTarget", json!({"targetId": tab.id})).await?;
        self.until(|tabs| tabs.get(&tab.id).is_none().then_some(())).await
    }

    /// The page's own title if it answers at once, since the label can lag behind.
    pub async fn title(&self, tab: &Arc<Tab>) -> Result<String> {
        match timeout(BUSY_AFTER, async { tab.page().await?.title().await }).await {
            Ok(Ok(title)) => Ok(title),
            _ => self.label(tab).await,
        }
    }

    /// The title on the tab's label. The browser knows it even when the page does not answer.
    pub async fn label(&self, tab: &Tab) -> Result<String> {
        let info: serde_json::Value = self.session.call("Target.getTargetInfo", json!({"targetId": tab.id})).await?;
        Ok(quoted(info["targetInfo"]["title"].as_str().unwrap_or_default()))
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(self.session.run("Browser.getVersion", json!({})).await?)
    }

    /// Kills a browser that no longer answers, so that the next job gets a new one.
    pub async fn kill_if_hung(&self) {
        if timeout(HUNG_AFTER, self.ping()).await.is_err() {
            tracing::warn!("the browser does not answer; killing it");
            self.kill().await;
        }
    }

    fn is_gone(&self) -> bool {
        self.session.is_closed() || self.pump.is_finished()
    }

    /// Lets the browser save its profile first.
    async fn close(&self) {
        self.session.send("Browser.close", json!({}));
        if let Some(process) = self.process.lock().await.as_mut() {
            process.await_exit().await;
        }
        self.kill().await;
    }

    /// Returns the last lines of its log.
    async fn kill(&self) -> String {
        self.pump.abort();
        match self.process.lock().await.take() {
            Some(process) => process.end().await,
            None => String::new(),
        }
    }

    async fn until<T>(&self, find: impl Fn(&Tabs) -> Option<T>) -> Result<T> {
        let mut tabs = self.tabs.clone();
        let found = tabs.wait_for(|tabs| find(tabs).is_some()).await;
        found.ok().and_then(|tabs| find(&tabs)).ok_or(Fault::BrowserGone)
    }
}
