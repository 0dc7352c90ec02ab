//! Carries out a browser-control request.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{
    VERSION,
    request::{Method, Request, method_names},
};
use crate::{
    fault::{Fault, Result, code},
    job::{Address, Change, Entry, Job, Reply, Target, Work},
    limits::DEFAULT_ELEMENT_WAIT,
    tab::{Destination, Framing, Key, Page, Point, Tab},
};

const DEFAULT_MAX_ELEMENTS: f64 = 200.0;
const DEFAULT_MAX_CHARS: f64 = 16_000.0;

impl Work for Request {
    fn address(&self) -> Address {
        self.address.clone()
    }

    fn time_allowed(&self) -> Duration {
        self.timeout
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        let value = match self.method {
            Method::Capabilities => json!({"version": VERSION, "methods": method_names(), "extensions": ["kelpie"]}),
            Method::Documentation => include_str!("documentation.txt").into(),
            Method::ListTabs => list_tabs(job).await?,
            Method::NewTab => new_tab(job, self.text("url")).await?,
            Method::SelectTab => json!(select_tab(job).await?),
            Method::CloseTab => json!(close_tab(job).await?),
            Method::Goto => json!(goto(job, self.text("url")).await?),
            Method::Back => json!(step(job, -1).await?),
            Method::Forward => json!(step(job, 1).await?),
            Method::Reload => json!(job.go(&job.tab().await?, &Destination::Reload).await?),
            Method::Url => job.tab().await?.state().url.into(),
            Method::Title => job.browser.title(&job.tab().await?).await?.into(),
            Method::Snapshot => snapshot(job, self).await?,
            Method::Click => json!(click(job, self.text("ref")).await?),
            Method::Type => json!(append(job, self.text("ref"), self.text("text")).await?),
            Method::Screenshot => return screenshot(job, self).await,
            Method::Press => json!(press(job, self.text("key")).await?),
            Method::Scroll => json!(scroll(job, self).await?),
        };
        Ok(value.into())
    }
}

async fn list_tabs(job: &Job) -> Result<Value> {
    job.browser.ping().await?;
    let tabs = job.browser.tabs();
    let titles = join_all(tabs.iter().map(|tab| job.browser.title(tab))).await;
    // A tab without even a label has closed in the meantime.
    Ok(tabs.iter().zip(titles).filter_map(|(tab, title)| Some(describe(job, tab, &title.ok()?))).collect())
}

fn describe(job: &Job, tab: &Arc<Tab>, title: &str) -> Value {
    let state = tab.state();
    let active = job.browser.active().is_some_and(|active| active.id == tab.id);
    json!({
        "id": tab.id, "windowId": "main", "url": state.url, "title": title,
        "active": active, "isLoading": state.loading, "document": state.document,
    })
}

async fn new_tab(job: &Job, url: &str) -> Result<Value> {
    let url = if url.is_empty() { None } else { Some(job.guard.admit(url).await?) };
    job.browser.ping().await?;
    let tab = job.change(Change::Tabs, job.browser.open_tab()).await?;
    job.adopt(&tab);
    tab.ping().await?;
    if let Some(url) = url {
        job.go(&tab, &Destination::Address(url)).await?;
    }
    Ok(describe(job, &tab, &job.browser.title(&tab).await?))
}

async fn select_tab(job: &Job) -> Result<()> {
    let tab = job.tab().await?;
    job.change(Change::Tabs, job.browser.select(&tab)).await
}

async fn close_tab(job: &Job) -> Result<()> {
    let tab = job.tab().await?;
    job.change(Change::Tabs, job.browser.close_tab(&tab)).await
}

async fn goto(job: &Job, url: &str) -> Result<()> {
    let url = job.guard.admit(url).await?;
    job.go(&job.tab().await?, &Destination::Address(url)).await
}

async fn step(job: &Job, steps: isize) -> Result<()> {
    let tab = job.tab().await?;
    let Some(entry) = tab.history_entry(steps).await? else {
        return Err(Fault::failed(code::NAVIGATION_ERROR, "the tab's history ends here; use `tab.goto`"));
    };
    job.guard.admit(&entry.url).await?;
    job.go(&tab, &Destination::Entry(entry)).await
}

async fn snapshot(job: &Job, request: &Request) -> Result<Value> {
    let page = job.page().await?;
    let max_elements = request.param("maxElements").unwrap_or(DEFAULT_MAX_ELEMENTS);
    let max_chars = request.param("maxChars").unwrap_or(DEFAULT_MAX_CHARS);
    page.call("takeSnapshot", &[json!(page.tab.begin_snapshot()), json!(max_elements), json!(max_chars)]).await
}

/// The page on which a reference still holds. The page's script checks that its node is still there.
async fn page_of(job: &Job, reference: &str) -> Result<Page> {
    let page = job.page().await?;
    if page.tab.state().snapshot.is_some_and(|name| reference.starts_with(&name)) {
        return Ok(page);
    }
    let message = "the ref is not from this tab's latest snapshot, or the page has changed since; take a new snapshot";
    Err(Fault::declined(code::STALE_REFERENCE, message))
}

async fn click(job: &Job, reference: &str) -> Result<()> {
    let page = page_of(job, reference).await?;
    job.click(&page, Target::Ref(reference), DEFAULT_ELEMENT_WAIT).await.map(drop)
}

async fn append(job: &Job, reference: &str, text: &str) -> Result<()> {
    let page = page_of(job, reference).await?;
    match job.enter(&page, Target::Ref(reference), text, Entry::Append, DEFAULT_ELEMENT_WAIT).await {
        Err(Fault::Failed(reason)) if reason.code == code::INVALID_PARAMS => Err(Fault::Declined(reason)),
        entered => entered.map(drop),
    }
}

async fn screenshot(job: &Job, request: &Request) -> Result<Reply> {
    let has_quality = request.param::<f64>("quality").is_some();
    if request.param("fullPage") == Some(true) || request.text("format") == "jpeg" || has_quality {
        let message = "`tab.screenshot` takes the viewport as a PNG; for anything else use the method `screenshot`";
        return Err(Fault::declined(code::UNSUPPORTED, message));
    }
    let picture = job.page().await?.capture(&Framing::default()).await?;
    Ok(Reply::with_picture(json!({"type": "image", "mimeType": "image/png"}), picture, "/value/data"))
}

async fn press(job: &Job, name: &str) -> Result<()> {
    let key = Key::parse(name).ok_or_else(|| {
        let message = format!("there is no key {name:?}; give one character, or a name such as Enter or Control+a");
        Fault::declined(code::UNSUPPORTED, message)
    })?;
    job.press(&job.page().await?, &key).await
}

async fn scroll(job: &Job, request: &Request) -> Result<()> {
    let by = Point { x: request.param("deltaX").unwrap_or(0.0), y: request.param("deltaY").unwrap_or(0.0) };
    job.scroll(&job.page().await?, by).await
}
