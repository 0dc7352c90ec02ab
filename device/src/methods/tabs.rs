//! Tabs, their partitions and their dialogs.

use std::sync::Arc;

use drover_ops::operations::browser::ACTIVE_TAB;
use drover_proto::ErrorCode;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::Method;
use crate::{
    browser::{START, StoreClaim, check_partition_id, shown_address},
    error::{Error, Result},
    job::{Change, Job},
    tab::{AutoAnswer, Destination, Setting, Tab},
};

const WINDOW: &str = "main";
const MAX_NAME_CHARS: usize = 200;

impl Job {
    pub async fn describe_tab(&self, tab: &Arc<Tab>) -> Result<Value> {
        let (title, state) = (self.browser.title(tab).await?, tab.state());
        let active = self.active().is_some_and(|active| active.id == tab.id);
        let mut value = json!({
            "id": tab.id, "windowId": WINDOW, "url": shown_address(state.url), "title": title,
            "active": active, "isLoading": state.loading, "document": state.document,
        });
        if let Some(name) = &tab.notes().name {
            value["name"] = name.as_str().into();
        }
        if let Some(partition) = &tab.store.partition {
            value["partition"] = partition.as_str().into();
            value["persistent"] = (!tab.store.is_in_memory()).into();
        }
        Ok(value)
    }

    pub async fn describe_tabs(&self) -> Result<Vec<Value>> {
        self.active_tab().await?.store.confirm_browser().await?;
        // A tab without even a label has closed in the meantime.
        Ok(
            join_all(self.tabs().iter().map(|tab| self.describe_tab(tab)))
                .await
                .into_iter()
                .flatten()
                .collect(),
        )
    }

    pub async fn open_tab(
        &self,
        claim: StoreClaim,
        url: Option<url::Url>,
        name: Option<&str>,
    ) -> Result<Value> {
        claim.store.confirm_browser().await?;
        let tab = self
            .change(Change::Tabs, self.browser.open_tab(&claim.store))
            .await?;
        tab.notes().name = name.map(str::to_owned);
        self.browser.shared.user_data.touch();
        self.take_turn(&tab).await?;
        tab.ping().await?;
        if let Some(url) = url {
            self.go(&tab, &Destination::Url(url)).await?;
        }
        self.describe_tab(&tab).await
    }

    pub async fn select_tab(&self) -> Result<Arc<Tab>> {
        let tab = self.shared_tab().await?;
        self.browser.shared.user_data.touch();
        self.change(Change::Tabs, self.browser.select(&tab, self.is_sandboxed()))
            .await
            .map(|()| tab)
    }

    /// It does not wait its turn, so that a tab can be closed under a job that hangs in it.
    pub async fn close_tab(&self) -> Result<Arc<Tab>> {
        let tab = self.shared_tab().await?;
        self.change(Change::Tabs, self.browser.close_tab(&tab))
            .await
            .map(|()| tab)
    }
}

pub async fn list(job: &Job) -> Result<Value> {
    let tabs = job.describe_tabs().await?;
    let active = job.active().map(|tab| tab.id.clone());
    Ok(json!({"windowId": WINDOW, "count": tabs.len(), "tabs": tabs, "activeTab": active}))
}

pub async fn open(job: &Job, method: Method<'_>) -> Result<Value> {
    let name = method.text("name");
    if let Some(name) = name {
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count())
            || name.eq_ignore_ascii_case(ACTIVE_TAB)
        {
            return Err(Error::invalid(format!(
                "a tab's name is 1 to {MAX_NAME_CHARS} characters, and not `active`; choose \
                 another"
            )));
        }
        if job.browser.shared.tabs.borrow().called(name).is_some() {
            return Err(Error::invalid(format!(
                "a tab is already named {name:?}; use that one with --tab, or close it"
            )));
        }
    }
    let home = job.browser.shared.user_data.read().home.clone();
    let usual = if job.is_sandboxed() {
        drover_engine::BLANK
    } else {
        home.as_deref().unwrap_or(START)
    };
    let url = job.admit(method.text("url").unwrap_or(usual)).await?;
    let claim = match method.text("partition") {
        Some(id) => {
            check_partition_id(id)?;
            let (known, wanted) = (job.browser.find_partition(id), method.flag("persistent"));
            if known
                .zip(wanted)
                .is_some_and(|(known, wanted)| known != wanted)
            {
                let message = "that partition was made with another `persistent`; leave that out, \
                               or delete the partition";
                return Err(Error::declined(ErrorCode::BrowserInvalidPartition, message));
            }
            job.browser
                .partition(id, known.or(wanted).unwrap_or(true))
                .await?
        }
        None if method.flag("persistent") == Some(false) => {
            return Err(Error::declined(
                ErrorCode::BrowserInvalidPartition,
                "only a partition can be short-lived; name one in `partition`",
            ));
        }
        None => job.default_store().await?,
    };
    let tab = job.open_tab(claim, Some(url), name).await?;
    Ok(json!({"tab": tab, "tabCount": job.tabs().len(), "windowId": WINDOW}))
}

pub async fn switch(job: &Job) -> Result<Value> {
    Ok(json!({"tab": job.describe_tab(&job.select_tab().await?).await?, "windowId": WINDOW}))
}

pub async fn close(job: &Job, method: Method<'_>) -> Result<Value> {
    if method.call.flag("askFirst") {
        return close_if_page_agrees(job).await;
    }
    Ok(
        json!({"closed": job.close_tab().await?.id, "tabCount": job.tabs().len(), "windowId": WINDOW}),
    )
}

/// A page that warns before it is left stays open, and its tab becomes the active one so that the
/// dialog is seen.
async fn close_if_page_agrees(job: &Job) -> Result<Value> {
    let tab = job.shared_tab().await?;
    let closed = job
        .change(Change::Tabs, job.browser.close_tab_if_page_agrees(&tab))
        .await?
        .then_some(&tab.id);
    if closed.is_none() {
        job.select_tab().await?;
    }
    Ok(json!({"closed": closed, "tabCount": job.tabs().len(), "windowId": WINDOW}))
}

pub fn partitions(job: &Job) -> Value {
    let tabs = job.browser.tabs();
    let describe = |(id, persistent): (String, bool)| {
        let count = tabs
            .iter()
            .filter(|tab| tab.store.partition.as_ref() == Some(&id))
            .count();
        json!({"id": id, "tabCount": count, "persistent": persistent})
    };
    json!({"partitions": job.browser.partitions().into_iter().map(describe).collect::<Value>()})
}

pub async fn delete_partition(job: &Job, method: Method<'_>) -> Result<Value> {
    let id = method.words("id");
    let existed = job.browser.find_partition(id).is_some();
    let closed = if existed {
        job.change(Change::Tabs, job.browser.delete_partition(id))
            .await?
    } else {
        0
    };
    Ok(json!({"deleted": id, "tabsClosed": closed, "existed": existed}))
}

pub async fn dialog(job: &Job) -> Result<Value> {
    let dialog = job.shared_tab().await?.state().dialog;
    Ok(json!({"showing": dialog.is_some(), "dialog": dialog}))
}

pub async fn answer_dialog(job: &Job, method: Method<'_>) -> Result<Value> {
    let tab = job.shared_tab().await?;
    let Some(dialog) = tab.state().dialog else {
        return Err(Error::failed(
            ErrorCode::BrowserNoDialog,
            "the page has no dialog open; `get-dialog` shows when it has",
        ));
    };
    let action = method.text("action").unwrap_or("accept");
    let text = method.text("promptText").unwrap_or(&dialog.default_value);
    if action != "accept" {
        tab.notes().closed_by_job = false;
    }
    job.change(Change::Dialog, tab.answer_dialog(action == "accept", text))
        .await?;
    Ok(json!({"action": action, "dialogType": dialog.kind}))
}

pub async fn answer_dialogs(job: &Job, method: Method<'_>) -> Result<Value> {
    let (enabled, action) = (
        method.flag("enabled").unwrap_or(true),
        method.text("defaultAction").unwrap_or("accept"),
    );
    let answer = AutoAnswer {
        accept: action == "accept",
        text: method.text("promptText").map(str::to_owned),
    };
    super::set(
        job,
        Setting::Dialogs((enabled && action != "queue").then_some(answer)),
    )
    .await?;
    Ok(json!({"enabled": enabled}))
}
